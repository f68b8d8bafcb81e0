import shutil

import numpy as np
import pycolmap
import pytest
from colmap_models import HEIGHT, WALL, WIDTH, wall_points, write_picture, write_project
from PIL import Image

from depthloom import InputError, open_capture
from depthloom.captures.inputs import Inputs
from depthloom.captures.opening import open_inputs
from depthloom.evaluation.protocols import default_protocol
from depthloom.geometry.projection import image_coordinates, unproject

pytestmark = pytest.mark.filterwarnings("error")

CAMERAS = [
    "SIMPLE_PINHOLE 140 81 58.5",
    "PINHOLE 140 135 81 58.5",
    "SIMPLE_RADIAL 140 81 58.5 -0.2",
    "RADIAL 140 81 58.5 -0.2 0.1",
    "OPENCV 140 135 81 58.5 -0.2 0.1 0.01 -0.02",
    "FULL_OPENCV 140 135 81 58.5 -0.2 0.1 0.01 -0.02 0.03 0.1 -0.05 0.02",
    "SIMPLE_FISHEYE 140 81 58.5",
    "FISHEYE 140 135 81 58.5",
    "SIMPLE_RADIAL_FISHEYE 140 81 58.5 0.1",
    "RADIAL_FISHEYE 140 81 58.5 0.1 -0.05",
    "OPENCV_FISHEYE 140 135 81 58.5 0.1 -0.05 0.03 0.02",
]


def greys(capture):
    return {frame.name: frame.image[0, 0, 0] for frame in capture}


def counts(capture):
    return [np.count_nonzero(frame.depth) for frame in capture]


@pytest.mark.parametrize("camera", [each for each in CAMERAS if hasattr(pycolmap.CameraModelId, each.split()[0])])
def test_points_land_where_colmap_projects_them(tmp_path, camera):
    image = pycolmap.Reconstruction(str(write_project(tmp_path, camera=camera))).images[3]
    frame = list(open_capture(tmp_path))[2]
    points = image.cam_from_world() * wall_points()
    expected = image.camera.img_from_cam(points)
    np.testing.assert_allclose(image_coordinates(points, frame.calibration)[0], expected - 0.5, atol=1e-6)
    np.testing.assert_allclose(frame.depth[tuple(expected.astype(int).T[::-1])], points[:, 2], rtol=1e-6)
    np.testing.assert_allclose(frame.world_from_camera[:3], image.cam_from_world().inverse().matrix(), atol=1e-9)


def test_another_lens_is_named(tmp_path):
    write_project(tmp_path, camera="FOV 140 135 81 58.5 0.9")
    with pytest.raises(InputError, match=r"FOV.*image_undistorter"):
        list(open_capture(tmp_path))


@pytest.mark.parametrize("place", ["sparse/0", "sparse", "colmap/sparse/0", "sparse/2", "."])
def test_a_model_is_found_from_its_project_or_its_own_folder(tmp_path, place):
    folder = write_project(tmp_path / "château", place=place, binary=False)
    for path in (tmp_path / "château", folder):
        assert greys(open_capture(path)) == {"a": 10, "b": 20, "c": 30}


def test_an_undistorted_model_takes_only_its_own_images(tmp_path):
    write_project(tmp_path / "dense", place="sparse")
    write_picture(tmp_path / "images/a.png", 99)
    assert greys(open_capture(tmp_path))["a"] == greys(open_capture(tmp_path / "dense"))["a"] == 10
    shutil.rmtree(tmp_path / "dense/images")
    with pytest.raises(InputError, match="--image"):
        open_capture(tmp_path / "dense")
    assert next(iter(open_capture(tmp_path / "dense", image="none"))).depth.shape == (HEIGHT, WIDTH)


def test_several_models_are_a_choice(tmp_path):
    write_project(tmp_path)
    second = write_project(tmp_path, ["d.png", "e.png"], place="sparse/1")
    with pytest.raises(InputError, match=r"several.*sparse.0, .*sparse.1"):
        open_capture(tmp_path)
    assert list(greys(open_capture(second))) == ["d", "e"]


@pytest.mark.parametrize("options", [{"image": "images_3"}, {"size": (40, 53)}])
def test_smaller_frames_keep_the_geometry(tmp_path, monkeypatch, options):
    monkeypatch.chdir(tmp_path)
    write_project(tmp_path)
    for name in "abc":
        write_picture(tmp_path / f"images_3/{name}.JPG", 50, (53, 40))
    frame = list(open_capture(".", **options))[2]
    assert frame.image.shape[:2] == frame.depth.shape == (40, 53)
    world = unproject(frame.depth, frame.calibration) @ frame.world_from_camera[:3, :3].T
    offsets = world[:, None] + frame.world_from_camera[:3, 3] - wall_points()
    assert len(world) == 60
    assert abs(offsets).max(axis=2).min(axis=1).max() < 0.6 * WALL / 45  # half a pixel


@pytest.mark.parametrize("binary", [True, False])
def test_names_as_people_have_them(tmp_path, binary):
    write_project(tmp_path, ["left/10.PNG", "left/9.PNG", "my café 1 2.v2.png"], binary=binary)
    assert list(greys(open_capture(tmp_path)).items()) == [("left/9", 20), ("left/10", 10), ("my café 1 2.v2", 30)]


def test_names_that_differ_only_in_suffix_stay_apart(tmp_path):
    write_project(tmp_path, ["a.png", "a.bmp", "a.png.tif"])
    with pytest.warns(UserWarning, match="keep the suffix"):
        assert greys(open_capture(tmp_path)) == {"a.png-2": 10, "a.bmp": 20, "a.png": 30}


def test_names_from_another_computer(tmp_path):
    write_project(tmp_path, [r"C:\shoot\left\a.png", r"C:\shoot\right\a.png"], pictures=False)
    write_picture(tmp_path / "images/left/a.png", 1)
    write_picture(tmp_path / "images/right/a.png", 2)
    assert greys(open_capture(tmp_path)) == {"left/a": 1, "right/a": 2}


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
@pytest.mark.parametrize(("orientation", "turns"), [(3, 0), (6, 0), (6, 1)])
def test_exif_counts_only_where_the_stored_pixels_do_not_fit(tmp_path, orientation, turns, name):
    write_project(tmp_path, [name])
    pixels = np.random.default_rng(0).integers(0, 255, (HEIGHT, WIDTH, 3), np.uint8)
    exif = Image.Exif()
    exif[274] = orientation
    Image.fromarray(np.rot90(pixels, turns)).save(tmp_path / "images" / name, exif=exif)
    (frame,) = open_capture(tmp_path)
    np.testing.assert_array_equal(frame.image, pixels)
    assert frame.orientation == (1 if turns else orientation)


def test_doubtful_points_are_left_out(tmp_path):
    points = wall_points()
    points[2] *= -1
    write_project(tmp_path, points=points, errors={0: 3.5, 3: -1}, saw=lambda image, point: (image, point) != (0, 1))
    assert counts(open_capture(tmp_path)) == [57, 57, 57]


def test_two_views_keep_their_points(tmp_path):
    write_project(tmp_path, ["a.png", "b.png"])
    assert counts(open_capture(tmp_path)) == [60, 60]


@pytest.mark.parametrize("binary", [True, False])
def test_a_bad_image_fails_alone(tmp_path, binary):
    write_project(tmp_path, [f"{name}.png" for name in "abcd"], saw=lambda image, point: image > 0, binary=binary)
    (tmp_path / "images/b.png").unlink()
    write_picture(tmp_path / "images/c.png", 0, (WIDTH, 100))
    *bad, good = open_capture(tmp_path).entries
    for source, message in zip(bad, ["saw 0 of", "b.png does not exist", "cropped"], strict=True):
        with pytest.raises(InputError, match=message):
            source.load()
    assert np.count_nonzero(good.load().depth) == 60


def test_text_as_windows_saves_it(tmp_path):
    folder = write_project(tmp_path, binary=False)
    clean = [frame.depth for frame in open_capture(tmp_path)]
    for path in folder.iterdir():
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n\r\n"))
    np.testing.assert_array_equal([frame.depth for frame in open_capture(tmp_path)], clean)


@pytest.mark.parametrize("part", ["cameras", "images", "points3D"])
def test_a_cut_or_miscounted_binary_file_is_named(tmp_path, part):
    path = write_project(tmp_path) / f"{part}.bin"
    whole = path.read_bytes()
    for content in (
        b"",
        whole[:5],
        whole[:-3],
        whole + b"\0",
        b"\xff" * 6 + whole[6:],
        whole[: min(75, len(whole) - 8)],
    ):
        path.write_bytes(content)
        with pytest.raises(InputError, match=path.name):
            open_capture(tmp_path)
    path.unlink()
    with pytest.raises(InputError, match=f"lacks {path.name}"):
        open_capture(tmp_path)


def test_a_cut_list_of_points_is_refused(tmp_path):
    path = write_project(tmp_path, binary=False) / "points3D.txt"
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:30]))
    with pytest.raises(InputError, match=r"points3D\.txt lacks points"):
        open_capture(tmp_path)


def test_a_camera_with_too_few_parameters_is_refused(tmp_path):
    (write_project(tmp_path, binary=False) / "cameras.txt").write_text("1 PINHOLE 160 120 140\n")
    with pytest.raises(InputError, match="cannot be read as a COLMAP model"):
        open_capture(tmp_path)


@pytest.mark.parametrize("options", [{"unit": "mm"}, {"fov": 60}, {"poses": "poses.txt"}, {"camera": "2"}])
def test_options_that_would_contradict_the_model_are_refused(tmp_path, options):
    write_project(tmp_path)
    with pytest.raises(InputError, match=f"--{next(iter(options))}"):
        open_capture(tmp_path, **options)


def test_evaluation_holds_points_out_and_claims_no_metres(tmp_path):
    write_project(tmp_path, scale=1000)
    capture = open_inputs(Inputs(tmp_path), "score")
    assert default_protocol(capture.entries[0].load()) == "holdout"
    assert capture.unit == "the model's own units"


def test_the_summary_does_not_take_a_models_points_for_sweeps(tmp_path):
    write_project(tmp_path)
    summary = open_capture(tmp_path).summary
    assert "(COLMAP)" in summary and "deskewed" not in summary
