"""The voxel, the reach and the trusted error that suit a scene, and whether its volume will fit."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from depthloom.captures.capture import METRES, Capture
from depthloom.errors import InputError
from depthloom.fusion.settings import Meshing
from depthloom.fusion.survey import Sketch, spread
from depthloom.fusion.volume import BAND, BLOCK, FARTHEST, MOST_BLOCKS

VOXELS_IN_DEPTH = 150  # from the camera to what it typically sees
REACH = 4  # times the median depth of the frame that sees furthest
TRUSTED_VOXELS = 3

_ROUND_NUMBERS = np.array([1, 1.5, 2, 3, 4, 5, 6, 8, 10])
_FINEST = 0.25  # pixels to a voxel
_LEEWAY = 2  # the estimate of the blocks may be off by about this factor, either way
_MOST_POSES, _POINTS_A_POSE = 5000, 200


@dataclass(frozen=True)
class Plan:
    """Lengths are in the depth's unit."""

    voxel: float
    reach: float
    trusted_error: float
    origin: np.ndarray
    blocks: int  # an estimate
    unit: str  # to follow a number


def plan_volume(capture: Capture, sketches: Sequence[Sketch], meshing: Meshing) -> Plan:
    unit = " m" if capture.unit == METRES else " units"
    medians = np.array([sketch.median for sketch in sketches])
    typical = min(float(np.median(medians)), meshing.max_depth or math.inf)
    reach = meshing.max_depth or rounded_up(REACH * medians.max())
    if reach < (nearest := min(float(sketch.depth.min()) for sketch in sketches)) / 2:
        raise InputError(
            f"--max-depth {reach:g} would leave nothing: the depth begins at {nearest:.3g}{unit}. Raise it."
        )
    pixel = typical / float(np.median([sketch.focal for sketch in sketches]))
    suited = max(typical / VOXELS_IN_DEPTH, pixel)
    poses = np.array([source.world_from_camera for source in capture.sources])
    origin = np.median(poses[:, :3, 3], 0)
    apart = np.abs(poses[:, :3, 3] - origin).max(1)
    if apart.max() + reach > FARTHEST * max(meshing.voxel or 0, suited):
        raise InputError(
            f"frame {capture.sources[apart.argmax()].name} reaches {apart.max() + reach:.3g}{unit} from the middle of "
            f"the path, over the limit of {FARTHEST:,} voxels. Check its pose and the poses' unit; or lower "
            "--max-depth, raise --voxel, or fuse the capture in parts."
        )
    # Blocks lie on surfaces, so their number goes with the inverse square of the voxel.
    area = _blocks(capture, sketches, origin, suited, reach) * suited**2
    roomy = math.sqrt(_LEEWAY * area / MOST_BLOCKS)
    voxel = meshing.voxel or rounded_up(max(suited, roomy))
    if voxel < _FINEST * pixel:
        raise InputError(
            f"--voxel {voxel:g} is far finer than a pixel, which typically covers {pixel:.2g}{unit} here; give "
            f"{rounded_up(max(_FINEST * pixel, roomy)):g} or more."
        )
    if voxel > typical / 2:
        raise InputError(
            f"--voxel {voxel:g} is too coarse for what is typically {typical:.3g}{unit} away; it is in{unit}, and "
            f"{rounded_up(suited):g} would suit."
        )
    if (blocks := area / voxel**2) > _LEEWAY * MOST_BLOCKS:
        raise InputError(
            f"at --voxel {voxel:g} this scene needs about {blocks * BLOCK**3 / 1e6:,.0f} million voxels, over the "
            f"limit of {MOST_BLOCKS * BLOCK**3 / 1e6:.0f} million. Give --voxel {rounded_up(roomy):g}, lower "
            "--max-depth, or fuse the capture in parts."
        )
    return Plan(voxel, reach, TRUSTED_VOXELS * max(voxel, suited), origin, math.ceil(blocks), unit)


def rounded_up(length: float) -> float:
    choices = _ROUND_NUMBERS * 10.0 ** math.floor(math.log10(length))
    return float(f"{choices[np.searchsorted(choices, length * (1 - 1e-6))]:.2g}")


def _blocks(capture: Capture, sketches: Sequence[Sketch], origin: np.ndarray, voxel: float, reach: float) -> float:
    """Those of the sketches, times how much more of the world the whole path takes in, counted in coarse cells."""
    rng, coarse = np.random.default_rng(0), VOXELS_IN_DEPTH * voxel / 2
    fine, seen, samples = [], [], {}
    for sketch in sketches:
        spacing = math.sqrt(sketch.gap.size / np.count_nonzero(sketch.gap == 0))
        points = sketch.points((sketch.gap <= 2 * spacing) & (sketch.depth <= reach))[::2]
        if len(points := points[np.isfinite(points[:, 0])]):
            band = points * (1 + BAND * voxel * np.array([-1, 0, 1])[:, None, None] / points[:, 2:])
            fine.append(_cells(band.reshape(-1, 3), sketch.world_from_camera[None], origin, BLOCK * voxel))
            areas = points[:, 2].astype(np.float64) ** 2
            samples[sketch.name] = rng.choice(points, _POINTS_A_POSE, p=areas / areas.sum())
            seen.append(_cells(points, sketch.world_from_camera[None], origin, coarse))
    if not samples:
        return 0
    # Every other frame is taken to see what its nearest sketch saw.
    places = np.array([place for place, source in enumerate(capture.sources) if source.name in samples])
    chosen = np.array(spread(range(len(capture)), _MOST_POSES))
    likeness = abs(chosen[:, None] - places).argmin(1)
    poses = np.array([capture.sources[place].world_from_camera for place in chosen])
    whole = [_cells(points, poses[likeness == index], origin, coarse) for index, points in enumerate(samples.values())]
    return _count(fine) * _count(whole + seen) / _count(seen)


def _cells(points: np.ndarray, poses: np.ndarray, origin: np.ndarray, side: float) -> np.ndarray:
    """A number for each cell that `points` fall in, from any of the `poses`."""
    world = points @ poses[:, :3, :3].swapaxes(1, 2) + (poses[:, :3, 3] - origin)[:, None]
    return np.unique(np.floor(world / side).astype(np.int64) @ (1, 2**21, 2**42))


def _count(cells: list[np.ndarray]) -> int:
    return len(np.unique(np.concatenate(cells)))
