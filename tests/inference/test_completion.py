from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from depthloom import InputError, complete, load_model
from depthloom.evaluation.methods import linear_fill


def sampled(truth, share=0.02):
    return truth * (np.random.default_rng(0).random(truth.shape) < share)


def relative_error(depth, truth):
    return np.abs(depth / truth - 1).mean()


def test_it_beats_linear_interpolation_and_knows_its_error(scene):
    image, truth = scene
    sparse = sampled(truth)
    result = complete(sparse, image)
    assert relative_error(result.depth, truth) < 0.8 * relative_error(linear_fill(sparse, image, truth.shape), truth)
    error = np.abs(result.depth - truth)
    assert 0.5 < result.uncertainty.mean() / error.mean() < 2
    assert error[result.uncertainty < np.quantile(result.uncertainty, 0.9)].mean() < 0.7 * error.mean()


@pytest.mark.parametrize("size", [(1, 1), (1, 9), (7, 1), (2, 3), (33, 65)])
def test_one_point_in_any_size(size):
    depth = np.zeros(size)
    depth[size[0] // 2, -1] = 3
    result = complete(depth)
    assert (result.depth.shape, result.depth.dtype) == (size, np.float32)
    assert result.depth[size[0] // 2, -1] == 3
    assert relative_error(result.depth, 3) < 0.2


@pytest.mark.parametrize("factor", [1e-12, 1 / 256, 1000, 1e15])
def test_scaling_the_input_scales_the_output(scene, factor):
    image, truth = scene
    plain, scaled = (complete(sampled(truth) * np.float32(k), image) for k in (1, factor))
    np.testing.assert_allclose(scaled.depth / factor, plain.depth, rtol=2e-4)
    np.testing.assert_allclose(scaled.uncertainty / factor, plain.uncertainty, rtol=5e-3)


@pytest.mark.parametrize("share", [0.005, 0.1, 0.9, 1])
def test_clean_measurements_hardly_move(scene, share):
    image, truth = scene
    sparse = sampled(truth, share)
    assert relative_error(complete(sparse, image).depth[sparse > 0], sparse[sparse > 0]) < 0.01


def test_a_single_scan_line_hardly_moves(scene):
    image, truth = scene
    line = truth * (np.arange(96) == 60)[:, None]
    assert relative_error(complete(line, image).depth[60], truth[60]) < 0.02


def test_a_wild_point_is_rejected_unless_kept():
    sparse = sampled(np.full((64, 64), 2, np.float32), 0.05)
    sparse[30, 30] = 9
    result = complete(sparse)
    assert np.argwhere(result.rejected).tolist() == [[30, 30]]
    assert result.depth.max() < 2.2
    np.testing.assert_array_equal(complete(sparse, keep_measured=True).depth[sparse > 0], sparse[sparse > 0])


def test_a_saturated_patch_is_rejected_but_a_far_wall_is_not():
    depth = np.full((80, 80), 2, np.float32)
    depth[:20] = 65
    assert not complete(depth).rejected.any()
    depth[20:24] = 0
    result = complete(depth)
    assert result.rejected[:20].all()
    assert result.depth.max() < 4


def test_every_spelling_of_unmeasured_and_of_an_image_agrees(scene):
    image, truth = scene
    sparse = sampled(truth)
    expected = complete(sparse, image).depth
    for missing in (np.nan, np.inf, -np.inf, -1):
        depth = np.where(sparse > 0, sparse, missing).astype(">f8")
        before = depth.copy()
        np.testing.assert_array_equal(complete(depth, image).depth, expected)
        np.testing.assert_array_equal(depth, before)
    for picture in (image / 255, image.astype(np.float32), image.astype(np.uint16) * 257, np.dstack((image, truth))):
        np.testing.assert_allclose(complete(np.ma.array(truth, mask=sparse == 0), picture).depth, expected, rtol=1e-4)
    grey = image[..., 0]
    np.testing.assert_array_equal(complete(sparse, grey).depth, complete(sparse, np.dstack([grey] * 3)).depth)


def test_tensors_keep_their_axes_and_frames_are_independent(scene):
    image, truth = scene
    frames = [sampled(truth), 50 * sampled(truth, 0.3)]
    expected = torch.tensor(np.array([complete(frame, image).depth for frame in frames]))
    depth, pixels = torch.tensor(np.array(frames)), torch.tensor(image).permute(2, 0, 1).expand(2, -1, -1, -1)
    for axes, picture in ((0, pixels[0]), (slice(1), pixels[0]), (..., pixels), ((slice(2), None), pixels / 255)):
        torch.testing.assert_close(complete(depth[axes], picture).depth, expected[axes], rtol=1e-3, atol=0)


def test_bfloat16_is_close_to_float32(scene):
    image, truth = scene
    depth, model = sampled(truth), load_model("dcga-lite")  # PyTorch has bfloat16 on any processor
    exact, quick = (complete(depth, image, model=model, precision=kind).depth for kind in ("float32", "bfloat16"))
    assert 0 < relative_error(quick, exact) < 0.002


def test_threads_and_a_module_give_the_same(scene):
    image, truth = scene
    frames, module = [sampled(truth, share) for share in (0.01, 0.02, 0.1, 0.5)], load_model("dcga-lite").train()
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda frame: complete(frame, image).depth, frames))
    np.testing.assert_allclose(results, [complete(frame, image, model=module).depth for frame in frames], rtol=1e-4)
    assert module.training


def test_another_grid(scene):
    image, truth = scene
    small = sampled(truth[1::3, 1::3][:, :42], 0.2)
    small[16, 20] = 100
    result = complete(small, image[:, :126], size=(96, 126), keep_measured=True)
    np.testing.assert_array_equal(result.depth[1::3, 1::3][small > 0], small[small > 0])
    assert result.rejected.shape == small.shape
    assert result.rejected[16, 20]
    shrunk = complete(truth[:, :126], image[:, :126], size=(32, 42), keep_measured=True)
    np.testing.assert_array_equal(shrunk.depth, truth[1::3, 1:126:3])


ONES = np.ones((6, 8))


@pytest.mark.parametrize(
    ("depth", "options", "message"),
    [
        (0 * ONES, {}, "no valid point"),
        (torch.tensor([1.0, 0]).view(2, 1, 1), {}, "frame 1"),
        (np.ones(5), {}, "shape"),
        (np.ones((0, 5)), {}, "empty"),
        (ONES > 0, {}, "bool"),
        ("depth.png", {}, "array of numbers"),
        (np.arange(144).reshape(6, 8, 3), {}, "colour-mapped"),
        (np.broadcast_to(1.0, (9000, 9000)), {}, "64 megapixels"),
        (ONES, {"image": np.ones((8, 6, 3))}, "image is 6×8 but the depth is 8×6"),
        (ONES, {"image": np.ones((3, 6, 8))}, "H×W×3"),
        (ONES, {"image": -2 * ONES}, "not normalised"),
        (ONES, {"image": np.nan * ONES}, "0 to 1"),
        (ONES, {"size": (2.5, 3)}, "whole numbers"),
        (ONES, {"model": "atgv-lite"}, "for upsample"),
        (ONES, {"model": "dcga-light"}, "dcga-lite"),
        (ONES, {"device": "cuda:99"}, "not available"),
        (ONES, {"device": "meta"}, "not available"),
        (ONES, {"precision": "half"}, "bfloat16"),
    ],
)
def test_bad_input_names_its_cause(depth, options, message):
    with pytest.raises(InputError, match=message):
        complete(depth, **options)
