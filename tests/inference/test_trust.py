"""What becomes of true and false measurements, and which pixels are called valid."""

import math

import cv2
import numpy as np
import pytest
import torch

from depthloom import InputError, Result, complete, denoise, upsample
from depthloom.inference.screening import screen


def grey(depth):
    return np.full((*depth.shape, 3), 128, np.uint8)


def false_in(depth):
    found = screen(depth[None, None]).removed
    return np.zeros(depth.shape, bool) if found is None else found[0, 0]


@pytest.fixture
def holed_wall():
    depth = np.tile(np.linspace(2.9, 3.1, 320, dtype=np.float32), (240, 1))
    depth[60:180, 90:230] = 0
    return depth


@pytest.mark.parametrize("spacing", [6, 10, 30])
def test_a_thin_pole_is_never_pushed_back(spacing):
    scan = np.zeros((240, 320), np.float32)
    scan[5::spacing, ::2], scan[5::spacing, 160] = 20, 5
    result = complete(scan, grey(scan))
    assert (result.depth[scan == 5] == 5).all() and result.valid[scan == 5][1:-1].all()


def test_dust_does_not_spread_and_is_seldom_valid():
    rng, scan = np.random.default_rng(0), np.zeros((240, 320), np.float32)
    scan[4::8, ::2] = 15
    dust = (scan > 0) & (rng.random(scan.shape) < 0.03)
    scan[dust] = rng.uniform(1.5, 4, dust.sum())
    result = complete(scan, grey(scan))
    near = result.depth < 10
    assert not near[~dust].any() and (near & result.valid).sum() < 0.03 * dust.sum()


@pytest.mark.parametrize("job", [complete, denoise, lambda depth, image: upsample(depth, image, scale=1)])
@pytest.mark.parametrize("false", [0.3, 12])
def test_ghosts_in_a_hole_do_not_feed_its_fill_and_are_not_valid(job, false, holed_wall):
    for top, left in ((90, 120), (90, 190), (140, 120), (140, 190)):
        holed_wall[top : top + 7, left : left + 7] = false
    result = job(holed_wall, grey(holed_wall))
    assert np.abs(result.depth - 3).max() < 0.3
    assert not result.valid[holed_wall == false].any() and result.valid[:50].mean() > 0.95


def test_a_small_thing_with_a_thin_ring_of_holes_is_no_ghost(holed_wall):
    holed_wall[18:29, 18:29], holed_wall[19:28, 19:28] = 0, 1
    holed_wall[100:106, 150:156] = 3
    assert not false_in(holed_wall).any()


@pytest.mark.parametrize("factor", [0.45, 0.7, 2.5])
def test_rims_that_were_blended_with_holes_are_not_believed(factor, holed_wall):
    resized = cv2.resize(holed_wall, None, fx=factor, fy=factor, interpolation=cv2.INTER_LINEAR)
    resized = cv2.blur(resized, (2, 2)) if factor < 1 else resized
    assert false_in(resized)[(resized > 0) & (resized < 2.5)].all()
    assert np.abs(denoise(resized).depth / 3 - 1).max() < 0.1


def test_a_wall_seen_through_an_opening_keeps_its_depth():
    depth = np.full((240, 320), 0.28, np.float32)
    depth[90:150, 130:190], depth[98:142, 138:182] = 0, 4
    for job in (complete, denoise):
        np.testing.assert_allclose(job(depth).depth[102:138, 142:178], 4, rtol=0.02)


def test_denoise_always_gives_a_sky():
    assert not denoise(np.full((32, 32), 2, np.float32)).sky.any()
    assert denoise(np.full((32, 32), 2, np.float32)).sky.shape == (32, 32)


@pytest.fixture
def made():
    """A step with a flying column, a patch of sky and an uncertain patch."""
    depth = np.where(np.arange(80) < 40, 2, 4) * np.ones((60, 1), np.float32)
    depth[:, 40] = 3
    uncertainty, sky = 0.01 * depth, np.zeros_like(depth)
    uncertainty[40:, :20], sky[:10, 60:] = 0.2, 0.9
    return Result(depth, uncertainty, sky=sky)


def test_valid_leaves_out_flying_pixels_sky_and_guesses(made):
    expected = np.ones((60, 80), bool)
    expected[:, 40] = expected[:10, 60:] = False
    np.testing.assert_array_equal(made.valid_within(0.11), expected)
    np.testing.assert_array_equal(made.valid_within(math.inf), expected)
    expected[40:, :20] = False
    assert not made.valid[~expected].any() and made.valid[:36][expected[:36]].all()
    with pytest.raises(InputError, match="max_uncertainty"):
        made.valid_within(-1)


def test_a_lull_amid_guesses_is_not_valid(made):
    made.uncertainty[48:51, 8:11] = 0.06
    assert not made.valid[48:51, 8:11].any()


def test_a_sure_pixel_needs_no_support_from_its_neighbours(made):
    made.uncertainty[48:51, 8:11] = 0.002
    assert made.valid[48:51, 8:11].all()


def test_valid_has_the_form_of_the_depth(made):
    layers = (
        torch.from_numpy(np.stack((each, each[::-1]))[:, None]) for each in (made.depth, made.uncertainty, made.sky)
    )
    depth, uncertainty, sky = layers
    valid = Result(depth, uncertainty, sky=sky).valid
    assert valid.dtype == torch.bool and valid.shape == depth.shape
    np.testing.assert_array_equal(valid[:, 0], [made.valid, made.valid[::-1]])
