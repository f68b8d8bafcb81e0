"""A frame as the history holds it. Motion and change are followed on cells: squares of a few pixels."""

from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache

import cv2
import numpy as np

from depthloom.geometry.calibration import Calibration
from depthloom.geometry.maps import Size, same_shape
from depthloom.geometry.projection import rays_through, unproject
from depthloom.inference.arrays import Viewpoint
from depthloom.motion import ScanMap
from depthloom.ops.temporal import FilterState

CELLS = 110_000  # about this many, in a large frame
# A phone's intrinsics change as it focuses. This share of the focal length moves a pixel less than a pose's error does.
FOCUSING = 0.003


@dataclass(frozen=True, eq=False)
class CellGrid:
    size: Size  # the result's, in pixels
    camera: Calibration | None  # for `size`, taking points in its own frame

    @classmethod
    @lru_cache(maxsize=4)  # checking a calibration anew for each frame takes a millisecond
    def of(cls, calibration: Calibration | None, size: Size, image: Size | None, depth: Size) -> "CellGrid":
        """A calibration that states no size is for the `image`, or for the `depth` if there is none."""
        if calibration is None:
            return cls(size, None)
        sizes = [each for each in (image, depth, size) if each is not None]
        fitting = [each for each in sizes if calibration.size is None or same_shape(calibration.size, each)]
        return cls(size, replace(calibration.fitted((fitting or sizes)[0]).resized(size), camera_from_lidar=None))

    def is_like(self, other: "CellGrid", slack: float = FOCUSING) -> bool:
        """Whether they are one camera's, with intrinsics that differ by at most `slack` of the focal length."""
        if self.camera is None or other.camera is None:
            return self.size == other.size and self.camera is other.camera
        change = abs(self.camera.intrinsics - other.camera.intrinsics).max() / self.camera.intrinsics[0, 0]
        return self.size == other.size and self.camera.lens == other.camera.lens and bool(change <= slack)

    @cached_property
    def cell(self) -> int:
        """A cell's side, in pixels."""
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
        """3×h×w, through the cells, with z = 1; NaN outside the lens's field."""
        return unproject(np.ones(self.cells, np.float32), self.cell_camera).T.reshape(3, *self.cells).copy()

    def on_cells(self, pixels: np.ndarray) -> np.ndarray:
        """The middle pixel of each cell."""
        return pixels[self.cell // 2 :: self.cell, self.cell // 2 :: self.cell][: self.cells[0], : self.cells[1]]

    def cell_of(self, pixels: np.ndarray) -> np.ndarray:
        """From flat indices of pixels to those of their cells."""
        (rows, columns), (height, width) = np.divmod(pixels, self.size[1]), self.cells
        return np.minimum(rows // self.cell, height - 1) * width + np.minimum(columns // self.cell, width - 1)

    def colours(self, image: np.ndarray) -> np.ndarray | None:
        """An 8-bit RGB image on the cells. An image of one colour counts as none."""
        if image.shape[:2] != self.size:
            image = cv2.resize(image, self.size[::-1], interpolation=cv2.INTER_AREA)
        whole = image[: self.cells[0] * self.cell, : self.cells[1] * self.cell]
        colours = cv2.resize(whole, self.cells[::-1], interpolation=cv2.INTER_AREA)
        return colours if cv2.meanStdDev(colours)[1].any() else None


@dataclass
class StreamFrame:
    """All that a stream remembers is the last of these, so its memory does not grow."""

    job: str
    grid: CellGrid
    viewpoint: Viewpoint
    measured: np.ndarray  # H×W on the grid's pixels, 0 where unmeasured
    colours: np.ndarray | None = None
    scan_map: ScanMap | None = None
    pose_doubt: float = 0  # see `ego_motion.checked_step`
    has_wrong_pose: bool = False
    # The rest is set once the model has run.
    state: FilterState = field(init=False)
    count: int = 1  # of frames since the history started afresh
    bias: np.ndarray | None = None  # see `history._running_bias`
    points: np.ndarray = field(default_factory=lambda: np.empty((0, 4), np.float32))  # as from `lifted`, newest first

    @cached_property
    def measured_at(self) -> np.ndarray:
        """The flat indices of the measured pixels."""
        return np.flatnonzero(self.measured > 0)

    def lifted(self, most: int) -> np.ndarray:
        """Up to `most` measurements as N×4: x, y and z, then the relative error that moving them has added, 0 so far.

        With no camera, x and y are the column and the row.
        """
        at = self.measured_at[:: -(-len(self.measured_at) // most) or 1]
        points = np.zeros((len(at), 4), np.float32)
        points[:, 1], points[:, 0] = np.divmod(at, self.grid.size[1])
        points[:, 2] = self.measured.take(at)
        if self.grid.camera is not None:
            points[:, :2] = rays_through(points[:, 0], points[:, 1], self.grid.camera) * points[:, 2:3]
        return points
