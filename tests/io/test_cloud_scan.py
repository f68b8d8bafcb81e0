import numpy as np
import pytest

from depthloom import InputError, read_points
from depthloom.io.cloud import bin_record, read_cloud

COUNT = 1680  # so that the length fits every width
RANDOM = np.random.default_rng(0)


def sweep():
    """16 lasers that fire in turn, one down and one up."""
    bearings = np.linspace(-np.pi, np.pi, COUNT)
    slopes = np.resize(np.column_stack([np.linspace(-0.3, -0.02, 8), np.linspace(0.02, 0.3, 8)]), COUNT)
    ranges = np.where(slopes < 0, -1.7 / slopes, 30).clip(max=30) + RANDOM.random(COUNT)
    return ranges[:, None] * np.column_stack([np.cos(bearings), np.sin(bearings), slopes])


CLOUDS = {"sweep": sweep(), "shuffled": RANDOM.uniform([-5, -2, 4], [5, 2, 30], (COUNT, 3))}
SHARES, BYTES = RANDOM.random((COUNT, 13)), RANDOM.integers(0, 256, (COUNT, 4))
ZEROS, RINGS = np.zeros((COUNT, 4)), np.arange(COUNT) % 16
EXTRAS = {
    "none": [],
    "reflectance": [SHARES[:, 0]],
    "no reflectance": [ZEROS[:, 0]],
    "byte reflectance": [BYTES[:, 0]],
    "ring": [BYTES[:, 0], RINGS],
    "colour": [BYTES[:, :3]],
    "ring and time": [SHARES[:, 0], RINGS, np.linspace(0, 0.1, COUNT)],
    "seven": [SHARES[:, :4]],
    "padded": [ZEROS[:, 0] + 1, SHARES[:, 0], ZEROS[:, :3]],
}


@pytest.mark.parametrize("dtype", ["<f4", "<f8"])
@pytest.mark.parametrize("extras", EXTRAS)
@pytest.mark.parametrize("cloud", CLOUDS)
def test_the_layout_is_told_from_the_values(tmp_path, cloud, extras, dtype):
    np.column_stack([CLOUDS[cloud], *EXTRAS[extras]]).astype(dtype).tofile(tmp_path / "scan.bin")
    np.testing.assert_array_equal(read_points(tmp_path / "scan.bin"), CLOUDS[cloud].astype(dtype))


@pytest.mark.parametrize("cloud", CLOUDS)
def test_other_layouts_are_refused_and_not_scrambled(tmp_path, cloud):
    points = CLOUDS[cloud]
    layouts = [np.hstack([points, SHARES[:, :count]]) for count in (7, 9, 13)]
    layouts += [abs(points).T, np.column_stack([np.arange(COUNT), points, SHARES[:, :2]])]
    layouts += [np.hstack([points, BYTES[:, :3]]).ravel()[:-4]]
    for stored in [*(layout.astype("<f4") for layout in layouts), abs(points * 1000).astype("<i4")]:
        stored.tofile(tmp_path / "scan.bin")
        with pytest.raises(InputError, match="neither KITTI"):
            read_points(tmp_path / "scan.bin")


def test_real_scans_at_other_widths(real_data, tmp_path):
    scan = np.fromfile(min(real_data.glob("kitti/scans/velodyne/*.bin")), "<f4").reshape(-1, 4)[:84_000]
    for columns in ([0, 1, 2], [0, 1, 2, 3], [0, 1, 2, 3, 3, 3], [0, 1, 2, 3, 3, 3, 3]):
        scan[:, columns].tofile(tmp_path / "scan.bin")
        np.testing.assert_array_equal(read_points(tmp_path / "scan.bin"), scan[:, :3])


@pytest.mark.parametrize("count", [2, 5, 3000])
def test_a_scan_cut_to_a_side_cameras_view(tmp_path, count):
    for seed in range(10):
        across, up, reach, reflectance = np.random.default_rng(seed).random((4, count))
        points = np.column_stack([0.2 + 0.3 * across, 0.2 + 0.3 * up, np.ones(count)]) * (2 + 40 * reach[:, None])
        np.column_stack([points, reflectance]).astype("<f4").tofile(tmp_path / "scan.bin")
        np.testing.assert_array_equal(read_points(tmp_path / "scan.bin"), points.astype("f4"))


def test_a_captures_layout_serves_its_small_scans_and_not_another_sensors(tmp_path):
    six = np.column_stack([CLOUDS["sweep"], *EXTRAS["colour"]]).astype("<f4")
    stored = {"large": six, "small": six[:8], "other": np.column_stack([six[:, :3], SHARES[:, 0]]).astype("<f4")}
    for name, table in stored.items():
        table.tofile(tmp_path / f"{name}.bin")
    record = bin_record(tmp_path.iterdir())
    for name, table in stored.items():
        np.testing.assert_array_equal(read_cloud(tmp_path / f"{name}.bin", record=record).points, table[:, :3])


def test_a_scan_whose_upper_beams_found_nothing(tmp_path):
    table = np.vstack([np.zeros((30_000, 4)), np.column_stack([CLOUDS["sweep"], SHARES[:, 0]])]).astype("<f4")
    table.tofile(tmp_path / "scan.bin")
    np.testing.assert_array_equal(read_points(tmp_path / "scan.bin"), table[:, :3])
