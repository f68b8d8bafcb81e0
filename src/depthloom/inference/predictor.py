"""The one way to a model: for the public calls, the commands, `Stream`, evaluation and the node."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any
from warnings import warn

import numpy as np
import torch

from depthloom.errors import InputError
from depthloom.geometry.maps import Size
from depthloom.inference import DEFAULT_FILLER, DEFAULT_MODELS, ModelJob, Precision, jobs
from depthloom.inference.arrays import DepthInput, Viewpoint, as_depth, as_image, as_size
from depthloom.inference.runner import Device, Model, Runner, find_network
from depthloom.io.image import turned
from depthloom.result import Result

if TYPE_CHECKING:
    from depthloom.captures.frame import Frame
    from depthloom.inference.stream.history import History

Past = tuple["History", Viewpoint] | None  # a camera's earlier frames, and from where and when it took the new one
_UNUSED_PRIOR = (
    "a frame's points agreed with the prior nowhere, so it had next to no effect there. It may show another view, or "
    "the model may do better alone with this many points."
)


@dataclass
class Predictor:
    """A job, its loaded model and its options. The options of other jobs are ignored."""

    job: ModelJob
    model: Model | None = None
    device: Device = None  # with none, a module runs where it is, and a named model on `default_device`
    precision: Precision = "auto"
    threads: int | None = None
    filler: Model = DEFAULT_FILLER
    keep_measured: bool = False
    size: Size | None = None
    scale: float | None = None
    default_device: Device = "cpu"
    estimate_prior: Callable[[np.ndarray], np.ndarray] | None = None  # from a frame's image
    history: bool = False  # ALIAS

    def __post_init__(self) -> None:
        self._history = None  # ALIAS
        if self.history:  # ALIAS
            from depthloom.inference.stream.history import History  # ALIAS

            self._history = History()  # ALIAS
        if self.threads is not None:
            torch.set_num_threads(self.threads)
        self._run = self._runner(DEFAULT_MODELS[self.job] if self.model is None else self.model, self.job)
        self._fill = self._runner(self.filler, "complete") if self.job == "denoise" else self._run
        self._prior_was_unused = False

    @property  # ALIAS
    def frames(self) -> int:  # ALIAS
        return 0 if self._history is None else self._history.frames  # ALIAS

    def __call__(self, frame: "Frame", size: Size | None = None, history: "History | None" = None) -> Result:
        """The result for a capture's frame. `size` overrides the predictor's own. `history` is the camera's."""
        history = history or self._history  # ALIAS
        # Models find less of a sky that lies to the side or below, so they are shown a photograph upright.
        depth, image, prior = (_turned(each, frame.orientation) for each in (frame.depth, frame.image, frame.prior))
        if frame.orientation != 1 and self.job == "complete":
            size = depth.shape  # it was resized before it was turned
        if self.estimate_prior is not None and image is not None:
            prior = self.estimate_prior(image)
        scan = None if frame.scan is None or self.job != "complete" else frame.scan.points
        viewpoint = Viewpoint(frame.calibration, frame.world_from_camera, frame.stamp, scan)
        result = self.predict(depth, image, size, prior, None if history is None else (history, viewpoint))
        if self._prior_was_unused:
            warn(_UNUSED_PRIOR, stacklevel=1)
        back = {6: 8, 8: 6}.get(frame.orientation, frame.orientation)  # every other EXIF orientation undoes itself
        return Result(*(_turned(each, back) for each in vars(result).values()))

    def predict(self, depth: Any, image: Any = None, size: Any = None, prior: Any = None, past: Past = None) -> Result:
        """The result for arrays or tensors, in their form."""
        given = as_depth(depth, may_be_result=self.job != "complete")
        size, frames = self.size if size is None else as_size(size), len(given.values)
        if past is not None and frames > 1:
            raise InputError(f"depth is a batch of {frames}; give a Stream one frame at a time.")
        if self.job == "complete":
            return given.in_callers_form(self._complete(given, image, size or given.size, prior, past))
        if self.job == "denoise":
            result = jobs.denoise(self._run, self._fill, given, as_image(image, frames))
        else:
            result = jobs.upsample(self._run, given, as_image(image, frames), size, self.scale)
        if past is not None:
            history, viewpoint = past
            result = history.smooth(self.job, result, given, image, viewpoint)
        return given.in_callers_form(result)

    def _complete(self, given: DepthInput, image: Any, size: Size, prior_maps: Any, past: Past) -> Result:
        prior = None
        if prior_maps is not None:
            from depthloom.inference.prior import Prior  # only a prior needs SciPy

            prior = Prior(self._run, prior_maps, given, size)

        def complete(points: DepthInput, keep_measured: bool = False) -> Result:
            result = jobs.complete(self._run, points, as_image(image, len(given.values)), size, keep_measured, prior)
            self._prior_was_unused = prior is not None and not prior.was_used
            return result

        if past is None:
            return complete(given, self.keep_measured)
        (history, viewpoint), measured = past, given.on_grid(size)
        result = history.complete(complete, given, measured, image, viewpoint)
        return jobs.with_measurements(result, measured) if self.keep_measured else result

    def _runner(self, model: Model, job: ModelJob) -> Runner:
        return Runner(find_network(model, job, self.device, self.default_device), self.precision)


def _turned(pixels: Any, orientation: int) -> Any:
    return pixels if pixels is None or orientation == 1 else np.ascontiguousarray(turned(pixels, orientation))
