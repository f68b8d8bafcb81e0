import numpy as np
import pytest
import torch

from depthloom import complete, upsample
from depthloom.inference import arrays, splitting
from depthloom.models.forward import Prediction


@pytest.fixture
def tiled(monkeypatch):
    """Runs a call with tiles of 64 pixels a side."""

    def run(job, *arguments, **options):
        with monkeypatch.context() as patch:
            for name, value in {"LARGEST_WHOLE": 6000, "SIDE": 64, "OVERLAP": 16, "REACH": 4, "FADE": 2}.items():
                patch.setattr(splitting, name, value)
            return job(*arguments, **options)

    return run


def error(result, truth):
    return np.abs(result.depth / truth - 1).mean()


# With the fewest points most of the result is the overview, which at this size blurs edges.
@pytest.mark.parametrize(
    ("share", "empty_columns", "most"), [(0.003, 0, 1.5), (0.05, 0, 1.3), (0.05, 75, 1.3), (0.9, 0, 1.3)]
)
def test_tiles_complete_about_as_well_as_one_pass(scene, tiled, share, empty_columns, most):
    image, truth = scene
    sparse = truth * (np.random.default_rng(0).random(truth.shape) < share)
    sparse[:, :empty_columns] = 0
    whole, result = complete(sparse, image), tiled(complete, sparse, image)
    assert not np.array_equal(result.depth, whole.depth)
    assert error(result, truth) < most * error(whole, truth)
    assert 0.5 < result.uncertainty.mean() / whole.uncertainty.mean() < 2
    kept = (sparse > 0) & ~result.rejected
    assert kept.sum() > 0.95 * np.count_nonzero(sparse)
    np.testing.assert_array_equal(result.depth[kept], sparse[kept])
    assert not result.rejected[sparse == 0].any()
    assert not result.sky[kept].any()


def test_a_prior_helps_a_tiled_frame(scene, tiled):
    image, truth = scene
    sparse = truth * (np.random.default_rng(0).random(truth.shape) < 0.003)
    assert error(tiled(complete, sparse, image, prior=1 / truth), truth) < error(tiled(complete, sparse, image), truth)


@pytest.mark.parametrize("empty_columns", [0, 40])
def test_tiles_upsample_as_well_as_one_pass(scene, tiled, empty_columns):
    image, truth = scene
    small = truth.reshape(48, 2, 64, 2).mean((1, 3)) * np.random.default_rng(0).normal(1, 0.01, (48, 64))
    small[:, :empty_columns] = 0
    whole, result = upsample(small, image), tiled(upsample, small, image)
    assert not np.array_equal(result.depth, whole.depth)
    assert error(result, truth) < 1.15 * error(whole, truth)


@pytest.mark.parametrize(("given", "size"), [((90, 130), (90, 130)), ((23, 31), (171, 233)), ((1, 999), (2, 9000))])
def test_tiles_that_disagree_leave_no_step(tiled, given, size):
    levels, sizes = iter(range(1000)), set()

    def run(depth, image, size):
        sizes.add(size)
        return Prediction(np.full((1, 1, *size), 1.0 + next(levels) % 2))

    depth = tiled(splitting.in_tiles, run, np.ones((1, 1, *given)), None, size, None).depth[0, 0]
    assert [depth.min(), depth.max()] == pytest.approx([1, 2])
    assert max(abs(np.diff(depth, axis=axis)).max() for axis in (0, 1)) < 0.3
    assert len(sizes) == 1


@pytest.mark.parametrize("channels", [slice(None, None, -1), 0])
def test_a_picture_held_in_8_bits_gives_the_same(scene, tiled, channels):
    image, truth = scene[0][..., channels], scene[1]
    sparse = truth * (np.random.default_rng(0).random(truth.shape) < 0.05)
    expected = tiled(complete, sparse, image).depth
    assert error(tiled(complete, sparse, image / 255), expected) < 1e-3


def test_points_move_to_another_grid_alike_in_any_number_of_steps(scene, monkeypatch):
    depth = np.stack((scene[1], scene[1][::-1]))[:, None]
    expected = arrays.regrid(depth, (31, 50))
    monkeypatch.setattr(arrays, "REGRID_PIXELS_AT_ONCE", 1000)
    torch.testing.assert_close(arrays.regrid(depth, (31, 50)), expected, rtol=0, atol=0)
