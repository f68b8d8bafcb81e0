"""Prunes, grows or rescales a trained model before further training, guided by its activations on a few samples."""

from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from depthloom.errors import InputError
from depthloom.models.base import Network
from depthloom.models.checkpoint import build_model
from depthloom.models.dcga_lite import DcgaLite
from depthloom.nn.unet import Residual
from depthloom.synthetic.spoilers import SKY
from depthloom.training.losses import LossOptions, completion_loss
from depthloom.training.samples import Batch, Samples

SAMPLES, PIXELS = 48, 400  # activations are recorded on SAMPLES samples, at PIXELS random pixels of each
CHANGEABLE = ("down", "up", "hidden", "cell_hidden", "quarter_hidden", "sky")
MIN_ACTIVE = 0.02  # a unit (channel) that is positive on a smaller share of the pixels counts as dead
SKY_GAIN = 3.0  # turns a least-squares fit to labels of 0 and 1 into logits


class Activations(NamedTuple):
    """One convolution's inputs and outputs, each with a row per sampled pixel and a column per channel."""

    inputs: Tensor
    outputs: Tensor


Recorded = dict[nn.Conv2d, Activations]


@torch.no_grad()
def record_activations(model: nn.Module, run: Callable[[Batch], object], batches: Iterable[Batch]) -> Recorded:
    """Call `run` on each batch, and record the activations of every convolution of `model` that it uses."""
    calls: dict[nn.Conv2d, list[list[Tensor]]] = {}
    generator = torch.Generator().manual_seed(0)

    def keep(layer: nn.Conv2d, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        pixels = [each.movedim(1, -1).flatten(0, 2) for each in (inputs[0], output)]
        chosen = [each[torch.randperm(len(each), generator=generator)[:PIXELS]].float() for each in pixels]
        calls.setdefault(layer, []).append(chosen)

    with ExitStack() as stack:
        for layer in model.modules():
            if isinstance(layer, nn.Conv2d):
                stack.enter_context(layer.register_forward_hook(keep))
        for batch in batches:
            run(batch)
    return {layer: Activations(*map(torch.cat, zip(*each, strict=True))) for layer, each in calls.items()}


@torch.no_grad()
def soften(model: nn.Module, seen: Recorded, spread: float) -> None:
    """Scale each ReLU6's input down to a standard deviation of at most `spread`, and refit the next layer to match.

    Long training at a high learning rate pushes these inputs far outside 0 to 6, where ReLU6 passes no gradient.
    """
    for block in model.modules():
        if not isinstance(block, Residual) or not isinstance(block.activation, nn.ReLU6):
            continue
        first, second, before = block.first, block.second, seen[block.first].outputs
        scale = (spread / before.std(0)).clamp(max=1)
        shift = 3 * (1 - scale)  # scaled about the middle of ReLU6's range
        first.weight.mul_(scale[:, None, None, None])
        first.get_parameter("bias").mul_(scale).add_(shift)
        old, new = functional.relu6(before), functional.relu6(before * scale + shift)
        # Ridge regression of the old activations on the new ones, pulled towards the identity.
        centred, unit = new - new.mean(0), torch.eye(len(scale), device=new.device)
        ridge = 0.02 * len(new) * unit
        mixing = torch.linalg.solve(centred.T @ centred + ridge, centred.T @ old + ridge)
        second.get_parameter("bias").add_(second.weight.sum((2, 3)) @ (old.mean(0) - new.mean(0) @ mixing))
        second.weight.copy_(torch.einsum("oiyx,ni->onyx", second.weight, mixing))


@torch.no_grad()
def reshaped(old: Network, samples: Samples) -> Network:
    """Prune or grow `old` to the recipe's config, changing its output little. Added units start with no effect."""
    new = build_model(old.architecture, samples.recipe.config)
    fixed = [key for key, value in vars(new.config).items() if key not in CHANGEABLE and value != vars(old.config)[key]]
    if fixed or not isinstance(old, DcgaLite) or not isinstance(new, DcgaLite):
        raise InputError(f"reshape changes only {', '.join(CHANGEABLE)}, in a model like dcga-lite; change the recipe.")
    batches = list(samples.one_by_one(range(SAMPLES)))
    seen = record_activations(old, lambda batch: completion_loss(old, batch, LossOptions()), batches)
    weights, layers = new.state_dict(), dict(old.named_modules())
    alike = {key: each for key, each in old.state_dict().items() if key in weights and each.shape == weights[key].shape}
    new.load_state_dict(weights | alike)

    targets: dict[nn.Module, tuple[Tensor, int]] = {}
    for name, layer in new.named_modules():
        if isinstance(layer, Residual):
            targets |= _refill(layer, layers.get(name), seen)
        elif isinstance(layer, nn.Conv2d) and layer not in targets and name in layers:
            targets[layer] = seen[layers[name]].outputs.mean(0), layer.out_channels
    batch = {name: torch.cat([each[name] for each in batches]) for name in batches[0]}
    with ExitStack() as stack:
        for layer, target in targets.items():
            stack.enter_context(layer.register_forward_hook(partial(_rescale, *target)))
        if new.trunk.sky_head is not None and old.trunk.sky_head is None:
            stack.enter_context(new.trunk.sky_head.register_forward_hook(partial(_fit_sky_head, batch)))
        completion_loss(new, batch, LossOptions())
    return new


def _refill(block: Residual, old: Residual | None, seen: Recorded) -> dict[nn.Module, tuple[Tensor, int]]:
    """Copy `old`'s best units into `block`. Returns, per layer, its target output means and count of copied outputs."""
    first, second = block.first, block.second
    nn.init.normal_(first.weight)
    second.weight.zero_()
    means, output, count = torch.zeros(first.out_channels), torch.zeros(second.out_channels), 0
    if old is not None:
        before, output = seen[old.first].outputs, seen[old.second].outputs.mean(0)
        covariance = old.activation(before).T.cov().double()
        kept = _best_units(covariance, old.second.weight, (before > 0).float().mean(0) > MIN_ACTIVE, len(means))
        mixing = torch.linalg.solve(covariance[kept][:, kept] + 1e-6 * torch.eye(count := len(kept)), covariance[kept])
        first.weight[:count], means[:count] = old.first.weight[kept], before.mean(0)[kept]
        second.weight[:, :count] = torch.einsum("oiyx,ni->onyx", old.second.weight, mixing.float())
    return {first: (means, count), second: (output, len(output))}


def _best_units(covariance: Tensor, readers: Tensor, is_alive: Tensor, most: int) -> list[int]:
    """Greedily pick up to `most` units that best reproduce the next layer's output. `readers` is its weights."""
    readers = readers.transpose(0, 1).flatten(1).double()
    worth, is_left, kept = readers @ readers.T, is_alive.clone(), list[int]()
    while len(kept) < most and is_left.any():
        variance = covariance.diag() + 1e-6
        unit = int(torch.where(is_left, (covariance @ worth * covariance).sum(1) / variance, -1).argmax())
        covariance = covariance - torch.outer(covariance[unit], covariance[unit]) / variance[unit]
        is_left[unit] = False
        kept.append(unit)
    return kept


def _rescale(means: Tensor, old_units: int, layer: nn.Conv2d, _: tuple[Tensor, ...], output: Tensor) -> Tensor:
    """Forward hook: adjust `layer` so its outputs have these `means`, and those after `old_units` have deviation 1."""
    deviation, mean = torch.std_mean(output, (0, 2, 3))
    scale = torch.where(torch.arange(len(means)) < old_units, 1, 1 / deviation.clamp(min=1e-3))
    layer.weight.mul_(scale[:, None, None, None])
    layer.get_parameter("bias").sub_(mean).mul_(scale).add_(means)
    return (output - mean[:, None, None]) * scale[:, None, None] + means[:, None, None]


def _fit_sky_head(batch: Batch, head: nn.Conv2d, inputs: tuple[Tensor, ...], _: Tensor) -> None:
    """Forward hook: initialise a new sky head with the least-squares fit of its inputs to the sky labels."""
    features = functional.pad(inputs[0].movedim(1, -1).flatten(0, 2)[::7], (0, 1), value=1).double()
    is_sky = (batch["sky"] == SKY)[..., ::2, ::2].flatten()[::7].double()
    fit = SKY_GAIN * torch.linalg.solve(features.T @ features + torch.eye(features.shape[1]), features.T @ is_sky)
    head.weight.copy_(fit[:-1, None, None])
    head.get_parameter("bias").fill_(fit[-1])
