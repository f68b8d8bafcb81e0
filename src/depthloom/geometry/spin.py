"""When in its turn a spinning LiDAR measured each point, and with which laser.

Points are N×3, in the sensor's own frame, and it spins about z. The cut is the azimuth at which a turn begins.
"""

import numpy as np

from depthloom.geometry.calibration import Calibration
from depthloom.geometry.projection import land_far_to_near

FULL_LINES = 64  # the number of lasers in KITTI's Velodyne HDL-64E
_TURN = 2 * np.pi
_MIN_POINTS = 100


def kitti_shares(points: np.ndarray) -> np.ndarray:
    """Each point's time as a fraction of the revolution. KITTI's LiDAR starts facing backwards and spins clockwise."""
    return np.asarray(0.5 - _azimuths(points) / _TURN)


def is_in_kitti_order(points: np.ndarray) -> bool:
    """Whether the points are stored as in KITTI: one laser after another, each anticlockwise from straight ahead."""
    if len(points) < _MIN_POINTS:
        return False
    azimuths = _azimuths(points)
    restarts = np.count_nonzero(np.diff(azimuths % _TURN) < -np.pi)
    return bool(restarts >= 3 and (np.diff(azimuths) > 0).mean() > 0.9 and -1 < azimuths[-1] < 0.01)


def shares_by_order(points: np.ndarray) -> np.ndarray | None:
    """Each point's time as a fraction of the revolution, inferred from the storage order; None if that fails."""
    if len(points) < _MIN_POINTS:
        return None
    azimuths = _azimuths(points)
    steps = _wrapped(np.diff(azimuths))
    moving = steps[steps != 0]  # two echoes of one pulse share an azimuth
    if not len(moving) or np.median(abs(steps)) > 0.3:
        return None
    turned = np.concatenate([[0], np.cumsum(steps)]) / _TURN
    # Test for firing order by the overall trend: lasers that fire together differ in azimuth, so steps can reverse.
    if 0.8 < abs(turned[-1]) < 1.2 and abs(np.corrcoef(turned, np.arange(len(turned)))[0, 1]) > 0.9:
        turned *= np.sign(turned[-1])
        return np.asarray(turned + (1 - turned.min() - turned.max()) / 2)
    # Otherwise the driver may have stored one laser's whole revolution after another's.
    direction = np.sign(np.median(moving))
    if (moving * direction > 0).mean() < 0.9:
        return None
    cut = _cut_between_lines(points, direction * azimuths)
    return None if cut is None else (direction * azimuths - cut) % _TURN / _TURN


def _cut_between_lines(points: np.ndarray, azimuths: np.ndarray) -> float | None:
    """The azimuth where a scan stored line by line starts each line, or None. `azimuths` increase along a line."""
    lines = round(float((np.diff(azimuths) % _TURN)[_wrapped(np.diff(azimuths)) > -0.01].sum() / _TURN))
    if not 3 <= lines <= 512:
        return None
    changes = np.argsort(-abs(np.diff(pitches(points))))[: lines - 1]
    ends, starts = azimuths[changes], azimuths[changes + 1]
    gaps = (starts - ends + 1e-4) % _TURN
    votes = ((starts[:, None] - ends + 1e-4) % _TURN <= gaps + 0.01).sum(axis=1)
    best = np.lexsort((gaps, -votes))[0]
    # Take the gap that most line changes cross. Reject a wide gap: the sweep is cropped, and may start anywhere in it.
    return float(starts[best] - gaps[best] / 2) if 2 * votes[best] > len(changes) and gaps[best] < 0.2 * _TURN else None


def lines_of_projection(points: np.ndarray, calibration: Calibration, as_measured: np.ndarray) -> np.ndarray:
    """Map each pixel to its nearest point's scan line, found from the raw `as_measured`, as deskewing bends lines."""
    assert calibration.size is not None
    landed, pixels, _ = land_far_to_near(points.astype(np.float64), calibration)
    lines = np.zeros(calibration.size, np.int16)
    lines[pixels[:, 1], pixels[:, 0]] = lines_of_scan(as_measured, landed)
    return lines


def lines_by_pitch(depth: np.ndarray, camera_matrix: np.ndarray) -> np.ndarray:
    """Number the lines of a projected scan as the DCGA paper does: by pitch, in 64 equal steps between the extremes."""
    rows, columns = np.nonzero(depth)
    rays = np.linalg.solve(camera_matrix, np.stack((columns, rows, np.ones_like(rows))))
    lines = np.zeros(depth.shape, np.int16)
    if len(pitch := np.arcsin(rays[1] / np.linalg.norm(rays, axis=0))):
        lines[rows, columns] = np.rint((pitch - pitch.min()) / (np.ptp(pitch) or 1) * FULL_LINES)
    return lines


def lines_of_scan(points: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """Number the lines of `points[seen]`. `points` is a whole scan, N×3, in a spinning LiDAR's own frame with z up."""
    azimuth, pitch = _azimuths(points) % _TURN, pitches(points)
    # KITTI stores one whole turn after another, each starting straight ahead. Other scanners interleave their lines.
    turns = np.cumsum(np.diff(azimuth, prepend=azimuth[:1]) < -np.pi)
    if len(points) > 1 and 3 <= turns[-1] <= 256 and np.median(np.abs(np.diff(pitch))) < np.radians(0.05):
        return turns[seen]
    from scipy.ndimage import gaussian_filter1d
    from scipy.signal import find_peaks

    # Each laser makes a peak in the histogram of pitch; a point belongs to the nearest peak.
    step = np.radians(0.02)
    counts, edges = np.histogram(pitch[seen], np.arange(-np.pi / 2, np.pi / 2, step))
    smooth = gaussian_filter1d(counts.astype(float), 3)
    peaks = edges[find_peaks(smooth, prominence=0.05 * smooth.max())[0]] + step / 2
    return np.searchsorted((peaks[1:] + peaks[:-1]) / 2, pitch[seen])


def pitches(points: np.ndarray) -> np.ndarray:
    return np.asarray(np.arctan2(points[:, 2], np.hypot(points[:, 0], points[:, 1])))


def _azimuths(points: np.ndarray) -> np.ndarray:
    return np.asarray(np.arctan2(points[:, 1], points[:, 0]), np.float64)


def _wrapped(angles: np.ndarray) -> np.ndarray:
    return (angles + np.pi) % _TURN - np.pi
