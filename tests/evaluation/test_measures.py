import numpy as np
import pytest

from depthloom.evaluation.measures import Measures, near_edges
from depthloom.evaluation.protocols import Case
from depthloom.geometry import Calibration
from depthloom.geometry.lens import Lens
from depthloom.geometry.projection import pixel_rays
from depthloom.result import Result

SIZE = (20, 30)
CAMERA = Calibration.from_fov(60, SIZE)
ROWS, COLUMNS = np.indices(SIZE)
STEP = np.where(COLUMNS < 10, 2, 4).astype(np.float32)


def plane(degrees, camera=CAMERA):
    """Turned about the vertical axis."""
    normal = np.array([np.sin(np.radians(degrees)), 0, np.cos(np.radians(degrees))])
    return (3 / (np.dstack([*pixel_rays(camera), np.ones(SIZE)]) @ normal)).astype(np.float32)


def scores(case, depth):
    return Measures(case, "m").of(Result(depth.astype(np.float32)))


def test_holes_are_where_the_input_has_nothing():
    error = np.select([ROWS == 0, ROWS == 1], [3, 1], 0.5)
    for given in (STEP * (ROWS > 1), (STEP * (ROWS > 1))[::2, ::2]):
        got = scores(Case(None, given, STEP), STEP + error)
        assert (got["holes_mae"], got["holes_rmse"]) == (2, pytest.approx(5**0.5))
    assert "holes_mae" not in scores(Case(None, STEP, STEP), STEP)


def test_an_edge_misplaced_by_one_pixel_spoils_a_sixth_of_its_band():
    got = scores(Case(None, STEP, STEP), np.where(COLUMNS < 11, 2, 4))
    assert (got["edges_mae"], got["edges_rmse"]) == pytest.approx((2 / 6, (4 / 6) ** 0.5))


def test_edges_are_found_both_ways_and_across_small_gaps():
    assert np.array_equal(near_edges(STEP.T), (abs(COLUMNS - 9.5) < 3).T)
    assert np.array_equal(near_edges(STEP * (COLUMNS % 3 == 0)), abs(COLUMNS - 10.5) < 4)
    assert not near_edges(STEP * (COLUMNS % 5 == 0)).any()


def test_a_sparse_truth_needs_a_larger_jump():
    low = np.where(COLUMNS < 10, 2, 2.2)
    assert near_edges(low).any() and not near_edges(low * (ROWS % 2)).any()


def test_a_steep_floor_and_the_rim_of_a_hole_are_no_edges():
    floor = (10 / (1 + ROWS)).astype(np.float32)
    assert not near_edges(floor * (abs(ROWS - 6) > 1) * (COLUMNS != 4)).any()
    assert not near_edges(floor * (ROWS % 3 == 0)).any()


def test_edges_are_those_of_the_whole_map_where_only_a_part_is_scored():
    got = scores(Case(None, STEP, STEP * (COLUMNS >= 10), full_truth=STEP), STEP + (COLUMNS == 10))
    assert got["edges_mae"] == pytest.approx(1 / 3)


@pytest.mark.parametrize("lens", [Lens(), Lens("equidistant", (0.05, 0, 0, 0))])
@pytest.mark.parametrize(("degrees", "share"), [(10, 1), (25, 0)])
def test_normals_differ_by_the_angle_between_two_planes(lens, degrees, share):
    camera = Calibration(CAMERA.intrinsics, size=SIZE, lens=lens)
    truth = plane(-5, camera)
    got = scores(Case(None, truth, truth, camera=camera), 2 * plane(degrees - 5, camera))
    assert (got["normals_mean"], got["normals_median"]) == pytest.approx((degrees, degrees), abs=0.01)
    assert got["normals_11.25"] == share


def test_an_empty_pixel_has_no_normal_to_its_credit():
    got = scores(Case(None, plane(0), plane(0), camera=CAMERA), plane(0) * ((ROWS != 9) | (COLUMNS != 9)))
    assert got["normals_mean"] == pytest.approx(90 * 25 / (16 * 26), abs=0.01)
    assert got["coverage"] == 599 / 600


@pytest.mark.parametrize(
    ("truth", "camera", "unit", "reason"),
    [(STEP, None, "m", "--fov"), (STEP * (ROWS % 4 == 0), CAMERA, "m", "sparse"), (STEP, CAMERA, "disparity", "not")],
)
def test_normals_are_left_out_with_a_reason(truth, camera, unit, reason):
    measures = Measures(Case(None, truth, truth, camera=camera), unit)
    assert reason in measures.left_out["normals"]
    assert "normals_mean" not in measures.of(Result(STEP))
