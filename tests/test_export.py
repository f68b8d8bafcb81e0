import subprocess
from dataclasses import asdict
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from shutil import which

import numpy as np
import onnx
import onnxruntime
import pytest
from PIL import Image

from depthloom import InputError, Result, complete, load_model, project, upsample
from depthloom.cli import main
from depthloom.engine.runtime import load_openvino
from depthloom.export import export_onnx
from depthloom.geometry.calibration import Calibration
from depthloom.geometry.maps import resize_image
from depthloom.io.depth import read_depth
from depthloom.models.checkpoint import build_model, save_model
from depthloom.synthetic.indoors import room
from depthloom.synthetic.raycast import Pinhole, render
from depthloom.synthetic.textures import make_textures


def exported(folder, *arguments):
    with pytest.raises(SystemExit, match="0"):
        main(["export", *arguments, "-o", str(folder / "model.onnx")])
    (path,) = folder.iterdir()
    onnx.checker.check_model(path)
    assert {node.domain for node in onnx.load(path).graph.node} == {""}
    graph = onnx.load(path).graph
    stored = [*graph.initializer, *(node.attribute[0].t for node in graph.node if node.op_type == "Constant")]
    for values in (
        abs(onnx.numpy_helper.to_array(each)) for each in stored if each.data_type == onnx.TensorProto.FLOAT
    ):
        assert values.max(initial=0) <= 65504 and (values.size != 1 or not 0 < values.item() < 6e-8)  # float16's range
    assert b"depthloom/models" not in path.read_bytes()
    return path


def frame(name, weights, size):
    """The file's inputs, and the library's result."""
    rng = np.random.default_rng(0)
    small = size if name != "atgv-lite" else (-(-size[0] // 3), -(-size[1] // 4))
    y, x = np.indices(small, np.float32)
    measured = rng.random(small) < (0.05 if name != "atgv-lite" else 0.9)
    depth = np.where(measured | (x + y == 0), 900 + 3 * y + 700 * (x > y), np.float32(np.nan)).astype(np.float32)
    if name != "atgv-lite" and min(size) > 30:
        depth[20, 10] = 9000
    image = rng.random((*size, 3), np.float32)
    job = complete if name != "atgv-lite" else upsample
    feed = {"depth": depth[None, None], "image": image.transpose(2, 0, 1)[None].copy()}
    return feed, job(depth, image, size=size, model=weights, precision="float32")


def check(found, expected, depth_limit, uncertainty_limit):
    for output, wanted, limit in (
        (found[0], expected.depth, depth_limit),
        (found[1], expected.uncertainty, uncertainty_limit),
    ):
        apart = np.abs(output[0, 0] / wanted - 1)
        assert np.percentile(apart, 99) < limit
        assert apart.mean() < limit / 5
    own = Result(
        found[0][0, 0], found[1][0, 0], None, None if expected.sky is None else found[3][0, 0], expected.measured
    )
    assert (found[-1][0, 0] != own.valid).mean() < 0.02 or own.valid.size == 1
    if expected.rejected is not None:
        np.testing.assert_array_equal(found[2][0, 0], expected.rejected)


def check_empty(run, feed):
    dense, uncertainty, *_, valid = run(feed | {"depth": np.zeros_like(feed["depth"])})
    assert not valid.any()
    assert np.isnan(dense).all()
    assert np.isnan(uncertainty).all()


def check_marks(run, feed):
    for mark in (65535, 65.535):
        marked = np.where(feed["depth"] > 0, feed["depth"], np.float32(mark))
        np.testing.assert_array_equal(run(feed | {"depth": marked})[0], run(feed)[0])


@pytest.mark.parametrize("name", ["dcga-nano", "atgv-lite"])
def test_one_standard_file_matches_the_library_at_any_size(name, tmp_path, tmp_path_factory):
    model = load_model(name)
    if name == "atgv-lite":  # tracing for any size is slow, so its solver takes one step on each level
        state = {key: value[:1] if "log_rates" in key else value for key, value in model.state_dict().items()}
        model = build_model(name, asdict(model.config) | {"pyramid": (1, 1, 1, 1)})
        model.load_state_dict(state)
    save_model(model, weights := tmp_path_factory.mktemp("weights") / "model.safetensors")
    runtime = onnxruntime.InferenceSession(exported(tmp_path, str(weights)))
    assert [each.name for each in runtime.get_inputs()] == ["depth", "image"]
    names = [each.name for each in runtime.get_outputs()]
    assert names == ["dense", "uncertainty", *["rejected", "sky"] * (name != "atgv-lite"), "valid"]
    for size in ((1, 1), (37, 51), (150, 8), (400, 520)):
        feed, expected = frame(name, weights, size)
        check(runtime.run(None, feed), expected, 1e-4, 5e-3)
    for each in (check_empty, check_marks):
        each(lambda feed: runtime.run(None, feed), feed)


@pytest.fixture(scope="module")
def int8_file(tmp_path_factory):
    @cache
    def make(name):
        more = ("--depth-size", "33x25") if name == "atgv-lite" else ()
        return exported(tmp_path_factory.mktemp(name), name, "--size", "131x75", "--precision", "int8", *more)

    return make


@pytest.mark.parametrize("name", ["dcga-nano", "atgv-lite"])
def test_an_int8_file_is_signed_runs_in_int8_and_matches_the_library(name, int8_file, tmp_path):
    path = int8_file(name)
    graph, options = onnx.load(path).graph, onnxruntime.SessionOptions()
    constants = {each.name: onnx.numpy_helper.to_array(each) for each in graph.initializer}
    for step, zero in (map(constants.get, node.input[1:]) for node in graph.node if node.op_type == "QuantizeLinear"):
        assert (step.shape, zero.dtype, zero) == ((), np.int8, 0)
    options.optimized_model_filepath, options.log_severity_level = str(tmp_path / "optimised.onnx"), 3
    runtime = onnxruntime.InferenceSession(path, options)
    weights = {
        node.output[0] for node in graph.node if node.op_type == "DequantizeLinear" and node.input[0] in constants
    }
    fused = [node for node in onnx.load(tmp_path / "optimised.onnx").graph.node if node.op_type == "QLinearConv"]
    assert len(fused) == len(weights) > 15
    compiled = load_openvino().Core().compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    rng = np.random.default_rng(5)
    image, truth = render(room(rng, len(textures := make_textures(rng))), Pinhole(75, 131, 300, 65, 37), textures)
    depth = resize_image(truth, (25, 33)) if name == "atgv-lite" else truth * (rng.random(truth.shape) < 0.03)
    feed = {"depth": depth[None, None], "image": image.clip(0, 1).astype(np.float32).transpose(2, 0, 1)[None].copy()}
    expected = (upsample if name == "atgv-lite" else complete)(depth, image.clip(0, 1), size=(75, 131), model=name)
    assert [each.shape for each in runtime.get_inputs()] == [list(each.shape) for each in feed.values()]
    for run in (lambda feed: runtime.run(None, feed), lambda feed: compiled(feed).to_tuple()):
        check(found := run(feed), expected, 2e-2, np.inf)
        # A rounding can tip one pixel's choice of surface, and its uncertainty with it, so the whole is compared.
        assert 0.85 < found[1].mean() / expected.uncertainty.mean() < 1.15
        assert abs(found[0][0, 0] / expected.depth - 1).mean() < 0.002
        assert abs(found[0][0, 0] / truth - 1).mean() < 1.08 * abs(expected.depth / truth - 1).mean()
        check_empty(run, feed)


@pytest.mark.parametrize(
    ("architecture", "options", "message"),
    [
        ("atgv", {}, "atgv-lite"),
        ("dcga-lite", {"precision": "int8"}, "no int8 ranges"),
        ("dcga-lite", {"depth_size": (8, 8)}, "drop --depth-size"),
        ("atgv-lite", {"size": (8, 8), "depth_size": (4, 9)}, "only enlarges"),
    ],
)
def test_what_cannot_be_exported_is_refused(architecture, options, message, tmp_path):
    with pytest.raises(InputError, match=message):
        export_onnx(build_model(architecture, {}), tmp_path / "model.onnx", **options)
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(
    not (which("cmake") and which("c++") and find_spec("openvino")), reason="needs CMake and a compiler"
)
def test_the_cpp_example_goes_from_points_and_a_picture_to_valid_depth(tmp_path, int8_file):
    cmake = Path(find_spec("openvino").origin).with_name("cmake")
    run = partial(subprocess.run, cwd=tmp_path, check=True)
    run(["cmake", "-S", Path(__file__).parents[1] / "examples" / "cpp", "-B", ".", f"-DOpenVINO_DIR={cmake}"])
    run(["cmake", "--build", "."])
    rng, matrix = np.random.default_rng(0), np.array([[100.0, 0, 65], [0, 100, 37], [0, 0, 1]])
    x, y = rng.uniform(-4, 4, (2, 2000))
    points = np.c_[x, y, 6 + 0.4 * y, 0 * x].astype(np.float32)
    points[::5, 2] *= -1  # behind the camera
    points.tofile(tmp_path / "scan.bin")
    np.savetxt(tmp_path / "projection.txt", np.c_[matrix, np.zeros(3)])
    Image.fromarray(image := rng.integers(90, 110, (75, 131, 3), np.uint8)).save(tmp_path / "picture.ppm")
    run([tmp_path / "valid_depth", int8_file("dcga-nano"), "scan.bin", "picture.ppm", "projection.txt", "depth.pfm"])
    found = read_depth(tmp_path / "depth.pfm").values
    expected = complete(project(points, Calibration(matrix, np.eye(4), (75, 131))), image, model="dcga-nano")
    assert ((found > 0) == expected.valid).mean() > 0.97 and expected.valid.mean() > 0.8
    assert abs(found / expected.depth - 1)[found > 0].mean() < 0.002
