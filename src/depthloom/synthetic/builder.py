"""Placing solids in a level world (x right, y down, z forward) with the camera at its origin."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np

from depthloom.synthetic.raycast import BOX, CYLINDER, ELLIPSOID, FOLIAGE, SOLID, Scene

Point = Sequence[float] | np.ndarray
Turn = np.ndarray | None
UPRIGHT, ZERO = np.eye(3), np.zeros(3)


class Material(NamedTuple):
    """A solid's surface properties: the last six fields of `raycast.SOLID`, which explains them."""

    colour: np.ndarray
    texture: int
    texel: float
    contrast: float
    dropout: float
    clear: float = 0.0


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return low * (high / low) ** rng.random()


def rotation(vector: Point) -> np.ndarray:
    return cv2.Rodrigues(np.asarray(vector, np.float64))[0]


class Builder:
    def __init__(self, rng: np.random.Generator, textures: int) -> None:
        self.rng, self.textures = rng, textures
        self.rows: list[tuple] = []
        # A small palette, so that neighbouring things often share a colour.
        self.palette = rng.uniform(0.08, 0.85, (12, 1)) + rng.normal(0, rng.uniform(0.02, 0.16), (12, 3))

    def material(self, texel: float, dropout: float = 0.0, colour: Point | None = None) -> Material:
        rng = self.rng
        base = self.palette[rng.integers(len(self.palette))] if colour is None else np.array(colour)
        contrast = rng.uniform(0.4, 1.1) if rng.random() < 0.5 else rng.uniform(0.02, 0.25)
        texture = int(rng.integers(self.textures))
        return Material(base * rng.uniform(0.8, 1.2), texture, texel * log_uniform(rng, 0.5, 3), contrast, dropout)

    def add(
        self,
        kind: int,
        centre: Point,
        half: Point,
        material: Material,
        turn: Turn = None,
        taper: float = 0.0,
        cells: tuple[float, float] | None = None,
    ) -> None:
        """Add a solid of half-extents `half` and rotation `turn`. `cells` is (size, density) of its leaves or bars."""
        axes = UPRIGHT if turn is None else turn.T
        radius = max(half) if kind in (ELLIPSOID, FOLIAGE) else math.hypot(*half)
        leaf, density = cells or (0.0, 0.0)
        if kind == FOLIAGE and not cells:
            leaf, density = max(half) * self.rng.uniform(0.04, 0.12), log_uniform(self.rng, 0.12, 0.9)
        self.rows.append((kind, centre, half, axes, radius, taper, leaf, density, *material))

    def stand(
        self, kind: int, foot: Point, half: Point, look: Material, turn: Turn = None, offset: Point = ZERO, **form: Any
    ) -> None:
        """Add a solid standing on the point `foot`, moved by `offset` (right, up, forward) along its own axes."""
        shift = np.array((offset[0], -offset[1] - half[1], offset[2]))
        self.add(kind, foot + (shift if turn is None else turn @ shift), half, look, turn, **form)

    def rod(self, start: np.ndarray, end: np.ndarray, radius: float, material: Material, taper: float = 0.0) -> None:
        """Add a cylinder between two points, narrowing towards `end`."""
        x, y, z = (start - end).tolist()
        length, flat = math.hypot(x, y, z), math.hypot(x, z) + 1e-9
        across, along = (z / flat, 0, -x / flat), (x / length, y / length, z / length)
        third = (x * along[1] / flat, -flat / length, z * along[1] / flat)
        turn = np.array((across, along, third)).T if flat > 1e-6 else UPRIGHT * (1 if y > 0 else -1)
        self.add(CYLINDER, (start + end) / 2, (radius, length / 2, radius), material, turn, taper)

    def ground(self, height: float, material: Material) -> None:
        self.stand(BOX, np.array((0, height + 2, 0)), (400, 1, 400), material)

    def finish(self, pitch: float = 0.0, yaw: float = 0.0, roll: float = 0.0) -> Scene:
        """Return the scene in the frame of a camera turned by these angles, in radians. Positive pitch looks down."""
        rng = self.rng
        camera_from_world = rotation((0, 0, roll)) @ rotation((pitch, 0, 0)) @ rotation((0, yaw, 0))
        solids = np.array(self.rows, SOLID)
        apart = np.abs(np.einsum("nij,nj->ni", solids["axes"], solids["centre"]))
        solids = solids[(apart >= solids["half"] + 0.3).any(1)]  # drop solids within 0.3 m of the camera
        solids["centre"] = solids["centre"] @ camera_from_world.T
        solids["axes"] = solids["axes"] @ camera_from_world.T
        sun = camera_from_world @ (rng.normal(0, 0.7), -rng.uniform(0.3, 1), rng.normal(-0.3, 0.7))
        sky = np.clip(rng.uniform(0.7, 1.1) - rng.uniform(0, 0.35) * np.array((1, 0.5, 0)), 0, 1)
        return Scene(solids, sun / np.linalg.norm(sun), rng.uniform(0.25, 0.85), sky)
