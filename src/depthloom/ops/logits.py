"""From a head's logits on cells to logits on pixels, and to chances."""

from torch import Tensor
from torch.nn import functional

from depthloom.ops.dispatch import needs_gradient, require_shape, suits_numba


def pixel_logits_plain(head: Tensor, size: tuple[int, int], prior: float) -> Tensor:
    """From B×4×h×w, a channel for each pixel of a cell, to B×1 at `size`. A head of 0 gives the logit `prior`."""
    return 2 * functional.pixel_shuffle(head, 2)[..., : size[0], : size[1]] + prior


def pixel_logits(head: Tensor, size: tuple[int, int], prior: float) -> Tensor:
    """`pixel_logits_plain`, by the fastest route that suits the input."""
    if suits_numba(head) and not needs_gradient(head):
        from depthloom.ops.cpu.logits import pixel_logits_fused

        require_shape((len(head), 4, (size[0] + 1) // 2, (size[1] + 1) // 2), head=head)
        return pixel_logits_fused(head, size, prior)
    return pixel_logits_plain(head, size, prior)


def chance(logits: Tensor) -> Tensor:
    """The sigmoid, by the fastest route that suits the input."""
    if suits_numba(logits) and not needs_gradient(logits):
        from depthloom.ops.cpu.logits import chance_fused

        return chance_fused(logits)
    return logits.sigmoid()
