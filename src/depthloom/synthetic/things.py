"""Functions that add street objects to a scene: buildings, fences, poles, plants, vehicles and people."""

import numpy as np

from depthloom.synthetic.builder import Builder, Material, log_uniform, rotation
from depthloom.synthetic.raycast import BOX, CYLINDER, ELLIPSOID, FOLIAGE, GRILLE, ROUNDED
from depthloom.synthetic.textures import TILES, drawn_texture

GABLE = rotation((0, 0, np.pi / 4))
QUARTER_TURN = rotation((0, np.pi / 2, 0))
ON_ITS_SIDE = rotation((0, 0, np.pi / 2))


def building(world: Builder, foot: np.ndarray, half: tuple[float, float, float], turn: np.ndarray) -> None:
    rng = world.rng
    wide, tall, long = half
    # Many walls are pale, so that the model learns not to take them for sky.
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


def leaves(world: Builder) -> Material:
    rng = world.rng
    summer, autumn = np.array((0.2, 0.3, 0.11)), np.array((0.4, 0.29, 0.17))
    colour = (summer + rng.random() ** 3 * (autumn - summer)) * log_uniform(rng, 0.5, 1.8) * rng.uniform(0.85, 1.15, 3)
    return world.material(0.06, 0.08, colour)._replace(contrast=rng.uniform(0.05, 0.4))


def tree(world: Builder, foot: np.ndarray) -> None:
    """Add a conifer, or a forking tree that is bare or in leaf."""
    rng = world.rng
    radius, tall, style = log_uniform(rng, 0.05, 0.35), rng.uniform(1.5, 4.5), rng.random()
    bark = world.material(0.03, 0, np.array((0.25, 0.22, 0.18)) * log_uniform(rng, 0.4, 2))._replace(contrast=0.3)
    fork, foliage = foot + np.array((rng.normal(0, 0.2), -tall, rng.normal(0, 0.2))), leaves(world)
    world.rod(foot, fork, radius, bark, 0.25)
    cells = max(log_uniform(rng, 0.06, 0.2), foot[2] / 350), log_uniform(rng, 0.04, 0.7)
    if style < 0.12:
        for tier in range(4):
            wide = 2.2 - 0.5 * tier
            world.stand(FOLIAGE, foot, (wide, 1.8, wide), foliage, None, (0, 2 * tier, 0), cells=cells)
        return
    bare = style > 0.85
    for reach in rng.normal((0, -2.2, 0), (1.4, 1, 1.4), (rng.integers(2, 6), 3)):
        tip = fork + reach
        if foot[2] < 45 or bare:
            world.rod(fork, tip, 0.6 * radius, bark, 0.6)
        for twig in rng.normal((0, -1.2, 0), 0.9, (3 * bare, 3)):
            start = fork + reach * rng.uniform(0.4, 1)
            world.rod(start, start + twig, 0.25 * radius, bark, 0.7)
        half = rng.uniform(1.1, 2.8, 3).tolist()
        world.add(FOLIAGE, tip, half, bark if bare else foliage, cells=(cells[0] / 2, 0.012) if bare else cells)


def bush(world: Builder, foot: np.ndarray) -> None:
    rng = world.rng
    half = (rng.uniform(0.6, 2.2), log_uniform(rng, 0.4, 3), rng.uniform(0.7, 4))
    cells = max(log_uniform(rng, 0.04, 0.14), foot[2] / 400), log_uniform(rng, 0.04, 0.8)
    world.stand(FOLIAGE, foot, half, leaves(world), None, (0, -0.7 * half[1], 0), cells=cells)


def hedge(world: Builder, foot: np.ndarray, turn: np.ndarray, long: float) -> None:
    rng = world.rng
    wide, tall, foliage = rng.uniform(0.3, 0.8), rng.uniform(0.4, 1.3), leaves(world)
    world.stand(ROUNDED, foot, (wide, tall, long), foliage._replace(texel=0.03, contrast=0.6), turn, (0, -0.2, 0))
    half = (1.7 * wide, 1.6 * tall, 1.3 * long)
    world.stand(FOLIAGE, foot, half, foliage, turn, (0, -0.6 * tall, 0), cells=(0.07, 0.3))


def vehicle(world: Builder, foot: np.ndarray, heading: float) -> None:
    rng = world.rng
    turn, wide, long = rotation((0, heading, 0)), rng.uniform(0.8, 0.98), rng.uniform(1.8, 2.5)
    shade = 0.04 + 0.9 * rng.random() ** 1.6
    colour = np.full(3, shade) * (rng.uniform(0.2, 1.6, 3) if rng.random() < 0.3 else 1)
    # Dark paint and glass return few LiDAR pulses, so they get a high dropout. Their texture imitates reflections.
    paint = world.material(0.03, rng.uniform(0.2, 0.8) if shade < 0.12 else 0.04, colour)
    paint = paint._replace(contrast=rng.uniform(0.05, 0.45))
    glass = world.material(0.02, rng.uniform(0.3, 1), np.array((0.8, 0.95, 1.1)) * log_uniform(rng, 0.05, 0.5))
    glass, tyre = glass._replace(clear=rng.uniform(0, 0.8)), _plain((0.04,) * 3, 0.2)
    waist = rng.uniform(0.85, 1.1)
    if rng.random() < 0.16:  # a van, a lorry or a bus
        size = rng.choice((1.05, 1.1, 1.35))
        wide, long, tall = wide * size, long * size**3, rng.uniform(0.75, 1.15) * size
        world.stand(ROUNDED if size < 1.2 else BOX, foot, (wide, tall, long), paint, turn, (0, 0.25, 0))
        world.stand(ROUNDED, foot, (wide * 1.01, 0.3, long * 1.005), glass, turn, (0, 1.2 * tall, 0))
    else:
        cabin, back, slope = rng.uniform(0.25, 0.36), rng.uniform(-0.5, -0.1), rng.uniform(0.25, 0.5)
        world.stand(ROUNDED, foot, (wide, (waist - 0.18) / 2, long), paint, turn, (0, 0.18, 0), taper=0.06)
        top = (wide * 0.9, cabin + 0.1, long * 0.8)
        world.stand(ROUNDED, foot, top, glass, turn, (0, waist - 0.25, back), taper=slope)
        roof = (wide * 0.8, 0.05, top[2] * (1.05 - slope))
        world.stand(ROUNDED, foot, roof, paint, turn, (0, waist + 2 * cabin - 0.12, back))
        world.stand(BOX, foot, (wide * 0.6, 0.16, 0.1), tyre, turn, (0, waist, back))
    near, lamp = foot[2] < 35, _plain((0.6, 0.08, 0.06) if rng.random() < 0.7 else (0.9,) * 3)
    for x in (-1, 1):
        for z in (-1, 1):
            hub = foot + turn @ (x * (wide - 0.1), -0.32, z * long * 0.62)
            world.add(CYLINDER, hub, (0.32, 0.11, 0.32), tyre, turn @ ON_ITS_SIDE)
        if near:
            world.stand(ELLIPSOID, foot, (0.18, 0.1, 0.12), lamp, turn, (x * wide * 0.6, waist - 0.35, 0.1 - long))
            world.stand(ELLIPSOID, foot, (0.11, 0.07, 0.05), paint, turn, (x * (wide + 0.05), waist, long * 0.35))
    if near:
        world.stand(BOX, foot, (0.26, 0.06, 0.03), _plain((0.9,) * 3), turn, (0, 0.5, 0.02 - long))


def person(world: Builder, foot: np.ndarray) -> None:
    rng = world.rng
    turn, size, stride = rotation((0, rng.uniform(0, 6.3), 0)), rng.uniform(0.85, 1.08), rng.normal(0, 0.22)
    shirt, trousers = (world.material(0.02, 0.05, world.palette[rng.integers(12)] * rng.random()) for _ in range(2))
    skin = _plain(np.array((0.75, 0.52, 0.42)) * rng.uniform(0.3, 1.1))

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
    world.add(ELLIPSOID, joint(0, 1.66, -0.02), (0.092, 0.1, 0.1), _plain(skin.colour * rng.random() ** 2), turn)
    if rng.random() < 0.2:
        bicycle(world, foot, turn)


def bicycle(world: Builder, foot: np.ndarray, turn: np.ndarray) -> None:
    frame = world.material(0.02, 0.2)
    for along in (-0.55, 0.55):
        hub = foot + turn @ (0, -0.35, along)
        world.add(FOLIAGE, hub, (0.04, 0.4, 0.4), _plain((0.1,) * 3), turn, cells=(0.03, 0.4))
        world.rod(hub, foot + turn @ (0, -1.0, 0.6 * along), 0.025, frame)
        world.rod(foot + turn @ (0, -0.3, 0), foot + turn @ (0, -0.85, 0.7 * along), 0.025, frame)


def _plain(colour: tuple[float, ...] | np.ndarray, dropout: float = 0.0) -> Material:
    return Material(np.asarray(colour), 0, 0.02, 0.1, dropout)
