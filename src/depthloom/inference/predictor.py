"""The one way to a model: for the public calls, the commands, `Stream`, evaluation and the node."""

import copy
from collections.abc import Callable
from dataclasses import replace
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

_UNUSED_PRIOR = (
    "a frame's points agreed with the prior nowhere, so it had next to no effect there. It may show another view, or "
    "the model may do better alone with this many points."
)


class Predictor:
    """A job, its loaded model and its options. The options of other jobs are ignored.

    With no `device`, a module runs where it is, and a named model on `default_device`. With `history`, the frames must
    be one camera's, in order.
    """

    def __init__(
        self,
        job: ModelJob,
        model: Model | None = None,
        device: Device = None,
        precision: Precision = "auto",
        *,
        threads: int | None = None,
        filler: Model = DEFAULT_FILLER,
        keep_measured: bool = False,
        size: Size | None = None,
        scale: float | None = None,
        history: bool = False,
        default_device: Device = "cpu",
    ) -> None:
        if threads is not None:
            torch.set_num_threads(threads)
        self.job, self.keep_measured, self.size, self.scale = job, keep_measured, size, scale
        self.network = find_network(DEFAULT_MODELS[job] if model is None else model, job, device, default_device)
        self._run = self._fill = Runner(self.network, precision)
        if job == "denoise":
            self._fill = Runner(find_network(filler, "complete", device, default_device), precision)
        self.estimate_prior: Callable[[np.ndarray], np.ndarray] | None = None  # from a frame's image, if it is set
        self._prior_was_unused = False
        self._history = _new_history() if history else None

    @property
    def frames(self) -> int:
        """How many have come since the history started afresh."""
        return 0 if self._history is None else self._history.frames

    def with_history(self, history: "History | None" = None) -> "Predictor":
        """A copy that shares the model, with `history` or else an empty one."""
        other = copy.copy(self)
        other._history = history or _new_history()
        return other

    def __call__(self, frame: "Frame", size: Size | None = None) -> Result:
        """The result for a capture's frame. `size` overrides the predictor's own."""
        # Models find less of a sky that lies to the side or below, so they are shown a photograph upright.
        depth, image, prior = (_turned(each, frame.orientation) for each in (frame.depth, frame.image, frame.prior))
        if frame.orientation != 1 and self.job == "complete":
            size = depth.shape  # it was resized before it was turned
        if self.estimate_prior is not None and image is not None:
            prior = self.estimate_prior(image)
        scan = None if frame.scan is None or self.job != "complete" else frame.scan.points
        viewpoint = Viewpoint(frame.calibration, frame.world_from_camera, frame.stamp, scan)
        result = self.predict(depth, image, size, prior, viewpoint)
        if self._prior_was_unused:
            warn(_UNUSED_PRIOR, stacklevel=1)
        back = {6: 8, 8: 6}.get(frame.orientation, frame.orientation)  # every other EXIF orientation undoes itself
        return Result(*(_turned(each, back) for each in vars(result).values()))

    def predict(
        self, depth: Any, image: Any = None, size: Any = None, prior: Any = None, viewpoint: Viewpoint | None = None
    ) -> Result:
        """The result for arrays or tensors, in their form. Only a history reads the `viewpoint`."""
        earlier = depth if isinstance(depth, Result) and self.job != "complete" else None
        given = as_depth(depth if earlier is None else earlier.depth)
        size = self.size if size is None else as_size(size)

        def run_job(given: DepthInput) -> Result:
            if self.job == "complete":
                return self._complete(given, image, size or given.size, prior)
            if self.job == "denoise":
                return jobs.denoise(self._run, self._fill, given, as_image(image, len(given.values)), earlier)
            return jobs.upsample(self._run, given, as_image(image, len(given.values)), size, self.scale, earlier)

        if self._history is None:
            result = run_job(given)
        elif len(given.values) > 1:
            raise InputError(f"depth is a batch of {len(given.values)}; give a Stream one frame at a time.")
        elif self.job == "complete":
            result = self._history.complete(run_job, given, image, viewpoint or Viewpoint(), size, self.keep_measured)
        else:
            result = self._history.smooth(self.job, run_job(given), given, image, viewpoint or Viewpoint())
        result = Result(*map(given.in_callers_form, vars(result).values()))
        return result if earlier is None else replace(result, measured=earlier.measured)

    def _complete(self, given: DepthInput, image: Any, size: Size, prior_maps: Any) -> Result:
        prior = None
        if prior_maps is not None:
            from depthloom.inference.prior import Prior  # only a prior needs SciPy

            prior = Prior(prior_maps, len(given.values), given.size, size)
        # A history puts the measurements back itself, after it has filtered the result.
        keeps = self.keep_measured and self._history is None
        result = jobs.complete(self._run, given, as_image(image, len(given.values)), size, keeps, prior)
        self._prior_was_unused = prior is not None and not prior.was_used
        return result


def _new_history() -> "History":
    from depthloom.inference.stream.history import History  # single frames do without OpenCV

    return History()


def _turned(pixels: Any, orientation: int) -> Any:
    return pixels if pixels is None or orientation == 1 else np.ascontiguousarray(turned(pixels, orientation))
