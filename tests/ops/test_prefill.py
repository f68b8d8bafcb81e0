import pytest
import torch

from depthloom.ops.candidates import BLEND_CHANNELS, QUADRANTS, blend, prefill
from depthloom.ops.propagate import neighbourhood
from depthloom.ops.subpixel import subpixel

CASES = [((2, 2), 1.0), ((2, 40), 0.1), ((38, 2), 0.1), ((14, 70), 0.01), ((24, 34), 0.2), ((12, 32), 0.95)]


def points(size, density):
    torch.manual_seed(size[0])
    measured = torch.rand(2, 1, *size) < density
    measured[:, 0, -1, 1] = True
    return torch.randn(2, 1, *size) * measured, measured, torch.rand(2, 3, size[0] // 2, size[1] // 2)


def test_each_candidate_is_the_nearest_point_in_its_quadrant():
    log_depth, measured, colour = points((12, 18), 0.06)
    found = prefill.__wrapped__(log_depth, measured, colour)
    rows, columns = measured[0, 0].nonzero(as_tuple=True)
    for k, (rightward, downward) in enumerate(QUADRANTS):
        for y, x in torch.cartesian_prod(torch.arange(6), torch.arange(9)):
            across, down = columns - 2 * x - 0.5, rows - 2 * y - 0.5
            inside = (across * rightward > 0) & (down * downward > 0)
            dx, dy = found.across[0, k, y, x], found.down[0, k, y, x]
            assert found.log_depth[0, k, y, x] == log_depth[0, 0, int(2 * y + 0.5 + dy), int(2 * x + 0.5 + dx)]
            if inside.any():
                assert dx * rightward + dy * downward == (across.abs() + down.abs())[inside].min()
            else:
                assert found.weight[0, k, y, x] < 1e-9


def test_a_plane_is_reproduced_between_the_points():
    _, measured, colour = points((30, 40), 0.02)
    measured[..., ::29, ::39] = True
    inverse = 1 + 0.05 * torch.arange(40) + 0.02 * torch.arange(30)[:, None]
    found = prefill.__wrapped__(-inverse.log() * measured, measured, colour)
    at_cells = torch.nn.functional.avg_pool2d(inverse[None], 2).expand(2, -1, -1)
    torch.testing.assert_close((found.weight * (-found.log_depth).exp()).sum(1), at_cells)


@pytest.mark.parametrize(("size", "density"), CASES)
def test_fused_prefill_and_blend_match_their_definitions(size, density):
    inputs = points(size, density)
    plain = prefill.__wrapped__(*inputs)
    torch.testing.assert_close(prefill(*inputs)._asdict(), plain._asdict(), atol=2e-4, rtol=1e-4)
    head = torch.randn(2, BLEND_CHANNELS, *inputs[2].shape[2:])
    torch.testing.assert_close(blend(plain, head), blend.__wrapped__(plain, head), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("size", [(1, 1), (3, 16), (5, 37)])
def test_fused_subpixel_matches_its_definition(size):
    torch.manual_seed(0)
    inputs = torch.randn(2, 1, *size), torch.rand(2, 1, *size), 4 * torch.randn(2, 12, *size)
    torch.testing.assert_close(subpixel(*inputs), subpixel.__wrapped__(*inputs), atol=1e-5, rtol=1e-5)


@pytest.mark.parametrize(
    ("padding", "reach"), [("zeros", None), ("border", torch.linspace(0.5, 3, 370).view(2, 1, 5, 37))]
)
def test_the_fused_neighbourhood_matches_its_definition(padding, reach):
    torch.manual_seed(0)
    inputs = 3 * torch.randn(2, 24, 5, 37), torch.rand(2, 1, 5, 37), reach, 2.0, torch.tensor(3.0), padding
    torch.testing.assert_close(neighbourhood(*inputs), neighbourhood.__wrapped__(*inputs))


def test_untrained_subpixel_is_bilinear():
    log_depth = torch.randn(1, 1, 4, 5, generator=torch.Generator().manual_seed(0))
    mixed, _ = subpixel.__wrapped__(log_depth, log_depth, torch.zeros(1, 12, 4, 5))
    torch.testing.assert_close(mixed, torch.nn.functional.interpolate(log_depth, scale_factor=2, mode="bilinear"))
