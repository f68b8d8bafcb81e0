"""What lies about in a folder, or a word in a name, neither stops a run nor changes its frames unannounced."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from trees import save

from depthloom import InputError, open_capture, read_points
from depthloom.captures.inputs import Inputs
from depthloom.captures.opening import open_inputs
from depthloom.io.depth import read_depth
from depthloom.pipeline.run import run
from depthloom.pipeline.settings import Outputs
from depthloom.result import Result

K = "10 0 3.5\n0 10 2.5\n0 0 1"
RIG = f"""{{width: 16, height: 12, intrinsics: [[20, 0, 7.5], [0, 20, 5.5], [0, 0, 1]],
camera_from_depth: {np.eye(4).tolist()},
depth_camera: {{width: 8, height: 6, intrinsics: [[10, 0, 3.5], [0, 10, 2.5], [0, 0, 1]]}}}}"""
DEPTH, GREY = np.full((6, 8), 1000, np.uint16), np.full((6, 8), 9, np.uint8)
PHOTO, WIDE = np.full((6, 8, 3), (200, 90, 0), np.uint8), np.full((6, 16, 3), (200, 90, 0), np.uint8)
PLAIN = {"depth/0.png": DEPTH, "depth/1.png": DEPTH}
TUM = PLAIN | {"depth.txt": "1.0 depth/0.png\n2.0 depth/1.png\n"}
SCANNET = PLAIN | {"intrinsic/intrinsic_depth.txt": K}
ODOMETRY = {
    "velodyne/0.bin": np.float32([[5, 0, 0, 0.5]]).tobytes(),
    "calib.txt": "".join(f"P{n}: 10 0 3.5 {5 * n} 0 10 2.5 0 0 0 1 0\n" for n in range(4))
    + "Tr: 0 -1 0 0 0 0 -1 0 1 0 0 0",
}

pytestmark = [pytest.mark.usefixtures("process"), pytest.mark.filterwarnings("ignore:depth is taken as TUM")]


def lay(files, root="in"):
    for name, content in files.items():
        (path := Path(root, name)).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, np.ndarray):
            save(path, content)
        else:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())


def written():
    return sorted(path.name for path in Path("out").glob("[!.]*"))


@pytest.mark.parametrize("values", [DEPTH, GREY], ids=["16-bit", "8-bit"])
@pytest.mark.parametrize("name", ["conf_room_1", "yoga_pose_1", "color_chart_1", "camera", "k", "rig", "gt_1", "conf"])
def test_a_word_in_its_name_does_not_hide_a_frame(process, name, values):
    lay({f"{name}.png": values, "hall_1.png": values, "hall_2.png": values})
    process(source="in", output="out")
    assert written() == sorted([f"{name}.png", "hall_1.png", "hall_2.png"])


def test_companions_beside_the_frames_are_no_frames():
    lay({"scan_1_depth.png": DEPTH, "scan_1_rgb.png": PHOTO, "scan_1_conf.png": np.tri(6, 8, dtype=np.uint8)})
    lay({"K.npy": np.eye(3), "pose_1.npy": np.eye(4), "._scan_2_depth.png": "x"})
    (frame,) = open_capture("in")
    assert (frame.image.max(), np.count_nonzero(frame.depth)) == (200, 21)


@pytest.mark.parametrize(
    ("files", "words"),
    [
        (PLAIN | {"rgb/0.png": PHOTO, "color/0.png": PHOTO}, "same purpose"),
        (PLAIN | {"rgb/0.png": PHOTO}, "1 of 2 frames have no image"),
        (PLAIN | {"photos/setup.png": PHOTO}, "nothing in .* pairs"),
        (PLAIN | {"color/0.png": WIDE, "color/1.png": WIDE}, "another view"),
        (PLAIN | {"confidence/plot.png": GREY}, "--confidence"),
        (PLAIN | {"rig.yaml": RIG}, "would move the depth"),
        (PLAIN | {"depth.txt": "made with a Kinect v2"}, "line 1"),
        (SCANNET | {"pose/0.txt": "lost"}, "--poses"),
        (SCANNET | {"intrinsic/intrinsic_depth.txt": "577 0 320\n0 577 240\n0 0 1"}, "not used"),
        ({"0.png": DEPTH, "1.png": DEPTH, "setup.jpg": PHOTO}, "setup.jpg"),
        ({"0.png": DEPTH, "1.png": DEPTH, "left_0.jpg": PHOTO, "right_0.jpg": PHOTO}, "could pair"),
        ({"0/depth.png": DEPTH, "1/depth.png": DEPTH, "0/K.txt": "to do"}, "not used"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_does_not_fit_is_named_and_the_run_goes_on(process, files, words):
    lay(files)
    with pytest.warns(UserWarning, match=words):
        process(source="in", output="out")
    assert written() == ["0.png", "1.png"] and process.frames[1].image is None
    np.testing.assert_array_equal(read_depth("out/0.png").values, DEPTH)


@pytest.mark.filterwarnings("error")
def test_other_folders_of_usual_names_are_passed_over(process):
    lay(PLAIN | {"conf/run.yaml": "a: 1", "groundtruth/0.png": DEPTH, "gt/0.png": DEPTH})
    reports = [process(source="in", output="in/dense", preview="in/images") for _ in range(2)]
    assert (reports[0].written, reports[1].skipped) == (2, 2)


def test_a_found_rig_moves_depth_that_is_plainly_its_depth_cameras():
    lay({"depth/0.png": DEPTH, "rgb/0.png": np.zeros((12, 16, 3), np.uint8), "rig.yaml": RIG})
    assert [frame.depth.shape for frame in open_capture("in", unit="mm")] == [(12, 16)]


@pytest.mark.parametrize("files", [TUM, SCANNET], ids=["TUM", "ScanNet"])
def test_a_data_sets_folder_takes_what_a_plain_one_does(process, files):
    lay(files)
    process(source="in", output="out", format="tif")
    assert (stored := read_depth("out/0.tif")).is_integer and stored.values.max() == 1000
    lay({"COLOR/0.png": PHOTO, "COLOR/1.png": PHOTO}, "in")
    assert all(frame.image.max() == 200 for frame in open_capture("in", exif="ignore"))
    lay({"image/0.png": PHOTO // 2, "image/1.png": PHOTO // 2})
    assert all(frame.image.max() == 100 for frame in open_capture("in"))


def test_tums_unit_is_announced_where_it_is_not_the_benchmark():
    lay(TUM)
    with pytest.warns(UserWarning, match="give --unit mm"):
        open_capture("in")


def test_associations_pair_numbered_files_and_state_no_unit():
    lay(PLAIN | {f"rgb/{n}.png": PHOTO // (n + 1) for n in range(3)})
    lay({"associations.txt": "1.01 rgb/1.png 1.0 depth/0.png\n2.01 rgb/2.png 2.0 depth/1.png\n"})
    assert [(frame.image.max(), frame.unit) for frame in open_capture("in")] == [(100, None), (66, None)]


def test_a_sequences_given_calibration_and_images_are_camera_2s():
    lay(ODOMETRY | {"image_0/0.png": PHOTO, "times.txt": "noon"})
    lay({"0.png": PHOTO}, "pictures")
    for options in ({"calib": "in/calib.txt", "size": (6, 8)}, {"image": "pictures"}):
        with pytest.warns(UserWarning, match="without times.txt"):
            (frame,) = open_capture("in", **options)
        assert frame.calibration.camera_from_lidar[0, 3] == 1 and (frame.image is None) == ("calib" in options)


@pytest.mark.parametrize(
    "files", [ODOMETRY, {f"sparse/0/{name}.txt": "#" for name in ("cameras", "images", "points3D")}]
)
@pytest.mark.filterwarnings("ignore:.*is read, and not")
def test_a_depth_folder_is_read_wherever_it_lies(files):
    lay(files | PLAIN)
    assert [frame.depth.max() for frame in open_capture("in")] == [1000, 1000]


def test_scores_keep_their_frames_and_their_protocol():
    lay({f"depth/{n}.png": DEPTH * np.eye(6, 8, dtype=np.uint16) for n in (1, 2, 3, 10)} | {"K.txt": K})
    capture = open_inputs(Inputs(Path("in")), "score")
    assert [(frame.name, frame.lines) for frame in capture.every_kth(2)] == [("1", None), ("2", None)]


def test_two_cameras_at_one_time_keep_their_own_images():
    lay({f"depth/cam{n}_1600000000.125.png": DEPTH for n in (1, 2)})
    lay({f"image/rgb{n}_1600000000.125.png": PHOTO // n for n in (1, 2)})
    assert [frame.image.max() for frame in open_capture("in")] == [200, 100]
    lay({f"{side}_1600000000.130.png": PHOTO for side in ("left", "right")}, "stereo")
    with pytest.raises(InputError, match="could pair"):
        open_capture("in", image="stereo")


def test_poses_that_count_from_1():
    lay({f"{n}.png": DEPTH for n in (1, 3)})
    lay(
        {
            "numbered.txt": "".join(f"{n} {n} 0 0 0 0 0 1\n" for n in (3, 1, 2)),
            "bare.txt": "1 0 0 0 0 1 0 0 0 0 1 0\n" * 4,
        },
        ".",
    )
    assert [frame.world_from_camera[0, 3] for frame in open_capture("in", poses="numbered.txt")] == [1, 3]
    with pytest.warns(UserWarning, match="count from 1"):
        open_capture("in", poses="bare.txt")


def test_poses_in_millimetres_are_doubted(process):
    lay(PLAIN | {"K.txt": K, "poses.txt": "1 0 0 0 0 1 0 0 0 0 1 0\n1 0 0 15 0 1 0 0 0 0 1 0", "first_pose.txt": "x"})
    with pytest.warns(UserWarning, match="poses in metres"):
        process(source="in", output="out", cloud="clouds", cloud_frame="world", unit=0.001)


def test_a_rerun_notices_a_changed_input(process):
    lay(PLAIN | {"K.txt": K})
    process(source="in", output="out")
    lay({"depth/1.png": DEPTH + 1})
    with pytest.warns(UserWarning, match="made again; one is .*1.png"):
        assert process(source="in", output="out").skipped == 1
    assert read_depth("out/1.png").values.max() == 1001
    lay({"K.txt": K.replace("10", "11")})
    with pytest.raises(InputError, match=r"K\.txt was"):
        process(source="in", output="out")


def test_runs_that_share_a_folder_at_once_are_all_recorded():
    def complete(n):
        return run("complete", Inputs(Path(f"in{n}")), Outputs(Path("out")), lambda: lambda frame: Result(frame.depth))

    for n in range(8):
        lay({f"{n}.png": DEPTH}, f"in{n}")
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(complete, range(8)))
    assert [complete(n).skipped for n in range(8)] == [1] * 8


@pytest.mark.parametrize("damage", [{"source": []}, {"files": [1]}, {"settings": None}, {"since": "0"}], ids=str)
def test_a_record_of_wrong_values_is_called_damaged(process, damage):
    lay(PLAIN)
    process(source="in", output="out")
    record = json.loads(Path("out/.depthloom.json").read_text())
    record["claims"][0] |= damage
    Path("out/.depthloom.json").write_text(json.dumps(record))
    with pytest.raises(InputError, match="damaged"):
        process(source="in", output="out")


def test_a_photograph_with_a_white_border_is_no_preview(process):
    lay(PLAIN | {"photo.png": np.pad(np.tile(PHOTO, (9, 9, 1)), ((6, 6), (6, 6), (0, 0)), constant_values=255)})
    with pytest.raises(InputError, match="did not write"):
        process(source="in/depth/0.png", output="o.png", preview="in/photo.png")


@pytest.mark.parametrize("text", ["# azimuth step: 0.2\n-1 2 3\n", "-1 2 3" + " 0.5" * 33])
def test_text_clouds_with_notes_or_features(text):
    lay({"cloud.xyz": text})
    assert read_points("in/cloud.xyz").tolist() == [[-1, 2, 3]]


def test_blank_lines_and_a_macs_leftovers_do_not_shift_a_recording():
    lay(ODOMETRY | {"times.txt": '\n"0.5",\n\n1.5\n2.5\n'})
    assert [source.nanoseconds for source in open_capture("in", size=(6, 8)).entries] == [5 * 10**8]
    shutil.rmtree("in")
    lay(PLAIN | {"__MACOSX/day_drive_0001_sync/velodyne_points/data/._0.bin": "x"})
    assert len(open_capture("in")) == 2


@pytest.mark.parametrize(
    "argument",
    [
        *({"path": value} for value in (None, 3, b"in", "a\0", "")),
        *({"size": value} for value in (640, "8x6", (6, 8, 3), (6.5, 8))),
        *({name: "1"} for name in ("fov", "tolerance", "min_confidence", "rectified", "drop_hidden")),
        *({name: np.eye(3)} for name in ("image", "calib", "poses", "confidence", "key", "exif", "split", "camera")),
        {"tolerance": float("nan")},
    ],
    ids=lambda argument: next(iter(argument)),
)
def test_a_wrong_argument_is_named(argument):
    lay(PLAIN)
    with pytest.raises(InputError, match=f"^{next(iter(argument))} is"):
        open_capture(**{"path": "in"} | argument)
