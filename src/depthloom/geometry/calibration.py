"""A camera's intrinsics and lens, and the transform from the depth sensor to that camera."""

import math
import re
from dataclasses import dataclass, field, replace
from typing import Any
from warnings import warn

import numpy as np

from depthloom.errors import InputError, check_size
from depthloom.geometry.lens import Lens, reported_lens
from depthloom.geometry.maps import Size, as_array, as_size, is_tensor, same_shape
from depthloom.geometry.poses import is_last_row, rigid

MAX_TIME_OFFSET = 0.5  # seconds; the rig's motion cannot be extrapolated over a longer time
# `fit` warns if `off_centre` exceeds _DOUBTFUL, and raises an error if it exceeds _OUTSIDE.
_DOUBTFUL, _OUTSIDE = 0.15, 0.5


@dataclass(frozen=True, eq=False)
class Calibration:
    intrinsics: np.ndarray  # 3×3, in pixels
    camera_from_lidar: np.ndarray | None = None  # 4×4, in metres; None if points are in the camera's frame already
    size: Size | None = None  # the image size that `intrinsics` is for; None if the file does not state it
    lens: Lens = field(default_factory=Lens)
    depth_camera: "Calibration | None" = None  # a depth camera with its own viewpoint, used in place of a LiDAR
    time_offset: float = 0.0  # seconds to add to an image's timestamp to get its exposure time on the LiDAR's clock

    def __post_init__(self) -> None:
        object.__setattr__(self, "intrinsics", _checked_intrinsics(self.intrinsics))
        if self.camera_from_lidar is not None:
            object.__setattr__(self, "camera_from_lidar", rigid(self.camera_from_lidar))
        if self.size is not None:
            check_size(*self.size, "the calibrated image")
        if not abs(self.time_offset) <= MAX_TIME_OFFSET:
            raise InputError(
                f"time_offset is {self.time_offset:g}; give it in seconds, up to {MAX_TIME_OFFSET:g} either way. "
                "Clocks that are further apart need the stamps themselves corrected."
            )

    @property
    def camera_from_points(self) -> np.ndarray:
        return np.eye(4) if self.camera_from_lidar is None else self.camera_from_lidar

    @classmethod
    def from_projection(
        cls, projection: np.ndarray, reference_from_lidar: np.ndarray | None, size: Size | None = None
    ) -> "Calibration":
        """Build from a rectified 3×4 projection K·[I | t], where t is the offset from the reference camera."""
        intrinsics = _checked_intrinsics(projection[:, :3])
        offset = np.linalg.solve(intrinsics, projection[:, 3])
        if reference_from_lidar is None:
            return cls(intrinsics, np.column_stack([np.eye(3), offset]) if offset.any() else None, size)
        camera_from_lidar = rigid(reference_from_lidar)
        camera_from_lidar[:3, 3] += offset
        return cls(intrinsics, camera_from_lidar, size)

    @classmethod
    def from_fov(cls, degrees: float, size: Size) -> "Calibration":
        """A centred pinhole with square pixels that sees `degrees` across the image's width."""
        if not 0 < degrees < 180:
            raise InputError(f"a field of view of {degrees:g} is impossible; give --fov in degrees, under 180.")
        height, width = size
        focal = width / 2 / math.tan(math.radians(degrees) / 2)
        return cls(np.array([[focal, 0, (width - 1) / 2], [0, focal, (height - 1) / 2], [0, 0, 1]]), size=size)

    def resized(self, size: Size) -> "Calibration":
        """The calibration of the image after it is resized to `size`."""
        assert self.size is not None
        stretch = _stretch(size[0] / self.size[0], size[1] / self.size[1])
        return replace(self, intrinsics=stretch @ self.intrinsics, size=size)

    def cropped(self, top: int, left: int, size: Size) -> "Calibration":
        """The calibration of a crop of `size` whose first pixel is at (`top`, `left`)."""
        if self.size is not None and (top + size[0] > self.size[0] or left + size[1] > self.size[1]):
            raise InputError(
                f"a window of {size[1]}×{size[0]} at ({left}, {top}) does not fit the calibrated "
                f"{self.size[1]}×{self.size[0]} image; give the whole sensor's width and height."
            )
        return replace(self, intrinsics=np.array([[1, 0, -left], [0, 1, -top], [0, 0, 1]]) @ self.intrinsics, size=size)

    def binned(self, down: int, across: int) -> "Calibration":
        """The calibration after each `down`×`across` block of pixels is merged. Incomplete blocks are dropped."""
        size = self.size and (self.size[0] // down, self.size[1] // across)
        return replace(self, intrinsics=_stretch(1 / down, 1 / across) @ self.intrinsics, size=size)

    def unbinned(self, down: int, across: int) -> "Calibration":
        """Undo binning if the intrinsics look binned: some ROS drivers bin them but state the full sensor size."""
        if self.size is None or down == across == 1:
            return self
        binned = max(self.size[0] // down, 1), max(self.size[1] // across, 1)
        is_binned = off_centre(self, binned) < off_centre(self, self.size)
        return replace(self, size=binned).resized(self.size) if is_binned else self

    def fitted(self, size: Size) -> "Calibration":
        """Scale the calibration to images of `size`. Refuse another aspect ratio: it means a crop or a wrong camera."""
        if self.size is None or max(abs(self.size[0] - size[0]), abs(self.size[1] - size[1])) <= self.size[1] // 500:
            return replace(self, size=size)
        if not same_shape(self.size, size):
            raise InputError(
                f"the calibration is for {self.size[1]}×{self.size[0]} images, and this frame is {size[1]}×{size[0]}. "
                "Check --camera and --raw or --rectified; a cropped frame needs a calibration of its own."
            )
        return self.resized(size)


def as_calibration(given: Any) -> Calibration:
    """Take a `Calibration`, a 3×3 camera matrix, or a camera SDK's intrinsics object."""
    if isinstance(given, Calibration):
        return given
    if isinstance(given, np.ndarray | list | tuple) or is_tensor(given):
        if (camera := Calibration(as_array(given, "the calibration"))).intrinsics[:2, 2].max() <= 1:
            raise InputError("the camera matrix has cx and cy of 1 or less; give the camera's own, in pixels.")
        return camera

    def first(*names: str) -> Any:
        return next((getattr(given, name) for name in names if hasattr(given, name)), None)

    fx, fy, cx, cy = first("fx"), first("fy"), first("cx", "ppx"), first("cy", "ppy")
    named = [[fx, first("skew") or 0, cx], [0, fy, cy], [0, 0, 1]]
    matrix = first("intrinsic_matrix") if None in (fx, fy, cx, cy) else named
    if matrix is None:
        raise InputError(
            f"calibration is a {type(given).__name__}; give what read_calibration returned, a 3×3 camera matrix, or an "
            "object with fx, fy, and cx and cy or ppx and ppy."
        )
    sized = first("image_size") if hasattr(first("image_size"), "width") else given
    sides = getattr(sized, "height", 0), getattr(sized, "width", 0)
    return Calibration(as_array(matrix, "intrinsics"), None, as_size(sides) if any(sides) else None, _lens_of(given))


def _lens_of(given: Any) -> Lens:
    """Read RealSense's `model` and `coeffs`. Another SDK's distortion is refused, since each orders it differently."""
    model, coefficients = str(getattr(given, "model", "")).rpartition(".")[2], tuple(getattr(given, "coeffs", ()))
    if model and coefficients:
        return reported_lens(model, coefficients)
    for name in filter(re.compile(r"(?i)dist|coef|[kp]\d$|d$").match, dir(given)):
        if (values := np.asarray(getattr(given, name), object)).any() and not callable(values.flat[0]):
            raise InputError(
                f"the calibration's {name} may describe a lens, and is not read; give the intrinsics of the rectified "
                "image, or write a rig file with distortion_model and distortion."
            )
    return Lens()


def fit(calibration: Calibration, sizes: list[Size]) -> Calibration:
    """Fit to one of `sizes`: the stated size, or if none is stated, the size best centred on the principal point."""
    if calibration.size is None:
        size = min(sizes, key=lambda size: off_centre(calibration, size))
        remedy = "State its width and height in a rig file."
    else:
        size = calibration.size if calibration.size in sizes else sizes[0]
        remedy = "Check the size that it states, and --raw or --rectified."
    fitted = calibration.fitted(size)
    x, y = fitted.intrinsics[:2, 2]
    doubt = (
        f"the principal point ({x:.4g}, {y:.4g}) is far from the middle of this {size[1]}×{size[0]} frame, so the "
        f"calibration may be for another size. {remedy}"
    )
    # Refuse only if no size is stated: a stated size may be a crop's, whose principal point can lie anywhere.
    if calibration.size is None and off_centre(fitted, size) > _OUTSIDE:
        raise InputError(doubt)
    if off_centre(fitted, size) > _DOUBTFUL:
        warn(doubt, stacklevel=1)
    return fitted


def implied_size(calibration: Calibration) -> Size:
    """The calibration's image size, or if it has none, the size whose centre is the principal point."""
    x, y = calibration.intrinsics[:2, 2]
    return calibration.size or (round(2 * y + 1), round(2 * x + 1))


def off_centre(calibration: Calibration, size: Size) -> float:
    """The principal point's offset from the image centre, as a fraction of the height or width, whichever is more."""
    return float(abs((calibration.intrinsics[1::-1, 2] + 0.5) / np.array(size) - 0.5).max())


def _stretch(y: float, x: float) -> np.ndarray:
    return np.array([[x, 0, (x - 1) / 2], [0, y, (y - 1) / 2], [0, 0, 1]])


def _checked_intrinsics(matrix: np.ndarray) -> np.ndarray:
    matrix = np.array(matrix, np.float64)
    if matrix.shape != (3, 3) or not np.isfinite(matrix).all():
        raise InputError("the intrinsics must be a 3×3 matrix of finite numbers.")
    if not is_last_row([matrix[1, 0], *matrix[2].tolist()]) or min(matrix[0, 0], matrix[1, 1]) <= 0:
        raise InputError(
            f"the intrinsics are {matrix.tolist()}, not of the form [[fx, 0, cx], [0, fy, cy], [0, 0, 1]] with "
            "positive fx and fy. Transpose the matrix if cx and cy are in its last row; zeros mean no calibration."
        )
    return matrix
