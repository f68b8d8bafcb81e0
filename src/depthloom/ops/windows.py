"""Statistics over square windows of B×C×H×W maps, with the border repeated, and hole filling built on them."""

from collections.abc import Callable, Sequence

import numpy as np

from depthloom.ops.arrays import (
    Array,
    by_plane,
    cv2,
    enlarged,
    functional,
    is_traced,
    joined,
    may_branch,
    namespace,
    padded,
    pooled,
    resized,
    torch,
)

# In an exported model, holes up to 2 to this power pixels wide are filled from their surroundings.
TRACED_LEVELS = 11


def window_mean(maps: Array, radius: int) -> Array:
    if isinstance(maps, np.ndarray):
        return _filtered_mean(maps, radius, cv2.BORDER_REPLICATE)
    return _reduce(maps, radius, torch.add) / (2 * radius + 1) ** 2


def window_max(maps: Array, radius: int) -> Array:
    return _morphed(maps, radius, cv2.dilate) if isinstance(maps, np.ndarray) else _reduce(maps, radius, torch.maximum)


def window_min(maps: Array, radius: int) -> Array:
    return _morphed(maps, radius, cv2.erode) if isinstance(maps, np.ndarray) else _reduce(maps, radius, torch.minimum)


def zero_padded_mean(maps: Array, radius: int, stride: int = 1) -> Array:
    """The mean of the window around every `stride`th pixel, with zeros beyond the border."""
    if isinstance(maps, np.ndarray):
        return _filtered_mean(maps, radius, cv2.BORDER_CONSTANT)[..., ::stride, ::stride]
    return functional.avg_pool2d(padded(maps, (radius,) * 4), 2 * radius + 1, stride)


def filtered(maps: Array, taps: Sequence[float]) -> Array:
    """Weigh the neighbours in B×1×H×W `maps` by `taps` along each axis, with zeros beyond the border."""
    if isinstance(maps, np.ndarray):
        return _separable(maps, taps, cv2.BORDER_CONSTANT)
    reach = len(taps) // 2
    for axis in (2, 3):  # by shifts, since autocast would round a convolution's input
        framed = padded(maps, (0, 0, reach, reach) if axis == 2 else (reach, reach, 0, 0))
        maps = sum(tap * framed.narrow(axis, shift, maps.shape[axis]) for shift, tap in enumerate(taps))
    return maps


def wide_mean(maps: Array) -> Array:
    """A smooth local mean over about 40×40 pixels. Near the border, only pixels inside the map count."""
    count, height, width = maps.shape[1:]
    blocks = pooled(padded(joined(maps, namespace(maps).ones_like(maps[:, :1])), (0, 7, 0, 7)), 8)
    sums = zero_padded_mean(blocks[..., : (height + 7) // 8, : (width + 7) // 8], 2)
    return enlarged(sums[:, :count] / sums[:, count:], 8, (height, width))


def part(maps: Array, axis: int, start: int | None, stop: int | None) -> Array:
    """A slice of the rows (`axis` 2) or of the columns (3)."""
    return maps[:, :, start:stop] if axis == 2 else maps[..., start:stop]


def extended(maps: Array, *axes: int) -> Array:
    """Pad both ends of each axis (2 for rows, 3 for columns) by one pixel, extrapolating linearly."""
    if isinstance(maps, np.ndarray):
        return np.pad(maps, [(int(axis in axes),) * 2 for axis in range(4)], "reflect", reflect_type="odd")
    for axis in axes:
        framed = padded(maps, (0, 0, 1, 1) if axis == 2 else (1, 1, 0, 0), repeat=True)
        first, last = (
            2 * framed.narrow(axis, edge, 1) - framed.narrow(axis, inner, 1) for edge, inner in ((0, 2), (-1, -3))
        )
        maps = torch.cat((first, maps, last), axis)
    return maps


def unevenness(maps: Array) -> Array:
    """Each pixel's departure from the mean of its 3×3 window. On a plane it is 0, at the border too."""
    return maps - window_mean(extended(maps, 2, 3), 1)[..., 1:-1, 1:-1]


def slopes(maps: Array, one_sided: bool = False) -> tuple[Array, Array]:
    """Central differences along x and along y. At the border they are halved, unless `one_sided`."""
    framed = extended(maps, 2, 3) if one_sided else padded(maps, (1, 1, 1, 1), repeat=True)
    return (framed[..., 1:-1, 2:] - framed[..., 1:-1, :-2]) / 2, (framed[..., 2:, 1:-1] - framed[..., :-2, 1:-1]) / 2


def fill_holes(values: Array, known: Array) -> Array:
    """Push-pull: each hole takes the mean of the nearest known values. `known` is 1 or 0; `values` is 0 in holes."""
    if may_branch(known) and known.all():
        return values
    pyramid = [joined(values, known)]
    for _ in range(TRACED_LEVELS if is_traced() else max(values.shape[-2:]).bit_length()):
        pyramid.append(zero_padded_mean(pyramid[-1], 1, stride=2))
    filled = values.sum((2, 3), keepdims=True) / known.sum((2, 3), keepdims=True).clip(min=1)
    for level in reversed(pyramid):
        total, weight = level[:, :1], level[:, 1:]  # a level has its own mean where a quarter of a window is known
        filled = (1 - 4 * weight).clip(min=0) * resized(filled, level.shape[2:]) + total / weight.clip(min=0.25)
    return namespace(values).where(known > 0, values, filled)


def _filtered_mean(maps: np.ndarray, radius: int, border: int) -> np.ndarray:
    """A box filter would keep running sums, whose rounding leaves a trace where the window holds only zeros."""
    return _separable(maps, [1 / (2 * radius + 1)] * (2 * radius + 1), border)


def _separable(maps: np.ndarray, taps: Sequence[float], border: int) -> np.ndarray:
    row = np.array(taps, maps.dtype)
    return by_plane(lambda x, out: cv2.sepFilter2D(x, -1, row, row, out, borderType=border), maps, maps.shape[2:])


def _morphed(maps: np.ndarray, radius: int, extreme: Callable[..., np.ndarray]) -> np.ndarray:
    window = np.ones((2 * radius + 1,) * 2, np.uint8)
    return by_plane(lambda plane, out: extreme(plane, window, out), maps, maps.shape[2:])


def _reduce(maps: Array, radius: int, combine: Callable[[Array, Array], Array]) -> Array:
    height, width = maps.shape[-2:]
    framed = padded(maps, (radius,) * 4, repeat=True)
    rows = framed[..., :height, :]
    for shift in range(1, 2 * radius + 1):
        rows = combine(rows, framed[..., shift : shift + height, :])
    result = rows[..., :width]
    for shift in range(1, 2 * radius + 1):
        result = combine(result, rows[..., shift : shift + width])
    return result
