import json
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from depthloom import InputError, read_calibration
from depthloom.geometry.projection import image_coordinates
from depthloom.io.calibration import UnusableCameraError

K = np.array([[700.0, 0, 600], [0, 710, 180], [0, 0, 1]])
P = np.column_stack([K, [45, -0.3, 0.005]])
RECTIFY = Rotation.from_rotvec([0.01, -0.02, 0.03]).as_matrix()
VELO = np.array([[0, -1, 0, 0.02], [0, 0, -1, -0.06], [1, 0, 0, -0.3]])
POINTS = np.random.default_rng(0).uniform((5, -3, -1), (20, 3, 1), (9, 3))
RIG = "width: 1200\nheight: 360\nintrinsics: {fx: 700, fy: 7.1e2, cx: 600, cy: 180}\n"


def line(key, matrix):
    return f"{key} {' '.join(map(str, np.ravel(matrix)))}\n"


def read(tmp_path, text, name="calib.txt", **options):
    (tmp_path / name).write_bytes(text.encode())
    return read_calibration(tmp_path / name, **options)


def assert_projects_as(calibration, projection, transform):
    expected = projection @ np.vstack([transform @ np.vstack([POINTS.T, np.ones(9)]), np.ones(9)])
    pixels, z = image_coordinates(POINTS, calibration)
    np.testing.assert_allclose(np.column_stack([pixels * z[:, None], z]), expected.T)


@pytest.mark.parametrize(
    "tail",
    [
        line("R0_rect:", RECTIFY) + line("Tr_velo_to_cam:", VELO),
        line("R_rect", RECTIFY) + line("Tr_velo_cam", VELO),
        line("Tr:", RECTIFY @ VELO),
    ],
    ids=["object", "tracking", "odometry"],
)
def test_kitti_benchmarks(tmp_path, tail):
    text = "\ufeff" + (line("P2:", P) + "\n" + line("P3:", P * [1, 1, 1, -7]) + tail).replace("\n", " \r\n")
    assert_projects_as(read(tmp_path, text), P, RECTIFY @ VELO)
    assert_projects_as(read(tmp_path, text, camera=3), P * [1, 1, 1, -7], RECTIFY @ VELO)


def test_kitti_raw_from_either_file_or_the_folder(tmp_path):
    lidar = "calib_time: 15-Mar-2012\n" + line("R:", VELO[:, :3]) + line("T:", VELO[:, 3])
    (tmp_path / "calib_velo_to_cam.txt").write_text(lidar)
    entries = {"R_rect_00": RECTIFY, "R_rect_02": np.eye(3), "P_rect_02": P, "S_rect_02": [1200, 360]}
    entries |= {"S_02": [1392, 512], "K_02": K, "D_02": np.zeros(5), "R_02": RECTIFY.T, "T_02": [0, 0, 0]}
    (tmp_path / "calib_cam_to_cam.txt").write_text("".join(line(f"{key}:", value) for key, value in entries.items()))
    for path in (tmp_path, *tmp_path.iterdir()):
        assert_projects_as(read_calibration(path), P, RECTIFY @ VELO)
    raw = read_calibration(tmp_path, rectified=False)
    assert raw.size == (512, 1392)
    assert_projects_as(raw, P * [1, 1, 1, 0], RECTIFY.T @ VELO)
    (tmp_path / "mine.txt").write_text(lidar)
    with pytest.raises(InputError, match=r"read only as calib_velo_to_cam\.txt"):
        read_calibration(tmp_path / "mine.txt")


@pytest.mark.parametrize(
    "text",
    [
        "700 0 600\n0 710 180\n0 0 1",
        "700,0,600\r\n0,710,180\r\n0,0,1\r\n\r\n",
        "700,0;0;600\n0;710,0;180\n0;0;1",
        "# K\n[[700. 0. 600.]\n [0. 710. 180.]\n [0. 0. 1.]]",
        json.dumps(K.tolist()),
        json.dumps({"width": 1200, "height": 360, "intrinsic_matrix": K.T.ravel().tolist()}, indent="\t"),
        RIG,
    ],
)
def test_spellings_of_one_camera(tmp_path, text):
    np.testing.assert_array_equal(read(tmp_path, text).intrinsics, K)


def test_ros_describes_a_raw_and_a_rectified_camera(tmp_path):
    matrices = {"camera_matrix": K * [[2], [2], [1]], "rectification_matrix": RECTIFY, "projection_matrix": P}
    text = "".join(f"{key}:\n  data: {value.ravel().tolist()}\n" for key, value in matrices.items())
    text += "distortion_model: equidistant\ndistortion_coefficients:\n  data: [0.1, 1e-05, 0, 0]\n"
    text += f"camera_from_lidar: {VELO.tolist()}\n"
    raw = read(tmp_path, text, "c.yaml")
    assert (raw.intrinsics[0, 0], raw.lens.model, raw.lens.coefficients) == (1400, "equidistant", (0.1, 1e-5, 0, 0))
    assert_projects_as(read(tmp_path, text, "c.yaml", rectified=True), P, RECTIFY @ VELO)


def test_several_cameras_need_a_choice(tmp_path):
    text = json.dumps({name: {"cam2img": K.tolist(), "lidar2cam": VELO.tolist()} for name in ("FRONT", "BACK")})
    assert_projects_as(read(tmp_path, text, camera="front"), P * [1, 1, 1, 0], VELO)
    with pytest.raises(InputError, match="--camera one of FRONT, BACK"):
        read(tmp_path, text)


def test_a_rig_takes_its_transform_either_way_round(tmp_path):
    inverse = np.linalg.inv(np.vstack([VELO, [0, 0, 0, 1]]))
    assert_projects_as(read(tmp_path, RIG + f"lidar_from_camera: {inverse.tolist()}"), P * [1, 1, 1, 0], VELO)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("700 0 0\n0 710 0\n600 180 1", "Transpose"),
        ("700 0 600\n0 710 180", "6 bare numbers"),
        ("700 0 600\n0 n/a 180\n0 0 1", "'n/a'"),
        (line("P2:", P) + line("R0_rect:", RECTIFY), "no Tr_velo_to_cam"),
        (line("P2:", P.ravel()[:-1]), "P2 must hold 12"),
        (RIG + "distorsion: [0.1, 0, 0, 0, 0]", "did you mean distortion"),
        (RIG + "distortion: [0.1, 0, 0, 0]", "add distortion_model"),
        (RIG + "distortion: [0,1, 0,2, 0, 0, 0]", "coefficients"),
        (RIG + "width: 600", "twice"),
        (RIG + "distortion_file: lens.txt", "distortion_file"),
        (RIG + f"camera_from_lidar: {(VELO * [1, 1, -1, 1]).tolist()}", "not a rotation"),
        (RIG.replace("1200", "9000000"), "megapixels"),
        ("[image]\nwidth\n640", "no camera matrix"),
        ("just some words", "not a calibration"),
    ],
)
def test_doubtful_files_name_their_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, text)


def test_real_raw_and_rectified_kitti_cameras_stand_in_one_place(real_data):
    folder = real_data / "formats/kitti_raw_calib"
    raw, rectified = (np.linalg.inv(read_calibration(folder, rectified=r).camera_from_lidar) for r in (False, True))
    np.testing.assert_allclose(raw[:3, 3], rectified[:3, 3], atol=0.005)
    for name in ("camera.json", "camera_primesense.json", "camera_info.yaml"):
        assert read_calibration(real_data / "formats/intrinsics" / name).size == (480, 640)


@pytest.mark.parametrize("page", ["formats.md", "depth-cameras.md"])
def test_the_manuals_rig_files_read(tmp_path, page):
    manual = (Path(__file__).parents[2] / "docs" / page).read_text(encoding="utf-8")
    rig = read(tmp_path, manual.partition("```yaml")[2].partition("```")[0], "rig.yaml")
    assert (rig.size, rig.camera_from_lidar.shape) == ((720, 1280), (4, 4))


def test_a_focal_length_with_a_thousands_comma_is_not_read_as_one_pixel(tmp_path):
    path = tmp_path / "K.txt"
    path.write_text("1,200\t0\t640\n0\t1,200\t360\n0\t0\t1")
    with pytest.raises(InputError, match="thousands"):
        read_calibration(path)
    path.write_text("721,538\t0\t640\n0\t721,538\t360\n0\t0\t1")
    assert read_calibration(path).intrinsics[0, 0] == 721.538


@pytest.mark.parametrize("key", ["time_offset", "timeoffset", "timeOffset"])
@pytest.mark.parametrize("transform", ["", f"camera_from_lidar: {VELO.tolist()}\n"], ids=["alone", "with a transform"])
def test_a_rigs_time_offset_is_used(tmp_path, key, transform):
    assert read(tmp_path, f"{RIG}{transform}{key}: 0.03").time_offset == 0.03


@pytest.mark.parametrize(
    "key", ["time_ofset", "time_offset_ms", "time_shift", "camera_delay", "stamp_offset", "timelag", "time_diff"]
)
def test_another_name_for_a_delay_is_refused(tmp_path, key):
    with pytest.raises(InputError, match=key):
        read(tmp_path, f"{RIG}{key}: 0.03")


def test_another_tools_time_offset_is_refused_unless_it_is_zero(tmp_path):
    assert read(tmp_path, f"K: {K.tolist()}\ntime_offset: 0.0").time_offset == 0
    with pytest.raises(InputError, match="time_offset"):
        read(tmp_path, f"K: {K.tolist()}\ntime_offset: 0.03")


def test_camera_info_against_its_own_definition(tmp_path):
    astra = np.column_stack([K, [-25.2, -0.11, 0.93]])
    text = f"K: {K.tolist()}\nR: {RECTIFY.tolist()}\nP: {astra.tolist()}"
    assert read(tmp_path, text, rectified=True).camera_from_lidar is None
    plain = read(tmp_path, f"P: {np.column_stack([K, K @ [0, 0, 0.3]]).tolist()}")
    np.testing.assert_allclose(plain.camera_from_lidar[:3, 3], [0, 0, 0.3], atol=1e-9)
    binned = read(tmp_path, f"K: {K.tolist()}\nwidth: 4800\nheight: 1440\nbinning_x: 4\nbinning_y: 4")
    np.testing.assert_allclose(binned.intrinsics, K)
    assert binned.size == (360, 1200)


def test_a_camera_that_cannot_be_used_is_told_from_a_broken_rig(tmp_path):
    for text in (RIG.replace("700", ".nan"), RIG.replace("700", "0"), RIG + "distortion_model: omni\n"):
        with pytest.raises(UnusableCameraError, match=r"calib\.txt"):
            read(tmp_path, text)
        depth = f"camera_from_depth: {VELO.tolist()}\ndepth_camera: {{K: {K.tolist()}}}"
        with pytest.raises(InputError) as refusal:
            read(tmp_path, text + depth)
        assert refusal.type is InputError


@pytest.mark.parametrize(
    "text",
    [
        "2,800\t0\t1,920\n0\t2,800\t1,080\n0\t0\t1",
        "900\t0\t1,024\n0\t900\t767.5\n0\t0\t1",
        "fx;fy;cx;cy\n2.800;2.800;1.920;1.080",
        "{fx: 1.200, fy: 1.200, cx: 1.024, cy: 768}",
    ],
)
def test_a_principal_point_may_have_a_thousands_separator_too(tmp_path, text):
    with pytest.raises(InputError, match="thousands"):
        read(tmp_path, text)


@pytest.mark.parametrize("text", ["9.657 9.657 3.500 3.500", "9,657;0,000;3,500\n0,000;9,657;3,500\n0,000;0,000;1,000"])
def test_a_sensor_of_a_few_pixels_keeps_its_decimals(tmp_path, text):
    assert read(tmp_path, text).intrinsics[0].tolist() == [9.657, 0, 3.5]
