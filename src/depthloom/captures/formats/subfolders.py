"""The generic layout with a subfolder for each kind of file, which ScanNet and KITTI's object benchmark use too."""

from dataclasses import replace
from pathlib import Path
from warnings import warn

from depthloom.captures.formats import DEPTH_CAMERA, Capture, Query, additions, file_entry, from_folder, has_frames
from depthloom.captures.names import list_folders, subfolder
from depthloom.errors import InputError

PRIORITY = 110
# Accepted folder names, in groups by priority. Two folders from the same group are an error.
_DEPTH = (("depth",), ("velodyne",), ("depths", "sparse_depth", "raw_depth", "lidar"))
_TRUTH = (("truth",), ("gt", "gt_depth", "groundtruth", "ground_truth"))
# The intrinsics file of a ScanNet scene: from ScanNet's exporter, and from the `scannet_frames_25k` download.
_SCANNET = ("intrinsic/intrinsic_depth.txt", "intrinsics_depth.txt")


def recognises(path: Path, query: Query) -> bool:
    if _folder(path, *_DEPTH[:2]) or (query.needs_truth and _folder(path, _TRUTH[0])):
        return True
    # Folders such as lidar/ count only if `path` has no frames directly in it.
    return _folder(path, _DEPTH[2]) is not None and not has_frames(path)


def has_own_folders(path: Path, *more: str) -> bool:
    """Whether `path` has truth/, image/, calib/ or a folder in `more`. Such a data set is read as a generic one."""
    return any(folder.name.lower() in ("truth", "image", "calib", *more) for folder in list_folders(path))


def list_capture(path: Path, query: Query) -> Capture:
    depth, truth = _folder(path, *_DEPTH), _folder(path, *_TRUTH) if query.needs_truth else None
    if depth and (scans := _folder(path, _DEPTH[1])) not in (None, depth):
        warn(f"{depth} is read, and not {scans}; give that folder to read the scans.", stacklevel=1)
    frames, calibrations = depth or truth, _folder(path, ("calib",))
    assert frames is not None
    may_be_scans = query.is_calibrated or calibrations is not None
    capture = from_folder("plain", frames, query, may_be_scans, shrinks_images=not query.image, is_sampled_by_name=True)
    scannet = [] if has_own_folders(path, "image_2") else [path / name for name in _SCANNET if (path / name).is_file()]
    if scannet:
        capture = replace(capture, layout="ScanNet", shrinks_images=True, **DEPTH_CAMERA)
    if depth is None:
        capture = capture.with_each(lambda e: file_entry(e.name, query, None, e.path, nanoseconds=e.nanoseconds))
    capture = additions.with_usual(capture, path, "poses")
    if depth and truth:
        capture = additions.with_truth(capture, truth)
    if images := query.image_path or _image_folder(path, query.camera_name):
        capture = additions.with_images(capture.using("camera") if images.name[:-1] == "image_" else capture, images)
    else:
        capture = additions.with_usual(capture, path, "image")
    if frames.name.lower() != "velodyne":
        capture = additions.with_usual(capture, path, "confidence")
    if calibrations:
        return additions.with_calibration(capture, calibrations)
    return additions.with_found(capture, "calibration", scannet[:1] or additions.usual(path, "calibration"))


def _image_folder(root: Path, camera: str | None) -> Path | None:
    found = _folder(root, ("image",), (f"image_{(camera or '2')[-1:]}",))
    if found is None and _folder(root, ("image_2",)) and not additions.usual(root, "image"):
        raise InputError(f"image_2 holds camera 2's images; put those of camera {camera} in image/, or give --image.")
    return found


def _folder(root: Path, *choices: tuple[str, ...]) -> Path | None:
    """The subfolder of `root` named in the first group of `choices` that has a match."""
    return next(filter(None, (subfolder(root, *names) for names in choices)), None)
