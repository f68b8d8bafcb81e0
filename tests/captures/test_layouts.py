import shutil
from dataclasses import replace

import h5py
import numpy as np
import pytest
import trees
from PIL import Image

from depthloom import InputError
from depthloom.captures.capture import METRES, UNKNOWN_STEPS
from depthloom.captures.inputs import Inputs
from depthloom.captures.opening import has_splits
from depthloom.evaluation.benchmark import open_dataset


@pytest.mark.parametrize("side_by_side", [False, True])
def test_kitti_splits(tmp_path, side_by_side):
    data = Inputs(trees.kitti(tmp_path, side_by_side=side_by_side))
    assert has_splits(tmp_path)
    assert open_dataset(data).layout == "KITTI selection"
    image, truth = trees.scene(5)
    for split, count in {"train": 4, "val": 4, "selection": 2, "test": 2}.items():
        dataset = open_dataset(replace(data, split=split))
        frame = dataset.entries[0].load()
        assert len(dataset.entries) == count
        assert (frame.truth is None) == (split == "test")
        assert frame.lines.max() == 64
        np.testing.assert_array_equal(frame.image, image)
        np.testing.assert_allclose(frame.depth, trees.sparse(truth, 5), atol=1 / 512)


def test_a_kitti_selection_opens_by_its_own_folder(tmp_path):
    folder = trees.kitti(tmp_path) / "depth_selection/val_selection_cropped"
    assert len(open_dataset(Inputs(folder)).entries) == 2


@pytest.mark.parametrize(
    ("lost", "split", "cause"),
    [
        ("2011_09_26/*0001_sync/image_03", "train", "lacks image_03 of 2011_09_26_drive_0001_sync from KITTI's raw"),
        ("2011_09_26/*0001_sync/image_02/data/*5.png", "train", "0000000005.png has no partner"),
        ("val/*/proj_depth/groundtruth/image_02/*6.png", "val", "0000000006.png has no partner"),
        ("*/val_selection_cropped/image/*5_image_02.png", "selection", "has no partner in .*image"),
        ("train", "train", "no frames in train"),
    ],
)
def test_an_incomplete_kitti_says_what_is_missing(tmp_path, lost, split, cause):
    (path,) = trees.kitti(tmp_path).glob(lost)
    shutil.rmtree(path) if path.is_dir() else path.unlink()
    with pytest.raises(InputError, match=cause):
        open_dataset(Inputs(tmp_path, split=split))


def test_subsets_are_seeded(tmp_path):
    dataset = open_dataset(Inputs(trees.plain(tmp_path, frames=9)))
    first, again, other = ([s.name for s in dataset.random_subset(4, seed).entries] for seed in (1, 1, 2))
    assert first == again != other and len(set(first)) == 4
    assert [source.name for source in dataset.every_kth(3).entries] == ["0", "3", "6"]


def test_nyu_is_halved_and_cropped(tmp_path):
    data = Inputs(trees.nyu(tmp_path))
    assert [source.name for source in open_dataset(replace(data, split="train")).entries] == [
        "bedroom_0001/00001",
        "study_0008/00001",
    ]
    (source,) = open_dataset(data).entries
    frame, whole = source.load(), open_dataset(data, cropped=False).entries[0].load()
    assert frame.image.shape == (228, 304, 3)
    np.testing.assert_array_equal(whole.image, trees.scene(2, (480, 640))[0])
    assert frame.truth[0, 0] == pytest.approx(whole.truth[12:14, 16:18].mean(), rel=1e-5)


def test_eight_bit_nyu_has_no_scale_for_a_unit_to_change(tmp_path):
    for name in ("0.jpg", "0.png"):
        Image.new("L", (640, 480), 51).save(tmp_path / name)
    assert open_dataset(Inputs(tmp_path)).entries[0].load().truth == pytest.approx(1, rel=0.02)
    with pytest.raises(InputError, match="--unit does not apply"):
        open_dataset(Inputs(tmp_path, unit=0.001))


def test_another_hdf5_file_is_not_taken_for_nyu(tmp_path):
    with h5py.File(tmp_path / "frame.h5", "w") as file:
        file["rgb"], file["depth"] = np.zeros((3, 480, 640), np.uint8), np.ones((480, 640), np.uint16)
    with pytest.raises(InputError, match="not an NYU frame"):
        open_dataset(Inputs(tmp_path)).entries[0].load()


def test_middlebury_scenes(tmp_path):
    trees.middlebury(tmp_path)
    (tmp_path / "other/truth.png").rename(tmp_path / "other/disp1.png")
    (tmp_path / "other/color.png").rename(tmp_path / "other/view1.png")
    for source in open_dataset(Inputs(tmp_path)).entries:
        frame = source.load()
        assert (frame.truth.shape, frame.image.shape, frame.shrunk[4].shape) == ((48, 64), (48, 64, 3), (12, 16))


@pytest.mark.parametrize(("left", "right"), [(0, 1), (2, 6)])
def test_middlebury_gives_the_left_of_its_views(tmp_path, left, right):
    for view in {0, left, right}:
        trees.save(tmp_path / f"im{view}.png", np.full((4, 4, 3), view, np.uint8))
    for view in (left, right):
        trees.save(tmp_path / f"disp{view}.png", np.full((4, 4), 10 + view, np.uint8))
    frame = open_dataset(Inputs(tmp_path)).entries[0].load()
    assert (frame.image.max(), frame.truth.max()) == (left, 10 + left)


def test_a_plain_folder_as_people_name_it(tmp_path):
    root = trees.plain(tmp_path / "données [1]")
    (root / "image/1.png").rename(root / "image/RGB_001.PNG")
    (root / "depth/.DS_Store").touch()
    (root / "depth/timestamps.txt").write_text("0.1\n")
    (root / "truth").rename(root / "Truth")
    in_steps, in_metres = (open_dataset(Inputs(root, unit=step)) for step in (None, 0.001))
    assert (in_steps.unit, in_metres.unit) == (UNKNOWN_STEPS, METRES)
    image, truth = trees.scene(1)
    np.testing.assert_array_equal(in_steps.entries[1].load().image, image)
    np.testing.assert_allclose(in_steps.entries[1].load().truth, 1000 * truth, atol=0.51)
    np.testing.assert_allclose(in_metres.entries[1].load().truth, truth, atol=0.00051)


@pytest.mark.parametrize(
    ("lost", "cause"),
    [
        ("image/1.png", r"depth.1.png has no partner in .*image"),
        ("truth/2.png", r"depth.2.png has no partner in .*truth"),
        ("depth/0.png", r"truth.0.png has no partner in .*depth"),
        ("depth/*", "has no depth files"),
    ],
)
def test_unpaired_files_are_named(tmp_path, lost, cause):
    for path in trees.plain(tmp_path).glob(lost):
        path.unlink()
    with pytest.raises(InputError, match=cause):
        open_dataset(Inputs(tmp_path))


def test_an_empty_folder_is_refused(tmp_path):
    with pytest.raises(InputError, match="no frames in a known layout"):
        open_dataset(Inputs(tmp_path))


def test_units_are_never_mixed_silently(tmp_path):
    trees.plain(tmp_path, frames=1, truth=False)
    trees.save(tmp_path / "truth/0.npy", trees.scene(0)[1])
    for step, cause in ((None, "give --unit"), (1 / 256, "0.256 times")):
        with pytest.raises(InputError, match=cause):
            open_dataset(Inputs(tmp_path, unit=step)).entries[0].load()
    assert open_dataset(Inputs(tmp_path, unit=0.001)).entries[0].load().depth.max() < 10


def test_a_unit_converts_floats_where_there_are_no_integers(tmp_path):
    truth = trees.scene(0)[1]
    trees.save(tmp_path / "maps/depth/0.npy", 1000 * truth)
    np.testing.assert_allclose(
        open_dataset(Inputs(tmp_path / "maps", unit=0.001)).entries[0].load().depth, truth, rtol=1e-6
    )
    scans = trees.scans(tmp_path / "scans")
    doubled = open_dataset(Inputs(scans, unit=2)).entries[0].load().depth
    assert np.median(doubled[:, 30:34][doubled[:, 30:34] > 0]) == pytest.approx(20, rel=0.02)
    with pytest.raises(InputError, match="leave out --unit"):
        open_dataset(Inputs(scans, unit=1 / 256)).entries[0].load()


def test_scans_are_projected_with_their_lines(tmp_path):
    frame = open_dataset(Inputs(trees.scans(tmp_path))).entries[0].load()
    middle = frame.depth[:, 30:34] > 0
    assert np.all(np.diff(frame.lines[:, 30:34][middle]) >= 0)
    assert set(frame.lines[frame.depth > 0]) == set(range(16))
    np.testing.assert_allclose(frame.depth[:, 30:34][middle], 10, rtol=0.01)
    shutil.rmtree(tmp_path / "calib")
    with pytest.raises(InputError, match="--calib"):
        open_dataset(Inputs(tmp_path)).entries[0].load()


def test_kittis_left_images_do_not_serve_another_camera(tmp_path):
    (trees.plain(tmp_path) / "image").rename(tmp_path / "image_2")
    assert len(open_dataset(Inputs(tmp_path, camera=["2"])).entries) == 3
    with pytest.raises(InputError, match="camera 3"):
        open_dataset(Inputs(tmp_path, camera=["3"]))
