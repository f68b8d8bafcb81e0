import multiprocessing
import struct
from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image

from depthloom import InputError
from depthloom.captures.inputs import Inputs
from depthloom.captures.opening import open_capture, open_inputs
from depthloom.io.depth import write_depth
from depthloom.io.video import Video

COUNT = 20
HEADER = "timestamp, frame, x, y, z, qx, qy, qz, qw, fx, fy, cx, cy, distortion_center_x, distortion_center_y\n"
CODECS = {
    "hevc": ("libx265", {"x265-params": "keyint=6:min-keyint=6:bframes=3:b-adapt=0:scenecut=0:pools=none:log-level=0"}),
    "h264": ("libx264", {"x264-params": "keyint=6:bframes=2:b-adapt=0:scenecut=0"}),
    "plain": ("mpeg4", {"g": "6", "sc_threshold": "1000000000"}),
}


def write_video(path, count=COUNT, codec="plain", step=1):
    """As the app does: the first picture is at -1/60 s. Each is as bright as its number."""
    with av.open(str(path), "w") as video:
        stream = video.add_stream(CODECS[codec][0], rate=60, width=64, height=48, options=CODECS[codec][1])
        for number in range(count):
            picture = av.VideoFrame.from_ndarray(np.full((48, 64, 3), 12 * number, np.uint8), "rgb24")
            picture.pts, picture.time_base = number * step, Fraction(1, 60)
            for packet in [*stream.encode(picture), *(stream.encode() if number == count - 1 else [])]:
                packet.pts, packet.dts = packet.pts - 1, packet.dts - 1
                video.mux(packet)


def number_of(frame):
    return round(frame.image.mean() / 12)


def row(number):
    return f"{100 + number / 4}, {number:06d}, {number}, 2, 3, 0, 0.6, 0, 0.8, {60 + number}, 55, 31.5, 23.5, , \n"


@pytest.fixture
def capture(tmp_path):
    for number in range(COUNT):
        write_depth(tmp_path / f"depth/{number:06d}.png", np.full((6, 8), 1000 + number, np.uint16))
        write_depth(tmp_path / f"confidence/{number:06d}.png", np.tri(6, 8, dtype=np.uint8))
    write_video(tmp_path / "rgb.mp4")
    (tmp_path / "camera_matrix.csv").write_text("50.0, 0.0, 31.5\n0.0, 50.0, 23.5\n0.0, 0.0, 1.0")
    (tmp_path / "odometry.csv").write_text(HEADER + "".join(map(row, range(COUNT))))
    return tmp_path


@pytest.mark.parametrize(("codec", "step"), [("hevc", 1), ("hevc", 12), ("h264", 2), ("plain", 1)])
def test_each_depth_gets_its_own_picture_in_any_order(capture, codec, step):
    path = capture / "rgb.mp4"
    write_video(path, codec=codec, step=step)
    upright, turned = (struct.pack(">5i", a << 16, b << 16, 0, -b << 16, a << 16) for a, b in [(1, 0), (0, 1)])
    path.write_bytes(turned.join(path.read_bytes().rsplit(upright, 1)))
    with av.open(str(path)) as video:
        played = list(video.decode(video=0))
    assert len(played) == COUNT - 1
    assert av.__version__ < "15" or abs(played[0].rotation) == 90  # earlier ones do not tell

    opened = open_capture(capture)
    assert [number_of(frame) for frame in opened] == list(range(COUNT))
    for number in [*range(COUNT)[::-1], *np.random.default_rng(0).permutation(COUNT)]:
        frame = opened.entries[number].load()
        assert (number_of(frame), frame.image.shape) == (number, (48, 64, 3))
    assert next(Video(path).pictures_from(15))[0] == 12


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_a_forked_child_reads_beside_its_parent(capture):
    sources, context = open_capture(capture).entries, multiprocessing.get_context("fork")
    assert number_of(sources[2].load()) == 2
    numbers = context.Queue()
    context.Process(target=lambda: numbers.put([number_of(sources[at].load()) for at in (3, 17)]), daemon=True).start()
    assert numbers.get(timeout=30) == [3, 17]
    assert number_of(sources[3].load()) == 3


def test_odometry_goes_by_frame_number(capture):
    (capture / "depth/000001.png").unlink()
    (capture / "odometry.csv").write_text(HEADER + "".join(map(row, range(COUNT - 1, 1, -1))))
    first, second, *rest = open_capture(capture)
    assert (first.world_from_camera, first.stamp, first.calibration.intrinsics[0, 0]) == (None, None, 50)
    assert (number_of(second), second.stamp, second.calibration.intrinsics[0, 0], len(rest)) == (2, 100.5, 62, 17)
    pose = [[0.28, 0, 0.96, 2], [0, 1, 0, 2], [-0.96, 0, 0.28, 3], [0, 0, 0, 1]]
    np.testing.assert_allclose(second.world_from_camera, pose, atol=1e-12)
    np.testing.assert_allclose(second.depth, np.tri(6, 8) * 1.002, rtol=1e-6)


def test_the_first_version_has_npy_depth_and_unnumbered_poses(capture):
    for number, path in enumerate(sorted(capture.glob("depth/*"))):
        path.unlink()
        np.save(path.with_suffix(".npy"), np.full((6, 8), 1000 + number, np.uint16))
    poses = (f"{number}, 0, 0, 1, 0, 0, 0" for number in range(COUNT))
    (capture / "odometry.csv").write_text("\n".join(["x, y, z, qx, qy, qz, qw", *poses]))
    source = open_capture(capture).entries[7]
    frame = source.load()
    assert (frame.world_from_camera[0, 3], frame.stamp, source.suffix) == (7, None, ".png")
    assert frame.depth[0, 0] == pytest.approx(1.007)


def test_odometry_may_have_intrinsics_alone(capture):
    (capture / "odometry.csv").write_text("timestamp, frame, fx, fy, cx, cy\n0.5, 000001, 55, 55, 31.5, 23.5\n")
    assert [frame.calibration.intrinsics[0, 0] for frame in open_capture(capture)][:3] == [50, 55, 50]


@pytest.mark.parametrize("content", ["", HEADER])
def test_a_capture_without_odometry_keeps_its_camera(capture, content):
    (capture / "odometry.csv").write_text(content)
    frame = open_capture(capture).entries[0].load()
    assert (frame.world_from_camera, frame.calibration.intrinsics[0, 0]) == (None, 50)


def test_a_video_of_another_length_is_reported(capture):
    write_video(capture / "rgb.mp4", COUNT - 1)
    sources = open_capture(capture).entries
    with pytest.warns(UserWarning, match="19 pictures for 20 frames"):
        assert number_of(sources[18].load()) == 18
    with pytest.raises(InputError, match="no picture for frame 19"):
        sources[19].load()


def test_options_replace_what_the_capture_has(capture):
    def load(job="read", **options):
        return open_inputs(Inputs(capture, **options), job).entries[3].load()

    (capture / "k.txt").write_text("40 0 31.5\n0 40 23.5\n0 0 1")
    (capture / "small").mkdir()
    for number in range(COUNT):
        Image.new("L", (32, 24), number).save(capture / f"small/{number}.png")
    assert load(calib=capture / "k.txt").calibration.intrinsics[0, 0] == 40
    assert load(fov=90).calibration.intrinsics[0, 0] == pytest.approx(32)
    assert load(min_confidence=0).depth.all()
    assert load("upsample").image.shape == (48, 64, 3)
    assert load("complete").image.shape == (6, 8, 3)
    frame = load(image=[capture / "small"])
    assert (frame.image[0, 0, 0], frame.calibration.intrinsics[0, 0]) == (3, 63 / 2)


@pytest.mark.parametrize(
    ("content", "cause", "focal"),
    [
        (row(0), "lacks the app's header", 50),
        (HEADER + row(0) + row(0), "lines 2 and 3 are both for frame 0", 50),
        (HEADER + row(0).replace("55", ""), "line 2: fx, fy, cx and cy", 50),
        (HEADER + row(0).replace("000000", "0.5"), "no whole frame number", 50),
        (HEADER + row(0).replace("0.6", "0.1"), "quaternion", 60),
    ],
)
def test_damaged_odometry_is_named_and_left_out(capture, content, cause, focal):
    (capture / "odometry.csv").write_text(content)
    with pytest.warns(UserWarning, match=cause):
        frame = open_capture(capture).entries[0].load()
    assert (frame.world_from_camera, frame.calibration.intrinsics[0, 0]) == (None, focal)


@pytest.mark.parametrize("length", [3, 30, 50])
def test_a_cut_last_line_costs_one_pose(capture, length):
    (capture / "odometry.csv").write_text(HEADER + row(0) + row(1)[:length])
    with pytest.warns(UserWarning, match="line 3 is cut short"):
        first, second, *_ = open_capture(capture)
    assert first.world_from_camera is not None and second.world_from_camera is None


def test_a_damaged_video_is_named(capture):
    (capture / "rgb.mp4").write_text("not a video")
    with pytest.raises(InputError, match="cannot be read as a video"):
        list(open_capture(capture))


def test_nan_intrinsics_leave_the_depth_without_a_camera(capture):
    (capture / "odometry.csv").unlink()
    (capture / "camera_matrix.csv").write_text("nan, 0.0, nan\n0.0, nan, nan\n0.0, 0.0, 1.0")
    with pytest.warns(UserWarning, match=r"not used: .*camera_matrix\.csv"):
        frame = open_inputs(Inputs(capture), "upsample").entries[3].load()
    assert (frame.calibration, frame.depth.max()) == (None, pytest.approx(1.003))
