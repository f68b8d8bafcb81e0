"""A point's intensity and time, under the names and in the units that drivers and exporters give them."""

import re
from collections.abc import Callable, Iterable

import numpy as np

from depthloom.geometry.scan import Scan

# Best first, and spelt as `bare_name` leaves them.
INTENSITY_NAMES = ("intensity", "intensities", "reflectance", "reflectivity", "remission", "signal", "i")
TIME_NAMES = ("t", "time", "times", "timestamp", "timestamps", "offsettime", "timeoffset", "offsetns", "gpstime")

_STEPS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "µs": 1e-6, "ns": 1e-9}
_DATES = (9e8, 4.2e9)  # seconds since 1970, from 1998 to 2103


def bare_name(name: str) -> str:
    """CloudCompare puts `scalar_` before a field's name, and HDF5 its group."""
    return re.sub(r"^scalar_|.*/|[\W_]", "", name.lower())


def find_field(names: Iterable[str], wanted: tuple[str, ...]) -> str | None:
    bare = {bare_name(name): name for name in names}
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
    Milliseconds are not told from the seconds of a longer recording, so they need their `unit`.
    """
    with np.errstate(all="ignore"):
        times = stored.astype(np.float64)
    used = Scan(points, times=times).returns().times
    if used is None or not len(used) or not np.isfinite(used).all() or not (span := np.ptp(used)):
        return None
    dated = [step for step in _STEPS.values() if _DATES[0] < used.min() * step and used.max() * step < _DATES[1]]
    return times * (_STEPS.get(unit) or _step(span, dated, stored.dtype.kind == "f"))


def _step(span: float, dated: list[float], is_float: bool) -> float:
    if dated and (is_float or dated[0] < 1):
        return dated[0]
    return 1.0 if span < 2e3 else 1e-6 if span < 2e6 else 1e-9
