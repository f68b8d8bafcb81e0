"""Run `complete --history` on two hosts, kill a rank on the way, and compare the files with an unbroken run's.

The hosts are network namespaces that are joined to each other and to nothing else. It needs Linux, iproute2 and root.
"""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
from walk import write_walk

ADDRESSES = ("10.0.0.1", "10.0.0.2")
LINK = "link0"
COMMAND = "-m depthloom complete walk --unit mm --model dcga-nano --threads 1 --format npy --history"
PATIENCE = 900  # seconds


def ip(words: str) -> str:
    return subprocess.run(["ip", *words.split()], check=True, stdout=subprocess.PIPE, text=True).stdout


def processes(host: str) -> list[int]:
    return [int(pid) for pid in ip(f"netns pids {host}").split()]


@contextmanager
def two_hosts() -> Iterator[list[str]]:
    hosts = [f"depthloom-{os.getpid()}-{index}" for index in range(2)]
    with ExitStack() as stack:
        for host in hosts:
            ip(f"netns add {host}")
            stack.callback(remove, host)
        ip(f"link add {LINK} netns {hosts[0]} type veth peer name {LINK} netns {hosts[1]}")
        for host, address in zip(hosts, ADDRESSES, strict=True):
            for words in (f"address add {address}/24 dev {LINK}", f"link set {LINK} up", "link set lo up"):
                ip(f"-n {host} {words}")
        yield hosts


def remove(host: str) -> None:
    for pid in processes(host):
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    ip(f"netns delete {host}")


def start_torchrun(hosts: list[str], index: int, folder: Path) -> subprocess.Popen[bytes]:
    options = (
        f"--nnodes 2 --nproc-per-node 1 --max-restarts 3 --rdzv-backend c10d --rdzv-endpoint {ADDRESSES[0]}:29400 "
        f"--rdzv-id walk --rdzv-conf is_host={int(index == 0)} --local-addr {ADDRESSES[index]}"
    )
    arguments = f"-m torch.distributed.run {options} {COMMAND} -o shared".split()
    return subprocess.Popen(["ip", "netns", "exec", hosts[index], sys.executable, *arguments], cwd=folder)


def is_second_rank(pid: int) -> bool:
    return b"RANK=1" in Path(f"/proc/{pid}/environ").read_bytes().split(b"\0")


def wait_for(path: Path, launchers: list[subprocess.Popen[bytes]]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not path.exists():
        if any(each.poll() is not None for each in launchers) or time.monotonic() > deadline:
            sys.exit(f"the ranks did not get as far as {path.name}")
        time.sleep(0.01)


def files(folder: Path) -> dict[str, bytes | None]:
    return {path.name: path.read_bytes() if path.is_file() else None for path in folder.iterdir()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=160)
    frames = parser.parse_args().frames
    with tempfile.TemporaryDirectory() as scratch, two_hosts() as hosts:
        folder = Path(scratch)
        write_walk(folder / "walk", frames, (48, 64))
        subprocess.run([sys.executable, *COMMAND.split(), "-o", "unbroken"], cwd=folder, check=True)

        launchers = [start_torchrun(hosts, index, folder) for index in range(2)]
        wait_for(folder / f"shared/{frames * 3 // 4:04d}.npy", launchers)
        (victim,) = [pid for host in hosts for pid in processes(host) if is_second_rank(pid)]
        # It hangs, and dies only when the first rank is done and waiting for it.
        os.kill(victim, signal.SIGSTOP)
        wait_for(folder / f"shared/{frames // 2 - 1:04d}.npy", launchers)
        time.sleep(3)
        os.kill(victim, signal.SIGKILL)
        if (done := len(list(folder.glob("shared/*.npy")))) == frames:
            sys.exit("the rank had finished before it was killed; give more --frames")
        statuses = [each.wait(PATIENCE) for each in launchers]

        unbroken, shared = files(folder / "unbroken"), files(folder / "shared")
        different = [name for name in unbroken.keys() | shared.keys() if unbroken.get(name, 0) != shared.get(name, 0)]
    print(f"rank 1 was killed with {done} of {frames} frames written; torchrun ended with {statuses}")
    print(f"{len(different)} of {len(unbroken)} files differ from the unbroken run's", *sorted(different)[:5])
    sys.exit(bool(different) or any(statuses))


if __name__ == "__main__":
    main()
