"""Check camera poses before fusion: drop frames whose poses jump, and detect a wrong pose convention or unit."""

from collections.abc import Callable, Sequence
from warnings import warn

import numpy as np
from scipy.ndimage import median_filter

from depthloom.captures.capture import Capture, Entry
from depthloom.errors import InputError
from depthloom.fusion.frames import Survey, Thumbnail, spans
from depthloom.geometry.poses import OPENGL_FROM_OURS
from depthloom.geometry.projection import land

_POINTS = 300  # the number of points reprojected from one frame of a pair into the other
_NEAR = 3  # a reprojected point is compared only if a measurement lies within this many thumbnail pixels
_SAME_DEPTH, _SAME_GREY = 0.04, 20  # a point agrees if within this relative depth and this many grey levels
_MIN_POINTS = 100  # the fewest points on which poses are refused or warned about
_SCALES = 10 ** (np.r_[0, -35:-1, 2:36] / 10)  # factors tried on the translations: 1, then 10^-3.5 to 10^3.5
_TOP_SPEED = 50  # the speed in m/s at which the camera may have moved during a pause in the recording

_BODY = np.array([[0.0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, 0], [0, 0, 0, 1]])
_FLIP = "negate each one's second and third columns"
# Pose conventions to try: a function that converts to world_from_camera, and the error text if it fits best.
_CONVENTIONS: list[tuple[Callable[[np.ndarray], np.ndarray], str]] = [
    (lambda pose: pose, ""),
    (np.linalg.inv, "are camera_from_world, where world_from_camera is needed: invert each one"),
    (
        lambda pose: pose @ OPENGL_FROM_OURS,
        f"have OpenGL's axes (y up, z back), where y down and z forward are needed: {_FLIP}",
    ),
    (lambda pose: np.linalg.inv(pose) @ OPENGL_FROM_OURS, f"are OpenGL's view matrices: invert them, and then {_FLIP}"),
    (
        lambda pose: pose @ _BODY,
        "are a robot's or a LiDAR's (x forward, z up), where the camera's are needed: multiply each one on the right "
        "by body_from_camera",
    ),
]


def posed_frames(capture: Capture, trust_poses: bool) -> tuple[Capture, Survey]:
    """Drop frames whose pose is missing or jumps, and check the rest. Returns the kept frames and their `Survey`."""
    lacking = [entry.name for entry in capture.entries if entry.world_from_camera is None]
    if len(lacking) == len(capture):
        raise InputError("no frame has a known pose in --poses; leave it out, and the camera is tracked.")
    if lacking:
        message = f"{len(lacking)} of {len(capture)} frames have no pose, and are left out; one is {lacking[0]}."
        warn(message, stacklevel=1)
    posed = capture.only({entry.name for entry in capture.entries} - {*lacking})
    survey = Survey(posed)
    if trust_poses or capture.is_reconstruction:  # a reconstruction's poses and points are consistent by design
        return posed, survey
    sequences = capture.sequences() if capture.is_sequence else []
    paths = [_paths(entries, survey.typical_depth) for entries in sequences]
    if strays := {name for each in paths for path in each[1:] for name in path}:
        if 2 * sum(len(each[1:]) for each in paths) > len(posed):  # this many jumps suggest a wrong unit
            check_poses(survey.pairs)
        warn(
            f"the poses jump away from the camera's path in {spans(capture, strays)}, which are left out. If the poses "
            "are right, add --trust-poses.",
            stacklevel=1,
        )
        survey = Survey(posed := posed.only({entry.name for entry in posed.entries} - strays))
    check_poses(survey.pairs)
    return posed, survey


def _paths(sequence: Sequence[Entry], depth: float) -> list[list[str]]:
    """Group one camera's frame names into continuous paths, and return the path to keep first.

    A frame joins a path if its distance from the path's end is within twice the typical `depth` plus five usual steps
    per frame in between. The earliest path is kept, unless it has one frame or under a quarter of the longest's frames.
    """
    numbers = [number for number, entry in enumerate(sequence) if entry.world_from_camera is not None]
    if len(entries := [sequence[number] for number in numbers]) < 2:
        return []
    places, gaps = np.array([entry.world_from_camera for entry in entries])[:, :3, 3], np.diff(numbers)
    steps = np.linalg.norm(np.diff(places, axis=0), axis=1) / gaps
    usual = median_filter(steps, 21, mode="mirror").clip(max=4 * depth)
    seconds = np.diff([entry.nanoseconds or 0 for entry in entries]) / 1e9
    paused = _TOP_SPEED * seconds * (seconds > 3 * abs(np.median(seconds)))
    farthest = np.r_[0, np.cumsum(5 * usual * gaps + paused)]  # per frame, a bound on the distance travelled so far
    paths = [[0]]  # lists of frame indices, the most recently extended path first
    for index in range(1, len(entries)):
        ends = [path[-1] for path in paths[:100]]  # trying every path would take quadratic time
        distances = np.linalg.norm(places[ends] - places[index], axis=1)
        near = np.flatnonzero(distances <= 2 * depth + farthest[index] - farthest[ends])
        paths.insert(0, paths.pop(near[0]) if len(near) else [])
        paths[0].append(index)
    fewest = max(max(map(len, paths)) / 4, 2)
    paths.sort(key=lambda path: (len(path) < fewest, path[0]))
    return [[entries[index].name for index in path] for path in paths]


def check_poses(pairs: Sequence[tuple[Thumbnail, Thumbnail]]) -> None:
    """Raise if another pose convention or scale makes clearly more points agree between the frames of each pair."""
    if not pairs:
        return
    counts = [[_count_agreement(*pair, convert) for convert, _ in _CONVENTIONS] for pair in pairs]
    compared, agreeing = np.sum(counts, 0).swapaxes(0, 1)  # indexed [convention, scale]; [0, 0] is the poses as given
    wrong = 1 - agreeing / compared.clip(min=1)
    given = wrong[0, 0] if compared[0, 0] >= _MIN_POINTS / 4 else 1
    # Require more agreeing points and a lower error rate: count alone favours no motion, and rate alone little overlap.
    is_better = (agreeing >= max(1.25 * agreeing[0, 0], _MIN_POINTS)) & (wrong < min(0.6 * given, given - 0.1))
    if is_better.any():
        merit = is_better * agreeing * (1 - wrong)
        merit[:, 0] *= 1.15  # prefer a wrong convention alone, or (next line) a wrong scale alone, to both at once
        merit[0] *= 1.15
        convention, scale = np.unravel_index(merit.argmax(), merit.shape)
        raise InputError(
            f"the poses {_diagnosis(_CONVENTIONS[convention][1], _SCALES[scale])}. Read so, "
            f"{1 - wrong[convention, scale]:.0%} of the points agree with the frames around them; as given, "
            f"{1 - given:.0%} do. If the poses are right as they are, add --trust-poses."
        )
    if given > 0.7 and max(compared[0, 0], compared[0, 1]) >= _MIN_POINTS:
        warn(
            f"by these poses, only {1 - given:.0%} of the points agree with the frames around them, so the mesh may be "
            "blurred or doubled. Check that each pose is the camera's own, and its frame's.",
            stacklevel=1,
        )


def _diagnosis(convention: str, scale: float) -> str:
    factor = float(f"{max(scale, 1 / scale):.1g}")
    amount = "far" if scale < 1 else "little"
    unit = f"move about {factor:g} times too {amount} for the depth: give them in metres, and check --unit"
    return ". They also ".join(filter(None, [convention, unit if scale != 1 else ""]))


def _count_agreement(first: Thumbnail, second: Thumbnail, convert: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """Reproject `first` into `second` at each of `_SCALES`. Returns counts of points compared and points agreeing."""
    measured = np.flatnonzero(first.gap == 0)
    chosen = np.zeros(first.gap.shape, bool)
    chosen.flat[measured[np.linspace(0, len(measured) - 1, _POINTS).astype(int)]] = True
    motion = np.linalg.solve(convert(second.world_from_camera), convert(first.world_from_camera))
    moved = first.points(chosen) @ motion[:3, :3].T + _SCALES[:, None, None] * motion[:3, 3]
    landed, pixels, depth = land(moved.reshape(-1, 3), second.camera)
    (scale, point), there = np.divmod(landed, moved.shape[1]), (pixels[:, 1], pixels[:, 0])
    # Points occluded in `second` count as disagreeing, since wrong poses put many points behind surfaces.
    compared = second.gap[there] <= _NEAR
    agrees = compared & (abs(depth / second.depth[there] - 1) < _SAME_DEPTH)
    if first.grey is not None and second.grey is not None:
        agrees &= abs(first.grey[chosen][point] - second.grey[there]) < _SAME_GREY
    return np.array([np.bincount(scale[each], minlength=len(_SCALES)) for each in (compared, agrees)])
