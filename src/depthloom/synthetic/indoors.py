"""Random indoor scenes: rooms, heaps of clutter, and the cuboids and spheres that ATGV-Net was trained on."""

import numpy as np

from depthloom.synthetic.builder import Builder, log_uniform, rotation
from depthloom.synthetic.raycast import BOX, CYLINDER, ELLIPSOID, FOLIAGE, Scene


def room(rng: np.random.Generator, textures: int) -> Scene:
    world = Builder(rng, textures)
    floor, left, right, back = rng.uniform(0.7, 1.8), -rng.uniform(1, 5), rng.uniform(1, 5), log_uniform(rng, 2.5, 12)
    world.ground(floor, world.material(0.02))
    paint = world.material(0.03)
    for centre, half in (
        ((left - 0.1, 0, 0), (0.1, 9, 30)),
        ((right + 0.1, 0, 0), (0.1, 9, 30)),
        ((0, 0, back + 0.1), (30, 9, 0.1)),
        ((0, floor - rng.uniform(2.5, 4), 0), (30, 0.1, 30)),
    ):
        world.add(BOX, centre, half, paint if rng.random() < 0.6 else world.material(0.03))
    for _ in range(rng.integers(6, 22)):
        foot = np.array((rng.uniform(left, right), floor, rng.uniform(1.2, back)))
        if rng.random() < 0.3:
            foot[0] = rng.choice((left, right))
        _furniture(world, foot, rotation((0, rng.uniform(0, 3.2) * (rng.random() < 0.4), 0)))
    return world.finish(rng.normal(0.2, 0.18), rng.normal(0, 0.45), rng.normal(0, 0.06))


def clutter(rng: np.random.Generator, textures: int) -> Scene:
    """Objects of many shapes in front of a backdrop, as on a desk."""
    world = Builder(rng, textures)
    near, far = 1.0, log_uniform(rng, 1.6, 6)
    world.add(BOX, (0, 0, far * 1.15), (60, 60, 0.05), world.material(0.005 * far), rotation(rng.normal(0, 0.2, 3)))
    if rng.random() < 0.6:
        world.ground(rng.uniform(0.35, 0.8), world.material(0.008))
    untidy = rng.choice((0.05, 0.4, 2))
    for _ in range(int(log_uniform(rng, 12, 70))):
        z = rng.uniform(near, far)
        centre = np.array((rng.uniform(-0.55, 0.55), rng.uniform(-0.35, 0.45), 1)) * z
        turn = rotation(rng.normal(0, untidy, 3)) @ rotation((0, rng.uniform(0, 3.2), 0))
        _thing(world, centre, z * log_uniform(rng, 0.025, 0.16), turn)
    return world.finish(rng.normal(0.03, 0.08), 0, rng.normal(0, 0.08))


def blocks(rng: np.random.Generator, textures: int) -> Scene:
    world = Builder(rng, textures)
    plain = world.material(1)
    world.add(BOX, (0, 0, 7), (60, 60, 0.1), plain, rotation(rng.normal(0, 0.15, 3)))
    for kind in [BOX] * int(rng.integers(24, 43)) + [ELLIPSOID] * int(rng.integers(4)):
        centre = np.array((*rng.uniform(-0.5, 0.5, 2), 1)) * rng.uniform(2, 6.5)
        half = 0.03 * 25 ** rng.random(3) if kind == BOX else np.full(3, rng.uniform(0.2, 0.7))
        world.add(kind, centre, half, plain, rotation(rng.normal(0, 2, 3)))
    return world.finish()


def _furniture(world: Builder, foot: np.ndarray, turn: np.ndarray) -> None:
    rng = world.rng
    material, style = world.material(0.012), rng.random()
    wide, deep, tall = rng.uniform(0.2, 0.9), rng.uniform(0.2, 0.5), rng.uniform(0.4, 1)
    if style < 0.3:  # a cupboard or a bed
        tall *= rng.choice((1, 2.2))
        world.stand(BOX, foot, (wide, tall / 2, deep), material, turn)
    elif style < 0.85:  # a table, a chair or shelves
        boards = 1 if style < 0.7 else int(rng.integers(3, 6))
        tall, leg = tall if boards == 1 else 2 * tall, rng.uniform(0.012, 0.04)
        for x, z in ((-1, -1), (-1, 1), (1, -1), (1, 1)):
            world.stand(BOX, foot, (leg, tall / 2, leg), material, turn, (x * (wide - leg), 0, z * (deep - leg)))
        for board in range(1, boards + 1):
            world.stand(BOX, foot, (wide, 0.02, deep), material, turn, (0, tall * board / boards, 0))
        if wide < 0.45:
            world.stand(BOX, foot, (wide, 0.15, 0.02), material, turn, (0, tall + 0.15, deep))
    else:  # a lamp or a plant
        world.stand(CYLINDER, foot, (0.02, tall * 0.7, 0.02), material)
        tall *= 1.4
        world.stand(rng.choice((FOLIAGE, CYLINDER)), foot, (deep * 0.8,) * 3, material, None, (0, tall - 0.1, 0))
    for _ in range(rng.integers(4)):
        size = rng.uniform(0.05, 0.22)
        place = turn @ (rng.uniform(-wide, wide), -tall - size, rng.uniform(-deep, deep))
        _thing(world, foot + place, size, rotation((0, rng.uniform(0, 3.2), 0)))


def _thing(world: Builder, centre: np.ndarray, size: float, turn: np.ndarray) -> None:
    rng = world.rng
    material, style = world.material(0.004 * centre[2]), rng.random()
    half = size * rng.uniform(0.35, 1.3, 3)
    if style < 0.25:
        half[rng.integers(3)] *= rng.choice((1, 0.1))
        world.add(BOX, centre, half * 1.2, material, turn)
    elif style < 0.45:
        world.add(CYLINDER, centre, half[[0, 1, 0]], material, turn, rng.choice((0, 0.3, 1)))
    elif style < 0.7:  # overlapping ellipsoids, which imitate soft objects
        for _ in range(rng.integers(1, 7)):
            lump = half * rng.uniform(0.4, 1, 3)
            world.add(ELLIPSOID, centre + rng.normal(0, size * 0.45, 3), lump, material, rotation(rng.normal(0, 1, 3)))
    elif style < 0.87:  # sticks
        for _ in range(rng.integers(1, 5)):
            thickness = size * log_uniform(rng, 0.03, 0.15)
            lean = rotation(rng.normal(0, 0.3, 3)) @ turn
            world.add(CYLINDER, centre + rng.normal(0, size * 0.3, 3), (thickness, size * 2, thickness), material, lean)
    elif style < 0.96:  # a ring
        for angle in np.linspace(0, 2 * np.pi, 12, endpoint=False):
            spoke = turn @ rotation((0, 0, angle))
            world.add(CYLINDER, centre + spoke[:, 0] * size, (half[0] / 7, size * 0.3, half[1] / 5), material, spoke)
    else:
        world.add(FOLIAGE, centre, half * 1.3, material, turn)
