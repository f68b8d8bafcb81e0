"""CameraInfo, which describes two cameras: K and D the raw one, R and P the rectified one."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from depthloom.errors import InputError
from depthloom.geometry.calibration import Calibration, Size, rigid
from depthloom.geometry.lens import Lens

_OFF_CENTRE = 0.07  # of the frame. A sensor's principal point is seldom as far out, and KITTI's raw ones are further


def named_rectified(topic: str) -> bool:
    """Whether a word of the name says so: image_rect and imageRectified do, image_unrectified and direct do not."""
    words = " ".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+", topic)).lower()
    return re.search(r"(?<!\bun )(?<!\bnon )(?<!\bnot )\b(rect(ified)?|undistort(ed)?)\b", words) is not None


@dataclass(frozen=True, eq=False)
class CameraInfo:
    message: Any

    @property
    def is_blank(self) -> bool:
        """As drivers publish it for a camera that was never calibrated."""
        return not (self._field("k")[0] or self._field("p")[0])

    @property
    def rectification(self) -> np.ndarray:
        """rectified_from_raw, 4×4."""
        rotation = self._field("r").reshape(3, 3)
        return rigid(rotation) if rotation.any() and self._field("p")[0] else np.eye(4)

    @property
    def offset(self) -> np.ndarray:
        """Where P has the first camera of a stereo pair, in metres, as this one sees it."""
        projection = self._field("p").reshape(3, 4)
        if not projection[0, 0]:
            return np.zeros(3)
        transform = Calibration.from_projection(projection, None).camera_from_lidar
        return np.zeros(3) if transform is None else transform[:3, 3]

    @property
    def has_two_cameras(self) -> bool:
        """Whether it matters which of them took the pictures."""
        raw, rectified = self._whole(False), self._whole(True)
        is_turned = not np.allclose(self.rectification, np.eye(4))
        differ = is_turned or not raw.lens.is_ideal or not np.allclose(raw.intrinsics, rectified.intrinsics)
        return differ and bool(self._field("p")[0])

    def fits_only_rectified(self, size: Size | None) -> bool:
        """Whether K is for a larger picture than the stated size (or else `size`), and P for this one."""
        if (size := self._whole(False).size or size) is None:
            return False
        raw, rectified = (
            abs((self._whole(which).intrinsics[1::-1, 2] + 0.5) / size - 0.5).max() for which in (False, True)
        )
        return bool(raw > max(_OFF_CENTRE, 2 * rectified))

    def camera(self, rectified: bool, size: Size | None = None) -> Calibration:
        """The camera of the published pictures, which are the region of interest, binned. `size` is theirs."""
        camera, roi = self._whole(rectified), self.message.roi
        if roi.height and roi.width:
            camera = replace(camera, size=None).cropped(roi.y_offset, roi.x_offset, (roi.height, roi.width))
        if size is not None and camera.size == size:  # some drivers describe the binned picture
            return camera
        return camera.binned(self.message.binning_y or 1, self.message.binning_x or 1)

    def _whole(self, rectified: bool) -> Calibration:
        if self.is_blank:
            raise InputError("it is all zeros, so the camera was not calibrated.")
        size = (self.message.height, self.message.width) if self.message.height and self.message.width else None
        intrinsics, projection = self._field("k").reshape(3, 3), self._field("p").reshape(3, 4)
        if projection[0, 0] and (rectified or not intrinsics[0, 0]):
            return Calibration(projection[:, :3], size=size)
        return Calibration(intrinsics, size=size, lens=Lens() if rectified else self._lens())

    def _lens(self) -> Lens:
        model, coefficients = self.message.distortion_model, self._field("d")
        if not coefficients.size or model.lower() == "none":
            return Lens()
        if not coefficients.any() and not re.search(r"(?i)equi|fish|kannala|theta", model):
            return Lens()
        # librealsense projects through these as OpenCV does, but for the order of the radial and tangential steps.
        is_opencv = model in ("", "Modified Brown Conrady", "Inverse Brown Conrady")
        return Lens("plumb_bob" if is_opencv else model, tuple(coefficients.tolist()))

    def _field(self, name: str) -> np.ndarray:  # upper case in ROS 1
        return np.asarray(getattr(self.message, name if hasattr(self.message, name) else name.upper()), np.float64)


def info_matrices(camera: Calibration, camera_from_frame: np.ndarray | None) -> list[np.ndarray]:
    """D, K, R and P, flat, for a camera that may stand apart from the frame that its header names."""
    mount = np.eye(4) if camera_from_frame is None else camera_from_frame
    rotation = mount[:3, :3] if camera.lens.is_ideal else np.eye(3)
    projection = camera.intrinsics @ np.column_stack([np.eye(3), mount[:3, 3]])
    return [np.ravel(matrix) for matrix in (camera.lens.coefficients, camera.intrinsics, rotation, projection)]
