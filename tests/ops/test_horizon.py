import pytest
import torch

from depthloom.ops.outputs import with_sky


@pytest.mark.parametrize("size", [(1, 1), (5, 3), (9, 37)])
@pytest.mark.parametrize("share", [0, 0.2])
def test_the_fused_twin_is_the_plain_one(size, share):
    torch.manual_seed(0)
    depth, uncertainty = 1 + 9 * torch.rand(2, 3, 1, *size)
    image = torch.rand(3, 3, *size) * torch.tensor([1, 0, 1]).view(3, 1, 1, 1)
    inputs = depth, uncertainty, 3 * torch.randn_like(depth), torch.rand_like(depth) < share, image
    torch.testing.assert_close(with_sky(*inputs), with_sky.__wrapped__(*inputs))


@pytest.mark.parametrize(("farthest_guess", "horizon"), [(12, 15), (40, 40)])
def test_sky_lies_behind_all_else_but_never_on_a_measurement_or_without_a_picture(farthest_guess, horizon):
    depth, logits = (torch.tensor(row).view(1, 1, 1, 4) for row in ([2.0, 10, farthest_guess, 99], [4.0, 4, -4, 4]))
    kept, image = depth == 10, torch.ones(1, 3, 1, 4)
    far, uncertainty, sky = (each.flatten().tolist() for each in with_sky(depth, depth / 10, logits, kept, image))
    assert far == [horizon, 10, farthest_guess, horizon]
    assert (uncertainty[0], uncertainty[1], sky[1]) == (horizon, 1, 0)
    blind, _, none = with_sky(depth, depth / 10, logits, kept, 0 * image)
    assert torch.equal(blind, depth) and not none.any()


def test_nothing_below_the_lowest_measurement_is_sky():
    depth, kept = torch.ones(1, 1, 6, 4), torch.zeros(1, 1, 6, 4, dtype=torch.bool)
    kept[..., 3, 0] = True
    sky = with_sky(depth, depth, 4 * depth, kept, torch.ones(1, 3, 6, 4))[2]
    assert (sky[0, 0, :, 1] > 0.5).tolist() == [True] * 4 + [False] * 2
