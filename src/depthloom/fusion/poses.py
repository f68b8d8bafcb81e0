"""Whether the poses fit the frames: does what one frame measured land where its neighbours see it too?

Poses are refused only if another reading of the same numbers does plainly better.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from warnings import warn

import numpy as np

from depthloom.captures.capture import Capture
from depthloom.errors import InputError
from depthloom.fusion.survey import Sketch
from depthloom.geometry.projection import land

_POINTS = 300  # of each pair
_NEAR = 3  # pixels of a sketch, within which a measurement can speak for a point
_SAME_DEPTH, _SAME_GREY = 0.04, 20
_ENOUGH = 100  # points, for any verdict
_SCALES = 10 ** (np.r_[0, -35:-1, 2:36] / 10)

_OPENGL = np.diag([1.0, -1, -1, 1])
_BODY = np.array([[0.0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, 0], [0, 0, 0, 1]])
_FLIP = "negate each one's second and third columns"
# Each way to read a pose, with what to say if it is the one that fits.
_READINGS: list[tuple[Callable[[np.ndarray], np.ndarray], str]] = [
    (lambda pose: pose, ""),
    (np.linalg.inv, "are camera_from_world, where world_from_camera is needed: invert each one"),
    (lambda pose: pose @ _OPENGL, f"have OpenGL's axes (y up, z back), where y down and z forward are needed: {_FLIP}"),
    (lambda pose: np.linalg.inv(pose) @ _OPENGL, f"are OpenGL's view matrices: invert them, and then {_FLIP}"),
    (
        lambda pose: pose @ _BODY,
        "are a robot's or a LiDAR's (x forward, z up), where the camera's are needed: multiply each one on the right "
        "by body_from_camera",
    ),
]


def with_poses_only(capture: Capture) -> Capture:
    lacking = [source.name for source in capture.sources if source.world_from_camera is None]
    if len(lacking) == len(capture):
        raise InputError(f"a mesh needs the camera's poses, and no frame of {capture.root} has one; give --poses.")
    if lacking:
        warn(
            f"{len(lacking)} of {len(capture)} frames have no pose, and are left out; one is {lacking[0]}.",
            stacklevel=1,
        )
    return replace(capture, sources=[source for source in capture.sources if source.world_from_camera is not None])


def check_poses(pairs: Sequence[tuple[Sketch, Sketch]]) -> None:
    if not pairs:
        return
    # Each is readings × scales; the poses as given come first.
    compared, agreeing = np.sum([[_tally(*pair, read) for read, _ in _READINGS] for pair in pairs], 0).swapaxes(0, 1)
    missing = 1 - agreeing / compared.clip(min=1)
    given = missing[0, 0] if compared[0, 0] >= _ENOUGH / 4 else 1
    # More points must agree, and a greater share. The number alone favours standing still, and the share a few pairs.
    is_better = (agreeing >= max(1.25 * agreeing[0, 0], _ENOUGH)) & (missing < min(0.6 * given, given - 0.1))
    if is_better.any():
        merit = is_better * agreeing * (1 - missing)
        merit[:, 0] *= 1.15  # one mistake is likelier than two
        merit[0] *= 1.15
        reading, scale = np.unravel_index(merit.argmax(), merit.shape)
        raise InputError(
            f"the poses {_diagnosis(_READINGS[reading][1], _SCALES[scale])}. Read so, "
            f"{1 - missing[reading, scale]:.0%} of the points agree with the frames around them; as given, "
            f"{1 - given:.0%} do. If the poses are right as they are, add --trust-poses."
        )
    if given > 0.7 and max(compared[0, 0], compared[0, 1]) >= _ENOUGH:
        warn(
            f"by these poses, only {1 - given:.0%} of the points agree with the frames around them, so the mesh may be "
            "blurred or doubled. Check that each pose is the camera's own, and its frame's.",
            stacklevel=1,
        )


def _diagnosis(reading: str, scale: float) -> str:
    factor = float(f"{max(scale, 1 / scale):.1g}")
    unit = (
        f"move about {factor:g} times too {'far' if scale < 1 else 'little'} for the depth: give them in metres, and "
        "check --unit"
    )
    return ". They also ".join(filter(None, [reading, unit if scale != 1 else ""]))


def _tally(first: Sketch, second: Sketch, read: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """For each scale: how many points of `first` land beside a measurement of `second`, and how many agree with it."""
    measured = np.flatnonzero(first.gap == 0)
    chosen = np.zeros(first.gap.shape, bool)
    chosen.flat[measured[np.linspace(0, len(measured) - 1, _POINTS).astype(int)]] = True
    motion = np.linalg.solve(read(second.world_from_camera), read(first.world_from_camera))
    moved = first.points(chosen) @ motion[:3, :3].T + _SCALES[:, None, None] * motion[:3, 3]
    landed, pixels, depth = land(moved.reshape(-1, 3), second.camera)
    (scale, point), there = np.divmod(landed, moved.shape[1]), (pixels[:, 1], pixels[:, 0])
    # What `second` could not see, behind something nearer, is counted too: wrong poses hide much.
    compared = second.gap[there] <= _NEAR
    agrees = compared & (abs(depth / second.depth[there] - 1) < _SAME_DEPTH)
    if first.grey is not None and second.grey is not None:
        agrees &= abs(first.grey[chosen][point] - second.grey[there]) < _SAME_GREY
    return np.array([np.bincount(scale[each], minlength=len(_SCALES)) for each in (compared, agrees)])
