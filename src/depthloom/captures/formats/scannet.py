"""A ScanNet scene as its exporter writes it: color/, depth/, pose/ and intrinsic/.

The pictures are larger than the depth, and show nearly the same view.
"""

from pathlib import Path

from depthloom.captures import beside
from depthloom.captures.files import file_entries, measured_files
from depthloom.captures.formats.subfolders import has_own_folders
from depthloom.captures.inputs import TOLERANCE, Job
from depthloom.captures.listing import Listing
from depthloom.io.image import Exif
from depthloom.io.units import PRESETS

# The exporter's, then that of the ready-made `scannet_frames_25k`.
_INTRINSICS = ("intrinsic/intrinsic_depth.txt", "intrinsics_depth.txt")


def recognises(path: Path, job: Job) -> bool:
    has_intrinsics = any((path / name).is_file() for name in _INTRINSICS)
    return has_intrinsics and (path / "depth").is_dir() and not has_own_folders(path, "image_2")


def list_capture(
    path: Path, *, job: Job, calibrated: bool, image: Path | None = None, key: str | None = None, exif: Exif = "auto"
) -> Listing:
    entries = file_entries(measured_files(path / "depth"), key, exif=exif)
    listing = Listing(
        "ScanNet",
        entries,
        [path / "depth"],
        unit=PRESETS["mm"],
        may_have_lines=False,
        keeps_integers=True,
        shrinks_images=True,
    )
    listing = beside.with_found_poses(listing, path, TOLERANCE)
    listing = beside.with_found_images(listing, beside.image_folders(path), job, exif, TOLERANCE, image)
    found = [path / name for name in _INTRINSICS if (path / name).is_file() and not calibrated]
    return beside.with_spare_calibration(listing, found[:1])
