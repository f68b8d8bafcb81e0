import importlib.util
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import trees

from depthloom import InputError
from depthloom.captures.capture import Capture, Entry
from depthloom.captures.frame import Frame
from depthloom.captures.inputs import Inputs
from depthloom.evaluation.benchmark import Benchmark, open_dataset
from depthloom.evaluation.measures import trust
from depthloom.evaluation.methods import CLASSICAL, Method, classical_methods, linear_fill
from depthloom.evaluation.protocols import find_protocol
from depthloom.evaluation.scoring import evaluate
from depthloom.result import Result


def in_memory(frames):
    return Capture("plain", [Entry(str(n), load=partial(replace, each, name=str(n))) for n, each in enumerate(frames)])


def outcome(dataset, name, methods=None):
    protocol = find_protocol(name, dataset.entries[0].load())
    return evaluate(Benchmark(dataset, protocol), methods or classical_methods(protocol.job)).settings[-1]


def constant(depth, image, size):
    return Result(np.ones(size), np.full(size, 4.0))


def test_scores_are_taken_per_frame_and_then_averaged():
    frames = [Frame(None, np.ones((n, n)), np.full((n, n), truth)) for n, truth in ((2, 2.0), (9, 4.0), (3, 0.0))]
    result = outcome(in_memory(frames), "sensor", [Method("one", constant)])
    assert result.means()["one"]["rmse"] == 2
    assert result.means()["one"]["uncertainty_over_error"] == 2
    assert result.skipped == ["2"]


def test_a_method_that_refuses_one_frame_gets_no_mean():
    def fussy(depth, image, size):
        if size != (2, 2):
            raise InputError("too large")
        return constant(depth, image, size)

    dataset = in_memory([Frame(None, np.ones((n, n)), np.ones((n, n))) for n in (2, 3)])
    with pytest.raises(InputError, match="fussy cannot be scored: frame 1: too large"):
        outcome(dataset, "sensor", [Method("fussy", fussy)])


def test_rejections_are_counted_against_the_falsified_points():
    truth = trees.scene(0)[1]
    oracle = Method("oracle", lambda depth, image, size: Result(truth, None, (depth > 0) & (depth != truth)))
    scores = outcome(in_memory([Frame(truth=truth)]), "outliers", [oracle]).means()["oracle"]
    assert (scores["outliers_rejected"], scores["inliers_rejected"]) == (1, 0)


def test_linear_interpolation_is_exact_on_a_plane():
    rows, columns = np.indices((20, 30))
    plane = (1 / (0.2 + 0.01 * rows + 0.005 * columns)).astype(np.float32)
    depth = trees.sparse(plane)
    depth[::19, ::29] = plane[::19, ::29]
    np.testing.assert_allclose(linear_fill(depth, None, plane.shape), plane, rtol=1e-5)


@pytest.mark.parametrize("job", CLASSICAL)
def test_classical_methods_spread_a_single_point(job):
    depth = np.zeros((6, 7), np.float32)
    depth[2, 3] = 5
    size = (12, 14) if job == "upsample" else depth.shape
    for method in CLASSICAL[job].values():
        np.testing.assert_allclose(method(depth, None, size), np.full(size, 5), rtol=1e-3)


@pytest.fixture(scope="module")
def yardstick(real_data):
    """An evaluator that shares no code with this one, and lies beside the real frames."""
    specification = importlib.util.spec_from_file_location("yardstick", real_data.parent / "yardstick.py")
    module = importlib.util.module_from_spec(specification)
    specification.loader.exec_module(module)
    if not hasattr(module.cv2, "ximgproc"):
        pytest.skip("that evaluator needs OpenCV's contrib build")
    return module


@pytest.mark.parametrize(("suite", "frames"), [("nyu-500", 2), ("kitti-16", 1), ("holes", 1), ("nyu-x8", 1)])
def test_agrees_with_an_independent_evaluator_on_its_inputs(yardstick, real_data, suite, frames):
    job, cases = yardstick.SUITES[suite].job, list(yardstick.SUITES[suite].cases(real_data, frames))
    ours = outcome(in_memory([Frame(*case) for case in cases]), "sensor").means()
    for name, method in (yardstick.FILLERS if job == "complete" else yardstick.RESIZERS).items():
        metric = yardstick.SUITES[suite].metric
        got = ours[name.replace("closest", "foreground")][metric.lower()]
        assert got == pytest.approx(yardstick.score(method, cases, metric), rel=5e-5)


def test_draws_the_same_nyu_points_as_the_independent_evaluator(yardstick, real_data):
    ours = outcome(open_dataset(Inputs(real_data / "nyu")).every_kth(3), "points-50").means()["smoother"]
    cases = list(yardstick.nyu_points(real_data, 3, 50))
    # Relative error, since only that evaluator knows each frame's scale in metres.
    assert ours["rel"] == pytest.approx(yardstick.score(yardstick.smoother, cases, "REL"), rel=5e-5)


def test_kept_counts_the_valid_and_right_and_blunders_the_valid_and_wrong():
    got, want = np.array([10, 10.9, 11.1, 20, 10, 5]), np.full(6, 10)
    assert trust(got, want, np.array([1, 1, 1, 0, 0, 0], bool)) == pytest.approx({"kept": 2 / 6, "blunders": 1 / 3})
    assert trust(got, want, np.zeros(6, bool)) == {"kept": 0}
