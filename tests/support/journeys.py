"""Cameras on the move: a drive with a turn and traffic, and a walk through a room that someone crosses."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import cv2
import numpy as np

from depthloom.synthetic import things
from depthloom.synthetic.builder import Builder, rotation
from depthloom.synthetic.indoors import room
from depthloom.synthetic.raycast import SOLID, Pinhole, Scene, cast, shade
from depthloom.synthetic.streets import street
from depthloom.synthetic.textures import make_textures

INTERVAL = 0.1
# Each line's angle below the horizon, and the part of a turn that faces forward.
LINES = np.radians(np.linspace(-2, 24.8, 64))
AZIMUTHS = np.radians(np.arange(-60, 60, 0.2))
SWEEP_PARTS = 15


class Shot(NamedTuple):
    image: np.ndarray  # H×W×3, 8-bit
    depth: np.ndarray  # true, with 0 in the sky
    moving: np.ndarray  # the pixels that show a thing that moves
    world_from_camera: np.ndarray
    stamp: float


class Mover(NamedTuple):
    solids: np.ndarray
    velocity: np.ndarray


class Journey:
    """A still `scene`, the things that move through it, and the camera's pose at each time."""

    def __init__(
        self, scene: Scene, movers: list[Mover], pose_at: Callable[[float], np.ndarray], textures: np.ndarray
    ) -> None:
        self.scene, self.movers, self.pose_at, self.textures = scene, movers, pose_at, textures

    def scene_at(self, time: float) -> Scene:
        parts = [self.scene.solids]
        for mover in self.movers:
            parts.append(mover.solids.copy())
            parts[-1]["centre"] += time * mover.velocity
        return self.scene._replace(solids=np.concatenate(parts))

    def shots(self, rng: np.random.Generator, camera: Pinhole, frames: int) -> Iterator[Shot]:
        """Ten a second, with a sensor's noise and a wandering exposure."""
        for time in INTERVAL * np.arange(frames):
            scene, pose = self.scene_at(time), self.pose_at(time)
            rays = camera.rays() @ pose[:3, :3].T
            depth, hit = cast(scene, pose[:3, 3], rays)
            rays += pose[:3, 3] / np.where(depth > 0, depth, 1)[..., None]
            light = shade(scene, rays, depth, hit, self.textures, camera.focal)
            light = cv2.GaussianBlur(light, (0, 0), 0.7) * (1 + 0.1 * np.sin(3 * time))
            image = (255 * light + rng.normal(0, 2, light.shape)).clip(0, 255).astype(np.uint8)
            yield Shot(image, depth, hit >= len(self.scene.solids), pose, float(time))

    def sweep(self, rng: np.random.Generator, time: float, camera_from_lidar: np.ndarray) -> np.ndarray:
        """Lines × azimuths × 3 in the LiDAR's axes, which are like a camera's, and NaN where no pulse returns.

        It faces forward at `time`. Each point is measured from where the LiDAR was just then, so the sweep is skewed.
        """
        parts = []
        for azimuths in np.array_split(AZIMUTHS, SWEEP_PARTS):
            then = time + INTERVAL * azimuths.mean() / (2 * np.pi)
            scene, pose = self.scene_at(then), self.pose_at(then) @ camera_from_lidar
            rays = np.stack(np.broadcast_arrays(np.sin(azimuths), np.tan(LINES)[:, None], np.cos(azimuths)), -1)
            rays /= np.linalg.norm(rays, axis=-1, keepdims=True)
            distance, hit = cast(scene, pose[:3, 3], rays @ pose[:3, :3].T, pulses=True)
            returned = (hit >= 0) & (distance < 80) & (rng.random(hit.shape) > scene.solids["dropout"][hit])
            parts.append(rays * np.where(returned, distance + rng.normal(0, 0.02, hit.shape), np.nan)[..., None])
        return np.concatenate(parts, 1).astype(np.float32)


def drive(rng: np.random.Generator, speed: float = 8.0) -> Journey:
    """A second straight on and then a turn, behind one car, towards another, and with traffic crossing ahead."""
    textures = make_textures(rng)
    scene, side = _levelled(street(rng, len(textures))), rng.choice((-1, 1))
    radius, road = rng.uniform(14, 25), _ground_level(scene)

    def pose_at(time: float) -> np.ndarray:
        heading = speed * max(time - 1, 0) / radius
        place = (side * radius * (1 - np.cos(heading)), 0, speed * min(time, 1) + radius * np.sin(heading))
        sway = 0.0005 * speed * np.sin(time * np.array((7, 5)))
        return _pose(rotation((0, side * heading, 0)) @ rotation((sway[0], 0, sway[1])), place)

    def mover(x: float, z: float, across: float, along: float, on_foot: bool = False) -> Mover:
        world, foot = Builder(rng, len(textures)), np.array((x, road, z))
        if on_foot:
            things.person(world, foot)
        else:
            things.vehicle(world, foot, np.arctan2(across, along))
        return Mover(np.array(world.rows, SOLID), np.array((across, 0, along)))

    movers = [
        mover(side * 9, rng.uniform(20, 26), -side * rng.uniform(7, 11), 0),
        mover(-side * 16, rng.uniform(29, 35), side * rng.uniform(7, 11), 0),
        mover(0, rng.uniform(10, 15), 0, speed * rng.uniform(0.8, 1.3)),
        mover(-side * 3.2, rng.uniform(30, 45), 0, -9),
        mover(-side * 1.5, rng.uniform(11, 15), -side * 1.5, 0, on_foot=True),
    ]
    return Journey(_cleared(scene, pose_at, 1.2), movers, pose_at, textures)


def walk(rng: np.random.Generator, speed: float = 0.4) -> Journey:
    """A hand-held camera that drifts sideways and looks about, while a person crosses its view."""
    textures = make_textures(rng)
    seen = room(rng, len(textures))
    scene, start, phases = _levelled(seen), seen.solids["axes"][0], rng.uniform(0, 6.3, (2, 3))

    def pose_at(time: float) -> np.ndarray:
        turn, shift = speed * (np.sin(time * np.array((1.7, 1.0, 1.3)) + phases) - np.sin(phases))
        return _pose(start @ rotation(turn * (0.2, 0.7, 0.1)), shift * (1, 0.2, 0.5))

    world, ahead, across = Builder(rng, len(textures)), *(start[:, axis] * (1, 0, 1) for axis in (2, 0))
    things.person(world, rng.uniform(1.8, 2.4) * ahead - 1.2 * across + (0, _ground_level(scene), 0))
    return Journey(_cleared(scene, pose_at, 0.4), [Mover(np.array(world.rows, SOLID), across)], pose_at, textures)


def _pose(turn: np.ndarray, place: np.ndarray | tuple[float, ...]) -> np.ndarray:
    return np.vstack((np.column_stack((turn, place)), (0, 0, 0, 1)))


def _levelled(scene: Scene) -> Scene:
    """In the axes of its first solid, the ground."""
    solids, back = scene.solids.copy(), scene.solids["axes"][0].T
    solids["centre"], solids["axes"] = solids["centre"] @ back, solids["axes"] @ back
    return scene._replace(solids=solids, sun=scene.sun @ back)


def _ground_level(scene: Scene) -> float:
    return scene.solids["centre"][0, 1] - scene.solids["half"][0, 1]


def _cleared(scene: Scene, pose_at: Callable[[float], np.ndarray], margin: float) -> Scene:
    """Without the solids that the camera would come within `margin` of, in its first four seconds."""
    solids = scene.solids
    for time in np.arange(0, 4, INTERVAL):
        apart = np.abs(np.einsum("nij,nj->ni", solids["axes"], solids["centre"] - pose_at(time)[:3, 3]))
        solids = solids[(apart >= solids["half"] + margin).any(1)]
    return scene._replace(solids=solids)
