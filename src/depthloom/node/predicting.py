"""The model's step for a live frame."""

from typing import Any

import torch

import depthloom.inference
from depthloom.captures.frame import Frame
from depthloom.geometry.calibration import Size
from depthloom.inference.running import find_network
from depthloom.inference.stream import Stream
from depthloom.node.settings import Settings
from depthloom.pipeline.settings import DEFAULT_MODELS
from depthloom.result import Result


class Predictor:
    def __init__(self, settings: Settings) -> None:
        if settings.threads is not None:
            torch.set_num_threads(settings.threads)
        name = settings.model or DEFAULT_MODELS[settings.job]
        self._model = find_network(name, settings.job, settings.device or "cpu", torch.empty(0))
        self._settings, self.stream = settings, Stream(None, self._model, precision=settings.precision)

    def __call__(self, frame: Frame, whole: Size | None) -> Result:
        """`whole` is the size to upsample to."""
        settings, options = self._settings, dict[str, Any]()
        if settings.job == "complete":
            options |= {"size": settings.size, "keep_measured": settings.keep_measured}
        elif settings.job == "upsample":
            options["size"] = whole
        if not settings.history:
            options |= {"model": self._model, "precision": settings.precision}
            return getattr(depthloom.inference, settings.job)(frame.depth, frame.image, **options)
        if frame.scan is not None:
            options["scan"] = frame.scan.points
        self.stream.calibration = frame.calibration
        options |= {"world_from_camera": frame.world_from_camera, "stamp": frame.stamp}
        return getattr(self.stream, settings.job)(frame.depth, frame.image, **options)
