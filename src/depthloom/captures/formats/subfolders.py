"""Anyone's own frames, with a folder for each kind of file. KITTI's object benchmark is laid out so."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from warnings import warn

from depthloom.captures import additions, beside
from depthloom.captures.files import file_entries, has_frames, measured_files
from depthloom.captures.inputs import TOLERANCE, Job
from depthloom.captures.listing import Listing
from depthloom.captures.names import list_folders, only
from depthloom.errors import InputError
from depthloom.io.depth import read_depth
from depthloom.io.image import Exif

LAYOUT = "plain"
_DEPTH = (("depth",), ("velodyne",), ("depths", "sparse_depth", "raw_depth", "lidar"))
_TRUTH = (("truth",), ("gt", "gt_depth", "groundtruth", "ground_truth"))


def recognises(path: Path, job: Job) -> bool:
    if _folder(path, *_DEPTH[:2]) or (job == "score" and _folder(path, _TRUTH[0])):
        return True
    # Under its rarer names, a folder does not take the place of frames that lie beside it.
    return _folder(path, _DEPTH[2]) is not None and not has_frames(path)


def has_own_folders(path: Path, *more: str) -> bool:
    """A data set's folder that was given one of these is read as anyone's own, so that they are not left unused."""
    return any(folder.name.lower() in ("truth", "image", "calib", *more) for folder in list_folders(path))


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
    depth, truth = _folder(path, *_DEPTH), _folder(path, *_TRUTH) if job == "score" else None
    if depth and (scans := _folder(path, _DEPTH[1])) not in (None, depth):
        warn(f"{depth} is read, and not {scans}; give that folder to read the scans.", stacklevel=1)
    leader = depth or truth
    assert leader is not None
    unused = {"tolerance", "camera", "rectified"}
    listing = Listing(LAYOUT, [], [leader, *filter(None, [truth])], unused=unused, shrinks_images=image is None)
    calibrations = _folder(path, ("calib",))
    entries = file_entries(measured_files(leader), key, calibrated or calibrations is not None, exif)
    if depth is None:
        entries = [
            replace(each, measured=None, truth=partial(read_depth, each.path or "", key, exif)) for each in entries
        ]
    listing = replace(listing, entries=entries)

    if poses is None:
        listing = beside.with_found_poses(listing, path, tolerance)
    else:
        listing = additions.with_poses(replace(listing, unused=unused - {"tolerance"}), poses, tolerance)
    if depth and truth and job == "score":
        listing = additions.with_truth(listing, truth, tolerance, exif)
    if images := image or _image_folder(path, camera):
        listing = additions.with_images(listing, images, exif, tolerance, strict=job == "score")
    else:
        listing = beside.with_found_images(listing, beside.image_folders(path), job, exif, tolerance)
    if leader.name.lower() != "velodyne":
        listing = beside.with_found_confidence(listing, path, tolerance, exif)
    if calibrations and not calibrated:
        listing = additions.with_calibration(listing, calibrations, camera, rectified)
    elif not calibrated:
        listing = beside.with_found_calibration(listing, path, camera, rectified)
    used = {"camera", "rectified"} if "calibration" in listing.origins else set()
    used |= {"camera"} if images and images.name.startswith("image_") else set()
    return replace(listing, unused={*listing.unused} - used)


def _image_folder(root: Path, camera: str | None) -> Path | None:
    found = _folder(root, ("image",), (f"image_{(camera or '2')[-1:]}",))
    if found is None and _folder(root, ("image_2",)) and not beside.image_folders(root):
        raise InputError(f"image_2 holds camera 2's images; put those of camera {camera} in image/, or give --image.")
    return found


def _folder(root: Path, *choices: tuple[str, ...]) -> Path | None:
    """The folder with one of the first of these groups of names that any has."""
    folders = list_folders(root)
    return next(filter(None, (only([f for f in folders if f.name.lower() in names]) for names in choices)), None)
