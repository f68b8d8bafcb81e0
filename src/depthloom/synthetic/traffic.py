"""Vehicles, people and cyclists."""

import numpy as np

from depthloom.synthetic.builder import Builder, Material, log_uniform, rotation
from depthloom.synthetic.raycast import BOX, CYLINDER, ELLIPSOID, FOLIAGE, ROUNDED

ON_ITS_SIDE = rotation((0, 0, np.pi / 2))


def vehicle(world: Builder, foot: np.ndarray, heading: float) -> None:
    rng = world.rng
    turn, wide, long = rotation((0, heading, 0)), rng.uniform(0.8, 0.98), rng.uniform(1.8, 2.5)
    shade = 0.04 + 0.9 * rng.random() ** 1.6
    colour = np.full(3, shade) * (rng.uniform(0.2, 1.6, 3) if rng.random() < 0.3 else 1)
    # Dark paint and glass return few pulses, and both mirror their surroundings.
    paint = world.material(0.03, rng.uniform(0.2, 0.8) if shade < 0.12 else 0.04, colour)
    paint = paint._replace(contrast=rng.uniform(0.05, 0.45))
    glass = world.material(0.02, rng.uniform(0.3, 1), np.array((0.8, 0.95, 1.1)) * log_uniform(rng, 0.05, 0.5))
    glass, tyre = glass._replace(clear=rng.uniform(0, 0.8)), _plain(world, (0.04,) * 3, 0.2)
    waist = rng.uniform(0.85, 1.1)
    if rng.random() < 0.16:  # a van, a lorry or a bus
        size = rng.choice((1.05, 1.1, 1.35))
        wide, long, tall = wide * size, long * size**3, rng.uniform(0.75, 1.15) * size
        world.stand(ROUNDED if size < 1.2 else BOX, foot, (wide, tall, long), paint, turn, (0, 0.25, 0))
        world.stand(ROUNDED, foot, (wide * 1.01, 0.3, long * 1.005), glass, turn, (0, 1.2 * tall, 0))
    else:
        cabin, back, slope = rng.uniform(0.25, 0.36), rng.uniform(-0.5, -0.1), rng.uniform(0.25, 0.5)
        world.stand(ROUNDED, foot, (wide, (waist - 0.18) / 2, long), paint, turn, (0, 0.18, 0), 0.06)
        top = (wide * 0.9, cabin + 0.1, long * 0.8)
        world.stand(ROUNDED, foot, top, glass, turn, (0, waist - 0.25, back), slope)
        roof = (wide * 0.8, 0.05, top[2] * (1.05 - slope))
        world.stand(ROUNDED, foot, roof, paint, turn, (0, waist + 2 * cabin - 0.12, back))
        world.stand(BOX, foot, (wide * 0.6, 0.16, 0.1), tyre, turn, (0, waist, back))
    near, lamp = foot[2] < 35, _plain(world, (0.6, 0.08, 0.06) if rng.random() < 0.7 else (0.9,) * 3)
    for x in (-1, 1):
        for z in (-1, 1):
            hub = foot + turn @ (x * (wide - 0.1), -0.32, z * long * 0.62)
            world.add(CYLINDER, hub, (0.32, 0.11, 0.32), tyre, turn @ ON_ITS_SIDE)
        if near:
            world.stand(ELLIPSOID, foot, (0.18, 0.1, 0.12), lamp, turn, (x * wide * 0.6, waist - 0.35, 0.1 - long))
            world.stand(ELLIPSOID, foot, (0.11, 0.07, 0.05), paint, turn, (x * (wide + 0.05), waist, long * 0.35))
    if near:
        world.stand(BOX, foot, (0.26, 0.06, 0.03), _plain(world, (0.9,) * 3), turn, (0, 0.5, 0.02 - long))


def person(world: Builder, foot: np.ndarray) -> None:
    """In mid-stride, and now and then on a bicycle."""
    rng = world.rng
    turn, size, stride = rotation((0, rng.uniform(0, 6.3), 0)), rng.uniform(0.85, 1.08), rng.normal(0, 0.22)
    shirt, trousers = (world.material(0.02, 0.05, world.palette[rng.integers(12)] * rng.random()) for _ in range(2))
    skin = _plain(world, np.array((0.75, 0.52, 0.42)) * rng.uniform(0.3, 1.1))

    def joint(across: float, up: float, along: float) -> np.ndarray:
        return foot + turn @ (size * across, -size * up, size * along)

    for side in (-1, 1):
        swing = side * stride
        knee, elbow = joint(0.1 * side, 0.5, 0.6 * swing + 0.05), joint(0.26 * side, 1.12, -0.4 * swing)
        world.rod(joint(0.09 * side, 0.98, 0), knee, 0.095, trousers, 0.25)
        world.rod(knee, joint(0.1 * side, 0, swing), 0.07, trousers, 0.25)
        world.rod(joint(0.2 * side, 1.44, 0), elbow, 0.06, shirt, 0.15)
        world.rod(elbow, joint(0.25 * side, rng.uniform(0.8, 1.1), 0.12 - 0.8 * swing), 0.045, shirt)
    world.add(ROUNDED, joint(0, 1.2, 0), (0.21, 0.32 * size, rng.uniform(0.12, 0.2)), shirt, turn)
    world.add(ELLIPSOID, joint(0, 1.61, 0.02), (0.085, 0.125, 0.095), skin, turn)
    world.add(ELLIPSOID, joint(0, 1.66, -0.02), (0.092, 0.1, 0.1), _plain(world, skin.colour * rng.random() ** 2), turn)
    if rng.random() < 0.2:
        bicycle(world, foot, turn)


def bicycle(world: Builder, foot: np.ndarray, turn: np.ndarray) -> None:
    frame = world.material(0.02, 0.2)
    for along in (-0.55, 0.55):
        hub = foot + turn @ (0, -0.35, along)
        world.add(FOLIAGE, hub, (0.04, 0.4, 0.4), _plain(world, (0.1,) * 3), turn, cells=(0.03, 0.4))
        world.rod(hub, foot + turn @ (0, -1.0, 0.6 * along), 0.025, frame)
        world.rod(foot + turn @ (0, -0.3, 0), foot + turn @ (0, -0.85, 0.7 * along), 0.025, frame)


def _plain(world: Builder, colour: tuple[float, ...] | np.ndarray, dropout: float = 0.0) -> Material:
    return Material(np.asarray(colour), 0, 0.02, 0.1, dropout)
