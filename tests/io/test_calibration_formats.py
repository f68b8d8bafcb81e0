import json

import cv2
import numpy as np
import pytest
from calibrations import ECHO, FOUR, LENS, PINHOLES, POSE, ROWS, SAMPLES, UNTURNED, D, K, P, lines, matrix, spaced

from depthloom import InputError, read_calibration
from depthloom.geometry.projection import image_coordinates

POINTS = np.random.default_rng(0).uniform((-2, -1, 4), (2, 1, 6), (9, 3))
RATIONAL = [*D, 0.1, 0.02, 0.01]
TILTED = [*RATIONAL, 0.002, -0.001, 0.003, 0.001, 0.02, -0.01]
FISHEYE = [0.03, -0.01, 0.004, -0.001]


@pytest.fixture
def read(tmp_path):
    def read(text, name="calib.yaml", **options):
        (tmp_path / name).write_bytes(text.encode())
        return read_calibration(tmp_path / name, **options)

    return read


@pytest.mark.parametrize("name", SAMPLES)
@pytest.mark.parametrize("on_windows", [False, True])
def test_each_tool_gives_the_same_camera(read, name, on_windows):
    text = "\ufeff" + SAMPLES[name].replace("\n", "\r\n") if on_windows else SAMPLES[name]
    camera = read(text, name.upper() if on_windows else name)
    np.testing.assert_allclose(camera.intrinsics, ROWS)
    if name in PINHOLES:
        assert camera.lens.is_ideal
    else:
        assert (camera.size, camera.lens.coefficients[:5]) == ((720, 1280), LENS)
    assert (camera.camera_from_lidar is not None) == (name in ("autoware.yaml", "kitti.txt"))


@pytest.mark.parametrize("suffix", [".yml", ".xml", ".json"])
@pytest.mark.parametrize("lens", [D, RATIONAL, [*RATIONAL, *[0] * 6], TILTED[:12], TILTED, FISHEYE])
def test_what_opencv_stores_projects_as_in_opencv(read, suffix, lens):
    storage = cv2.FileStorage(suffix, cv2.FILE_STORAGE_WRITE | cv2.FILE_STORAGE_MEMORY)
    storage.writeComment("flags: +fix_skew")
    storage.write("fisheye_model", int(lens is FISHEYE))
    storage.write("camera_matrix", np.array(ROWS))
    storage.write("distortion_coefficients", np.array([lens]))
    storage.write("per_view_reprojection_errors", np.array([[0.2, np.nan]]))
    camera = read(storage.releaseAndGetString(), "out" + suffix)
    project = (cv2.fisheye if lens is FISHEYE else cv2).projectPoints
    expected = project(POINTS[None], np.zeros((3, 1)), np.zeros((3, 1)), np.array(ROWS), np.array(lens))[0]
    np.testing.assert_allclose(image_coordinates(POINTS, camera)[0], expected.reshape(-1, 2))


@pytest.mark.parametrize(
    "text",
    [
        f"K: {K}\nD: {FISHEYE}\ncamera_model: fisheye\nDIM: [1280, 720]",
        f"K: {K}\ndistortion: {{type: equidistant, data: {FISHEYE}}}",
        f"{lines(FOUR)}is_fisheye: true\np1: 0\n" + lines(dict(zip(("k1", "k2", "k3", "k4"), FISHEYE, strict=True))),
        'Camera.type: "KannalaBrandt8"\n'
        + lines(FOUR | dict(zip(("k1", "k2", "k3", "k4"), FISHEYE, strict=True)), "Camera1.{}: {}\n"),
        "model_type: KANNALA_BRANDT\nprojection_parameters:\n"
        + lines(
            dict(zip(["mu", "mv", "u0", "v0", "k2", "k3", "k4", "k5"], [*FOUR.values(), *FISHEYE], strict=True)),
            "  {}: {}\n",
        ),
        f"fx: 900\nfy: 905\nppx: 640\nppy: 360\nmodel: 5\ncoeffs: {[*FISHEYE, 0]}",
        f"1 OPENCV_FISHEYE 1280 720 900 905 640.5 360.5 {spaced(FISHEYE)}",
    ],
)
def test_fisheyes(read, text):
    camera = read(text)
    assert (camera.intrinsics.tolist(), camera.lens.model) == (ROWS, "equidistant")
    assert camera.lens.coefficients == tuple(FISHEYE)


def test_a_stereo_pair_raw_and_rectified(read):
    right = [*P[:3], -96.0, *P[4:]]
    text = "%YAML:1.0\n" + matrix("T", 3, [-0.12, 0, 0]) + matrix("R", 3, UNTURNED)
    for number, lens, projection in ((1, [0.0] * 5, P), (2, D, right)):
        text += "".join(
            map(matrix, (f"{key}{number}" for key in "MDRP"), (3, 1, 3, 3), (K, lens, UNTURNED, projection))
        )
    assert [read(text, camera=number).lens.is_ideal for number in (1, 2)] == [True, False]
    assert image_coordinates(np.array([[0, 0, 2.0]]), read(text, camera=2, rectified=True))[0].tolist() == [[582, 350]]
    with pytest.raises(InputError, match="--camera one of 1, 2"):
        read(text)


def test_a_camera_that_changes_between_frames_needs_a_choice(read):
    text = json.dumps({0: {"cam_K": K}, 1: {"cam_K": [950, *K[1:]]}})
    assert read(text, camera=1).intrinsics[0, 0] == 950
    with pytest.raises(InputError, match="several cameras"):
        read(text)


def test_autoware_stores_the_cameras_pose(read):
    camera = read(SAMPLES["autoware.yaml"])
    assert image_coordinates(np.array([[5.3, 0.02, -0.06]]), camera)[0] == pytest.approx(np.array([[640, 360]]))
    assert read(SAMPLES["autoware.yaml"].replace(str(POSE), str(np.eye(4).ravel().tolist()))).camera_from_lidar is None


@pytest.mark.parametrize("text", ["900 0 640 -90\n0 905 360 0\n0 0 1 0", "P: [900,0,640,-90, 0,905,360,0, 0,0,1,0]"])
def test_a_projection_matrix_keeps_its_offset(read, text):
    assert image_coordinates(np.array([[0, 0, 2.0]]), read(text))[0].tolist() == [[595, 360]]


@pytest.mark.parametrize("rectified", [False, True])
def test_binning_and_a_region_of_interest(read, rectified):
    text = ECHO.replace("binning_x: 0", "binning_x: 2").replace("x_offset: 0", "x_offset: 100")
    text = text.replace("y_offset: 0\n  height: 0\n  width: 0", "y_offset: 40\n  height: 600\n  width: 1001")
    whole, part = (image_coordinates(POINTS, read(each, rectified=rectified))[0] for each in (ECHO, text))
    np.testing.assert_allclose(part, (whole - (100, 40) + 0.5) / (2, 1) - 0.5)
    assert read(text).size == (600, 500)


def test_numpy_files(tmp_path):
    ragged = np.array([np.zeros(3), np.zeros(2)], object)
    np.savez(tmp_path / "c.npz", ret=0.3, mtx=ROWS, dist=[D], rvecs=ragged, tvecs=np.ones((500, 3, 1)))
    camera = read_calibration(tmp_path / "c.npz")
    assert (camera.intrinsics.tolist(), camera.lens.coefficients) == (ROWS, LENS)
    np.save(tmp_path / "K.npy", np.asfortranarray(ROWS, np.float32))
    assert read_calibration(tmp_path / "K.npy").intrinsics.tolist() == ROWS
    np.save(tmp_path / "dict.npy", {"mtx": ROWS})
    np.savez(tmp_path / "lens.npz", mtx=ROWS, dist=ragged)
    for name in ("dict.npy", "lens.npz"):
        with pytest.raises(InputError, match="pickled"):
            read_calibration(tmp_path / name)


def test_kitti_360(tmp_path):
    turn = cv2.Rodrigues(np.array([0.01, -0.02, 0.03]))[0]
    entries = {"S_rect_00": [1408, 376], "R_rect_00": turn.ravel(), "P_rect_00": P, "P_rect_01": P}
    (tmp_path / "perspective.txt").write_text(lines({key: spaced(value) for key, value in entries.items()}))
    (tmp_path / "calib_cam_to_velo.txt").write_text(spaced(POSE[:12]))
    camera = read_calibration(tmp_path)
    np.testing.assert_allclose(
        (camera.camera_from_lidar @ np.reshape(POSE, (4, 4)))[:3], turn @ np.eye(3, 4), atol=1e-9
    )
    assert camera.size == (376, 1408)


@pytest.mark.parametrize(
    "text",
    [
        "a: &camera {{intrinsics: {K}, distortion: {D}}}\nb: *camera",
        "a: {{intrinsics: &k {K}, distortion: &d {D}}}\nb: {{intrinsics: *k, distortion: *d}}",
        "K: &k {K}\nmy_lens: &d {D}\nb: {{intrinsics: *k, distortion: *d}}",
        "a: &camera {{intrinsics: {K}, distortion: [0, 0, 0, 0, 0]}}\nb: {{<<: *camera, distortion: {D}}}",
        "common: &common {{distortion: {D}}}\nb: {{<<: *common, intrinsics: {K}}}",
        "a: {{camera: {{K: {K}}}}}\nb: {{camera: {{K: {K}}}, distortion: {D}}}",
        "distortion: {D}\ncameras:\n- {{name: a, K: {K}}}\n- {{name: b, K: {K}}}",
    ],
)
def test_cameras_share_values(read, text):
    camera = read(text.format(K=K, D=D), camera="b")
    assert (camera.intrinsics.tolist(), camera.lens.coefficients) == (ROWS, LENS)


def test_a_rig_file_of_the_first_release(read):
    text = f"""
front:
  width: 1280.0
  height: "720"
  intrinsics: {ROWS}
  distortion_model: Rational
  distortion: {{data: [-0.35, 0.12, 0, 0, 1e-05, 0, 0, 0.5]}}
  depth_from_camera: {POSE[:12]}
  depth_camera: {{width: 848, height: 480, intrinsics: {{fx: 425, fy: 425, cx: 423, cy: 239}}, distortion: []}}
"010":
  intrinsics: {FOUR}
  distortion_model: fisheye
  camera_from_lidar: {POSE}
"""
    front, other = read(text, camera="FRONT"), read(text, camera="010")
    assert (front.size, front.intrinsics.tolist(), front.lens.model) == ((720, 1280), ROWS, "rational_polynomial")
    assert front.lens.coefficients == (-0.35, 0.12, 0, 0, 1e-5, 0, 0, 0.5)
    np.testing.assert_allclose(front.camera_from_lidar @ np.reshape(POSE, (4, 4)), np.eye(4), atol=1e-12)
    assert (front.depth_camera.size, front.depth_camera.intrinsics[1, 2]) == ((480, 848), 239)
    assert (other.size, other.lens.model, other.lens.coefficients) == (None, "equidistant", (0, 0, 0, 0))
    assert other.camera_from_lidar.ravel().tolist() == POSE


def test_rectified_drops_the_lens_except_a_rig_files(read):
    assert read(SAMPLES["camchain.yaml"], rectified=True).lens.is_ideal
    with pytest.warns(UserWarning, match="in spite of --rectified"):
        assert read(SAMPLES["rig.yaml"], rectified=True).lens.coefficients == LENS


def test_real_kalibr_and_ini_files(real_data):
    folder = real_data / "formats/intrinsics"
    kalibr, ini = read_calibration(folder / "kalibr_imucam_chain.yaml", 1), read_calibration(folder / "calib5.ini")
    assert (kalibr.size, kalibr.lens.model, round(kalibr.intrinsics[0, 2], 1)) == ((512, 512), "equidistant", 252.6)
    assert (ini.size, ini.lens.coefficients[0], ini.intrinsics[1, 2]) == ((480, 640), 0.189544, 203.59245)


def test_an_anchor_at_the_top_serves_only_the_cameras_that_name_it(read):
    text = f"D: &d {D}\ncamera_from_lidar: &t {POSE}\na: {{K: {K}, D: *d, camera_from_lidar: *t}}\nb: {{K: {K}}}"
    first, second = read(text, camera="a"), read(text, camera="b")
    assert (first.lens.coefficients, first.camera_from_lidar.ravel().tolist()) == (LENS, POSE)
    assert second.lens.is_ideal and second.camera_from_lidar is None


def test_orb_slams_stereo_cameras_share_a_size(read):
    settings = {"Camera.type": "PinHole", "Camera.width": 1280, "Camera.height": 720, "Camera.fps": 20, "Camera.RGB": 1}
    settings |= {"Camera.newWidth": 600, "Stereo.ThDepth": 60, "ORBextractor.scaleFactor": 1.2}
    text = lines(settings) + lines(FOUR, "Camera1.{}: {}\n") + lines(FOUR | {"fx": 950}, "Camera2.{}: {}\n")
    cameras = [read(text + matrix("Stereo.T_c1_c2", 4, POSE), camera=number) for number in (1, 2)]
    assert [(camera.intrinsics[0, 0], camera.size) for camera in cameras] == [(900, (720, 1280)), (950, (720, 1280))]
