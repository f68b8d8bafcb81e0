"""Values that a depth camera writes where it has no depth, and that a network would believe."""

import numpy as np
import torch
from torch import Tensor

from depthloom.ops.levels import log_depth
from depthloom.ops.saturation import DENSE, FAR, NO_DEPTH, TOP_STEP, unsaturated

# Some cameras scatter their marks over the steps from this one up.
NEAR_TOP_STEP = 65200
# Fewer distinct values than this could be whole steps by chance.
FEWEST_STEPS = 8
SAMPLES = 2048


def without_top_step(depth: Tensor) -> Tensor:
    """B×1×H×W `depth`, with 0 for the top value of 16 bits in any unit, unless a frame holds nothing else."""
    frames = depth.cpu().numpy()
    tops = [_top_step(frame) for frame in frames]
    if not any(tops):
        return depth
    return torch.where(depth == depth.new_tensor(tops).view(-1, 1, 1, 1), 0, depth)


def saturated(depth: Tensor) -> Tensor | None:
    """The pixels of B×1×H×W `depth` at the end of a camera's range, or None if there are none."""
    frames = depth.cpu().numpy()
    suspects = [index for index, frame in enumerate(frames) if _reaches_far(frame)]
    if not suspects:
        return None
    marks = torch.zeros_like(depth, dtype=torch.bool)
    for index in suspects:
        given = log_depth(torch.from_numpy(frames[index : index + 1]))
        marks[index] = (given.measured & ~unsaturated(given))[0] | torch.from_numpy(_crowding_the_top(frames[index]))
    return marks if marks.any() else None


def _top_step(frame: np.ndarray) -> float:
    """The frame's greatest value if that is 65535 of its steps, or else 0."""
    top = float(frame.max())
    if np.isclose(top, NO_DEPTH, rtol=3e-7).any():
        return top if ((frame > 0) & (frame < top)).any() else 0
    if not _is_in_steps(_sample(frame), top / TOP_STEP) or not _is_in_steps(values := frame[frame > 0], top / TOP_STEP):
        return 0
    steps = np.flatnonzero(np.bincount(np.rint(values / top * TOP_STEP).astype(np.int32)))
    # A common factor shows coarser steps, such as 255 of them.
    return top if len(steps) >= FEWEST_STEPS and np.gcd.reduce(steps) == 1 else 0


def _reaches_far(frame: np.ndarray) -> bool:
    """A quick test that errs on the side of yes."""
    sample = _sample(frame)
    measured = sample[sample > 0]
    return len(measured) > 0.8 * DENSE * len(sample) and frame.max() / (FAR / 2) > np.exp(np.log(measured).mean())


def _crowding_the_top(frame: np.ndarray) -> np.ndarray:
    """Differing values just under the top of 16 bits, or of 65.535, that outnumber the rest of the upper half."""
    for step in (each / TOP_STEP for each in NO_DEPTH):
        if NEAR_TOP_STEP * step < frame.max() < TOP_STEP * step and _is_in_steps(_sample(frame), step):
            marks = frame > NEAR_TOP_STEP * step
            if np.ptp(frame[marks]) and 2 * marks.sum() > (frame > TOP_STEP * step / 2).sum() and frame[~marks].any():
                return marks
    return np.zeros(frame.shape, bool)


def _is_in_steps(values: np.ndarray, step: float) -> bool:
    """To the rounding of float32."""
    steps = values.astype(np.float64) / step
    return bool((np.abs(steps - steps.round()) <= 3e-7 * steps).all())


def _sample(frame: np.ndarray) -> np.ndarray:
    stride = round((frame.size / SAMPLES) ** 0.5) | 1
    return frame[..., ::stride, ::stride].ravel()
