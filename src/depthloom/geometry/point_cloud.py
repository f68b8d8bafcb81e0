"""Points with what is known of each, and what is done to them in any frame: moving, thinning and merging."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

# Beyond this many metres from the origin, float32 has steps of 2 mm and more.
_FAR_FROM_ORIGIN = 2.0**14


@dataclass(frozen=True, eq=False)
class Cloud:
    """Points made from a depth map. A field that was not asked for, or is unknown, is None."""

    points: np.ndarray  # N×3 float32, or float64 if the camera is far from the frame's origin
    is_measured: np.ndarray  # N, true for the sensor's own returns
    colours: np.ndarray | None = None  # N×3 uint8 RGB
    normals: np.ndarray | None = None  # N×3 float32, of length 1, on the camera's side
    reflectance: np.ndarray | None = None  # N float32, on the sensor's own scale

    def __len__(self) -> int:
        return len(self.points)

    def moved(self, transform: np.ndarray) -> "Cloud":
        """In another frame."""
        turn, shift = transform[:3, :3].T.astype(np.float32), transform[:3, 3]
        is_far = abs(shift).max() > _FAR_FROM_ORIGIN
        points = self.points @ turn + (shift if is_far else shift.astype(np.float32))
        return replace(self, points=points, normals=None if self.normals is None else self.normals @ turn)

    def thinned(self, voxel: float) -> "Cloud":
        """One point from each cube of side `voxel`: a return if it holds any, and the nearest to its points' mean.

        The mean itself could lie between two surfaces.
        """
        if not len(self):
            return self
        places = np.divide(self.points.T, voxel, dtype=np.float64, order="C")
        corners = np.floor(places)
        places -= corners
        cubes = _numbered(corners)
        counts = np.bincount(cubes)
        cost = 3.0 * ~self.is_measured  # the square of a cube's diagonal, so that any return beats any estimate
        for along in places:
            cost += np.square(along - (np.bincount(cubes, along) / counts)[cubes])
        least, chosen = np.full(len(counts), np.inf), np.full(len(counts), len(self))
        np.minimum.at(least, cubes, cost)
        best = np.flatnonzero(cost == least[cubes])
        np.minimum.at(chosen, cubes[best], best)
        chosen.sort()
        return Cloud(**{name: None if part is None else part[chosen] for name, part in vars(self).items()})  # type: ignore[arg-type]


def merged(clouds: Sequence[Cloud]) -> Cloud:
    """Clouds in one frame and with the same parts, as one."""
    names = [name for name, part in vars(clouds[0]).items() if part is not None]
    return Cloud(**{name: np.concatenate([getattr(cloud, name) for cloud in clouds]) for name in names})


def _numbered(corners: np.ndarray) -> np.ndarray:
    """For 3×N whole numbers, a label from 0 up that equal columns share."""
    # Neighbouring pixels mostly share a cube, so only the first of each run is sorted.
    starts = np.r_[True, (corners[:, 1:] != corners[:, :-1]).any(axis=0)]
    corners = corners[:, starts]
    order = np.lexsort(corners)
    ranked, labels = corners[:, order], np.empty(len(order), np.intp)
    labels[order] = np.r_[0, np.cumsum((ranked[:, 1:] != ranked[:, :-1]).any(axis=0))]
    return labels[np.cumsum(starts) - 1]
