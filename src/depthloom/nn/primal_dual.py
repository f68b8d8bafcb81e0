"""Unrolled primal-dual solvers for total generalised variation (TGV), with learned parameters."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from depthloom.ops.pyramid import coarse_to_fine
from depthloom.ops.tgv import nagel_enkelmann, tgv

ACCELERATION = 0.7
# Initial values of `bounded_tgv`'s rates: the dual variables' decay factor, σp, σq, τu, τv and τu·λ.
_INITIAL_RATES = (0.4, 1.0, 1.0, 0.16, 0.12, 0.01)


class PrimalDual(nn.Module):
    """ATGV-Net's solver. The defaults suit depth from 0 to 255, with edges `h` of 0.01 times the depth's gradient.

    The depth's unit matters, since the first step moves a pixel by less than 1 in any unit. Parameters are stored as
    logarithms to keep them positive, so weight decay would pull them toward 1.
    """

    theta: Tensor

    def __init__(
        self,
        steps: int,
        *,
        fidelity: float = 0.01,
        alpha0: float = 17.0,
        alpha1: float = 1.2,
        beta: float = 9.0,
        gamma: float = 0.85,
    ) -> None:
        super().__init__()
        self.log_alpha0, self.log_alpha1, self.log_beta, self.log_gamma = (
            nn.Parameter(torch.tensor(math.log(value))) for value in (alpha0, alpha1, beta, gamma)
        )
        self.log_fidelity = nn.Parameter(torch.full((steps,), math.log(fidelity)))
        # θ = 1/√(1 + 0.7τ), τ ← θτ, σ ← σ/θ, from τ = σ = 1.
        taus = [1.0]
        for _ in range(steps):
            taus.append(taus[-1] / math.sqrt(1 + ACCELERATION * taus[-1]))
        tau = torch.tensor(taus)
        self.register_buffer("theta", tau[1:] / tau[:-1])
        # Learned multipliers of the step sizes σp, σq, τu and τv, with one row for each step.
        self.log_step_sizes = nn.Parameter(tau[:-1, None].log() * torch.tensor([-1, -1, 1, 1]))

    def rates(self) -> Tensor:
        """Return the `rates` argument of `tgv`, with one row of step sizes for each step.

        Diagonal preconditioning gives σp = 1/(3α₁), σq = 1/(2α₀), τu = 1/(4α₁) and τv = 1/(α₁ + 4α₀) for T = I.
        Those step sizes are stable for any edges h, since the diffusion tensor has ‖T‖ ≤ 1.
        """
        alpha0, alpha1 = self.log_alpha0.exp(), self.log_alpha1.exp()
        sigma_p, sigma_q, tau_u, tau_v = self.log_step_sizes.exp().unbind(1)
        pull = tau_u / (4 * alpha1) * self.log_fidelity.exp()
        tau_v = tau_v / (alpha1 + 4 * alpha0)
        return torch.stack((sigma_p / 3, sigma_q / 2, tau_u / 4, pull, tau_v * alpha1, tau_v * alpha0, self.theta), 1)

    def forward(self, g: Tensor, h: Tensor, weight: Tensor | None = None) -> Tensor:
        """Refine `g` (B×1×H×W) given its edges `h` (B×2×H×W). `weight` (B×1×H×W, 0 at holes) multiplies λ."""
        return tgv(g, nagel_enkelmann(h, self.log_beta.exp(), self.log_gamma.exp()), self.rates(), weight)


class CoarseToFine(nn.Module):
    """The learned rates of `coarse_to_fine`. `steps` has a count per level, finest first."""

    def __init__(self, steps: Sequence[int]) -> None:
        super().__init__()
        self.log_rates = nn.ParameterList(torch.tensor(_INITIAL_RATES).log().repeat(count, 1) for count in steps)

    def forward(self, g: Tensor, bounds: Sequence[Tensor]) -> Tensor:
        return coarse_to_fine(g, bounds, list(self.log_rates))
