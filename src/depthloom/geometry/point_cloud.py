"""The `Cloud` type, and transforming, voxel downsampling and merging of clouds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

# Beyond this many metres from the origin, float32 has steps of 2 mm and more.
_FAR_FROM_ORIGIN = 2.0**14


@dataclass(frozen=True, eq=False)
class Cloud:
    """Points made from a depth map. A field that was not asked for, or is unknown, is None."""

    points: np.ndarray  # N×3 float32, or float64 if the camera is far from the frame's origin
    is_measured: np.ndarray  # N bool: true where the sensor measured the point, false where the model estimated it
    colours: np.ndarray | None = None  # N×3 uint8 RGB
    normals: np.ndarray | None = None  # N×3 float32 unit vectors that face the camera
    reflectance: np.ndarray | None = None  # N float32, on the sensor's own scale
    uncertainty: np.ndarray | None = None  # N float32: the expected error of the point's depth

    def __len__(self) -> int:
        return len(self.points)

    def columns(self, with_trust: bool = False) -> dict[str, np.ndarray]:
        """The points' values under PCL's field names. All but the position are float32, as PCL's filters need."""
        columns = dict(zip("xyz", self.points.T, strict=True))
        if self.colours is not None:
            packed = np.zeros((len(self), 4), np.uint8)  # PCL packs 0x00RRGGBB into a float's bytes
            packed[:, 2], packed[:, 1], packed[:, 0] = self.colours.T
            columns["rgb"] = packed.view("<f4")[:, 0]
        if self.normals is not None:
            columns |= {f"normal_{axis}": values for axis, values in zip("xyz", self.normals.T, strict=True)}
        if with_trust:
            unknown = np.full(len(self), np.nan, np.float32)
            columns["measured"] = self.is_measured.astype(np.float32)
            columns["uncertainty"] = unknown if self.uncertainty is None else self.uncertainty
        return columns

    def moved(self, transform: np.ndarray) -> "Cloud":
        turn, shift = transform[:3, :3].T.astype(np.float32), transform[:3, 3]
        is_far = abs(shift).max() > _FAR_FROM_ORIGIN
        points = self.points @ turn + (shift if is_far else shift.astype(np.float32))
        return replace(self, points=points, normals=None if self.normals is None else self.normals @ turn)

    def thinned(self, voxel: float) -> "Cloud":
        """Keep one point per cube of side `voxel`: measured if possible, then the closest to the cube's centroid."""
        if not len(self):
            return self
        places = np.divide(self.points.T, voxel, dtype=np.float64, order="C")
        corners = np.floor(places)
        places -= corners
        cubes = _voxel_labels(corners)
        counts = np.bincount(cubes)
        cost = 3.0 * ~self.is_measured  # 3 is a cube's squared diagonal, so measured points always win
        # Choose an existing point, because the centroid itself could lie between two surfaces.
        for along in places:
            cost += np.square(along - (np.bincount(cubes, along) / counts)[cubes])
        least, chosen = np.full(len(counts), np.inf), np.full(len(counts), len(self))
        np.minimum.at(least, cubes, cost)
        best = np.flatnonzero(cost == least[cubes])
        np.minimum.at(chosen, cubes[best], best)
        chosen.sort()
        return Cloud(**{name: None if part is None else part[chosen] for name, part in vars(self).items()})  # type: ignore[arg-type]


def merged(clouds: Sequence[Cloud]) -> Cloud:
    """Concatenate clouds that share a coordinate frame and have the same fields set."""
    names = [name for name, part in vars(clouds[0]).items() if part is not None]
    return Cloud(**{name: np.concatenate([getattr(cloud, name) for cloud in clouds]) for name in names})


def _voxel_labels(corners: np.ndarray) -> np.ndarray:
    """Label the N columns of 3×N integer voxel coordinates from 0 up, giving equal columns the same label."""
    # Neighbouring pixels mostly share a cube, so only the first of each run is sorted.
    starts = np.r_[True, (corners[:, 1:] != corners[:, :-1]).any(axis=0)]
    corners = corners[:, starts]
    order = np.lexsort(corners)
    ranked, labels = corners[:, order], np.empty(len(order), np.intp)
    labels[order] = np.r_[0, np.cumsum((ranked[:, 1:] != ranked[:, :-1]).any(axis=0))]
    return labels[np.cumsum(starts) - 1]
