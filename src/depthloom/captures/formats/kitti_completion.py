"""KITTI depth completion, with its archives unpacked together or side by side under one folder."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from depthloom.captures.inputs import Job, Split
from depthloom.captures.listing import Entry, Listing
from depthloom.captures.names import list_files
from depthloom.captures.pairing import unpaired_error
from depthloom.errors import InputError
from depthloom.io.calibration import read_calibration
from depthloom.io.depth import read_depth
from depthloom.io.image import read_image
from depthloom.io.units import PRESETS

SELECTIONS = {"selection": "val_selection_cropped", "test": "test_depth_completion_anonymous"}


def recognises(path: Path, job: Job) -> bool:
    return any(any(_near(path, pattern)) for pattern in ("velodyne_raw", "*_sync/proj_depth"))


def list_capture(path: Path, *, split: Split | None = None, unit: float | None = None) -> Listing:
    """Without a split: the selected validation frames, or else the validation drives."""
    if unit not in (None, PRESETS["kitti"]):
        raise InputError("KITTI's depth completion files are in 1/256 m; leave out --unit.")
    if split is None:
        split = next((part for part in ("selection", "test") if path.resolve().name == SELECTIONS[part]), None)
    if split is None:
        split = "selection" if any(_near(path, SELECTIONS["selection"])) else "val"
    frames = list(_selected(path, split) if split in SELECTIONS else _drives(path, split))
    if not frames:
        wanted = f"{SELECTIONS[split]}/velodyne_raw" if split in SELECTIONS else f"{split}/DRIVE/proj_depth"
        raise InputError(f"{path} has no frames in {wanted}; unpack KITTI's archives there, or choose another split.")
    folders = sorted({file.parent for frame in frames for file in (frame.image, frame.depth, frame.truth) if file})
    return Listing(f"KITTI {split}", [frame.entry() for frame in frames], folders, unit=PRESETS["kitti"])


class _Files(NamedTuple):
    name: str
    image: Path
    depth: Path
    truth: Path | None
    calibration: Path | None
    camera: str | None = None

    def entry(self) -> Entry:
        return Entry(
            self.name,
            partial(read_depth, self.depth),
            partial(read_image, self.image),
            partial(read_calibration, self.calibration, self.camera) if self.calibration else None,
            truth=partial(read_depth, self.truth) if self.truth else None,
            suffix=".png",
            path=self.depth,
        )


def _near(root: Path, pattern: str) -> Iterator[Path]:
    """Matches in `root`, or up to three folders under it."""
    for levels in range(4):
        yield from sorted(root.glob("*/" * levels + pattern))


def _selected(root: Path, split: Split) -> Iterator[_Files]:
    folder = root if root.resolve().name == SELECTIONS[split] else next(_near(root, SELECTIONS[split]), None)
    if folder is None:
        return
    kinds = ["velodyne_raw", "image", *(["groundtruth_depth"] if split == "selection" else [])]
    files = _matched({folder / kind: _by_name(folder / kind, ".png") for kind in kinds})
    intrinsics = _by_name(folder / "intrinsics", ".txt")
    for name, (depth, image, *truth) in files.items():
        yield _Files(name, image, depth, truth[0] if truth else None, intrinsics.get(name))


def _drives(root: Path, split: Split) -> Iterator[_Files]:
    scans, truths = (
        {
            (path.parents[2].name, path.name): path
            for path in _near(root, f"{split}/*_sync/proj_depth/{kind}/image_0[23]")
        }
        for kind in ("velodyne_raw", "groundtruth")
    )
    images = {(path.parents[1].name, path.parent.name): path for path in _near(root, "*_sync/image_0[23]/data")}
    # Calibration is by day, and both a day's folder and a drive's start with the date.
    calibrations = {path.parent.name[:10]: path for path in _near(root, "calib_cam_to_cam.txt")}
    for key in sorted(scans.keys() | truths.keys()):
        drive, camera = key
        for folders, archive in (
            (scans, "data_depth_velodyne"),
            (truths, "data_depth_annotated"),
            (images, "raw data"),
        ):
            if key not in folders:
                raise InputError(f"{root} lacks {camera} of {drive} from KITTI's {archive}; unpack it there.")
        pictures = _by_name(images[key], ".png")  # ten more than have depth
        files = _matched({folders[key]: _by_name(folders[key], ".png") for folders in (scans, truths)})
        if lonely := [depth for name, (depth, _) in files.items() if name not in pictures]:
            raise unpaired_error(lonely, f"in {images[key]}")
        for name, (depth, truth) in files.items():
            calibration = calibrations.get(drive[:10])
            yield _Files(f"{drive}_{name}_{camera}", pictures[name], depth, truth, calibration, camera[-1])


def _by_name(folder: Path, suffix: str) -> dict[str, Path]:
    """The selected frames carry their folder's name in their own; it is dropped."""
    paths = list_files(folder, (suffix,)) if folder.is_dir() else []
    return {re.sub("_sync_(image|velodyne_raw|groundtruth_depth)_", "_sync_", path.stem): path for path in paths}


def _matched(folders: dict[Path, dict[str, Path]]) -> dict[str, list[Path]]:
    everything = {name: path for files in folders.values() for name, path in files.items()}
    for folder, files in folders.items():
        if lonely := [path for name, path in everything.items() if name not in files]:
            raise unpaired_error(lonely, f"in {folder}")
    return {name: [files[name] for files in folders.values()] for name in everything}
