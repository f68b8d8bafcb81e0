import numpy as np

from depthloom.geometry.hidden import hidden_points

FOCAL = 700


def road(rows, columns):
    """From 58 m inwards, seen from 1.65 m up."""
    return np.repeat(FOCAL * 1.65 / (np.arange(rows, dtype=np.float32)[:, None] + 20), columns, axis=1)


def test_background_between_a_foregrounds_scan_lines_is_hidden():
    sparse = np.zeros((80, 120), np.float32)
    sparse[4::8, ::2] = 20
    sparse[16:65:8, 40:81:2] = 5
    hidden = hidden_points(sparse)
    assert hidden[20:61:8, 44:77:2].all()
    hidden[16:65, 40:81] &= sparse[16:65, 40:81] == 5
    assert not hidden.any()


def test_a_road_is_not_hidden():
    sparse = np.zeros((80, 60), np.float32)
    sparse[::6, ::2] = road(80, 60)[::6, ::2]
    assert not hidden_points(sparse).any()


def test_an_empty_map_hides_nothing():
    assert not hidden_points(np.zeros((9, 9), np.float32)).any()
