"""Muon (Jordan et al. 2024): momentum, orthogonalised, for hidden weights; AdamW for the rest."""

from typing import Any

import torch
from torch import Tensor, nn

from depthloom.ops.dispatch import has_bfloat16

NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)


def orthogonalised(matrix: Tensor, steps: int = 5) -> Tensor:
    """The same singular vectors, with every singular value near 1."""
    a, b, c = NEWTON_SCHULZ
    tall = matrix.shape[0] > matrix.shape[1]
    x = (matrix.T if tall else matrix) / (matrix.norm() + 1e-12)
    # Emulated bfloat16 would take longer than the rest of the training step.
    x = x.bfloat16() if has_bfloat16(x.device) else x
    for _ in range(steps):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return (x.T if tall else x).to(matrix.dtype)


class Muon(torch.optim.Optimizer):
    """Updates have about the size of AdamW's, so that one rate serves both kinds of parameter.

    The rate may be a tensor, and a step reads nothing back from the device, so a CUDA graph can record it.
    """

    def __init__(self, model: nn.Module, rate: float, weight_decay: float) -> None:
        hidden: list[Tensor] = []
        rest: list[Tensor] = []
        for name, parameter in model.named_parameters():
            is_hidden = parameter.ndim > 1 and name.endswith("weight") and "head" not in name
            (hidden if is_hidden else rest).append(parameter)
        groups = [{"params": hidden, "hidden": True}, {"params": rest, "hidden": False, "weight_decay": 0.0}]
        super().__init__(groups, {"lr": rate, "weight_decay": weight_decay, "capturable": True})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for parameter in group["params"]:
                if parameter.grad is not None:
                    update = (self._orthogonal if group["hidden"] else self._adam)(
                        parameter.grad, self.state[parameter]
                    )
                    parameter.mul_(1 - group["lr"] * group["weight_decay"]).sub_(update.mul_(group["lr"]))

    @staticmethod
    def _orthogonal(gradient: Tensor, state: dict[str, Tensor]) -> Tensor:
        if not state:
            state["momentum"] = torch.zeros_like(gradient)
        ahead = gradient.lerp(state["momentum"].lerp_(gradient, 0.05), 0.95).flatten(1)
        return orthogonalised(ahead).reshape(gradient.shape).mul_(0.2 * max(ahead.shape) ** 0.5)

    @staticmethod
    def _adam(gradient: Tensor, state: dict[str, Tensor]) -> Tensor:
        if not state:
            state["step"] = gradient.new_zeros(())
            state.update(momentum=torch.zeros_like(gradient), power=torch.zeros_like(gradient))
        step = state["step"].add_(1)
        momentum = state["momentum"].lerp_(gradient, 0.1) / (1 - 0.9**step)
        power = state["power"].lerp_(gradient.square(), 0.01) / (1 - 0.99**step)
        return 0.5 * momentum / (power.sqrt() + 1e-10)
