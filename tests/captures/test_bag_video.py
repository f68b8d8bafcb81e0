import numpy as np
import pytest
from recorder import Recorder, encoded

from depthloom import InputError, open_capture
from depthloom.ros.messages import known_types

COUNT = 24


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def opened(name, kind, form, packets):
    """The depth of the frame that goes with picture n is n + 1."""
    bag = Recorder(name)
    for number in range(COUNT):
        bag.image("/depth", "optical", 100 * number, np.full((48, 64), number + 1, np.float32), "32FC1")
    for number, content in packets:
        bag.packet("/video", kind, 100 * number, content, form)
    return open_capture(bag.save())


def shown(capture):
    """The pictures that the frames have, once each is seen to be the right one in turn and in any order."""
    in_turn = [round(frame.image.mean() / 8) for frame in capture]
    for index in np.random.default_rng(0).permutation(len(capture)):
        frame = capture.entries[index].load()
        assert round(frame.image.mean() / 8) == in_turn[index] == frame.depth[0, 0] - 1
    capture.close()
    return in_turn


@pytest.mark.parametrize("stamped_in_turn", [False, True])
@pytest.mark.parametrize(
    ("name", "kind", "form", "encoder", "settings"),
    [
        ("mcap", "CompressedVideo", "h264", "libx264", "keyint=8:bframes=0"),
        ("in.bag", "CompressedVideo", "h264", "libx264", "keyint=8:bframes=2"),
        ("sqlite", "FFMPEGPacket", "hevc;yuv420p;bgr8;bgr8", "libx265", "keyint=8:bframes=2:log-level=0:pools=none"),
        ("in.bag", "CompressedImage", "h264", "libx264", "keyint=8:bframes=3:open-gop=1"),
    ],
)
def test_each_stamp_gets_its_own_picture(name, kind, form, encoder, settings, stamped_in_turn):
    packets = encoded(encoder, COUNT, settings)
    if stamped_in_turn:
        packets = list(enumerate(content for _, content in packets))
    assert shown(opened(name, kind, form, packets)) == list(range(COUNT))


@pytest.mark.parametrize(
    ("encoder", "settings"),
    [
        ("libx264", "keyint=8:bframes=2"),
        ("libx264", "keyint=8:bframes=2:open-gop=1"),
        ("libx265", "keyint=8:bframes=2:repeat-headers=1:log-level=0:pools=none"),
    ],
)
def test_a_recording_that_starts_between_key_frames(encoder, settings):
    with pytest.warns(UserWarning) as caught:
        capture = opened("mcap", "FFMPEGPacket", encoder, encoded(encoder, COUNT, settings)[3:])
    assert "5 pictures before the first key frame" in str(caught[0].message)
    assert shown(capture) == list(range(8, COUNT))


def test_parameter_sets_sent_once_in_a_message_of_their_own():
    packets = [(n, content.rpartition(b"\0\0\1")) for n, content in encoded("libx264", COUNT, "keyint=8:bframes=0")]
    slices = [(number, start + last) for number, (_, start, last) in packets]
    assert shown(opened("mcap", "CompressedImage", "h264", [(0, packets[0][1][0]), *slices])) == list(range(COUNT))


def test_ros_1_packets_are_read_by_the_bags_own_definition():
    bag, kind = Recorder("in.bag"), "ffmpeg_image_transport_msgs/FFMPEGPacket"
    bag.store = known_types.__wrapped__(True, "Header header\nuint8[] data\nint32 img_width\nstring encoding")
    for number, content in encoded("libx264", 3, "bframes=0"):
        bag.image("/depth", "optical", 100 * number, np.full((48, 64), number + 1, np.float32), "32FC1")
        bag.add("/video", kind, bag.header("optical", 100 * number), np.frombuffer(content, np.uint8), 64, "h264_nvenc")
    assert shown(open_capture(bag.save())) == [0, 1, 2]


def test_no_key_frame():
    with pytest.raises(InputError, match="no key frame"):
        opened("mcap", "CompressedVideo", "h264", encoded("libx264", 5, "bframes=0")[1:])
