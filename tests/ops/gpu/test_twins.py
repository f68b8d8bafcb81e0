"""The Triton kernels against the plain definitions: on a GPU if there is one, else in Triton's interpreter."""

import math
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

from depthloom.errors import InputError
from depthloom.ops import dispatch
from depthloom.ops.galerkin import Projections, galerkin, galerkin_plain
from depthloom.ops.gpu import triton_kernels
from depthloom.ops.propagate import propagate, sample
from depthloom.ops.tgv import nagel_enkelmann, tgv

pytest.importorskip("triton")

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
SIZES = [(1, 1), (5, 1), (9, 31)]


class CustomOps(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        if op.namespace == "depthloom":
            self.calls.append((op, args))
        return op(*args, **kwargs or {})


def through_triton(function, *inputs, check_registration=False):
    with triton_kernels(), CustomOps() as seen:
        result = function(*inputs)
    [(op, args)] = seen.calls
    if check_registration:
        torch.library.opcheck(op, args, test_utils=("test_schema", "test_faketensor"))
    return result


@pytest.fixture(autouse=True)
def seeded_on_device():
    torch.manual_seed(0)
    with torch.device(DEVICE):
        yield


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize(("padding", "keep"), [("zeros", True), ("border", False)])
def test_propagation_and_sampling(size, padding, keep):
    depth, offsets, affinity = torch.rand(2, 1, *size), 2 * torch.randn(2, 3, 2, *size), torch.randn(2, 3, *size) / 4
    inputs = depth, offsets, affinity, 2, padding, torch.randn_like(depth).relu() if keep else None
    small = size == (5, 1)
    assert_close(through_triton(propagate, *inputs, check_registration=small), propagate.__wrapped__(*inputs))
    inputs = depth, offsets, padding
    assert_close(through_triton(sample, *inputs, check_registration=small), sample.__wrapped__(*inputs))


def test_a_wild_offset_stays_inside_the_map():
    offsets = torch.tensor([math.nan, math.inf, -math.inf, 1e30]).view(1, 4, 1, 1, 1).expand(1, 4, 2, 3, 5)
    assert (through_triton(sample, torch.ones(1, 1, 3, 5), offsets, "border") == 1).all()


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("weighted", [False, True])
def test_solver(size, weighted):
    g, h = 4 * torch.rand(2, 1, *size), torch.randn(2, 2, *size).contiguous(memory_format=torch.channels_last) / 10
    rates = (0.5 + torch.rand(4, 7)) * torch.tensor([0.4, 2, 0.25, 0.1, 0.2, 0.2, 0.7])
    edges = nagel_enkelmann(h, torch.tensor(9.0), torch.tensor(0.85))
    inputs = g, edges, rates, torch.randn_like(g).relu() if weighted else None
    assert_close(through_triton(tgv, *inputs, check_registration=size == (5, 1) and weighted), tgv.__wrapped__(*inputs))


@pytest.mark.parametrize(
    ("tokens", "channels", "dtype"), [(1, 12, torch.float32), (70, 24, torch.float16), (530, 64, torch.float32)]
)
def test_attention(tokens, channels, dtype):
    target, context = torch.rand(2, 7, channels), torch.rand(2, channels, tokens).mT.to(dtype)
    weights = Projections(*torch.randn(3, channels, channels) / channels**0.5, *torch.randn(4, 4, channels // 4))
    result = through_triton(galerkin, target, context, weights, check_registration=channels == 24)
    assert_close(result, galerkin_plain(target, context.float(), weights), atol=5e-5, rtol=1e-4)


def test_triton_is_used_only_inside_the_block_in_its_thread_and_without_gradients():
    values = torch.ones(1)
    with triton_kernels(), ThreadPoolExecutor(1) as pool:
        assert dispatch.suits_triton(values)
        assert not dispatch.suits_triton(values.double())
        assert not dispatch.suits_triton(values.clone().requires_grad_())
        assert not pool.submit(dispatch.suits_triton, values).result()
    assert not dispatch.suits_triton(values)


def test_opting_in_without_triton_says_what_to_install(monkeypatch):
    monkeypatch.setattr(dispatch, "find_spec", lambda name: None)
    with pytest.raises(InputError, match="CUDA build of PyTorch"), triton_kernels():
        pass


def test_the_kernels_compile_for_a_gpu(tmp_path):
    """The interpreter accepts Python that the compiler does not."""
    script = Path(__file__).with_name("compile_for_h100.py")
    environment = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    compiled = subprocess.run([sys.executable, script], env=environment, capture_output=True, text=True)
    assert compiled.stdout.split() == ["_sample", "_step", "_ascend", "_descend", "_sums"], compiled.stderr
