"""Frames side by side in one folder, where names and suffixes tell depth from images."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

from depthloom.captures import additions, beside
from depthloom.captures.files import MEASURED_SUFFIXES, file_entries
from depthloom.captures.inputs import TOLERANCE, Job
from depthloom.captures.listing import Listing
from depthloom.captures.names import (
    CONFIDENCE_WORDS,
    DEPTH_WORDS,
    IMAGE_WORDS,
    TRUTH_WORDS,
    frame_name,
    list_files,
    without_notes,
    words_in,
)
from depthloom.captures.pairing import pair
from depthloom.errors import InputError
from depthloom.io.image import IMAGE_SUFFIXES, Exif, open_picture

LAYOUT = "folder"


def recognises(path: Path, job: Job) -> bool:
    return any(not beside.is_description(each) for each in list_files(path, MEASURED_SUFFIXES))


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
    roles = _by_role(path, job)
    unused = {"camera", "rectified"} | (set() if poses else {"tolerance"})
    entries = file_entries(roles["depth"], key, calibrated, exif)
    listing = Listing(LAYOUT, entries, [path], unused=unused, shrinks_images=image is None)
    if poses is None:
        listing = beside.with_found_poses(listing, path, tolerance)
    else:
        listing = additions.with_poses(listing, poses, tolerance)

    def pairs(files: list[Path]) -> bool:
        """A stray picture or two among the frames is not their camera."""
        return 2 * len(pair({each.name: each.nanoseconds for each in entries}, files, tolerance).partners) >= len(
            entries
        )

    if image is not None and not (image.is_dir() and image.samefile(path)):
        listing = additions.with_images(listing, image, exif, tolerance, strict=job == "score")
    elif pairs(roles["image"]):
        listing = additions.with_images(listing, roles["image"], exif, tolerance, strict=job == "score")
    elif len(entries) == len(roles["image"]) == 1 and "preview" not in words_in(roles["image"][0].stem):
        listing = additions.with_images(listing, roles["image"][0], exif)
    elif image is not None:
        raise InputError(f"no images in {path} pair with frames such as {entries[0].name}; give partners one number.")
    if roles["truth"]:
        listing = additions.with_truth(listing, roles["truth"], tolerance, exif)
    if pairs(roles["confidence"]):
        listing = additions.with_confidence(listing, roles["confidence"], tolerance, exif)
    if not calibrated:
        listing = beside.with_found_calibration(listing, path, camera, rectified)
    if "calibration" in listing.origins:
        listing = replace(listing, unused={*listing.unused} - {"camera", "rectified"})
    return listing


def _by_role(folder: Path, job: Job) -> dict[str, list[Path]]:
    files = [
        path for path in list_files(folder, {*MEASURED_SUFFIXES, *IMAGE_SUFFIXES}) if not beside.is_description(path)
    ]
    namesakes = Counter(frame_name(path) for path in without_notes(files) if path.suffix.lower() in MEASURED_SUFFIXES)
    roles: dict[str, list[Path]] = {"depth": [], "image": [], "truth": [], "confidence": []}
    for path in files:
        words, suffix = words_in(path.stem), path.suffix.lower()
        if suffix not in MEASURED_SUFFIXES:
            role = "image"
        elif words & CONFIDENCE_WORDS:
            role = "confidence"
        elif words & TRUTH_WORDS and job == "score":
            role = "truth"
        elif suffix in IMAGE_SUFFIXES and not words & DEPTH_WORDS:
            role = "image" if (words & IMAGE_WORDS or namesakes[frame_name(path)] > 1) and _is_8_bit(path) else "depth"
        else:
            role = "depth"
        roles[role].append(path)
    if not roles["depth"]:  # then the names misled
        roles = {role: [] for role in roles} | {
            "depth": [each for each in files if each.suffix.lower() in MEASURED_SUFFIXES]
        }
    return roles | {"depth": without_notes(roles["depth"])}


def _is_8_bit(path: Path) -> bool:
    try:
        with path.open("rb") as stream:
            return not open_picture(stream, path).mode.startswith(("I", "F"))
    except (ValueError, OSError):  # as a frame, it is reported with its cause
        return False
