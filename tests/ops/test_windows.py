import pytest
import torch

from depthloom.ops.windows import slopes, unevenness, wide_mean


@pytest.mark.parametrize("size", [(1, 5), (2, 2), (7, 9)])
def test_a_plane_is_even_and_has_one_slope_up_to_its_border(size):
    plane = (3 + 0.5 * torch.arange(size[1]) - 0.25 * torch.arange(size[0])[:, None])[None, None]
    across, down = slopes(plane, one_sided=True)
    torch.testing.assert_close(unevenness(plane), torch.zeros_like(plane))
    torch.testing.assert_close(across, torch.full_like(plane, 0.5))
    torch.testing.assert_close(down, torch.full_like(plane, -0.25 * (size[0] > 1)))


def test_a_wide_mean_keeps_a_level_and_does_not_reach_across_the_frame():
    maps = torch.ones(1, 1, 37, 150)
    maps[..., -10:] = 1000
    mean = wide_mean(maps)
    torch.testing.assert_close(mean[..., :75], maps[..., :75])
    assert (mean[..., -14] > 2).all()
