import numpy as np
import pytest

from depthloom.ops.temporal import CellFlow, FilterSettings, FilterState, splat, temporal_filter


def flat(depth, error=0.01, count=1):
    return FilterState(*(np.full((8, 8), value, np.float32) for value in (depth, error, count, 0)))


def unmoved(past, trust=1):
    zeros = np.zeros((4, 4), np.float32)
    return CellFlow(zeros, zeros, past.depth[::2, ::2], zeros + 1, zeros + trust, zeros)


def stepped(past, now, trust=1, **weights):
    return temporal_filter(past, unmoved(past, trust), 2, 0, now, FilterSettings(**weights))


@pytest.mark.parametrize("size", [(13, 21), (151, 240)])  # the second is shared among threads
def test_the_fused_splat_matches_its_definition(size):
    rng = np.random.default_rng(0)
    y, x = (np.indices(size) + rng.normal(0, 2, (2, *size))).astype(np.float32)
    z = rng.uniform(-1, 5, x.shape).astype(np.float32)
    x[0, :3] = np.nan, np.inf, -np.inf
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(splat(x, y, z), splat.__wrapped__(x, y, z))


def test_a_near_cell_hides_a_far_one_and_leaves_a_gap():
    y, x = np.indices((1, 4), np.float32)
    x[0, 0] = 2
    assert splat(x, y, np.float32([[1, 5, 5, 5]])).tolist() == [[-1, 1, 0, 3]]


@pytest.mark.parametrize("size", [(8, 8), (11, 37)])
@pytest.mark.parametrize("strictness", [0, 20])
def test_the_fused_filter_matches_its_definition(size, strictness):
    rng = np.random.default_rng(0)

    def maps(shape, *ranges):
        return (rng.uniform(*each, shape).astype(np.float32) for each in ranges)

    past, now = (FilterState(*maps(size, (2, 2.4), (0.001, 0.05), (1, 6), (0, 1))) for _ in range(2))
    flow = CellFlow(*maps((size[0] // 2, size[1] // 2), (-3, 3), (-3, 3), (2, 2.4), (0.9, 1.1), (0, 1), (0, 0.01)))
    arguments = past, flow, 2, 20, now, FilterSettings(strictness=strictness)
    np.testing.assert_allclose(
        temporal_filter(*arguments), temporal_filter.__wrapped__(*arguments), rtol=1e-3, atol=1e-5
    )


def test_equally_sure_estimates_are_averaged():
    depths, estimate = (2.0, 2.02, 1.99, 2.01), flat(2.0)
    for depth in depths[1:]:
        estimate = stepped(estimate, flat(depth), residual_share=0)
    np.testing.assert_allclose(estimate.depth, np.exp(np.log(depths).mean()), rtol=1e-5)
    np.testing.assert_allclose(estimate.frames, 4, rtol=1e-5)


def test_weights_are_inverse_variances():
    estimate = stepped(flat(2.0, 0.01), flat(2.02, 0.02), min_error=0)
    np.testing.assert_allclose(estimate.depth, 2.0**0.8 * 2.02**0.2, rtol=1e-5)


def test_two_surfaces_are_never_blended():
    np.testing.assert_allclose(stepped(flat(2, count=4), flat(4)).depth, 2, rtol=1e-5)
    np.testing.assert_allclose(stepped(flat(2, 0.02), flat(4)).depth, 4, rtol=1e-5)


def test_a_history_without_trust_has_no_say():
    estimate = stepped(flat(2, count=6), flat(2.02), trust=0)
    np.testing.assert_allclose(estimate, flat(2.02), rtol=1e-5)
