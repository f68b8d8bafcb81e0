import pytest
import torch

from depthloom.ops.inputs import image_cells
from depthloom.ops.snap import snap, surfaces
from depthloom.ops.windows import fill_holes, wide_mean, window_max, window_mean, window_min

SIZES = [(1, 1), (4, 32), (7, 17), (6, 45)]


@pytest.mark.parametrize("size", SIZES)
def test_fused_snap_matches_its_definition(size):
    torch.manual_seed(0)
    coarse, outputs = torch.randn(2, 1, 4, 6), 2 * torch.randn(2, 12, (size[0] + 1) // 2, (size[1] + 1) // 2)
    inputs = coarse, window_min(coarse, 1), window_max(coarse, 1), outputs, torch.rand_like(outputs[:, :1]), size
    torch.testing.assert_close(snap(*inputs), snap.__wrapped__(*inputs), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("size", SIZES)
def test_fused_cells_match_their_definition(size):
    image = torch.rand(2, 3, *size, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(image_cells(image), image_cells.__wrapped__(image))


def test_windows_match_pooling():
    maps = torch.randn(2, 1, 6, 9, generator=torch.Generator().manual_seed(0))
    padded = torch.nn.functional.pad(maps, (2,) * 4, mode="replicate")
    torch.testing.assert_close(window_mean(maps, 2), torch.nn.functional.avg_pool2d(padded, 5, 1))
    torch.testing.assert_close(window_min(maps, 2), -torch.nn.functional.max_pool2d(-padded, 5, 1))


@pytest.mark.parametrize("size", [*SIZES, (70, 100)])
def test_a_wide_mean_keeps_a_constant_up_to_the_border(size):
    torch.testing.assert_close(wide_mean(torch.full((2, 2, *size), 3.0)), torch.full((2, 2, *size), 3.0))


def test_a_plane_is_one_surface_up_to_the_border_and_a_step_there_is_two():
    plane = (torch.arange(12.0) + 2 * torch.arange(9.0)[:, None])[None, None]
    torch.testing.assert_close(surfaces(plane, whole_windows=True), (plane, plane))
    near, far = surfaces(1.0 * (torch.arange(12) > 0).expand_as(plane), whole_windows=True)
    assert (far - near)[..., :2].eq(1).all()


def test_holes_fill_from_their_own_surroundings():
    values = torch.cat((torch.full((1, 1, 21, 30), 2.0), torch.full((1, 1, 21, 30), 9.0)), 3)
    known = torch.ones_like(values)
    known[..., 8:12, 5:9] = known[..., 0, -3:] = 0
    torch.testing.assert_close(fill_holes(values * known, known), values, atol=0.05, rtol=0)
