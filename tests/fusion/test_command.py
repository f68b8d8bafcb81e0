"""`depthloom fuse`, as a user runs it."""

import json
import shutil
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import box_room as room
import colmap_models
import numpy as np
import pytest
import yaml
from PIL import Image
from plyfile import PlyData
from scipy.spatial import KDTree

from depthloom import Result, open_capture
from depthloom.cli import main
from depthloom.fusion import frames, run, sizing, volume
from depthloom.geometry.projection import unproject

pytestmark = pytest.mark.skipif(find_spec("open3d") is None, reason="needs the mesh extra")


@pytest.fixture
def fuse(tmp_path, monkeypatch, capsys):
    """Returns all that it printed."""
    monkeypatch.chdir(tmp_path)

    def fuse(options="--job none", status=0, source="room", output="mesh.ply"):
        if source == "room" and not Path(source).exists():
            room.write_capture(source, room.walk(3))
        with pytest.raises(SystemExit) as stop:
            main(["fuse", source, "-o", output, *options.split()])
        printed = "".join(capsys.readouterr())
        assert stop.value.code == status, printed
        assert not list(tmp_path.glob(".depthloom*"))
        return printed

    return fuse


@pytest.fixture
def model(monkeypatch):
    """Stands in for the models. It knows the room, and `spoil` changes what it says."""

    def load(job, *_, **__):
        def predict(frame):
            model.seen.append((job, frame))
            size = frame.depth.shape if frame.image is None else frame.image.shape[:2]
            depth = room.view(frame.world_from_camera, frame.calibration.resized(size))[0]
            return model.spoil(Result(depth, 0.002 * depth, sky=np.zeros_like(depth)))

        return predict

    def model(spoil):
        model.spoil = spoil

    model.seen, model.spoil = [], lambda result: result
    monkeypatch.setattr(run, "load_predictor", load)
    return model


def vertices(path="mesh.ply"):
    data = PlyData.read(path, known_list_len={"face": {"vertex_indices": 3}})
    assert set(data["face"]["vertex_indices"].ravel()) == set(range(data["vertex"].count))
    return np.column_stack([data["vertex"][axis] for axis in "xyz"])


def assert_is_the_room(points, within=0.01):
    assert len(points) > 3000 and np.percentile(room.off_surface(points), 75) < within


def thinned(depth, share=0.05):
    return depth * (np.random.default_rng(round(depth.sum())).random(depth.shape) < share)


@pytest.mark.parametrize(
    ("sensor", "options", "job", "within"),
    [(lambda depth: depth, "", "denoise", 0.01), (thinned, "--model dcga-nano", "complete", 0.03)],
)
def test_the_real_models_make_the_room(fuse, sensor, options, job, within):
    room.write_capture("room", room.walk(3), sensor=sensor)
    assert f"job: {job}" in fuse(options)
    assert_is_the_room(vertices(), within)


def test_a_phone_is_upsampled_only_as_far_as_a_mesh_can_show(fuse, model, monkeypatch):
    monkeypatch.setattr(frames, "UPSAMPLED_SIDE", 200)
    room.write_capture("room", room.walk(2), picture=room.CAMERA.resized((240, 320)))
    fuse("")
    assert [(job, frame.image.shape) for job, frame in model.seen] == [("upsample", (150, 200, 3))] * 2
    assert_is_the_room(vertices())


def test_a_large_photograph_is_completed_smaller_with_its_points_in_place(fuse, model, monkeypatch):
    monkeypatch.setattr(frames, "MOST_PIXELS", 45 * 60)
    room.write_capture("room", room.walk(1), sensor=thinned)
    fuse("")
    ((job, frame),) = model.seen
    assert (job, frame.depth.shape, frame.image.shape) == ("complete", (45, 60), (45, 60, 3))
    pose = frame.world_from_camera
    assert np.median(room.off_surface(unproject(frame.depth, frame.calibration) @ pose[:3, :3].T + pose[:3, 3])) < 0.01


def test_a_lidar_with_two_cameras_makes_one_mesh(fuse, model):
    turns = {"left": room.pose((0, -0.6, 0)), "right": room.pose((0, 0.6, 0))}
    Path("scans").mkdir()
    sweep = [unproject(thinned(room.view(turn)[0]), room.CAMERA) @ turn[:3, :3].T for turn in turns.values()]
    np.save("scans/0.npy", np.concatenate(sweep))
    camera = {"width": 80, "height": 60, "intrinsics": room.CAMERA.intrinsics.tolist()}
    cameras = {name: camera | {"camera_from_lidar": turn.T.tolist()} for name, turn in turns.items()}
    Path("rig.yaml").write_text(yaml.safe_dump({"cameras": cameras}))
    np.savetxt("poses.txt", [turns["left"].ravel()])
    fuse("--calib rig.yaml --camera left --camera right --poses poses.txt", source="scans")
    assert [frame.world_from_camera for _, frame in model.seen] == [pytest.approx(turn) for turn in turns.values()]
    assert_is_the_room(vertices())
    assert np.ptp(vertices()[:, 0]) == pytest.approx(3.2, abs=0.1)


def test_a_colmap_model_gets_a_voxel_in_its_own_units(fuse):
    colmap_models.write_project(Path("model"), scale=1000)
    assert "voxel: 60 units" in fuse("--model dcga-nano", source="model")
    assert np.median(abs(vertices()[:, 2] / (1000 * colmap_models.WALL) - 1)) < 0.005


def test_a_world_far_from_the_origin_loses_nothing(fuse):
    offset = np.array([4_510_000.25, 5_430_000.5, 310])
    room.write_capture("far", room.walk(3), stated=lambda pose: room.pose(place=offset) @ pose)
    fuse(source="far")
    assert_is_the_room(vertices() - offset)
    fuse()
    assert vertices().dtype == np.float32


@pytest.mark.parametrize("field", ["sky", "uncertainty"])
def test_sky_and_distrusted_pixels_are_left_out(fuse, model, field):
    def spoil(result):
        upper = np.arange(60)[:, None] < 20
        wrong = replace(result, depth=np.where(upper, np.float32(1), result.depth))
        return replace(wrong, **{field: np.where(upper, np.float32(0.9), getattr(result, field))})

    model(spoil)
    fuse("")
    assert room.off_surface(vertices()).max() < 0.3
    fuse("--max-uncertainty 95%")
    assert (room.off_surface(vertices()).max() > 0.5) == (field == "uncertainty")


def test_an_error_of_many_voxels_is_distrusted_and_an_empty_mesh_is_not_written(fuse, model, monkeypatch):
    monkeypatch.setattr(sizing, "TRUSTED_VOXELS", 2)  # 10 cm, which is 4.9 % of 2 m
    model(lambda result: replace(result, uncertainty=0.049 * result.depth))
    fuse("--max-uncertainty 5%")
    whole, before = len(vertices()), Path("mesh.ply").read_bytes()
    assert "no surface came of it" in fuse("--max-uncertainty 0.01", 2)
    assert Path("mesh.ply").read_bytes() == before
    fuse("")
    assert len(vertices()) < 0.8 * whole


def test_the_voxel_and_the_reach_can_be_set(fuse):
    fuse("--job none --voxel 0.08")
    assert np.median(KDTree(vertices()).query(vertices(), [2])[0]) == pytest.approx(0.08, rel=0.02)
    assert vertices()[:, 2].max() > 2.9
    fuse("--job none --max-depth 2")
    assert vertices()[:, 2].max() < 2.3


def test_frames_without_a_pose_or_that_are_damaged_are_named(fuse):
    room.write_capture("room", stated=lambda pose: pose * np.nan if pose[1, 3] == 0.03 else pose)
    assert "1 of 6 frames have no pose, and are left out; one is 1" in fuse()
    Path("room/depth/3.npy").write_bytes(b"cut")
    printed = fuse(status=1)
    assert "error: frame 3" in printed and "of 4 frames; 1 failed" in printed
    assert_is_the_room(vertices())


def test_wrong_poses_are_refused_unless_trusted(fuse):
    room.write_capture("room", room.walk(3), stated=np.linalg.inv)
    assert "invert each one" in fuse(status=2)
    assert not Path("mesh.ply").exists()
    fuse("--job none --trust-poses")


@pytest.mark.parametrize(("stray", "named"), [([0], "0"), ([1, 4], "1, 4"), ([4, 5], "4 to 5")])
def test_frames_whose_poses_jump_are_named_and_count_as_having_none(fuse, stray, named):
    room.write_capture("room")
    meshes = []
    for shift in (np.nan, 1000):
        poses = np.array(room.walk())
        poses[stray, 0, 3] += shift
        np.savetxt("room/poses.txt", poses.reshape(-1, 16))
        printed = fuse("--job none --voxel 0.1")
        meshes.append(np.sort(vertices(), axis=0))
    assert f"in {len(stray)} of 6 frames ({named}), which are left out." in printed
    np.testing.assert_allclose(*meshes, atol=1e-5)


def test_frames_that_a_recording_has_lost_are_named(fuse, monkeypatch):
    open_recorded = run.open_recorded
    monkeypatch.setattr(run, "open_recorded", lambda *a, **k: replace(open_recorded(*a, **k), losses=["9 are lost."]))
    assert "error: 9 are lost." in fuse("--job none --voxel 0.1", 1) and len(vertices())


def test_the_capture_is_opened_once(fuse, model, monkeypatch):
    opened, open_recorded = [], run.open_recorded
    monkeypatch.setattr(run, "open_recorded", lambda *a, **k: opened.append(a) or open_recorded(*a, **k))
    room.write_capture("room", room.walk(1), picture=room.CAMERA.resized((120, 160)))
    assert "job: upsample" in fuse("") and len(opened) == 1


def test_a_trusted_pose_beyond_the_volumes_limit_is_named(fuse):
    room.write_capture("room", stated=lambda pose: room.pose(place=(1e7 * (pose[1, 3] == 0.03), 0, 0)) @ pose)
    assert "frame 1 reaches 1e+07 m" in fuse("--job none --trust-poses", 2)


def test_too_large_a_volume_is_refused_before_any_model_runs_and_the_remedy_works(fuse, model, monkeypatch):
    for module in (sizing, volume):
        monkeypatch.setattr(module, "MOST_BLOCKS", 300)
    printed = fuse("--voxel 0.02", 2)
    assert "over the limit" in printed and not model.seen
    remedy = printed.partition("Give ")[2].partition(",")[0]
    fuse(remedy)
    assert f"voxel: {remedy.split()[1]} m" in fuse("")
    monkeypatch.setattr(volume, "MOST_BLOCKS", 10)
    assert "reached its limit" in fuse("", 2)


def test_the_volume_is_estimated_along_the_whole_path(fuse, monkeypatch):
    volumes = []
    monkeypatch.setattr(
        run, "Volume", lambda *given: volumes.append((given[2], volume.Volume(*given))) or volumes[-1][1]
    )
    room.write_capture("room", [np.eye(4)] * 60)
    np.savetxt("room/poses.txt", [room.pose(place=(4 * step, 0, 0)).ravel() for step in range(60)])
    fuse("--job none --trust-poses --voxel 0.1")
    ((estimate, filled),) = volumes
    assert 0.5 < estimate / filled.blocks < 2  # the default voxel leaves room for twice the estimate


def test_only_its_own_meshes_are_replaced(fuse):
    Path("mesh.ply").write_bytes(theirs := b"ply\nformat binary_little_endian 1.0\ncomment VCGLIB generated\n")
    assert "did not write it" in fuse(status=2)
    assert Path("mesh.ply").read_bytes() == theirs
    fuse("--job none --overwrite")
    fuse()
    Path("link.ply").symlink_to("room/poses.txt")
    assert "also an input" in fuse("--job none --overwrite", 2, output="link.ply")
    assert "also an input" in fuse(status=2, output="room/depth/mesh.ply")
    assert "ends in .ply" in fuse(status=2, output="mesh.stl")
    assert "also an input" in fuse("--poses-out room/poses.txt --overwrite", 2)
    Path("notes.txt").write_text("mine")
    assert "did not write it" in fuse("--poses-out notes.txt", 2)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--voxel 0", "not a length"),
        ("--max-depth nan", "not a length"),
        ("--voxel 5", "too coarse"),
        ("--voxel 0.001", "far finer than a pixel"),
        ("--max-depth 0.1", "would leave nothing"),
        ("--job none --history", "runs no model"),
        ("--job upsample --prior room", "--prior helps to complete"),
        ("--job complete --filler dcga-lite", "--filler fills the holes for denoise"),
        ("--filler atgv-lite", "is a model for upsample"),
        ("--track --poses room/poses.txt", "leave one of them out"),
        ("--size 40x30", "--size does not apply"),
    ],
)
def test_options_that_cannot_work_are_refused(fuse, options, words):
    assert words in fuse(options, 2)


def unposed_room(poses):
    room.write_capture("room", poses)
    Path("room/poses.txt").unlink()
    return np.linalg.inv(poses[0]) @ poses


def saved_path():
    """Each frame's pose, as `--poses path.txt` gives it."""
    return [entry.world_from_camera for entry in open_capture("room", poses="path.txt").entries]


def test_a_recording_without_poses_is_tracked_in_the_first_cameras_frame(fuse):
    truth = unposed_room(poses := room.walk(5))
    assert "warning" not in fuse("--job none --poses-out path.txt")
    assert_is_the_room(vertices() @ poses[0][:3, :3].T + poses[0][:3, 3], 0.02)
    np.testing.assert_allclose(saved_path(), truth, atol=0.04)


def test_a_lost_frame_is_named_and_left_out_and_tracking_goes_on(fuse):
    truth = unposed_room(room.walk(5))
    np.save("room/depth/2.npy", np.random.default_rng(0).uniform(0.5, 4, (60, 80)).astype(np.float32))
    assert "tracking was lost in 1 of 5 frames (2)" in fuse("--job none --poses-out path.txt", 1)
    found = saved_path()
    assert found.pop(2) is None
    np.testing.assert_allclose(found, truth[[0, 1, 3, 4]], atol=0.04)


@pytest.mark.parametrize("names", ["01234", "abcde"])
def test_a_bad_first_frame_does_not_lose_the_rest_and_the_path_outlives_a_refusal(fuse, names):
    truth = unposed_room(room.walk(5))
    np.save("room/depth/0.npy", np.full((60, 80), 0.3, np.float32))
    for path in [*Path("room").glob("*/*")]:
        path.rename(path.with_stem(names[int(path.stem)]))
    assert f"lost in 1 of 5 frames ({names[0]})" in fuse("--job none --poses-out path.txt --voxel 0.001", 2)
    first, *found = saved_path()
    assert first is None
    np.testing.assert_allclose(found, np.linalg.inv(truth[1]) @ truth[1:], atol=0.04)


def test_a_change_of_exposure_or_a_black_picture_loses_no_frame(fuse):
    truth = unposed_room(room.walk(4))
    for number, gain in ((1, 0.4), (2, 0)):
        Image.fromarray(np.uint8(gain * np.array(Image.open(path := f"room/image/{number}.png")))).save(path)
    fuse("--job none --poses-out path.txt")
    np.testing.assert_allclose(saved_path(), truth, atol=0.04)


def test_track_replaces_a_captures_own_poses(fuse):
    room.write_capture("room", poses := room.walk(2), stated=np.linalg.inv)
    fuse("--job none --track --poses-out path.txt")
    np.testing.assert_allclose(saved_path()[1], np.linalg.solve(*poses), atol=0.04)


def test_a_lidars_cameras_share_one_track(fuse, model):
    pytest.importorskip("kiss_icp")
    model(lambda result: replace(result, depth=np.full_like(result.depth, 2)))
    Path("scans").mkdir()
    path, turns = room.walk(4), [room.pose((0, angle, 0)) for angle in np.arange(6)]
    for number, pose in enumerate(path):
        sweep = [unproject(room.view(pose @ turn)[0], room.CAMERA) @ turn[:3, :3].T for turn in turns]
        np.save(f"scans/{number}.npy", np.concatenate(sweep)[::7] * (3 if number == 2 else 1))
    camera = {"width": 80, "height": 60, "intrinsics": room.CAMERA.intrinsics.tolist()}
    cameras = {name: camera | {"camera_from_lidar": turns[n].T.tolist()} for name, n in (("a", 1), ("b", 2))}
    Path("rig.yaml").write_text(yaml.safe_dump({"cameras": cameras}))
    printed = fuse("--calib rig.yaml --camera a --camera b --voxel 0.1", 1, "scans")
    assert "lost in 2 of 8 frames (a/2, b/2)" in printed
    truth = [np.linalg.solve(path[0] @ turns[1], path[number] @ turns[n]) for number in (0, 1, 3) for n in (1, 2)]
    np.testing.assert_allclose([frame.world_from_camera for _, frame in model.seen], truth, atol=0.02)


@pytest.mark.parametrize("name", ["mesh.obj", "mesh.GLB"])
def test_open3d_reads_the_same_mesh_from_each_format(fuse, name):
    for output in ("mesh.ply", name, name):
        fuse("--job none --voxel 0.1", output=output)
    ply, other = (volume.load_open3d().io.read_triangle_mesh(each) for each in ("mesh.ply", name))
    assert other.get_surface_area() == pytest.approx(ply.get_surface_area(), rel=1e-3)
    distances, same = KDTree(ply.vertices).query(other.vertices)
    gamma = 2.2 if name == "mesh.GLB" else 1
    off = abs(np.asarray(ply.vertex_colors)[same] ** gamma - np.asarray(other.vertex_colors))
    assert distances.max() < 5e-4 and np.percentile(off, 99) < 0.01


def test_a_glb_far_from_the_origin_keeps_its_place_in_its_node(fuse):
    room.write_capture("far", room.walk(1), stated=lambda pose: room.pose(place=(4.5e6, 0, 0)) @ pose)
    fuse(source="far", output="mesh.glb")
    scene = json.JSONDecoder().raw_decode(Path("mesh.glb").read_bytes()[20:].decode("latin-1"))[0]
    right_wall = scene["nodes"][0]["translation"][0] + scene["accessors"][0]["max"][0]
    assert right_wall == pytest.approx(4.5e6 + room.HIGH[0], abs=0.05)


def test_a_cable_that_the_model_smooths_away_is_fused_as_measured(fuse, model):
    room.write_capture("room", [np.eye(4)], sensor=lambda depth: np.where(np.arange(80) // 2 == 10, 1, depth))
    fuse("--voxel 0.02")
    assert np.ptp(vertices()[abs(vertices()[:, 2] - 1) < 0.02, 1]) > 0.8


def test_what_a_capture_lacks_is_named(fuse):
    room.write_capture("room", room.walk(2), sensor=lambda depth: np.rint(1000 * depth).astype(np.uint16))
    assert "--unit mm" in fuse(status=2)
    Image.new("RGB", (80, 20)).save("room/image/0.png")
    shutil.copy("room/image/0.png", "room/image/1.png")
    assert "not one view" in fuse("--job none --unit mm --image room/image", 2)
    fuse("--job none --unit mm --image none")
    assert_is_the_room(vertices())
    Path("room/rig.yaml").unlink()
    assert "give --calib" in fuse("--unit mm --image none", 2)
    Path("room/poses.txt").unlink()
    assert "give --calib" in fuse("--unit mm --image none", 2)


def test_a_limit_needs_a_model_with_an_uncertainty(fuse, model):
    model(lambda result: replace(result, uncertainty=None))
    assert "gives no uncertainty" in fuse("--max-uncertainty 1%", 2)
