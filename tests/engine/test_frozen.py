import copy
import os
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from itertools import product
from unittest.mock import Mock

import numpy as np
import onnx
import pytest
import torch
from onnx import helper
from torch.nn import functional

from depthloom import complete, load_model, upsample
from depthloom.engine import frozen, runtime
from depthloom.inference import runner
from depthloom.inference.modules import frozen_module
from depthloom.models.checkpoint import save_model
from depthloom.models.stored import ARCHITECTURES
from depthloom.nn.ranges import LARGEST_WEIGHT, Range

needs_openvino = pytest.mark.skipif(find_spec("openvino") is None, reason="needs OpenVINO")


def points(height=40, width=56, seed=0):
    rng = np.random.default_rng(seed)
    return ((2 + rng.random((height, width))) * (rng.random((height, width)) < 0.1)).astype(np.float32)


def compiled():
    return frozen._compiler(os.getpid())


@pytest.mark.parametrize("name", [each.shipped for each in ARCHITECTURES.values() if each.shipped])
@torch.no_grad()
def test_each_shipped_graph_is_its_trunk_at_any_size(name, random_dinov2, monkeypatch):
    """If this fails after a change to a trunk, run scripts/make_graphs.py."""
    monkeypatch.setenv("DEPTHLOOM_DINOV2", str(random_dinov2))
    torch.manual_seed(0)
    model, calls = load_model(name), []
    graphs = frozen_module(model).trunks
    assert graphs.keys() == model.trunks().keys()
    for key, trunk in model.trunks().items():
        trunk.register_forward_hook(lambda _, inputs, outputs, key=key: calls.append((key, inputs, outputs)))
    for size, any_size in product(((1, 1), (45, 70), (64, 32)), (True, False)):
        depth, image = (2 + torch.rand(2, 1, *size)) * (torch.rand(2, 1, *size) < 0.9), torch.rand(2, 3, *size)
        model(*(depth[..., ::3, ::3], image, size) if model.job == "upsample" else (depth, image))
        while calls:
            key, inputs, expected = calls.pop()
            found = graphs[key].run("f32", "f32", any_size, *(each.numpy() for each in inputs))
            torch.testing.assert_close([torch.from_numpy(x) for x in found], list(expected), atol=3e-4, rtol=2e-3)


@needs_openvino
@pytest.mark.parametrize(
    ("kind", "large", "with_hardware", "without"),
    [
        ("float32", True, "f32 f32", "f32 f32"),
        ("auto", False, "", ""),
        ("auto", True, "bf16 int8", "f32 int8"),
        ("int8", False, "f32 int8", "f32 int8"),
        ("bfloat16", False, "bf16 bf16", ""),
    ],
)
def test_trunks_are_rounded_only_as_asked(kind, large, with_hardware, without, monkeypatch):
    """What OpenVINO is asked for: left alone, it would choose bfloat16. The upsampler's first trunk has no ranges."""
    monkeypatch.setattr(runner, "LARGE_FROM_PIXELS", 1 if large else 10**6)
    core, compiling = Mock(wraps=runtime.core()), Mock(wraps=runtime.on_openvino)
    monkeypatch.setattr(runtime, "core", lambda: core)
    monkeypatch.setattr(runtime, "on_openvino", compiling)
    for present, expected in ((True, with_hardware), (False, without)):
        monkeypatch.setattr(runner, "has_bfloat16", lambda device=None, present=present: present)
        compiled().cache_clear()
        core.reset_mock(), compiling.reset_mock()
        upsample(np.ones((8, 8)), scale=2, precision=kind)
        assert [call.args[1] for call in compiling.call_args_list] == expected.split()
        hints = [call.args[2]["INFERENCE_PRECISION_HINT"] for call in core.compile_model.call_args_list]
        assert hints == expected.replace("int8", "f32").split()
    compiled().cache_clear()


@needs_openvino
@pytest.mark.parametrize("signed", [False, True])
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last], ids=str)
def test_int8_is_exact_integer_arithmetic_even_at_full_scale(signed, layout, tmp_path):
    """Inputs and weights at their largest, which would saturate AVX2's sums of pairs if weights had 8 bits."""
    torch.manual_seed(0)
    span = Range(signed, tuple(torch.linspace(1, 9, 32).tolist()))
    steps = torch.from_numpy(span.steps)[:, None, None]
    filters = torch.randint(-LARGEST_WEIGHT, LARGEST_WEIGHT + 1, (16, 32, 3, 3)).float()
    filters[:, :4] = LARGEST_WEIGHT
    names = ("x", "one.weight", "one.bias", "y")
    shapes = ([1, 32, None, None], [16, 32, 3, 3], [16], [1, 16, None, None])
    ports = [helper.make_tensor_value_info(name, 1, shape) for name, shape in zip(names, shapes, strict=True)]
    graph = helper.make_graph([helper.make_node("Conv", names[:3], ["y"], pads=[1] * 4)], "one", ports[:3], ports[3:])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)]), tmp_path / "one.onnx")
    weights = {"one.weight": (filters / steps).numpy(), "one.bias": np.zeros(16, np.float32)}
    integers = torch.randint(-300, 600, (1, 32, 10, 12)).float()
    given = ((integers + 0.3) * steps).contiguous(memory_format=layout).numpy()
    (found,) = frozen.FrozenTrunk(tmp_path / "one.onnx", 0, weights, {"one": span}).run("int8", "f32", False, given)
    expected = functional.conv2d(integers.clamp(*span.integers), filters, padding=1)
    np.testing.assert_allclose(found, expected.numpy(), atol=0.3, rtol=1e-6)


def test_changed_weights_are_noticed_and_a_copy_is_not_compiled_again(tmp_path):
    model = load_model("dcga-nano").requires_grad_(False)
    before, misses = complete(points(), model=model, precision="int8").depth, compiled().cache_info().misses
    np.testing.assert_array_equal(complete(points(), model=copy.deepcopy(model), precision="int8").depth, before)
    assert compiled().cache_info().misses == misses
    model.trunk.depth_shrink.weight.copy_(model.trunk.depth_shrink.weight.flip(3))
    after = complete(points(), model=model, precision="int8").depth
    assert not np.allclose(after, before, rtol=1e-3)
    save_model(model, path := tmp_path / "tuned.safetensors")
    np.testing.assert_array_equal(complete(points(), model=path, precision="int8").depth, after)


@pytest.mark.parametrize(
    "change",
    [
        lambda trunk: setattr(trunk.refine, "activation", torch.nn.Tanh()),
        lambda trunk: setattr(trunk.image_stem, "padding_mode", "reflect"),
        lambda trunk: setattr(trunk.refine, "forward", lambda features: features),
    ],
)
def test_a_module_with_a_changed_layer_does_not_run_on_the_shipped_graph(change):
    model = load_model("dcga-nano")
    assert frozen_module(model) is not None
    change(model.trunk)
    assert frozen_module(model) is None


def test_small_frames_share_one_compiled_trunk_and_few_are_kept():
    compiled().cache_clear()
    for height in range(20, 30):
        complete(points(height), model="dcga-nano")
    assert compiled().cache_info().misses == 1
    assert compiled().cache_info().maxsize == frozen.MOST_COMPILED


def test_a_trunk_runs_again_after_giving_its_memory_back(monkeypatch):
    expected = complete(points(), precision="int8").depth
    monkeypatch.setattr(runtime, "MOST_KEPT_VALUES", 0)
    for _ in range(2):
        np.testing.assert_array_equal(complete(points(), precision="int8").depth, expected)


@pytest.mark.parametrize("precision", ["float32", "int8"])
def test_threads_get_their_own_answers(precision):
    def run(index):
        return complete(points(40 + index % 2, seed=index), model="dcga-nano", precision=precision).depth

    with ThreadPoolExecutor(4) as pool:
        for index, found in enumerate(list(pool.map(run, range(24)))):
            np.testing.assert_array_equal(found, run(index))
