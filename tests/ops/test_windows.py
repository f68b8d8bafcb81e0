from functools import partial

import pytest
import torch

from depthloom.ops import arrays, pyramid, windows
from depthloom.ops.inputs import pooled_points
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


@pytest.mark.parametrize("size", [(1, 1), (2, 9), (7, 17), (40, 45)], ids=str)
@pytest.mark.parametrize(
    "operation",
    [
        *(partial(window, radius=2) for window in (windows.window_mean, windows.window_max, windows.window_min)),
        *(partial(arrays.resized, size=(23, 50), mode=mode) for mode in ("bilinear", "bicubic", "nearest")),
        *(partial(arrays.pooled, side=side) for side in (2, 4)),
        partial(windows.zero_padded_mean, radius=1, stride=2),
        arrays.shuffled,
        windows.wide_mean,
        windows.unevenness,
        pyramid.half_size,
        pyramid.gentler_slopes,
        lambda x: windows.fill_holes(x[:, :1] * (x[:, 1:2] > 0.8), arrays.cast(x[:, 1:2] > 0.8, x)),
    ],
)
def test_arrays_and_tensors_give_the_same(operation, size):
    maps = torch.rand(2, 4, *size, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(torch.from_numpy(operation(maps.numpy())), operation(maps), atol=2e-5, rtol=0)


@pytest.mark.parametrize("size", [(1, 1), (2, 9), (7, 16)], ids=str)
def test_pooled_points_match_their_definition(size):
    values = torch.randn(2, 1, *size, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(pooled_points(values, values > 0.3), pooled_points.__wrapped__(values, values > 0.3))
