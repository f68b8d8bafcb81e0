import copy
import gc
import weakref
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import pytest
import torch
from torch import nn
from torch.nn import functional

from depthloom import load_model
from depthloom.engine import running
from depthloom.engine.running import run_trunk
from depthloom.nn.ranges import LARGEST_WEIGHT, Range, observing
from depthloom.nn.trunk import Trunk, standing_in
from depthloom.nn.unet import add_doubled


class Small(Trunk):
    """Two inputs on different grids, and two outputs."""

    def __init__(self):
        super().__init__()
        self.stem, self.side, self.head = nn.Conv2d(5, 8, 3, 1, 1), nn.Conv2d(3, 8, 1), nn.Conv2d(8, 7, 1)
        self.grouped = nn.Conv2d(8, 8, 3, 1, 1, groups=4, bias=False)

    def forward(self, fine, coarse):
        side = functional.interpolate(self.side(coarse), fine.shape[2:], mode="bilinear")
        features = torch.relu(self.stem(fine) + side)
        return self.head(features), 1 - self.grouped(features - features.mean((2, 3), keepdim=True)).sigmoid() / 2


def inputs(height=9, width=14):
    return torch.randn(2, 5, height, width).to(memory_format=torch.channels_last), torch.rand(2, 3, 4, 5)


@pytest.fixture
def trunk():
    torch.manual_seed(0)
    return Small().requires_grad_(False)


@pytest.mark.parametrize("name", ["dcga-lite", "atgv-lite"])
@torch.no_grad()
def test_in_float32_the_engine_gives_each_shipped_trunks_outputs(name):
    torch.manual_seed(0)
    model, compared = load_model(name), []

    def compare(trunk, given):
        expected = trunk.run_layers(*given)
        torch.testing.assert_close(run_trunk(trunk, given, "f32"), expected, atol=2e-4, rtol=1e-3)
        compared.append(trunk)
        return expected

    depth, image = (2 + torch.rand(2, 1, 45, 70)) * (torch.rand(2, 1, 45, 70) < 0.5), torch.rand(2, 3, 45, 70)
    with standing_in(compare):
        model(*(depth, image) if model.job == "complete" else (depth[..., ::3, ::3], image, (45, 70)))
    assert compared == list(model.trunks().values())


@pytest.mark.parametrize("size", [(1, 1), (5, 8), (6, 7), (3, 2047), (2045, 2), (3, 16383)])
@pytest.mark.parametrize("cut", [0, 1])
def test_a_doubled_map_is_cropped_to_the_very_same_pixels(size, cut):
    class Doubling(Trunk):
        def forward(self, fine, coarse):
            return (add_doubled(fine, coarse),)

    generator = torch.Generator().manual_seed(0)
    given = [torch.rand(1, 4, *sides, generator=generator) for sides in (size, [(n + 1) // 2 + cut for n in size])]
    assert torch.equal(run_trunk(Doubling(), given, "f32")[0], add_doubled(*given))


@pytest.mark.parametrize(("numbers", "limit"), [("f32", 1e-5), ("bf16", 0.05), ("int8", 0.05)])
def test_any_trunk_runs_in_any_numbers(trunk, numbers, limit):
    given = inputs()
    with observing(trunk) as ranges:
        expected = trunk(*given)
    trunk.ranges = ranges
    assert {name: each.signed for name, each in ranges.items()} == {"stem": True, "side": False, "head": False}
    torch.testing.assert_close(run_trunk(trunk, given, numbers), expected, atol=limit, rtol=0)


@pytest.mark.parametrize(("numbers", "hint"), [("f32", "f32"), ("int8", "f32"), ("bf16", "bf16")])
def test_openvino_is_never_left_to_choose_its_floats(trunk, numbers, hint, monkeypatch):
    """It would choose bfloat16, but only on a processor that has it, so elsewhere the outputs cannot tell."""
    core = Mock(wraps=running._core())
    monkeypatch.setattr(running, "_core", lambda: core)
    running._compiled.cache_clear()
    run_trunk(trunk, inputs(), numbers)
    assert core.compile_model.call_args.args[2]["INFERENCE_PRECISION_HINT"] == hint


class One(Trunk):
    def __init__(self):
        super().__init__()
        self.layer = nn.Conv2d(32, 16, 3, 1, 1, bias=False)

    def forward(self, features):
        return (self.layer(features),)


@pytest.mark.parametrize("signed", [False, True])
def test_int8_is_exact_integer_arithmetic_even_at_full_scale(signed):
    """Inputs and weights at their largest, which would saturate AVX2's sums of pairs if weights had 8 bits."""
    torch.manual_seed(0)
    trunk, span = One().requires_grad_(False), Range(signed, tuple(torch.linspace(1, 9, 32).tolist()))
    steps = torch.from_numpy(span.steps)[:, None, None]
    filters = torch.randint(-LARGEST_WEIGHT, LARGEST_WEIGHT + 1, (16, 32, 3, 3)).float()
    filters[:, :4] = LARGEST_WEIGHT
    trunk.layer.weight.copy_(filters / steps)
    trunk.ranges = {"layer": span}
    integers = torch.randint(-300, 600, (1, 32, 10, 12)).float()
    (found,) = run_trunk(trunk, ((integers + 0.3) * steps,), "int8")
    expected = functional.conv2d(integers.clamp(*span.integers), filters, padding=1)
    torch.testing.assert_close(found, expected, atol=0.3, rtol=1e-6)


def test_changed_weights_are_noticed_and_a_copy_is_not_compiled_again(trunk):
    given = inputs()
    before = run_trunk(trunk, given, "f32")
    misses = running._compiled.cache_info().misses
    run_trunk(copy.deepcopy(trunk), given, "f32")
    assert running._compiled.cache_info().misses == misses
    trunk.stem.weight.data.copy_(trunk.stem.weight.flip(3))
    after = run_trunk(trunk, given, "f32")
    torch.testing.assert_close(after, trunk(*given), atol=1e-5, rtol=0)
    assert not torch.allclose(before[0], after[0])


def test_changing_sizes_keep_only_a_few_compiled(trunk, monkeypatch):
    alive, run = weakref.WeakSet(), running._Compiled.run
    monkeypatch.setattr(running._Compiled, "run", lambda self, arrays: alive.add(self) or run(self, arrays))
    for height in range(1, 3 * running.MOST_COMPILED):
        given = inputs(height)
        torch.testing.assert_close(run_trunk(trunk, given, "f32"), trunk(*given), atol=1e-5, rtol=0)
    gc.collect()
    assert len(alive) == running.MOST_COMPILED


def test_a_trunk_runs_again_after_giving_its_memory_back(trunk, monkeypatch):
    monkeypatch.setattr(running, "MOST_KEPT_VALUES", 0)
    for given in (inputs(), inputs()):
        torch.testing.assert_close(run_trunk(trunk, given, "f32"), trunk(*given), atol=1e-5, rtol=0)


def test_threads_get_their_own_answers(trunk):
    frames = [inputs(40 + index % 2, 60) for index in range(24)]
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda given: run_trunk(trunk, given, "f32"), frames))
    torch.testing.assert_close(found, [trunk(*given) for given in frames], atol=1e-5, rtol=0)
