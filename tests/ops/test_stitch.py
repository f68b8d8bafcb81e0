import pytest
import torch

from depthloom.ops.outputs import spread_misfit, stitch


@pytest.mark.parametrize("size", [(1, 1), (2, 16), (7, 17), (130, 131)])
def test_the_fused_join_matches_its_definition(size):
    torch.manual_seed(0)
    estimate, log_depth = 0.01 * torch.randn(2, 3, 1, *size)
    kept = torch.rand(3, 1, *size) < 0.6
    torch.testing.assert_close(
        stitch(estimate, log_depth, kept), stitch.__wrapped__(estimate, log_depth, kept), atol=1e-6, rtol=0
    )


def test_a_pinhole_on_an_edge_takes_the_value_along_the_edge():
    log_depth = (torch.arange(7) > 2).float().expand(1, 1, 7, 7)
    kept = torch.ones(1, 1, 7, 7, dtype=torch.bool)
    kept[..., 3, 3] = False
    assert stitch(torch.full_like(log_depth, 0.5), log_depth * kept, kept)[0, 0, 3, 3] == pytest.approx(1, abs=0.01)


def test_only_pixels_beside_dense_measurements_move():
    estimate = torch.randn(1, 1, 9, 9, generator=torch.Generator().manual_seed(0))
    kept = torch.zeros(1, 1, 9, 9, dtype=torch.bool)
    kept[..., 0, 3:6] = kept[..., 6, 6] = True
    changed = stitch(estimate, torch.ones_like(estimate), kept) != estimate
    assert changed[0, 0].nonzero().tolist() == [[1, 4]]


def test_a_misfit_spreads_a_few_pixels_into_a_dense_frames_holes_and_not_between_sparse_points():
    estimate, kept = torch.zeros(2, 1, 12, 24), torch.zeros(2, 1, 12, 24, dtype=torch.bool)
    kept[0, ..., :12] = kept[1, ..., ::6] = True
    dense, sparse = spread_misfit(estimate, 0.02 * kept, kept)[:, 0]
    assert dense[:, :14].flatten().tolist() == pytest.approx([0.02] * 12 * 14, rel=0.03)
    assert (dense[:, 12:17].diff() < 0).all()
    assert not dense[:, 16:].any()
    assert not sparse.any()


def test_the_step_at_an_edge_is_not_spread():
    kept = (torch.arange(12) < 6).expand(1, 1, 8, 12)
    assert spread_misfit(torch.zeros(kept.shape), 2.0 * kept, kept).max() <= 0.05


@pytest.mark.parametrize("size", [(1, 1), (3, 20), (33, 18)])
def test_arrays_and_tensors_spread_alike(size):
    torch.manual_seed(0)
    maps = *(0.03 * torch.randn(2, 3, 1, *size)), torch.rand(3, 1, *size) < 0.6
    found = spread_misfit(*(each.numpy() for each in maps))
    torch.testing.assert_close(torch.from_numpy(found), spread_misfit(*maps), atol=1e-6, rtol=0)
