"""Each gives `loss`, and the `error` that validation reports. Both are means over the batch's samples."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from depthloom.evaluation import SMALLEST_TRUTH
from depthloom.models.atgv import Atgv
from depthloom.models.atgv_denoise import AtgvDenoise
from depthloom.models.atgv_lite import AtgvLite
from depthloom.models.base import Network
from depthloom.models.dcga_lite import DcgaLite
from depthloom.ops.tgv import gradient
from depthloom.synthetic.spoilers import SKY, UNLABELLED
from depthloom.training.samples import Batch

# These are errors in log depth.
OUTLIER = 0.07  # a measurement this far from the truth should be rejected
SKY_ERROR = 0.7  # the error that the model should expect in the sky
BLUNDER = 0.1  # an error above this is a blunder
# The odds of a blunder are trained to be (expected error / EVEN_ODDS)², so a limit on that error limits its chance.
EVEN_ODDS = 0.14


class LossOptions(NamedTuple):
    with_solver: bool = True  # whether an upsampler's solver refines the network's answer
    max_depth: float = 0.0  # where the DCGA paper's loss caps both depths; 0 for nowhere
    teacher: DcgaLite | None = None  # a model whose answers count beside the truth


def completion_loss(model: DcgaLite, batch: Batch, options: LossOptions) -> Batch:
    """Each sample's error enters through its logarithm, so that easy and hard ones count alike.

    Pixels with a truth and no `weight` lie outside the sensor's view. `error` is the mean error in log depth.
    """
    depth, truth, weight, image = batch["depth"], batch["truth"], batch["weight"].float(), batch["image"]
    image = image if image.is_floating_point() else image / 255
    measured, known, sky = depth > 0, truth > 0, batch["sky"] == SKY
    log_depth = torch.where(measured, depth, 1).log()
    offset = _mean(log_depth, measured)[:, None, None, None]
    log_depth, target = (log_depth - offset) * measured, (torch.where(known, truth, 1).log() - offset) * known
    estimate = model.estimate(log_depth, measured, image)

    residual = estimate.log_depth - target
    outlier, unseen = (log_depth - target).abs() > OUTLIER, known & (weight == 0)
    # Good measurements are put back into the result, so the estimate hardly matters there.
    weight = weight * torch.where(measured & ~outlier, 0.05, 1.0)
    error = _mean(residual.abs(), weight)
    unit = _mean(target.exp(), weight).clamp(min=1e-3)[:, None, None, None]
    linear = (estimate.log_depth.clamp(max=6).exp() - target.exp()) / unit
    mae_rmse = torch.stack((_mean(linear.abs(), weight) + 0.004, (_mean(linear.square(), weight) + 1e-4).sqrt()), 1)
    accuracy = (1 - batch["metric"].sum(1)) * (error + 0.002).log() + (batch["metric"] * mae_rmse.log()).sum(1)
    outside = (_mean(residual.abs(), unseen) + 0.03).log() * (4 * unseen.float().mean((1, 2, 3))).clamp(max=1)
    slopes = sum(
        _mean(residual.diff(dim=axis).abs(), weight.narrow(axis, 1, weight.shape[axis] - 1) * ~known.diff(dim=axis))
        for axis in (2, 3)
    )

    actual = torch.where(known, residual.detach().abs().clamp(max=1.5), SKY_ERROR)
    expected, scored = estimate.error + 1e-3, torch.where(weight > 0, weight, 0.3 * (known | sky))
    likelihood = _mean((actual + 1e-3) / expected + expected.log(), scored)
    blunders = (_mean(_cross_entropy(2 * (expected / EVEN_ODDS).log(), actual > BLUNDER), scored) + 0.03).log()
    rejection = (_mean(_cross_entropy(estimate.outlier_logit, outlier), measured & known) + 0.02).log()
    # The plain `error` counts too, since the logarithm alone would let a rare sample fail completely.
    loss = accuracy + error + 0.5 * slopes / (error.detach() + 0.004) + 0.12 * likelihood + 0.08 * rejection
    loss = loss + 0.3 * outside + 0.15 * blunders
    if estimate.sky is not None:
        # Calling a thing sky would erase it, so a mistake within the sensor's view costs three times as much.
        missed = _cross_entropy(estimate.sky, sky) * (1 + 2 * weight)
        loss = loss + 0.4 * (_mean(missed, batch["sky"] != UNLABELLED) + 0.04).log()
    if options.teacher is not None:
        taught = options.teacher.estimate(log_depth, measured, image)
        apart = (estimate.log_depth - taught.log_depth).abs() / (1 + taught.error / 0.1)
        loss = loss + 0.4 * (_mean(apart, ~sky & ~measured) + 0.002).log()
    return {"loss": loss.mean(), "error": error.detach().mean()}


def dcga_loss(model: Network, batch: Batch, options: LossOptions) -> Batch:
    """The DCGA paper's L1 + L2, in metres, on the pixels that have ground truth. `error` is the RMSE, with no cap."""
    depth, truth, cap = model(batch["depth"], batch["image"]).depth, batch["truth"], options.max_depth or math.inf
    residual, known = depth.clamp(max=cap) - truth.clamp(max=cap), truth > SMALLEST_TRUTH
    rmse = _mean((depth.detach() - truth).square(), known).sqrt()
    return {"loss": _mean(residual.abs() + residual.square(), known).mean(), "error": rmse.mean()}


def finetune_loss(model: Network, batch: Batch, options: LossOptions) -> Batch:
    """The loss that the model was first trained with."""
    return completion_loss(model, batch, options) if isinstance(model, DcgaLite) else dcga_loss(model, batch, options)


def upsampling_loss(model: AtgvLite, batch: Batch, options: LossOptions) -> Batch:
    """Errors are divided by bilinear upsampling's, so that every factor and noise counts alike. `error` is the RMSE."""
    truth = batch["truth"]
    estimate = model.estimate(batch["depth"], batch["image"], size := (truth.shape[2], truth.shape[3]))
    residual = estimate.mean + estimate.noise * (model.refine(estimate) if options.with_solver else estimate.g) - truth
    plain = functional.interpolate(estimate.filled, size, mode="bilinear") - truth
    squared = _mean(residual.square())
    rmse = (squared / (_mean(plain.square()) + 6) + 0.03).sqrt()
    mae = _mean(residual.abs()) / (_mean(plain.abs()) + 0.3)
    expected = estimate.error * estimate.noise + 0.01
    likelihood = _mean((residual.detach().abs() + 0.01) / expected + expected.log())
    return {"loss": (rmse + 0.15 * mae + 0.02 * likelihood).mean(), "error": squared.detach().sqrt().mean()}


def atgv_loss(model: Atgv, batch: Batch, options: LossOptions) -> Batch:
    """ATGV-Net's: ‖g − t‖² + ‖h − ∇t‖² for the network alone, and ‖u − t‖² with the solver. `error` is the RMSE."""
    truth = batch["truth"]
    g, h = model.estimate(batch["depth"], (truth.shape[2], truth.shape[3]))
    squared = _mean(((model.refine(g, h) if options.with_solver else g) - truth).square())
    edges = 0 if options.with_solver else 2 * _mean((h - gradient(truth)).square())
    return {"loss": (squared + edges).mean(), "error": squared.detach().sqrt().mean()}


def denoising_loss(model: AtgvDenoise, batch: Batch, options: LossOptions) -> Batch:
    """Errors in log depth and in its slopes, each divided by the input's. `error` is that ratio for the slopes."""
    cleaned, weight = model.clean(batch["depth"], batch["measured"], batch["image"]), batch["weight"]
    after, before = ((each / batch["truth"]).log() for each in (cleaned.depth, batch["depth"]))

    def slopes(error: Tensor, reach: int) -> Tensor:
        pairs = ((error, weight), (error.transpose(2, 3), weight.transpose(2, 3)))
        across, down = (
            _mean((e[..., reach:] - e[..., :-reach]).abs(), w[..., reach:] * w[..., :-reach]) for e, w in pairs
        )
        return across + down

    near = (slopes(after, 1) + 2e-5) / (slopes(before, 1) + 2e-4)
    far = slopes(after, 4) / (slopes(before, 4) + 5e-4)
    value = _mean(after.abs(), weight) / (_mean(before.abs(), weight) + 3e-4)
    assert cleaned.uncertainty is not None
    expected = cleaned.uncertainty / cleaned.depth.detach() + 1e-5
    likelihood = _mean((after.detach().abs() + 1e-5) / expected + expected.log(), weight)
    # The likelihood hardly punishes a few expected errors that are far too high, so their mean is held to the true one.
    excess = _mean(expected, weight) / (_mean(after.detach().abs(), weight) + 3e-5)
    likelihood = likelihood + 0.5 * (excess.log().square() + 0.1).sqrt()
    # The root is steep near 0, so it still pays to remove the last of the noise on a plane.
    loss = (near + 0.02).sqrt() + 0.4 * far + 0.25 * value + 0.03 * likelihood
    return {"loss": loss.mean(), "error": near.detach().mean()}


def _mean(values: Tensor, weight: Tensor | None = None) -> Tensor:
    """Of each sample's B×1×H×W pixels."""
    if weight is None:
        return values.mean((1, 2, 3))
    return (values * weight).sum((1, 2, 3)) / weight.sum((1, 2, 3)).clamp(min=1e-3)


def _cross_entropy(logits: Tensor, is_true: Tensor) -> Tensor:
    return functional.binary_cross_entropy_with_logits(logits, is_true.float(), reduction="none")
