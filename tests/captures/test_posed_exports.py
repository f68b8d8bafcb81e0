"""Polycam's, BOP's and nerfstudio's exports of one room, from frames that differ in intrinsics, unit and pose."""

import json
import shutil
import warnings

import box_room
import colmap_models
import numpy as np
import pytest
from PIL import Image

from depthloom import InputError, open_capture
from depthloom.geometry.calibration import Calibration
from depthloom.geometry.poses import apply
from depthloom.geometry.projection import unproject
from depthloom.io.depth import write_depth

pytestmark = pytest.mark.filterwarnings("error")

POSES, SIZE, SMALL = box_room.walk(3), (24, 32), (12, 16)
CAMERAS = [Calibration(np.array([[24 + 2 * n, 0, 16 - n], [0, 25 + n, 11.2], [0, 0, 1]]), size=SIZE) for n in range(3)]
STAMPS = [999_999_900_000 + 400_000 * n for n in range(3)]
FLIP = np.diag([1.0, -1, -1, 1])


def save(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content, indent=1)) if path.suffix == ".json" else Image.fromarray(content).save(path)


def edit(path, change):
    change(content := json.loads(path.read_text()))
    save(path, content)


def shoot(number, depth, image, size=SIZE, step=0.001, dtype=np.uint16):
    steps = box_room.view(POSES[number], CAMERAS[number].resized(size), ball=False)[0] / step
    write_depth(depth, (steps.round() if dtype == np.uint16 else steps).astype(dtype))
    save(image, box_room.view(POSES[number], CAMERAS[number], ball=False)[1])


def polycam(root):
    for number, stamp in enumerate(STAMPS):
        folder = root / "keyframes"
        shoot(number, folder / f"depth/{stamp}.png", folder / f"corrected_images/{stamp}.jpg", SMALL)
        save(folder / f"images/{stamp}.jpg", np.zeros((*SIZE, 3), np.uint8))
        save(folder / f"confidence/{stamp}.png", np.repeat(np.uint8([0, 127, 255, 255]), 48).reshape(SMALL))
        (fx, _, cx), (_, fy, cy), _ = CAMERAS[number].intrinsics
        camera = {"fx": fx, "fy": fy, "cx": cx, "cy": cy, "width": 32, "height": 24, "blur_score": 90}
        camera |= {f"t_{i}{j}": value for (i, j), value in np.ndenumerate((POSES[number] @ FLIP)[:3])}
        save(folder / f"corrected_cameras/{stamp}.json", camera)
        save(folder / f"cameras/{stamp}.json", camera | {"t_03": 9})
    return root


def bop(root, sensor="", images="rgb", suffix=".png", dtype=np.uint16):
    cameras = {}
    for number, scale in enumerate((0.1, 1.0, 0.25)):
        depth, image = root / f"depth{sensor}/{number:06}{suffix}", root / f"{images}{sensor}/{number:06}.png"
        shoot(number, depth, image, step=scale / 1000, dtype=dtype)
        w2c = np.linalg.inv(POSES[number])
        cameras[number] = {"cam_K": CAMERAS[number].intrinsics.ravel().tolist(), "depth_scale": scale, "elev": 45}
        cameras[number] |= {"cam_R_w2c": w2c[:3, :3].ravel().tolist(), "cam_t_w2c": (1000 * w2c[:3, 3]).tolist()}
    save(root / f"scene_camera{sensor}.json", cameras)
    return root


def nerfstudio(root, suffix=".png", step=0.001, dtype=np.uint16, **shared):
    frames = []
    for number in (2, 0, 1):
        depth, image = f"./depth/frame_{number}{suffix}", f"images/frame_{number}.png"
        shoot(number, root / depth, root / image, SMALL, step, dtype)
        (fx, _, cx), (_, fy, cy), _ = CAMERAS[number].intrinsics
        pose = POSES[number] @ FLIP
        pose[:3, 3] *= shared.get("applied_scale", 1)
        frame = {"file_path": image, "depth_file_path": depth, "transform_matrix": pose.tolist()}
        frames.append(frame | {"fl_x": fx, "fl_y": fy, "cx": cx + 0.5, "cy": cy + 0.5})
    save(root / "transforms.json", {"w": 32, "h": 24, "fl_x": 99, "camera_model": "OPENCV", "frames": frames} | shared)
    return root


def assert_in_the_room(frames, count=3):
    frames = list(frames)
    assert len(frames) == count
    for frame in frames:
        points = unproject(frame.depth, frame.calibration.resized(frame.depth.shape))
        assert box_room.off_walls(apply(frame.world_from_camera, points)).max() < 0.001
        assert frame.image.any()


FORMATS = pytest.mark.parametrize("make", [polycam, bop, nerfstudio])


@FORMATS
def test_every_frame_lands_on_the_walls(tmp_path, make):
    capture = open_capture(make(tmp_path))
    assert capture.layout.lower() == make.__name__
    assert_in_the_room(capture)
    np.testing.assert_allclose([entry.world_from_camera for entry in capture.entries], POSES, atol=1e-9)


@FORMATS
def test_files_as_windows_saves_them(tmp_path, make):
    for path in sorted(make(tmp_path).rglob("*"), reverse=True):
        if path.suffix == ".json":
            path.write_text(path.read_text().replace("/", "\\\\"), encoding="utf-8-sig", newline="\r\n")
        path.rename(path.with_name(path.name.upper()))
    assert_in_the_room(open_capture(tmp_path))


@FORMATS
def test_options_replace_what_the_export_has(tmp_path, make):
    root = make(tmp_path / "capture")
    first = next(iter(open_capture(root, min_confidence=0) if make is polycam else open_capture(root)))
    np.savetxt(tmp_path / "poses.txt", [np.eye(4).ravel()] * 3)
    np.savetxt(tmp_path / "K.txt", [[50, 0, 15.5], [0, 50, 11.5], [0, 0, 1]])
    save(tmp_path / "mask.png", mask := np.tri(*first.depth.shape, dtype=np.uint8))
    for entry in open_capture(root).entries:
        save(tmp_path / f"white/{entry.name}.png", np.full((*SIZE, 3), 255, np.uint8))
    paths = {"poses": "poses.txt", "calib": "K.txt", "confidence": "mask.png", "image": "white"}
    frame, *_ = open_capture(root, unit=0.002, **{option: tmp_path / name for option, name in paths.items()})
    np.testing.assert_allclose(frame.depth, first.depth / first.unit * 0.002 * mask, rtol=1e-6)
    np.testing.assert_array_equal(frame.world_from_camera, np.eye(4))
    assert frame.calibration.intrinsics[0, 0] == 50 and frame.image.min() == 255
    with pytest.raises(InputError, match="--camera does not apply"):
        open_capture(root, camera="left")


@FORMATS
def test_a_damaged_depth_map_fails_alone(tmp_path, make):
    open_capture(make(tmp_path)).entries[0].path.write_bytes(b"\x89PNG")
    first, *others = open_capture(tmp_path).entries
    assert_in_the_room((entry.load() for entry in others), 2)
    with pytest.raises(InputError, match=first.name):
        first.load()


@pytest.mark.parametrize(("make", "name"), [(bop, "scene_camera.json"), (nerfstudio, "transforms.json")])
def test_an_unreadable_list_is_not_left_to_the_generic_layout(tmp_path, make, name):
    text = (make(tmp_path) / name).read_text()
    for content, cause in ((text[:-9].encode(), "not valid JSON"), (text.encode("utf-16"), "not UTF-8")):
        (tmp_path / name).write_bytes(content)
        with pytest.raises(InputError, match=f"{name}.*{cause}"):
            open_capture(tmp_path)


def test_polycam_stamps_levels_and_extra_files(tmp_path):
    folder = polycam(tmp_path) / "keyframes"
    shutil.copy(folder / f"depth/{STAMPS[0]}.png", folder / f"depth/{STAMPS[0]}.Clean.png")
    assert [entry.nanoseconds for entry in open_capture(folder).entries] == [1000 * stamp for stamp in STAMPS]
    assert [next(iter(open_capture(folder, min_confidence=n))).depth.any(1).sum() for n in (0, None, 2)] == [12, 9, 6]
    (folder / f"corrected_images/{STAMPS[0]}.jpg").rename(folder / f"corrected_images/{STAMPS[0]}_crop.jpg")
    with pytest.raises(InputError, match="does not exist"):
        list(open_capture(folder))


def test_polycam_never_mixes_raw_and_corrected_poses(tmp_path):
    folder = polycam(tmp_path) / "keyframes/corrected_cameras"
    raw = next(iter(open_capture(tmp_path, rectified=False)))
    assert raw.world_from_camera[0, 3] == 9 and not raw.image.any()
    (folder / f"{STAMPS[0]}.json").unlink()
    with pytest.warns(UserWarning, match="1 of 3 frames have no usable pose|is not used"):
        first, *others = open_capture(tmp_path)
    assert first.world_from_camera is None and "does not exist" in str(first.calibration_error)
    assert_in_the_room(others, 2)
    shutil.rmtree(folder)
    assert "poses: cameras/" in open_capture(tmp_path).summary
    with pytest.raises(InputError, match="no keyframes in corrected_cameras"):
        open_capture(tmp_path, rectified=True)


def test_bop_sensors(tmp_path):
    assert_in_the_room(open_capture(bop(tmp_path, "_xyz", "gray", ".tif", np.float32)))
    bop(tmp_path, "_realsense")
    assert_in_the_room(open_capture(tmp_path, camera=["XYZ", "realsense"]), 6)
    for camera in (None, "photoneo"):
        with pytest.raises(InputError, match="depth from realsense, xyz; give --camera"):
            open_capture(tmp_path, camera=camera)


def test_bop_guesses_no_unit_and_no_pose(tmp_path):
    def damage(cameras):
        del cameras["0"]["depth_scale"], cameras["0"]["cam_R_w2c"], cameras["0"]["cam_t_w2c"], cameras["1"]["cam_t_w2c"]

    edit(bop(tmp_path) / "scene_camera.json", damage)
    with pytest.warns(UserWarning, match="1 of 3 frames have no usable pose.*000001.*cam_t_w2c is missing"):
        first, second, third = open_capture(tmp_path).entries
        assert len(list(open_capture(tmp_path, unit="mm"))) == 3
    with pytest.raises(InputError, match=r"depth_scale is missing.*--unit"):
        first.load()
    assert second.load().world_from_camera is None
    assert_in_the_room([third.load()], 1)


def test_nerfstudio_units(tmp_path):
    assert_in_the_room(open_capture(nerfstudio(tmp_path, step=2e-4, integer_depth_scale=2e-4, applied_scale=0.3)))
    assert_in_the_room(open_capture(nerfstudio(tmp_path, ".npy", 1, np.float32, depth_unit_scale_factor=1)))
    assert_in_the_room(open_capture(nerfstudio(tmp_path, ".npy", dtype=np.float32) / "transforms.json", unit="mm"))
    with pytest.raises(InputError, match="metres or millimetres"):
        list(open_capture(tmp_path))


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"k1": 0.1, "p2": 0.01, "k3": 0.02}, ("plumb_bob", (0.1, 0, 0, 0.01, 0.02))),
        ({"distortion_params": [0.1, 0.2, 0.3, 0, 0.01, 0.02]}, ("plumb_bob", (0.1, 0.2, 0.01, 0.02, 0.3))),
        ({"camera_model": "OPENCV_FISHEYE", "k1": 0.1, "k4": 0.01}, ("equidistant", (0.1, 0, 0, 0.01))),
        ({"camera_model": "VR180_L"}, "VR180_L"),
        ({"k4": 0.1}, "k4 has no place"),
        ({"w": None}, "w is not a finite number"),
    ],
)
def test_nerfstudio_lenses(tmp_path, keys, expected):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        frame, *_ = open_capture(nerfstudio(tmp_path, **keys))
    if isinstance(expected, str):
        assert frame.calibration is None and expected in str(frame.calibration_error)
    else:
        assert (frame.calibration.lens.model, frame.calibration.lens.coefficients) == expected


@pytest.mark.parametrize("name", ["mask.png", "mask.jpeg"])
def test_nerfstudio_masks_have_the_images_size(tmp_path, name):
    save(tmp_path / name, np.repeat(np.uint8([0, 255]), 384).reshape(SIZE))
    edit(nerfstudio(tmp_path) / "transforms.json", lambda meta: meta["frames"][1].update(mask_path=name))
    assert [np.count_nonzero(frame.depth) for frame in open_capture(tmp_path)] == [96, 192, 192]


def test_nerfstudio_frames_without_depth_or_with_the_same(tmp_path):
    source = nerfstudio(tmp_path) / "transforms.json"
    edit(source, lambda meta: meta["frames"][0].pop("depth_file_path"))
    with pytest.warns(UserWarning, match="1 of 3 frames have no depth_file_path"):
        assert_in_the_room(open_capture(source), 2)
    edit(source, lambda meta: meta.update(frames=meta["frames"][1:] * 2))
    with pytest.raises(InputError, match="two frames with the depth frame_0"):
        open_capture(source)
    edit(source, lambda meta: [frame.pop("depth_file_path") for frame in meta["frames"]])
    with pytest.raises(InputError, match=r"no frame in .* has a depth_file_path"):
        open_capture(source)
    assert open_capture(tmp_path).layout == "plain"


def test_a_folder_whose_list_names_maps_made_from_its_depth_is_read_as_before(tmp_path):
    nerfstudio(tmp_path)
    listing = tmp_path / "transforms.json"
    listing.write_text(listing.read_text().replace("depth/", "dense/"))
    assert open_capture(tmp_path).layout == "plain"


def test_a_colmap_project_stays_one(tmp_path):
    colmap_models.write_project(tmp_path, binary=False)
    for frame in ({}, {"depth_file_path": "depths/a.png"}):
        save(tmp_path / "transforms.json", {"frames": [{"file_path": "images/a.png"} | frame]})
        assert open_capture(tmp_path).layout == "COLMAP"
