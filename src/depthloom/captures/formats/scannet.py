"""A ScanNet scene as its exporter writes it: color/, depth/, pose/ and intrinsic/.

The pictures are larger than the depth, and show nearly the same view.
"""

from dataclasses import replace
from pathlib import Path

from depthloom.captures import additions
from depthloom.captures.files import file_entries, measured_files
from depthloom.captures.inputs import Job
from depthloom.captures.listing import Listing
from depthloom.io.units import PRESETS

# The exporter's, then that of the ready-made `scannet_frames_25k`.
_INTRINSICS = ("intrinsic/intrinsic_depth.txt", "intrinsics_depth.txt")


def recognises(path: Path, job: Job) -> bool:
    has_intrinsics = any((path / name).is_file() for name in _INTRINSICS)
    return has_intrinsics and (path / "depth").is_dir() and not (path / "truth").is_dir()


def list_capture(path: Path, *, calibrated: bool) -> Listing:
    entries = file_entries(measured_files(path / "depth"))
    listing = Listing("ScanNet", entries, [path / "depth"], unit=PRESETS["mm"], may_have_lines=False)
    if (path / "pose").is_dir():
        listing = additions.with_poses(listing, path / "pose")
    if (path / "color").is_dir():
        listing = replace(additions.with_images(listing, path / "color"), shrinks_images=True)
    if calibrated:
        return listing
    return additions.with_calibration(listing, next(filter(Path.is_file, (path / name for name in _INTRINSICS))))
