"""Warps the last frame into the new one before the model runs, and merges it with the model's result afterwards."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, NamedTuple
from warnings import warn

import cv2
import numpy as np

from depthloom.errors import InputError
from depthloom.geometry.maps import as_array, as_rgb8, on_grid, resize_nearest, size_of
from depthloom.geometry.poses import rigid
from depthloom.geometry.sky import is_sky
from depthloom.inference.arrays import DepthInput, Viewpoint, describe, is_scan
from depthloom.inference.stream.changes import falling, find_changes, moved_points, worth_adding
from depthloom.inference.stream.ego_motion import best_step, checked_step, given_step, is_jump
from depthloom.inference.stream.frame import CellGrid, StreamFrame, cell_flow
from depthloom.motion import register_scan
from depthloom.ops.temporal import CellFlow, FilterSettings, FilterState, temporal_filter
from depthloom.result import Result

Complete = Callable[[DepthInput], Result]

SHORTEST_SIDE = 8  # a frame with a shorter side than this is processed without history
RESTARTS_TO_WARN = 4  # warn after this many consecutive restarts
# A frame's points are carried to later frames only if they are within this count and this share of its pixels.
MOST_POINTS, MOST_SHARE = 12_000, 0.1
# The share of its weight that the history loses per warp: by a pose, and by the less accurate motion from scans.
POSE_FORGETTING, SCAN_FORGETTING = 0.3, 0.7
STRICTNESS = 20  # warps misplace edges, so in motion the past fades out where it differs by over 1 / STRICTNESS
USUAL_ERROR = 0.02  # the relative error assumed for a model that gives no uncertainty
HORIZON_SLACK = 2  # in a still view the sky keeps its earlier depth, unless that is this many times the new one
BIAS_BLOCK, BIAS_RATE = 8, 0.3  # for `_running_bias`: a block's side in cells, and the new frame's weight
# As the bias's mean² / mean square rises through this range, the past's weight falls to 0. Pure noise gives 0.18.
BIAS_RANGE = (0.3, 0.7)
_WRONG_POSES = (
    "the poses do not fit the depth, so frames get no history while that lasts. A pose must be world_from_camera, "
    "with x right, y down and z forward, in the depth's unit and at its time. Check the calibration too."
)


class Warp(NamedTuple):
    """The last frame, warped into the new frame's view."""

    old: StreamFrame
    flow: CellFlow
    parallax: float
    motion: float  # from 0 for a still view, to 1 for one that has moved by a pixel or more
    points: np.ndarray  # the earlier frames' points that are still valid
    pixels: np.ndarray  # the flat index of each point's pixel in the new frame


@dataclass
class History:
    """One camera's earlier frames. `last` changes only after a frame succeeds. Results hold 1×1×H×W arrays."""

    max_gap: float = 1.0
    refuses_new_size: bool = False  # if the frame size changes, True raises an error and False restarts the history
    last: StreamFrame | None = None
    frames: int = 0  # frames since the last restart
    restarts: int = 0  # consecutive frames that restarted the history
    warned: set[str] = field(default_factory=set)

    def complete(
        self, predict: Complete, given: DepthInput, measured: np.ndarray, image: Any, viewpoint: Viewpoint
    ) -> Result:
        """Call `predict` on this frame's points plus earlier ones. `measured` is `given` at the result's size."""
        new, warp = self._begin("complete", measured[0, 0], given, image, viewpoint)
        if len(new.measured_at) <= min(MOST_SHARE * new.measured.size, MOST_POINTS):
            new.points = new.lifted(MOST_POINTS)
        if warp is not None and len(warp.points) and len(added := worth_adding(new, warp.points, warp.pixels)):
            both, (rows, columns) = given.values[0, 0].copy(), given.without_padding(new.grid.size).shape[2:]
            unpadded, at = both[:rows, :columns], on_grid(warp.pixels[added], new.grid.size, (rows, columns))
            unpadded.flat[at] = np.where(unpadded.flat[at] > 0, unpadded.flat[at], warp.points[added, 2])
            result, own = predict(replace(given, values=both[None, None])), given.values > 0
            # Remove the earlier frames' points from `measured` and `rejected`, which describe only this frame's input.
            rejected = None if result.rejected is None else result.rejected & own
            result = replace(result, rejected=rejected, measured=result.measured * own[..., :rows, :columns])
        else:
            result = predict(given)
        return self._finish(new, warp, result)

    def smooth(self, job: str, result: Result, given: DepthInput, image: Any, viewpoint: Viewpoint) -> Result:
        """Merge a denoised or upsampled `result` with the past. At measured pixels, its depth counts as measured."""
        depth = result.depth[0, 0]
        measured = depth * resize_nearest(given.values[0, 0] > 0, depth.shape)
        return self._finish(*self._begin(job, measured, given, image, viewpoint), result)

    def _begin(
        self, job: str, measured: np.ndarray, given: DepthInput, image: Any, viewpoint: Viewpoint
    ) -> tuple[StreamFrame, Warp | None]:
        """The new frame, and the last one warped into it unless the history starts afresh."""
        viewpoint, old = _checked(viewpoint), self.last
        image = None if image is None else as_rgb8(image)
        grid = CellGrid.of(viewpoint.calibration, measured.shape, None if image is None else size_of(image), given.size)
        if old is not None and grid.is_like(old.grid, 0):
            grid = old.grid  # reuse its cached rays
        new = StreamFrame(job, grid, viewpoint._replace(scan=None), measured)
        if old is not None and self._reason_to_restart(old, new):
            old = None
        if image is not None and min(grid.size) >= SHORTEST_SIDE:
            new.colours = grid.colours(image)
        if viewpoint.world_from_camera is None and viewpoint.scan is not None:
            try:
                new.scan_map = register_scan(None if old is None else old.scan_map, viewpoint.scan)
            except InputError as error:  # KISS-ICP is not installed
                self._warn_once(f"the scans give no poses, so history helps less; {error}")
        return new, None if old is None else self._warp(old, new)

    def _reason_to_restart(self, old: StreamFrame, new: StreamFrame) -> str | None:
        """Why the stamps, job, camera or size rule out using `old` for `new`. None if they do not."""
        then, now = old.viewpoint.stamp, new.viewpoint.stamp
        if then is not None and now is not None and not 0 < now - then <= self.max_gap:
            return f"each stamp must be later than the last, by {self.max_gap:g} at most. Are they in seconds?"
        is_same_camera = new.job == old.job and new.viewpoint.calibration is old.viewpoint.calibration
        if self.refuses_new_size and is_same_camera and new.grid.size != old.grid.size:
            raise InputError(
                f"this frame is {describe(new.grid.size)}, and those before it were {describe(old.grid.size)}. Give "
                "each camera a Stream of its own, or call reset() when the size changes."
            )
        if new.job != old.job or not new.grid.is_like(old.grid):
            return "the call or the camera keeps changing. Give each a Stream of its own."
        return f"a frame needs {SHORTEST_SIDE} pixels a side." if min(new.grid.size) < SHORTEST_SIDE else None

    def _warp(self, old: StreamFrame, new: StreamFrame) -> Warp | None:
        new.pose_doubt, new.has_wrong_pose = old.pose_doubt, old.has_wrong_pose
        given = given_step(old, new)
        if given is not None and is_jump(given, old):
            return None
        step = best_step(old, new, given)
        is_from_poses = given is not None and new.scan_map is None
        if step is not None and is_from_poses and (step := checked_step(old, new, step)) is None:
            self._warn_once(_WRONG_POSES)
            return None
        if step is not None and abs(step - np.eye(4)).max() < 1e-9:
            step = None
        flow, parallax = cell_flow(old, new.grid, step)
        if (changes := find_changes(old, new, flow, is_posed=given is not None)) is None:
            return None
        motion = min(float(np.mean(abs(flow.across[::4, ::4]) + abs(flow.down[::4, ::4]))), 1)
        forgetting = POSE_FORGETTING if given is None or is_from_poses else SCAN_FORGETTING
        trust, offset = changes
        points, pixels = moved_points(old, new.grid, step, flow, trust, offset)
        flow = flow._replace(trust=trust * np.float32(1 - forgetting * motion))
        return Warp(old, flow, parallax, motion, points, pixels)

    def _finish(self, new: StreamFrame, warp: Warp | None, result: Result) -> Result:
        """Merge the model's `result` with the warped past, and store a copy for the next frame."""
        depth = result.depth[0, 0]
        error = np.full_like(depth, USUAL_ERROR) if result.uncertainty is None else result.uncertainty[0, 0] / depth
        sky = np.zeros_like(depth) if result.sky is None else result.sky[0, 0]
        old = self.last
        self.restarts = self.restarts + 1 if warp is None and old is not None else 0
        if old is not None and self.restarts == RESTARTS_TO_WARN and not new.has_wrong_pose:
            misfit = "no frame fits the one before it. Check their order, and that poses and depth have one unit."
            cause = self._reason_to_restart(old, new) or misfit
            self._warn_once(f"history starts afresh frame after frame, so it does not help: {cause}")
        if warp is None:
            new.state = FilterState(depth.copy(), error, np.ones_like(depth), sky.copy())
        else:
            new.points = np.concatenate((new.points, warp.points))[:MOST_POINTS]
            new.bias = _running_bias(warp, new.grid, depth, error)
            new.state = state = _filtered(warp, new, FilterState(depth, error, depth, sky))  # `frames` gets a dummy
            merged = {"depth": state.depth.copy(), "uncertainty": state.depth * state.error, "sky": state.sky.copy()}
            had = [name for name in merged if getattr(result, name) is not None]
            result = replace(result, **{name: merged[name][None, None] for name in had})
        self.last, self.frames = new, 1 if warp is None else self.frames + 1
        return result

    def _warn_once(self, message: str) -> None:
        if message not in self.warned:
            self.warned.add(message)
            warn(message, stacklevel=1)


def _filtered(warp: Warp, new: StreamFrame, now: FilterState) -> FilterState:
    assert new.bias is not None
    past, settings = warp.old.state, FilterSettings(strictness=float(STRICTNESS * warp.motion**2))
    squared_mean, mean_square = (cv2.blur(each, (3, 3)) for each in (new.bias[..., 0] ** 2, new.bias[..., 1]))
    is_unbiased = cv2.resize(falling(squared_mean / (mean_square + 1e-5), *BIAS_RANGE), new.grid.cells[::-1])
    flow = warp.flow._replace(trust=warp.flow.trust * is_unbiased)
    state = temporal_filter(past, flow, new.grid.cell, warp.parallax, now, settings)
    if (in_sky := is_sky(state.sky)).any():
        horizon, earlier = now.depth.max(), past.depth.max()
        horizon = max(horizon, earlier) if warp.motion < 1 and earlier < HORIZON_SLACK * horizon else horizon
        np.minimum(state.depth, horizon, out=state.depth)
        np.copyto(state.depth, horizon, where=in_sky)
        np.copyto(state.error, 1, where=in_sky)
    return state


def _running_bias(warp: Warp, grid: CellGrid, depth: np.ndarray, error: np.ndarray) -> np.ndarray:
    """Per block of cells, the running mean and mean square of the log ratio of the new `depth` to the history."""
    flow, bias, some = warp.flow, warp.old.bias, np.s_[::2, ::2]
    gap = np.log(grid.on_cells(depth)[some] / (flow.old_depth[some] * flow.gain[some]))
    gap = (gap / (3 * grid.on_cells(error)[some] + 0.01)).clip(-1, 1) * flow.trust[some]
    gap = cv2.resize(gap, [-(-side // BIAS_BLOCK) for side in grid.cells[::-1]], interpolation=cv2.INTER_AREA)
    now = np.dstack((gap, gap * gap))  # noise averages out of the mean over frames, whereas a slow change does not
    return BIAS_RATE * now if bias is None else bias + BIAS_RATE * (now - bias)


def _checked(viewpoint: Viewpoint) -> Viewpoint:
    calibration, pose, stamp, scan = viewpoint
    if stamp is not None and not (isinstance(stamp, Real) and np.isfinite(float(stamp))):
        raise InputError(f"stamp is {stamp!r}; give the frame's time as a number of seconds, or None.")
    if calibration is None and (pose is not None or scan is not None):
        raise InputError("a pose or a scan is of no use without a camera; give the Stream a calibration.")
    if pose is not None:
        if (pose := as_array(pose, "world_from_camera")).shape not in ((4, 4), (3, 4)):
            raise InputError(f"world_from_camera has shape {pose.shape}; give a 4×4 matrix, or None.")
        try:
            pose = rigid(pose)
        except InputError as error:
            raise InputError(f"world_from_camera is no pose: {error}") from None
    if scan is not None and not is_scan(scan := as_array(scan, "scan")):
        raise InputError(f"scan has shape {scan.shape}; give N×3 points in the LiDAR's frame.")
    return Viewpoint(calibration, pose, None if stamp is None else float(stamp), scan)
