"""Which measurements to believe: those that the network does not dispute, and those that their neighbours bear out."""

from torch import Tensor
from torch.nn import functional

from depthloom.ops.dispatch import needs_gradient, require_shape, suits_numba
from depthloom.ops.levels import Levels
from depthloom.ops.prefill import squash

# A measurement this close to the estimate is never rejected.
TOLERANCE = 0.03
MISFIT_GAIN, MISFIT_UNIT = 3.0, 0.02


def with_misfit_plain(doubt: Tensor, estimate: Tensor, level: Tensor) -> Tensor:
    """The logit that a measurement is wrong, raised by how far its `level` lies from the `estimate`."""
    return doubt + MISFIT_GAIN * squash((estimate.detach() - level).abs(), MISFIT_UNIT)


def with_misfit(doubt: Tensor, estimate: Tensor, level: Tensor) -> Tensor:
    """`with_misfit_plain`, by the fastest route that suits the inputs."""
    if suits_numba(doubt, estimate, level) and not needs_gradient(doubt, level):
        from depthloom.ops.cpu.agreement import with_misfit_fused

        require_shape(doubt.shape, estimate=estimate, level=level)
        return with_misfit_fused(doubt, estimate, level, MISFIT_GAIN, MISFIT_UNIT)
    return with_misfit_plain(doubt, estimate, level)


def judge_plain(given: Levels, usable: Tensor, estimate: Tensor, doubt: Tensor) -> tuple[Tensor, Tensor]:
    """The measurements that are kept, all of them `usable`, and those that are rejected. All are B×1×H×W."""
    disputed = (doubt > 0) & ((estimate - given.level).abs() > TOLERANCE)
    kept = usable & (~disputed | corroborated(given.level, given.measured, TOLERANCE))
    return kept, given.measured & ~kept


def judge(given: Levels, usable: Tensor, estimate: Tensor, doubt: Tensor) -> tuple[Tensor, Tensor]:
    """`judge_plain`, by the fastest route that suits the inputs."""
    if suits_numba(given.level, estimate, doubt):
        from depthloom.ops.cpu.agreement import judge_fused

        require_shape(given.level.shape, usable=usable, estimate=estimate, doubt=doubt)
        return judge_fused(given.level, given.measured, usable, estimate, doubt, TOLERANCE)
    return judge_plain(given, usable, estimate, doubt)


def corroborated(level: Tensor, measured: Tensor, tolerance: float) -> Tensor:
    """Pixels in some 2×2 block that is `measured` throughout, and whose sides each rise by at most `tolerance`.

    Such a block is a piece of a surface. At the rim of a tall step, a network's smoothed estimate would dispute it.
    """
    level = functional.pad(level, (1, 1, 1, 1))
    measured = functional.pad(measured, (1, 1, 1, 1))
    across = measured[..., 1:] & measured[..., :-1] & ((level[..., 1:] - level[..., :-1]).abs() <= tolerance)
    down = (level[..., 1:, :] - level[..., :-1, :]).abs() <= tolerance
    blocks = across[..., 1:, :] & across[..., :-1, :] & down[..., 1:] & down[..., :-1]
    rows = blocks[..., 1:] | blocks[..., :-1]
    return rows[..., 1:, :] | rows[..., :-1, :]
