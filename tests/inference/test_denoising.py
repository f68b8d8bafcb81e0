import numpy as np
import pytest
import torch
from scipy.ndimage import gaussian_filter, map_coordinates, minimum_filter

import depthloom
from depthloom import InputError, Result
from depthloom.evaluation.methods import ablated
from depthloom.inference import splitting
from depthloom.models.checkpoint import build_model

Y, X = np.indices((128, 160))
WALL = (1 / (0.5 + 0.0008 * X - 0.0005 * Y)).astype(np.float32)
BOX = (abs(X - 80) < 25) & (abs(Y - 60) < 20)
POLE = abs(X - 25) < 2
ROOM = np.where(BOX | POLE, 0.85 * WALL, WALL)
PICTURE = np.where((BOX | POLE)[..., None], (200, 60, 50), (90, 110, 130)).astype(np.uint8)
WANDER = gaussian_filter(np.random.default_rng(1).normal(size=(2, 128, 160)), (0, 5, 5))
NOISES = [(0.0005, 1.5), (0.003, 0), (0.003, 2.5), (0.012, 1.5)]  # relative strength, and size in pixels


def noisy(truth, strength=0.003, blotch=2.0, seed=0):
    noise = gaussian_filter(np.random.default_rng(seed).normal(size=truth.shape), blotch)
    return (truth * np.exp(strength * noise / noise.std())).astype(np.float32)


def slope_error(depth, truth):
    return np.mean([abs(np.diff(np.log(depth / truth), axis=axis)).mean() for axis in (0, 1)])


@pytest.mark.parametrize("image", [PICTURE, None], ids=["image", "none"])
@pytest.mark.parametrize(("strength", "blotch"), NOISES)
def test_noise_of_any_level_goes_and_edges_and_thin_things_stay(strength, blotch, image):
    depth = noisy(ROOM, strength, blotch)
    result = depthloom.denoise(depth, image)
    assert slope_error(result.depth, ROOM) < 0.4 * slope_error(depth, ROOM)
    assert abs(result.depth / ROOM - 1).max() < 5 * strength
    assert result.uncertainty.mean() > 0.5 * abs(result.depth - ROOM).mean()


@pytest.mark.xfail(strict=True, reason="on planes under fine noise it expects up to three times the error that is left")
def test_the_uncertainty_is_under_twice_the_error():
    for strength, blotch in NOISES:
        for image in (PICTURE, None):
            result = depthloom.denoise(noisy(ROOM, strength, blotch), image)
            assert result.uncertainty.mean() < 2 * abs(result.depth - ROOM).mean()


def test_disparity_steps_become_a_slope():
    stepped = 1 / (np.rint(1 / WALL * 200) / 200)
    assert slope_error(depthloom.denoise(stepped).depth, WALL) < 0.2 * slope_error(stepped, WALL)


def test_clean_input_is_left_alone(scene):
    for image, depth in (scene, (PICTURE, ROOM)):
        change = abs(depthloom.denoise(depth, image).depth / depth - 1)
        assert change.mean() < 1e-4 and change.max() < 5e-3


def test_the_sky_is_an_array_though_there_is_no_hole():
    stream = depthloom.Stream(None)
    for result in (depthloom.denoise(ROOM), stream.denoise(ROOM), stream.denoise(ROOM)):
        np.testing.assert_array_equal(result.sky, np.zeros(ROOM.shape, np.float32), strict=True)


def test_holes_are_filled_and_less_certain():
    hole = (abs(X - 125) < 14) & (abs(Y - 100) < 14)
    result = depthloom.denoise(np.where(hole, np.nan, noisy(ROOM)), PICTURE)
    assert abs(result.depth / ROOM - 1)[hole].mean() < 0.01
    assert result.uncertainty[hole].mean() > 2 * result.uncertainty[~hole].mean()


def test_any_unit_and_far_pixels_change_nothing_else():
    depth = noisy(ROOM)
    plain = depthloom.denoise(depth, PICTURE).depth
    np.testing.assert_allclose(depthloom.denoise(1000 * depth, PICTURE).depth, 1000 * plain, rtol=2e-5)
    depth[:4] = 1e10
    spoiled = depthloom.denoise(depth, PICTURE).depth
    assert spoiled[:4].min() > 1e9 and abs(spoiled / plain - 1)[12:].mean() < 2e-4


def test_the_solver_does_the_flattening():
    depth, alone = noisy(WALL), ablated(depthloom.load_model("atgv-lite-denoise"), "no-solver")
    errors = [slope_error(depthloom.denoise(depth, model=model).depth, WALL) for model in ("atgv-lite", alone)]
    assert errors[1] > 2 * errors[0]


@pytest.mark.parametrize("size", [(1, 1), (1, 9), (3, 2), (33, 47)], ids=str)
def test_any_size_as_a_batch_of_tensors(size):
    depth = torch.from_numpy(np.stack([noisy(ROOM, seed=seed)[: size[0], : size[1]] for seed in (0, 1)]))
    result = depthloom.denoise(depth)
    torch.testing.assert_close(result.depth, depth, rtol=0.03, atol=0)
    torch.testing.assert_close(result.depth[1], depthloom.denoise(depth[1]).depth)


def test_tiles_leave_no_seams(monkeypatch):
    depth = noisy(WALL)
    whole = depthloom.denoise(depth).depth
    for name, value in {"LARGEST_WHOLE": 100, "SIDE": 112, "OVERLAP": 64}.items():
        monkeypatch.setattr(splitting, name, value)
    tiled = depthloom.denoise(depth).depth
    assert not np.array_equal(tiled, whole) and slope_error(tiled, WALL) < 1.3 * slope_error(whole, WALL)


@pytest.mark.parametrize("precision", ["bfloat16", "int8"])
def test_narrow_numbers_denoise_as_well(precision):
    depth = noisy(ROOM)
    exact, narrow = (depthloom.denoise(depth, PICTURE, precision=each).depth for each in ("float32", precision))
    assert slope_error(narrow, ROOM) < 1.1 * slope_error(exact, ROOM)


def test_a_larger_image_serves_and_another_view_does_not():
    depth = noisy(ROOM)
    assert depthloom.denoise(depth, PICTURE.repeat(2, 0).repeat(2, 1)).depth.shape == depth.shape
    with pytest.raises(InputError, match="not one view"):
        depthloom.denoise(depth, PICTURE[:100])


def test_an_upsampler_works_at_a_factor_of_1():
    depth, model = noisy(ROOM), build_model("atgv-lite", {}).eval()
    np.testing.assert_array_equal(
        depthloom.denoise(depth, model=model).depth, depthloom.upsample(depth, scale=1, model=model).depth
    )


@pytest.mark.parametrize("job", [depthloom.denoise, lambda given: depthloom.upsample(given, scale=2)])
def test_a_results_uncertainty_and_sky_are_carried(job):
    sky = (Y < 10).astype(np.float32)
    given = Result(np.where(sky, 50, ROOM), 0.04 * ROOM * BOX, sky=sky)
    result = job(given)
    step = len(result.depth) // len(ROOM)
    share = (result.uncertainty / result.depth)[::step, ::step]
    assert share[60, 80] >= 0.0399 and share[110, 120] < 0.01
    assert result.sky[0, 0] == 1 and result.sky[-1, -1] == 0 and result.depth[0, 0] == result.depth.max()
    with pytest.raises(InputError, match="unlike its depth"):
        job(Result(ROOM, sky[1:]))


def test_the_module_takes_holes_and_passes_gradients_to_every_weight():
    model, depth = depthloom.load_model("atgv-lite-denoise"), torch.from_numpy(noisy(ROOM) * (X > 9))[None, None]
    cleaned, uncertainty, *_ = model(depth, torch.rand(1, 3, *ROOM.shape, generator=torch.Generator().manual_seed(0)))
    (cleaned.diff().abs().mean() + uncertainty.mean()).backward()
    assert cleaned.min() > 1 and all(weight.grad.abs().sum() > 0 for weight in model.parameters())
    with torch.no_grad():
        torch.testing.assert_close(model(depth).depth, model.half()(depth).depth, rtol=1e-3, atol=0)


def ragged(truth):
    """Near things a pixel too wide, with outlines that wander by about two more."""
    y, x = (axis + 2 * each / each.std() for axis, each in zip((Y, X), WANDER, strict=True))
    return map_coordinates(minimum_filter(truth, 3), (y, x), order=0, mode="nearest")


def test_ragged_edges_move_onto_the_pictures_and_nothing_valid_flies():
    truth, grain = np.where(BOX, 0.7 * WALL, WALL), np.random.default_rng(0).normal(0, 3, PICTURE.shape)
    depth, picture = ragged(truth), (np.where(BOX[..., None], (200, 60, 50), (90, 110, 130)) + grain).astype(np.uint8)
    result = depthloom.denoise(depth, picture)
    was_wrong, is_wrong = (abs(each / truth - 1) > 0.04 for each in (depth, result.depth))
    assert was_wrong.sum() > 250 and is_wrong.sum() < 0.3 * was_wrong.sum()
    assert (is_wrong & result.valid).sum() < 0.1 * was_wrong.sum() and result.valid.mean() > 0.97
    assert not (result.valid & (abs(result.depth / WALL - 0.85) < 0.12)).any()


def test_a_thin_thing_that_the_picture_does_not_show_outlives_ragged_edges():
    wire = abs(X - 25) < 1
    depth = np.where(wire, 0.7 * WALL, ragged(np.where(BOX, 0.7 * WALL, WALL)))
    picture = np.where(BOX[..., None], (200, 60, 50), (90, 110, 130)).astype(np.uint8)
    result = depthloom.denoise(depth, picture)
    assert (abs(result.depth / depth - 1) > 0.1).sum() > 150  # the box's edges did move
    assert abs(result.depth / depth - 1)[wire].max() < 0.01
    assert result.valid[wire].sum() >= depthloom.denoise(depth, picture, strength=0).valid[wire].sum()


def test_strength_runs_from_untouched_to_flatter():
    depth = noisy(WALL, blotch=2.0)
    results = [depthloom.denoise(depth, strength=strength).depth for strength in (0, 0.1, 0.3, 1)]
    np.testing.assert_allclose(results[0], depth, rtol=1e-5)
    errors = [slope_error(each, WALL) for each in results]
    assert errors == sorted(errors, reverse=True) and errors[2] > 2 * errors[3]
    blotchy = noisy(WALL, blotch=4.0)
    usual, strong = (slope_error(depthloom.denoise(blotchy, strength=each).depth, WALL) for each in (1, 10))
    assert strong < 0.7 * usual
    np.testing.assert_array_equal(depthloom.Stream(None).denoise(depth, strength=0.3).depth, results[2])


@pytest.mark.parametrize("strength", [-1, 11, float("nan"), "1", None])
def test_a_senseless_strength_is_refused(strength):
    with pytest.raises(InputError, match="strength is"):
        depthloom.denoise(WALL, strength=strength)
