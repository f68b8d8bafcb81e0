import laspy
import numpy as np
import plyfile
import pypcd4
import pytest

from depthloom import InputError, read_points
from depthloom.io.cloud import read_cloud

POINTS = np.random.default_rng(0).normal(0, 9, (20, 3)).astype(np.float32)
TWO = [[1.5, -2.25, 3], [4, 5.5, -6.125]]


def test_scan_layout_comes_from_the_values_when_the_length_fits_both(tmp_path):
    for extra in ([np.linspace(0, 1, 20)], [np.full(20, 7), np.arange(20)]):
        np.column_stack([POINTS, *extra]).astype("<f4").tofile(tmp_path / "scan.BIN")
        np.testing.assert_array_equal(read_points(tmp_path / "scan.BIN"), POINTS)


@pytest.mark.parametrize("stored", [POINTS, POINTS.astype("<f8"), POINTS.ravel()[:-1]], ids=["xyz", "double", "cut"])
def test_another_binary_layout_is_refused(tmp_path, stored):
    stored.tofile(tmp_path / "scan.bin")
    with pytest.raises(InputError, match="neither KITTI"):
        read_points(tmp_path / "scan.bin")


@pytest.mark.parametrize("encoding", ["ascii", "binary", "binary_compressed"])
def test_pcd_encodings_without_missing_points_and_never_cut_short(tmp_path, encoding):
    path = tmp_path / "c.pcd"
    stored = np.vstack([POINTS, np.full((30, 3), np.nan)])
    pypcd4.PointCloud.from_xyz_points(stored).save(path, pypcd4.Encoding(encoding))
    np.testing.assert_allclose(read_points(path), POINTS, atol=1e-6)
    path.write_bytes(path.read_bytes()[:-12])
    with pytest.raises(InputError, match="truncated"):
        read_points(path)


def test_las_keeps_millimetres_at_map_coordinates(tmp_path):
    header = laspy.LasHeader()
    header.scales, header.offsets = [0.001] * 3, [5e6] * 3
    cloud = laspy.LasData(header)
    cloud.xyz = POINTS.astype(float) + 5e6
    cloud.write(tmp_path / "c.las")
    np.testing.assert_allclose(read_points(tmp_path / "c.las") - 5e6, POINTS, atol=0.001)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("c.xyz", "1.5 -2.25 3 9\n\n4  5.5 -6.125 9"),
        ("c.xyz", "# scan\r\n1,5 -2,25 3\r\n4 5,5 -6,125\r\n"),
        ("c.tsv", "1,500\t-2,250\t3,000\n4,000\t5,5\t-6,125\n"),
        ("c.txt", "//X,Y,Z\n1.5, -2.25, 3\n4, 5.5, -6.125\n"),
        ("c.csv", '\ufeff"id";"Z";"Y";"X"\n0;3;-2,25;1,5\n1;-6,125;5,5;4\n;;;\n'),
        ("c.txt", "//X,Y,Z\n2\n1.5,-2.25,3\n4,5.5,-6.125\n"),
        ("c.txt", "# columns: timestamp x y z\n9 1.5 -2.25 3\n9.1 4 5.5 -6.125\n"),
        ("c.txt", "# time (s), z (m), y (m), x (m)\n9 3 -2.25 1.5\n9.1 -6.125 5.5 4\n"),
        ("c.txt", "# x forward, y left, z up\n# saved as x y z i\n1.5 -2.25 3 0\n4 5.5 -6.125 0\n"),
        ("c.csv", "0,1,2\n1.5,-2.25,3.0\n4.0,5.5,-6.125\n"),
        ("c.csv", ",0,1,2\n0,1.5,-2.25,3.0\n1,,,\n2,4.0,5.5,-6.125\n"),
        ("c.tsv", "\t0\t1\t2\n0\t1.5\t-2.25\t3.0\n1\t\t\t\n2\t4.0\t5.5\t-6.125\n"),
        ("c.tsv", "1.5\t-2.25\t3\t0.5\n4\t5.5\t-6.125\t\n"),
        ("c.csv", ",1.5,,-2.25,3,\n,4,,5.5,-6.125,7\n"),
        ("c.csv", "x,,y,z\n1.5,,-2.25,3\n4,,5.5,-6.125\n"),
        ("c.pcd", "VERSION .5\nFIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nWIDTH 2\nDATA ascii\n1.5 -2.25 3\n4 5.5 -6.125"),
        ("c.pcd", "# .PCD v.5\rCOLUMNS z y x\rPOINTS 2\rDATA ascii\r3 -2.25 1.5\r-6.125 5.5 4\r"),
        ("c.csv", "Scan 3\n,x (m),y (m),z (m),normal_x\n0,1.5,-2.25,3,\n1,4,5.5,-6.125,1\n"),
        (
            "c.ply",
            "\ufeffply \r\nformat ascii 1.0\r\nelement vertex 2\r\nproperty float x\r\nproperty float y\r\n"
            "property float z\r\nend_header\r\n1.5 -2.25 3\r\n\r\n4 5.5 -6.125",
        ),
    ],
)
def test_text_as_people_save_it(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    assert read_points(tmp_path / name).tolist() == TWO


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1 2 3\n4 5\n", "line 2"),
        ("1,2,3\n#DIV/0!,5,6\n", "line 2"),
        ("0,1,2\n3,4,5\n", "a point or a header"),
        ("3\n1 2 3\n4 5 6\n", "promises 3 points"),
        ("1,,2,3\n4,5,6,7\n", "line 2"),
        ("# each row is time x y z\n9 1 2 3\n", "Name the columns"),
        ("# range azimuth elevation\n1 2 3\n", "names x, y and z"),
        ("".join(f"{index} 1.5 2 3\n" for index in range(5)), "an index or a time"),
        ("1700000000.5 1.5 2 3\n" * 5, "an index or a time"),
        ("1.5 " * 40, "depth map"),
        ("1 oops 3\n4 5 6\n", "line 1"),
        ("range,azimuth,elevation\n1,2,3\n", "names x, y and z"),
        ("x [mm],y [mm],z [mm]\n1,2,3\n", "--unit"),
        ("x,y,z\n1,5,2,5,3,5\n", "line 2"),
        ("1,234\t0.5\t2\n", "thousands"),
        ("1,234\t5\t2\n-12,000\t950\t7\n", "thousands or decimals"),
        ("15 1,234 2\n", "thousands or decimals"),
        ("x;y;z\n1;2;3,456\n", "thousands or decimals"),
        ('x,y,z\n"1,234",2,3\n', "thousands or decimals"),
        ("x;y;z\n1.173;852;-633\n", "thousands or decimals"),
        ("id,x,y,z\n1,2,3,4\nTotal,2,3,4\n", "line 3.*'Total'"),
        ("x,y,z,time\n1,2,3,0.1\n1,2,3,about 0.2\n", "line 3"),
    ],
)
def test_doubtful_text_names_its_cause(tmp_path, text, cause):
    (tmp_path / "c.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_points(tmp_path / "c.csv")


def test_a_point_may_look_like_column_numbers_under_a_header(tmp_path):
    (tmp_path / "c.csv").write_text("x,y,z\n0,1,2\n3.5,4,5\n")
    assert read_points(tmp_path / "c.csv").tolist() == [[0, 1, 2], [3.5, 4, 5]]


def test_an_old_binary_pcd_is_read_unless_its_records_are_wider_than_it_says(tmp_path):
    header = b"VERSION .5\nFIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nPOINTS 20\nDATA binary\n"
    (tmp_path / "c.pcd").write_bytes(header + POINTS.tobytes() + bytes(999))
    np.testing.assert_array_equal(read_points(tmp_path / "c.pcd"), POINTS)
    (tmp_path / "c.pcd").write_bytes(header + np.hstack([POINTS, POINTS]).tobytes())
    with pytest.raises(InputError, match="20 points of 12 bytes"):
        read_points(tmp_path / "c.pcd")


def test_real_specimens(real_data):
    clouds = {path.name: read_points(path) for path in (real_data / "formats/clouds").iterdir()}
    for name in ("binary.pcd", "binary_compressed.pcd"):
        np.testing.assert_allclose(clouds[name], clouds["ascii.pcd"], atol=1e-5)
    assert [len(clouds[name]) for name in ("ascii.ply", "color.ply", "lamppost.pcd")] == [7, 3017, 1771]
    assert 0 < len(clouds["kinect_organized.pcd"]) < 640 * 480
    assert len(read_points(real_data / "nuscenes/lidar_top.pcd.bin")) == 34688


TIMES, BRIGHT = np.linspace(0, 0.095, 20), np.arange(20)


def save_fields(path, **others):
    records = np.rec.fromarrays([*POINTS.T, *others.values()], names=["x", "y", "z", *others])
    if path.suffix == ".ply":
        plyfile.PlyData([plyfile.PlyElement.describe(records, "vertex")]).write(path)
    elif path.suffix == ".pcd":
        kinds = [records.dtype[name] for name in records.dtype.names]
        sizes, types = (
            " ".join(each) for each in zip(*((str(k.itemsize), k.kind.upper()) for k in kinds), strict=True)
        )
        header = f"FIELDS {' '.join(records.dtype.names)}\nSIZE {sizes}\nTYPE {types}\nPOINTS 20\nDATA binary\n"
        path.write_bytes(header.encode() + records.tobytes())
    elif path.suffix == ".npz":
        np.savez(path, points=POINTS, **others)
    else:
        rows = [records.dtype.names, *records.tolist()]
        path.write_text("".join(",".join(map(str, row)) + "\r\n" for row in rows), encoding="utf-8-sig")


@pytest.mark.parametrize("suffix", [".ply", ".pcd", ".npz", ".csv"])
@pytest.mark.parametrize(
    ("name", "stored", "start"),
    [
        ("time", (TIMES - 0.1).astype("f4"), -0.1),
        ("offset_time", (TIMES * 1e9).astype("u4"), 0),
        ("Timestamp", 1.7e9 + TIMES, 1.7e9),
        ("time_stamp", 1.7e18 + TIMES * 1e9, 1.7e9),
        ("t", (TIMES * 1e6).round().astype("u4"), 0),
    ],
)
def test_intensity_and_times_are_read_in_each_drivers_unit(tmp_path, suffix, name, stored, start):
    save_fields(tmp_path / f"c{suffix}", scalar_Intensity=BRIGHT.astype("u2"), **{name: stored})
    scan = read_cloud(tmp_path / f"c{suffix}")
    np.testing.assert_array_equal(scan.points, POINTS)
    np.testing.assert_array_equal(scan.intensity, BRIGHT)
    np.testing.assert_allclose(scan.times - start, TIMES, atol=1e-6)


def test_times_that_say_nothing_are_none_and_a_header_may_give_their_unit(tmp_path):
    path = tmp_path / "c.csv"
    save_fields(path, time=np.zeros(20))
    assert read_cloud(path).times is None
    save_fields(path, time=np.array(["noon"] * 20))
    with pytest.warns(UserWarning, match="'time' begins with 'noon'"):
        assert read_cloud(path).times is None
    save_fields(path, **{"time (ms)": TIMES * 1000})
    np.testing.assert_allclose(read_cloud(path).times, TIMES)


def test_a_fourth_column_is_the_intensity_of_the_points_that_are_kept(tmp_path):
    table = np.column_stack([POINTS, BRIGHT / 20]).astype("<f4")
    table[0, 0] = np.nan
    table.tofile(tmp_path / "c.bin")
    np.save(tmp_path / "c.npy", table)
    np.savetxt(tmp_path / "c.xyz", table)
    for suffix in ("bin", "npy", "xyz"):
        np.testing.assert_array_equal(read_cloud(tmp_path / f"c.{suffix}").intensity, table[1:, 3])
    np.save(tmp_path / "c.npy", np.hstack([POINTS, abs(POINTS)]))
    assert read_cloud(tmp_path / "c.npy").intensity is None


def test_las_has_intensity_and_gps_time(tmp_path):
    cloud = laspy.create(point_format=1)
    cloud.x, cloud.y, cloud.z = POINTS.T
    cloud.intensity, cloud.gps_time = BRIGHT, 4e8 + TIMES
    cloud.write(tmp_path / "c.las")
    scan = read_cloud(tmp_path / "c.las")
    np.testing.assert_array_equal([scan.intensity, scan.times], [BRIGHT, 4e8 + TIMES])


def test_a_few_wild_times_do_not_change_the_unit_of_the_rest(tmp_path):
    times = np.r_[np.linspace(0, 0.1, 196), [3.6, 3.6, 4e6, np.nan]]
    np.savez(tmp_path / "c.npz", points=np.tile(POINTS, (10, 1)), time=times)
    np.testing.assert_array_equal(read_cloud(tmp_path / "c.npz").times, times)


def test_a_comment_on_the_unit_is_repeated(tmp_path):
    (tmp_path / "c.xyz").write_text("# units: mm\n1500 20 30\n")
    with pytest.warns(UserWarning, match="units: mm.*--unit"):
        assert read_points(tmp_path / "c.xyz").tolist() == [[1500, 20, 30]]
