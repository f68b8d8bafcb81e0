"""Raw `.bin` scans. With no header, the type and the number of values a point must show in the values."""

from pathlib import Path

import numpy as np

from depthloom.errors import InputError
from depthloom.geometry.scan import Scan
from depthloom.io.point_fields import scan_of_table

_WIDEST = 8
_LONGEST_PERIOD = 40
_SAMPLE = 16_000
_FEW = 100  # points: fewer show no layout but KITTI's or nuScenes'
_OCTILES = np.arange(1, 8) / 8


def read_scan(path: Path) -> Scan:
    content = path.read_bytes()
    if len(content) % 4 == 0:
        with np.errstate(all="ignore"):
            values = np.frombuffer(content, "<f8" if _are_doubles(content) else "<f4")
            width = _width(values, path.name.lower().endswith(".pcd.bin"))
            if width and _are_coordinates((table := values.reshape(-1, width))[:, :3]):
                return scan_of_table(table)
    raise InputError(
        f"{path} is truncated, or holds neither KITTI's float32 x, y, z, reflectance nor other records of 3 to "
        f"{_WIDEST} floats that its values make plain. Copy it again, or save the points as an N×3 .npy."
    )


def _are_doubles(content: bytes) -> bool:
    """As float32, the low half of a double is 0, ±2 or noise: seldom a number of ordinary size."""
    if len(content) % 8 or len(content) < 80:
        return False
    pairs = np.frombuffer(content, "<f4").reshape(-1, 2)
    low, high = abs(pairs[_sample(len(pairs))]).T
    low = low[np.isfinite(high) & ((low != 0) | (high != 0))]
    return len(low) > 0 and bool(((low > 1e-4) & (low < 1e5) & (low != 2)).mean() < 0.2)


def _width(values: np.ndarray, is_named_nuscenes: bool) -> int | None:
    period = _period(values) if len(values) >= _LONGEST_PERIOD else 1  # fewer values show one by chance
    published = [width for width in (5, 4) if _fits_published(values, width)]
    if period == 1:
        if is_named_nuscenes and len(values) % 5 == 0:
            return 5
        if published == [5, 4] and not (values % 1).any():
            published = [4]  # any column of whole numbers passes for rings
        return next((width for width in published if _fits_few(values, width)), None)
    divisors = [width for width in (*published, *range(3, _WIDEST + 1)) if period % width == len(values) % width == 0]
    width = next((width for width in divisors if width == period or _rows_are_points(values, width)), None)
    if width is None or width in published:
        return width
    rows = values.reshape(-1, width)
    steps = np.diff(rows[:, 0])
    is_counter = width > 3 and (steps >= 0).all() and steps.any()  # an index or a time, where x should be
    may_be_pairs = width in (6, 8) and _neighbours_are_alike(values.reshape(-1, width // 2))
    return None if len(rows) < _FEW or is_counter or may_be_pairs else width


def _period(values: np.ndarray) -> int:
    """The shortest stride at which each column has a distribution of its own; 1 if there is none."""
    from scipy.special import gammaln

    places = _sample(len(values))
    sample = np.nan_to_num(values[places].astype(np.float64)).clip(-1e30, 1e30)
    kinds = 2 * np.searchsorted(np.quantile(sample, _OCTILES), sample) + (sample % 1 == 0)
    evidence = {}
    for period in range(1, _LONGEST_PERIOD + 1):
        counts = np.bincount(places % period * 16 + kinds, minlength=16 * period).reshape(period, 16)
        # The marginal likelihood of one histogram a column, under Jeffreys' prior: needless columns cost.
        each = (gammaln(counts + 0.5) - gammaln(0.5)).sum(axis=1) - gammaln(counts.sum(axis=1) + 8) + gammaln(8)
        evidence[period] = each.sum()
    best = max(evidence, key=evidence.__getitem__)
    enough = evidence[best] - 0.03 * (evidence[best] - evidence[1])
    return next(period for period in evidence if best % period == 0 and evidence[period] >= enough)


def _sample(count: int) -> np.ndarray:
    """Places to look at. An even stride could lock onto one column."""
    return np.arange(count) if count <= _SAMPLE else np.random.default_rng(0).integers(count, size=_SAMPLE)


def _fits_published(values: np.ndarray, width: int) -> bool:
    """KITTI's 4 floats end in a reflectance, and nuScenes' 5 in a ring's number."""
    if values.itemsize != 4 or len(values) % width:
        return False
    last = values[width - 1 :: width]
    return not (last < 0).any() and (width == 4 or bool(((last < 256) & (last % 1 == 0)).all()))


def _fits_few(values: np.ndarray, width: int) -> bool:
    """Where there are too few values to show a period, the last column must rule out the other widths."""
    if len(values) >= width * _FEW:
        return not values.any()
    last = np.nan_to_num(values[width - 1 :: width])
    has_rival = any(len(values) % other == 0 for other in (3, 5, 7))
    return bool(not has_rival or (last <= 1).all() or (last % 1 == 0).all())


def _rows_are_points(values: np.ndarray, width: int) -> bool:
    """Whether a longer period comes from lasers that fire in turn, and not from a wider record.

    Then x, y and z do not share the period, or each row lies at much the same bearing as the next.
    """
    rows = values.reshape(-1, width)
    period = _period(rows[:, :3].ravel())
    if period == 3 or (width == 5 and _period(rows[:, :4].ravel()) == 4):
        return True
    if period % 3:
        return False
    places = _sample(len(rows) - 1)
    here, there = (rows[at, 0] + 1j * rows[at, 1] for at in (places, places + 1))
    weights = np.minimum(abs(here), abs(there))  # near the sensor, bearings mean little
    are_returns = np.isfinite(weights) & (weights > 0)
    if not are_returns.any():
        return False
    here, there = (ends[are_returns] / abs(ends[are_returns]) for ends in (here, there))
    step, chance = (
        np.average(abs(here - other), weights=weights[are_returns])
        for other in (there, np.random.default_rng(0).permutation(there))
    )
    return bool(step < 0.3 * chance or (step < 0.1 and _neighbours_are_alike(rows)))


def _neighbours_are_alike(rows: np.ndarray) -> bool:
    """Whether odd and even rows start with numbers of the same signs and kind."""
    places = 2 * _sample(len(rows) // 2)
    halves = [half[half.any(axis=1)] for half in (rows[places, :2], rows[places + 1, :2])]
    if not all(map(len, halves)):
        return False
    first, second = (np.hstack([half < 0, half % 1 == 0]).mean(axis=0) for half in halves)
    return bool(abs(first - second).max() < 0.3 and (abs(halves[1]) > 1).any())


def _are_coordinates(points: np.ndarray) -> bool:
    """Other bytes, read as floats, are tiny or huge. A 3×N array, read as N×3, has neighbours for x, y and z."""
    sample = points[_sample(len(points))]
    sizes = abs(sample)
    is_wild = ((sizes > 1e9) & (sizes < 3e38)) | ((sizes > 0) & (sizes < 1e-30))
    if is_wild.mean(axis=0).max() > 0.12:
        return False
    levels = np.arcsinh(sample[np.isfinite(sample).all(axis=1) & sample.any(axis=1)])
    if len(levels) < _FEW or not (np.corrcoef(levels.T) > 0.6).all():
        return True
    # They also rise together in a narrow sector off the axes, but there each has a spread of their own.
    return bool(np.ptp(np.quantile(levels, _OCTILES, axis=0), axis=1).mean() > 0.25 * levels.std())
