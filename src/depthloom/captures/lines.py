"""Which of a spinning LiDAR's lines each measurement belongs to."""

import numpy as np

from depthloom.geometry import Calibration
from depthloom.geometry.projection import land

FULL_LINES = 64


def lines_of_projection(points: np.ndarray, calibration: Calibration, as_measured: np.ndarray) -> np.ndarray:
    """The line of the return that wins each pixel. Deskewing bends lines, so the points `as_measured` tell."""
    assert calibration.size is not None
    landed, pixels, z = land(points.astype(np.float64), calibration)
    order = np.argsort(-z)  # the nearest is written last
    lines = np.zeros(calibration.size, np.int16)
    lines[pixels[order, 1], pixels[order, 0]] = lines_of_scan(as_measured, landed[order])
    return lines


def lines_by_pitch(depth: np.ndarray, camera_matrix: np.ndarray) -> np.ndarray:
    """Number the lines of a projected scan as the DCGA paper does: by pitch, in 64 equal steps between the extremes."""
    rows, columns = np.nonzero(depth)
    rays = np.linalg.solve(camera_matrix, np.stack((columns, rows, np.ones_like(rows))))
    lines = np.zeros(depth.shape, np.int16)
    lines[rows, columns] = _equal_steps(np.arcsin(rays[1] / np.linalg.norm(rays, axis=0)))
    return lines


def lines_of_scan(points: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """Number the lines of `points[seen]`. `points` is a whole scan, N×3, in a spinning LiDAR's own frame with z up."""
    azimuth = np.arctan2(points[:, 1], points[:, 0]) % (2 * np.pi)
    pitch = np.arctan2(points[:, 2], np.hypot(points[:, 0], points[:, 1]))
    # KITTI stores one whole turn after another, each starting straight ahead. Other scanners interleave their lines.
    turns = np.cumsum(np.diff(azimuth, prepend=azimuth[:1]) < -np.pi)
    if len(points) > 1 and 3 <= turns[-1] <= 256 and np.median(np.abs(np.diff(pitch))) < np.radians(0.05):
        return turns[seen]
    return _pitch_clusters(pitch[seen])


def _equal_steps(pitch: np.ndarray) -> np.ndarray:
    if not len(pitch):
        return pitch
    return np.rint((pitch - pitch.min()) / (np.ptp(pitch) or 1) * FULL_LINES)


def _pitch_clusters(pitch: np.ndarray) -> np.ndarray:
    """Each laser makes a peak in the histogram of pitch; a point belongs to the nearest peak."""
    from scipy.ndimage import gaussian_filter1d
    from scipy.signal import find_peaks

    step = np.radians(0.02)
    counts, edges = np.histogram(pitch, np.arange(-np.pi / 2, np.pi / 2, step))
    smooth = gaussian_filter1d(counts.astype(float), 3)
    peaks = edges[find_peaks(smooth, prominence=0.05 * smooth.max())[0]] + step / 2
    return np.searchsorted((peaks[1:] + peaks[:-1]) / 2, pitch)
