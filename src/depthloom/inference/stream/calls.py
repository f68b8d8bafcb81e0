"""`Stream`: the public calls, for frames that come in order."""

from numbers import Real
from typing import Any

import torch

from depthloom.errors import InputError
from depthloom.geometry.calibration import Calibration, Size
from depthloom.geometry.scan import Scan
from depthloom.inference.arrays import Depth, as_array, as_size
from depthloom.inference.completion import complete_and_judge
from depthloom.inference.denoising import denoise
from depthloom.inference.precision import Precision
from depthloom.inference.running import Device, Model
from depthloom.inference.stream.estimates import as_result, with_measured, without_earlier_points
from depthloom.inference.stream.frames import as_plane, covered, is_scan, on_grid, one_frame, projected, size_of
from depthloom.inference.stream.history import History
from depthloom.inference.stream.odometry import Moment
from depthloom.inference.stream.points import NO_POINTS, joined, worth_keeping
from depthloom.inference.stream.view import View
from depthloom.inference.upsampling import upsample
from depthloom.models.base import Job
from depthloom.result import Result


class Stream:
    """One camera's frames, in order. Each is helped by those before it, and is steadier for them.

    `calibration` comes from `read_calibration`. With None, only what has not changed is steadied. `model`, `device`
    and `precision` are as in the single-frame calls, whose default models apply. A frame that comes more than
    `max_gap` seconds after the last starts afresh.
    """

    def __init__(
        self,
        calibration: Calibration | None,
        model: Model | None = None,
        device: Device = None,
        precision: Precision = "auto",
        *,
        max_gap: float = 1.0,
    ) -> None:
        if calibration is not None and not isinstance(calibration, Calibration):
            raise InputError(f"calibration must come from read_calibration, not be a {type(calibration).__name__}.")
        if not isinstance(max_gap, float | Real) or not max_gap > 0:
            raise InputError(f"max_gap is {max_gap!r}; give a number of seconds above 0.")
        self.calibration, self.model, self.device, self.precision = calibration, model, device, precision
        self.believed: list[bool] = []  # for the pipeline: whether the last frame's prior was borne out
        self._history = History(max_gap)

    @property
    def frames(self) -> int:
        """How many have come since it started afresh."""
        return 0 if self._history.memory is None else self._history.memory.frames

    def reset(self) -> None:
        """Forget all earlier frames."""
        self._history.memory = None

    def complete(
        self,
        depth: Any,
        image: Any = None,
        *,
        world_from_camera: Any = None,
        stamp: float | None = None,
        scan: Any = None,
        keep_measured: bool = False,
        size: Size | None = None,
        prior: Any = None,
    ) -> Result:
        """As `depthloom.complete`, for one frame. `depth` is a map, or an N×3 scan in the LiDAR's frame.

        `world_from_camera` is 4×4, in the depth's unit, and `stamp` is in seconds. With no pose, the motion comes from
        `depth` if that is a scan, or from `scan`: the sweep from which the map was projected.
        """
        depth, scan = (each.points if isinstance(each, Scan) else each for each in (depth, scan))
        depth = depth if isinstance(depth, torch.Tensor) else as_array(depth, "depth")
        size, seen = None if size is None else as_size(size), size_of(image)
        scan = depth if scan is None and is_scan(depth) else scan
        moment = Moment.checked(stamp, world_from_camera, scan, self.calibration)
        if self.calibration is not None and is_scan(depth):
            depth = projected(depth, self.calibration, seen or size)
        given = one_frame(depth)
        view = View.of(self.calibration, size or given.size, seen, given.size)
        measured = on_grid(given, view.size)
        step = self._history.begin("complete", view, self.calibration, moment, image, measured)

        earlier = step.recalled.landed if step.recalled is not None and len(step.recalled.landed.points) else None
        depth = given if earlier is None else joined(given, earlier, view)
        model = "dcga-lite" if self.model is None else self.model
        result, self.believed = complete_and_judge(depth, image, model, self.device, False, size, self.precision, prior)
        estimate = self._history.finish(step, result, worth_keeping(measured, step.view))
        if step.recalled is not None:
            result = as_result(estimate, result, given)
        if earlier is not None:
            result = without_earlier_points(result, given)
        return with_measured(result, measured, given) if keep_measured else result

    def denoise(
        self,
        depth: Any,
        image: Any = None,
        *,
        world_from_camera: Any = None,
        stamp: float | None = None,
        filler: Model = "dcga-nano",
    ) -> Result:
        """As `depthloom.denoise`, for one frame. The pose and the stamp are as in `complete`."""
        moment = Moment.checked(stamp, world_from_camera, None, self.calibration)
        given = one_frame(depth.depth if isinstance(depth, Result) else depth)
        result = denoise(depth, image, filler=filler, **self._options())
        return self._steadied("denoise", result, given, image, moment)

    def upsample(
        self,
        depth: Any,
        image: Any = None,
        *,
        world_from_camera: Any = None,
        stamp: float | None = None,
        size: Size | None = None,
        scale: float | None = None,
    ) -> Result:
        """As `depthloom.upsample`, for one frame. The pose and the stamp are as in `complete`."""
        moment = Moment.checked(stamp, world_from_camera, None, self.calibration)
        given = one_frame(depth.depth if isinstance(depth, Result) else depth)
        result = upsample(depth, image, size=size, scale=scale, **self._options())
        return self._steadied("upsample", result, given, image, moment)

    def _options(self) -> dict[str, Any]:
        return {"device": self.device, "precision": self.precision} | (
            {} if self.model is None else {"model": self.model}
        )

    def _steadied(self, job: Job, result: Result, given: Depth, image: Any, moment: Moment) -> Result:
        depth = as_plane(result.depth)
        view = View.of(self.calibration, (depth.shape[0], depth.shape[1]), size_of(image), given.size)
        step = self._history.begin(job, view, self.calibration, moment, image, depth * covered(given, view.size))
        estimate = self._history.finish(step, result, NO_POINTS)
        return result if step.recalled is None else as_result(estimate, result, given)
