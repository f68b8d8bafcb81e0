"""CameraInfo, which describes two cameras: K and D the raw one, R and P the rectified one."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from depthloom.errors import InputError
from depthloom.geometry.calibration import Calibration, Size, off_centre, rigid
from depthloom.geometry.lens import Lens

_OFF_CENTRE = 0.07  # of the frame. A sensor's principal point is seldom as far out, and KITTI's raw ones are further
_MAX_TZ = 0.01  # ROS defines P's last entry as 0. KITTI's cameras have up to 0.005
_MAX_BASELINE = 10  # metres


def named_rectified(topic: str) -> bool:
    """Whether a word of the name says so: image_rect and imageRectified do, image_unrectified and direct do not."""
    words = " ".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+", topic)).lower()
    return re.search(r"(?<!\bun )(?<!\bnon )(?<!\bnot )\b(rect(ified)?|undistort(ed)?)\b", words) is not None


class CameraInfo:
    def __init__(self, topic: str, frame: str, message: Any) -> None:
        self.topic, self.frame, self.message = topic, frame, message
        names = "KDRP" if hasattr(message, "K") else "kdrp"  # upper case in ROS 1
        k, self._d, r, p = (np.asarray(getattr(message, name), np.float64) for name in names)
        self._k, self._r, self._p = k.reshape(3, 3), r.reshape(3, 3), p.reshape(3, 4)
        self._binning = message.binning_y or 1, message.binning_x or 1
        self.size: Size | None = (message.height, message.width) if message.height and message.width else None
        self.focal_length = float(p[0] or k[0])  # of the rectified camera. The two of a stereo pair share it
        self.is_blank = not self.focal_length  # as drivers publish it for a camera that was never calibrated
        # An Astra's R and P hold its depth-to-colour extrinsics, in millimetres. TF has them too.
        self._may_be_stereo = bool(p[0]) and abs(p[11]) <= _MAX_TZ

    @property
    def rectification(self) -> np.ndarray:
        """rectified_from_raw, 4×4."""
        return rigid(self._r) if self._r.any() and self._may_be_stereo else np.eye(4)

    @property
    def offset(self) -> np.ndarray:
        """Where P has the first camera of a stereo pair, in metres, as this one sees it."""
        offset = np.linalg.solve(self._p[:, :3], self._p[:, 3]) if self._may_be_stereo else np.zeros(3)
        if not (baseline := np.linalg.norm(offset)) < _MAX_BASELINE:
            raise InputError(f"P's last column gives a baseline of {baseline:.4g} m; ROS defines it as -fx × metres.")
        return offset

    @property
    def has_two_cameras(self) -> bool:
        """Whether the raw and the rectified camera differ, so that it matters which took the pictures."""
        raw, rectified = self._whole(False), self._whole(True)
        is_turned = not np.allclose(self.rectification, np.eye(4))
        differ = is_turned or not raw.lens.is_ideal or not np.allclose(raw.intrinsics, rectified.intrinsics)
        return differ and bool(self._p[0, 0])

    def fits_only_rectified(self, size: Size | None) -> bool:
        """Whether K is for a larger picture than the stated size (or else `size`), and P for this one."""
        raw, rectified = self._whole(False), self._whole(True)
        size = raw.size or size
        return size is not None and off_centre(raw, size) > max(_OFF_CENTRE, 2 * off_centre(rectified, size))

    def camera(self, rectified: bool, size: Size | None = None) -> Calibration:
        """The camera of the published pictures, which are the region of interest, binned. `size` is theirs."""
        camera, roi = self._whole(rectified), self.message.roi
        if roi.height and roi.width:
            camera = replace(camera, size=None).cropped(roi.y_offset, roi.x_offset, (roi.height, roi.width))
        if size is not None and camera.size == size:  # some drivers describe the binned picture
            return camera
        return camera.binned(*self._binning)

    def _whole(self, rectified: bool) -> Calibration:
        """The camera of the whole sensor, unbinned."""
        if self.is_blank:
            raise InputError("it is all zeros, so the camera was not calibrated.")
        if self._p[0, 0] and (rectified or not self._k[0, 0]):
            camera = Calibration(self._p[:, :3], size=self.size)
        else:
            camera = Calibration(self._k, size=self.size, lens=Lens() if rectified else self._lens())
        return camera.unbinned(*self._binning)

    def _lens(self) -> Lens:
        model, coefficients = self.message.distortion_model, self._d
        if not coefficients.size or model.lower() == "none":
            return Lens()
        if not coefficients.any() and not re.search(r"(?i)equi|fish|kannala|theta", model):
            return Lens()
        # librealsense projects through these as OpenCV does, but for the order of the radial and tangential steps.
        is_opencv = model in ("", "Modified Brown Conrady", "Inverse Brown Conrady")
        return Lens("plumb_bob" if is_opencv else model, tuple(coefficients.tolist()))
