import numpy as np
import pytest

from depthloom.training.samples.scan_lines import fit_cones, number_lines


def projected(seed, focal, roll, offset):
    """A 24-line LiDAR over a road with walls at varied ranges: its map, and each pixel's true line."""
    rng = np.random.default_rng(seed)
    line, azimuth = np.meshgrid(np.arange(24), np.arange(-0.8, 0.8, 0.004), indexing="ij")
    down = np.tan(np.radians(0.7 * line - 2))
    reach = np.minimum(rng.uniform(8, 50, 17)[((azimuth + 0.8) * 10).astype(int)], 1.7 / np.maximum(down, 1e-3))
    x, y, z = (
        axis + shift for axis, shift in zip(reach * (np.sin(azimuth), down, np.cos(azimuth)), offset, strict=True)
    )
    column, row = np.rint(focal * np.array((x - roll * y, y + roll * x)) / z + [[[400]], [[120]]]).astype(int)
    inside = (column >= 0) & (column < 800) & (row >= 0) & (row < 300)
    depth, lines = np.zeros((2, 300, 800), np.float32)
    depth[row[inside], column[inside]], lines[row[inside], column[inside]] = z[inside], line[inside]
    return depth, lines


@pytest.mark.parametrize("rig", [(460, 0.01, (0, -0.1, -0.3)), (700, -0.015, (0.05, -0.2, 0)), (400, 0, (0, 0, 0))])
def test_lines_are_found_from_the_map_in_any_unit(rig):
    cones = None
    for seed, unit in ((0, 1), (1, 1000)):
        depth, lines = projected(seed, *rig)
        cones = fit_cones(unit * depth, cones)
        assert (number_lines(unit * depth, cones) == lines)[depth > 0].mean() > 0.95


@pytest.mark.parametrize("count", [0, 1, 250, 2000, 20000])
def test_scattered_points_have_no_lines(count):
    rng, depth = np.random.default_rng(count), np.zeros((300, 800), np.float32)
    depth.flat[rng.choice(depth.size, count)] = rng.uniform(5, 50, count)
    assert fit_cones(depth) is None
