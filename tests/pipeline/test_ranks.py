import socket
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

from torch.distributed import TCPStore, rendezvous

from depthloom.pipeline import ranks


def test_a_rank_stays_until_the_others_are_done(monkeypatch):
    listener = socket.create_server(("127.0.0.1", 0))
    port = listener.getsockname()[1]
    on_loopback = {"master_listen_fd": listener.detach(), "use_libuv": False}  # PyTorch 2.5 takes a socket only so
    _server = TCPStore("127.0.0.1", port, is_master=True, wait_for_workers=False, **on_loopback)
    launch = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port, "TORCHELASTIC_USE_AGENT_STORE": True}
    for name, value in (
        launch | {"TORCHELASTIC_RUN_ID": "test", "WORLD_SIZE": 2, "RANK": 0, "TORCHELASTIC_RESTART_COUNT": 0}
    ).items():
        monkeypatch.setenv(name, str(value))
    store, _, _ = next(rendezvous("env://"))
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(ranks.wait_for_the_others)
        store.wait(["depthloom/done/0"], timedelta(seconds=60))
        has_left = first.done()
        monkeypatch.setenv("RANK", "1")
        ranks.wait_for_the_others()
        first.result()
    assert not has_left
