import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import typer
from PIL import Image

from depthloom import InputError, Result, open_capture, read_points, to_points
from depthloom.captures.inputs import Inputs
from depthloom.captures.names import RECORD
from depthloom.cli import build_app
from depthloom.pipeline.clouds import group_frames
from depthloom.pipeline.run import run
from depthloom.pipeline.settings import Outputs

RIG = """
front:
  intrinsics: {fx: 40, fy: 40, cx: 15.5, cy: 11.5}
  camera_from_lidar: [[0, -1, 0, 0], [0, 0, -1, 0], [1, 0, 0, -0.5]]
back:
  intrinsics: {fx: 40, fy: 40, cx: 15.5, cy: 11.5}
  camera_from_lidar: [[0, 1, 0, 0], [0, 0, -1, 0], [-1, 0, 0, -0.5]]
"""
BOTH = ["front", "back"]


def filled(frame):
    depth = np.where(frame.depth > 0, frame.depth, frame.depth.max())
    return Result(depth, depth / 100, measured=frame.depth)


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Two scans of walls 10.5 m ahead and 5.5 m behind, with one return 4.5 m ahead."""
    monkeypatch.chdir(tmp_path)
    Path("rig.yaml").write_text(RIG)
    y, z = np.mgrid[-4:4.1:0.5, -3:3.1:0.75].reshape(2, -1)
    walls = [np.column_stack([0 * y + x, y, z, 0 * y + shine]) for x, shine in ((10.5, 0.25), (-5.5, 0.5))]
    for folder in ("scans", *BOTH):
        Path(folder).mkdir()
    for name in "ab":
        np.vstack([*walls, (4.5, 0.13, 0.17, 0.75)]).astype("<f4").tofile(f"scans/{name}.bin")
        for camera in BOTH:
            Image.new("RGB", (32, 24)).save(f"{camera}/{name}.png")

    def write(cloud, source="scans", cameras=("front",), predict=filled, **options):
        images = [Path(camera if source == "scans" else f"{camera}/a.png") for camera in cameras]
        inputs = Inputs(Path(source), image=images, calib=Path("rig.yaml"), camera=list(cameras))
        output = Path("out" if source == "scans" or len(cameras) > 1 else "o.npy")
        return run("complete", inputs, Outputs(output, cloud=cloud and Path(cloud), **options), lambda: predict)

    return write


@pytest.mark.parametrize("suffix", ["ply", "pcd", "bin"])
@pytest.mark.parametrize("voxel", [None, 1])
def test_files_hold_what_to_points_gives(write, suffix, voxel):
    write("clouds", cloud_format=suffix, cloud_frame="lidar", cloud_voxel=voxel)
    (frame,) = open_capture("scans/a.bin", image="front/a.png", calib="rig.yaml", camera="front")
    expected = to_points(filled(frame), frame.calibration, frame="lidar", voxel=voxel)
    np.testing.assert_array_equal(read_points(f"clouds/a.{suffix}"), expected)
    assert set(expected[:, 0]) == {4.5, 10.5}


def test_a_bin_has_the_scans_reflectance_and_is_never_replaced_unasked(write):
    with pytest.warns(UserWarning, match="--cloud-frame lidar"):
        write("c.bin", "scans/a.bin")
    records = np.fromfile("c.bin", "<f4").reshape(-1, 4)
    assert records[records[:, 2] == 4, 3].tolist() == [0.75]
    assert set(records[:, 3]) == {0.25, 0.75} and (records[:, 3] == 0.25).mean() > 0.98
    with pytest.raises(InputError, match="did not write it, or cannot tell"):
        write("scans/b.bin", "scans/a.bin", cloud_frame="lidar")


@pytest.mark.parametrize("name", ["c.ply", "c.pcd"])
def test_our_own_cloud_with_normals_is_replaced(write, name):
    write(name, "scans/a.bin", cloud_normals=True)
    size = Path(name).stat().st_size
    write(name, "scans/a.bin")
    assert Path(name).stat().st_size < size - 12 * 32 * 24


@pytest.mark.parametrize("name", ["c.ply", "c.pcd"])
def test_a_cloud_can_be_filtered_by_its_trust_fields(write, name):
    import open3d

    write(name, "scans/a.bin", cloud_trust=True, cloud_normals=True)
    (frame,) = open_capture("scans/a.bin", image="front/a.png", calib="rig.yaml", camera="front")
    read = open3d.t.io.read_point_cloud(name).point
    np.testing.assert_array_equal(read["measured"].numpy()[:, 0], frame.depth.ravel() > 0)
    np.testing.assert_allclose(read["uncertainty"].numpy()[:, 0], read.positions.numpy()[:, 2] / 100)
    np.testing.assert_array_equal(read_points(name), read.positions.numpy())
    assert write(name, "scans/a.bin").written == 1  # it is known for our own
    with pytest.raises(InputError, match="drop --cloud-trust"):
        write("c.bin", "scans/a.bin", cloud_trust=True)


def test_cameras_merge_into_one_cloud_a_moment_and_resume(write):
    options = {"cameras": BOTH, "cloud_frame": "lidar", "cloud_merge": True}
    assert write("clouds", **options).written == 4
    assert sorted(path.name for path in Path("clouds").glob("[!.]*")) == ["a.ply", "b.ply"]
    whole, x = Path("clouds/b.ply").read_bytes(), read_points("clouds/b.ply")[:, 0]
    assert (x > 0).sum() == (x == -5.5).sum() == 32 * 24
    Path("clouds/b.ply").unlink()
    Path("out/back/a.npy").unlink()
    assert write("clouds", **options).written == 3
    assert Path("clouds/a.ply").read_bytes() == Path("clouds/b.ply").read_bytes() == whole
    assert write("clouds", **options).skipped == 4


def test_a_scans_cameras_are_merged_though_their_frames_are_listed_apart(write, monkeypatch):
    capture = open_capture("scans", image=BOTH, calib="rig.yaml", camera=BOTH)
    apart = replace(capture, entries=sorted(capture.entries, key=lambda entry: entry.name))
    monkeypatch.setattr("depthloom.pipeline.run.open_inputs", lambda *_: apart)
    write("clouds", cameras=BOTH, cloud_frame="lidar", cloud_merge=True)
    assert [len(read_points(f"clouds/{name}.ply")) for name in "ab"] == [2 * 32 * 24] * 2


def test_ranks_never_split_a_moment(write, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    for rank in "01":
        monkeypatch.setenv("RANK", rank)
        write("clouds", cameras=BOTH, cloud_frame="lidar", cloud_merge=True)
    assert [len(read_points(f"clouds/{name}.ply")) for name in "ab"] == [2 * 32 * 24] * 2


def test_one_file_for_one_moments_cameras_is_merged(write):
    write("all.pcd", "scans/a.bin", BOTH, cloud_frame="lidar")
    assert set(read_points("all.pcd")[:, 0]) == {-5.5, 4.5, 10.5}


@pytest.mark.parametrize("broken", ["front/a.png", "back/b.png"])
def test_a_cloud_that_lacks_a_camera_is_not_written(write, broken):
    Path(broken).write_bytes(b"no picture")
    with pytest.warns(UserWarning, match=f"merged cloud of {Path(broken).stem} is not written"):
        write("clouds", cameras=BOTH, cloud_frame="lidar", cloud_merge=True)
    assert {path.stem for path in Path("clouds").glob("*.ply")} == {"a", "b"} - {Path(broken).stem}


def test_the_record_names_only_the_options_that_are_set(write):
    write("clouds")
    (claim,) = json.loads(Path("clouds", RECORD).read_text())["claims"]
    assert {key: value for key, value in claim["settings"].items() if "cloud" in key} == {
        "--cloud-format": "ply",
        "--cloud-frame": "camera",
    }
    for option in ({"cloud_normals": True}, {"cloud_voxel": 0.1}):
        with pytest.raises(InputError, match="other settings"):
            write("clouds", **option)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"cloud": None, "cloud_voxel": 0.1}, "--cloud-voxel describes a cloud"),
        ({"cloud_voxel": float("nan")}, "side of a cube"),
        ({"cloud_format": "bin", "cloud_normals": True}, "no place for normals"),
        ({"cloud": "c.ply", "source": "scans/a.bin", "cloud_format": "bin"}, "contradicts"),
        ({"cloud_merge": True, "cloud_frame": "lidar"}, "no such cameras"),
        ({"cloud_merge": True, "cameras": BOTH}, "axes that they share"),
        ({"cloud": "c.ply", "cloud_merge": True, "cameras": BOTH, "cloud_frame": "lidar"}, "must name a folder"),
    ],
)
def test_options_that_cannot_be_met_are_refused_before_any_work(write, arguments, cause):
    with pytest.raises(InputError, match=cause):
        write(**{"cloud": "clouds", "predict": None} | arguments)


def test_a_depth_map_has_no_lidars_frame(process):
    np.save("m.npy", np.ones((24, 32), np.float32))
    with pytest.raises(InputError, match="camera_from_lidar"):
        process(source="m.npy", fov=60, output="o.npy", cloud="c.ply", cloud_frame="lidar")


def test_project_has_no_cloud_options():
    names = [option.name for option in typer.main.get_command(build_app()).commands["project"].params]
    assert "preview" in names and not [name for name in names if "cloud" in name]


def test_a_camera_without_a_frame_for_a_merged_cloud_is_reported(write):
    capture = open_capture("scans", image=BOTH, calib="rig.yaml", camera=BOTH).only({"front/a", "back/a", "front/b"})
    outputs = Outputs(Path("out"), cloud=Path("clouds"), cloud_frame="lidar", cloud_merge=True)
    with pytest.warns(UserWarning, match="1 of 2 merged clouds lack a camera.*one is b"):
        group_frames(outputs, capture)
