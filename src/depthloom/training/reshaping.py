"""Moving a trained `dcga-lite` into another shape, by what its convolutions see of a few samples.

Each block keeps the units that explain most of its output. Any room left goes to new units, as yet unread.
"""

from contextlib import ExitStack
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.data import default_collate

from depthloom.errors import InputError
from depthloom.models.base import Network
from depthloom.models.checkpoint import build_model
from depthloom.models.dcga_lite import DcgaLite
from depthloom.nn.unet import Residual
from depthloom.training.completion_loss import completion_loss
from depthloom.training.conditioning import Seen, watch
from depthloom.training.objectives import Batch, Samples
from depthloom.training.outdoor_frames import SKY
from depthloom.training.recipe import Recipe

SAMPLES = 48
CHANGEABLE = ("down", "up", "hidden", "cell_hidden", "quarter_hidden", "sky")
# A unit that is on for a smaller share of the pixels is dead.
LEAST_ON = 0.02
SKY_GAIN = 3.0


@torch.no_grad()
def reshaped(old: Network, recipe: Recipe, samples: Samples) -> Network:
    """The model of `recipe.config`, answering as nearly like `old` as it can."""
    new = build_model(old.architecture, recipe.config)
    fixed = [key for key, value in vars(new.config).items() if key not in CHANGEABLE and value != vars(old.config)[key]]
    if fixed or not isinstance(old, DcgaLite) or not isinstance(new, DcgaLite):
        raise InputError(f"reshape changes only {', '.join(CHANGEABLE)}, in a model like dcga-lite; change the recipe.")
    batches = [default_collate([samples(*divmod(index, recipe.batch))]) for index in range(SAMPLES)]
    seen = watch(old, lambda: [completion_loss(old, batch) for batch in batches])
    weights, layers = new.state_dict(), dict(old.named_modules())
    alike = {
        name: each for name, each in old.state_dict().items() if name in weights and each.shape == weights[name].shape
    }
    new.load_state_dict(weights | alike)

    aims: dict[nn.Module, tuple[Tensor, int]] = {}
    for name, layer in new.named_modules():
        if isinstance(layer, Residual):
            aims |= _refill(layer, layers.get(name), seen)
        elif isinstance(layer, nn.Conv2d) and layer not in aims and name in layers:
            aims[layer] = seen[layers[name]].outputs.mean(0), layer.out_channels
    batch = {name: torch.cat([each[name] for each in batches]) for name in batches[0]}
    with ExitStack() as stack:
        for layer, aim in aims.items():
            stack.enter_context(layer.register_forward_hook(partial(_settle, *aim)))
        if new.trunk.sky_head is not None and old.trunk.sky_head is None:
            stack.enter_context(new.trunk.sky_head.register_forward_hook(partial(_find_sky, batch)))
        completion_loss(new, batch)
    return new


def _refill(block: Residual, old: Residual | None, seen: dict[nn.Conv2d, Seen]) -> dict[nn.Module, tuple[Tensor, int]]:
    """For each of the block's layers, the means that its outputs should have, and how many of those are old."""
    first, second = block.first, block.second
    nn.init.normal_(first.weight)
    second.weight.zero_()
    means, output, count = torch.zeros(first.out_channels), torch.zeros(second.out_channels), 0
    if old is not None:
        before, output = seen[old.first].outputs, seen[old.second].outputs.mean(0)
        covariance = old.activation(before).T.cov().double()
        kept = _best_units(covariance, old.second.weight, (before > 0).float().mean(0) > LEAST_ON, len(means))
        mixing = torch.linalg.solve(covariance[kept][:, kept] + 1e-6 * torch.eye(count := len(kept)), covariance[kept])
        first.weight[:count], means[:count] = old.first.weight[kept], before.mean(0)[kept]
        second.weight[:, :count] = torch.einsum("oiyx,ni->onyx", old.second.weight, mixing.float())
    return {first: (means, count), second: (output, len(output))}


def _best_units(covariance: Tensor, readers: Tensor, is_alive: Tensor, most: int) -> list[int]:
    """One at a time, the unit that explains most of what the `readers` are still missing."""
    readers = readers.transpose(0, 1).flatten(1).double()
    worth, is_left, kept = readers @ readers.T, is_alive.clone(), list[int]()
    while len(kept) < most and is_left.any():
        variance = covariance.diag() + 1e-6
        unit = int(torch.where(is_left, (covariance @ worth * covariance).sum(1) / variance, -1).argmax())
        covariance = covariance - torch.outer(covariance[unit], covariance[unit]) / variance[unit]
        is_left[unit] = False
        kept.append(unit)
    return kept


def _settle(means: Tensor, old_units: int, layer: nn.Conv2d, _: tuple[Tensor, ...], output: Tensor) -> Tensor:
    """Give the outputs these `means`, which makes up for a dropped block's constant, and new ones a deviation of 1."""
    deviation, mean = torch.std_mean(output, (0, 2, 3))
    scale = torch.where(torch.arange(len(means)) < old_units, 1, 1 / deviation.clamp(min=1e-3))
    layer.weight.mul_(scale[:, None, None, None])
    layer.get_parameter("bias").sub_(mean).mul_(scale).add_(means)
    return (output - mean[:, None, None]) * scale[:, None, None] + means[:, None, None]


def _find_sky(batch: Batch, head: nn.Conv2d, inputs: tuple[Tensor, ...], _: Tensor) -> None:
    """Start the head as the least-squares fit to the labels."""
    features = functional.pad(inputs[0].movedim(1, -1).flatten(0, 2)[::7], (0, 1), value=1).double()
    is_sky = (batch["sky"] == SKY)[..., ::2, ::2].flatten()[::7].double()
    fit = SKY_GAIN * torch.linalg.solve(features.T @ features + torch.eye(features.shape[1]), features.T @ is_sky)
    head.weight.copy_(fit[:-1, None, None])
    head.get_parameter("bias").fill_(fit[-1])
