"""A frame's picture and maps, compressed. The viewer colours the maps, and shows the value under the pointer."""

from typing import Any

import cv2
import numpy as np

from depthloom.captures.frame import Frame, resize_image, size_of
from depthloom.preview import drawable
from depthloom.result import Result
from depthloom.view.runtime import rr

LONGEST = 1280  # pixels along a side
_SPARSE = 0.2
_TOP = 65535
_DEPTH_STEPS, _UNCERTAINTY_STEPS = 1000, 20  # in the median value
_SETTLING = 0.2  # of the way to each frame's own range of colours


class Maps:
    """Of one camera. Colours follow the scene slowly, so that they do not flicker."""

    def __init__(self) -> None:
        self._ends: dict[str, np.ndarray] = {}

    def of(self, frame: Frame, result: Result | None) -> dict[str, Any]:
        """By name. Without a result, the measurements are laid over the picture."""
        depth = frame.measured if result is None else result.depth
        zoom = min(LONGEST / max(depth.shape), 1)
        size = max(round(depth.shape[0] * zoom), 1), max(round(depth.shape[1] * zoom), 1)
        sky = np.zeros(size, bool) if result is None or result.sky is None else _sampled(result.sky, size) > 0.5
        measured = _visible(frame.measured, size)
        depth = measured if result is None else _sampled(depth, size)
        ends = self._settled("depth", depth, sky, (1, 97))
        maps = {} if frame.image is None else {"picture": _jpeg(resize_image(frame.image, size))}
        maps["input"] = _png(measured, ends, _DEPTH_STEPS, "turbo")
        if result is None:
            if frame.image is not None:
                maps["overlay"] = _jpeg(_laid_over(resize_image(frame.image, size), _sampled(measured, size), ends))
            return maps
        maps["depth"] = _png(np.where(sky, 0, depth), ends, _DEPTH_STEPS, "turbo")
        if result.uncertainty is not None:
            uncertainty = np.where(sky, 0, _sampled(result.uncertainty, size))
            ends = self._settled("uncertainty", uncertainty, sky, (0, 85))
            maps["uncertainty"] = _png(uncertainty, ends, _UNCERTAINTY_STEPS, "inferno")
        return maps

    def _settled(self, name: str, values: np.ndarray, sky: np.ndarray, percentiles: tuple[int, int]) -> np.ndarray:
        ground = values[~sky & (values > 0)]
        own = np.percentile(ground, percentiles) * (1, 1.01) if ground.size else np.array([0.0, 1.0])
        own[0] = max(own[0] - 0.1 * (own[1] - own[0]), 0)  # the darkest colour is for pixels with no value
        before = self._ends.get(name, own)
        self._ends[name] = before + _SETTLING * (own - before)
        return self._ends[name]


def _sampled(values: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    return cv2.resize(np.ascontiguousarray(values, np.float32), size[::-1], interpolation=cv2.INTER_NEAREST_EXACT)


def _visible(measured: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """A scan as dots, and a small map at its own size."""
    if 0 < np.count_nonzero(measured) < _SPARSE * measured.size:
        return drawable(measured, size)
    return _sampled(measured, min(size, size_of(measured)))


def _laid_over(picture: np.ndarray, depth: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """In the colours that the viewer gives the input."""
    colours = cv2.applyColorMap(np.interp(depth, ends, (0, 255)).astype(np.uint8), cv2.COLORMAP_TURBO)[..., ::-1]
    return np.where(depth[..., None] > 0, colours, picture)


def _jpeg(image: np.ndarray) -> Any:
    encoded = cv2.imencode(".jpg", cv2.cvtColor(image, cv2.COLOR_RGB2BGR), (cv2.IMWRITE_JPEG_QUALITY, 85))[1]
    return rr.EncodedImage(contents=encoded.tobytes(), media_type="image/jpeg")


def _png(values: np.ndarray, ends: np.ndarray, steps: int, colours: str) -> Any:
    """16 bits, at a round step. Values past their end are cut there."""
    known = values[values > 0]
    meter = 10 ** np.ceil(np.log10(steps / np.median(known))) if known.size else 1.0
    meter = meter / 10 if known.size and np.percentile(known, 99.9) * meter > _TOP else meter
    stored = np.rint(values.astype(np.float64) * meter).clip(0, _TOP).astype(np.uint16)
    encoded = cv2.imencode(".png", stored, (cv2.IMWRITE_PNG_COMPRESSION, 2))[1]
    return rr.EncodedDepthImage(
        encoded.tobytes(), media_type="image/png", meter=meter, colormap=colours, depth_range=ends * meter
    )
