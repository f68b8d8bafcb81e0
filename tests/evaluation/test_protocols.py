import numpy as np
import pytest
import trees

from depthloom import InputError
from depthloom.captures.capture import Entry
from depthloom.captures.frame import Frame
from depthloom.evaluation.benchmark import Benchmark
from depthloom.evaluation.protocols import default_protocol, find_protocol

IMAGE, TRUTH = trees.scene(0)
LINES = np.indices(TRUTH.shape)[0]
SCAN = Frame(IMAGE, trees.sparse(TRUTH), lines=LINES)


def cases(name, frame, seed=0):
    return list(Benchmark(None, find_protocol(name, frame), seed).cases(Entry("a", load=lambda: frame)))


@pytest.mark.parametrize("name", ["points-100", "holdout", "holes", "lines-16", "lines", "density"])
def test_without_truth_nothing_scored_is_given(name):
    for case in cases(name, SCAN):
        assert case.depth.any() and case.truth.any()
        assert not (case.depth * case.truth).any()
        assert np.isin(case.truth, SCAN.depth).all()


def test_points_are_counted_and_seeded():
    first, again, other = (cases("points-50", Frame(truth=TRUTH), seed)[0].depth for seed in (0, 0, 1))
    assert np.count_nonzero(first) == 50
    assert np.array_equal(first, again) and not np.array_equal(first, other)


def test_outliers_replace_a_fiftieth_of_the_same_points():
    clean, falsified = cases("outliers", Frame(truth=TRUTH))
    assert np.array_equal(clean.depth > 0, falsified.depth > 0)
    assert np.array_equal(clean.depth != falsified.depth, falsified.outliers)
    assert falsified.outliers.sum() == 10


def test_four_lines_are_every_sixteenth():
    (case,) = cases("lines-4", SCAN)
    assert set(np.nonzero(case.depth)[0]) == {0, 16, 32}


def test_shrinking_cuts_to_a_whole_factor_and_the_paper_uses_no_image():
    (case,) = cases("shrink-5", Frame(IMAGE, truth=TRUTH))
    assert (case.depth.shape, case.size, case.image.shape) == ((9, 12), (45, 60), (45, 60, 3))
    assert all(case.image is None for case in cases("middlebury-clean", Frame(IMAGE, truth=TRUTH)))


@pytest.mark.parametrize("name", ["holes", "holdout", "points-50", "sensor"])
def test_a_larger_image_of_the_same_view_is_shrunk(name):
    (case,) = cases(name, Frame(IMAGE.repeat(3, 0).repeat(3, 1), SCAN.depth, TRUTH))
    assert np.array_equal(case.image, IMAGE)


@pytest.mark.parametrize(
    ("frame", "name"),
    [
        (Frame(IMAGE, SCAN.depth, TRUTH), "sensor"),
        (Frame(IMAGE, truth=TRUTH), "points-500"),
        (SCAN, "lines-32"),
        (Frame(IMAGE, SCAN.depth), "holdout"),
        (Frame(IMAGE, SCAN.depth[::2, ::2]), "holdout"),
        (Frame(IMAGE, TRUTH), "holes"),
        (Frame(IMAGE, TRUTH[::2, ::2]), "shrink-2"),
        (Frame(IMAGE, truth=TRUTH, shrunk={4: TRUTH[::4, ::4]}), "noisy-4"),
    ],
)
def test_the_default_suits_the_frame(frame, name):
    assert default_protocol(frame) == name
    assert cases(name, frame)[0].truth.any()


@pytest.mark.parametrize(
    ("name", "frame", "cause"),
    [
        ("lines-7", SCAN, "no protocol"),
        ("points-0", SCAN, "no protocol"),
        ("sensor", SCAN, "ground truth"),
        ("lines-64", SCAN, "nothing to score"),
        ("lines-16", Frame(IMAGE, SCAN.depth), "--calib"),
        ("noisy-4", Frame(truth=TRUTH), "x4.png"),
        ("holes", Frame(IMAGE, TRUTH[::2]), "differ in size"),
        ("shrink-2", Frame(IMAGE, TRUTH[::2]), "differ in size"),
    ],
)
def test_an_unsuitable_protocol_says_why(name, frame, cause):
    with pytest.raises(InputError, match=cause):
        cases(name, frame)
