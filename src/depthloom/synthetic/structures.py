"""Buildings, fences, poles and signs."""

import numpy as np

from depthloom.synthetic.builder import Builder, log_uniform, rotation
from depthloom.synthetic.raycast import BOX, CYLINDER, ELLIPSOID, GRILLE
from depthloom.synthetic.textures import TILES, drawn_texture

GABLE = rotation((0, 0, np.pi / 4))
QUARTER_TURN = rotation((0, np.pi / 2, 0))


def building(world: Builder, foot: np.ndarray, half: tuple[float, float, float], turn: np.ndarray) -> None:
    """A block with rows of windows on all sides, ledges, and a roof."""
    rng = world.rng
    wide, tall, long = half
    # Pale walls matter: they must not pass for sky.
    pale = rng.uniform(0.6, 1) * rng.uniform(0.9, 1.05, 3) if rng.random() < 0.4 else None
    wall = world.material(max(0.04, foot[2] / 600), rng.uniform(0, 0.1), pale)
    if rng.random() < 0.3:
        wall = wall._replace(texture=drawn_texture(rng, TILES))
    world.stand(BOX, foot, half, wall, turn)
    if rng.random() < 0.75:
        glass = world.material(0.03, rng.random(), np.array((0.9, 1, 1.1)) * log_uniform(rng, 0.04, 0.5))
        cells, pane = (rng.uniform(1.5, 3.5), rng.uniform(0.3, 0.75)), rng.uniform(0.5, 1)
        for sill in np.arange(rng.uniform(0.4, 1.5), 2 * (tall - pane) - 0.3, rng.uniform(2.7, 3.6))[:6]:
            for across, along, facing in ((wide, long, turn), (long, wide, turn @ QUARTER_TURN)):
                world.stand(GRILLE, foot, (across + 0.02, pane, along - 0.3), glass, facing, (0, sill, 0), cells=cells)
    trim = world.material(0.05) if rng.random() < 0.6 else wall
    for _ in range(rng.integers(4)):  # balconies, bays, awnings and porches
        size = (rng.uniform(0.3, 1.3), log_uniform(rng, 0.08, tall), rng.uniform(0.3, 2.5))
        place = (rng.choice((-wide, wide)), rng.uniform(0, 2 * (tall - size[1])), rng.uniform(-long, long))
        world.stand(BOX, foot, size, trim, turn, place)
    tiles = world.material(0.05, 0.05, np.array((0.3, rng.uniform(0.15, 0.3), 0.18)) * log_uniform(rng, 0.4, 1.6))
    eaves = rng.uniform(0, 0.6)
    world.stand(BOX, foot, (wide + eaves, 0.12, long + eaves), trim, turn, (0, 2 * tall - 0.1, 0))
    if rng.random() < 0.6:
        slope = min(wide, 1.9 * tall) / 2**0.5
        world.add(BOX, foot - (0, 2 * tall, 0), (slope, slope, long - 0.05), tiles, turn @ GABLE)
    for _ in range(rng.integers(3)):  # chimneys, turrets and spires
        place = (rng.uniform(-wide, wide), 2 * tall, rng.uniform(-long, long))
        radius, spire = log_uniform(rng, 0.25, 2), rng.random() < 0.3
        size = (radius, rng.uniform(0.5, 3), radius)
        world.stand(CYLINDER if spire else BOX, foot, size, tiles if spire else wall, turn, place, taper=spire)


def fence(world: Builder, foot: np.ndarray, turn: np.ndarray, long: float) -> None:
    """A wall, a guard rail, pickets or wire."""
    rng = world.rng
    material, tall, style = world.material(0.03, 0.05), rng.uniform(0.7, 2.1), rng.random()
    if style < 0.25:
        world.stand(BOX, foot, (0.12, tall * rng.uniform(0.2, 0.7), long), material, turn)
        return
    if style < 0.45:
        tall = 0.75
        world.stand(BOX, foot, (0.06, 0.16, long), material, turn, (0, 0.45, 0))
    else:
        bars = log_uniform(rng, 0.04, 0.25), log_uniform(rng, 0.08, 0.75)
        world.stand(GRILLE, foot, (0.015, tall / 2, long), material, turn, cells=bars)
        for height in (0.9 * tall, 0.2 * tall):
            world.stand(BOX, foot, (0.025, 0.025, long), material, turn, (0, height, 0))
    gap = rng.uniform(1.5, 4)
    world.stand(GRILLE, foot, (0.04, tall / 2 + 0.03, long), material, turn, cells=(gap, rng.uniform(0.06, 0.25) / gap))


def pole(world: Builder, foot: np.ndarray) -> None:
    """A bollard, a sign, a traffic light or a street lamp."""
    rng = world.rng
    metal = world.material(0.05, 0, np.full(3, log_uniform(rng, 0.08, 0.8)) if rng.random() < 0.8 else None)
    style = rng.random()
    tall = rng.uniform(0.7, 1.3) if style < 0.2 else rng.uniform(2.2, 4) if style < 0.65 else rng.uniform(4.5, 10)
    radius, top = log_uniform(rng, 0.03, 0.08) * (1 + tall / 8), foot - (0, tall, 0)
    world.stand(CYLINDER, foot, (radius, tall / 2, radius), metal, taper=0.03 * tall)
    if style >= 0.65:
        head = top + rng.normal((0, -0.3, 0), (1.5, 0.2, 0.4))
        world.rod(top, head, 0.6 * radius, metal)
        world.add(ELLIPSOID, head, (0.4, 0.12, 0.2), metal)
        if rng.random() < 0.2:
            world.rod(top, top + rng.normal(0, (15, 0.3, 15)), 0.02, metal)
    for index in range(0 if style < 0.2 else rng.integers(style < 0.65, 3)):
        size = log_uniform(rng, 0.18, 0.5) * (2.5 if rng.random() < 0.04 else 1)
        half = (size, size * log_uniform(rng, 0.4, 2), rng.choice((0.02, 0.02, 0.15)))
        face = world.material(0.015, 0, rng.uniform(0.05, 0.9, 3) if rng.random() < 0.5 else None)
        centre, shape = foot - (0, min(tall, 3.2) - 0.3 - 0.7 * index, radius), rng.integers(3)
        world.add((BOX, ELLIPSOID, CYLINDER)[shape], centre, half, face, rotation((0, rng.normal(0, 0.4), 0)), 1.0)
