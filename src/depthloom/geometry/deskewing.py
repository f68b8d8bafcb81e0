"""Moving a sweep's points, each measured from another place, to where they lie at one moment."""

from dataclasses import replace

import numpy as np

from depthloom.geometry.scan import LONGEST_SWEEP, Scan

_KNOT_STEP = 0.005  # seconds. Between knots points move straight, which at a turn a second is 0.01 % of range off


def is_timed(scan: Scan) -> bool:
    """Whether it has times, and they count from a moment in or near the sweep."""
    return scan.times is not None and bool((abs(scan.times) <= LONGEST_SWEEP).all())


def knots_of(scan: Scan) -> np.ndarray:
    """The times at which `move_along` wants the LiDAR's pose."""
    assert scan.times is not None
    first, last = (scan.times.min(), scan.times.max()) if len(scan) else (0, 0)
    return np.linspace(first, last, int(np.ceil((last - first) / _KNOT_STEP)) + 1)


def move_along(scan: Scan, knots: np.ndarray, poses: np.ndarray) -> Scan:
    """Into the frame in which the LiDAR has these K×4×4 poses at K rising times."""
    assert scan.times is not None
    kind = np.result_type(scan.points.dtype, np.float32)
    place = np.interp(scan.times, knots, np.arange(len(knots)))
    before = place.astype(np.intp)
    rows = poses[:, :3].astype(kind)
    each = np.diff(rows, axis=0, append=rows[-1:]).take(before, axis=0)
    each *= (place - before).astype(kind)[:, None, None]
    each += rows.take(before, axis=0)

    def moved(points: np.ndarray) -> np.ndarray:
        return np.asarray(np.einsum("nij,nj->ni", each[..., :3], points.astype(kind)) + each[..., 3])

    origins = each[..., 3].copy() if scan.origins is None else moved(scan.origins)
    return replace(scan, points=moved(scan.points), origins=origins)
