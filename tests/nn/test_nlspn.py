import pytest
import torch
from torch.nn import functional
from torch.testing import assert_close

from depthloom.nn.nlspn import Nlspn
from depthloom.ops.propagate import ring


@pytest.fixture
def depth():
    torch.manual_seed(0)
    return 1 + torch.rand(1, 1, 9, 11)


@pytest.fixture
def saturated():
    """No offsets and the largest affinities: 8 × 1/4 is over 1, so each is normalised to 1/8."""
    return torch.cat((torch.zeros(1, 16, 9, 11), torch.full((1, 8, 9, 11), 50.0)), 1)


def test_a_zero_guide_or_zero_confidence_changes_nothing(depth, saturated):
    nlspn = Nlspn(6, "zeros", 1)
    assert torch.equal(nlspn(depth, 0 * saturated, torch.ones_like(depth)), depth)
    assert torch.equal(nlspn(depth, saturated, torch.zeros_like(depth)), depth)


@pytest.mark.parametrize("reach", [1, 2])
def test_saturated_affinities_average_the_ring(depth, saturated, reach):
    mean = torch.full((1, 1, 3, 3), 1 / 8)
    mean[..., 1, 1] = 0
    result = Nlspn(1, "border", 1)(depth, saturated, torch.ones_like(depth), reach=torch.full_like(depth, reach))
    expected = functional.conv2d(functional.pad(depth, [reach] * 4, mode="replicate"), mean, dilation=reach)
    assert_close(result, expected, atol=1e-4, rtol=0)


def test_a_pixel_without_confidence_does_not_spread(depth, saturated):
    confidence, spoiled = torch.ones_like(depth), depth.clone()
    confidence[..., 4, 5], spoiled[..., 4, 5] = 0, 1000
    nlspn = Nlspn(6, "border", 1)
    change = nlspn(spoiled, saturated, confidence) - nlspn(depth, saturated, confidence)
    assert not (change * confidence).any()


def test_the_ring_is_in_reading_order():
    expected = [[x, y] for y in (-1, 0, 1) for x in (-1, 0, 1) if x or y]
    assert ring(torch.device("cpu")).view(8, 2).tolist() == expected
