import narrow
import numpy as np
import pytest
import torch
from scipy.ndimage import gaussian_filter

from depthloom import InputError, complete, denoise
from depthloom.cli import main
from depthloom.models.base import Network
from depthloom.models.checkpoint import build_model
from depthloom.models.forward import Prediction

ROWS, COLUMNS = np.indices((96, 128))


def sampled(truth, count, seed=0):
    chosen = np.random.default_rng(seed).choice(truth.size, count, replace=False)
    return truth * np.isin(np.arange(truth.size), chosen).reshape(truth.shape)


def error(result, truth):
    return np.abs(result.depth / truth - 1).mean()


def monocular(truth):
    """Inverse depth with soft edges and a drift of 10 %, at an odd scale and shift."""
    return 37 * gaussian_filter(np.exp(0.1 * np.sin(COLUMNS / 30 + ROWS / 50)) / truth, 1) - 20


class Mean(Network):
    """Fills with the mean, has no uncertainty, and calls the top eight rows sky."""

    architecture, job = "mean", "complete"

    def __init__(self):
        super().__init__()
        self.unused = torch.nn.Parameter(torch.zeros(1))

    def forward(self, depth, image):
        sky = torch.zeros_like(depth)
        sky[..., :8, :] = 0.9
        mean = depth.sum((2, 3), keepdim=True) / (depth > 0).sum((2, 3), keepdim=True)
        dense = torch.where(sky > 0, depth.amax((2, 3), keepdim=True), torch.where(depth > 0, depth, mean))
        return Prediction(dense, sky=sky)


@pytest.mark.parametrize(
    "form",
    [lambda z: 3 * z - 100, lambda z: 1e-9 / z + 1e-3, lambda z: -np.log(z), lambda z: 1 / z[1::2, 1::2]],
    ids=["depth", "inverse", "log", "small"],
)
def test_any_form_of_a_true_prior_is_found(scene, form):
    image, truth = scene
    sparse = sampled(truth, 20)
    helped = complete(sparse, image, prior=form(truth.astype(np.float64)))
    assert error(helped, truth) < 0.3 * error(complete(sparse, image), truth)


@pytest.fixture(scope="module")
def imperfect(scene):
    """The mean error without an imperfect prior and with it, and the mean uncertainty with it."""
    image, truth = scene
    figures = []
    for seed in range(6):
        sparse = sampled(truth, 20, seed)
        alone, helped = complete(sparse, image), complete(sparse, image, prior=monocular(truth))
        kept = (sparse > 0) & ~helped.rejected
        np.testing.assert_array_equal(helped.depth[kept], sparse[kept])
        figures.append([np.abs(alone.depth - truth), np.abs(helped.depth - truth), helped.uncertainty])
    return np.mean(figures, (0, 2, 3))


def test_an_imperfect_prior_helps_and_the_uncertainty_follows(imperfect):
    before, after, expected = imperfect
    assert after < before
    assert 1 / 1.5 < expected / after < 1.5


@pytest.mark.xfail(strict=True, reason="the blend leaves 0.71 of dcga-lite's error on this scene")
def test_an_imperfect_prior_removes_two_fifths_of_the_error(imperfect):
    before, after, _ = imperfect
    assert after < 0.6 * before


@pytest.mark.parametrize("count", [5, 20, 300, 6000])
def test_a_wrong_prior_costs_little(scene, count):
    image, truth = scene
    noise = np.random.default_rng(1).standard_normal(truth.shape)
    wrong = [noise, gaussian_filter(noise, 8), truth[::-1], truth[:, ::-1], truth * np.exp(0.3 * noise)]
    inputs = [sampled(truth, count, seed) for seed in range(6 if count < 100 else 1)]
    errors = [sum(error(complete(each, image, prior=prior), truth) for each in inputs) for prior in [None, *wrong]]
    assert max(errors[1:]) < 1.05 * errors[0]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("count", "value"), [(50, 0), (50, np.nan), (50, np.inf), (1, None), (3, None), (96 * 128, None)]
)
def test_with_nothing_to_learn_nothing_changes(scene, count, value):
    image, truth = scene
    sparse, prior = sampled(truth, count), truth if value is None else np.full((30, 40), value)
    np.testing.assert_allclose(complete(sparse, image, prior=prior).depth, complete(sparse, image).depth)


def test_unknown_pixels_are_left_to_the_model_and_a_wild_point_bends_nothing(scene):
    image, truth = scene
    sparse, prior = sampled(truth, 40), np.where(COLUMNS < 40, np.nan, 1 / truth)
    alone, helped = complete(sparse, image), complete(sparse, image, prior=np.ma.masked_invalid(prior))
    np.testing.assert_array_equal(helped.depth[:, :40], alone.depth[:, :40])
    assert np.abs(helped.depth / truth - 1)[:, 40:].mean() < 0.01
    sparse[50, 90] = 3 * truth[50, 90]
    assert np.median(np.abs(complete(sparse, prior=prior, model=Mean()).depth / truth - 1)[8:, 40:]) < 0.03


def test_a_prior_fills_a_hole_that_hides_something():
    truth = np.float32(4 + np.sin(ROWS / 4) * np.cos(COLUMNS / 5))
    holed = truth * ((abs(ROWS - 48) > 15) | (abs(COLUMNS - 64) > 20))
    assert error(complete(holed, prior=1 / truth), truth) < 0.2 * error(complete(holed), truth)


@pytest.mark.parametrize("factor", [1, 1e-12, 1000, 1e15])
def test_it_repeats_and_scales_with_the_points(scene, factor):
    image, truth = scene
    plain, scaled = (complete(sampled(truth, 30) * np.float32(k), image, prior=monocular(truth)) for k in (1, factor))
    np.testing.assert_allclose(scaled.depth / factor, plain.depth, rtol=0 if factor == 1 else 2e-4)
    np.testing.assert_allclose(scaled.uncertainty / factor, plain.uncertainty, rtol=5e-3)


def test_each_frame_of_a_batch_has_its_own_prior_at_any_size(scene):
    _, truth = scene
    sparse, priors = sampled(truth, 30), np.float32([monocular(truth), np.zeros_like(truth)])
    both = complete(torch.tensor(np.stack([sparse] * 2)), prior=torch.tensor(priors)[:, None], size=(48, 64))
    for depth, prior in zip(both.depth, (priors[0], None), strict=True):
        np.testing.assert_allclose(depth, complete(sparse, prior=prior, size=(48, 64)).depth, rtol=1e-3)
    assert not torch.allclose(*both.depth, rtol=0.01)


def test_a_model_without_uncertainty_gains_and_its_sky_stays_behind():
    truth = np.float32(200 / (ROWS + 10))
    sparse = sampled(truth, 40) * (ROWS > 20)
    result = complete(sparse, prior=1 / truth, model=Mean())
    assert result.uncertainty is None
    assert np.median(np.abs(result.depth / truth - 1)[8:]) < 0.02
    assert result.depth[:8].min() >= result.depth[8:].max() > sparse.max()


def test_the_papers_network_takes_a_prior(scene):
    image, truth = scene
    torch.manual_seed(0)
    options = {"model": build_model("dcga", narrow.DCGA).eval()}
    alone, helped = (complete(sampled(truth, 30), image, prior=prior, **options) for prior in (None, 1 / truth))
    assert error(helped, truth) < 0.3 * error(alone, truth)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("size", [(1, 12), (12, 1), (3, 3), (40, 50)])
def test_extreme_frames_and_values_stay_finite(size):
    rng = np.random.default_rng(0)
    truth = np.exp(rng.uniform(-40, 40, size))
    for prior in (np.log(truth), 1 / truth, np.where(truth > 1, 1e308, -1e308), truth > 1):
        result = complete(sampled(truth, 6), prior=prior)
        assert np.isfinite(result.uncertainty).all() and np.isfinite(result.depth).all() and result.depth.min() > 0


@pytest.mark.parametrize(
    ("prior", "cause"),
    [
        (np.ones((128, 96)), "on its side"),
        (np.ones((2, 96, 128)), "one for each"),
        (np.ones(7), "H×W"),
        (np.ones((0, 8)), "empty"),
        (np.ones((96, 128, 3)) * (1, 2, 3), "colour-mapped"),
        ("prior.npy", "array of numbers"),
    ],
)
def test_a_prior_that_does_not_apply_is_refused(prior, cause):
    with pytest.raises(InputError, match=cause):
        complete(np.ones((96, 128)), prior=prior)


def test_a_prior_helps_to_fill_the_holes_of_denoise(tmp_path, monkeypatch):
    truth = np.float32(3 + 0.3 * np.sin(COLUMNS / 6) * np.cos(ROWS / 7))
    hole = (abs(COLUMNS - 64) < 25) & (abs(ROWS - 48) < 20)
    alone, helped = (denoise(truth * ~hole, prior=prior).depth for prior in (None, 5 / truth + 2))
    assert abs(helped - truth)[hole].mean() < 0.5 * abs(alone - truth)[hole].mean()
    monkeypatch.chdir(tmp_path)
    np.save("depth.npy", truth * ~hole)
    np.save("prior.npy", 5 / truth + 2)
    with pytest.raises(SystemExit, match="0"):
        main(["denoise", "depth.npy", "--prior", "prior.npy", "-o", "clean.npy"])
    np.testing.assert_allclose(np.load("clean.npy"), helped, rtol=1e-5)
