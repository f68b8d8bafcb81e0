"""Random outdoor scenes: town and country roads seen from a car, and buildings seen by a pedestrian."""

import numpy as np

from depthloom.synthetic import things
from depthloom.synthetic.builder import Builder, Material, log_uniform, rotation
from depthloom.synthetic.raycast import BOX, CYLINDER, ELLIPSOID, FOLIAGE, GRILLE, ROUNDED, Scene
from depthloom.synthetic.textures import CLOUDS, drawn_texture


def street(rng: np.random.Generator, textures: int) -> Scene:
    world, road, built_up = Builder(rng, textures), rng.uniform(1.4, 1.9), rng.random()
    _road(world, road)
    for side in (-1, 1):
        _roadside(world, side, log_uniform(rng, 2.2, 11), road, built_up)
    for _ in range(rng.integers(5)):
        foot = np.array((rng.uniform(-5, 5), road, 8 + 72 * rng.random() ** 1.5))
        things.vehicle(world, foot, rng.normal(0, 0.12) if rng.random() < 0.8 else rng.uniform(0, 3.2))
    for _ in range(int(6 * built_up * rng.random() ** 2)):
        things.person(world, np.array((rng.uniform(-8, 8), road, log_uniform(rng, 5, 40))))
    _distance(world, road, built_up)
    return world.finish(rng.normal(0, 0.015), rng.normal(0, 0.18), rng.normal(0, 0.02))


def landmark(rng: np.random.Generator, textures: int) -> Scene:
    """A group of buildings across open ground, with the camera tilted up at it."""
    world, ground, away = Builder(rng, textures), rng.uniform(1.4, 3), log_uniform(rng, 14, 45)
    world.ground(ground, _earth(world))
    turn = rotation((0, rng.uniform(0, 3.2), 0))
    for _ in range(rng.integers(1, 6)):
        foot = np.array((0, ground, away + 6)) + turn @ (rng.normal(0, 4), 0, rng.normal(0, 10))
        things.building(world, foot, (rng.uniform(2, 6), rng.uniform(2, 8), rng.uniform(2, 10)), turn)
    for thing in (things.tree, things.bush, things.pole, things.person):
        for _ in range(rng.integers(4)):
            thing(world, np.array((rng.uniform(-0.7, 0.7), 0, 1)) * away * rng.uniform(0.2, 1.5) + (0, ground, 0))
    _distance(world, ground, 0.3)
    return world.finish(-rng.uniform(0, 0.35), rng.normal(0, 0.15), rng.normal(0, 0.04))


def _road(world: Builder, road: float) -> None:
    rng = world.rng
    asphalt = world.material(0.04, rng.uniform(0, 0.06), rng.uniform(0.2, 0.55) * rng.uniform(0.95, 1.05, 3))
    if rng.random() < 0.75:
        asphalt = asphalt._replace(texture=drawn_texture(rng, CLOUDS), contrast=rng.uniform(0.05, 0.5))
    world.ground(road, asphalt)
    if rng.random() < 0.4:  # add a stretch of road that slopes up, and tilts to one side
        climb = rotation((abs(rng.normal(0, 0.025)), 0, rng.normal(0, 0.015)))
        world.stand(BOX, np.array((0, road + 1, rng.uniform(8, 45))), (60, 0.5, 150), asphalt, climb)
    paint = Material(np.full(3, rng.uniform(0.6, 1)), 0, 0.05, 0.2, 0)
    for _ in range(rng.integers(4)):
        foot, dashes = np.array((rng.uniform(-6, 6), road, 40)), (rng.uniform(2, 12), rng.choice((0.4, 1)))
        world.stand(GRILLE, foot, (rng.uniform(0.05, 0.15), 0.002, 40), paint, cells=dashes)


def _earth(world: Builder) -> Material:
    rng = world.rng
    if rng.random() < 0.5:
        return world.material(0.03, 0.03, rng.uniform(0.3, 0.6) * rng.uniform(0.9, 1.1, 3))
    grass = things.leaves(world)
    return grass._replace(colour=1.3 * grass.colour, texture=drawn_texture(rng, CLOUDS), contrast=0.5)


def _roadside(world: Builder, side: int, kerb: float, road: float, built_up: float) -> None:
    rng = world.rng
    bend = rng.normal(0, 0.0015)

    def place(nearest: float, farthest: float) -> np.ndarray:
        z = 3 + 75 * rng.random() ** 1.4
        return np.array((side * (kerb + rng.uniform(nearest, farthest)) + bend * z * z, road, z))

    def some(most: float) -> range:
        return range(int(log_uniform(rng, 1, 1 + most) - rng.random()))

    foot = np.array((side * kerb, road + 1 - rng.uniform(0.03, 0.18), 50))
    world.stand(BOX, foot, (25, 0.5, 90), _earth(world), rotation((0, 0, rng.normal(0, 0.015))), (side * 25, 0, 0))
    for _ in some(5 * (1 - built_up)):  # banks and mounds
        half = (rng.uniform(3, 12), log_uniform(rng, 0.5, 6), rng.uniform(6, 40))
        world.stand(ELLIPSOID, place(half[0], half[0] + 8), half, _earth(world), None, (0, -1.2 * half[1], 0))
    if rng.random() < 0.1 + 1.1 * built_up:
        setback, z, storeys = kerb + log_uniform(rng, 1.5, 18), rng.uniform(-5, 12), log_uniform(rng, 2, 8)
        while z < 85:
            half = (rng.uniform(3, 6), storeys * rng.uniform(0.6, 1.3), rng.uniform(3, 11))
            foot = np.array((side * (setback + half[0] + rng.exponential(1)), road, z + half[2]))
            things.building(world, foot, half, rotation((0, rng.normal(0, 0.05), 0)))
            z += 2 * half[2] + rng.exponential(12 * (1 - built_up) + 0.5)
    if rng.random() < 0.2 + 0.6 * built_up:
        across, taken = rng.random() < 0.25, rng.uniform(0.2, 0.85)
        for z in np.arange(rng.uniform(3, 9), 55, 3 if across else 5.8):
            if rng.random() < taken:
                foot = np.array((side * (kerb + rng.normal(0.2, 0.25) + across), road, z))
                things.vehicle(world, foot, rng.normal(1.57 * across, 0.05))
    for _ in range(rng.integers(1, 9)):
        things.pole(world, place(0, 5))
    for _ in some(22 - 14 * built_up):
        things.tree(world, place(0.5, 18))
    for _ in some(36 - 26 * built_up):
        things.bush(world, place(1.5, 12))
    for _ in some(6):  # bins, cabinets and parked bicycles
        foot, turn = place(0.5, 7), rotation((0, rng.uniform(0, 3), 0))
        if rng.random() < 0.2:
            things.bicycle(world, foot, turn)
        else:
            world.stand(rng.choice((BOX, ROUNDED)), foot, rng.uniform(0.2, 0.9, 3).tolist(), world.material(0.02), turn)
    for _ in some(4 * built_up):
        things.person(world, place(0, 4))
    for _ in range(rng.integers(4)):
        crosswise = rng.random() < 0.2
        long, turn = log_uniform(rng, 2, 6 if crosswise else 25), rotation((0, rng.normal(1.57 * crosswise, 0.03), 0))
        border = things.hedge if rng.random() < 0.25 else things.fence
        border(world, place(0.3 + long * crosswise, 5 + long * crosswise), turn, long)


def _distance(world: Builder, road: float, built_up: float) -> None:
    rng = world.rng
    for _ in range(rng.integers(3, 14)):
        foot = np.array((rng.uniform(-0.7, 0.7), 0, 1)) * log_uniform(rng, 50, 160) + (0, road, 0)
        if rng.random() < 0.15 + 0.6 * built_up:
            half = (rng.uniform(3, 8), log_uniform(rng, 2, 10), rng.uniform(4, 12))
            things.building(world, foot, half, rotation((0, rng.uniform(0, 3.2), 0)))
        else:
            half = (rng.uniform(4, 14), rng.uniform(4, 11), 5)
            cells = foot[2] / 250, log_uniform(rng, 0.15, 0.9)
            world.stand(FOLIAGE, foot, half, things.leaves(world), None, (0, -0.5 * half[1], 0), cells=cells)
    # Add distant posts and signs. They are only a pixel or two wide, and cause most of a model's squared error.
    for _ in range(int(log_uniform(rng, 2, 30))):
        foot = np.array((rng.uniform(-30, 30), road, rng.uniform(20, 70)))
        half = (log_uniform(rng, 0.04, 0.5), log_uniform(rng, 0.4, 2.5), 0.08)
        world.stand(rng.choice((BOX, CYLINDER, FOLIAGE)), foot, half, world.material(0.05))
    if rng.random() < 0.06:  # a bridge
        foot = np.array((0, road, rng.uniform(15, 70)))
        world.stand(BOX, foot, (60, 0.8, rng.uniform(2, 8)), world.material(0.06), None, (0, 4.8, 0))
