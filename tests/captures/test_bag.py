"""Choosing topics, pairing, and reading in any order."""

import gc
import multiprocessing
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from recorder import MS, START, TO_OPTICAL, Recorder, lidar_rig
from rosbags import rosbag1, rosbag2

from depthloom import InputError, open_capture
from depthloom.cli import main
from depthloom.ros.reader import Bag


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def long_rig(name, count=40):
    bag = Recorder(name)
    for index in range(count):
        bag.image("/depth", "optical", 100 * index, np.full((6, 8), index + 1, np.float32), "32FC1")
        bag.image("/grey", "optical", 100 * index, np.full((6, 8), index, np.uint8), "mono8")
    return bag


def is_right(capture, index):
    frame = capture.entries[index].load()
    return frame.depth[0, 0] - 1 == frame.image[0, 0, 0] == index


@pytest.mark.parametrize("name", ["in.bag", "mcap", "take #1?"])
def test_frames_are_read_in_any_order_without_rereading(name, monkeypatch):
    bag = long_rig(name.replace(" #1?", ""))
    Path(bag.save(log_time=lambda number: 1 + number // 6)).rename(name)  # log times repeat
    capture, read, messages = open_capture(name), [], Bag.messages
    monkeypatch.setattr(Bag, "messages", lambda *given: (read.append(each) or each for each in messages(*given)))
    assert is_right(capture, 38) and len(read) == 6
    assert all(is_right(capture, index) for index in np.random.default_rng(0).permutation(40))
    capture.close()


@pytest.mark.parametrize("name", ["in.bag", "mcap", "sqlite"])
def test_a_capture_that_is_dropped_part_way_closes_its_bags(name, monkeypatch):
    storage = rosbag2.Reader.STORAGE_PLUGINS[".mcap" if name == "mcap" else ".db3"]
    reader, opened, closed = rosbag1.Reader if name == "in.bag" else storage, [], []
    start, finish = reader.open, reader.close
    gc.collect()
    monkeypatch.setattr(reader, "open", lambda self: (start(self), opened.append(id(self))))
    monkeypatch.setattr(reader, "close", lambda self: (finish(self), closed.append(id(self))))
    capture = open_capture(long_rig(name).save())
    assert is_right(capture, 3)
    assert len(closed) < len(opened)
    del capture
    gc.collect()
    assert sorted(closed) == sorted(opened)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("name", ["in.bag", "sqlite"])
def test_a_forked_child_does_not_disturb_its_parent(name):
    capture = open_capture(long_rig(name).save())
    assert is_right(capture, 3)

    def work():
        assert all(is_right(capture, index) for index in (4, 30, 1))

    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    child.join()
    assert child.exitcode == 0 and is_right(capture, 4)
    capture.close()


def test_frames_come_in_the_order_of_their_stamps():
    bag = long_rig("in.bag", 5)
    bag.messages.reverse()
    assert [frame.depth[0, 0] for frame in open_capture(bag.save())] == [1, 2, 3, 4, 5]


def test_tolerance():
    bag = lidar_rig("in.bag")
    bag.cloud("/points", 900, (4, -1, -1))
    with pytest.warns(UserWarning, match="1 of 4 frames"):
        assert len(open_capture(bag.save())) == 3
    with pytest.raises(InputError, match=r"nearest is 0\.01 s"):
        open_capture("in.bag", tolerance=0.005)


def test_a_choice_of_topics_is_listed():
    bag = lidar_rig("in.bag")
    bag.cloud("/rear", 0, (8, 0, -1))
    with pytest.raises(InputError, match=r"--depth-topic one of:\s+/points \(cloud\)\s+/rear"):
        open_capture(bag.save())
    assert next(iter(open_capture("in.bag", depth_topic="rear"))).depth[3, 4] == 9


def test_topics_that_are_not_read_are_named_with_their_type():
    bag = long_rig("in.bag", 1)
    bag.messages.pop()
    for topic, kind in (("/cam/theora", "theora_image_transport/Packet"), ("/packets", "velodyne_msgs/VelodyneScan")):
        bag.define(kind, "uint8 data")
        bag.add(topic, kind, 0)
    bag.packet("/cam/video", "CompressedVideo", 0, b"1234", "vp9")
    with pytest.warns(UserWarning, match=r"/cam/theora \(theora_image_transport/msg/Packet.*/cam/video.*vp9"):
        open_capture(bag.save())
    with pytest.raises(InputError, match=r"/packets \(velodyne_msgs/msg/VelodyneScan: not read") as refusal:
        open_capture("in.bag", depth_topic="/packets")
    assert "damaged" not in str(refusal.value)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"camera": "left"}, "--camera does not apply"),
        ({"rectified": True}, "--rectified or --raw does not apply"),
        ({"fov": 60, "info_topic": "/info"}, "--info-topic does not apply"),
        ({"image_topic": "none", "tolerance": 1}, "--tolerance does not apply"),
        ({"image_topic": ["/grey", "grey"]}, "twice"),
        ({"depth_topic": ["/depth", "/grey"]}, "only clouds are merged"),
    ],
)
def test_options_with_no_use(options, cause):
    with pytest.raises(InputError, match=cause):
        open_capture(long_rig("in.bag", 1).save(), **options)


def test_cut_and_unindexed_bags_say_so():
    path = Path(lidar_rig("in.bag").save())
    whole = path.read_bytes()
    at, message = whole.index(b"index_pos=") + 10, whole.rindex(b"op=\x02")
    for content, cause in (
        (whole[:6000], "truncated"),
        (whole[:at] + bytes(8) + whole[at + 8 :], "no index.*rosbag reindex"),
    ):
        path.write_bytes(content)
        with pytest.raises(InputError, match=cause):
            open_capture(path)
    path.write_bytes(whole[:message] + b"op=\x09" + whole[message + 4 :])
    with pytest.warns(UserWarning, match="1 of the 2 messages on /tf_static are damaged"), pytest.raises(InputError):
        open_capture(path)
    stored = next(Path(lidar_rig("mcap").save()).glob("*.mcap"))
    stored.write_bytes(stored.read_bytes()[:-100])
    Path("mcap/metadata.yaml").unlink()
    for path, cause in (("mcap", "ros2 bag reindex"), (stored, "no index.*mcap recover")):
        with pytest.raises(InputError, match=cause):
            open_capture(path)


def test_a_damaged_message_costs_only_its_own_frame():
    bag = long_rig("in.bag", 4)
    bag.messages[0][2], bag.messages[4][2] = b"123", bag.messages[4][2][:-9]
    with pytest.warns(UserWarning, match="1 of the 4 messages on /depth are damaged"):
        first, second, third = open_capture(bag.save()).entries
    with pytest.raises(InputError, match="a message on /depth"):
        second.load()
    assert (first.load().depth[0, 0], third.load().depth[0, 0]) == (2, 4)


@pytest.mark.parametrize(("name", "compression"), [("in.bag", None), ("mcap", None), ("mcap", "STORAGE"), ("db", None)])
def test_what_damage_takes_is_counted_against_the_index(name, compression):
    bag, random = Recorder(name), np.random.default_rng(0)
    for index in range(40):
        bag.image("/depth", "optical", 100 * index, index + 1 + random.random((120, 160), np.float32) / 2, "32FC1")
    path = Path(bag.save(compression=compression))
    stored = path if path.is_file() else next(path.glob(f"{name}.*"))
    with stored.open("r+b") as file:
        file.seek(stored.stat().st_size // 2)
        file.write(bytes(2**17 if name != "db" else 2**13))
    with pytest.warns(UserWarning, match=r"(\d+) of the 40 messages on /depth are damaged") as caught:
        capture = open_capture(path)
    numbers = [round((frame.nanoseconds - START) / MS / 100) for frame in capture]
    assert str(caught[0].message).startswith(f"{40 - len(numbers)} of") and (numbers[0], numbers[-1]) == (0, 39)
    assert [int(frame.depth.max()) - 1 for frame in capture] == numbers


def test_a_run_on_a_bag_that_has_lost_rows_writes_the_rest_and_exits_with_1(capsys):
    path = long_rig("sqlite", 3).save()
    with closing(sqlite3.connect("sqlite/sqlite.db3")) as database, database:
        database.execute("DELETE FROM messages WHERE id = 3")
    with pytest.raises(SystemExit, match="1"):
        main(["denoise", path, "-o", "out"])
    assert "1 of the 3 messages on /depth" in capsys.readouterr().err and len(list(Path("out").glob("*.npy"))) == 2


@pytest.mark.parametrize("name", ["mcap", "sqlite"])
@pytest.mark.parametrize("compression", ["FILE", "MESSAGE"])
def test_a_compressed_bag_is_unpacked_once_and_cleared_away(name, compression, monkeypatch, tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    made, make = [], tempfile.mkdtemp
    monkeypatch.setattr(tempfile, "mkdtemp", lambda **given: made.append(make(dir=scratch, **given)) or made[-1])
    capture = open_capture(long_rig(name, 3).save(compression=compression))
    assert [frame.depth[0, 0] for frame in capture] == [1, 2, 3] and is_right(capture, 1)
    assert len(made) == (compression == "FILE")
    del capture
    gc.collect()
    assert not list(scratch.iterdir())


def test_a_split_bag_is_read_across_its_files_and_names_one_that_is_missing():
    first, second = long_rig("a", 4), long_rig("b", 4)
    first.messages, second.messages = first.messages[:4], second.messages[4:]
    first.save(), second.save()
    Path("b/b.db3").rename("a/b.db3")
    Path("a/metadata.yaml").write_text(Path("a/metadata.yaml").read_text().replace("- a.db3", "- a.db3\n  - b.db3"))
    assert [frame.depth[0, 0] for frame in open_capture("a")] == [1, 2, 3, 4]
    Path("a/b.db3").unlink()
    with pytest.raises(InputError, match=r"lacks b\.db3"):
        open_capture("a")


def test_carlas_packed_depth_is_read_and_other_colours_are_refused():
    bag, steps = Recorder("mcap"), round(12.5 / 1000 * (2**24 - 1))
    pixels = np.full((6, 8, 4), [*steps.to_bytes(3, "big"), 255], np.uint8)
    pixels[0] = 255
    for topic in ("/carla/hero/depth/image", "/viewer/depth/image"):
        bag.image(topic, "optical", 0, pixels, "bgra8")
    (frame,) = open_capture(bag.save(), image_topic="none")
    assert frame.depth[:2, 0] == pytest.approx([0, 12.5], abs=1e-4)
    with pytest.raises(InputError, match="bgra8 is not read as depth"):
        open_capture("mcap", image_topic="none", depth_topic="/viewer/depth/image")


@pytest.mark.parametrize(
    ("name", "package", "frame"),
    [
        ("in.bag", "livox_ros_driver", "livox_frame"),
        ("mcap", "livox_ros_driver2", "livox_frame"),
        ("mcap", "livox_ros_driver2", "mid"),
        ("sqlite", "livox_interfaces", "livox"),
    ],
)
def test_livox(name, package, frame):
    bag = Recorder(name)
    bag.define(f"{package}/CustomPoint", "uint32 t\nfloat32 x\nfloat32 y\nfloat32 z\nuint8 r\nuint8 tag\nuint8 line")
    fields = "std_msgs/Header header\nuint64 timebase\nuint32 point_num\nuint8 lidar_id\nuint8[3] rsvd"
    bag.define(f"{package}/CustomMsg", f"{fields}\nCustomPoint[] points")
    points = [bag.make(f"{package}/CustomPoint", 9, *point, 1, 2, 3) for point in ((5, -1, 0), (0, 0, 0), (10, 0, 1))]
    bag.add("/livox/lidar", f"{package}/CustomMsg", bag.header(frame, 7), 1, 3, 0, np.zeros(3, np.uint8), points)
    bag.info("/cam/camera_info", "optical")
    bag.link(frame, "optical", (0, 0, 0), TO_OPTICAL)
    (found,) = open_capture(bag.save())
    assert found.nanoseconds == START + 7 * MS
    assert (found.depth[3, 6], found.depth[2, 4], np.count_nonzero(found.depth)) == (5, 10, 2)


@pytest.mark.parametrize(
    ("command", "printed"),
    [
        ("evaluate in.bag --model dcga-nano", "nearest"),
        ("train small.yaml --data in.bag --from dcga-nano --steps 1 -o run --cpu", "before training"),
    ],
)
def test_a_bag_is_scored_and_trained_on(command, printed, capsys):
    bag, random = Recorder("in.bag"), np.random.default_rng(0)
    for ms in (0, 100, 200):
        bag.cloud("/points", ms, random.uniform((5, -3, -2), (6, 3, 2), (400, 3)))
        bag.image("/cam/image_raw", "optical", ms, random.integers(0, 255, (48, 64, 3), np.uint8), "rgb8")
    bag.info("/cam/camera_info", "optical", [[50, 0, 32], [0, 50, 24], [0, 0, 1]], (48, 64))
    bag.link("lidar", "optical", (0, 0, 0), TO_OPTICAL)
    bag.save()
    Path("small.yaml").write_text("extends: finetune\ncrop: [32, 32]\nbatch: 1\nvalidation_samples: 1\n")
    with pytest.raises(SystemExit) as stop:
        main(command.split())
    assert stop.value.code == 0 and printed in capsys.readouterr().out
