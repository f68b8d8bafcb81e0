"""Upsampling: a trunk and the TGV solver denoise the small map, and a second trunk sharpens it with the image."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from depthloom.geometry.maps import Size
from depthloom.models.forward import Forward, Prediction, Weights, widened
from depthloom.models.forward.denoising import stored_solver
from depthloom.ops.arrays import Array, cast, detached, joined, namespace, pooled, resized, shuffled, zeros
from depthloom.ops.backproject import backproject
from depthloom.ops.inputs import image_cells, is_measured
from depthloom.ops.snap import SNAP_CHANNELS, hints, snap, surfaces
from depthloom.ops.windows import fill_holes, slopes, unevenness, wide_mean, window_max, window_mean, window_min

# An output depth is at least this share of the smallest input depth in the 5×5 window around it.
FLOOR = 0.5


@dataclass(frozen=True)
class AtgvLiteConfig:
    low_widths: tuple[int, ...] = (48, 64, 80)
    low_down: tuple[int, ...] = (1, 1, 1)
    low_up: tuple[int, ...] = (1, 1, 0)
    high_widths: tuple[int, ...] = (32, 48, 64, 80)
    high_down: tuple[int, ...] = (0, 0, 1, 1)
    high_up: tuple[int, ...] = (0, 1, 1, 0)
    steps: int = 3  # of the anisotropic solver at the output's size, which runs if there is no `pyramid`
    local: bool = False  # whether the noise level is estimated around each pixel, and not once for the frame
    pyramid: tuple[int, ...] = ()  # steps of the coarse-to-fine solver at each level, from the input's size down
    low_hidden: tuple[int, ...] = ()  # inner channels of `Denoiser`'s blocks by level; empty means the widths
    handed: int = 24  # feature channels that `Denoiser` passes to `Sharpener`


class UpsamplingEstimate(NamedTuple):
    """The networks' result, at the output's size. Depth is `mean + noise · g`."""

    g: Array
    error: Array  # in units of `noise`, like g
    edges: Array  # at half size, for the anisotropic solver: a gain on the gradient of each cell's four pixels
    mean: Array
    noise: Array  # the mean difference between an input pixel and its 3×3 neighbourhood
    local: Array  # at the input's size: the noise level around each pixel, in units of `noise`
    filled: Array  # the input without holes
    known: Array  # 1 where the input was measured, else 0


class AtgvLiteForward(Forward):
    architecture = "atgv-lite"
    job = "upsample"
    scale_free = True
    config: AtgvLiteConfig
    denoiser: Any
    sharpener: Any
    solver: Any

    def bind(self, weights: Weights) -> None:
        self.solver = stored_solver(weights, len(self.config.pyramid))

    def forward(self, depth: Array, image: Array | None, size: Size) -> Prediction:
        estimate = self.estimate(*widened(depth, image), size)
        given = (estimate.filled - estimate.mean) / estimate.noise
        refined = backproject(self.refine(estimate), estimate.error, given, estimate.known)
        floor = resized(FLOOR * window_min(estimate.filled, 2), size, "nearest")
        dense = namespace(depth).maximum(estimate.mean + estimate.noise * refined, floor)
        return Prediction(dense, estimate.error * estimate.noise)

    def refine(self, estimate: UpsamplingEstimate) -> Array:
        """A hook for a solver at the output's size."""
        return estimate.g

    def estimate(self, depth: Array, image: Array | None, size: Size) -> UpsamplingEstimate:
        """No image is treated as a black one."""
        xp, measured = namespace(depth), is_measured(depth)
        known = cast(measured, depth)
        filled = fill_holes(xp.where(measured, depth, 0), known)
        mean = filled.mean((2, 3), keepdims=True)
        mean = xp.where(mean > 0, mean, 1)
        relative = filled / mean - 1
        detail = unevenness(relative) if self.config.local else relative - window_mean(relative, 1)
        noise = abs(detail).mean((2, 3), keepdims=True) + 3e-4
        local, local_mean = xp.ones_like(detail), xp.ones_like(detail)
        if self.config.local:
            means = wide_mean(joined(abs(detail), filled / mean)).clip(min=1e-7)
            local, local_mean = (means[:, :1] + 3e-4 * means[:, 1:]) / noise, means[:, 1:]
        # The sides are counted in the graph, so that an exported model takes any size.
        ratios = [
            (zeros(depth, size[axis]) + 1).sum() / (zeros(depth, depth.shape[2 + axis]) + 1).sum() for axis in (0, 1)
        ]
        factors = xp.log(xp.stack(ratios)).clip(max=3).reshape(1, 2, 1, 1) - 1.4

        setting = joined(((relative + 1) / local_mean - 1).clip(max=2), 0.5 * xp.log(noise * local / local_mean) + 2)
        coarse, features = self._denoise(relative / noise, detail / noise, local, known, factors, setting)
        sharp = self._sharpen(coarse, local, features, image, factors, size)
        return UpsamplingEstimate(*sharp, mean, noise * mean, local, filled, known)

    def _denoise(
        self, depth: Array, detail: Array, local: Array, known: Array, factors: Array, setting: Array
    ) -> tuple[Array, Array]:
        """Returns depth in units of the noise, and features, both at twice the input's size."""
        xp, (across, down) = namespace(depth), slopes(depth, one_sided=self.config.local)
        rise = joined(-across - down, across - down, down - across, across + down) / 4
        detail, across, down = detail / local, across / local, down / local
        contrast = window_mean(abs(detail) + 0.5 * (abs(across) + abs(down)), 1) + 0.5
        # Multiply the hole mask and `factors` by `contrast` too, so that these inputs scale with an edge's height.
        described = joined(
            detail,
            across,
            down,
            0.5 * (depth - window_mean(depth, 3)) / local,
            0.5 * contrast,
            2 * contrast * (1 - known),
            1 - known,
            0.5 * contrast * factors,
            setting,
            xp.log(window_mean(abs(detail).clip(max=3), 3) + 0.02) / 2,
        )
        correction, features, *bounds = self.denoiser(described, contrast)
        size = correction.shape[2:]
        if self.config.local:
            # Limit the correction to near 0 on measured planes, where sharpening would turn a bump into a false edge.
            most = resized(8 * window_max(abs(detail) + 100 * (1 - known), 3) + 0.05, size, "nearest")
            correction = resized(local, size, "nearest") * xp.maximum(xp.minimum(correction, most), -most)
        coarse = shuffled(depth + rise) + correction
        if not bounds:
            return coarse, features
        for level in range(len(bounds)):
            bounds[level], local = bounds[level] * local, pooled(local)
        g = pooled(coarse)
        return coarse + resized(self.solver(g, bounds) - g, size), features

    def _sharpen(
        self, coarse: Array, local: Array, features: Array, image: Array | None, factors: Array, size: Size
    ) -> tuple[Array, Array, Array]:
        """Run the second trunk at half the output's size. Returns the estimate's `g`, `error` and `edges`."""
        cells = (size[0] + 1) // 2, (size[1] + 1) // 2
        near, far = surfaces(detached(coarse), whole_windows=self.config.local)
        base, low, high, local = (resized(layer, cells) for layer in (detached(coarse), near, far, local))
        blocks, _ = image_cells(zeros(coarse, len(coarse), 3, *size) if image is None else image)
        (outputs,) = self.sharpener(blocks, resized(features, cells), hints(base, low, high, local, factors))
        if outputs.shape[1] == SNAP_CHANNELS:
            return *snap(coarse, near, far, outputs, local, size), None
        return *snap(coarse, near, far, joined(outputs[:, :8], outputs[:, 12:]), local, size), outputs[:, 8:12]
