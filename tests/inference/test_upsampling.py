import cv2
import numpy as np
import pytest
import torch

from depthloom import InputError, upsample


def shrunk(truth, factor, noise=0.0):
    small = cv2.resize(truth, None, fx=1 / factor, fy=1 / factor, interpolation=cv2.INTER_AREA)
    return small * (1 + noise * np.random.default_rng(0).standard_normal(small.shape, np.float32))


@pytest.mark.parametrize(("factor", "noise"), [(1, 0.02), (2, 0), (4, 0.02), (8, 0)])
def test_it_beats_bilinear(scene, factor, noise):
    image, truth = scene
    small = shrunk(truth, factor, noise)
    result = upsample(small, image)
    error = np.abs(result.depth - truth).mean()
    assert error < 0.7 * np.abs(cv2.resize(small, truth.shape[::-1]) - truth).mean()
    assert 0.4 < result.uncertainty.mean() / error < 2.5


def test_texture_does_not_print_on_a_plane():
    plane = np.broadcast_to(2 + np.arange(128, dtype=np.float32) / 256, (128, 128)).copy()
    checks = ((np.indices((128, 128)) // 12).sum(0) % 2 * 255).astype(np.uint8)
    error = np.abs(upsample(shrunk(plane, 4), checks).depth / plane - 1)
    assert error.max() < 0.002
    assert error.mean() < 0.0005


def test_far_noisy_pixels_do_not_spoil_near_ones():
    y, x = np.indices((96, 512))
    near = (1 + x / 4000 + 0.02 * ((x - 60) ** 2 + (y - 48) ** 2 < 700)).astype(np.float32)
    small = shrunk(near, 4, 0.001)
    beside_far = small.copy()
    beside_far[:, 96:] = np.random.default_rng(1).uniform(30, 60, (24, 32))
    alone, beside = (upsample(each, scale=4) for each in (small, beside_far))
    np.testing.assert_allclose(beside.depth[:, :128], alone.depth[:, :128], rtol=1e-4)
    np.testing.assert_allclose(beside.uncertainty[:, :128], alone.uncertainty[:, :128], rtol=0.02)


def test_an_edge_that_wanders_in_the_map_follows_the_images_straight_one():
    y, x = np.indices((192, 384))
    edge = 80 + x / 12
    image = np.where(y > edge, 60, 190).astype(np.uint8)
    small = cv2.GaussianBlur(shrunk(np.where(y > edge + 7 * np.sin(x / 14), 1, 2).astype(np.float32), 8), (0, 0), 0.6)
    found = (upsample(small, image).depth > 1.5).sum(0)
    assert (found - edge[0]).std() < 0.3 * 7 / np.sqrt(2)


def test_holes_fill_and_any_unit_serves(scene):
    image, truth = scene
    small = shrunk(truth, 4, 0.01)
    small[5:9, 7:12], small[20, 3] = 0, np.nan
    result = upsample(small, image)
    assert np.abs(result.depth / truth - 1).mean() < 0.03
    np.testing.assert_allclose(upsample(small * 1e4, image).depth / 1e4, result.depth, rtol=1e-3)


@pytest.mark.parametrize(
    ("small", "options", "size"),
    [
        ((1, 1), {"scale": 1}, (1, 1)),
        ((4, 6), {"scale": 7.5}, (30, 45)),
        ((5, 7), {"size": (11, 60), "image": np.zeros((3, 3))}, (11, 60)),
        ((2, 2), {"scale": 40}, (80, 80)),
    ],
)
def test_sizes(small, options, size):
    result = upsample(torch.full((1, 1, *small), 7, dtype=torch.uint8), **options)
    torch.testing.assert_close(result.depth, torch.full((1, 1, *size), 7.0), rtol=1e-3, atol=0)


def test_three_equal_channels_are_one(scene):
    small = (shrunk(scene[1], 4) * 30).astype(np.uint8)
    np.testing.assert_array_equal(upsample(np.dstack([small] * 3), scale=2).depth, upsample(small, scale=2).depth)


def test_a_cliff_never_overshoots_below_zero():
    assert upsample(np.where(np.indices((16, 16)).sum(0) % 7 < 3, 0.01, 500), scale=4).depth.min() > 0


def test_float_max_as_a_hole_marker_is_refused():
    with pytest.raises(InputError, match="mark holes"):
        upsample([[1, np.finfo(np.float32).max]], scale=2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "give scale, size or an image"),
        ({"scale": 2, "size": (12, 16)}, "one of them"),
        ({"scale": 0.5}, "smaller"),
        ({"scale": float("nan")}, "from 1 up"),
        ({"size": (12, 7)}, "smaller"),
        ({"scale": 5000}, "64 megapixels"),
        ({"image": np.zeros((60, 84, 3))}, "aspect ratios"),
    ],
)
def test_bad_sizes_name_their_cause(options, message):
    with pytest.raises(InputError, match=message):
        upsample(np.ones((6, 8)), **options)
