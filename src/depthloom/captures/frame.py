"""A frame: depth on a camera's grid, whatever the sensor gave."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from depthloom.geometry.calibration import Calibration, Size
from depthloom.geometry.scan import Scan

DENSE_SHARE = 0.25  # a 128-line scan covers less of its image, and a depth camera more


@dataclass(frozen=True, eq=False)
class Frame:
    """Depths are float32 H×W with 0 where unmeasured, and the image is uint8 H×W×3 RGB. What is unknown is None."""

    image: np.ndarray | None = None
    depth: np.ndarray | None = None  # what the sensor gave; only a frame to score may have a truth alone
    truth: np.ndarray | None = None
    lines: np.ndarray | None = None  # the number of the LiDAR line behind each measured pixel of `depth`
    shrunk: Mapping[int, np.ndarray] = field(default_factory=dict)  # a benchmark's own small inputs, by factor
    name: str = ""
    calibration: Calibration | None = None  # with its size, which is the image's or the depth's
    world_from_camera: np.ndarray | None = None
    nanoseconds: int | None = None
    unit: float | None = 1.0  # the metres in a stored step. Depths are in metres, or as stored if this is None
    stored: np.dtype = field(default_factory=lambda: np.dtype(np.float32))
    frame_id: str = ""  # the camera's, in a bag
    camera_from_frame: np.ndarray | None = None  # a stereo camera may stand apart from the frame that it names
    prior: np.ndarray | None = None  # a monocular network's map, as stored
    orientation: int = 1  # the EXIF orientation that would set all of the frame upright
    scale: str | None = None  # what depths are in, if that is no length: "the model's own units"
    scan: Scan | None = None  # the whole sweep's returns as they were projected, in float32 metres
    velocity: np.ndarray | None = None  # the camera's: a rotation vector, then a translation, a second, in its own axes

    @property
    def stamp(self) -> float | None:
        """In seconds."""
        return None if self.nanoseconds is None else self.nanoseconds / 10**9

    @property
    def measured(self) -> np.ndarray:
        """The sensor's depth, or else the truth."""
        return self.best_depth if self.depth is None else self.depth

    @property
    def best_depth(self) -> np.ndarray:
        """The truth, or else the sensor's depth."""
        best = self.depth if self.truth is None else self.truth
        assert best is not None
        return best


def is_dense(depth: np.ndarray) -> bool:
    return int(np.count_nonzero(depth)) > DENSE_SHARE * depth.size


def size_of(pixels: np.ndarray) -> Size:
    return pixels.shape[0], pixels.shape[1]


def shows_same_view(first: Size, second: Size) -> bool:
    """Whether the aspect ratios agree as nearly as a depth camera's and its colour camera's do."""
    return abs(first[0] * second[1] / (first[1] * second[0]) - 1) <= 0.02


def resize_image(image: np.ndarray, size: Size) -> np.ndarray:
    if size_of(image) == size:
        return image
    import cv2

    return cv2.resize(image, size[::-1], interpolation=cv2.INTER_AREA if size[1] < image.shape[1] else cv2.INTER_LINEAR)
