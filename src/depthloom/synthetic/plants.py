"""Trees, bushes and hedges."""

import numpy as np

from depthloom.synthetic.builder import Builder, Material, log_uniform
from depthloom.synthetic.raycast import FOLIAGE, ROUNDED


def leaves(world: Builder) -> Material:
    rng = world.rng
    summer, autumn = np.array((0.2, 0.3, 0.11)), np.array((0.4, 0.29, 0.17))
    colour = (summer + rng.random() ** 3 * (autumn - summer)) * log_uniform(rng, 0.5, 1.8) * rng.uniform(0.85, 1.15, 3)
    return world.material(0.06, 0.08, colour)._replace(contrast=rng.uniform(0.05, 0.4))


def tree(world: Builder, foot: np.ndarray, size: float = 1.0) -> None:
    """A trunk that forks into boughs, which are bare, in leaf, or hidden in a conifer's cone."""
    rng = world.rng
    radius, tall, style = size * log_uniform(rng, 0.05, 0.35), size * rng.uniform(1.5, 4.5), rng.random()
    bark = world.material(0.03, 0, np.array((0.25, 0.22, 0.18)) * log_uniform(rng, 0.4, 2))._replace(contrast=0.3)
    fork, foliage = foot + np.array((rng.normal(0, 0.2), -tall, rng.normal(0, 0.2))), leaves(world)
    world.rod(foot, fork, radius, bark, 0.25)
    cells = max(log_uniform(rng, 0.06, 0.2), foot[2] / 350), log_uniform(rng, 0.04, 0.7)
    if style < 0.12:
        for tier in range(4):
            wide = size * (2.2 - 0.5 * tier)
            world.stand(FOLIAGE, foot, (wide, 1.8 * size, wide), foliage, None, (0, 2 * size * tier, 0), cells=cells)
        return
    bare = style > 0.85
    for reach in size * rng.normal((0, -2.2, 0), (1.4, 1, 1.4), (rng.integers(2, 6), 3)):
        tip = fork + reach
        if foot[2] < 45 or bare:
            world.rod(fork, tip, 0.6 * radius, bark, 0.6)
        for twig in rng.normal((0, -1.2, 0), 0.9, (3 * bare, 3)):
            start = fork + reach * rng.uniform(0.4, 1)
            world.rod(start, start + size * twig, 0.25 * radius, bark, 0.7)
        half = (size * rng.uniform(1.1, 2.8, 3)).tolist()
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
