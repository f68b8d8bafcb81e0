"""Each fast operation against its plain definition, on the CPU."""

import time
from collections.abc import Callable
from functools import partial
from itertools import accumulate
from typing import NamedTuple

import torch
from timing import KITTI, MIDDLEBURY, milliseconds
from torch import Tensor
from torch.nn import functional
from torch.profiler import ProfilerActivity, profile

from depthloom.nn.embedding import HEADS, GalerkinAttention
from depthloom.nn.primal_dual import PrimalDual
from depthloom.ops.galerkin import Projections, galerkin, galerkin_plain
from depthloom.ops.propagate import NEIGHBOURS, propagate, ring
from depthloom.ops.tgv import nagel_enkelmann, tgv

Call = Callable[[], object]
Clock = Callable[[], float]


class Row(NamedTuple):
    """`ours` and `theirs` are in `unit`. `target` is the least `ratio` aimed for, if any."""

    work: str
    against: str
    ours: float
    theirs: float
    unit: str
    target: float | None = None

    @property
    def ratio(self) -> float:
        return self.theirs / self.ours

    def __str__(self) -> str:
        target = "" if self.target is None else f", target {self.target:g}×"
        figures = f"{self.ours:.3g} {self.unit}; {self.against}: {self.theirs:.4g} {self.unit}"
        return f"{self.work}: {figures} ({self.ratio:.1f}×{target})"


def megabytes(call: Call) -> float:
    """The most that PyTorch's allocator holds for `call` at once, its result included."""
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as profiler:
        call()
    events = [event for event in profiler.profiler.kineto_results.events() if event.name() == "[memory]"]
    return max(accumulate(event.nbytes() for event in sorted(events, key=lambda event: event.start_ns()))) / 1e6


def propagation_calls(device: str = "cpu", backward: bool = False) -> list[Call]:
    """Fast, then plain: 6 steps on a KITTI frame, with neighbours scattered a few pixels from the 3×3 ring."""
    torch.manual_seed(0)
    offsets = ring(torch.device("cpu")) + 2 * torch.randn(1, NEIGHBOURS, 2, *KITTI)
    inputs = torch.rand(1, 1, *KITTI), offsets, torch.rand(1, NEIGHBOURS, *KITTI) / NEIGHBOURS
    inputs = [tensor.to(device).requires_grad_(backward) for tensor in inputs]

    def run(twin: Callable[..., Tensor]) -> object:
        depth = twin(*inputs, 6, "border")
        return torch.autograd.grad(depth.sum(), inputs) if backward else depth

    return [partial(run, twin) for twin in (propagate, propagate.__wrapped__)]


def solver_calls(device: str = "cpu") -> list[Call]:
    """Fast, then plain: 10 steps on a Middlebury frame, with the making of T."""
    torch.manual_seed(0)
    g, h = 255 * torch.rand(1, 1, *MIDDLEBURY, device=device), 0.05 * torch.randn(1, 2, *MIDDLEBURY, device=device)
    solver = PrimalDual(10).to(device).requires_grad_(False)
    beta, gamma, rates = solver.log_beta.exp(), solver.log_gamma.exp(), solver.rates()
    return [lambda twin=twin: twin(g, nagel_enkelmann(h, beta, gamma), rates) for twin in (tgv, tgv.__wrapped__)]


def attention_inputs(pixels: int, channels: int, device: str = "cpu") -> tuple[Tensor, Tensor, Projections]:
    torch.manual_seed(0)
    tokens = torch.randn(1, pixels, channels, device=device)
    return tokens, tokens, GalerkinAttention(channels).to(device).requires_grad_(False).projections()


def softmax_attention(target: Tensor, context: Tensor, weights: Projections, fused: bool) -> Tensor:
    query, key, value = (
        functional.linear(tokens, matrix).unflatten(-1, (HEADS, -1)).transpose(1, 2)
        for tokens, matrix in ((target, weights.query), (context, weights.key), (context, weights.value))
    )
    if fused:
        return functional.scaled_dot_product_attention(query, key, value)
    return (query * query.shape[-1] ** -0.5 @ key.mT).softmax(-1) @ value


def propagation_rows(repeats: int = 5, clock: Clock = time.perf_counter) -> list[Row]:
    forward, both = (milliseconds(*propagation_calls(backward=b), repeats=repeats, clock=clock) for b in (False, True))
    return [
        Row("propagation, 6 steps, 1216×352", "plain twin", *forward, "ms", 4),
        Row("propagation with its backward pass", "plain twin", *both, "ms", 2),
    ]


def solver_rows(repeats: int = 5, clock: Clock = time.perf_counter) -> list[Row]:
    times = milliseconds(*solver_calls(), repeats=repeats, clock=clock)
    return [Row("primal-dual solver, 10 steps, 1376×1088", "plain twin", *times, "ms", 8)]


def galerkin_rows(repeats: int = 5, clock: Clock = time.perf_counter) -> list[Row]:
    inputs = attention_inputs(KITTI[0] * KITTI[1], 64)
    calls, names = (
        (partial(galerkin, *inputs), partial(galerkin_plain, *inputs)),
        ("Galerkin attention, 64 channels, 1216×352", "plain formula"),
    )
    return [
        Row(*names, *milliseconds(*calls, repeats=repeats, clock=clock), "ms", 3),
        Row(*names, *map(megabytes, calls), "MB", 4),
    ]


def softmax_rows(repeats: int = 2, clock: Clock = time.perf_counter) -> list[Row]:
    """Table I of the DCGA paper. Plain softmax needs over 3 GB."""
    inputs, rows = attention_inputs(100 * 100, 32), []
    for against, fused in (("plain softmax", False), ("fused softmax", True)):
        calls = partial(galerkin, *inputs), partial(softmax_attention, *inputs, fused)
        names = "Galerkin attention, 32 channels, 100×100", against
        rows.append(Row(*names, *milliseconds(*calls, repeats=repeats, clock=clock), "ms"))
        rows.append(Row(*names, *map(megabytes, calls), "MB"))
    return rows


def rows() -> list[Row]:
    return [*propagation_rows(), *solver_rows(), *galerkin_rows(), *softmax_rows()]


if __name__ == "__main__":
    print(*rows(), sep="\n")
