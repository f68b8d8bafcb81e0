import numpy as np
import pytest

from depthloom import Result
from depthloom.evaluation.measures import Measures
from depthloom.evaluation.protocols import Case


def scores(depth, truth, uncertainty=None):
    return Measures(Case(None, depth, truth), "m").of(Result(depth, uncertainty))


def test_errors_of_a_case_worked_by_hand():
    errors = scores(np.array([[2.0, 5.0, 9.0, 9.0]]), np.array([[2.0, 4.0, 0.0, np.nan]]))
    wanted = {"rmse": 0.5**0.5, "mae": 0.5, "irmse": 50 / 2**0.5, "imae": 25, "rel": 0.125}
    assert {name: errors[name] for name in wanted} == pytest.approx(wanted)
    assert (errors["delta_1.25"], errors["delta_1.25^2"]) == (0.5, 1)


def test_delta_counts_too_near_like_too_far():
    errors = scores(np.array([[1.04, 1 / 1.04, 0.0, -1.0]]), np.ones((1, 4)))
    assert (errors["delta_1.02"], errors["delta_1.05"], errors["delta_1.25^3"]) == (0, 0.5, 0.5)
    assert np.isfinite(errors["irmse"])


def test_truth_with_nothing_measured_is_not_scored():
    assert not Case(None, np.ones((2, 2)), np.zeros((2, 2))).can_be_scored


@pytest.mark.parametrize(("order", "removed"), [(1, 1 - 1 / 2), (-1, 1 - (19 / 9) / 2), (0, 0)])
def test_error_removed_follows_the_ranking(order, removed):
    error = np.array([[11.0] + [1.0] * 9])
    uncertainty = 20 + order * (error + 0.01 * np.arange(10))
    quality = scores(1 + error, np.ones((1, 10)), uncertainty)
    assert (quality["uncertainty"], quality["error_removed"]) == pytest.approx((uncertainty.mean(), removed))
