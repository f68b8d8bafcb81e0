"""The grid on which a stream works: the result's pixels, and the cells in which it follows motion."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import cv2
import numpy as np

from depthloom.geometry.calibration import Calibration, Size, same_shape
from depthloom.geometry.projection import unproject
from depthloom.inference.arrays import as_image, as_shares
from depthloom.inference.stream.frames import is_plain_picture

CELLS = 110_000
# A frame with a shorter side has no history.
SHORTEST_SIDE = 8
# A phone's intrinsics change with every frame. This much moves a pixel no further than a pose's error does.
FOCUSING = 0.003


@dataclass(frozen=True, eq=False)
class View:
    size: Size
    camera: Calibration | None  # for `size`, taking points in its own frame

    @classmethod
    @lru_cache(maxsize=4)  # checking a calibration anew for each frame takes a millisecond
    def of(cls, calibration: Calibration | None, size: Size, image: Size | None, depth: Size) -> "View":
        """A calibration that states no size is for the `image`, or for the `depth` if there is none."""
        if calibration is None:
            return cls(size, None)
        sizes = [each for each in (image, depth, size) if each is not None]
        fitting = [each for each in sizes if calibration.size is None or same_shape(calibration.size, each)]
        return cls(size, replace(calibration.fitted((fitting or sizes)[0]).resized(size), camera_from_lidar=None))

    def is_like(self, other: "View", slack: float = FOCUSING) -> bool:
        """Whether they are one camera's, with intrinsics that differ by at most `slack` of the focal length."""
        if self.camera is None or other.camera is None:
            return self.size == other.size and self.camera is other.camera
        change = abs(self.camera.intrinsics - other.camera.intrinsics).max() / self.camera.intrinsics[0, 0]
        return self.size == other.size and self.camera.lens == other.camera.lens and bool(change <= slack)

    @cached_property
    def cell(self) -> int:
        """In pixels."""
        return max(2, min(round((self.size[0] * self.size[1] / CELLS) ** 0.5), min(self.size) // 4))

    @cached_property
    def cells(self) -> Size:
        return self.size[0] // self.cell, self.size[1] // self.cell

    @cached_property
    def cell_camera(self) -> Calibration:
        assert self.camera is not None
        return self.camera.binned(self.cell, self.cell)

    @cached_property
    def rays(self) -> np.ndarray:
        """3×h×w, with z = 1; NaN outside the lens's field."""
        return unproject(np.ones(self.cells, np.float32), self.cell_camera).T.reshape(3, *self.cells).copy()

    def on_cells(self, pixels: np.ndarray) -> np.ndarray:
        """One pixel of each."""
        return pixels[self.cell // 2 :: self.cell, self.cell // 2 :: self.cell][: self.cells[0], : self.cells[1]]

    def cell_of(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Flat indices."""
        height, width = self.cells
        return np.minimum(rows // self.cell, height - 1) * width + np.minimum(columns // self.cell, width - 1)

    def picture(self, image: Any) -> np.ndarray | None:
        """The cells' colours, h×w×3 in 8 bits. An image of one colour shows nothing, and counts as none."""
        if image is None:
            return None
        if not is_plain_picture(image):
            shares = as_shares(as_image(image, 1))
            assert shares is not None
            image = cv2.convertScaleAbs(np.ascontiguousarray(shares[0].permute(1, 2, 0).cpu().numpy()), alpha=255)
        if image.shape[:2] != self.size:
            image = cv2.resize(image, self.size[::-1], interpolation=cv2.INTER_AREA)
        height, width = self.cells
        whole = image[: height * self.cell, : width * self.cell]
        picture = cv2.resize(whole, (width, height), interpolation=cv2.INTER_AREA)
        return picture if cv2.meanStdDev(picture)[1].any() else None
