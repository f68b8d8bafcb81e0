"""When a spinning LiDAR measured each point, from its azimuth. Points are in the sensor's own frame, about its z."""

import numpy as np

_TURN = 2 * np.pi
_FEWEST = 100  # points


def kitti_shares(points: np.ndarray) -> np.ndarray:
    """The share of the turn gone by, from 0 to 1. KITTI's LiDAR turns clockwise, from and to straight behind."""
    return np.asarray(0.5 - _azimuths(points) / _TURN)


def is_in_kitti_order(points: np.ndarray) -> bool:
    """KITTI stores line after line from straight ahead, and anticlockwise, which is not how they were measured."""
    if len(points) < _FEWEST:
        return False
    azimuths = _azimuths(points)
    restarts = np.count_nonzero(np.diff(azimuths % _TURN) < -np.pi)
    return bool(restarts >= 3 and (np.diff(azimuths) > 0).mean() > 0.9 and -1 < azimuths[-1] < 0.01)


def shares_by_order(points: np.ndarray) -> np.ndarray | None:
    """The share of the turn gone by, with the direction and the cut that the stored order shows; None if it shows none.

    Drivers store one turn in the order of firing, or each line's turn after the other's.
    """
    if len(points) < _FEWEST:
        return None
    azimuths = _azimuths(points)
    steps = _wrapped(np.diff(azimuths))
    moving = steps[steps != 0]  # two echoes of one pulse share an azimuth
    if not len(moving) or np.median(abs(steps)) > 0.3:
        return None
    turned = np.concatenate([[0], np.cumsum(steps)]) / _TURN
    # Lasers that fire together look a few degrees apart, so single steps go either way.
    if 0.8 < abs(turned[-1]) < 1.2 and abs(np.corrcoef(turned, np.arange(len(turned)))[0, 1]) > 0.9:
        turned *= np.sign(turned[-1])
        return np.asarray(turned + (1 - turned.min() - turned.max()) / 2)
    direction = np.sign(np.median(moving))
    if (moving * direction > 0).mean() < 0.9:
        return None
    cut = _cut_between_lines(points, direction * azimuths)
    return None if cut is None else (direction * azimuths - cut) % _TURN / _TURN


def _cut_between_lines(points: np.ndarray, azimuths: np.ndarray) -> float | None:
    """Each change of line steps over the cut, and over whatever gave no return beside it. `azimuths` rise with time."""
    lines = round(float((np.diff(azimuths) % _TURN)[_wrapped(np.diff(azimuths)) > -0.01].sum() / _TURN))
    pitches = np.arctan2(points[:, 2], np.hypot(points[:, 0], points[:, 1]))
    if not 3 <= lines <= 512:
        return None
    changes = np.argsort(-abs(np.diff(pitches)))[: lines - 1]
    ends, starts = azimuths[changes], azimuths[changes + 1]
    gaps = (starts - ends + 1e-4) % _TURN
    votes = ((starts[:, None] - ends + 1e-4) % _TURN <= gaps + 0.01).sum(axis=1)
    best = np.lexsort((gaps, -votes))[0]
    # A wide gap is a cropped sweep, whose cut may lie anywhere in it.
    return float(starts[best] - gaps[best] / 2) if 2 * votes[best] > len(changes) and gaps[best] < 0.2 * _TURN else None


def _azimuths(points: np.ndarray) -> np.ndarray:
    return np.asarray(np.arctan2(points[:, 1], points[:, 0]), np.float64)


def _wrapped(angles: np.ndarray) -> np.ndarray:
    return (angles + np.pi) % _TURN - np.pi
