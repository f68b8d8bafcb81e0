import multiprocessing
from importlib.util import find_spec

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

from depthloom import complete, load_model, upsample
from depthloom.inference import runner
from depthloom.ops import dispatch


def apart(one, other):
    return np.abs(one / other - 1).mean()


@pytest.fixture(params=["dcga-lite", "dcga-nano", "atgv-lite"])
def name(request):
    return request.param


@pytest.fixture
def run(name, scene):
    image, truth = scene
    rng = np.random.default_rng(0)
    sparse = truth * (rng.random(truth.shape) < 0.02)
    small = truth[2::4, 2::4] * rng.normal(1, 0.01, (24, 32))
    job, depth = (upsample, small) if name == "atgv-lite" else (complete, sparse)
    return lambda kind, model=name, scale=1: job(scale * depth, image, model=model, precision=kind).depth


@pytest.mark.skipif(find_spec("openvino") is None, reason="needs the engine")
def test_int8_is_as_accurate_as_float32_and_scales_with_its_input(run, scene):
    exact, quick = run("float32"), run("int8")
    assert 0 < apart(quick, exact) < 0.002
    assert apart(quick, scene[1]) < 1.05 * apart(exact, scene[1])
    np.testing.assert_array_equal(run("int8", scale=1024), 1024 * quick)
    assert apart(run("int8", scale=1000), 1000 * quick) < 1e-3


@pytest.mark.skipif(find_spec("openvino") is None, reason="needs the engine")
def test_int8_is_close_to_float32_with_dinov2s_tokens(scene, random_dinov2, monkeypatch):
    monkeypatch.setenv("DEPTHLOOM_DINOV2", str(random_dinov2))
    image, truth = scene
    sparse = truth * (np.random.default_rng(0).random(truth.shape) < 0.02)
    exact, quick = (complete(sparse, image, model="dcga-vit", precision=kind).depth for kind in ("float32", "int8"))
    assert 0 < apart(quick, exact) < 0.002


def test_auto_is_int8_for_large_frames_only(run, monkeypatch):
    monkeypatch.setattr(runner, "has_bfloat16", lambda device=None: False)
    np.testing.assert_array_equal(run("auto"), run("float32"))
    monkeypatch.setattr(runner, "LARGE_FROM_PIXELS", 96 * 128)
    np.testing.assert_array_equal(run("auto"), run("int8"))


def test_weights_without_ranges_run_in_floats(run, name):
    model = load_model(name)
    for trunk in model.trunks().values():
        trunk.ranges = {}
    np.testing.assert_allclose(run("int8", model), run("float32"), rtol=1e-4)


def test_pytorch_gives_the_engines_answer(run, name):
    np.testing.assert_allclose(run("float32", load_model(name)), run("float32"), rtol=1e-4)


def test_a_papers_network_stays_in_float32():
    depth = np.random.default_rng(0).uniform(80, 140, (6, 8))
    asked, exact = (upsample(depth, size=(24, 32), model="atgv", precision=kind) for kind in ("bfloat16", "float32"))
    np.testing.assert_array_equal(asked.depth, exact.depth)


def test_a_hook_gets_real_tensors_at_any_precision(run, name):
    model, seen = load_model(name), []
    layer = next(each for each in model.modules() if isinstance(each, torch.nn.Conv2d))
    layer.register_forward_hook(lambda layer, inputs, output: seen.append(type(output)))
    run("int8", model)
    run("int8", model)
    assert seen == [torch.Tensor] * 2


@pytest.mark.parametrize("dtype", [torch.float16, torch.float64])
def test_a_converted_model_runs(run, name, dtype):
    for kind in ("float32", "int8"):
        found = run(kind, load_model(name).to(dtype))
        assert found.dtype == np.float32
        assert apart(found, run("float32")) < 5e-4


@pytest.mark.parametrize(("kind", "fused"), [("float32", True), ("float32", False), ("int8", True)])
def test_the_default_type_does_not_matter(run, name, kind, fused, monkeypatch):
    monkeypatch.setattr(dispatch, "is_traced", lambda: not fused)
    expected = run(kind, load_model(name))
    torch.set_default_dtype(torch.float64)
    try:
        found = run(kind, load_model(name))
    finally:
        torch.set_default_dtype(torch.float32)
    np.testing.assert_array_equal(found, expected, strict=True)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_data_loader_answers_as_its_parent_does(run):
    expected = run("int8")
    loader = DataLoader(["int8"] * 2, None, num_workers=2, collate_fn=run, multiprocessing_context="fork", timeout=60)
    np.testing.assert_allclose(list(loader), [expected] * 2, rtol=1e-3)
