"""Whether a driver has deskewed a sweep already, though it left the points' times in it."""

import numpy as np

from depthloom.geometry.scan import Scan
from depthloom.geometry.spin import pitches

_MIN_POINTS, _SAMPLES = 500, 3000
_PITCH_STEP = np.radians(0.02)
_PATCHES, _PATCH_POINTS = 200, 20


def compensated_to(scan: Scan, knots: np.ndarray, poses: np.ndarray, moments: np.ndarray) -> int | None:
    """The index of the pose among `moments` that the scan has been moved to; None if it shows no sign of that.

    The LiDAR had `poses` at the times `knots`. Where the scan does not show which moment it was, the answer is 0.
    """
    if len(scan) < _MIN_POINTS:
        return None
    some = scan[np.random.default_rng(0).choice(len(scan), min(_SAMPLES, len(scan)), replace=False)]
    # Each laser of a spinning LiDAR keeps its pitch, and deskewing smears those pitches. Undoing it sharpens them.
    inverses = np.linalg.inv(poses)
    smears = [_pitch_smear(some.moved_along(knots, inverses @ moment).points) for moment in moments]
    as_stored = _pitch_smear(some.points)
    if 2 * min(smears) < as_stored:
        return int(np.argmin(smears))
    if 2 * as_stored < min(smears):  # its lines are sharp as they are, so it is raw
        return None
    return 0 if _agrees_better_unmoved(some, knots, np.linalg.inv(moments[0]) @ poses) else None


def _pitch_smear(points: np.ndarray) -> float:
    """How many steps of pitch the points fill, by the entropy of their histogram."""
    shares = np.unique(np.rint(pitches(points) / _PITCH_STEP), return_counts=True)[1] / len(points)
    return float(np.exp(-(shares * np.log(shares)).sum()))


def _agrees_better_unmoved(scan: Scan, knots: np.ndarray, poses: np.ndarray) -> bool:
    """Whether deskewing would pull apart the passes that a sweep makes over one surface, as a Livox's does.

    Each small patch of the view that holds early and late points votes for the version in which it is much flatter.
    """
    from scipy.spatial import KDTree

    assert scan.times is not None
    directions = scan.points / np.linalg.norm(scan.points, axis=1, keepdims=True).clip(min=1e-9)
    patches = KDTree(directions, balanced_tree=False).query(directions[:_PATCHES], _PATCH_POINTS)[1]
    patches = patches[np.ptp(scan.times[patches], axis=1) > (knots[-1] - knots[0]) / 4]
    if len(patches) < _PATCHES / 4:  # a spinning LiDAR passes each place once
        return False
    unmoved, moved = (_thickness(each.points[patches]) for each in (scan, scan.moved_along(knots, poses)))
    for_unmoved, for_moved = np.count_nonzero(3 * unmoved < moved), np.count_nonzero(3 * moved < unmoved)
    # A car ahead that keeps pace is flatter unmoved even in a raw sweep, so the margin must be wide.
    return bool(for_unmoved > 4 * for_moved + _PATCHES / 20)


def _thickness(patches: np.ndarray) -> np.ndarray:
    """How far each of P×K×3 patches lies from its best plane, as a root mean square, plus a centimetre of noise."""
    centred = patches - patches.mean(axis=1, keepdims=True)
    return np.linalg.svd(centred, compute_uv=False)[:, 2] / np.sqrt(patches.shape[1]) + 0.01
