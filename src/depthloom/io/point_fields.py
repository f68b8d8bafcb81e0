"""Build a `Scan` from per-point fields, recognising the names and time units that drivers and exporters use."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

from depthloom.errors import InputError
from depthloom.geometry.scan import Scan

MAX_POINTS = 100_000_000

# Field names in order of preference, written in lower case and without underscores.
INTENSITY_NAMES = ("intensity", "intensities", "reflectance", "reflectivity", "remission", "signal", "i")
TIME_NAMES = ("t", "time", "times", "timestamp", "timestamps", "offsettime", "timeoffset", "offsetns", "gpstime")

_SECONDS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "µs": 1e-6, "ns": 1e-9}  # each time unit in seconds
_UNIX = (9e8, 4.2e9)  # seconds since 1970, from 1998 to 2103


def check_count(count: int, path: Path) -> None:
    if count > MAX_POINTS:
        raise InputError(f"{path} claims {count:,} points, over the limit of {MAX_POINTS:,}; thin or crop it.")


def find_field(names: Iterable[str], wanted: tuple[str, ...]) -> str | None:
    """The name that best matches `wanted`, ignoring CloudCompare's `scalar_` prefix and any HDF5 group."""
    bare = {re.sub(r"^scalar_|.*/|[\W_]", "", name.lower()): name for name in names}
    return next((bare[name] for name in wanted if name in bare), None)


def scan_of_fields(
    points: np.ndarray, names: Iterable[str], read: Callable[[str], np.ndarray], time_unit: str = ""
) -> Scan:
    """`read(name)` returns the values of a field in `names`. A field without one number per point is ignored."""

    def field(wanted: tuple[str, ...]) -> np.ndarray | None:
        values = None if (name := find_field(names, wanted)) is None else np.ravel(read(name))
        return values if values is not None and values.dtype.kind in "iuf" and len(values) == len(points) else None

    intensity, times = field(INTENSITY_NAMES), field(TIME_NAMES)
    return Scan(points, _intensity(intensity), None if times is None else _seconds(times, points, time_unit))


def scan_of_records(records: np.ndarray, path: Path) -> Scan:
    names = {name.lower(): name for name in records.dtype.names or ()}
    if not names.keys() >= set("xyz"):
        raise InputError(f"{path} has no fields x, y and z (it has {', '.join(names) or 'none'}); export them.")
    points = np.column_stack([records[names[axis]].ravel() for axis in "xyz"])
    if points.dtype.kind not in "iuf":
        raise InputError(f"{path} has fields x, y and z that are not single numbers; export them as floats.")
    return scan_of_fields(points, records.dtype.names or (), records.__getitem__)


def scan_of_table(table: np.ndarray) -> Scan:
    """A scan from unnamed columns. Of 4 or 5 columns the fourth is the intensity, unless it is all 1 (homogeneous)."""
    has_intensity = table.shape[1] in (4, 5) and not (table[:, 3] == 1).all()
    return Scan(table[:, :3], _intensity(table[:, 3]) if has_intensity else None)


def _intensity(values: np.ndarray | None) -> np.ndarray | None:
    with np.errstate(all="ignore"):
        return None if values is None else np.nan_to_num(values.astype(np.float32), posinf=0, neginf=0)


def _seconds(stored: np.ndarray, points: np.ndarray, unit: str) -> np.ndarray | None:
    """Convert point times to seconds, or None if they do not vary. With no `unit`, infer it from the values.

    Field names do not tell: `timestamp` is seconds for Hesai and nanoseconds for Livox. Unix times show their unit by
    magnitude, and others by their span, as a sweep lasts 2 ms to 2 s. A span in milliseconds is ambiguous: give `unit`.
    """
    with np.errstate(all="ignore"):
        times = stored.astype(np.float64)
    used = Scan(points, times=times).returns().times
    if used is None or not len(used := used[np.isfinite(used)]) or not np.ptp(used):
        return None
    sample = used[:: 1 + len(used) // 2000]
    first, last = np.quantile(sample, (0.05, 0.95))  # quantiles ignore the few points with corrupt times
    span = last - first or np.ptp(used)
    unix_unit = next((step for step in _SECONDS.values() if _UNIX[0] < first * step and last * step < _UNIX[1]), None)
    if unix_unit == 1 and stored.dtype.kind != "f":  # integer seconds are too coarse for a sweep; infer from the span
        unix_unit = None
    return times * (_SECONDS.get(unit) or unix_unit or (1.0 if span < 1.5e3 else 1e-6 if span < 1.5e6 else 1e-9))
