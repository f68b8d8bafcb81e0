"""The model's step. PyTorch is imported only here, once a frame has been read and found sound."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, Literal
from warnings import warn

import numpy as np

from depthloom.captures.frame import Frame
from depthloom.errors import InputError
from depthloom.io.units import UnknownUnitError
from depthloom.pipeline import ranks
from depthloom.pipeline.priors import names_estimator
from depthloom.pipeline.settings import DEFAULT_MODELS, Runtime
from depthloom.result import Result

if TYPE_CHECKING:
    from depthloom.inference.stream import Stream

ModelJob = Literal["complete", "denoise", "upsample"]
Predictor = Callable[[Frame], Result]

_UNUSED_PRIOR = (
    "a frame's points bore the prior out nowhere, so it had next to no effect there. It may show another view, or "
    "the model may do better alone with this many points."
)
_FRESH_STARTS = "as it does after every gap in time, jump in pose, or change of size or calibration."


class FramePredictor:
    """Called with a frame, it takes that frame alone."""

    def __init__(
        self,
        job: ModelJob,
        network: dict[str, Any],
        options: dict[str, Any],
        estimate: Callable[[np.ndarray], np.ndarray] | None,
    ) -> None:
        self._job, self._network, self._options, self._estimate = job, network, options, estimate
        self._has_started_afresh = False

    def __call__(self, frame: Frame) -> Result:
        from depthloom.inference.completion import complete_and_judge
        from depthloom.inference.denoising import denoise
        from depthloom.inference.upsampling import upsample

        options = self._network | self._options_for(frame)
        if self._job != "complete":
            return (denoise if self._job == "denoise" else upsample)(frame.depth, frame.image, **options)
        result, believed = complete_and_judge(frame.depth, frame.image, **options)
        _warn_unless_believed(believed)
        return result

    def with_history(self) -> Predictor:
        """A predictor for one camera's frames, in order, with an empty history."""
        from depthloom.inference.stream import Stream

        stream, last_size = Stream(None, **self._network), None

        def predict(frame: Frame) -> Result:
            nonlocal last_size
            guide = frame.image if self._job == "upsample" else None
            size = frame.measured.shape, None if guide is None else guide.shape
            is_first = not stream.frames
            if size != last_size:
                stream.reset()
            last_size, result = size, self._continue(stream, frame)
            if stream.frames == 1 and not is_first and not self._has_started_afresh:
                self._has_started_afresh = True
                warn(f"--history starts afresh at frame {frame.name}, {_FRESH_STARTS}", stacklevel=1)
            return result

        return predict

    def _continue(self, stream: "Stream", frame: Frame) -> Result:
        if frame.world_from_camera is not None:
            if frame.unit is None:
                raise UnknownUnitError(frame.measured, "--history with poses")
            if frame.calibration is None:
                raise InputError("--history with poses needs the camera's intrinsics; give --calib, or --fov.")
        options = self._options_for(frame) | ({} if frame.scan is None else {"scan": frame.scan.points})
        stream.calibration = frame.calibration
        result: Result = getattr(stream, self._job)(
            frame.depth, frame.image, world_from_camera=frame.world_from_camera, stamp=frame.stamp, **options
        )
        if self._job == "complete":
            _warn_unless_believed(stream.believed)
        return result

    def _options_for(self, frame: Frame) -> dict[str, Any]:
        if self._job != "complete":
            return self._options
        prior = frame.prior if self._estimate is None or frame.image is None else self._estimate(frame.image)
        # A turned frame was brought to --size before its turn.
        return self._options | {"prior": prior} | ({} if frame.orientation == 1 else {"size": None})


def load_predictor(job: ModelJob, runtime: Runtime, prior: str | None, **options: Any) -> FramePredictor:
    """`prior` is --prior, and `options` go to the call of that name."""
    import torch

    from depthloom.inference.running import find_network
    from depthloom.pipeline.monocular import load_estimator

    if runtime.threads is not None:
        torch.set_num_threads(runtime.threads)
    device = runtime.device
    if ranks.world_size() > 1 and device == "cuda" and torch.cuda.is_available():
        device = f"cuda:{ranks.local_rank() % torch.cuda.device_count()}"
    find = partial(find_network, device=device or "cpu", depth=torch.empty(0))
    network = {"model": find(runtime.model or DEFAULT_MODELS[job], job), "device": None, "precision": runtime.precision}
    if job == "denoise":
        options["filler"] = find(options["filler"], "complete")
    estimate = load_estimator(prior, torch.device(device or "cpu")) if prior and names_estimator(prior) else None
    return FramePredictor(job, network, options, estimate)


def _warn_unless_believed(believed: list[bool]) -> None:
    if not all(believed):
        warn(_UNUSED_PRIOR, stacklevel=1)
