"""Raw `.bin` scans. They have no header, so the float type and the values per point are inferred from the data."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from depthloom.errors import InputError
from depthloom.geometry.scan import Scan
from depthloom.io.point_fields import check_count, scan_of_table

_MAX_WIDTH = 8
_MIN_POINTS = 100  # a file with fewer points is too short to infer a layout from; it must be KITTI's or nuScenes'
_LAGS = np.arange(1, 25)
_HEAD_BYTES = 2**22  # the layout is inferred from this many bytes at the start of the file


def bin_record(files: Iterable[Path]) -> np.dtype | None:
    """The dtype of one point, inferred from the largest `.bin` among `files`, or None if it cannot be inferred."""
    scans = [path for path in files if path.suffix.lower() == ".bin" and path.is_file()]
    largest = max(scans, key=lambda path: path.stat().st_size, default=None)
    return None if largest is None else _record_of(largest)


def read_bin(path: Path, record: np.dtype | None) -> Scan:
    size = path.stat().st_size
    if record is not None and size % record.itemsize == 0:
        check_count(size // record.itemsize, path)
        table = np.fromfile(path, record)
        # A file with another layout may have a fitting size by chance, so check that its period is `width` values.
        width = table.shape[1]
        if len(table) < _MIN_POINTS or _lag_distances(table.ravel(), 500)[width - 2 : width + 1].argmin() == 1:
            return scan_of_table(table)
    if (inferred := _record_of(path)) is None or (record is not None and size // inferred.itemsize < _MIN_POINTS):
        raise InputError(
            f"{path} is truncated, or holds neither KITTI's float32 x, y, z, reflectance nor other records of 3 to "
            f"{_MAX_WIDTH} floats that its values make plain. Copy it again, or save the points as an N×3 .npy."
        )
    check_count(size // inferred.itemsize, path)
    return scan_of_table(np.fromfile(path, inferred))


def _record_of(path: Path) -> np.dtype | None:
    size = path.stat().st_size
    values = np.fromfile(path, "<f4", min(size, _HEAD_BYTES) // 4)
    with np.errstate(all="ignore"):
        if size % 8 == 0 and _are_doubles(values):
            values = values.view("<f8")
        count = size // values.itemsize
        width = _width(values) if count >= 3 * _MIN_POINTS else None
        if count < (width or 5) * _MIN_POINTS:
            width = _standard_width(values, path) if values.itemsize == 4 else None
        if width is None or size % (width * values.itemsize):
            return None
        rows = values[: len(values) // width * width].reshape(-1, width)
        # Reject integer data, which look tiny or huge as floats, and a first column that never falls (a timestamp).
        sizes, steps = abs(rows[_sample(len(rows), 8000), :3]), np.diff(rows[:, 0])
        is_extreme = (((sizes > 1e9) & (sizes < 3e38)) | ((sizes > 0) & (sizes < 1e-30))).mean(axis=0).max() > 0.12
        is_counter = width > 3 and len(rows) >= _MIN_POINTS and (steps >= 0).all() and steps.any()
    return None if is_extreme or is_counter else np.dtype((values.dtype, (width,)))


def _are_doubles(values: np.ndarray) -> bool:
    """Whether float32 `values` are really float64. A float64's low 4 bytes read as 0, ±2 or an extreme number."""
    low, high = abs(values.reshape(-1, 2)[_sample(len(values) // 2, 8000)]).T
    low = low[np.isfinite(high) & ((low != 0) | (high != 0))]
    return len(low) >= 10 and bool(((low > 1e-4) & (low < 1e5) & (low != 2)).mean() < 0.2)


def _width(values: np.ndarray) -> int | None:
    """The number of values per point: the period at which `values` repeat, as each x resembles the next point's x."""
    distances = _lag_distances(values, 4000)
    for width in range(3, _MAX_WIDTH + 1):
        is_period = distances[_LAGS % width == 0].max() < distances[_LAGS % width != 0].min()
        if is_period and _rows_are_alike(values[: len(values) // width * width].reshape(-1, width)):
            return width
    return None


def _rows_are_alike(rows: np.ndarray) -> bool:
    """False if every 2nd, 3rd or 4th row differs statistically from the rest: then a point spans several `rows`."""
    indices = _sample(len(rows), 12_000)
    indices = indices[np.nan_to_num(rows[indices, :3]).any(axis=1)]  # skip all-zero rows (beams with no return)
    starts = rows[indices, :2]
    kinds = np.hstack([starts < 0, abs(starts) <= 1, starts == starts.round()])
    for step in (2, 3, 4):
        parts = [kinds[indices % step == first] for first in range(step)]
        fewest = min(map(len, parts))
        if not fewest or np.ptp([part.mean(axis=0) for part in parts], axis=0).max() > 0.3 + fewest**-0.5:
            return False
    return True


def _lag_distances(values: np.ndarray, samples: int) -> np.ndarray:
    """For each lag in `_LAGS`, how much values that far apart differ on average, in quantile and in being integers."""
    starts = _sample(len(values) - len(_LAGS), samples)
    with np.errstate(all="ignore"):
        runs = np.nan_to_num(values[starts[:, None] + np.r_[0, _LAGS]].astype(np.float64)).clip(-1e30, 1e30)
    ranks, is_whole = np.searchsorted(np.quantile(runs[:, 0], np.arange(1, 16) / 16), runs), runs == runs.round()
    return (abs(ranks[:, 1:] - ranks[:, :1]) + 4 * (is_whole[:, 1:] != is_whole[:, :1])).mean(axis=0)


def _sample(count: int, most: int) -> np.ndarray:
    """At most `most` indices below `count`. They are random, since a fixed stride could always hit the same column."""
    return np.arange(count) if count <= most else np.random.default_rng(0).integers(count, size=most)


def _standard_width(values: np.ndarray, path: Path) -> int | None:
    """Values per point in a short file: 5 if each 5th is a ring index (nuScenes), 4 if each 4th is a reflectance."""
    rings, reflectances = values[4::5], np.nan_to_num(values[3::4])
    has_rings = np.isin(rings, range(256)).all() and ((values % 1).any() or len(values) % 4)
    if len(values) % 5 == 0 and (has_rings or path.name.lower().endswith(".pcd.bin")):
        return 5
    fits_other_width = any(len(values) % other == 0 for other in (3, 5, 7))
    is_plain = not fits_other_width or (reflectances <= 1).all() or not (reflectances % 1).any()
    return 4 if len(values) and is_plain and (reflectances >= 0).all() else None
