"""The coarse-to-fine solver and the passes around it."""

import pytest
import torch

from depthloom.nn.primal_dual import CoarseToFine
from depthloom.ops.bends import bent_cells
from depthloom.ops.pyramid import bounded_tgv, finer_start, half_size

SIZES = [(1, 1), (1, 6), (2, 2), (7, 3), (37, 50), (200, 181)]


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("size", SIZES, ids=str)
def test_the_fused_twins_give_what_the_definitions_give(size):
    half = tuple((side + 1) // 2 for side in size)
    g, u, v, bounds = (torch.rand(2, planes, *size) + 0.01 for planes in (1, 1, 2, 3))
    small = [torch.rand(2, planes, *half) + 0.01 for planes in (1, 1, 2, 12)]
    for fused, plain, inputs in (
        (bounded_tgv, bounded_tgv.__wrapped__, (g, u, v, bounds, 0.3 * torch.rand(3, 6) + 0.01)),
        (finer_start, finer_start.__wrapped__, (g, u, *small[:3])),
        (bent_cells, bent_cells.__wrapped__, (g, *small[1:])),
    ):
        torch.testing.assert_close(fused(*inputs), plain(*inputs), atol=1e-4, rtol=1e-4)


def plane(height, width):
    return (0.3 * torch.arange(height)[:, None] - 0.7 * torch.arange(width))[None, None]


def solved(g, bound, steps=(4, 6, 6, 6, 6)):
    bounds = [bound]
    for _ in steps[1:]:
        bounds.append(-torch.nn.functional.max_pool2d(-bounds[-1], 2, ceil_mode=True))
    with torch.no_grad():
        return CoarseToFine(steps)(g, [each.expand(-1, 4, -1, -1) for each in bounds])


@pytest.mark.parametrize("size", [(64, 64), (37, 51)], ids=str)
def test_a_plane_stays_a_plane_up_to_the_border(size):
    g = plane(*size)
    assert half_size(g).diff(2, 3).abs().max() < 1e-4
    torch.testing.assert_close(solved(g, torch.full_like(g, 5)), g, atol=1e-3, rtol=0)


def test_the_pyramid_reaches_blotches_that_one_level_does_not():
    truth = plane(96, 96)
    noise = torch.nn.functional.interpolate(torch.randn(1, 1, 12, 12), scale_factor=8, mode="bicubic")
    bound = torch.full_like(truth, 9)
    left = [(solved(truth + noise, bound, steps) - truth).std() / noise.std() for steps in ((28,), (4, 6, 6, 6, 6))]
    assert left[1] < 0.5 * left[0]


def test_a_step_is_pulled_by_no_more_than_its_bound():
    g = plane(32, 32) + 50 * (torch.arange(32) > 15)
    slopes = torch.tensor([-0.7, 0.3]).view(1, 2, 1, 1).expand(1, 2, 32, 32)
    rates = torch.tensor([[0.4, 1, 1, 0.16, 0.12, 0.01]] * 5)
    for bound in (0, 0.1):
        moved = (bounded_tgv(g, g, slopes, torch.full((1, 3, 32, 32), float(bound)), rates)[0] - g).abs().max()
        assert 0.1 * bound <= moved <= 5 * 0.16 * 2 * bound
