import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from depthloom import InputError, project
from depthloom.geometry import Calibration
from depthloom.geometry.lens import Lens
from depthloom.geometry.projection import image_coordinates, unproject

K = np.array([[80.0, 0, 63.5], [0, 82, 47.5], [0, 0, 1]])
SIZE = (96, 128)
LENSES = [
    Lens(),
    Lens("plumb_bob", (-0.2, 0.06, 0.002, -0.003, 0.001)),
    Lens("rational_polynomial", (0.5, -0.1, 0.001, 0.002, 0.02, 0.8, -0.05, 0.03)),
    Lens("rational_polynomial", (0.5, -0.1, 0.001, 0.002, 0.02, 0.6, -0.05, 0.01, 0.004, -0.002, -0.003, 0.001)),
    Lens("plumb_bob", (-0.2, 0.06, 0.002, -0.003, 0.001, 0, 0, 0, 0.004, -0.002, -0.003, 0.001, 0.05, -0.08)),
    Lens("equidistant", (-0.03, 0.02, -0.01, 0.002)),
]
CAMERA_FROM_LIDAR = np.array([[0, -1, 0, 0], [0, 0, -1, -0.1], [1, 0, 0, -0.2], [0, 0, 0, 1]])


@pytest.mark.parametrize("lens", LENSES, ids=lambda lens: lens.model)
def test_coordinates_agree_with_opencv(lens):
    points = np.random.default_rng(0).uniform((-3, -2, 4), (3, 2, 9), (500, 3))
    turn, shift = np.array([0.05, -0.1, 0.2]), np.array([0.1, -0.2, 0.3])
    transform = np.column_stack([Rotation.from_rotvec(turn).as_matrix(), shift])
    reference = cv2.fisheye.projectPoints if lens.model == "equidistant" else cv2.projectPoints
    expected = reference(points[:, None], turn, shift, K, np.array(lens.coefficients))[0].reshape(-1, 2)
    found, _ = image_coordinates(points, Calibration(K, transform, lens=lens))
    np.testing.assert_allclose(found, expected, atol=1e-8)


@pytest.mark.parametrize("lens", LENSES, ids=lambda lens: lens.model)
def test_unprojected_pixels_land_on_themselves(lens):
    depth = np.random.default_rng(0).uniform(1, 9, SIZE).astype(np.float32)
    camera = Calibration(K, size=SIZE, lens=lens)
    points = unproject(depth, camera)
    np.testing.assert_array_equal(project(points, camera), depth)
    grid = np.indices(SIZE)[::-1].reshape(2, -1).T
    assert abs(image_coordinates(points, camera)[0] - grid).max() < 1e-3


def test_nearest_wins_and_nothing_comes_from_behind():
    points = np.array([[0, 0, 5], [0, 0, 2], [0, 0, 7], [0, 0, -1], [0.5, 0, -2], [np.nan, 0, 1], [0, 0, 0]])
    depth = project(points, Calibration([[10, 0, 4], [0, 10, 3], [0, 0, 1]]), (7, 9))
    assert depth[3, 4] == 2
    assert np.count_nonzero(depth) == 1


def test_a_point_that_the_polynomial_folds_back_is_left_out():
    lens = Lens("plumb_bob", (-0.3, 0, 0, 0, 0))
    outside = np.array([[1.8, 0, 1]])
    folded = cv2.projectPoints(outside, np.zeros(3), np.zeros(3), K, np.array(lens.coefficients))[0].ravel()
    assert 0 < folded[0] < SIZE[1]
    depth = project(np.vstack([outside, [0, 0.1, 3]]), Calibration(K, lens=lens), SIZE)
    assert depth[depth > 0].tolist() == [3]


def test_a_scaled_frame_keeps_the_view_and_another_shape_is_refused():
    camera = Calibration(K, size=SIZE)
    assert camera.fitted((48, 64)).intrinsics.tolist() == [[40, 0, 31.5], [0, 41, 23.5], [0, 0, 1]]
    with pytest.raises(InputError, match="128×96"):
        project(np.array([[0, 0, 1]]), camera, (128, 96))


def test_fov_spans_the_width():
    camera = Calibration.from_fov(90, (50, 100))
    np.testing.assert_allclose(image_coordinates(np.array([[1.0, 0, 1]]), camera)[0], [[99.5, 24.5]])


@pytest.mark.parametrize(
    ("transform", "hint"),
    [
        (np.linalg.inv(CAMERA_FROM_LIDAR), "inverted, 50 would"),
        (CAMERA_FROM_LIDAR * [1, 1, 1, 1000] - np.diag([0, 0, 0, 999]), "wrong unit"),
        (None, "no LiDAR-to-camera transform"),
    ],
)
def test_when_nothing_lands_the_likely_mistake_is_named(transform, hint):
    ahead = np.random.default_rng(0).uniform((8, -1, -1), (12, 1, 1), (50, 3))
    assert project(ahead, Calibration(K, CAMERA_FROM_LIDAR), SIZE).any()
    with pytest.raises(InputError, match=hint):
        project(ahead, Calibration(K, transform), SIZE)


@pytest.mark.parametrize("direction", [(-1, 0, 0), (0, -1, 0), (0, 1, 0), (0, 0, 1)])
def test_a_filtered_cloud_out_of_view_does_not_get_a_true_transform_blamed(direction):
    points = 10 * np.array(direction) + np.random.default_rng(0).uniform(-1, 1, (50, 3))
    with pytest.raises(InputError, match="All 50 points lie outside the camera's view") as refusal:
        project(points, Calibration(K, CAMERA_FROM_LIDAR), SIZE)
    assert "transform" not in str(refusal.value)


@pytest.mark.parametrize(
    ("points", "size"), [(np.ones((4, 2)), SIZE), (np.ones((4, 3)), None), (np.ones((4, 3)), (10**6, 10**6))]
)
def test_bad_arguments(points, size):
    with pytest.raises(InputError):
        project(points, Calibration(K), size)


def test_ragged_points_are_an_input_error():
    with pytest.raises(InputError, match="different lengths"):
        project([[0, 0, 1], [1]], Calibration(np.eye(3)), (2, 2))


def test_a_point_with_a_masked_coordinate_is_left_out():
    points = np.ma.masked_equal([[0, 0, 1], [1, 0, 9]], 9)
    np.testing.assert_array_equal(project(points, Calibration(np.eye(3)), (1, 2)), [[1, 0]])
