"""Surface textures, which give rendered scenes colour edges that are not depth edges."""

from collections.abc import Sequence

import cv2
import numpy as np

SIZE = 128
PATTERNS = 96
CLOUDS, TILES, MARKS = FAMILIES = range(3)  # generated texture number i belongs to family i % 3


def make_textures(rng: np.random.Generator, photographs: Sequence[np.ndarray] = ()) -> np.ndarray:
    """Return N×SIZE×SIZE×3 zero-mean textures: PATTERNS generated ones, then one from each 8-bit RGB photograph."""
    drawn = [(_clouds, _tiles, _marks)[index % 3](rng) + 0.2 * _clouds(rng) for index in range(PATTERNS)]
    squares = [photograph[: min(photograph.shape[:2]), : min(photograph.shape[:2])] for photograph in photographs]
    shrunk = [cv2.resize(square, (SIZE, SIZE), interpolation=cv2.INTER_AREA) / 255 for square in squares]
    textures = np.array(drawn + shrunk, np.float32)
    return textures - textures.mean((1, 2), keepdims=True)


def drawn_texture(rng: np.random.Generator, family: int) -> int:
    """Return the index of a random generated texture of this family (CLOUDS, TILES or MARKS)."""
    return len(FAMILIES) * int(rng.integers(PATTERNS // len(FAMILIES))) + family


def smooth_noise(rng: np.random.Generator, shape: tuple[int, ...], wavelength: float) -> np.ndarray:
    """A random field of about unit deviation, with features of about `wavelength` pixels."""
    coarse = rng.standard_normal([int(side / wavelength) + 2 for side in shape[:2]], np.float32)
    return cv2.resize(coarse, (shape[1], shape[0]), interpolation=cv2.INTER_CUBIC)


def _clouds(rng: np.random.Generator) -> np.ndarray:
    roughness = rng.uniform(0, 0.8)
    field = np.sum([smooth_noise(rng, (SIZE, SIZE), 2**octave) * 2 ** (octave * roughness) for octave in range(6)], 0)
    return (0.15 * field / field.std())[..., None] * rng.uniform(0.7, 1.3, 3)


def _tiles(rng: np.random.Generator) -> np.ndarray:
    """Draw a grid of randomly shaded rectangles with gaps between them, like bricks, planks, stripes or windows."""
    tall, wide = 2 ** rng.integers(3, 8, 2)
    y, x = np.mgrid[:SIZE, :SIZE]
    x = (x + y // tall % 2 * wide // 2 * rng.integers(2)) % SIZE
    shades = rng.normal(0, rng.uniform(0.02, 0.25), (SIZE, SIZE, 1)) + rng.normal(0, 0.03, (SIZE, SIZE, 3))
    joint = rng.choice([0.05, 0.1, 0.5])
    joints = (y % tall < max(1, joint * tall)) | (x % wide < max(1, joint * wide))
    return shades[y // tall, x // wide] + joints[..., None] * rng.uniform(-0.5, 0.4)


def _marks(rng: np.random.Generator) -> np.ndarray:
    canvas = np.zeros((SIZE, SIZE, 3), np.float32)
    for _ in range(rng.integers(3, 40)):
        colour = (rng.normal(0, 0.25) + rng.normal(0, 0.12, 3)).tolist()
        start = rng.integers(0, SIZE, 2)
        end = start + (rng.normal(0, 1, 2) * rng.choice([5, 15, 50])).astype(int)
        shape = rng.integers(3)
        if shape == 0:
            cv2.rectangle(canvas, start.tolist(), end.tolist(), colour, -1)
        elif shape == 1:
            cv2.line(canvas, start.tolist(), end.tolist(), colour, int(rng.integers(1, 5)))
        else:
            cv2.circle(canvas, start.tolist(), int(rng.integers(2, 18)), colour, -1)
    return canvas
