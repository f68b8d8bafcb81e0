"""Frames side by side in one folder, where names and suffixes tell depth from images."""

from dataclasses import replace
from pathlib import Path
from warnings import warn

from depthloom.captures import additions, beside
from depthloom.captures.files import MEASURED_SUFFIXES, file_entries
from depthloom.captures.inputs import TOLERANCE, Job
from depthloom.captures.listing import Listing
from depthloom.captures.names import list_files, words_in
from depthloom.captures.roles import by_role, is_description, pairs_with_most
from depthloom.io.image import Exif

LAYOUT = "folder"


def recognises(path: Path, job: Job) -> bool:
    return any(not is_description(each) for each in list_files(path, MEASURED_SUFFIXES))


def list_capture(
    path: Path,
    *,
    job: Job,
    calibrated: bool,
    image: Path | None = None,
    poses: Path | None = None,
    camera: str | None = None,
    rectified: bool | None = None,
    key: str | None = None,
    exif: Exif = "auto",
    tolerance: float = TOLERANCE,
) -> Listing:
    roles = by_role(path, job, tolerance)
    unused = {"camera", "rectified"} | (set() if poses else {"tolerance"})
    entries = file_entries(roles["depth"], key, calibrated, exif)
    listing = Listing(LAYOUT, entries, [path], unused=unused, shrinks_images=image is None)
    if poses is None:
        listing = beside.with_found_poses(listing, path, tolerance)
    else:
        listing = additions.with_poses(listing, poses, tolerance)

    pictures = [each for each in roles["image"] if "preview" not in words_in(each.stem)]
    if image is not None:
        is_here = image.is_dir() and image.samefile(path) and pairs_with_most(roles["depth"], roles["image"], tolerance)
        listing = additions.with_images(listing, roles["image"] if is_here else image, exif, tolerance, job == "score")
    elif pairs_with_most(roles["depth"], pictures, tolerance):
        listing = beside.with_found_images(listing, [pictures], job, exif, tolerance)
    elif len(entries) == len(pictures) == 1:
        listing = beside.with_found_images(listing, pictures, job, exif, tolerance)
    elif pictures:
        warn(f"{pictures[0]} and any like it are not used, as most frames have no such image.", stacklevel=1)
    if roles["truth"]:
        listing = additions.with_truth(listing, roles["truth"], tolerance, exif)
    if roles["confidence"]:
        listing = additions.with_confidence(listing, roles["confidence"], tolerance, exif)
    if not calibrated:
        listing = beside.with_found_calibration(listing, path, camera, rectified)
    if "calibration" in listing.origins:
        listing = replace(listing, unused={*listing.unused} - {"camera", "rectified"})
    return listing
