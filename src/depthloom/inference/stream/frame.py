"""A frame as stored by `History`. Motion and change are tracked on cells, which are squares of a few pixels."""

from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache

import cv2
import numpy as np

from depthloom.geometry.calibration import Calibration
from depthloom.geometry.maps import Size, same_shape
from depthloom.geometry.projection import pixel_rays, rays_through
from depthloom.inference.arrays import Viewpoint
from depthloom.motion import ScanMap
from depthloom.ops.temporal import CellFlow, FilterState, splat

CELLS = 110_000  # a large frame is divided into about this many cells
# Autofocus changes a phone's intrinsics. Changes up to this share of the focal length still count as the same camera.
FOCUSING = 0.003
# A warp adds relative error: STEP_ERROR times the relative change in depth, plus RESAMPLING_ERROR.
STEP_ERROR, RESAMPLING_ERROR = 0.05, 0.001


@dataclass(frozen=True, eq=False)
class CellGrid:
    size: Size  # the result's size, in pixels
    camera: Calibration | None  # scaled to `size`, and without the LiDAR's extrinsics

    @classmethod
    @lru_cache(maxsize=4)  # building and validating a `Calibration` for every frame would take a millisecond
    def of(cls, calibration: Calibration | None, size: Size, image: Size | None, depth: Size) -> "CellGrid":
        """The grid for a result of `size`. An unsized calibration is taken to be for `image`, or else for `depth`."""
        if calibration is None:
            return cls(size, None)
        sizes = [each for each in (image, depth, size) if each is not None]
        fitting = [each for each in sizes if calibration.size is None or same_shape(calibration.size, each)]
        return cls(size, replace(calibration.fitted((fitting or sizes)[0]).resized(size), camera_from_lidar=None))

    def is_like(self, other: "CellGrid", slack: float = FOCUSING) -> bool:
        """Whether the grids share size and lens, and their intrinsics differ by at most `slack` × the focal length."""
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
        """The 3×h×w viewing rays through the cells, with z = 1. NaN outside the lens's field of view."""
        return np.stack((*pixel_rays(self.cell_camera), np.ones(self.cells, np.float32)))

    def on_cells(self, pixels: np.ndarray) -> np.ndarray:
        """The middle pixel of each cell."""
        return pixels[self.cell // 2 :: self.cell, self.cell // 2 :: self.cell][: self.cells[0], : self.cells[1]]

    def cell_of(self, pixels: np.ndarray) -> np.ndarray:
        """Convert flat pixel indices to flat cell indices."""
        (rows, columns), (height, width) = np.divmod(pixels, self.size[1]), self.cells
        return np.minimum(rows // self.cell, height - 1) * width + np.minimum(columns // self.cell, width - 1)

    def colours(self, image: np.ndarray) -> np.ndarray | None:
        """The 8-bit RGB `image` averaged over each cell. None if it is a single colour."""
        if image.shape[:2] != self.size:
            image = cv2.resize(image, self.size[::-1], interpolation=cv2.INTER_AREA)
        whole = image[: self.cells[0] * self.cell, : self.cells[1] * self.cell]
        colours = cv2.resize(whole, self.cells[::-1], interpolation=cv2.INTER_AREA)
        return colours if cv2.meanStdDev(colours)[1].any() else None


@dataclass
class StreamFrame:
    """One frame's data. A stream stores only its latest `StreamFrame`, so its memory does not grow."""

    job: str
    grid: CellGrid
    viewpoint: Viewpoint
    measured: np.ndarray  # H×W on the grid's pixels, 0 where unmeasured
    colours: np.ndarray | None = None
    scan_map: ScanMap | None = None
    pose_doubt: float = 0  # see `ego_motion.checked_step`
    has_wrong_pose: bool = False
    # The fields below are set after the model has run.
    state: FilterState = field(init=False)
    bias: np.ndarray | None = None  # see `history._running_bias`
    points: np.ndarray = field(default_factory=lambda: np.empty((0, 4), np.float32))  # see `lifted`; newest first

    @cached_property
    def measured_at(self) -> np.ndarray:
        """The flat indices of the measured pixels."""
        return np.flatnonzero(self.measured > 0)

    def lifted(self, most: int) -> np.ndarray:
        """Up to `most` measurements as N×4: x, y, z, and the relative error accumulated by warping (0 at first)."""
        at = self.measured_at[:: -(-len(self.measured_at) // most) or 1]
        points = np.zeros((len(at), 4), np.float32)
        points[:, 1], points[:, 0] = np.divmod(at, self.grid.size[1])  # with no camera, x and y stay in pixels
        points[:, 2] = self.measured.take(at)
        if self.grid.camera is not None:
            points[:, :2] = rays_through(points[:, 0], points[:, 1], self.grid.camera) * points[:, 2:3]
        return points


def cell_flow(old: StreamFrame, grid: CellGrid, step: np.ndarray | None) -> tuple[CellFlow, float]:
    """Each cell's motion under `step` (None: no motion), and the largest parallax in pixels per unit inverse depth."""
    depth = np.ascontiguousarray(grid.on_cells(old.state.depth))
    if step is None:
        zeros, ones = np.zeros_like(depth), np.ones_like(depth)
        return CellFlow(zeros, zeros, depth, ones, ones, zeros), 0

    step, camera = step.astype(np.float32), grid.cell_camera
    intrinsics = camera.intrinsics.astype(np.float32)
    # Compute each cell's 3D position after the step, divided by its old depth. Its z (`gain`) is new / old depth.
    rays, inverse = grid.rays, 1 / depth
    x, y, gain = (row[0] * rays[0] + row[1] * rays[1] + row[2] + row[3] * inverse for row in step[:3])
    with np.errstate(divide="ignore", invalid="ignore"):
        x, y = x / gain, y / gain
        if not camera.lens.is_ideal:
            x, y = camera.lens.distort(np.stack((x.ravel(), y.ravel())).T).T.astype(np.float32).reshape(2, *x.shape)
        x, y = intrinsics[0, 0] * x + intrinsics[0, 1] * y + intrinsics[0, 2], intrinsics[1, 1] * y + intrinsics[1, 2]
    sources = splat(x, y, gain * depth)

    height, width = grid.cells
    across, down = np.arange(width, dtype=np.float32) - x, np.arange(height, dtype=np.float32)[:, None] - y
    unseen, sources = sources < 0, sources.astype(np.intp)
    across, down, depth, gain = (each.take(sources) for each in (grid.cell * across, grid.cell * down, depth, gain))
    across[unseen], down[unseen], gain[unseen] = 0, 0, 1
    drift = STEP_ERROR * abs(gain - 1) + RESAMPLING_ERROR * np.minimum(abs(across) + abs(down), 1)
    sideways = np.hypot(*step[:2, 3]) + 0.25 * abs(step[2, 3]) * width / intrinsics[0, 0]
    parallax = grid.cell * intrinsics[0, 0] * sideways
    return CellFlow(across, down, depth, gain, (~unseen).astype(np.float32), drift), float(parallax)
