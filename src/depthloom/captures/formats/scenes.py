"""A folder for each frame, as Middlebury has it."""

import re
from collections.abc import Collection, Iterator
from functools import partial
from pathlib import Path

from depthloom.captures.formats import Capture, Query, file_entry, has_frames
from depthloom.captures.names import list_files, list_folders, only
from depthloom.io.calibration import CALIBRATION_SUFFIXES, read_calibration
from depthloom.io.depth import DEPTH_SUFFIXES, read_depth
from depthloom.io.image import IMAGE_SUFFIXES

PRIORITY = 130
_CALIBRATIONS = ("intrinsics", "k", "rig")
# Middlebury's file stems for the left view, disparity -> image, newest edition first. The right view is not read.
_MIDDLEBURY_VIEWS = {"disp0": "im0", "disp0gt": "im0", "disp1": "view1", "disp2": "im2"}


def recognises(path: Path, query: Query) -> bool:
    """Files directly in `path` count as one scene only when scoring. Otherwise each of them is a frame."""
    return (query.needs_truth or not has_frames(path)) and any(_scenes(path))


def list_capture(path: Path, query: Query) -> Capture:
    entries = []
    for folder, files in _scenes(path):
        cameras = [each for each in list_files(folder, CALIBRATION_SUFFIXES) if each.stem.lower() in _CALIBRATIONS]
        small = [each for each in list_files(folder, DEPTH_SUFFIXES) if re.fullmatch(r"[xX][0-9]+", each.stem)]
        name = path.resolve().name if folder == path else folder.relative_to(path).as_posix()
        shrunk = {int(each.stem[1:]): partial(read_depth, each, query.key, query.exif) for each in small}
        camera = partial(lambda paths: read_calibration(only(paths) or paths[0]), cameras) if cameras else None
        entries.append(file_entry(name, query, *files, calibration=camera, shrunk=shrunk, files=(*cameras, *small)))
    return Capture(
        "scene",
        entries,
        [entry.files[0].parent for entry in entries],
        dict.fromkeys(("image", "calibration"), "each scene's"),
        query,
        used={"key", "exif"},
        optional=() if query.is_calibrated else {"calibration"},
        scale="disparity" if any(entry.files[0].stem.lower().startswith("disp") for entry in entries) else None,
        is_sequence=False,
        shrinks_images=True,
    )


def _scenes(root: Path, levels: int = 2) -> Iterator[tuple[Path, tuple[Path | None, ...]]]:
    """Yields (folder, (depth, truth, image)) for each scene in `root`, or up to `levels` levels below it."""
    files = list_files(root, {*DEPTH_SUFFIXES, *IMAGE_SUFFIXES})

    def named(suffixes: Collection[str], *names: str) -> Path | None:
        return only([path for path in files if path.stem.lower() in names and path.suffix.lower() in suffixes])

    depth = named(DEPTH_SUFFIXES, "depth", "sparse_depth", "raw_depth", "lidar")
    truth, image = named(DEPTH_SUFFIXES, "truth", "gt", "gt_depth"), named(IMAGE_SUFFIXES, "image", "rgb", "color")
    for disparity, view in _MIDDLEBURY_VIEWS.items():
        if not truth and (truth := named(DEPTH_SUFFIXES, disparity)):
            image = named(IMAGE_SUFFIXES, view)
    if depth or truth:
        yield root, (depth, truth, image)
    for folder in list_folders(root) if levels else ():
        yield from _scenes(folder, levels - 1)
