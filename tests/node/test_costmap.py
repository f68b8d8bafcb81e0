from dataclasses import replace

import numpy as np
import pytest

from depthloom import Result
from depthloom.geometry import Calibration
from depthloom.geometry.lens import Lens
from depthloom.geometry.projection import unproject
from depthloom.geometry.scan import Scan
from depthloom.node.costmap import clearing_cloud, marking_cloud

SIZE = 90, 120
WALL, EVERYWHERE = np.full(SIZE, 12, np.float32), np.ones(SIZE, bool)
CAMERA = Calibration.from_fov(70, SIZE)


def closest(start, ends, points):
    """The least distance from each of `points` to any ray."""
    rays, points = ends - start, points - start
    along = (points @ rays.T / np.square(rays).sum(1)).clip(0, 1)
    return np.linalg.norm(along[..., None] * rays - points[:, None], axis=2).min(1)


@pytest.mark.parametrize("seed", range(6))
def test_no_ray_comes_within_the_clearance_of_a_return(seed):
    rng = np.random.default_rng(seed)
    camera = replace(Calibration.from_fov(rng.uniform(40, 120), SIZE), lens=Lens("equidistant", (0.1, 0, 0, 0)))
    start, clearance = rng.uniform(-0.3, 0.3, 3), rng.uniform(0.05, 0.4)
    returns = rng.uniform((-8, -8, 4.5), (8, 8, 11), (100, 3))  # many lie outside the picture, and none is in the depth
    ends = clearing_cloud(Result(WALL), EVERYWHERE, camera, Scan(returns), start, clearance).points
    assert clearance - 1e-5 <= closest(start, ends, returns).min() < 1.5 * clearance + 0.15
    assert (ends[:, 2] > 11).mean() > 0.1


def test_guesses_stop_rays_and_get_none():
    depth, valid = WALL.copy(), EVERYWHERE.copy()
    depth[:, 50:60], valid[:, 50:60], valid[:30] = 4, False, False
    ends = clearing_cloud(Result(depth), valid, CAMERA, None, np.zeros(3), 0.2).points
    assert closest(np.zeros(3), ends, unproject(depth * (depth < 5), CAMERA)[::7]).min() > 0.2 - 1e-5
    assert (ends[:, 1] / ends[:, 2]).min() > -0.18 and len(ends) == valid.sum()
    assert not len(clearing_cloud(Result(depth), ~EVERYWHERE, CAMERA, None, np.zeros(3), 0.2))


def test_a_cameras_measurements_stop_rays_though_the_estimate_lost_them():
    measured = WALL.copy()
    measured[40, 70] = 3
    ends = clearing_cloud(Result(WALL, measured=measured), EVERYWHERE, CAMERA, None, np.zeros(3), 0.2).points
    assert closest(np.zeros(3), ends, unproject(measured * (measured < 5), CAMERA)) > 0.2 - 1e-5


@pytest.mark.parametrize("near", [0.001, 0.15, 0.4])
def test_a_false_pixel_at_the_lens_stops_only_the_rays_round_it_and_a_valid_one_stops_more(near):
    depth = WALL.copy()
    depth[45, 60] = near
    result = Result(depth, measured=depth)
    doubted, believed = (
        clearing_cloud(result, each, CAMERA, None, np.zeros(3), 0.2).points for each in (depth > 1, EVERYWHERE)
    )
    far = doubted[doubted[:, 2] > 1]
    assert len(far) > 0.9 * WALL.size and (np.hypot(*far[:, :2].T) / far[:, 2]).min() > 0.1
    assert (believed[:, 2] > 1).sum() < 0.3 * WALL.size


def test_a_rejected_return_is_not_marked_even_with_no_limit():
    depth, rejected = WALL.copy(), ~EVERYWHERE
    depth[40, 70], rejected[40, 70] = 3, True
    marked = marking_cloud(Result(depth, rejected=rejected, measured=depth), EVERYWHERE, CAMERA)
    assert len(marked) == WALL.size - 1 and (marked.points[:, 2] == 12).all()


def test_thinning_keeps_a_wire_and_every_return():
    depth = WALL + np.random.default_rng(0).random(SIZE, np.float32)
    depth[:, 61], is_return = 3, np.random.default_rng(1).random(SIZE) < 0.02
    marked = marking_cloud(Result(depth, measured=depth * is_return), EVERYWHERE, Calibration.from_fov(7, SIZE))
    assert marked.is_measured.sum() == is_return.sum() and (marked.points[:, 2] == 3).sum() == 90
    assert len(marked) < WALL.size / 7
