"""Giving a listing's frames their images, truth, calibration, poses and confidence, from files beside them."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NoReturn
from warnings import warn

from depthloom.captures.course import Course
from depthloom.captures.inputs import TOLERANCE
from depthloom.captures.listing import Listing
from depthloom.captures.names import frame_name, list_files, stamps_in
from depthloom.captures.pairing import Pairs, pair, pair_by_stamp, pair_with_folder, unpaired_error, warn_of_unpaired
from depthloom.captures.trajectory import poses_of
from depthloom.errors import InputError
from depthloom.geometry import Calibration
from depthloom.io import kitti
from depthloom.io.calibration import CALIBRATION_SUFFIXES, read_calibration
from depthloom.io.depth import DEPTH_SUFFIXES, read_depth
from depthloom.io.image import IMAGE_SUFFIXES, Exif, read_image
from depthloom.io.mask import MASK_SUFFIXES, read_mask
from depthloom.io.poses import read_poses

# One file, a folder, or files that were picked from one, with their stamps if those are known.
Files = Path | Sequence[Path] | Mapping[Path, int]


def with_images(
    listing: Listing,
    files: Files,
    exif: Exif = "auto",
    tolerance: float = TOLERANCE,
    strict: bool = False,
    optional: bool = False,
) -> Listing:
    """A frame without one fails when it is read; if `strict`, now; and if images are `optional`, not at all."""
    listing = replace(listing, image_is_spare=False)
    if isinstance(files, Path) and str(files) == "none" and not files.exists():
        return replace(listing, entries=[replace(entry, image=None) for entry in listing.entries])
    read = partial(read_image, exif=exif)
    return _with_part(listing, "image", files, IMAGE_SUFFIXES, read, tolerance, strict, optional)


def with_truth(listing: Listing, files: Files, tolerance: float = TOLERANCE, exif: Exif = "auto") -> Listing:
    return _with_part(listing, "truth", files, DEPTH_SUFFIXES, partial(read_depth, exif=exif), tolerance, strict=True)


def with_confidence(listing: Listing, files: Files, tolerance: float = TOLERANCE, exif: Exif = "auto") -> Listing:
    """One file is a mask for every frame."""
    if isinstance(files, Path) and not files.is_dir():
        mask = read_mask(files, exif)
        return _with_shared(listing, "confidence", files, lambda: mask)
    return _with_part(listing, "confidence", files, MASK_SUFFIXES, partial(read_mask, exif=exif), tolerance)


def with_calibration(listing: Listing, path: Path, camera: str | None = None, rectified: bool | None = None) -> Listing:
    listing, read = replace(listing, calibration_is_spare=False), partial(read_calibration, camera=camera)
    if path.is_dir() and not any((path / part).exists() for part in (kitti.RAW_CAMERAS, kitti.CAMERAS_360)):
        return _with_part(listing, "calibration", path, CALIBRATION_SUFFIXES, partial(read, rectified=rectified))
    calibration = read(path, rectified=rectified)
    return _with_shared(listing, "calibration", path, lambda: calibration)


def with_usual_calibration(listing: Listing, calibration: Calibration, origin: str) -> Listing:
    """One that a data set's makers publish beside it. A copy of their layout may come from another camera."""
    entries = [replace(entry, calibration=lambda: calibration) for entry in listing.entries]
    origins = {**listing.origins, "calibration": origin}
    return replace(listing, entries=entries, origins=origins, calibration_is_spare=True)


def with_poses(listing: Listing, files: Files, tolerance: float = TOLERANCE) -> Listing:
    """From one file of them all, or from a file for each frame. A frame that has none keeps None."""
    course = None
    if isinstance(files, Path) and not files.is_dir():
        trajectory = read_poses(files)
        try:
            poses, how = poses_of(listing.entries, trajectory, tolerance)
        except InputError as error:
            raise InputError(f"{files}: {error}") from error
        origin = f"{files.name}, {how}"
        course = Course(lambda: trajectory) if how == "by stamp" else None
    else:
        partners = _pairs(listing, files, (".txt", ".csv"), tolerance).partners
        if not partners:
            raise InputError(f"no pose in {_folder(files)} has the name or the number of a frame; rename them.")
        poses = [_only_pose(partners[entry.name]) if entry.name in partners else None for entry in listing.entries]
        origin = _origin(files)
    entries = [
        replace(
            entry, world_from_camera=pose, pose_nanoseconds=None, course=course, sweep=replace(entry.sweep, course=None)
        )
        for entry, pose in zip(listing.entries, poses, strict=True)
    ]
    return _noted(replace(listing, entries=entries), "poses", files, origin)


def _only_pose(path: Path) -> Any:
    poses = read_poses(path).world_from_camera
    if len(poses) != 1:
        raise InputError(f"{path} holds {len(poses)} poses, where one frame's should be; give it after --poses.")
    return poses[0] if (abs(poses[0]) < float("inf")).all() else None


def _with_part(
    listing: Listing,
    part: str,
    files: Files,
    suffixes: Collection[str],
    read: Callable[..., Any],
    tolerance: float = TOLERANCE,
    strict: bool = False,
    optional: bool = False,
) -> Listing:
    if isinstance(files, Path) and len(listing.entries) == 1 and not files.is_dir():
        entry = replace(listing.entries[0], **_stamp_of(part, files, files))
        return _with_shared(replace(listing, entries=[entry]), part, files, partial(read, files))
    partners, by_stamp = _pairs(listing, files, suffixes, tolerance)
    entries = listing.entries
    if by_stamp and not partners:
        raise InputError(f"no {part} in {_folder(files)} is within --tolerance {tolerance:g} s of a frame; raise it.")
    if by_stamp:
        listing = replace(listing, unused={*listing.unused} - {"tolerance"})
    if optional:
        if lacking := [entry.name for entry in entries if entry.name not in partners]:
            message = f"{len(lacking)} of {len(entries)} frames have no {part}, and go without; one is {lacking[0]}."
            warn(message, stacklevel=1)
    elif by_stamp:
        warn_of_unpaired(len(entries) - len(partners), len(entries), part, tolerance)
        entries = [entry for entry in entries if entry.name in partners]
    elif strict:
        if lonely := [entry.path or entry.name for entry in entries if entry.name not in partners]:
            raise unpaired_error(lonely, f"in {_folder(files)}")
        taken = {*partners.values(), *(entry.path for entry in entries)}
        offered = list_files(files, suffixes) if isinstance(files, Path) else files
        if entries[0].path and (spare := [path for path in offered if path not in taken]):
            raise unpaired_error(spare, f"in {entries[0].path.parent}")

    def reader(name: str) -> dict[str, Any]:
        if name in partners:
            return {part: partial(read, partners[name]), **_stamp_of(part, partners[name], files)}
        return {part: None if optional else partial(_missing, part, name)}

    listing = replace(listing, entries=[replace(entry, **reader(entry.name)) for entry in entries])
    return _noted(listing, part, files, _origin(files) + ", by stamp" * by_stamp)


def _stamp_of(part: str, path: Path, files: Files) -> dict[str, Any]:
    stamp = files[path] if isinstance(files, Mapping) else stamps_in([frame_name(path)]).get(frame_name(path))
    return {"picture_nanoseconds": stamp} if part == "image" and stamp is not None else {}


def _with_shared(listing: Listing, part: str, path: Path, reader: Any) -> Listing:
    entries = [replace(entry, **{part: reader}) for entry in listing.entries]
    return _noted(replace(listing, entries=entries), part, path, path.name)


def _pairs(listing: Listing, files: Files, suffixes: Collection[str], tolerance: float) -> Pairs:
    frames = {entry.name: entry.nanoseconds for entry in listing.entries}
    if isinstance(files, Path):
        own = {entry.path for entry in listing.entries if entry.path}
        return pair_with_folder(frames, files, suffixes, tolerance, own)
    return pair_by_stamp(frames, files, tolerance) if isinstance(files, Mapping) else pair(frames, files, tolerance)


def _missing(part: str, name: str, *_: object) -> NoReturn:
    raise InputError(f"no {part} has the name or the number of {name}; add one, or remove the frame.")


def _noted(listing: Listing, part: str, files: Files, origin: str) -> Listing:
    paths = [*listing.paths, files if isinstance(files, Path) else _folder(files)]
    return replace(listing, paths=paths, origins={**listing.origins, part: origin})


def _folder(files: Files) -> Path:
    return files if isinstance(files, Path) else next(iter(files)).parent


def _origin(files: Files) -> str:
    if isinstance(files, Path | Mapping):
        return f"{_folder(files).resolve().name}/"
    return files[0].name + " and the like" * (len(files) > 1)
