"""A scan from its points' fields, under the names and in the units that drivers and exporters give them."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

from depthloom.errors import InputError
from depthloom.geometry.scan import Scan

MAX_POINTS = 100_000_000

# In order of preference, in lower case and without underscores.
INTENSITY_NAMES = ("intensity", "intensities", "reflectance", "reflectivity", "remission", "signal", "i")
TIME_NAMES = ("t", "time", "times", "timestamp", "timestamps", "offsettime", "timeoffset", "offsetns", "gpstime")

_STEPS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "µs": 1e-6, "ns": 1e-9}
_DATES = (9e8, 4.2e9)  # seconds since 1970, from 1998 to 2103


def check_count(count: int, path: Path) -> None:
    if count > MAX_POINTS:
        raise InputError(f"{path} claims {count:,} points, over the limit of {MAX_POINTS:,}; thin or crop it.")


def _bare_name(name: str) -> str:
    """CloudCompare puts `scalar_` before a field's name, and HDF5 its group."""
    return re.sub(r"^scalar_|.*/|[\W_]", "", name.lower())


def find_field(names: Iterable[str], wanted: tuple[str, ...]) -> str | None:
    bare = {_bare_name(name): name for name in names}
    return next((bare[name] for name in wanted if name in bare), None)


def scan_of_fields(
    points: np.ndarray, names: Iterable[str], read: Callable[[str], np.ndarray], time_unit: str = ""
) -> Scan:
    """`read` gives the values of one of the fields. One that is not a number for each point is passed over."""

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
    """Of unnamed columns, the fourth is the intensity, unless it starts a colour or a normal, or is a homogeneous 1."""
    has_intensity = table.shape[1] in (4, 5) and not (table[:, 3] == 1).all()
    return Scan(table[:, :3], _intensity(table[:, 3]) if has_intensity else None)


def _intensity(values: np.ndarray | None) -> np.ndarray | None:
    with np.errstate(all="ignore"):
        return None if values is None else np.nan_to_num(values.astype(np.float32), posinf=0, neginf=0)


def _seconds(stored: np.ndarray, points: np.ndarray, unit: str) -> np.ndarray | None:
    """One name has several units: `timestamp` is Hesai's seconds and Livox's nanoseconds. The values tell which.

    A date shows its unit by its size, and other times by their span, since a sweep takes from 2 ms to 2 s.
    A span of 100 could be a sweep in milliseconds or a recording in seconds, so milliseconds need their `unit`.
    """
    with np.errstate(all="ignore"):
        times = stored.astype(np.float64)
    used = Scan(points, times=times).returns().times
    if used is None or not len(used := used[np.isfinite(used)]) or not np.ptp(used):
        return None
    sample = used[:: 1 + len(used) // 2000]
    first, last = np.quantile(sample, (0.05, 0.95))  # a few points may have wild times
    span = last - first or np.ptp(used)
    dated = next((step for step in _STEPS.values() if _DATES[0] < first * step and last * step < _DATES[1]), None)
    if dated == 1 and stored.dtype.kind != "f":  # whole seconds cannot time a sweep, so these are nanoseconds
        dated = None
    return times * (_STEPS.get(unit) or dated or (1.0 if span < 1.5e3 else 1e-6 if span < 1.5e6 else 1e-9))
