"""Completion: candidate depths from the nearest points, a trunk that says how to mix them, and propagation."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from depthloom.errors import require
from depthloom.geometry.maps import Size
from depthloom.models.forward import Forward, Prediction, Weights, widened
from depthloom.ops.agreement import judge, with_misfit
from depthloom.ops.arrays import Array, enlarged, namespace, pooled, sigmoid, torch, zeros
from depthloom.ops.candidates import Candidates, blend, prefill
from depthloom.ops.inputs import as_floats, image_cells, pooled_points, restore, to_log_depth, unsaturated
from depthloom.ops.outputs import spread_misfit, stitch, with_sky
from depthloom.ops.propagate import nlspn
from depthloom.ops.subpixel import pixel_logits, subpixel

PROPAGATION: dict[str, Any] = {"padding": "border", "temperature": 1.0}
PRIORS = (-6, -3)  # the logits of an outlier and of sky that a head's 0 stands for


@dataclass(frozen=True)
class DcgaLiteConfig:
    galerkin: bool = True
    cell_width: int = 48
    quarter_width: int = 64
    widths: tuple[int, ...] = (96, 128, 160)  # from an eighth of the size down
    down: tuple[int, ...] = (1, 1, 1)
    up: tuple[int, ...] = (1, 2, 1)
    steps: int = 3
    propagation: bool = True
    cell_hidden: int = 0  # inner channels of the half-size residual block; 0 means `cell_width`
    quarter_hidden: int = 0  # inner channels of the quarter-size residual block; 0 means `quarter_width`
    sky: bool = False
    hidden: tuple[int, ...] = ()  # inner channels of the encoder-decoder's blocks by level; empty means `widths`


@dataclass(frozen=True)
class DcgaVitConfig(DcgaLiteConfig):
    token_width: int = 128
    token_pixels: int = 12  # the side of the square of pixels that each token stands for
    most_tokens: int = 1600  # DINOv2's time is quadratic in the token count, so large frames get larger tokens


class CompletionEstimate(NamedTuple):
    """The network's raw B×1×H×W outputs, before measured depths replace its estimates."""

    log_depth: Array
    error: Array  # the expected relative error
    outlier_logit: Array  # the logit that the pixel's measurement is wrong
    sky: Array | None = None  # the logit that the pixel has no finite depth


class DcgaLiteForward(Forward):
    architecture = "dcga-lite"
    job = "complete"
    scale_free = True
    trunk: Any
    nlspn: Any

    def bind(self, weights: Weights) -> None:
        self.nlspn = partial(nlspn, steps=self.config.steps, gamma=weights["nlspn.gamma"], **PROPAGATION)

    def forward(self, depth: Array, image: Array | None = None) -> Prediction:
        depth, image = widened(depth, image)
        given = to_log_depth(depth)
        usable = unsaturated(given)
        estimate = self.estimate(given.log_depth, usable, image)
        kept, rejected, error = judge(given, usable, estimate.log_depth, estimate.error, estimate.outlier_logit)
        trusted = given.log_depth, kept & ~rejected  # dust stays, but must not spread
        stitched = stitch(spread_misfit(estimate.log_depth, *trusted), *trusted)
        dense, uncertainty = restore(given, kept, stitched, error)
        if estimate.sky is None:
            return Prediction(dense, uncertainty, rejected)
        if image is None:
            return Prediction(dense, uncertainty, rejected, namespace(dense).zeros_like(dense))
        dense, uncertainty, sky = with_sky(dense, uncertainty, estimate.sky, kept, image)
        return Prediction(dense, uncertainty, rejected, sky)

    def estimate(self, log_depth: Array, measured: Array, image: Array | None) -> CompletionEstimate:
        """Run the network. `log_depth` has a mean of 0 over the `measured` pixels. No image is treated as black."""
        size = log_depth.shape[2], log_depth.shape[3]
        image = zeros(log_depth, len(log_depth), 3, *size) if image is None else image
        dense, error, outlier_logit, *sky = self.outputs(log_depth, measured, image, size)
        return CompletionEstimate(dense, error, with_misfit(outlier_logit, dense, log_depth), *sky)

    def outputs(self, log_depth: Array, measured: Array, image: Array, size: Size) -> tuple[Array, ...]:
        """Log depth, its error, and the logits of outliers and of the sky, from cells of 2×2 pixels."""
        blocks, colour = image_cells(image)
        candidates = prefill(log_depth, measured, colour)
        heads = list(self.trunk(blocks, candidates.features, *self.context(image)))
        return self.decoded(candidates, heads, size)

    def decoded(self, candidates: Candidates, heads: list[Array], size: Size) -> tuple[Array, ...]:
        """Blend the candidates, propagate, and double the size, as the trunk's `heads` direct."""
        cells, error, reach = blend(candidates, heads.pop(0))  # `reach` is wider where measurements are sparse
        if self.nlspn is not None:
            guide = heads.pop(0)
            cells = self.nlspn(cells, guide[:, 1:], sigmoid(guide[:, :1]), reach=reach)
        logits = [pixel_logits(head, size, prior) for head, prior in zip(heads[1:], PRIORS, strict=False)]
        return *(full[..., : size[0], : size[1]] for full in subpixel(cells, error, heads[0])), *logits

    def context(self, image: Array) -> tuple[Array, ...]:
        """Further inputs of the trunk, which a subclass may compute from the image."""
        return ()


class DcgaNanoForward(DcgaLiteForward):
    architecture = "dcga-nano"

    def outputs(self, log_depth: Array, measured: Array, image: Array, size: Size) -> tuple[Array, ...]:
        """The same stages on points pooled to half size, and then one more doubling."""
        blocks, colour = image_cells(image)
        candidates = prefill(*pooled_points(log_depth, measured), pooled(colour))
        *heads, last = self.trunk(blocks, candidates.features)
        cells, error, *logits = self.decoded(candidates, heads, (colour.shape[2], colour.shape[3]))
        dense, error = (full[..., : size[0], : size[1]] for full in subpixel(cells, error, last))
        return dense, error, *(enlarged(each, 2, size, "nearest") for each in logits)


class DcgaVitForward(DcgaLiteForward):
    architecture = "dcga-vit"
    config: DcgaVitConfig

    def context(self, image: Array) -> tuple[Array, ...]:
        if isinstance(image, np.ndarray):
            require("torch", "hub")
            return (self.context(torch.tensor(as_floats(image)))[0].numpy(),)
        from depthloom.models import dinov2

        height, width = image.shape[2:]
        side = max(self.config.token_pixels, (height * width / self.config.most_tokens) ** 0.5)
        rows, columns = (min(max(round(length / side), 1), self.config.most_tokens) for length in (height, width))
        return (dinov2.features(image, (rows, columns)),)
