import itertools

import pytest
import torch

from depthloom.ops.agreement import corroborated, judge
from depthloom.ops.inputs import to_log_depth


@pytest.mark.parametrize("shape", [(1, 1), (1, 7), (2, 2), (13, 18)])
def test_corroborated_pixels_are_those_of_whole_level_blocks(shape):
    generator = torch.Generator().manual_seed(0)
    log_depth = torch.rand(shape, generator=generator)
    measured = torch.rand(shape, generator=generator) < 0.85
    expected = torch.zeros(shape, dtype=torch.bool)
    for y, x in itertools.product(range(shape[0] - 1), range(shape[1] - 1)):
        block = slice(y, y + 2), slice(x, x + 2)
        rises = torch.cat([log_depth[block].diff(dim=axis).flatten() for axis in (0, 1)])
        expected[block] |= measured[block].all() & (rises.abs() <= 0.5).all()
    assert torch.equal(corroborated(log_depth[None, None], measured[None, None], 0.5)[0, 0], expected)


def test_both_sides_of_a_step_are_corroborated_and_a_row_between_them_is_not():
    log_depth = torch.tensor([0.0, 0.0, 1.5, 3.0, 3.0]).view(1, 1, 5, 1).expand(1, 1, 5, 4)
    rows = corroborated(log_depth, torch.ones_like(log_depth, dtype=torch.bool), 0.03)[0, 0]
    assert rows.tolist() == [[kept] * 4 for kept in (True, True, False, True, True)]


@pytest.mark.parametrize("size", [(1, 1), (1, 40), (9, 2), (83, 37)])
@pytest.mark.parametrize("density", [0.02, 0.2, 0.8])
def test_judging_matches_its_definition(size, density):
    torch.manual_seed(0)
    depth = (0.02 * torch.rand(3, 1, *size) + torch.randn(3, 1, *size) * (torch.rand(3, 1, *size) < 0.4)).exp()
    given = to_log_depth(depth * (torch.rand_like(depth) < density))
    usable = given.measured & (torch.rand_like(depth) < 0.95)
    maps = 0.3 * torch.randn_like(depth), 0.1 * torch.rand_like(depth), torch.randn_like(depth)
    torch.testing.assert_close(judge(given, usable, *maps), judge.__wrapped__(given, usable, *maps))


def verdict_on(depth, wall=20.0):
    """When the network sees only the wall, and disputes all else."""
    given = to_log_depth(depth[None, None])
    estimate = (wall / given.unit).log().expand_as(given.log_depth).contiguous()
    verdict = judge(given, given.measured, estimate, torch.full_like(estimate, 0.02), torch.ones_like(estimate))
    return [maps[0, 0] for maps in verdict]


@pytest.fixture
def scan():
    depth = torch.zeros(120, 90)
    depth[10::20, ::2] = 20
    return depth


@pytest.mark.parametrize("place", [(slice(10, None, 20), 40), (50, slice(40, 48, 2))], ids=["pole", "line"])
def test_near_returns_that_bear_each_other_out_are_believed(scan, place):
    scan[place] = 5
    kept, rejected, error = verdict_on(scan)
    assert kept[place].all() and not rejected.any()
    assert (error[place][1:-1] <= 0.01).all()


@pytest.mark.parametrize(("distance", "stays"), [(2, False), (4, True), (12, True), (40, False)])
def test_a_lone_return_is_rejected_and_stays_only_if_it_could_be_an_obstacle(scan, distance, stays):
    scan[50, 40] = distance
    kept, rejected, error = verdict_on(scan)
    assert (kept[50, 40], rejected[50, 40]) == (stays, True)
    assert error[50, 40] > 0.2


def test_far_returns_that_show_through_are_rejected_however_many_agree(scan):
    scan[50, 30:50:2] = 40
    assert torch.equal(verdict_on(scan)[1], scan == 40)


def test_in_a_dense_map_a_wire_stays_and_a_speck_goes():
    depth = torch.full((20, 20), 20.0)
    depth[:, 5], depth[10, 12] = 12, 12
    kept, rejected, _ = verdict_on(depth)
    assert kept[:, 5].all() and rejected.nonzero().tolist() == [[10, 12]]
