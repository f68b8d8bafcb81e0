"""A truncated signed distance field in Open3D's blocks of voxels, which exist only near surfaces."""

import math
import re
from functools import lru_cache
from itertools import product
from typing import Any

import cv2
import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from depthloom.errors import InputError, require
from depthloom.fusion.thin import ThinBlocks, widened
from depthloom.geometry.calibration import Calibration
from depthloom.geometry.lens import Lens
from depthloom.geometry.maps import Size
from depthloom.geometry.poses import apply, from_parts
from depthloom.geometry.projection import rays_through, unproject
from depthloom.io.mesh_writer import Mesh

BLOCK = 8  # voxels along each side of a cubic block
BAND = 6.0  # the truncation distance in voxels. A smaller one leaves holes in surfaces seen at a grazing angle
MOST_BLOCKS = 250_000  # Open3D's mesher indexes 16 bytes per voxel with 32-bit offsets, which overflow at 262,144
FARTHEST = 1_000_000  # the maximum distance from the origin in voxels; float32 still resolves 1/16 voxel there
_FEWEST_VERTICES = 32  # connected components of the mesh with fewer vertices are dropped as noise
_STRIDE = 4  # Open3D samples every fourth pixel to decide which blocks to allocate
_GREY = 160  # the colour of frames that have no image
_WIDEST = math.tan(math.radians(70))  # undistort only to 70° off axis: a pinhole image grows without bound near 90°


class Volume:
    """The TSDF volume. Open3D computes in float32, so positions are passed in voxels and relative to `origin`."""

    def __init__(self, voxel: float, origin: np.ndarray, expected_blocks: int) -> None:
        self._voxel, self._origin = voxel, origin
        self._thin = ThinBlocks()
        self._open3d = o3d = load_open3d()
        # The grid allocates `capacity` blocks up front, and doubles when full.
        capacity = min(max(expected_blocks, 1000), 5 * MOST_BLOCKS // 4)
        types = (o3d.core.float32,) * 3  # integer colours would be rounded down, and darken, at every frame
        self._grid = o3d.t.geometry.VoxelBlockGrid(("tsdf", "weight", "color"), types, (1, 1, 3), 1.0, BLOCK, capacity)

    @property
    def blocks(self) -> int:
        return int(self._grid.hashmap().size())

    def add(self, depth: np.ndarray, image: np.ndarray | None, camera: Calibration, pose: np.ndarray) -> bool:
        """Integrate a frame, or return False if it would exceed `MOST_BLOCKS`. `pose` is world_from_camera."""
        image = np.full((*depth.shape, 3), _GREY, np.uint8) if image is None else image
        intrinsics, (depth, image) = undistorted(camera, (depth / self._voxel).astype(np.float32), image)
        # Pad by 1 pixel, as Open3D gives border pixels no colour. Shift by 0.5 more, as it floors pixel coordinates.
        depth, image = np.pad(depth, 1), np.pad(image, ((1, 1), (1, 1), (0, 0)))
        intrinsics = np.array([[1, 0, 1.5], [0, 1, 1.5], [0, 0, 1]]) @ intrinsics
        view = np.linalg.inv(from_parts(pose[:3, :3], (pose[:3, 3] - self._origin) / self._voxel))
        depth, thin_depth = widened(depth, intrinsics[0, 0])
        thin = _thin_blocks(thin_depth, intrinsics, view)  # `_blocks_near` samples the map, and can step over these
        near = _distinct(np.concatenate([self._blocks_near(depth, intrinsics, view), thin]))
        if not len(near):
            return True
        tensor, blocks = self._open3d.core.Tensor, self._grid.hashmap()
        if self.blocks + np.count_nonzero(~blocks.find(tensor(near))[1].numpy()) > MOST_BLOCKS:
            return False
        self._thin.seen(cell_numbers(thin), apply(view, (thin + 0.5) * BLOCK)[:, 2])
        touched = _distinct(np.concatenate([near, self._blocks_in_front(depth, intrinsics, view)]))
        maps = self._picture(depth), self._picture(image / np.float32(255))
        self._grid.integrate(tensor(touched), *maps, tensor(intrinsics), tensor(view), 1.0, np.inf, BAND)
        return True

    def mesh(self) -> Mesh:
        if not self.blocks or not len((found := self._grid.extract_triangle_mesh(0.5)).triangle.indices):
            return Mesh(np.empty((0, 3)), np.empty((0, 3), np.uint8), np.empty((0, 3), np.int32))
        places, colours = found.vertex.positions.numpy(), found.vertex.colors.numpy()
        triangles = found.triangle.indices.numpy()
        ends = triangles[:, :2].ravel(), triangles[:, 1:].ravel()
        edges = coo_array((np.ones(len(ends[0]), bool), ends), (len(places),) * 2)
        pieces = connected_components(edges, directed=False)[1]
        is_thin = np.bincount(pieces, self._thin.holds(cell_numbers(np.floor(places / BLOCK).astype(np.int64)))) > 0
        kept = ((np.bincount(pieces) >= _FEWEST_VERTICES) | is_thin)[pieces]
        return Mesh(
            places[kept] * np.float64(self._voxel) + self._origin,
            np.rint(255 * colours[kept]).astype(np.uint8),
            (np.cumsum(kept, dtype=np.int32) - 1)[triangles[kept[triangles[:, 0]]]],
        )

    def _blocks_near(self, depth: np.ndarray, intrinsics: np.ndarray, view: np.ndarray) -> np.ndarray:
        """Coordinates of blocks within `BAND` of the depth. Upscales first, so that Open3D's `_STRIDE` skips none."""
        zoom = float(np.clip(_STRIDE * depth.max() / intrinsics[0, 0] / (BLOCK / 2), 1, 2 * _STRIDE))
        depth = cv2.resize(depth, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_NEAREST)
        if not depth[: 1 - _STRIDE : _STRIDE, : 1 - _STRIDE : _STRIDE].any():
            return np.empty((0, 3), np.int32)
        tensor = self._open3d.core.Tensor
        camera = tensor(np.diag([zoom, zoom, 1]) @ intrinsics), tensor(view)
        return self._grid.compute_unique_block_coordinates(self._picture(depth), *camera, 1.0, np.inf, BAND).numpy()

    def _blocks_in_front(self, depth: np.ndarray, intrinsics: np.ndarray, view: np.ndarray) -> np.ndarray:
        """Existing blocks in front of this frame's depth. Updating them too erases objects that have moved away."""
        blocks = self._grid.hashmap()
        keys = blocks.key_tensor().numpy()[blocks.active_buf_indices().numpy()]
        seen = apply(view, (keys + 0.5) * BLOCK) @ intrinsics.T
        keys, seen = keys[seen[:, 2] > 0], seen[seen[:, 2] > 0]
        pixels = seen[:, 1::-1] / seen[:, 2:]
        inside = ((pixels >= 0) & (pixels < depth.shape)).all(1)
        front = np.flatnonzero(inside)[seen[inside, 2] < depth[tuple(pixels[inside].astype(int).T)]]
        return keys[front][~self._thin.spared(cell_numbers(keys[front]), seen[front, 2])]

    def _picture(self, values: np.ndarray) -> object:
        return self._open3d.t.geometry.Image(self._open3d.core.Tensor.from_numpy(values))


def _thin_blocks(depth: np.ndarray, intrinsics: np.ndarray, view: np.ndarray) -> np.ndarray:
    points = apply(np.linalg.inv(view), unproject(depth, Calibration(intrinsics)))
    around = points[:, None] + list(product((-1, 1), repeat=3))  # a surface needs the voxels on both its sides
    return _distinct(np.floor(around.reshape(-1, 3) / BLOCK).astype(np.int32))


def _distinct(blocks: np.ndarray) -> np.ndarray:
    return blocks[np.unique(cell_numbers(blocks), return_index=True)[1]]


def cell_numbers(cells: np.ndarray) -> np.ndarray:
    """Pack …×3 integer coordinates into one integer each, which is much quicker to sort and deduplicate."""
    return cells @ np.array([1, 2**21, 2**42])


def undistorted(camera: Calibration, *maps: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
    """Pinhole intrinsics, and the maps as that camera sees them: Open3D supports neither lens distortion nor skew."""
    if camera.lens.is_ideal and not camera.intrinsics[0, 1]:
        return camera.intrinsics, list(maps)
    intrinsics, sources = _undistortion(camera.lens, camera.intrinsics.tobytes(), camera.size)
    return intrinsics, [cv2.remap(each, sources, None, cv2.INTER_NEAREST) for each in maps]


@lru_cache(8)
def _undistortion(lens: Lens, stored: bytes, size: Size) -> tuple[np.ndarray, np.ndarray]:
    """Return pinhole intrinsics that cover the view, and the map for `cv2.remap`. `stored` is the real K's bytes."""
    real, sides = np.frombuffer(stored).reshape(3, 3), np.array(size[::-1])
    probes = np.dstack(np.meshgrid(*(np.linspace(0, side - 1, 65) for side in sides))).reshape(-1, 2)
    rays = rays_through(probes[:, 0], probes[:, 1], Calibration(real, lens=lens))
    low, high = np.nanmin(rays, 0).clip(min=-_WIDEST), np.nanmax(rays, 0).clip(max=_WIDEST)
    focal = np.minimum(real.diagonal()[:2], 2 * sides / (high - low))  # at most double the image's width and height
    columns, rows = (np.arange(start, end, 1 / each) for start, end, each in zip(low, high, focal, strict=True))
    seen = lens.distort(np.dstack(np.meshgrid(columns, rows)).reshape(-1, 2)) @ real[:2, :2].T + real[:2, 2]
    ideal = np.array([[focal[0], 0, -low[0] * focal[0]], [0, focal[1], -low[1] * focal[1]], [0, 0, 1]])
    return ideal, np.nan_to_num(seen, nan=-1).astype(np.float32).reshape(len(rows), len(columns), 2)


def load_open3d() -> Any:
    """Import Open3D, with a clear error if it lacks a system library, as is common on servers and in containers."""
    try:
        return require("open3d", "mesh")
    except (ImportError, OSError) as error:
        if missing := re.search(r"(lib[\w.+-]+): cannot open shared object", str(error)):
            raise InputError(
                f"Open3D needs the system library {missing[1]}, though no screen. On Debian or Ubuntu: "
                "apt-get install libegl1 libgl1 libidn2-0 libudev1 libusb-1.0-0 libx11-6"
            ) from error
        raise InputError(f"Open3D is installed and does not load ({error}); install the 'mesh' extra again.") from error
