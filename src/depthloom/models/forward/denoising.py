"""Denoising: a trunk finds the edges, and a coarse-to-fine TGV solver smooths between them.

The trunk sees second differences of log depth divided by a local noise estimate, so no noise level need be given.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from depthloom.models.forward import Forward, Prediction, Weights, widened
from depthloom.ops.arrays import Array, cast, detached, enlarged, joined, namespace, pooled, zeros
from depthloom.ops.bends import bends, bent_cells, limited, roughness
from depthloom.ops.inputs import image_cells, is_measured
from depthloom.ops.pyramid import coarse_to_fine, half_size
from depthloom.ops.windows import fill_holes

STEPS = (4, 6, 6, 6, 6)  # solver steps at each level of the pyramid, finest first
# The unit of log depth. Counting in thousandths keeps the solver's inputs within float16's range.
STEP = 1e-3
LEAST_ROUGHNESS = 0.02
NOISE_SHARE = 0.3  # each unit of `strength` over 1 adds this share of the local noise to the bounds


@dataclass(frozen=True)
class AtgvDenoiseConfig:
    widths: tuple[int, ...] = (24, 32, 48, 64)


def stored_solver(weights: Weights, levels: int) -> Callable[..., Array]:
    return partial(coarse_to_fine, log_rates=[weights[f"solver.log_rates.{level}"] for level in range(levels)])


class AtgvDenoiseForward(Forward):
    architecture = "atgv-denoise"
    job = "denoise"
    finder: Any
    solver: Any

    def bind(self, weights: Weights) -> None:
        self.solver = stored_solver(weights, len(STEPS))

    def forward(self, depth: Array, image: Array | None = None) -> Prediction:
        """Fill holes by smooth interpolation, then denoise. `depthloom.denoise` uses a completion model for holes."""
        depth, image = widened(depth, image)
        measured = is_measured(depth)
        filled = fill_holes(namespace(depth).where(measured, depth, 0), cast(measured, depth))
        return self.clean(filled, measured, image)

    def clean(self, depth: Array, measured: Array, image: Array | None, strength: float = 1.0) -> Prediction:
        """Denoise `depth`, whose holes are filled; `measured` is false at them. No image is treated as a black one.

        A `strength` under 1 is the share of the change that is made. Over 1, the solver may pull neighbours further.
        """
        depth, image = widened(depth, image)
        xp, size = namespace(depth), (depth.shape[2], depth.shape[3])
        some = depth[..., :: 1 + size[0] // 8, :: 1 + size[1] // 8].reshape(len(depth), 1, 1, -1)
        ordered = np.sort(some) if xp is np else some.sort().values
        median = ordered[..., (some.shape[3] - 1) // 2, None]
        pyramid = [xp.log((depth / median).clip(1e-30, 1e30)) / STEP]
        for _ in STEPS[1:]:
            pyramid.append(half_size(pyramid[-1]))
        bent, known = [bends(level) for level in pyramid[1:]], pooled(cast(measured, depth))
        rough = [roughness(bent[0], known + 0.02, LEAST_ROUGHNESS)]
        log_rough = xp.log(rough[0])
        others = joined(limited(bent[0], rough[0]), 2 - 2 * known, 0.5 * (log_rough + math.log(STEP)) + 3)
        for _ in bent[1:]:
            log_rough = pooled(log_rough)
            rough.append(xp.exp(log_rough))
        blocks, _ = image_cells(zeros(depth, len(depth), 3, *size) if image is None else image)

        cells = bent_cells(pyramid[0], rough[0], others, blocks)
        correction, error, *bounds = self.finder(cells, *rough, *map(limited, bent[1:], rough[1:]))
        correction, bounds[0] = (each[..., : size[0], : size[1]] for each in (correction, bounds[0]))
        if strength > 1:  # raise the bounds by a share of the noise too, since the trunk may have set them near 0
            noises = zip(bounds, (enlarged(rough[0], 2, size), *rough), strict=True)
            bounds = [strength * each + NOISE_SHARE * (strength - 1) * noise for each, noise in noises]
        change = self.solver(pyramid[0] + correction, bounds) - pyramid[0]
        cleaned = depth * xp.exp(change * (STEP * min(strength, 1)))
        return Prediction(cleaned, enlarged(error * STEP, 2, size) * detached(cleaned))
