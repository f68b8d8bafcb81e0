"""A folder for each frame, as Middlebury has it."""

import re
from collections.abc import Collection, Iterator
from functools import partial
from pathlib import Path

from depthloom.captures.files import has_frames, read_measured
from depthloom.captures.inputs import Job
from depthloom.captures.listing import Entry, Listing
from depthloom.captures.names import list_files, list_folders, only
from depthloom.geometry import Calibration
from depthloom.io.calibration import CALIBRATION_SUFFIXES, read_calibration
from depthloom.io.depth import DEPTH_SUFFIXES, read_depth
from depthloom.io.image import IMAGE_SUFFIXES, Exif, read_image

_FILES = {
    "depth": (DEPTH_SUFFIXES, ("depth", "sparse_depth", "raw_depth", "lidar")),
    "truth": (DEPTH_SUFFIXES, ("truth", "gt", "gt_depth")),
    "image": (IMAGE_SUFFIXES, ("image", "rgb", "color")),
}
_CALIBRATIONS = ("intrinsics", "k", "rig")
# The left view's disparity and image in Middlebury's scenes, newest first. The right view lies beside them.
_MIDDLEBURY_VIEWS = {"disp0": "im0", "disp0gt": "im0", "disp1": "view1", "disp2": "im2"}


def recognises(path: Path, job: Job) -> bool:
    """Depth that lies in `path` itself is a scene only to score: otherwise each file there is a frame, by its name."""
    return (job == "score" or not has_frames(path)) and any(_scenes(path))


def list_capture(path: Path, *, job: Job, key: str | None = None, exif: Exif = "auto") -> Listing:
    entries, paths, scale = [], [], None
    for folder, files in _scenes(path):
        depth, truth, image = (files[kind] for kind in _FILES)
        cameras = [each for each in list_files(folder, CALIBRATION_SUFFIXES) if each.stem.lower() in _CALIBRATIONS]
        small = [each for each in list_files(folder, DEPTH_SUFFIXES) if re.fullmatch(r"[xX][0-9]+", each.stem)]
        leader = depth or truth
        assert leader is not None
        scale = "disparity" if leader.stem.lower().startswith("disp") else scale
        paths += [folder]
        entry = Entry(
            path.resolve().name if folder == path else folder.relative_to(path).as_posix(),
            partial(read_measured, depth, key, exif=exif) if depth else None,
            partial(read_image, image, exif=exif) if image else None,
            partial(_only_calibration, cameras) if cameras else None,
            truth=partial(read_depth, truth, key, exif) if truth else None,
            shrunk={int(each.stem[1:]): partial(read_depth, each, key, exif) for each in small},
            suffix=leader.suffix.lower(),
            path=leader,
        )
        entries.append(entry)
    origins = dict.fromkeys(("image", "calibration"), "each scene's")
    return Listing("scene", entries, paths, origins, scale=scale, shrinks_images=True, calibration_is_spare=True)


def _only_calibration(files: list[Path]) -> Calibration:
    return read_calibration(only(files) or files[0])


def _scenes(root: Path, levels: int = 2) -> Iterator[tuple[Path, dict[str, Path | None]]]:
    """`root` is one scene, or has scenes up to `levels` folders under it."""
    files = list_files(root, {*DEPTH_SUFFIXES, *IMAGE_SUFFIXES})

    def named(suffixes: Collection[str], names: Collection[str]) -> Path | None:
        return only([path for path in files if path.stem.lower() in names and path.suffix.lower() in suffixes])

    found = {kind: named(*wanted) for kind, wanted in _FILES.items()}
    for disparity, view in _MIDDLEBURY_VIEWS.items():
        if not found["truth"] and (truth := named(DEPTH_SUFFIXES, (disparity,))):
            found |= {"truth": truth, "image": named(IMAGE_SUFFIXES, (view,))}
    if found["depth"] or found["truth"]:
        yield root, found
    for folder in list_folders(root) if levels else ():
        yield from _scenes(folder, levels - 1)
