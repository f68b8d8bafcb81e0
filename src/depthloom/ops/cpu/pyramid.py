"""The Numba twins of `ops/pyramid.py`."""

import numpy as np

from depthloom.ops.cpu.runtime import Arrays, empty, kernel, run_in_bands

_QUARTER = np.float32(0.25)


def finer_start_fused(
    g: np.ndarray, noise: np.ndarray, coarse_g: np.ndarray, u: np.ndarray, v: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    height, width = g.shape[2:]
    coarse = np.concatenate((coarse_g, u - coarse_g, v / 2), 1)
    framed = np.pad(coarse, ((0, 0), (0, 0), (1, 1), (1, 1)), "reflect", reflect_type="odd")
    fields = empty(len(g), 3, height, width)
    for frame in zip(g[:, 0], noise[:, 0], framed, fields, strict=True):
        run_in_bands(_start_rows, height, width, *frame)
    return fields[:, :1], fields[:, 1:]


@kernel
def _start_rows(start: int, stop: int, g: np.ndarray, noise: np.ndarray, framed: np.ndarray, field: np.ndarray) -> None:
    width = g.shape[1]
    between, doubled = np.empty(framed.shape[2], np.float32), np.empty((4, width + 1), np.float32)
    links, others = np.empty(width + 1, np.float32), np.empty(width, np.float32)
    for y in range(start, stop):
        for plane in range(4):
            near, far, line = framed[plane, y // 2 + 1], framed[plane, y // 2 + 2 * (y % 2)], doubled[plane]
            for x in range(len(between)):
                between[x] = near[x] + _QUARTER * (far[x] - near[x])
            left, middle, right = between[:-2], between[1:-1], between[2:]
            for x in range(len(middle)):
                line[2 * x] = middle[x] + _QUARTER * (left[x] - middle[x])
                line[2 * x + 1] = middle[x] + _QUARTER * (right[x] - middle[x])
        # Take the backward and forward differences of `g`. At the border only one exists, and it is used for both.
        data, top, bottom = g[y], max(y - 1, 0), min(y + 1, len(g) - 1)
        above, below = (top, y) if y else (y, bottom), (y, bottom) if bottom > y else (top, y)
        _subtract(links[1:], data[1:], data)
        links[0], links[width] = (links[1], links[width - 1]) if width > 1 else (np.float32(0), np.float32(0))
        _toward_gentler(field[1, y], links, links[1:], doubled[2], noise[y])
        _subtract(links, g[above[1]], g[above[0]])
        _subtract(others, g[below[1]], g[below[0]])
        _toward_gentler(field[2, y], links, others, doubled[3], noise[y])
        u, change = field[0, y], doubled[1]
        _toward_gentler(u, data, data, doubled[0], noise[y])
        for x in range(width):
            u[x] += change[x]


@kernel
def _subtract(out: np.ndarray, first: np.ndarray, second: np.ndarray) -> None:
    for x in range(len(first)):
        out[x] = first[x] - second[x]


@kernel
def _toward_gentler(
    out: np.ndarray, one: np.ndarray, other: np.ndarray, offered: np.ndarray, noise: np.ndarray
) -> None:
    for x in range(len(out)):
        first, second = one[x], other[x]
        own = first if abs(first) < abs(second) else second
        ratio = (offered[x] - own) / noise[x]
        out[x] = own + (offered[x] - own) / (np.float32(1) + ratio * ratio)


def bounded_tgv_fused(
    g: np.ndarray, u: np.ndarray, v: np.ndarray, bounds: np.ndarray, rates: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    height, width = g.shape[2:]
    fields = np.ascontiguousarray(np.concatenate((u, v), 1))
    for data, field, limits in zip(g, fields, map(np.ascontiguousarray, bounds), strict=True):
        # The dual variables of the differences along x and along y, with a 0 before the first pixel and after the last.
        # Not `np.zeros`: its pages would fault twice, since they are read before they are written.
        duals = tuple(np.full((3, height + axis, width + 1 - axis), 0, np.float32) for axis in (0, 1))
        for row in rates:
            run_in_bands(_ascend_duals, height, width, field, limits, row, duals)
            run_in_bands(_descend_primals, height, width, field, data[0], row, duals)
    return fields[:, :1], fields[:, 1:]


@kernel
def _ascend_duals(
    start: int, stop: int, field: np.ndarray, bounds: np.ndarray, rates: np.ndarray, duals: Arrays
) -> None:
    across, down = duals
    for y in range(start, stop):
        for plane in range(3):
            line, sigma = field[plane, y], rates[2 if plane else 1]
            slope = np.float32(0 if plane else 1)
            limit = bounds[2 if plane else 0, y]
            _ascend_row(across[plane, y, 1:-1], line[1:], line, field[1, y], slope, limit, rates[0], sigma)
            if y + 1 < field.shape[1]:
                limit = bounds[2 if plane else 1, y]
                _ascend_row(down[plane, y + 1], field[plane, y + 1], line, field[2, y], slope, limit, rates[0], sigma)


@kernel
def _ascend_row(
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
def _descend_primals(start: int, stop: int, field: np.ndarray, g: np.ndarray, rates: np.ndarray, duals: Arrays) -> None:
    across, down = duals
    tau_u, tau_v, pull = rates[3:]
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
