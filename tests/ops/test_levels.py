import pytest
import torch
from torch.testing import assert_close

from depthloom.ops.agreement import with_misfit
from depthloom.ops.arrays import sigmoid
from depthloom.ops.inputs import restore, to_log_depth
from depthloom.ops.subpixel import pixel_logits

pytestmark = pytest.mark.parametrize("size", [(1, 1), (1, 40), (9, 2), (23, 37)])


@pytest.fixture
def depth(size):
    torch.manual_seed(0)
    values = (2 + 0.1 * torch.rand(3, 1, *size)) * torch.tensor([1, 1e-30, 1e30]).view(3, 1, 1, 1)
    unmeasured = torch.tensor([0, -1, torch.nan, torch.inf])[torch.randint(4, values.shape)]
    return torch.where(torch.rand_like(values) < 0.8, values, unmeasured)


def test_log_depth_matches_its_definition_and_has_no_mean(depth):
    found = to_log_depth(depth)
    assert_close(found, to_log_depth.__wrapped__(depth), atol=1e-6, rtol=1e-6)
    assert_close(found.log_depth.mean((1, 2, 3)), torch.zeros(3), atol=1e-6, rtol=0)


def test_log_depth_survives_an_empty_frame_and_any_spread(depth):
    depth[0], depth[1, ..., 0, 0] = 0, 1e30
    assert_close(to_log_depth(depth).log_depth, to_log_depth.__wrapped__(depth).log_depth, atol=1e-4, rtol=0)


def test_restoring_matches_its_definition_and_returns_kept_pixels_exactly(depth):
    given, (log_depth, error) = to_log_depth(depth), torch.rand(2, *depth.shape)
    kept = given.measured & (torch.rand_like(depth) < 0.5)
    found = restore(given, kept, log_depth, error / 20)
    assert_close(found, restore.__wrapped__(given, kept, log_depth, error / 20), atol=1e-44, rtol=2e-6)
    assert torch.equal(found[0][kept], depth[kept])


def test_the_misfit_matches_its_definition(depth):
    given, (estimate, outlier_logit) = to_log_depth(depth), 0.1 * torch.randn(2, *depth.shape)
    assert_close(
        with_misfit(outlier_logit, estimate, given.log_depth),
        with_misfit.__wrapped__(outlier_logit, estimate, given.log_depth),
    )


def test_logits_match_their_definitions(size):
    torch.manual_seed(0)
    head = 30 * torch.randn(2, 4, (size[0] + 1) // 2, (size[1] + 1) // 2)
    assert_close(torch.from_numpy(pixel_logits(head.numpy(), size, -3)), pixel_logits(head, size, -3))
    assert_close(torch.from_numpy(sigmoid(head.numpy())), head.sigmoid())
