import cv2
import numpy as np
import pytest

from depthloom import complete, upsample


@pytest.fixture
def small(scene):
    return cv2.resize(scene[1], (64, 48), interpolation=cv2.INTER_AREA)


def enlarged(mask):
    return mask.repeat(2, 0).repeat(2, 1)


@pytest.mark.parametrize(
    ("where", "value"),
    [(np.s_[20, 30], 1e10), (np.s_[:2], 65504), (np.s_[:20], 1000), (np.s_[:40], 1e10), (np.s_[:5], 1e-8)],
)
def test_extreme_pixels_stay_and_leave_the_rest_alone(scene, small, where, value):
    extreme = np.zeros(small.shape, bool)
    extreme[where] = True
    found, expected = (upsample(np.where(extreme, each, small), scene[0]).depth for each in (value, 0))
    assert np.mean(np.abs(found / expected - 1)[~enlarged(extreme)] < 1e-4) > 0.99
    assert value < 1 or found[~enlarged(extreme)].max() < 2 * small.max()
    assert np.median(found[enlarged(extreme)]) == pytest.approx(value, rel=0.01)


@pytest.mark.parametrize("far", [1000 * np.linspace(0.02, 1, 64), np.geomspace(10, 1e10, 64)], ids=["mixed", "tail"])
def test_far_pixels_need_not_be_alike(scene, small, far):
    expected = upsample(small, scene[0]).depth
    small[:3] = far
    assert np.abs(upsample(small, scene[0]).depth / expected - 1)[16:].mean() < 0.005


def test_layers_scale_with_the_input_and_frames_are_independent(small):
    plain = small.copy()
    small[:9] = 1e4
    both = upsample(np.stack((1000 * small, plain)), scale=2).depth
    np.testing.assert_allclose(both[0] / 1000, upsample(small, scale=2).depth, rtol=1e-3)
    np.testing.assert_allclose(both[1], upsample(plain, scale=2).depth, rtol=1e-3)


@pytest.mark.parametrize("value", [1e-8, 1e10])
@pytest.mark.parametrize("share", [0.05, 1])
def test_completion_rejects_one_absurd_point(scene, share, value):
    image, truth = scene
    sparse = truth * (np.random.default_rng(0).random(truth.shape) < share)
    sparse[40, 60] = 0
    expected = complete(sparse, image).depth
    sparse[40, 60] = value
    result = complete(sparse, image)
    assert result.rejected[40, 60]
    np.testing.assert_allclose(result.depth, expected, rtol=1e-4)


JOBS = pytest.mark.parametrize("job", [complete, lambda depth: upsample(depth, scale=2)], ids=["complete", "upsample"])


@JOBS
@pytest.mark.parametrize("held", [lambda d: d, np.float32, lambda d: d / 1000, lambda d: np.float32(d) / 5000])
def test_the_top_of_16_bits_is_unmeasured_in_any_unit(small, job, held):
    stored = (1000 * small).astype(np.uint16)
    stored[:9, :20] = 0
    expected = job(held(stored)).depth
    stored[:9, :18] = 65535
    np.testing.assert_array_equal(job(held(stored)).depth, expected)


@JOBS
@pytest.mark.parametrize("unit", [1, 1000])
def test_values_scattered_under_the_top_are_not_believed(small, job, unit):
    stored = (1000 * small).astype(np.uint16)
    stored[:9, :20] = np.random.default_rng(0).integers(65400, 65530, (9, 20))
    assert job(stored / unit).depth.max() * unit < 2000 * small.max()


@JOBS
@pytest.mark.parametrize("value", [65535, 65.535, 3])
def test_a_flat_wall_is_a_wall_at_any_depth(job, value):
    assert np.median(job(np.full((12, 16), value)).depth) == pytest.approx(value, rel=1e-3)


def test_the_top_of_8_bits_is_a_measurement():
    ramp = np.tile(np.arange(224, 256, dtype=np.uint8), (8, 1))
    np.testing.assert_array_equal(complete(ramp).depth, ramp)
