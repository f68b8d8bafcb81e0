"""KITTI depth completion, with its archives unpacked together or side by side under one folder."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from depthloom.captures.formats import Capture, Entry, Query, file_entry
from depthloom.captures.names import list_files
from depthloom.captures.pairing import unpaired_error
from depthloom.errors import InputError
from depthloom.io.calibration import calibration_files, read_calibration
from depthloom.io.units import PRESETS

PRIORITY = 120
_STEP = PRESETS["kitti"]
SELECTIONS = {"selection": "val_selection_cropped", "test": "test_depth_completion_anonymous"}


def is_here(path: Path) -> bool:
    return any(any(_glob_below(path, pattern)) for pattern in ("velodyne_raw", "*_sync/proj_depth"))


def recognises(path: Path, query: Query) -> bool:
    return is_here(path)


def list_capture(path: Path, query: Query) -> Capture:
    if query.unit not in (None, _STEP):
        raise InputError("KITTI's depth completion files are in 1/256 m; leave out --unit.")
    split: str | None = query.split or next((k for k, name in SELECTIONS.items() if name == path.resolve().name), None)
    split = split or ("selection" if any(_glob_below(path, SELECTIONS["selection"])) else "val")
    is_drives = split not in SELECTIONS
    if not (entries := list((_drives if is_drives else _selected)(path, split, query))):
        wanted = f"{split}/DRIVE/proj_depth" if is_drives else f"{SELECTIONS[split]}/velodyne_raw"
        raise InputError(f"{path} has no frames in {wanted}; unpack KITTI's archives there, or choose another split.")
    folders = sorted({file.parent for entry in entries for file in entry.files if file.suffix.lower() == ".png"})
    return Capture(f"KITTI {split}", entries, folders, query=query, used={"split"}, step=_STEP, is_sequence=is_drives)


def _glob_below(root: Path, pattern: str) -> Iterator[Path]:
    for levels in range(4):
        yield from sorted(root.glob("*/" * levels + pattern))


def _selected(root: Path, split: str, query: Query) -> Iterator[Entry]:
    folder = root if root.resolve().name == SELECTIONS[split] else next(_glob_below(root, SELECTIONS[split]), None)
    if folder is None:
        return
    kinds = ["velodyne_raw", "image", *(["groundtruth_depth"] if split == "selection" else [])]
    intrinsics = _by_name(folder / "intrinsics", ".txt")
    for name, (depth, image, *truth) in _files_by_frame(*(folder / kind for kind in kinds)).items():
        own = [intrinsics[name]] if name in intrinsics else []
        camera = partial(read_calibration, own[0]) if own else None
        yield file_entry(name, query, depth, truth[0] if truth else None, image, calibration=camera, files=own)


def _drives(root: Path, split: str, query: Query) -> Iterator[Entry]:
    def by_camera(pattern: str, depth: int) -> dict[tuple[str, str], Path]:
        """The matching folders, keyed by (drive, camera). The drive's folder is `depth` levels above each."""
        return {(path.parents[depth - 1].name, path.name): path for path in _glob_below(root, f"{pattern}/image_0[23]")}

    scans, truths = (by_camera(f"{split}/*_sync/proj_depth/{kind}", 3) for kind in ("velodyne_raw", "groundtruth"))
    images = {key: path / "data" for key, path in by_camera("*_sync", 1).items() if (path / "data").is_dir()}
    # KITTI has one calibration per day, and the names of day and drive folders both start with YYYY_MM_DD.
    days = {path.parent.name[:10]: path for path in _glob_below(root, "calib_cam_to_cam.txt")}
    for drive, camera in sorted(scans.keys() | truths.keys()):
        key, day = (drive, camera), days.get(drive[:10])
        shared: dict[str, Any] = {"sequence": f"{drive}_{camera}", "files": calibration_files(day) if day else ()}
        shared["calibration"] = partial(read_calibration, day, camera[-1]) if day else None
        for name, folders in {"data_depth_velodyne": scans, "data_depth_annotated": truths, "raw data": images}.items():
            if key not in folders:
                raise InputError(f"{root} lacks {camera} of {drive} from KITTI's {name}; unpack it there.")
        pictures = _by_name(images[key], ".png")  # a drive has ten more images than depth maps
        for name, (depth, truth) in _files_by_frame(scans[key], truths[key]).items():
            if name not in pictures:
                raise unpaired_error([depth], f"in {images[key]}")
            yield file_entry(f"{drive}_{name}_{camera}", query, depth, truth, pictures[name], **shared)


def _by_name(folder: Path, suffix: str) -> dict[str, Path]:
    """Files by frame name. In the val and test selections a name includes the file's kind, which is removed."""
    paths = list_files(folder, (suffix,))
    return {re.sub("_sync_(image|velodyne_raw|groundtruth_depth)_", "_sync_", path.stem): path for path in paths}


def _files_by_frame(*paths: Path) -> dict[str, list[Path]]:
    folders = {folder: _by_name(folder, ".png") for folder in paths}
    everything = {name: path for files in folders.values() for name, path in files.items()}
    for folder, files in folders.items():
        if unmatched := [path for name, path in everything.items() if name not in files]:
            raise unpaired_error(unmatched, f"in {folder}")
    return {name: [files[name] for files in folders.values()] for name in everything}
