import json
import random

import pytest
from calibrations import FOUR, POSE, ROWS, SAMPLES, UNTURNED, D, K, lines, spaced

from depthloom import InputError, read_calibration

CAMERA = f"camera_matrix: {ROWS}\n"
FORMS = {
    "yaml": lambda key, value: f"{CAMERA}{key}: {json.dumps(value)}",
    "rig": lambda key, value: f"intrinsics: {FOUR}\n{key}: {json.dumps(value)}",
    "cam2img": lambda key, value: json.dumps({"cam2img": ROWS, key: value}),
    "beside the camera": lambda key, value: json.dumps({"front": {"K": K}, key: value}),
    "nested": lambda key, value: json.dumps({"K": K, "extra": {key: value}}),
    "inside a matrix": lambda key, value: json.dumps({"K": {"rows": 3, "data": K, key: value}}),
    "assigned": lambda key, value: lines(FOUR | {key: value}, "{} = {}\n"),
    "kitti": lambda key, value: f"{SAMPLES['kitti.txt']}{key}: {spaced(value) if isinstance(value, list) else value}",
}


def read(tmp_path, text):
    (tmp_path / "calib.txt").write_text(text, encoding="utf-8")
    return read_calibration(tmp_path / "calib.txt")


@pytest.mark.parametrize("form", FORMS)
def test_a_key_that_may_matter_is_named_and_a_note_is_let_be(tmp_path, form):
    doubtful = {"kc": D, "verzeichnung": D, "RadialDistortion": D[:2], "xi": 1.2, "sensor_rows": 720, "widht": 1280}
    doubtful |= {"T_lidar_cam": POSE, "extrinsics": POSE, "yaw": 0.3, "lens": "fisheye", "units": "mm"}
    for key, value in doubtful.items():
        with pytest.raises(InputError, match=key):
            read(tmp_path, FORMS[form](key, value))
    notes = {"rms": 0.2, "date": "2024-05-01", "name": "fisheye 2", "board_size": [9, 6], "fps": 30, "author": "Zoë"}
    for key, value in (notes | {"distortion_std": D, "unused": [0, 0, 0], "serial_number": 8415}).items():
        assert read(tmp_path, FORMS[form](key, value)).intrinsics.tolist() == ROWS


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CAMERA + "distortion: [-0,28, 0,07, 0]", "decimal comma, in -0,28"),
        (CAMERA + "distortion: [-0,3, 0, 0, 0]", "decimal comma"),
        (CAMERA + "distortion: -0,28 0,07 0 0 0", "not a number"),
        ("{fx: 900,5, fy: 905, cx: 640, cy: 360}", "decimal comma"),
        ("{fx: 1.200, fy: 1.200, cx: 640, cy: 360}", "thousands"),
        ("{fx: 0.7, fy: 1.2, cx: 0.5, cy: 0.5, width: 1280, height: 720}", "in pixels"),
        ("{fx: 900, cx: 640, cy: 360}", "fy is missing"),
        (CAMERA + "fx: 950", "disagree"),
        (CAMERA + f"D: {D}\ndist: {D[::-1]}", "disagree"),
        (CAMERA + f"D: {D[:4]}", "add distortion_model"),
        (CAMERA + f"D: {[*D, 0.1]}", "not 6"),
        (CAMERA + "k1: 0.1\nk4: 0.1", "k4 has no place"),
        (CAMERA + f"D: {D}\ndistortion_model: plumb_bob\nfisheye_model: 1", "different lens models"),
        (CAMERA + f"D: {D}\ndistortion_model: none", "yet it has"),
        (CAMERA + "distortion_model: fov\nD: [0.9]", "'fov' is not supported"),
        ("camera_model: ds\nintrinsics: [-0.2, 0.6, 350, 350, 640, 360]", "'ds' is not supported"),
        (SAMPLES["realsense.json"].replace("brown", "inverse_brown"), "'inverse_brown_conrady' is not supported"),
        ("1 THIN_PRISM_FISHEYE 1280 720 900 905 640 360", "THIN_PRISM_FISHEYE"),
        (CAMERA + "image_size: [720, 1280]", "suggests the reverse"),
        (CAMERA + "width: 1280", "height is missing"),
        (CAMERA + "roi: [10, 10, 600, 400]", "roi is read only as ROS"),
        (CAMERA + "width: 640\nheight: 360\nroi: {x_offset: 600, width: 100, height: 100}", "does not fit"),
        (CAMERA + f"extrinsic: {POSE}", "which way it goes"),
        (CAMERA + f"R: {UNTURNED[3:] + UNTURNED[:3]}", "rectification or a pose"),
        (CAMERA + f"camera_from_lidar: {POSE}\nlidar_from_camera: {POSE}", "disagree"),
        (CAMERA + f"camera_from_depth: {POSE}", "camera_from_depth has no meaning"),
        (f"K: {[900, 0, 0, 0, 905, 0, 640, 360, 1]}", "Transpose"),
        (CAMERA + f"---\ndistortion: {D}", "distortion' may hold"),
        (json.dumps([{"K": K}, {"type": "lidar", "translation_mm": [10, 0, 30]}]), "translation_mm"),
        (SAMPLES["orb_slam2.yaml"] + "Lidar.yaw: 0.2", "Lidar.yaw"),
        (SAMPLES["table.csv"].replace("-0.35", "(0.35)"), "not a number"),
        (SAMPLES["table.csv"] + "1,2,3", "one line with a number for each"),
        (CAMERA + "k1: 0.1\np1: 0.01", "one is missing"),
        (spaced(POSE), "holds a pose"),
        ("900 640 905 360", "does not look like fx, fy, cx, cy"),
        ('<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>', "entities"),
        ("<a>" * 5000 + "</a>" * 5000, "nested more than"),
    ],
    ids=lambda value: value[-24:],
)
def test_doubt_is_named(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, text)


def test_one_transform_is_not_lent_to_several_cameras(tmp_path):
    (tmp_path / "rig.yaml").write_text(f"a: {{K: {K}}}\nb: {{K: {K}}}\ncamera_from_lidar: {POSE}")
    with pytest.raises(InputError, match="put it under the one"):
        read_calibration(tmp_path / "rig.yaml", "a")


def mutated(text, rng):
    pieces = [*"[]{}:,-#&*<>=\"'\n\t ", "", "nan", "1e999", "1e300", "-1", "0", "null", "[]", "{}", "data", "\x00", "é"]
    for _ in range(rng.randint(1, 3)):
        start = rng.randrange(len(text) + 1)
        other = rng.choice(list(SAMPLES.values())).splitlines(keepends=True)
        text = (
            text[:start]
            + rng.choice([rng.choice(pieces), rng.choice(other)])
            + text[start + rng.choice([0, 1, 5, 40]) :]
        )
    return text


def test_damaged_files_are_read_or_refused_with_a_cause(tmp_path):
    rng, outcomes = random.Random(0), set()
    for text in [*SAMPLES.values()] * 25:
        try:
            outcomes.add(type(read(tmp_path, mutated(text, rng))).__name__)
        except InputError as error:
            outcomes.add(type(error.__cause__ or error).__name__)  # any other cause is a slip of the parser
    assert outcomes == {"Calibration", "InputError"}


def test_a_focal_length_in_millimetres_is_a_note_beside_the_matrix(tmp_path):
    assert read(tmp_path, f"{CAMERA}focal_length_mm: 4").intrinsics.tolist() == ROWS
