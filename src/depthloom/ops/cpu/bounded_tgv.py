"""The fused steps of bounded TGV."""

import numpy as np
import torch
from torch import Tensor

from depthloom.ops.cpu.runtime import as_array, kernel, run_in_bands


def bounded_tgv_fused(g: Tensor, u: Tensor, v: Tensor, bounds: Tensor, rates: Tensor) -> tuple[Tensor, Tensor]:
    """`bounded_tgv_plain`, without gradients."""
    height, width = g.shape[2:]
    fields = np.ascontiguousarray(np.concatenate((u.detach().numpy(), v.detach().numpy()), 1))
    for data, field, limits in zip(as_array(g), fields, as_array(bounds), strict=True):
        # Each has a link of 0 before the first pixel and after the last.
        across, down = np.zeros((3, height, width + 1), np.float32), np.zeros((3, height + 1, width), np.float32)
        for row in as_array(rates):
            run_in_bands(_raise_duals, height, width, field, limits, row, across, down)
            run_in_bands(_lower_field, height, width, field, data[0], row, across, down)
    solved = torch.from_numpy(fields)
    return solved[:, :1], solved[:, 1:]


@kernel
def _raise_duals(
    start: int,
    stop: int,
    field: np.ndarray,
    bounds: np.ndarray,
    rates: np.ndarray,
    across: np.ndarray,
    down: np.ndarray,
) -> None:
    for y in range(start, stop):
        for plane in range(3):
            line, sigma = field[plane, y], rates[2 if plane else 1]
            slope = np.float32(0 if plane else 1)
            limit = bounds[2 if plane else 0, y]
            _raise(across[plane, y, 1:-1], line[1:], line, field[1, y], slope, limit, rates[0], sigma)
            if y + 1 < field.shape[1]:
                limit = bounds[2 if plane else 1, y]
                _raise(down[plane, y + 1], field[plane, y + 1], line, field[2, y], slope, limit, rates[0], sigma)


@kernel
def _raise(
    dual: np.ndarray,
    ahead: np.ndarray,
    here: np.ndarray,
    slopes: np.ndarray,
    slope_share: np.float32,
    limit: np.ndarray,
    keep: np.float32,
    sigma: np.float32,
) -> None:
    for x in range(len(dual)):
        raised = keep * dual[x] + sigma * (ahead[x] - here[x] - slope_share * slopes[x])
        dual[x] = min(max(raised, -limit[x]), limit[x])


@kernel
def _lower_field(
    start: int, stop: int, field: np.ndarray, g: np.ndarray, rates: np.ndarray, across: np.ndarray, down: np.ndarray
) -> None:
    tau_u, tau_v, pull = rates[3], rates[4], rates[5]
    for y in range(start, stop):
        line, data = field[0, y], g[y]
        left, right, above, below = across[0, y], across[0, y, 1:], down[0, y], down[0, y + 1]
        for x in range(len(line)):
            line[x] += tau_u * (right[x] - left[x] + below[x] - above[x]) + pull * (data[x] - line[x])
        for plane in (1, 2):
            line, pushed = field[plane, y], across[0, y, 1:] if plane == 1 else down[0, y + 1]
            left, right, above, below = across[plane, y], across[plane, y, 1:], down[plane, y], down[plane, y + 1]
            for x in range(len(line)):
                line[x] += tau_v * (right[x] - left[x] + below[x] - above[x] + pushed[x])
