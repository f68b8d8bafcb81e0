"""The Muon optimiser (Jordan et al. 2024): orthogonalised momentum for hidden weights, and AdamW for the rest.

Optionally, a convolution is updated as if its inputs were whitened (centred and decorrelated). Without whitening, steps
are equally long in every input direction, so the input direction of highest variance limits the learning rate.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from depthloom.ops.dispatch import has_bfloat16
from depthloom.training.reshaping import Activations, Recorded

NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
DAMPING = 0.05  # this share of the mean variance is added to each eigenvalue, to limit whitening's gain
PIXEL_CORRELATION = 0.5  # the correlation that whitening assumes between adjacent pixels


def orthogonalised(matrix: Tensor, steps: int = 5) -> Tensor:
    """Bring every singular value near 1 and keep the singular vectors, by Newton-Schulz iteration."""
    a, b, c = NEWTON_SCHULZ
    tall = matrix.shape[0] > matrix.shape[1]
    x = (matrix.T if tall else matrix) / (matrix.norm() + 1e-12)
    # Emulated bfloat16 would take longer than the rest of the training step.
    x = x.bfloat16() if has_bfloat16(x.device) else x
    for _ in range(steps):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return (x.T if tall else x).to(matrix.dtype)


class Whitening(NamedTuple):
    """Whitens one convolution's gradient. `channels` and `taps` are inverse square roots of input covariances."""

    mean: Tensor
    channels: Tensor
    taps: Tensor  # between the kernel's positions, where `channels` is between input channels
    spread: Tensor  # the standard deviation of the layer's outputs, which scales its updates

    def __call__(self, kernels: Tensor) -> Tensor:
        return torch.einsum("oit,ij,ts->ojs", kernels.flatten(2), self.channels, self.taps).reshape(kernels.shape)


class Muon(torch.optim.Optimizer):
    """Updates are scaled to AdamW's size, so one `rate` suits all parameters. Layers in `activations` are whitened.

    The rate may be a tensor, and `step` never copies to the host, so a CUDA graph can capture it.
    """

    def __init__(self, model: nn.Module, rate: float, decay: float, activations: Recorded, min_spread: float) -> None:
        groups: list[dict[str, Any]] = [{"params": []}, {"params": [], "weight_decay": 0.0}]
        for name, parameter in model.named_parameters():
            is_hidden = parameter.ndim > 1 and name.endswith("weight") and "head" not in name
            groups[0 if is_hidden else 1]["params"].append(parameter)
        super().__init__(groups, {"lr": rate, "weight_decay": decay, "capturable": True})
        # Whitening corrects a layer's bias, so layers without one get plain Muon updates.
        biased = {layer: each for layer, each in activations.items() if layer.bias is not None}
        self.whitenings = {layer: _whitening(layer, each, min_spread) for layer, each in biased.items()}

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        rate, decay = (self.param_groups[0][key] for key in ("lr", "weight_decay"))
        for layer, whiten in self.whitenings.items():
            weight, bias = layer.weight, layer.get_parameter("bias")
            if weight.grad is None or bias.grad is None:
                continue
            gradient = whiten(weight.grad - torch.outer(bias.grad, whiten.mean)[..., None, None])
            direction = _muon_update(gradient.contiguous(memory_format=torch.channels_last), self.state[weight])
            update = whiten(direction) * whiten.spread + decay * weight
            weight.sub_(rate * update)
            # Shift the bias so that the weight update leaves the layer's mean output unchanged.
            undone = update.sum((2, 3)) @ whiten.mean
            bias.sub_(rate * (_adam_update(bias.grad, self.state[bias]) * whiten.spread - undone))
            weight.grad = bias.grad = None
        for group, rule in zip(self.param_groups, (_muon_update, _adam_update), strict=True):
            for parameter in group["params"]:
                if parameter.grad is not None:
                    update = rule(parameter.grad, self.state[parameter])
                    parameter.mul_(1 - rate * group["weight_decay"]).sub_(update.mul_(rate))


def _muon_update(gradient: Tensor, state: dict[str, Tensor]) -> Tensor:
    if not state:
        state["momentum"] = torch.zeros_like(gradient)
    nesterov = gradient.lerp(state["momentum"].lerp_(gradient, 0.05), 0.95).flatten(1)
    return orthogonalised(nesterov).reshape(gradient.shape).mul_(0.2 * max(nesterov.shape) ** 0.5)


def _adam_update(gradient: Tensor, state: dict[str, Tensor]) -> Tensor:
    if not state:
        state.update(step=gradient.new_zeros(()), momentum=torch.zeros_like(gradient), power=torch.zeros_like(gradient))
    step = state["step"].add_(1)
    momentum = state["momentum"].lerp_(gradient, 0.1) / (1 - 0.9**step)
    power = state["power"].lerp_(gradient.square(), 0.01) / (1 - 0.99**step)
    return 0.5 * momentum / (power.sqrt() + 1e-10)


def _whitening(layer: nn.Conv2d, seen: Activations, min_spread: float) -> Whitening:
    covariance = torch.atleast_2d(seen.inputs.T.cov())  # `cov` returns a scalar for a single channel
    taps = torch.cartesian_prod(*(torch.arange(side).to(covariance) for side in layer.kernel_size))
    channels = _inverse_root(covariance, DAMPING * covariance.diag().mean() + 1e-6)
    spread = seen.outputs.std(0).mean().clamp(min=min_spread)  # else a zero-initialised layer never changes
    return Whitening(seen.inputs.mean(0), channels, _inverse_root(PIXEL_CORRELATION ** torch.cdist(taps, taps)), spread)


def _inverse_root(matrix: Tensor, damping: Tensor | float = 0.0) -> Tensor:
    values, vectors = torch.linalg.eigh(matrix)
    return vectors * (values.clamp(min=0) + damping).rsqrt() @ vectors.T
