"""Loss functions. Each returns `loss` to minimise and `error` to report in validation, both averaged over the batch.

`completion_loss` also returns `surprise`: the mean of the actual error over the expected one.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from depthloom.evaluation import BLUNDER, SMALLEST_TRUTH
from depthloom.models.atgv import Atgv
from depthloom.models.atgv_denoise import AtgvDenoise
from depthloom.models.atgv_lite import AtgvLite
from depthloom.models.base import Network
from depthloom.models.dcga_lite import DcgaLite
from depthloom.ops.tgv import gradient
from depthloom.synthetic.spoilers import SKY, UNLABELLED
from depthloom.training.samples import Batch

ANCHORED_DOUBT = 2.5  # the weight of the starting model's uncertainty, against that of its depth
OUTLIER = 0.07  # a measurement further than this from the truth, in log depth, should be rejected
SKY_ERROR = 0.7  # the target for the model's predicted error (in log depth) on sky pixels
# Training makes the odds of a blunder (predicted error / EVEN_ODDS)², so thresholding that error bounds the risk.
EVEN_ODDS = 0.14


class LossOptions(NamedTuple):
    with_solver: bool = True  # whether an upsampler's variational (TGV) solver refines the network's output
    max_depth: float = 0.0  # `dcga_loss` clamps the prediction and the truth to this depth; 0 for no limit
    teacher: DcgaLite | None = None  # for distillation: a model whose predictions are a second target
    anchor: float = 0.0  # if not 0, the teacher is the starting model, and is followed only where nothing is known


def completion_loss(model: DcgaLite, batch: Batch, options: LossOptions) -> Batch:
    """Takes the log of each sample's error, so easy and hard samples count alike. `error` is the MAE in log depth."""
    depth, truth, weight, image = batch["depth"], batch["truth"], batch["weight"].float(), batch["image"]
    image = image if image.is_floating_point() else image / 255
    measured, known, sky = depth > 0, truth > 0, batch["sky"] == SKY
    log_depth = torch.where(measured, depth, 1).log()
    offset = _mean(log_depth, measured)[:, None, None, None]
    log_depth, target = (log_depth - offset) * measured, (torch.where(known, truth, 1).log() - offset) * known
    estimate = model.estimate(log_depth, measured, image)

    residual = estimate.log_depth - target
    outlier, unseen = (log_depth - target).abs() > OUTLIER, known & (weight == 0)  # unseen: outside the sensor's view
    # Inference copies valid measurements to the output, so the estimate gets little weight at those pixels.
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
    # Add `error` itself too: its logarithm alone would barely penalise a rare sample that fails completely.
    loss = accuracy + error + 0.5 * slopes / (error.detach() + 0.004) + 0.12 * likelihood + 0.08 * rejection
    loss = loss + 0.3 * outside + 0.15 * blunders
    if estimate.sky is not None:
        # An object mistaken for sky loses its depth, so sky mistakes cost up to three times as much where `weight` > 0.
        missed = _cross_entropy(estimate.sky, sky) * (1 + 2 * weight)
        loss = loss + 0.4 * (_mean(missed, batch["sky"] != UNLABELLED) + 0.04).log()
    if options.teacher is not None:
        taught = options.teacher.estimate(log_depth, measured, image)
        apart = (estimate.log_depth - taught.log_depth).abs() / (1 + taught.error / 0.1)
        misleads = known & ((taught.log_depth - target).abs() > BLUNDER)  # or the student would learn its blunders
        followed = ~(sky | measured | (known if options.anchor else misleads))
        loss = loss + (options.anchor or 0.4) * (_mean(apart, followed) + 0.002).log()
        if options.anchor:  # a scan has no depth at outlines or in the sky, so nothing else keeps the doubt there
            loss = loss + options.anchor * ANCHORED_DOUBT * _mean(
                (expected / (taught.error + 1e-3)).log().abs(), followed
            )
            if estimate.sky is not None and taught.sky is not None:
                loss = loss + options.anchor * _mean(_cross_entropy(estimate.sky, taught.sky.sigmoid()), followed)
    return {
        "loss": loss.mean(),
        "error": error.detach().mean(),
        "surprise": _mean(actual / expected.detach(), weight).mean(),
    }


def dcga_loss(model: Network, batch: Batch, options: LossOptions) -> Batch:
    """The DCGA paper's L1 + L2, in metres, on the pixels that have ground truth. `error` is the RMSE, with no cap."""
    depth, truth, cap = model(batch["depth"], batch["image"]).depth, batch["truth"], options.max_depth or math.inf
    residual, known = depth.clamp(max=cap) - truth.clamp(max=cap), truth > SMALLEST_TRUTH
    rmse = _mean((depth.detach() - truth).square(), known).sqrt()
    return {"loss": _mean(residual.abs() + residual.square(), known).mean(), "error": rmse.mean()}


def finetune_loss(model: Network, batch: Batch, options: LossOptions) -> Batch:
    """Use the loss that this architecture was originally trained with."""
    return completion_loss(model, batch, options) if isinstance(model, DcgaLite) else dcga_loss(model, batch, options)


def upsampling_loss(model: AtgvLite, batch: Batch, options: LossOptions) -> Batch:
    """Errors are divided by those of bilinear upsampling, so easy and hard samples count alike. `error` is the RMSE."""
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
    """ATGV-Net's loss for truth t: ‖g − t‖² + ‖h − ∇t‖², or ‖u − t‖² for the solver's output u. `error` is the RMSE."""
    truth = batch["truth"]
    g, h = model.estimate(batch["depth"], (truth.shape[2], truth.shape[3]))
    squared = _mean(((model.refine(g, h) if options.with_solver else g) - truth).square())
    edges = 0 if options.with_solver else 2 * _mean((h - gradient(truth)).square())
    return {"loss": (squared + edges).mean(), "error": squared.detach().sqrt().mean()}


def denoising_loss(model: AtgvDenoise, batch: Batch, options: LossOptions) -> Batch:
    """Errors in log depth and its slopes, divided by the noisy input's errors. `error` is the 1-pixel slope ratio."""
    cleaned, weight = model.clean(batch["depth"], batch["measured"], batch["image"]), batch["weight"]
    after, before = ((each / batch["truth"]).log() for each in (cleaned.depth, batch["depth"]))

    def slopes(error: Tensor, reach: int) -> Tensor:
        pairs = ((error, weight), (error.transpose(2, 3), weight.transpose(2, 3)))
        across, down = (
            _mean((e[..., reach:] - e[..., :-reach]).abs(), w[..., reach:] * w[..., :-reach]) for e, w in pairs
        )
        return across + down

    near = (slopes(after, 1) + 2e-5) / (slopes(before, 1) + 2e-4)
    far = sum(slopes(after, reach) / (slopes(before, reach) + 5e-4) for reach in (4, 16))
    value = _mean(after.abs(), weight) / (_mean(before.abs(), weight) + 3e-4)
    # A rounded corner has too few pixels to count in a mean, so add a norm that the largest errors dominate.
    typical = (_mean(before.square(), weight).sqrt() + 3e-4)[:, None, None, None]
    largest = (_mean((after / typical).square().square(), weight) + 0.01).log() / 4
    assert cleaned.uncertainty is not None
    expected = cleaned.uncertainty / cleaned.depth.detach() + 1e-5
    likelihood = _mean((after.detach().abs() + 1e-5) / expected + expected.log(), weight)
    # The likelihood barely penalises overestimates, so also pull the mean predicted error towards the mean real one.
    excess = _mean(expected, weight) / (_mean(after.detach().abs(), weight) + 3e-5)
    likelihood = likelihood + 0.5 * (excess.log().square() + 0.1).sqrt()
    # The square root is steep near 0, so the model is still rewarded for removing the last noise from flat surfaces.
    loss = (near + 0.02).sqrt() + 0.4 * far + 0.25 * value + 0.15 * largest + 0.03 * likelihood
    return {"loss": loss.mean(), "error": near.detach().mean()}


def _mean(values: Tensor, weight: Tensor | None = None) -> Tensor:
    """Reduce B×1×H×W values to one (weighted) mean per sample."""
    if weight is None:
        return values.mean((1, 2, 3))
    return (values * weight).sum((1, 2, 3)) / weight.sum((1, 2, 3)).clamp(min=1e-3)


def _cross_entropy(logits: Tensor, is_true: Tensor) -> Tensor:
    return functional.binary_cross_entropy_with_logits(logits, is_true.float(), reduction="none")
