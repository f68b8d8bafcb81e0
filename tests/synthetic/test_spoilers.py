import numpy as np
import pytest

from depthloom.synthetic import sensors, spoilers

pytestmark = pytest.mark.parametrize("seed", range(4))


@pytest.fixture
def rng(seed):
    return np.random.default_rng(seed)


@pytest.fixture
def truth():
    """Two boxes before a wall."""
    depth = np.full((120, 160), 4, np.float32)
    depth[20:45, 20:50], depth[70:95, 100:130] = 2, 2
    return depth


def frame(depth, truth=None):
    image, sky = np.zeros((*depth.shape, 3), np.float32), np.zeros(depth.shape, np.int8)
    return spoilers.SensorFrame(image, depth, depth if truth is None else truth, sky, sky == 0, "camera")


@pytest.mark.parametrize("name", spoilers.SPOILERS)
def test_a_spoiler_keeps_depth_valid_and_writes_into_no_shared_array(name, rng, truth):
    given = frame(truth * (np.arange(120) % 4 > 0)[:, None], truth)
    for layer in (given.image, given.depth, given.truth, given.sky, given.covered):
        layer.flags.writeable = False
    depth = spoilers.SPOILERS[name][0](rng, given)
    assert depth.shape == truth.shape and np.isfinite(depth).all() and depth.min() >= 0


def test_outliers_take_their_share(rng, truth):
    assert (sensors.with_outliers(rng, truth, 0.1) != truth).mean() == pytest.approx(0.1, abs=0.02)


def test_dust_only_brings_returns_nearer(rng, truth):
    scan = truth * (np.arange(120) % 4 == 0)[:, None]
    dusty = spoilers.dust(rng, frame(scan))
    assert np.array_equal(dusty > 0, scan > 0) and (dusty <= scan).all() and (dusty < 0.8 * scan).any()


def test_ghosts_are_far_from_the_truth_and_lie_in_holes(rng, truth):
    holed = truth * (np.abs(np.arange(160) - 75) > 15)
    spoilt = spoilers.ghosts(rng, frame(holed, truth))
    ghosts = (spoilt > 0) & (holed == 0)
    assert np.median(np.abs(np.log(spoilt[ghosts] / truth[ghosts]))) > 0.3


def test_blended_rims_fall_towards_holes_and_leave_flat_parts_alone(rng):
    wall = np.full((60, 60), 3, np.float32)
    wall[20:40, 20:40] = 0
    blended = spoilers.rims(rng, frame(wall))
    assert ((blended > 0.1) & (blended < 2.9)).any()
    np.testing.assert_allclose(blended[:15], 3, rtol=1e-5)


def test_ragged_edges_move_outlines_and_blend_nothing(rng, truth):
    ragged = spoilers.ragged(rng, frame(truth))
    assert set(np.unique(ragged)) == {2, 4} and 0 < (ragged != truth).mean() < 0.15


def test_unseen_things_are_those_that_stand_out(rng, truth):
    unseen = spoilers.vanished(rng, frame(truth)) == 0
    assert unseen[truth == 2].mean() >= 0.5 and not unseen[:, 70:80].any()
