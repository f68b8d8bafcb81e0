"""Rigid transforms, steady motion, and poses over time.

A transform is a 4×4 matrix named `a_from_b`; a stack of them is N×4×4, with NaN where one is unknown. A velocity is a
twist: radians and then metres a second, in the moving body's own axes. Stamps are whole nanoseconds.
SciPy is imported inside the functions, since importing it here would slow down `--help`.
"""

from collections.abc import Sequence

import numpy as np

from depthloom.errors import InputError

OPENGL_FROM_OURS = np.diag([1.0, -1, -1, 1])  # OpenGL's and ARKit's cameras have y up, and look along -z
MAX_GAP = 0.5  # poses more than this many seconds apart are not interpolated
_MAX_EXTRAPOLATION = 0.25  # seconds that poses may be extrapolated before the first and after the last
_VELOCITY_SPAN = 0.1  # seconds over which a velocity is measured, so that the poses' noise does not dominate it
_SEARCH_SPAN = 4 * 10**9  # nanoseconds each way from a stamp, within which `around` looks for poses
# A step over _JUMP + _TOP_SPEED × its seconds is taken as a tracker relocalising. Each pair is (metres, radians).
_JUMP, _TOP_SPEED = np.array([0.3, 0.2]), np.array([100, 20])


def rigid(matrix: np.ndarray) -> np.ndarray:
    """A user's 3×3, 3×4 or 4×4 transform, checked, as a new 4×4."""
    matrix = np.asarray(matrix, np.float64)
    if matrix.shape not in ((3, 3), (3, 4), (4, 4)) or not np.isfinite(matrix).all():
        raise InputError("a transform must be a 3×4 or 4×4 matrix of finite numbers.")
    transform = np.eye(4)
    transform[: matrix.shape[0], : matrix.shape[1]] = matrix
    if not is_last_row(transform[3].tolist()):
        raise InputError("a transform's last row must be 0 0 0 1; if the translation is there, transpose the matrix.")
    rotation = transform[:3, :3]
    if not abs(rotation @ rotation.T - np.eye(3)).max() <= 0.02 or np.linalg.det(rotation) < 0:
        raise InputError("a transform's left 3×3 is not a rotation; check its signs, and that it is given row by row.")
    return transform


def is_last_row(row: list[float]) -> bool:
    """Whether `row` is 0 … 0 1, as in a homogeneous matrix. `np.allclose` is too slow to call on every live frame."""
    return max(map(abs, row[:-1])) <= 1e-6 and abs(row[-1] - 1) <= 1.1e-5


def from_parts(rotations: np.ndarray, translations: np.ndarray) -> np.ndarray:
    """…×4×4 transforms from …×3×3 rotations and …×3 translations."""
    transforms = np.zeros((*rotations.shape[:-2], 4, 4))
    transforms[..., :3, :3], transforms[..., :3, 3], transforms[..., 3, 3] = rotations, translations, 1
    return transforms


def from_quaternion(xyzw: np.ndarray, translations: np.ndarray) -> np.ndarray:
    """Build one or N transforms from quaternions (scalar last, nonzero, any length) and translations."""
    from scipy.spatial.transform import Rotation

    return from_parts(Rotation.from_quat(xyzw).as_matrix(), translations)


def invert(transforms: np.ndarray) -> np.ndarray:
    """Invert …×4×4 rigid transforms by transposing the rotation. For rounded rotations, use `np.linalg.inv`."""
    rotations = np.swapaxes(transforms[..., :3, :3], -1, -2)
    return from_parts(rotations, -(rotations @ transforms[..., :3, 3:])[..., 0])


def apply(a_from_b: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Transform …×3 points from frame b to frame a."""
    return np.asarray(points @ a_from_b[:3, :3].T + a_from_b[:3, 3])


def is_known(transforms: np.ndarray) -> np.ndarray:
    return np.isfinite(transforms).all(axis=(-1, -2))


def rotation_angle(transforms: np.ndarray) -> np.ndarray:
    """The rotation angle in radians of each of …×4×4 transforms."""
    return np.arccos(np.clip((np.trace(transforms[..., :3, :3], axis1=-2, axis2=-1) - 1) / 2, -1, 1))


def displacement(velocity: np.ndarray, seconds: float | np.ndarray) -> np.ndarray:
    """The pose after `seconds` at a constant twist, relative to the starting pose. N times give N poses."""
    from scipy.spatial.transform import Rotation

    turn, shift = np.multiply.outer(seconds, velocity[:3]), np.multiply.outer(seconds, velocity[3:])
    return from_parts(Rotation.from_rotvec(turn).as_matrix(), (_left_jacobian(turn) @ shift[..., None])[..., 0])


def velocity_between(world_from_first: np.ndarray, world_from_second: np.ndarray, seconds: float) -> np.ndarray:
    """The constant twist that moves the first pose to the second in `seconds`."""
    from scipy.spatial.transform import Rotation

    step = np.linalg.solve(world_from_first, world_from_second)
    turn = Rotation.from_matrix(step[:3, :3]).as_rotvec()
    return np.concatenate([turn, np.linalg.solve(_left_jacobian(turn), step[:3, 3])]) / seconds


def _left_jacobian(turn: np.ndarray) -> np.ndarray:
    """The left Jacobian of SO(3) at …×3 rotation vectors. It maps a twist's linear part to the translation."""
    cross = np.cross(np.eye(3), turn[..., None, :])
    angle = np.linalg.norm(turn, axis=-1)[..., None, None].clip(min=1e-4)  # avoids dividing 0 by 0
    return np.eye(3) + (1 - np.cos(angle)) / angle**2 * cross + (angle - np.sin(angle)) / angle**3 * cross @ cross


class Trajectory:
    """A body's poses over time. They may come in any order; unknown ones and repeated stamps are dropped."""

    def __init__(self, stamps: Sequence[int] | np.ndarray, poses: np.ndarray) -> None:
        known = np.flatnonzero(is_known(poses))
        self.stamps, first = np.unique(np.asarray(stamps, np.int64)[known], return_index=True)
        self.poses = poses[known[first]]

    def at(self, stamps: Sequence[int] | np.ndarray, tolerance: float = 0, max_gap: float = MAX_GAP) -> np.ndarray:
        """The pose at each stamp, interpolated between poses up to `max_gap` seconds apart.

        A stamp that cannot be interpolated gets the nearest pose within `tolerance` seconds, or else NaN.
        """
        wanted = np.asarray(stamps, np.int64)
        if not len(self.stamps):
            return np.full((len(wanted), 4, 4), np.nan)
        before, after, nearest = _bracket(self.stamps, wanted)
        found = self.poses[nearest]
        found[abs(self.stamps[nearest] - wanted) > tolerance * 1e9] = np.nan
        since, until = wanted - self.stamps[before], self.stamps[after] - wanted
        if (between := (since > 0) & (until > 0) & (since + until <= max_gap * 1e9)).any():
            shares = since[between] / (since + until)[between]
            found[between] = _interpolated(self.poses[before[between]], self.poses[after[between]], shares[:, None])
        return found

    def around(self, stamp: int, seconds: np.ndarray) -> np.ndarray | None:
        """The poses at offsets of `seconds` from `stamp`, for uses that need smooth motion, such as deskewing.

        Return None unless a stretch of poses with no gap or jump, slightly extrapolated, covers all those times.
        """
        stamps, poses = self._smooth_run(stamp)
        if len(stamps) < 2:
            return None
        wanted = stamp + np.rint(seconds * 1e9).astype(np.int64)
        covered = wanted.clip(stamps[0], stamps[-1])
        beyond = (wanted - covered) / 1e9
        if abs(beyond).max() > _MAX_EXTRAPOLATION:
            return None
        found = self.at(covered)
        for end, outside in ((0, beyond < 0), (-1, beyond > 0)):
            if outside.any():
                apart = (stamps - stamps[end]) / 1e9
                inner = np.argmin(np.where(apart != 0, abs(abs(apart) - _VELOCITY_SPAN), np.inf))
                velocity = velocity_between(poses[end], poses[inner], apart[inner])
                found[outside] = poses[end] @ displacement(velocity, beyond[outside])
        return found

    def velocity(self, stamp: int, seconds: float = 0) -> np.ndarray | None:
        """The twist at `seconds` after `stamp`, or None if `around` finds no poses for that time."""
        ends = self.around(stamp, seconds + np.array([-_VELOCITY_SPAN, _VELOCITY_SPAN]) / 2)
        return None if ends is None else velocity_between(ends[0], ends[1], _VELOCITY_SPAN)

    def mounted(self, body_from_other: np.ndarray) -> "Trajectory":
        """The trajectory of another frame that is rigidly attached to this body."""
        return Trajectory(self.stamps, self.poses @ body_from_other)

    def _smooth_run(self, stamp: int) -> tuple[np.ndarray, np.ndarray]:
        """The stamps and poses of the stretch around `stamp` that has no time gap and no pose jump."""
        near = slice(*np.searchsorted(self.stamps, [stamp - _SEARCH_SPAN, stamp + _SEARCH_SPAN]))
        stamps, poses = self.stamps[near], self.poses[near]
        if len(stamps) < 2:
            return stamps, poses
        gaps, lengths = np.diff(stamps) / 1e9, np.linalg.norm(np.diff(poses[:, :3, 3], axis=0), axis=1)
        steps = np.column_stack([lengths, rotation_angle(invert(poses[:-1]) @ poses[1:])])
        is_break = (gaps > MAX_GAP) | (steps > _JUMP + _TOP_SPEED * gaps[:, None]).any(axis=1)
        runs = np.concatenate([[0], np.cumsum(is_break)])
        own = runs == runs[np.argmin(abs(stamps - stamp))]
        return stamps[own], poses[own]


def nearest_stamps(wanted: Sequence[int], offered: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
    """For each wanted stamp, the index of the nearest offered one, and the seconds between them."""
    times, others = np.asarray(wanted, np.int64), np.asarray(offered, np.int64)
    order = np.argsort(others, kind="stable")
    nearest = order[_bracket(others[order], times)[2]]
    return nearest, abs(others[nearest] - times) / 1e9


def _bracket(rising: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each wanted stamp, the indices in `rising` of the stamp before, the stamp after, and the nearer one."""
    place = np.searchsorted(rising, wanted)
    before, after = (place - 1).clip(min=0), place.clip(max=len(rising) - 1)
    return before, after, np.where(wanted - rising[before] <= rising[after] - wanted, before, after)


def _interpolated(starts: np.ndarray, ends: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Interpolate N pairs of poses by N×1 fractions (`shares`): slerp for rotation, and linear for position."""
    from scipy.spatial.transform import Rotation

    turns = Rotation.from_matrix(starts[:, :3, :3].transpose(0, 2, 1) @ ends[:, :3, :3]).as_rotvec()
    rotations = starts[:, :3, :3] @ Rotation.from_rotvec(shares * turns).as_matrix()
    return from_parts(rotations, starts[:, :3, 3] + shares * (ends - starts)[:, :3, 3])
