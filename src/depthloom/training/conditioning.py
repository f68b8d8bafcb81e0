"""Keeping a network with no normalisation layers trainable, by what its convolutions see of a few samples."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from depthloom.nn.unet import Residual

# How many pixels of each call a convolution's statistics take.
PIXELS = 400
CAP = 6.0


class Seen(NamedTuple):
    """A row for each sampled pixel, and a column for each channel."""

    inputs: Tensor
    outputs: Tensor


@torch.no_grad()
def watch(model: nn.Module, run: Callable[[], object]) -> dict[nn.Conv2d, Seen]:
    """What goes into and out of each convolution that `run` calls."""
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
        run()
    return {layer: Seen(*map(torch.cat, zip(*each, strict=True))) for layer, each in calls.items()}


@torch.no_grad()
def soften(model: nn.Module, seen: dict[nn.Conv2d, Seen], spread: float) -> None:
    """Scale each capped unit down to a deviation of at most `spread`, and refit the layer that reads it.

    A long run at a high rate drives such units far past both ends of their range, where they pass no gradient.
    """
    for block in model.modules():
        if not isinstance(block, Residual) or not isinstance(block.activation, nn.ReLU6):
            continue
        first, second, before = block.first, block.second, seen[block.first].outputs
        scale = (spread / before.std(0)).clamp(max=1)
        shift = CAP / 2 * (1 - scale)
        first.weight.mul_(scale[:, None, None, None])
        first.get_parameter("bias").mul_(scale).add_(shift)
        old, new = functional.relu6(before), functional.relu6(before * scale + shift)
        # Least squares for the old activations from the new ones, held near the identity.
        centred, unit = new - new.mean(0), torch.eye(len(scale), device=new.device)
        ridge = 0.02 * len(new) * unit
        mixing = torch.linalg.solve(centred.T @ centred + ridge, centred.T @ old + ridge)
        second.get_parameter("bias").add_(second.weight.sum((2, 3)) @ (old.mean(0) - new.mean(0) @ mixing))
        second.weight.copy_(torch.einsum("oiyx,ni->onyx", second.weight, mixing))
