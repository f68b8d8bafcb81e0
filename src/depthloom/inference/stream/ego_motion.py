"""The camera's step from the last frame to a new one, as a 4×4 new_from_old, and the flow of the cells under it."""

from warnings import warn

import numpy as np

from depthloom.geometry.maps import is_implausibly_far
from depthloom.geometry.poses import apply, rotation_angle
from depthloom.geometry.projection import land
from depthloom.inference.stream.frame import CellGrid, StreamFrame
from depthloom.motion import CornerTracks, PlaneMatches, match_planes, refined, track_corners
from depthloom.ops.temporal import CellFlow, splat

# A step is a jump if it turns by this many radians, or shifts by this share of the median depth.
JUMP_TURN, JUMP_SHIFT = np.radians(45), 0.5
PIVOT = 10  # a hand-held camera turns about a point that is under 10 m, and over 10 mm, away
FITTED_POINTS, TESTED_POINTS = 500, 1000  # the measurements to which a step is fitted, and on which it is tested
LEAST_MISFIT = 0.002  # a smaller relative error is as good as none
FEW_POINTS = 20  # with only this many in view, a gain counts by half
# Limits on `_gains` over a pose's step. True poses give about 0, and a car's that are slightly late up to 0.4.
POSE_IS_OFF, POSE_IS_WRONG = 0.1, 0.6
# The relative error that a warp adds: this share of the change in depth, and this much for resampling.
STEP_ERROR, RESAMPLING_ERROR = 0.05, 0.001


def given_step(old: StreamFrame, new: StreamFrame) -> np.ndarray | None:
    """From the poses, or else from the LiDAR's scans. None if there are neither."""
    if new.viewpoint.world_from_camera is not None and old.viewpoint.world_from_camera is not None:
        step = np.linalg.solve(new.viewpoint.world_from_camera, old.viewpoint.world_from_camera)
    elif new.scan_map is not None and new.scan_map.step is not None and new.viewpoint.calibration is not None:
        camera_from_lidar = new.viewpoint.calibration.camera_from_points
        step = camera_from_lidar @ np.linalg.inv(camera_from_lidar @ new.scan_map.step)
    else:
        return None
    if 1e-3 < np.linalg.norm(step[:3, 3]) < PIVOT * rotation_angle(step) and is_implausibly_far(_sample(old)):
        warn("the depth seems to be in millimetres and the poses in metres; history needs one unit.", stacklevel=1)
    return step


def is_jump(step: np.ndarray, old: StreamFrame) -> bool:
    return bool(rotation_angle(step) > JUMP_TURN or np.linalg.norm(step[:3, 3]) > JUMP_SHIFT * np.median(_sample(old)))


def best_step(old: StreamFrame, new: StreamFrame, given: np.ndarray | None) -> np.ndarray | None:
    """The `given` step, improved by the images and the measurements. With none given, the images may find one."""
    if given is not None and new.scan_map is not None:  # scans give only a rough step
        planes, tracks = _planes(old, new, given), _tracks(old, new, given)
        terms = (planes,) if tracks is None else (planes, tracks)
        return refined(given, terms, float(np.median(new.grid.on_cells(old.state.depth)[::7, ::7])), is_guess=True)
    if given is not None and not len(old.points):  # only points are kept long enough for a pose's error to build up
        return given
    start = np.eye(4) if given is None else given
    if (tracks := _tracks(old, new, start)) is None:
        return given
    step = refined(start, [tracks], float(np.median(tracks.points[:, 2])), is_guess=given is None)
    # The measurements must agree too, since an image may be late, or a rig askew.
    return step if tracks.prefer(step, start) and _gains(old, new, start, step)[0] > 0 else given


def checked_step(old: StreamFrame, new: StreamFrame, step: np.ndarray) -> np.ndarray | None:
    """A pose's `step`, or one fitted to the measurements if it is a little off. None while the poses are wrong.

    They are wrong once the fit, or standing still, explains the measurements far better. They stay so until the running
    mean of that gain has fallen, since a wrong pose can fit one frame by chance.
    """
    fitted = refined(step, [_planes(old, new, step)], float(np.median(_sample(old))), is_guess=True)
    gains = _gains(old, new, step, fitted, np.eye(4))
    new.pose_doubt = max(*gains, (old.pose_doubt + max(gains)) / 2)
    new.has_wrong_pose = new.pose_doubt > (POSE_IS_OFF if old.has_wrong_pose else POSE_IS_WRONG)
    if new.has_wrong_pose:
        return None
    was_tracked = len(old.points) and old.colours is not None and new.colours is not None
    return fitted if gains[0] > POSE_IS_OFF and not was_tracked else step


def cell_flow(old: StreamFrame, grid: CellGrid, step: np.ndarray | None) -> tuple[CellFlow, float]:
    """The flow, and the most that a pixel moves for each unit of inverse depth. With no step, nothing moves."""
    depth = np.ascontiguousarray(grid.on_cells(old.state.depth))
    if step is None:
        zeros, ones = np.zeros_like(depth), np.ones_like(depth)
        return CellFlow(zeros, zeros, depth, ones, ones, zeros), 0

    step, camera = step.astype(np.float32), grid.cell_camera
    intrinsics = camera.intrinsics.astype(np.float32)
    # Each cell's new place, divided by its old depth. So z is the ratio of its new depth to the old.
    rays, inverse = grid.rays, 1 / depth
    x, y, gain = (row[0] * rays[0] + row[1] * rays[1] + row[2] + row[3] * inverse for row in step[:3])
    with np.errstate(divide="ignore", invalid="ignore"):
        x, y = x / gain, y / gain
        if not camera.lens.is_ideal:
            x, y = camera.lens.distort(np.stack((x.ravel(), y.ravel())).T).T.astype(np.float32).reshape(2, *x.shape)
        x, y = intrinsics[0, 0] * x + intrinsics[0, 1] * y + intrinsics[0, 2], intrinsics[1, 1] * y + intrinsics[1, 2]
    sources = splat(x, y, gain * depth)

    height, width = grid.cells
    across, down = np.arange(width, dtype=np.float32) - x, np.arange(height, dtype=np.float32)[:, None] - y
    unseen, sources = sources < 0, sources.astype(np.intp)
    across, down, depth, gain = (each.take(sources) for each in (grid.cell * across, grid.cell * down, depth, gain))
    across[unseen], down[unseen], gain[unseen] = 0, 0, 1
    drift = STEP_ERROR * abs(gain - 1) + RESAMPLING_ERROR * np.minimum(abs(across) + abs(down), 1)
    sideways = np.hypot(*step[:2, 3]) + 0.25 * abs(step[2, 3]) * width / intrinsics[0, 0]
    parallax = grid.cell * intrinsics[0, 0] * sideways
    return CellFlow(across, down, depth, gain, (~unseen).astype(np.float32), drift), float(parallax)


def _tracks(old: StreamFrame, new: StreamFrame, step: np.ndarray) -> CornerTracks | None:
    if old.colours is None or new.colours is None or new.grid.camera is None:
        return None
    depth, error = map(new.grid.on_cells, old.state[:2])
    return track_corners(step, old.colours, new.colours, depth, error, new.grid.cell_camera)


def _planes(old: StreamFrame, new: StreamFrame, step: np.ndarray) -> PlaneMatches:
    depth, error = map(new.grid.on_cells, old.state[:2])
    return match_planes(step, new.lifted(FITTED_POINTS)[:, :3], depth, error, new.grid.rays, new.grid.cell_camera)


def _gains(old: StreamFrame, new: StreamFrame, step: np.ndarray, *others: np.ndarray) -> list[float]:
    """How much better than `step` each of the `others` lays the new measurements on the last estimate.

    It is the mean log ratio of their errors, shrunk towards 0 where few measurements stay in view.
    """
    assert new.grid.camera is not None
    points, misfits = new.lifted(TESTED_POINTS)[:, :3], np.full((1 + len(others), TESTED_POINTS), np.nan)
    for misfit, each in zip(misfits, (step, *others), strict=True):
        inside, pixels, z = land(apply(np.linalg.inv(each), points), new.grid.camera)
        misfit[inside] = np.log(abs(np.log(z / old.state.depth[pixels[:, 1], pixels[:, 0]])) + LEAST_MISFIT)
    return [np.nansum(gain) / (np.isfinite(gain).sum() + FEW_POINTS) for gain in misfits[0] - misfits[1:]]


def _sample(frame: StreamFrame) -> np.ndarray:
    return frame.state.depth[::7, ::7]
