import numpy as np
import onnx
import onnxruntime
import pytest

from depthloom import InputError, complete, upsample
from depthloom.cli import main
from depthloom.export import export_onnx
from depthloom.models.checkpoint import build_model


def exported(folder, *arguments):
    with pytest.raises(SystemExit, match="0"):
        main(["export", *arguments, "-o", str(folder / "model.onnx")])
    (path,) = folder.iterdir()
    onnx.checker.check_model(path)
    assert {node.domain for node in onnx.load(path).graph.node} == {""}
    assert b"depthloom/models" not in path.read_bytes()
    return path


def frame(name, size, precision):
    """The file's inputs, and the library's result."""
    rng = np.random.default_rng(0)
    small = size if name == "dcga-lite" else (-(-size[0] // 3), -(-size[1] // 4))
    y, x = np.indices(small, np.float32)
    measured = rng.random(small) < (0.05 if name == "dcga-lite" else 0.9)
    depth = np.where(measured | (x + y == 0), 900 + 3 * y + 700 * (x > y), np.float32(np.nan)).astype(np.float32)
    if name == "dcga-lite" and min(size) > 30:
        depth[20, 10] = 9000
    image = rng.random((*size, 3), np.float32)
    job = complete if name == "dcga-lite" else upsample
    feed = {"depth": depth[None, None], "image": image.transpose(2, 0, 1)[None].copy()}
    return feed, job(depth, image, size=size, precision=precision)


def check(found, expected, depth_limit, uncertainty_limit):
    for output, wanted, limit in (
        (found[0], expected.depth, depth_limit),
        (found[1], expected.uncertainty, uncertainty_limit),
    ):
        apart = np.abs(output[0, 0] / wanted - 1)
        assert np.percentile(apart, 99) < limit
        assert apart.mean() < limit / 5
    if expected.rejected is not None:
        np.testing.assert_array_equal(found[2][0, 0], expected.rejected)


def check_empty(run, feed):
    dense, uncertainty, *_ = run(feed | {"depth": np.zeros_like(feed["depth"])})
    assert np.isnan(dense).all()
    assert np.isnan(uncertainty).all()


def check_marks(run, feed):
    for mark in (65535, 65.535):
        marked = np.where(feed["depth"] > 0, feed["depth"], np.float32(mark))
        np.testing.assert_array_equal(run(feed | {"depth": marked})[0], run(feed)[0])


@pytest.mark.parametrize("name", ["dcga-lite", "atgv-lite"])
def test_one_standard_file_matches_the_library_at_any_size(name, tmp_path):
    runtime = onnxruntime.InferenceSession(exported(tmp_path, name))
    assert [each.name for each in runtime.get_inputs()] == ["depth", "image"]
    names = [each.name for each in runtime.get_outputs()]
    assert names[:3] == ["dense", "uncertainty", *["rejected"] * (name == "dcga-lite")]
    for size in ((1, 1), (37, 51), (150, 8), (400, 520)):
        feed, expected = frame(name, size, "float32")
        check(runtime.run(None, feed), expected, 1e-4, 5e-3)
    for each in (check_empty, check_marks):
        each(lambda feed: runtime.run(None, feed), feed)


@pytest.mark.parametrize(("name", "more"), [("dcga-lite", ()), ("atgv-lite", ("--depth-size", "33x25"))])
def test_an_int8_file_of_fixed_size_matches_the_library_in_both_runtimes(name, more, tmp_path):
    from depthloom.engine.runtime import load_openvino

    path = exported(tmp_path, name, "--size", "131x75", "--precision", "int8", *more)
    assert "QuantizeLinear" in {node.op_type for node in onnx.load(path).graph.node}
    runtime = onnxruntime.InferenceSession(path)
    compiled = load_openvino().Core().compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    feed, expected = frame(name, (75, 131), "int8")
    assert [each.shape for each in runtime.get_inputs()] == [list(each.shape) for each in feed.values()]
    assert name != "dcga-lite" or expected.rejected[20, 10]
    for run in (lambda feed: runtime.run(None, feed), lambda feed: compiled(feed).to_tuple()):
        check(run(feed), expected, 1e-2, 0.25)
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
