"""ROS's CameraInfo message. Its K and D describe the raw camera, and its R and P the rectified camera."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from depthloom.errors import InputError
from depthloom.geometry.calibration import Calibration, Size, off_centre, rigid
from depthloom.geometry.lens import Lens, reported_lens

_OFF_CENTRE = 0.07  # a share of the image's side. Real principal points are seldom this far off; KITTI's raw K is
_MAX_TZ = 0.01  # the limit on P[2, 3], which ROS defines as 0. KITTI's cameras have up to 0.005
_MAX_BASELINE = 10  # metres


def named_rectified(topic: str) -> bool:
    """Whether a topic's name marks rectified images: image_rect does, but image_unrectified and direct do not."""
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
        self.focal_length = float(p[0] or k[0])  # the rectified fx, which both cameras of a stereo pair share
        self.is_blank = not self.focal_length  # drivers publish all zeros for a camera that was never calibrated
        # Orbbec's Astra puts depth-to-colour extrinsics (mm) in R and P. A large P[2, 3] reveals this; TF is used then.
        self._may_be_stereo = bool(p[0]) and abs(p[11]) <= _MAX_TZ

    @property
    def rectification(self) -> np.ndarray:
        """The 4×4 rotation from the raw camera's axes to the rectified camera's."""
        return rigid(self._r) if self._r.any() and self._may_be_stereo else np.eye(4)

    @property
    def offset(self) -> np.ndarray:
        """The position of the stereo pair's first camera in this camera's frame, in metres, from P's last column."""
        offset = np.linalg.solve(self._p[:, :3], self._p[:, 3]) if self._may_be_stereo else np.zeros(3)
        if not (baseline := np.linalg.norm(offset)) < _MAX_BASELINE:
            raise InputError(f"P's last column gives a baseline of {baseline:.4g} m; ROS defines it as -fx × metres.")
        return offset

    @property
    def has_two_cameras(self) -> bool:
        """Whether the raw and rectified cameras differ, so that it matters if the images are raw or rectified."""
        raw, rectified = self._whole(False), self._whole(True)
        is_turned = not np.allclose(self.rectification, np.eye(4))
        differ = is_turned or not raw.lens.is_ideal or not np.allclose(raw.intrinsics, rectified.intrinsics)
        return differ and bool(self._p[0, 0])

    def fits_only_rectified(self, size: Size | None) -> bool:
        """Whether K's principal point is far from the image's centre and P's is not. `size` is a fallback."""
        raw, rectified = self._whole(False), self._whole(True)
        size = raw.size or size
        return size is not None and off_centre(raw, size) > max(_OFF_CENTRE, 2 * off_centre(rectified, size))

    def camera(self, rectified: bool, size: Size | None = None) -> Calibration:
        """The calibration after the region of interest and binning are applied. `size` is the published images'."""
        camera, roi = self._whole(rectified), self.message.roi
        if roi.height and roi.width:
            camera = replace(camera, size=None).cropped(roi.y_offset, roi.x_offset, (roi.height, roi.width))
        if size is not None and camera.size == size:  # some drivers state the calibration with binning applied
            return camera
        return camera.binned(*self._binning)

    def _whole(self, rectified: bool) -> Calibration:
        """The calibration of the full sensor, before the region of interest and binning are applied."""
        if self.is_blank:
            raise InputError("it is all zeros, so the camera was not calibrated.")
        if self._p[0, 0] and (rectified or not self._k[0, 0]):
            camera = Calibration(self._p[:, :3], size=self.size)
        else:
            lens = Lens() if rectified else reported_lens(self.message.distortion_model, tuple(self._d.tolist()))
            camera = Calibration(self._k, size=self.size, lens=lens)
        return camera.unbinned(*self._binning)
