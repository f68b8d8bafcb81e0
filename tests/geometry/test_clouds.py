import math
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

import depthloom
from depthloom import InputError, Result, to_points
from depthloom.geometry import Calibration
from depthloom.geometry.clouds import to_cloud
from depthloom.geometry.lens import Lens
from depthloom.geometry.point_cloud import Cloud
from depthloom.geometry.projection import unproject

SIZE = 60, 80
FROM_LIDAR = np.array([[0, -1, 0, 0.1], [0, 0, -1, -0.2], [1, 0, 0, -0.3], [0, 0, 0, 1]])
CAMERA = Calibration(np.array([[700, 0, 39.5], [0, 700, 29.5], [0, 0, 1]]), FROM_LIDAR, SIZE)
WIDE = Calibration(np.array([[90, 0, 39.5], [0, 90, 29.5], [0, 0, 1]]), FROM_LIDAR, SIZE)
WALL = np.full(SIZE, 40, np.float32)


def scanned(depth):
    sparse = np.zeros_like(depth)
    sparse[2::4, ::2] = depth[2::4, ::2]
    return sparse


def with_post(depth, at=16):
    depth = depth.copy()
    depth[:, 40] = at
    return depth


def cloud_depth(result, camera=CAMERA):
    return depthloom.project(to_points(result, camera), replace(camera, camera_from_lidar=None))


@pytest.mark.parametrize("job", ["complete", "denoise"])
@pytest.mark.parametrize("limit", [0.01, 0.05, math.inf])
def test_a_cloud_is_the_valid_pixels_and_no_others(job, limit):
    truth = with_post(np.where(np.arange(80) < 30, WALL / 2, WALL))
    given = scanned(truth) if job == "complete" else truth * (np.indices(SIZE)[0] % 30 > 9)
    given[14, 60] = 12  # dust
    result = getattr(depthloom, job)(given)
    valid, cloud = result.valid_within(limit), to_cloud(result, WIDE, max_uncertainty=limit)
    assert 0 < valid.mean() <= (1 if limit == math.inf else 0.99)
    np.testing.assert_allclose(cloud.points, unproject(result.depth * valid, WIDE), atol=1e-5)
    np.testing.assert_array_equal(cloud.is_measured, result.measured[valid] > 0)
    np.testing.assert_array_equal(cloud.uncertainty, result.uncertainty[valid])


def returns_on(estimate, measured, error=0.0):
    """As completion gives them: copied into the estimate, and certain."""
    is_return = measured > 0
    return Result(np.where(is_return, measured, estimate), np.where(is_return, 0, error * estimate), measured=measured)


@pytest.mark.parametrize(
    ("estimate", "error"), [(WALL, 0), (with_post(WALL), 0), (with_post(WALL, 25), 0), (WALL, 1)], ids=range(4)
)
@pytest.mark.parametrize("fine", [False, True])
def test_a_post_keeps_its_returns_whatever_the_model_made_of_it(estimate, error, fine):
    measured = with_post(WALL) * (np.arange(60) % 3 > 0)[:, None] if fine else scanned(with_post(WALL))
    cloud = to_cloud(returns_on(estimate, measured, error), CAMERA)
    np.testing.assert_allclose(cloud.points[cloud.is_measured], unproject(measured, CAMERA), atol=1e-5)
    assert np.count_nonzero(cloud.points[cloud.is_measured, 2] < 39) == (40 if fine else 15)


def test_a_strict_limit_keeps_the_returns_that_meet_it_amid_guesses():
    measured = scanned(WALL)
    result = Result(WALL, WALL * np.where(measured > 0, 0.01, 0.3), measured=measured)
    np.testing.assert_array_equal(result.valid_within(0.012), measured > 0)
    assert not result.valid_within(0.008).any()


def test_an_estimate_that_erased_a_return_gives_no_point():
    depth = cloud_depth(Result(WALL, measured=scanned(with_post(WALL))))
    assert not depth[2::4, 40].any() and depth[:, :40].all()


def test_returns_that_show_through_go_even_if_the_result_kept_them():
    near = WALL / 4
    measured = scanned(near)
    measured[4:-4:8, 5:-4:6] = 40
    for dense in (near, np.maximum(near, measured)):
        assert set(to_points(Result(dense, measured=measured), CAMERA)[:, 2]) == {10}


def test_returns_beside_a_post_stay_though_the_model_widened_it():
    widened = WALL.copy()
    widened[:, 36:45] = 16
    assert (cloud_depth(returns_on(widened, scanned(with_post(WALL))))[2::4, [38, 42]] == 40).all()


def test_a_distant_road_keeps_returns_that_have_nearer_ones_close_below():
    road = np.repeat(1000 / (np.arange(60, dtype=np.float32)[:, None] + 8), 80, axis=1)
    measured = np.zeros_like(road)
    measured[::3, ::3] = road[::3, ::3]
    np.testing.assert_array_equal(cloud_depth(returns_on(road, measured, 1)), measured)


def test_specks_of_estimate_between_a_scans_lines_go():
    uncertainty = WALL.copy()
    uncertainty[4, 11] = uncertainty[30:] = 0
    depth = cloud_depth(Result(WALL, uncertainty, measured=scanned(WALL)))
    assert depth[30:].all() and not depth[4].any()


def test_between_points_an_estimate_must_be_surer_beside_a_nearer_thing():
    depth = np.tile(np.float32([10] * 300 + [20] * 300), (40, 1))
    sparse = returns_on(depth, scanned(depth), 0.03)
    assert sparse.valid[1, :300].all() and not sparse.valid[1, 300:305].any() and sparse.valid[1, 305:].all()
    assert returns_on(depth, scanned(depth), 0.01).valid.all()
    assert Result(depth, 0.03 * depth, measured=depth).valid.all()  # a camera has measured the outline
    sparse.depth[20, 450], sparse.uncertainty[20, 450] = 2, 1  # dust is no such thing
    assert replace(sparse).valid[17, 445:455].all()


def test_a_depth_camera_keeps_a_wire_but_not_its_flying_pixels_or_specks():
    measured = with_post(np.tile(np.float32([2] * 20 + [4] * 60), (60, 1)), 1.5)
    measured[:30, 20:22] = 2.5, 3.2
    measured[30:, 20:22] = 0, 3.2  # beside a shadow
    measured[10, 60] = measured[20, 60:62] = 1
    depth = cloud_depth(Result(np.where(measured > 0, measured, 2.5), measured=measured))
    assert (depth[1:-1, 40] == 1.5).all()
    assert not ((depth > 2) & (depth < 4)).any() and depth[10, 60] != 1


def test_a_depth_cameras_pixels_stay_denoised():
    noisy = WALL * np.random.default_rng(0).normal(1, 0.02, SIZE)
    np.testing.assert_array_equal(cloud_depth(Result(WALL, measured=noisy)), WALL)
    cracked = noisy * (np.random.default_rng(1).random(SIZE) < 0.6)  # as after registration
    np.testing.assert_array_equal(cloud_depth(Result(WALL, measured=cracked)), WALL)


@pytest.mark.parametrize("size", [(30, 40), (150, 200)])
def test_returns_follow_the_result_to_another_grid(size):
    measured = scanned(WALL)
    cloud = to_cloud(Result(np.full(size, 40.0), measured=measured), replace(CAMERA, size=None))
    np.testing.assert_allclose(cloud.points[cloud.is_measured], unproject(measured, CAMERA), atol=0.03)


def test_the_limit_is_a_share_of_depth():
    result = Result(WALL, WALL * np.repeat([0.01, 0.04, 0.2], 20)[:, None])
    counts = [len(to_points(result, CAMERA, max_uncertainty=limit)) for limit in (0.02, 0.05, math.inf)]
    # Of 20 and 40 rows, those go whose 9×9 window has a mean over the limit.
    assert counts == [80 * rows for rows in (20 - 1, 40 - 4, 60)]


@pytest.mark.filterwarnings("error")
def test_blanked_pixels_give_no_points():
    depth = WALL.copy()
    depth[:10], depth[10:12], depth[12:14], depth[14] = 0, np.nan, np.inf, -1
    assert to_points(Result(depth), CAMERA).shape == (45 * 80, 3)
    assert to_cloud(Result(0 * WALL), CAMERA, normals=True, voxel=1).normals.shape == (0, 3)


@pytest.mark.parametrize("lens", [Lens(), Lens("plumb_bob", (-0.9, 0, 0.01, 0)), Lens("equidistant", (0.1, 0, 0, 0))])
def test_points_in_the_lidars_frame_project_back_to_their_pixels(lens):
    camera = replace(WIDE, lens=lens)
    result = Result(WALL + np.arange(80) / 10)
    depth = result.depth * np.isfinite(unproject(WALL, camera)[:, 0]).reshape(SIZE)
    assert (depth > 0).mean() > 0.7
    np.testing.assert_allclose(depthloom.project(to_points(result, camera, frame="lidar"), camera), depth, rtol=1e-5)


@pytest.mark.parametrize(("place", "dtype"), [(3, np.float32), (5e6, np.float64)])
def test_the_worlds_frame_keeps_millimetres_far_from_its_origin(place, dtype):
    pose = FROM_LIDAR.copy()
    pose[:3, 3] = place
    points = to_points(Result(WALL), CAMERA, frame="world", world_from_camera=pose)
    assert points.dtype == dtype
    np.testing.assert_allclose((points - place) @ pose[:3, :3], unproject(WALL, CAMERA), atol=1e-4)


@pytest.mark.parametrize("lens", [Lens(), Lens("equidistant", (0.1, 0, 0, 0))])
@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
@pytest.mark.filterwarnings("ignore:most of the depth is beyond")
def test_normals_are_each_planes_own_right_up_to_an_edge(lens, unit):
    camera = replace(CAMERA, lens=lens)
    rays = unproject(np.ones(SIZE), camera).reshape(*SIZE, 3)
    is_box = np.pad(np.ones((20, 30), bool), ((20, 20), (25, 25)))
    expected = np.where(is_box[..., None], (0.6, 0, -0.8), (0, -0.96, -0.28))
    depth = unit * np.where(is_box, -2, -1) / (rays * expected).sum(-1)
    cloud = to_cloud(Result(depth), camera, normals=True, frame="lidar")
    np.testing.assert_allclose(cloud.normals, expected.reshape(-1, 3) @ FROM_LIDAR[:3, :3], atol=2e-3)


def test_normals_smooth_noise_and_those_of_lone_returns_face_the_camera():
    noisy = WALL + np.random.default_rng(0).normal(0, 0.02, SIZE)
    assert to_cloud(Result(noisy), CAMERA, normals=True).normals[:, 2].mean() < -0.999
    lone = to_cloud(returns_on(WALL, scanned(WALL), 1), WIDE, normals=True)
    np.testing.assert_allclose(lone.normals, -lone.points / np.linalg.norm(lone.points, axis=1)[:, None], atol=1e-6)


def test_thinning_keeps_one_true_point_of_each_cube_and_prefers_a_return():
    random = np.random.default_rng(0)
    points = random.normal(0, 1, (3000, 3)).astype(np.float32)
    points[0], points[1] = 1e30, points[2]
    cloud = Cloud(points, random.random(3000) < 0.1, reflectance=np.arange(3000))
    thin = cloud.thinned(0.5)

    def cubes(points):
        return sorted(map(tuple, np.floor(points / 0.5)))

    assert cubes(thin.points) == sorted(set(cubes(points)))
    assert cubes(thin.points[thin.is_measured]) == sorted(set(cubes(points[cloud.is_measured])))
    np.testing.assert_array_equal(thin.points, points[thin.reflectance])
    row = Cloud(np.float32([[0.1, 0, 0], [0.2, 0, 0], [0.45, 0, 0]]), np.zeros(3, bool))
    assert row.thinned(1).points[0, 0] == np.float32(0.2)


def test_tensors_give_a_tensor_and_pictures_may_have_any_form():
    picture = np.random.default_rng(0).integers(0, 256, (*SIZE, 3), np.uint8)
    result = Result(torch.from_numpy(WALL)[None, None].requires_grad_())
    assert torch.equal(to_points(result, CAMERA), torch.from_numpy(to_points(Result(WALL), CAMERA)))
    for image in (picture, picture.repeat(2, 0).repeat(2, 1), torch.from_numpy(picture).permute(2, 0, 1) / 255):
        np.testing.assert_array_equal(to_cloud(result, CAMERA, image).colours, picture.reshape(-1, 3))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"result": WALL}, r"Result\(depth\)"),
        ({"result": Result(np.stack([WALL, WALL]))}, "batch"),
        ({"result": Result(WALL, WALL[1:])}, "crop them alike"),
        ({"result": Result(WALL[:30])}, "calibration is for 80×60"),
        ({"result": Result(WALL[::4, ::4]), "calibration": replace(CAMERA, size=None)}, "another size"),
        ({"calibration": np.eye(3)}, "in pixels"),
        ({"frame": "velodyne"}, "'lidar'"),
        ({"frame": "lidar", "calibration": replace(CAMERA, camera_from_lidar=None)}, "camera_from_lidar"),
        ({"frame": "world"}, "go together"),
        ({"world_from_camera": np.eye(4)}, "go together"),
        ({"frame": "world", "world_from_camera": FROM_LIDAR.T}, "transpose"),
        ({"max_uncertainty": "5%"}, "share of depth"),
        ({"max_uncertainty": math.nan}, "share of depth"),
        ({"voxel": 0}, "side of a cube"),
        ({"image": np.zeros((80, 60, 3), np.uint8)}, "give the view"),
    ],
)
def test_a_mistake_names_its_cause(arguments, cause):
    with pytest.raises(InputError, match=cause):
        to_cloud(**{"result": Result(WALL), "calibration": CAMERA} | arguments)


def test_points_need_no_pytorch():
    code = """
import sys, numpy, depthloom
from depthloom.geometry import Calibration
assert len(depthloom.to_points(depthloom.Result(numpy.ones((6, 8))), Calibration.from_fov(60, (6, 8)))) == 48
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_units_that_disagree_are_not_joined_in_silence():
    millimetres = Result(1000 * WALL, measured=scanned(1000 * WALL))
    assert to_points(millimetres, CAMERA)[:, 2].min() == 40_000
    with pytest.warns(UserWarning, match="is it in mm"):
        to_points(millimetres, CAMERA, frame="lidar")
    with pytest.raises(InputError, match="convert both"):
        to_points(replace(millimetres, depth=WALL), CAMERA)


def test_a_limit_needs_an_uncertainty():
    with pytest.raises(InputError, match="no uncertainty"):
        to_points(Result(WALL), CAMERA, max_uncertainty=0.01)


def test_padding_does_not_move_the_measurements_of_an_enlarged_map():
    small = np.zeros((20, 28), np.float32)  # 26 columns, decimated by 3 and padded
    small[:, :26], small[10, 24] = scanned(WALL[:20, :26]), 16
    assert np.argwhere(~Result(WALL[:, :78], measured=small).valid).tolist() == [[31, 73]]
