"""`depthloom node` on a capture that another process plays in a loop: its rate, latency and memory.

    python benchmarks/node.py KITTI_RAW_DRIVE [--seconds 300] [OPTIONS OF THE NODE]

It plays at 10 Hz, then at 30 Hz, and then kills the player and starts one whose stamps are an hour earlier. Latency
runs from before the player sends a frame until a third process has its depth. All three run on two cores, on the ROS
that `make test` installs, in a network that has only `lo`. The exit status is 1 if a line of the last table fails.
"""

import argparse
import os
import pickle
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import time
from itertools import count
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
HOUR = 3600 * 10**9
TOPICS = {"tf": "/tf", "info": "/camera/camera_info", "image": "/camera/image_rect", "points": "/lidar/points"}


class Phase(NamedTuple):
    name: str
    rate: float  # frames a second that came out
    latencies: list[float]  # ms
    memory: list[float]  # MB, at each frame
    cpu: float  # the node's, in ms a frame
    blind: int  # frames that went without their picture
    first: float  # seconds from starting the player to the first depth


def join(name):
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "start it without --role"
    import rclpy

    rclpy.init(args=[])
    return rclpy.create_node(name)


def record(capture, path, with_poses):
    """Each frame's messages as bytes, so that the player has only to stamp them."""
    import numpy as np

    import depthloom
    from depthloom.geometry.point_cloud import Cloud
    from depthloom.ros.composing import Composer, Origin
    from depthloom.ros.messages import Link

    composer, frames = Composer(), []
    for frame in depthloom.open_capture(capture):
        points, camera = frame.scan.points, Origin(0, "camera")
        cloud = Cloud(points, np.ones(len(points), bool), np.zeros((len(points), 3), np.uint8))  # 16 bytes a point
        pose = [Link.from_matrix(0, "odom", "camera", frame.world_from_camera)] if with_poses else []
        frames.append({"tf": composer.transforms(pose)} if pose else {})
        frames[-1]["info"] = composer.info(frame.calibration, camera)
        frames[-1]["image"] = composer.image(frame.image, "rgb8", camera)
        frames[-1]["points"] = composer.cloud(cloud, Origin(0, "lidar"))
    static = composer.transforms([Link.from_matrix(0, "camera", "lidar", frame.calibration.camera_from_lidar)])
    path.write_bytes(pickle.dumps((static, frames)))


def play(path, rate, lag):
    from rclpy.qos import DurabilityPolicy, QoSProfile, qos_profile_sensor_data
    from sensor_msgs.msg import CameraInfo, Image, PointCloud2
    from tf2_msgs.msg import TFMessage

    static, frames = pickle.loads(path.read_bytes())
    node, kinds = join("player"), {"info": CameraInfo, "image": Image, "points": PointCloud2}
    publishers = {name: node.create_publisher(kinds[name], TOPICS[name], qos_profile_sensor_data) for name in kinds}
    publishers["tf"] = node.create_publisher(TFMessage, TOPICS["tf"], 100)
    latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    node.create_publisher(TFMessage, "/tf_static", latched).publish(static)
    start = time.monotonic()
    for number in count():
        time.sleep(max(start + number / rate - time.monotonic(), 0))
        stamp = struct.pack("<iI", *divmod(time.time_ns() - lag, 10**9))
        for name, content in frames[number % len(frames)].items():
            at = 8 if name == "tf" else 4  # after CDR's four bytes, and the number of transforms
            publishers[name].publish(b"".join((content[:at], stamp, memoryview(content)[at + 8 :])))


def usage(process):
    """Its CPU seconds, and its resident MB."""
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    ticks, pages = int(fields[11]) + int(fields[12]), int(fields[21])
    return ticks / os.sysconf("SC_CLK_TCK"), pages * os.sysconf("SC_PAGESIZE") / 1e6


def listen(path, seconds, options):
    from diagnostic_msgs.msg import DiagnosticArray
    from rclpy.executors import SingleThreadedExecutor
    from sensor_msgs.msg import Image

    listener, executor, heard, counts = join("listener"), SingleThreadedExecutor(), [], {"without picture": 0}

    def note(report):
        counts.update({pair.key: pair.value for pair in report.status[0].values})

    def hear(content):
        whole, part = struct.unpack_from("<iI", content, 4)
        (pixel,) = struct.unpack_from("<f", content, (len(content) - 4000) // 4 * 4)
        if pixel > 0:  # and not a frame of NaN
            heard.append((time.time_ns(), whole * 10**9 + part, *usage(node), int(counts["without picture"])))

    def spin(seconds, until=lambda: False):
        end = time.monotonic() + seconds
        while time.monotonic() < end and not until():
            assert node.poll() is None, "the node has ended"
            executor.spin_once(0.5)

    def phase(name, rate, seconds, lag=0):
        began = time.time_ns()
        player = subprocess.Popen([sys.executable, __file__, path, "--role=play", f"--rate={rate}", f"--lag={lag}"])
        spin(300, lambda: heard and began < heard[-1][1] + lag < time.time_ns())
        first = len(heard) - 1
        spin(seconds)
        spin(300, lambda: len(heard) > first + 10)
        player.kill()
        player.wait()
        times, stamps, cpu, memory, blind = zip(*heard[first:], strict=True)
        latencies = [(when - stamp - lag) / 1e6 for when, stamp in zip(times, stamps, strict=True)]
        frames, taken = len(times) - 1, max((times[-1] - times[0]) / 1e9, seconds)
        spent, delay = (cpu[-1] - cpu[0]) / frames * 1e3, (times[0] - began) / 1e9
        return Phase(name, frames / taken, latencies, memory, spent, blind[-1] - blind[0], delay)

    listener.create_subscription(Image, "/depthloom/depth/image", hear, 10, raw=True)
    listener.create_subscription(DiagnosticArray, "/diagnostics", note, 10)
    executor.add_node(listener)
    remaps = [word for name in ("points", "image") for word in ("-r", f"{name}:={TOPICS[name]}")]
    node = subprocess.Popen(
        [sys.executable, "-m", "depthloom", "node", "--model=dcga-nano", *options, "--ros-args", *remaps]
    )
    phases = [phase("10 Hz", 10, seconds), phase("30 Hz", 30, max(seconds / 8, 5)), phase("restarted", 10, 5, HOUR)]
    node.send_signal(signal.SIGINT)
    assert node.wait(30) == 0
    return phases


def report(steady, fast, restarted):
    import numpy as np

    def ends(values):
        """The medians of the second fifth and the last, which leaves out the settling."""
        return [np.median(part) for part in np.array_split(values, 5)[1::3]]

    print(
        "| played | frames | a second | latency, median | 99th percentile | most | CPU a frame | memory | no picture |"
    )
    print("|---|" + "---:|" * 8)
    for each in (steady, fast, restarted):
        times = " | ".join(f"{value:.0f} ms" for value in (*np.percentile(each.latencies, (50, 99, 100)), each.cpu))
        memory = "{:.0f} to {:.0f} MB".format(*ends(each.memory))
        print(f"| {each.name} | {len(each.latencies)} | {each.rate:.2f} | {times} | {memory} | {each.blind} |")
    worst, (early, late) = np.percentile(steady.latencies, 99), ends(fast.latencies)
    growth = np.subtract(*ends(steady.memory)[::-1])
    checks = {
        f"{steady.rate:.2f} frames a second at 10 Hz, of at least 9.5": steady.rate >= 9.5,
        f"{steady.blind} of them went without their picture, under 1 %": steady.blind < 0.01 * len(steady.latencies),
        f"the 99th percentile of latency is {worst:.0f} ms, under 150": worst < 150,
        f"memory grows by {growth:.1f} MB, under 2 %": growth < 0.02 * steady.memory[-1],
        f"at 30 Hz the latency goes from {early:.0f} to {late:.0f} ms, by under a fifth": late < 1.2 * early,
        f"a restarted player is followed {restarted.first:.1f} s after its start, under 10": restarted.first < 10,
    }
    print("\n| | |\n|---|---|")
    for words, is_met in checks.items():
        print(f"| {words} | {'ok' if is_met else 'FAILED'} |")
    return all(checks.values())


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("capture", type=Path, help="any capture with scans, pictures and poses")
    parser.add_argument("--seconds", type=float, default=300, help="at 10 Hz")
    parser.add_argument("--no-poses", action="store_true", help="leave the motion to the node")
    parser.add_argument("--ros", type=Path, default=ROOT / ".venv/ros", help="where the test ROS is installed")
    for name, kind in (("role", str), ("rate", float), ("lag", int)):
        parser.add_argument(f"--{name}", type=kind, help=argparse.SUPPRESS)
    given, options = parser.parse_known_args()
    if given.role == "play":
        play(given.capture, given.rate, given.lag)
    if given.role == "listen":
        return not report(*listen(given.capture, given.seconds, options))
    if not any(given.ros.glob("lib/python*/site-packages/rclpy")):
        parser.error(f"there is no ROS in {given.ros}; run `make .venv/ros/stamp`")
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    with tempfile.TemporaryDirectory() as folder:
        record(given.capture, path := Path(folder) / "messages", not given.no_poses)
        command = [sys.executable, __file__, path, "--role=listen", f"--seconds={given.seconds}", *options]
        return subprocess.run([ROOT / "tests/support/ros/loopback.sh", given.ros.resolve(), *command]).returncode


if __name__ == "__main__":
    sys.exit(main())
