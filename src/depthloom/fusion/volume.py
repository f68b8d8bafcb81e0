"""A truncated signed distance field in Open3D's blocks of voxels, which exist only near surfaces."""

import cv2
import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from depthloom.fusion.library import load_open3d
from depthloom.fusion.pinhole import straightened
from depthloom.geometry.calibration import Calibration
from depthloom.io.mesh import Mesh

BLOCK = 8  # voxels along a side
BAND = 6.0  # voxels on each side of a surface. A thinner band tears a road, which the rays graze
MOST_BLOCKS = 250_000  # Open3D meshes with 16 bytes a voxel at 32-bit offsets, which overflow at 262,144 blocks
FARTHEST = 1_000_000  # voxels from the origin, where float32 still tells a sixteenth of one
SPECK = 32  # a loose piece with fewer vertices is dropped

_STRIDE = 4  # Open3D looks for blocks under every fourth pixel
_GREY = 160


class VolumeFullError(Exception):
    pass


class Volume:
    """Open3D computes in float32, so it is given voxels from `origin`, and never the world's own coordinates."""

    def __init__(self, voxel: float, origin: np.ndarray, expected_blocks: int) -> None:
        self._voxel, self._origin = voxel, origin
        self._open3d = open3d = load_open3d()
        # Room takes its memory at once, and doubles when it is full. Integer colours would darken with every frame.
        room = min(max(expected_blocks, 1000), 5 * MOST_BLOCKS // 4)
        self._grid = open3d.t.geometry.VoxelBlockGrid(
            ("tsdf", "weight", "color"), (open3d.core.float32,) * 3, (1, 1, 3), 1.0, BLOCK, room
        )

    @property
    def blocks(self) -> int:
        return int(self._grid.hashmap().size())

    def add(
        self, depth: np.ndarray, image: np.ndarray | None, camera: Calibration, world_from_camera: np.ndarray
    ) -> None:
        """`depth` is 0 where it says nothing. It, `image` and `camera` have one size."""
        image = np.full((*depth.shape, 3), _GREY, np.uint8) if image is None else image
        intrinsics, (depth, image) = straightened(camera, (depth / self._voxel).astype(np.float32), image)
        # Open3D gives the outermost pixels no colour, and rounds a voxel's place in the picture down.
        depth, image = np.pad(depth, 1), np.pad(image, ((1, 1), (1, 1), (0, 0)))
        intrinsics = np.array([[1, 0, 1.5], [0, 1, 1.5], [0, 0, 1]]) @ intrinsics
        pose = world_from_camera.copy()
        pose[:3, 3] = (pose[:3, 3] - self._origin) / self._voxel
        view = np.linalg.inv(pose)
        near = self._blocks_near(depth, intrinsics, view)
        if not len(near):
            return
        tensor, blocks = self._open3d.core.Tensor, self._grid.hashmap()
        if self.blocks + np.count_nonzero(~blocks.find(tensor(near))[1].numpy()) > MOST_BLOCKS:
            raise VolumeFullError
        touched = _distinct(np.concatenate([near, self._blocks_before(depth, intrinsics, view)]))
        maps = self._picture(depth), self._picture(image / np.float32(255))
        self._grid.integrate(tensor(touched), *maps, tensor(intrinsics), tensor(view), 1.0, np.inf, BAND)

    def mesh(self) -> Mesh:
        """It may have no triangle."""
        if not self.blocks or not len((found := self._grid.extract_triangle_mesh(0.5)).triangle.indices):
            return Mesh(np.empty((0, 3)), np.empty((0, 3), np.uint8), np.empty((0, 3), np.int32))
        places, colours = found.vertex.positions.numpy(), found.vertex.colors.numpy()
        triangles = found.triangle.indices.numpy()
        kept = _outside_specks(triangles, len(places))
        return Mesh(
            places[kept] * np.float64(self._voxel) + self._origin if kept.any() else np.empty((0, 3)),
            np.rint(255 * colours[kept]).astype(np.uint8),
            (np.cumsum(kept, dtype=np.int32) - 1)[triangles[kept[triangles[:, 0]]]],
        )

    def _blocks_near(self, depth: np.ndarray, intrinsics: np.ndarray, view: np.ndarray) -> np.ndarray:
        """Those within the band. The map is stretched until the pixels that are looked under miss no block."""
        zoom = float(np.clip(_STRIDE * depth.max() / intrinsics[0, 0] / (BLOCK / 2), 1, 2 * _STRIDE))
        depth = cv2.resize(depth, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_NEAREST)
        if not depth[: 1 - _STRIDE : _STRIDE, : 1 - _STRIDE : _STRIDE].any():
            return np.empty((0, 3), np.int32)
        tensor = self._open3d.core.Tensor
        camera = tensor(np.diag([zoom, zoom, 1]) @ intrinsics), tensor(view)
        return self._grid.compute_unique_block_coordinates(self._picture(depth), *camera, 1.0, np.inf, BAND).numpy()

    def _blocks_before(self, depth: np.ndarray, intrinsics: np.ndarray, view: np.ndarray) -> np.ndarray:
        """Those of earlier frames that this one sees through, so that what has moved away is worn away."""
        blocks = self._grid.hashmap()
        keys = blocks.key_tensor().numpy()[blocks.active_buf_indices().numpy()]
        seen = ((keys + 0.5) * BLOCK @ view[:3, :3].T + view[:3, 3]) @ intrinsics.T
        keys, seen = keys[seen[:, 2] > 0], seen[seen[:, 2] > 0]
        pixels = seen[:, 1::-1] / seen[:, 2:]
        inside = ((pixels >= 0) & (pixels < depth.shape)).all(1)
        return keys[inside][seen[inside, 2] < depth[tuple(pixels[inside].astype(int).T)]]

    def _picture(self, values: np.ndarray) -> object:
        return self._open3d.t.geometry.Image(self._open3d.core.Tensor.from_numpy(values))


def _distinct(keys: np.ndarray) -> np.ndarray:
    return keys[np.unique(keys @ np.array([1, 2**21, 2**42]), return_index=True)[1]]


def _outside_specks(triangles: np.ndarray, vertices: int) -> np.ndarray:
    ends = triangles[:, :2].ravel(), triangles[:, 1:].ravel()
    _, pieces = connected_components(coo_array((np.ones(len(ends[0]), bool), ends), (vertices,) * 2), directed=False)
    return np.bincount(pieces)[pieces] >= SPECK
