"""Non-local spatial propagation (NLSPN): d ← (1 − Σaₖ) · d + Σ aₖ · bilinear(d, pixel + offsetₖ)."""

from typing import Any, Literal

from depthloom.ops.arrays import Array, functional, torch
from depthloom.ops.dispatch import MAP, twinned

Padding = Literal["zeros", "border"]
# How many pixels outside the map a sample position is clamped to. Zero padding reads 0 from one pixel outside onwards.
OVERHANG = {"zeros": 1, "border": 0}

NEIGHBOURS = 8


@twinned(values=MAP, offsets="B×K×2×H×W", gradients=("values",), gpu=True)
def sample(values: Array, offsets: Array, padding: Padding) -> Array:
    """Read `values` (B×1×H×W) at each pixel's neighbours. `offsets` is B×K×2×H×W, (x, y) in pixels. Returns B×K×H×W."""
    return _read(values, _grid(offsets), padding)


@twinned(
    depth=MAP,
    offsets="B×K×2×H×W",
    affinity="B×K×H×W",
    measured=MAP,
    gradients=("depth", "offsets", "affinity"),
    gpu=True,
)
def propagate(
    depth: Array, offsets: Array, affinity: Array, steps: int, padding: Padding, measured: Array | None = None
) -> Array:
    """Run `steps` steps. `depth` is B×1×H×W, `offsets` B×K×2×H×W and `affinity` B×K×H×W, all float32 or float64.

    The positive pixels of `measured` (B×1×H×W) overwrite `depth` before each step.
    """
    grid = _grid(offsets)
    centre = 1 - affinity.sum(1, keepdim=True)
    for _ in range(steps):
        if measured is not None:
            depth = torch.where(measured > 0, measured, depth)
        depth = centre * depth + (affinity * _read(depth, grid, padding)).sum(1, keepdim=True)
    return depth


def _grid(offsets: Array) -> Array:
    height, width = offsets.shape[-2:]
    x = torch.arange(width, device=offsets.device) + offsets[:, :, 0]
    y = torch.arange(height, device=offsets.device)[:, None] + offsets[:, :, 1]
    # Stack and then permute, because ONNX runtimes are slow to concatenate along the last axis.
    return torch.stack(((2 * x + 1) / width - 1, (2 * y + 1) / height - 1), 2).permute(0, 1, 3, 4, 2).contiguous()


def _read(values: Array, grid: Array, padding: Padding) -> Array:
    read = functional.grid_sample(values, grid.flatten(1, 2), padding_mode=padding, align_corners=False)
    return read.view(grid.shape[:-1])


def ring(device: Any) -> Array:
    """The 8 neighbours' (x, y) offsets as 1×8×2×1×1, built on `device` as a CUDA graph cannot copy from the host."""
    steps = torch.arange(-1, 2, device=device)
    square = torch.stack((steps.repeat(3), steps[:, None].expand(3, 3).flatten()), 1)
    return torch.cat((square[:4], square[5:])).view(1, NEIGHBOURS, 2, 1, 1)


@twinned(guide=f"B×{3 * NEIGHBOURS}×H×W", confidence=MAP, reach=MAP)
def neighbourhood(
    guide: Array, confidence: Array, reach: Array | None, temperature: float, gamma: Array, padding: Padding
) -> tuple[Array, Array]:
    """Offsets (B×8×2×H×W), and affinities a = tanh(raw / temperature) / γ · confidence, scaled to Σ|a| ≤ 1."""
    offsets = guide[:, : 2 * NEIGHBOURS].unflatten(1, (NEIGHBOURS, 2)) + ring(guide.device)
    if reach is not None:
        offsets = offsets * reach[:, None]
    affinity = torch.tanh(guide[:, 2 * NEIGHBOURS :] / temperature) / gamma
    affinity = affinity * sample(confidence, offsets.detach(), padding)
    return offsets, affinity / (affinity.abs().sum(1, keepdim=True) + 1e-4).clamp(min=1)


def nlspn(
    depth: Array,
    guide: Array,
    confidence: Array,
    measured: Array | None = None,
    reach: Array | None = None,
    *,
    steps: int,
    padding: Padding,
    temperature: float,
    gamma: Array,
) -> Array:
    """Refine `depth`. `guide` (B×24×H×W) has (x, y) offsets for the 8 neighbours of a pixel, then 8 raw affinities.

    The other maps are B×1×H×W. `reach` scales the offsets. Positive `measured` pixels reset depth at each step.
    """
    offsets, affinity = neighbourhood(guide, confidence, reach, temperature, gamma, padding)
    return propagate(depth, offsets, affinity, steps, padding, measured)
