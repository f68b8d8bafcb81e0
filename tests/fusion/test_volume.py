"""The volume, against a room that is known exactly."""

import sys
from dataclasses import replace
from importlib.util import find_spec

import box_room as room
import cv2
import numpy as np
import pytest

from depthloom.errors import InputError
from depthloom.fusion.thin import thin_pixels
from depthloom.fusion.volume import Volume, load_open3d
from depthloom.geometry.lens import Lens

needs_open3d = pytest.mark.skipif(find_spec("open3d") is None, reason="needs the mesh extra")
VOXEL = 0.05


def fused(poses, camera=room.CAMERA):
    volume = Volume(VOXEL, np.array([0.31, 0.02, -0.4]), 100)
    for pose in poses:
        volume.add(*room.view(pose, camera), camera, pose)
    return volume


@needs_open3d
@pytest.mark.parametrize(
    "camera",
    [
        room.CAMERA,
        replace(room.CAMERA, lens=Lens("plumb_bob", (-0.2, 0.05, 0.01, -0.01))),
        replace(room.CAMERA, lens=Lens("equidistant", (0.05, 0, 0, 0))),
        replace(room.CAMERA, intrinsics=np.array([[60, 12, 41.0], [0, 62, 28.5], [0, 0, 1]])),
    ],
    ids=["ideal", "barrel", "fisheye", "skewed"],
)
def test_the_mesh_lies_on_the_surface_in_its_colours(camera):
    mesh = fused(room.walk(), camera.resized((120, 160))).mesh()  # pixels of half a voxel, since they are never blended
    assert np.percentile(room.off_surface(mesh.vertices), 80) < VOXEL / 5
    assert np.percentile(abs(mesh.colours - room.colour(mesh.vertices)), 80) < 6
    assert np.ptp(mesh.vertices, axis=0)[:2] == pytest.approx((room.HIGH - room.LOW)[:2], abs=2 * VOXEL)


@needs_open3d
def test_a_slanted_wall_is_not_moved_by_half_a_pixel():
    mesh = fused([room.pose((0, 0.5, 0))]).mesh()
    x, y, z = mesh.vertices.T
    on_wall = (abs(x - room.HIGH[0]) < 0.1) & (abs(y) < 0.6) & (z < 2.7)
    assert on_wall.sum() > 300 and abs(x[on_wall].mean() - room.HIGH[0]) < 0.003


@needs_open3d
def test_triangles_face_the_camera_and_the_rim_keeps_its_colour():
    volume = Volume(0.02, np.zeros(3), 100)
    for _ in range(50):
        volume.add(np.full((60, 80), 1.01), np.full((60, 80, 3), (200, 31, 7), np.uint8), room.CAMERA, np.eye(4))
    mesh = volume.mesh()
    a, b, c = mesh.vertices[mesh.triangles].swapaxes(0, 1)
    assert (np.cross(b - a, c - a)[:, 2] < 0).all()
    assert (mesh.colours == (200, 31, 7)).all()


@needs_open3d
def test_pixels_much_larger_than_voxels_leave_no_holes():
    camera, volume = room.CAMERA.resized((15, 20)), Volume(0.02, np.zeros(3), 100)
    volume.add(np.full((15, 20), 1.51), None, camera, np.eye(4))
    assert len(volume.mesh().vertices) == pytest.approx(15 * 20 * 1.51**2 / (15 * 15.5) / 0.02**2, rel=0.05)


@needs_open3d
def test_the_same_views_again_take_no_more_blocks():
    assert fused(3 * room.walk(3)).blocks == fused(room.walk(3)).blocks


@needs_open3d
def test_what_has_moved_away_leaves_no_ghost():
    volume = fused(room.walk(1))
    assert (room.off_ball(volume.mesh().vertices) < VOXEL).sum() > 100
    for pose in room.walk(4):
        volume.add(*room.view(pose, ball=False), room.CAMERA, pose)
    assert room.off_walls(volume.mesh().vertices).max() < 2 * VOXEL


@needs_open3d
@pytest.mark.parametrize("column", range(40, 46))
def test_a_cable_thinner_than_a_voxel_is_kept_wherever_it_falls_and_outlasts_frames_that_miss_it(column, monkeypatch):
    monkeypatch.setattr("depthloom.fusion.volume._FEWEST_VERTICES", 200)  # so that it is as small as a speck
    volume, wall = Volume(0.06, np.zeros(3), 100), np.full((60, 80), 2.5)
    cable = wall.copy()
    cable[15:45, column] = 1.01
    for depth in (cable, wall, wall, wall):
        volume.add(depth, None, room.CAMERA, np.eye(4))
    kept = (vertices := volume.mesh().vertices)[vertices[:, 2] < 1.5]
    assert 0 < len(kept) < 200 and np.ptp(kept[:, 1]) > 0.4


@needs_open3d
@pytest.mark.parametrize(("sightings", "back", "stays"), [(1, 0, False), (2, 0, False), (2, 1, True), (1, 1, False)])
def test_a_thin_thing_goes_once_it_is_often_missed_from_where_it_could_be_seen(sightings, back, stays):
    volume, wall = Volume(0.06, np.zeros(3), 100), np.full((60, 80), 2.5)
    for _ in range(sightings):
        volume.add(np.where(np.arange(80) == 41, 1.01, wall), None, room.CAMERA, np.eye(4))
    for _ in range(15):
        volume.add(wall + back, None, room.CAMERA, room.pose(place=(0, 0, -back)))
    _, y, z = volume.mesh().vertices.T
    assert ((z < 1.5) & (abs(y) < 0.2)).any() == stays


@pytest.mark.parametrize("blur", [0.1, 1, 3])
def test_noise_is_not_taken_for_thin_things(blur):
    noise = cv2.GaussianBlur(np.random.default_rng(0).normal(size=(240, 320)), (0, 0), blur)
    depth = np.float32(2 + 0.04 * noise / noise.std())
    depth[:, 100:103] = 1.4
    thin = thin_pixels(depth)
    assert thin[:, 100:103].mean() > 0.95 and thin[:, 110:].mean() < 0.01


@needs_open3d
def test_nothing_and_specks_make_no_mesh():
    volume, depth = Volume(VOXEL, np.zeros(3), 0), np.zeros((60, 80))
    volume.add(depth, None, room.CAMERA, np.eye(4))
    assert not len(volume.mesh().triangles)
    depth[20:27, 20:27] = 2.01
    volume.add(depth, None, room.CAMERA, np.eye(4))
    assert volume.blocks and not len(volume.mesh().triangles)


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("ImportError('libEGL.so.1: cannot open shared object file')", "libEGL.so.1.*apt-get install libegl1"),
        ("OSError('libGL.so.1: cannot open shared object file')", "system library libGL.so.1"),
        ("ImportError('undefined symbol: x')", "does not load .undefined symbol"),
        ("ModuleNotFoundError(name='open3d')", "'mesh' extra"),
    ],
)
def test_an_open3d_that_does_not_load_says_why(fault, words, tmp_path, monkeypatch):
    (tmp_path / "open3d.py").write_text(f"raise {fault}")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "open3d", raising=False)
    with pytest.raises(InputError, match=words):
        load_open3d()
