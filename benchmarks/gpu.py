"""Time the Triton kernels, and the networks with and without them, on a CUDA GPU: `python benchmarks/gpu.py`."""

import sys
import time
from functools import partial

import torch
from twins import KITTI, MIDDLEBURY, Call, Row, attention_inputs, milliseconds, propagation_calls, solver_calls

from depthloom.models.checkpoint import build_model
from depthloom.ops.galerkin import galerkin, galerkin_plain
from depthloom.ops.gpu import Graphed, triton_kernels

DEVICE = "cuda"
REPEATS = 30


def clock() -> float:
    torch.cuda.synchronize()
    return time.perf_counter()


def with_triton(call: Call) -> object:
    with triton_kernels():
        return call()


def compare(work: str, against: str, ours: Call, theirs: Call) -> str:
    """Both times, and how far the results differ: a quick wrong kernel must show."""
    ours = partial(with_triton, ours)
    row = Row(work, against, *milliseconds(ours, theirs, repeats=REPEATS, clock=clock), "ms")
    got, wanted = (getattr(result, "depth", result) for result in (ours(), theirs()))
    return f"{row}; mean difference {(got - wanted).abs().mean() / wanted.abs().mean():.1e} of the result"


def frame(job: str) -> tuple[object, ...]:
    """5 % of a KITTI frame's pixels, or a Middlebury frame at a quarter of its size."""
    size = KITTI if job == "complete" else MIDDLEBURY
    image, depth = torch.rand(1, 3, *size, device=DEVICE), 2 + 50 * torch.rand(1, 1, *size, device=DEVICE)
    if job == "complete":
        return depth * (torch.rand_like(depth) < 0.05), image
    return depth[..., ::4, ::4].contiguous(), image, size


@torch.no_grad()
def main() -> None:
    print(compare("propagation", "plain twin", *propagation_calls(DEVICE)))
    print(compare("primal-dual solver", "plain twin", *solver_calls(DEVICE)))
    inputs = attention_inputs(KITTI[0] * KITTI[1], 64, DEVICE)
    calls = (partial(twin, *inputs) for twin in (galerkin, galerkin_plain))
    print(compare("Galerkin attention", "plain formula", *calls))
    for architecture in ("dcga", "atgv", "atgv-lite", "dcga-lite"):
        network = build_model(architecture, {}).to(DEVICE).eval()
        inputs = frame(network.job)
        eager = partial(network, *inputs)
        print(compare(f"{architecture}, untrained, with Triton", "without", eager, eager))
        if architecture.endswith("-lite"):
            print(compare(f"{architecture} as a CUDA graph too", "neither", partial(Graphed(network), *inputs), eager))


if __name__ == "__main__":
    if not torch.cuda.is_available():
        sys.exit("This needs a CUDA GPU, and a CUDA build of PyTorch.")
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, float32")
    main()
