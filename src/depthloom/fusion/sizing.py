"""Choose the voxel size, maximum depth and uncertainty limit for a scene, and check that its volume will fit."""

import math
from dataclasses import dataclass

import numpy as np

from depthloom.captures.capture import METRES, Capture, spread
from depthloom.errors import InputError
from depthloom.fusion.frames import Survey
from depthloom.fusion.settings import Meshing
from depthloom.fusion.volume import BAND, BLOCK, FARTHEST, MOST_BLOCKS, cell_numbers

VOXELS_IN_DEPTH = 150  # the default voxel is the typical depth divided by this
TRUSTED_VOXELS = 3  # by default, a pixel is fused only if its uncertainty is within this many voxels

_ROUND_NUMBERS = np.array([1, 1.5, 2, 3, 4, 5, 6, 8, 10])
_FINEST = 0.25  # the smallest voxel allowed, as a fraction of a pixel's footprint at the typical depth
_LEEWAY = 2  # the estimated number of voxel blocks may be too high or too low by about this factor
_MOST_POSES, _POINTS_A_POSE = 5000, 200


@dataclass(frozen=True)
class VolumePlan:
    """Lengths are in the depth's unit."""

    voxel: float
    reach: float  # the maximum depth that is fused (--max-depth)
    trusted_error: float  # the default limit on a fused pixel's uncertainty
    origin: np.ndarray
    blocks: int  # the estimated number of voxel blocks
    unit: str  # the suffix for lengths in messages: " m" or " units"


def plan_volume(capture: Capture, survey: Survey, meshing: Meshing) -> VolumePlan:
    unit = " m" if capture.unit == METRES else " units"
    typical = min(survey.typical_depth, meshing.max_depth or math.inf)
    reach = meshing.max_depth or rounded_up(4 * max(each.median for each in survey.thumbnails))
    if reach < (nearest := min(float(each.depth.min()) for each in survey.thumbnails)) / 2:
        raise InputError(f"--max-depth {reach:g} would leave nothing: depth begins at {nearest:.3g}{unit}. Raise it.")
    pixel = typical / float(np.median([each.full_size_focal for each in survey.thumbnails]))
    suited = max(typical / VOXELS_IN_DEPTH, pixel)
    poses = np.array([entry.world_from_camera for entry in capture.entries])
    origin = np.median(poses[:, :3, 3], 0)
    apart = np.abs(poses[:, :3, 3] - origin).max(1)
    if apart.max() + reach > FARTHEST * max(meshing.voxel or 0, suited):
        raise InputError(
            f"frame {capture.entries[apart.argmax()].name} reaches {apart.max() + reach:.3g}{unit} from the middle of "
            f"the path, over the limit of {FARTHEST:,} voxels. Check its pose and the poses' unit; or lower "
            "--max-depth, raise --voxel, or fuse the capture in parts."
        )
    # Voxel blocks exist only along surfaces, so their number is proportional to 1 / voxel².
    area = _estimate_blocks(capture, survey, origin, suited, reach) * suited**2
    fitting = math.sqrt(_LEEWAY * area / MOST_BLOCKS)
    voxel = meshing.voxel or rounded_up(max(suited, fitting))
    if voxel < _FINEST * pixel:
        raise InputError(
            f"--voxel {voxel:g} is far finer than a pixel, which typically covers {pixel:.2g}{unit} here; give "
            f"{rounded_up(max(_FINEST * pixel, fitting)):g} or more."
        )
    if voxel > typical / 2:
        raise InputError(
            f"--voxel {voxel:g} is too coarse for what is typically {typical:.3g}{unit} away; it is in{unit}, and "
            f"{rounded_up(suited):g} would suit."
        )
    if (blocks := area / voxel**2) > _LEEWAY * MOST_BLOCKS:
        raise InputError(
            f"at --voxel {voxel:g} this scene needs about {blocks * BLOCK**3 / 1e6:,.0f} million voxels, over the "
            f"limit of {MOST_BLOCKS * BLOCK**3 / 1e6:.0f} million. Give --voxel {rounded_up(fitting):g}, lower "
            "--max-depth, or fuse the capture in parts."
        )
    return VolumePlan(voxel, reach, TRUSTED_VOXELS * max(voxel, suited), origin, math.ceil(blocks), unit)


def rounded_up(length: float) -> float:
    choices = _ROUND_NUMBERS * 10.0 ** math.floor(math.log10(length))
    return float(f"{choices[np.searchsorted(choices, length * (1 - 1e-6))]:.2g}")


def _estimate_blocks(capture: Capture, survey: Survey, origin: np.ndarray, voxel: float, reach: float) -> float:
    """Count the voxel blocks that the thumbnails fill, and scale by how many more coarse cells all the frames see."""
    rng, coarse = np.random.default_rng(0), VOXELS_IN_DEPTH * voxel / 2
    fine, seen, samples = [], [], {}
    for thumbnail in survey.thumbnails:
        spacing = math.sqrt(thumbnail.gap.size / np.count_nonzero(thumbnail.gap == 0))
        points = thumbnail.points((thumbnail.gap <= 2 * spacing) & (thumbnail.depth <= reach))[::2]
        if len(points := points[np.isfinite(points[:, 0])]):
            band = points * (1 + BAND * voxel * np.array([-1, 0, 1])[:, None, None] / points[:, 2:])
            fine.append(_cells(band.reshape(-1, 3), thumbnail.world_from_camera[None], origin, BLOCK * voxel))
            areas = points[:, 2].astype(np.float64) ** 2  # a far pixel covers more surface
            samples[thumbnail.name] = rng.choice(points, _POINTS_A_POSE, p=areas / areas.sum())
            seen.append(_cells(points, thumbnail.world_from_camera[None], origin, coarse))
    if not samples:
        return 0
    # Assume that each frame sees the same camera-space points as the thumbnail nearest to it in the sequence.
    places = np.array([place for place, entry in enumerate(capture.entries) if entry.name in samples])
    chosen = np.array(spread(range(len(capture)), _MOST_POSES))
    nearest = abs(chosen[:, None] - places).argmin(1)
    poses = np.array([capture.entries[place].world_from_camera for place in chosen])
    whole = [_cells(points, poses[nearest == index], origin, coarse) for index, points in enumerate(samples.values())]
    blocks, all_cells, seen_cells = (len(np.unique(np.concatenate(each))) for each in (fine, whole + seen, seen))
    return blocks * all_cells / seen_cells


def _cells(points: np.ndarray, poses: np.ndarray, origin: np.ndarray, side: float) -> np.ndarray:
    """The unique ids of the grid cells of size `side` that `points` fall in, when transformed by each of `poses`."""
    world = points @ poses[:, :3, :3].swapaxes(1, 2) + (poses[:, :3, 3] - origin)[:, None]
    return np.unique(cell_numbers(np.floor(world / side).astype(np.int64)))
