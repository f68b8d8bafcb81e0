"""`open_capture` on anyone's own folders, and the options that go with every format."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from trees import save

from depthloom import InputError, open_capture
from depthloom.captures import formats
from depthloom.captures.inputs import Inputs
from depthloom.captures.opening import open_inputs, open_recorded
from depthloom.io.reading import Cursor

K = "10 0 3.5\n0 10 2.5\n0 0 1"


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def frames(depth="in/depth/{}.png", image="in/image/{}.png", numbers=(1, 2, 10)):
    for n in numbers:
        save(Path(depth.format(n)), np.full((6, 8), 1000 + n, np.uint16))
        if image:
            save(Path(image.format(n)), np.full((6, 8, 3), n, np.uint8))


def pose(x):
    return f"1 0 0 {x} 0 1 0 0 0 0 1 0\n"


@pytest.mark.parametrize(
    ("depth", "image"),
    [
        ("Depth/{}.PNG", "color/{:03d}.png"),
        ("depth/d{}.png", "RGB/c{}.png"),
        ("depths/{}.png", "images/{}.bmp"),
        ("frame-{}.depth.png", "frame-{}.color.png"),
        ("depth_{}.png", "rgb_{}.png"),
        ("{}.png", "{}.bmp"),
        ("{}.npy", "{}.png"),
        ("{:02d}/depth.png", "{:02d}/rgb.png"),
    ],
)
def test_images_are_found_and_frames_come_in_time_order(depth, image):
    frames(f"é [1]/{depth}", f"é [1]/{image}")
    found = [(round(1000 * frame.depth.max()), frame.image.max()) for frame in open_capture("é [1]", unit="mm")]
    assert found == [(1001, 1), (1002, 2), (1010, 10)]


def test_the_summary_says_what_was_found_and_what_was_not():
    frames()
    assert open_capture("in", image="none").summary == (
        "found 3 frames (plain); no image; no calibration; no poses; unit: unknown, so the integers stay as they are"
    )
    Path("in/K.txt").write_text(K)
    Path("in/poses.txt").write_text(pose(1) + pose(2) + pose(3))
    capture = open_capture("in", unit="mm")
    assert capture.summary.endswith("image: image/; calibration: K.txt; poses: poses.txt, in order; unit: mm")
    assert [(frame.world_from_camera[0, 3], frame.calibration.size, frame.stamp) for frame in capture][2] == (
        3,
        (6, 8),
        None,
    )


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("K.txt", "1 2", "K.txt"),
        ("K.txt", "900 0 640\n0 900 360\n0 0 1", "not used"),
        ("poses.txt", pose(1), "1 poses for 3"),
    ],
)
def test_what_was_only_found_lying_there_does_not_stop_a_run(name, text, words):
    frames()
    Path("in", name).write_text(text)
    with pytest.warns(UserWarning, match=words):
        assert all(frame.calibration is frame.world_from_camera is None for frame in open_capture("in"))
    with pytest.raises(InputError):
        list(open_capture("in", **{"poses" if name == "poses.txt" else "calib": f"in/{name}"}))


@pytest.mark.parametrize("place", ["camera.yaml", "in/calib/1.yaml"])
@pytest.mark.parametrize(
    "fault", ["fx: nan, fy: 10}", "fx: 10, fy: 10}, distortion_model: bent, distortion_coefficients: [0.1, 0, 0, 0]"]
)
def test_an_unusable_camera_stops_only_what_needs_one(place, fault):
    frames(numbers=(1,))
    Path(place).parent.mkdir(exist_ok=True)
    Path(place).write_text(f"{{width: 8, height: 6, intrinsics: {{cx: 3.5, cy: 2.5, {fault}}}")
    with pytest.warns(UserWarning, match=r"calibration is not used: .*yaml"):
        (frame,) = open_inputs(Inputs(Path("in"), calib=None if "/" in place else Path(place)), "denoise")
    assert (frame.depth.max(), frame.calibration, place in str(frame.calibration_error)) == (1001, None, True)
    np.save("scan.npy", np.ones((50, 3)))
    with pytest.raises(InputError, match="yaml"):
        open_capture("scan.npy", calib=place)


def test_an_unusable_rig_stops_depth_that_it_would_move():
    frames(numbers=(1,))
    own = "width: 8, height: 6, intrinsics: {fx: nan, fy: 10, cx: 3.5, cy: 2.5}"
    Path("rig.yaml").write_text(f"{{{own}, camera_from_depth: {np.eye(4).tolist()}, depth_camera: {{{own}}}}}")
    with pytest.raises(InputError, match=r"rig\.yaml"):
        list(open_inputs(Inputs(Path("in"), calib=Path("rig.yaml"), unit=0.001), "denoise"))


def test_poses_by_frame_number_and_by_stamp():
    frames()
    Path("all.txt").write_text("".join(map(pose, range(12))))
    assert [frame.world_from_camera[0, 3] for frame in open_capture("in", poses="all.txt")] == [1, 2, 10]

    frames("timed/1600000000.{:03d}.png", None, (0, 250, 990))
    Path("tum.txt").write_text("1600000000.02 0 0 0 0 0 0 1\n1600000000.48 2 0 0 0 0 0 1\n1600000009 9 0 0 0 0 0 1\n")
    early, middle, lost = open_capture("timed", poses="tum.txt")
    assert (early.world_from_camera[0, 3], middle.world_from_camera[0, 3], lost.world_from_camera) == (0, 1, None)
    assert middle.stamp == 1600000000.25
    Path("tum.txt").write_text("5 0 0 0 0 0 0 1\n6 0 0 0 0 0 0 1\n7 0 0 0 0 0 0 1\n")
    with pytest.raises(InputError, match="on the frames' clock"):
        open_capture("timed", poses="tum.txt")


@pytest.mark.parametrize(("lowest", "kept"), [(None, 32), (0, 48), (0.6, 16)])
@pytest.mark.parametrize("place", ["mask.npy", "maps", None])
def test_confidence_from_a_file_or_a_folder(place, lowest, kept):
    frames()
    for path in ("mask.npy", *(f"{place or 'in/confidence'}/c{n}.npy" for n in (1, 2, 10) if place != "mask.npy")):
        save(Path(path), np.repeat([0, 0.5, 1], 16).reshape(6, 8))
    capture = open_capture("in", confidence=place, min_confidence=lowest)
    assert [np.count_nonzero(frame.depth) for frame in capture] == [kept] * 3


@pytest.mark.parametrize(
    "option",
    [
        {"depth_topic": "/points"},
        {"tolerance": 0.1},
        {"camera": 3},
        {"rectified": False},
        {"key": "depth"},
        {"exif": "ignore"},
        {"drop_hidden": True},
        {"min_confidence": 0},
    ],
    ids=str,
)
@pytest.mark.parametrize("path", ["in", "in/depth", "in/depth/1.png"])
def test_an_option_that_does_not_apply_is_an_error(path, option):
    frames(image=None)
    with pytest.raises(InputError, match=f"--{next(iter(option)).replace('_', '-')}.* does not apply"):
        open_capture(path, **option)


def test_one_scan_under_several_cameras():
    np.save("scan.npy", np.array([[0, 0, 5.0], [0, 0, -7]]))
    lens = "{intrinsics: {fx: 10, fy: 10, cx: 3.5, cy: 2.5}, camera_from_lidar: [[S,0,0,0], [0,1,0,0], [0,0,S,0]]}"
    Path("rig.yaml").write_text(f"front: {lens.replace('S', '1')}\nback: {lens.replace('S', '-1')}")
    frames(numbers=(1, 2))
    options = {"calib": "rig.yaml", "image": ["in/image/1.png", "in/image/2.png"]}
    found = [
        (f.name, f.depth.max(), f.image.max()) for f in open_capture("scan.npy", camera=["front", "back"], **options)
    ]
    assert found == [("front/scan", 5, 1), ("back/scan", 7, 2)]
    with pytest.raises(InputError, match="--camera for each --image"):
        open_capture("scan.npy", camera="front", **options)


def test_a_stated_size_does_not_excuse_a_principal_point_for_another():
    frames()
    Path("rig.yaml").write_text("{width: 8, height: 6, intrinsics: {fx: 20, fy: 20, cx: 7.4, cy: 5.4}}")
    with pytest.warns(UserWarning, match="far from the middle"):
        list(open_capture("in", calib="rig.yaml"))


def test_each_frame_names_its_own_files():
    frames(numbers=(1, 2))
    for n in (1, 2):
        save(Path(f"in/confidence/{n}.npy"), np.ones((6, 8)))
        for folder, text in (("calib", K), ("poses", pose(n))):
            Path("in", folder).mkdir(exist_ok=True)
            Path(f"in/{folder}/{n}.txt").write_text(text)
    capture = open_capture("in")
    assert [set(entry.files) for entry in capture.entries] == [set(Path("in").glob(f"*/{n}.*")) for n in (1, 2)]
    assert set(capture.paths) == set(Path("in").iterdir())


def test_one_opening_serves_every_job():
    save(Path("in/depth/0.png"), np.full((6, 8), 1000, np.uint16))
    save(Path("in/image/0.png"), np.zeros((12, 16, 3), np.uint8))
    own = "width: 8, height: 6, intrinsics: {fx: 10, fy: 10, cx: 3.5, cy: 2.5}"
    colour = "width: 16, height: 12, intrinsics: {fx: 20, fy: 20, cx: 7.5, cy: 5.5}"
    Path("rig.yaml").write_text(f"{{{colour}, camera_from_depth: {np.eye(4).tolist()}, depth_camera: {{{own}}}}}")
    recorded = open_recorded(Inputs(Path("in"), calib=Path("rig.yaml"), unit=0.001))
    captures = (recorded.prepared("complete"), recorded.prepared("denoise"), recorded)
    assert [frame.depth.shape for capture in captures for frame in capture] == [(12, 16), (6, 8), (6, 8)]


TOY_FORMAT = """
import numpy as np
from depthloom.captures.capture import Capture, Entry
from depthloom.io.depth import as_depth_map

PRIORITY = 0

def recognises(path, query):
    return path.suffix == ".toy"

def list_capture(path, query):
    return Capture("toy", [Entry("7", lambda: as_depth_map(np.full((6, 8), 5, np.uint16), path))], [path], step=0.5)
"""


def test_a_format_is_one_file_and_takes_the_common_options(tmp_path, monkeypatch):
    Path("toy.py").write_text(TOY_FORMAT)
    monkeypatch.setattr(formats, "__path__", [*formats.__path__, str(tmp_path)])
    Path("a.toy").touch()
    frames(numbers=(7,))
    (frame,) = open_capture("a.toy", image="in/image", fov=90)
    assert (frame.depth.max(), frame.image.max(), frame.calibration.intrinsics[0, 0]) == (2.5, 7, pytest.approx(4))
    with pytest.raises(InputError, match="--key does not apply"):
        open_capture("a.toy", key="depth")


def test_an_unknown_keyword_is_refused():
    with pytest.raises(TypeError, match="'units'"):
        open_capture("in", units="mm")


@pytest.mark.parametrize(
    "option",
    [{"size": "64x48"}, {"size": (0, 8)}, {"fov": -1}, {"deskew": "no"}, {"exif": 1}, {"image": [""]}],
    ids=str,
)
def test_a_keyword_with_a_bad_value_is_refused_by_name(option):
    with pytest.raises(InputError, match=f"^{next(iter(option))} is "):
        open_capture("in", **option)


def test_a_cursor_restarts_only_to_go_back_or_far_on():
    starts = []

    def stream(first):
        starts.append(first)
        yield from ((index, str(index)) for index in range(first - first % 4, 100) if index != 6)

    cursor = Cursor(stream, leap=10)
    assert [cursor.get(index) for index in (1, 1, 5, 6, 7, 2, 50, 100)] == ["1", "1", "5", None, "7", "2", "50", None]
    assert starts == [1, 2, 50, 100]


def test_reading_needs_no_pytorch():
    frames()
    code = "import sys; sys.modules['torch'] = None; import depthloom; print(len(list(depthloom.open_capture('in'))))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "3\n"
