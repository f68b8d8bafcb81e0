"""Giving a capture's frames their images, truth, confidence, calibration and poses, from other files.

A format names the files that it knows of. Where the user gave the option for that part, theirs are taken instead.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any, Literal, NoReturn
from warnings import warn

import numpy as np

from depthloom.captures.capture import Capture, Entry
from depthloom.captures.names import frame_name, list_files, stamp_in
from depthloom.captures.pairing import Pairs, pair, pair_by_stamp, pair_with_folder, unpaired_error, warn_of_unpaired
from depthloom.captures.trajectory import match_poses
from depthloom.errors import InputError
from depthloom.geometry.poses import Trajectory, is_known
from depthloom.io.calibration import CALIBRATION_SUFFIXES, UnusableCameraError, calibration_files, read_calibration
from depthloom.io.depth import DEPTH_SUFFIXES, read_depth
from depthloom.io.image import IMAGE_SUFFIXES, read_image
from depthloom.io.mask import MASK_SUFFIXES, read_mask
from depthloom.io.poses import read_poses
from depthloom.io.reading import located

# One file, a folder, or files that were picked from one, with their stamps if those are known.
Files = Path | Sequence[Path] | Mapping[Path, int]
# What a frame without its file does: it fails when it loads, stops the opening, or goes without.
Unpaired = Literal["fails", "stops", "goes on"]


def with_given(capture: Capture) -> Capture:
    """With the parts that the options name, and that the format has not added itself."""
    query, used = capture.query, capture.used
    if query.poses and "poses" not in used:  # first: pairing images by stamp drops frames, which poses in order count
        capture = with_poses(capture, query.poses)
    if query.image and "image" not in used:
        capture = with_images(capture, query.image[0])
    if query.calib and "calib" not in used:
        capture = with_calibration(capture, query.calib)
    if query.confidence and "confidence" not in used:
        capture = with_confidence(capture, query.confidence)
    if query.fov is not None and "fov" not in used:
        capture = replace(capture, optional={*capture.optional} - {"calibration"})
        capture = capture.with_each(lambda entry: replace(entry, calibration=None))
    return capture


def with_images(capture: Capture, files: Files, unpaired: Unpaired | None = None) -> Capture:
    query, capture = capture.query, using(capture, "image", "exif")
    if query.drops_images:
        return capture.with_each(lambda entry: replace(entry, image=None))
    read, unpaired = partial(read_image, exif=query.exif), unpaired or ("stops" if query.needs_truth else "fails")
    return _with_part(capture, "image", query.image_path or files, IMAGE_SUFFIXES, read, unpaired)


def with_truth(capture: Capture, files: Files) -> Capture:
    return _with_part(capture, "truth", files, DEPTH_SUFFIXES, partial(read_depth, exif=capture.query.exif), "stops")


def with_confidence(capture: Capture, files: Files) -> Capture:
    """One file is a mask for every frame."""
    files, read = capture.query.confidence or files, partial(read_mask, exif=capture.query.exif)
    capture = using(capture, "confidence")
    if isinstance(files, Path) and not files.is_dir():
        mask = read(files)
        return _noted(capture, "confidence", files.name, [files]).with_each(partial(replace, confidence=lambda: mask))
    return _with_part(capture, "confidence", files, MASK_SUFFIXES, read, "fails")


def with_calibration(capture: Capture, path: Path) -> Capture:
    """From one file, or from a folder with a file for each frame."""
    query, path = capture.query, capture.query.calib or path
    if query.fov is not None:
        return capture
    capture = replace(using(capture, "calib", "camera", "rectified"), optional={*capture.optional} - {"calibration"})
    read = partial(read_calibration, camera=query.camera_name, rectified=query.rectified)
    if (files := calibration_files(path)) == [path] and path.is_dir():
        return _with_part(capture, "calibration", path, CALIBRATION_SUFFIXES, read, "fails")
    shared = cache(partial(read, path))
    with suppress(UnusableCameraError):  # raised again for each frame, where it is known whether the job needs it
        shared()
    return _noted(capture, "calibration", path.name, files).with_each(partial(replace, calibration=shared))


def with_poses(capture: Capture, files: Files) -> Capture:
    """From one file of them all, or from a file for each frame. A frame that has none keeps None."""
    entries, files, trajectory = capture.entries, capture.query.poses or files, None
    own: list[Path | None] = []  # each frame's file
    capture = using(capture, "poses", "tolerance")
    if isinstance(files, Path) and not files.is_dir():
        table, names, stamps = read_poses(files), [e.name for e in entries], [e.nanoseconds for e in entries]
        with located(files):
            poses, how = match_poses(names, stamps, table, capture.query.max_gap)
        if how == "by stamp" and table.stamps is not None:
            trajectory = Trajectory(table.stamps, table.world_from_camera)
        capture = _noted(capture, "poses", f"{files.name}, {how}", [files])
    else:
        if not (partners := _pairs(capture, files, (".txt", ".csv")).partners):
            raise InputError(f"no pose in {_folder(files)} has the name or the number of a frame; rename them.")
        own = [partners.get(entry.name) for entry in entries]
        poses = [path and _only_pose(path) for path in own]
        capture = _noted(capture, "poses", _origin(files), [_folder(files)])

    def posed(index: int, entry: Entry) -> Entry:
        # Between stamped frames, the poses on either side give the motion.
        nearby = own[index : index + 1] if entry.nanoseconds is None else own[max(index - 1, 0) : index + 2]
        entry = replace(entry, files=(*entry.files, *filter(None, nearby)), sweep=replace(entry.sweep, trajectory=None))
        return replace(entry, world_from_camera=poses[index], pose_nanoseconds=None, trajectory=trajectory)

    return replace(capture, entries=[posed(index, entry) for index, entry in enumerate(entries)])


def using(capture: Capture, *options: str) -> Capture:
    """Notes that these options have been applied."""
    return replace(capture, used={*capture.used, *options})


def _only_pose(path: Path) -> np.ndarray | None:
    poses = read_poses(path).world_from_camera
    if len(poses) != 1:
        raise InputError(f"{path} holds {len(poses)} poses, where one frame's should be; give it after --poses.")
    return poses[0] if is_known(poses[0]) else None


def _with_part(
    capture: Capture, part: str, files: Files, suffixes: Collection[str], read: Callable[..., Any], unpaired: Unpaired
) -> Capture:
    """Gives each entry the reader `part`, for the file that pairs with it."""
    entries, gap = capture.entries, capture.query.max_gap
    is_one_file = isinstance(files, Path) and len(entries) == 1 and not files.is_dir()
    if isinstance(files, Path) and is_one_file:
        partners, by_stamp = {entries[0].name: files}, False
    else:
        partners, by_stamp = _pairs(capture, files, suffixes)
    if by_stamp and not partners:
        raise InputError(f"no {part} in {_folder(files)} is within --tolerance {gap:g} s of a frame; raise it.")
    lonely = [entry for entry in entries if entry.name not in partners]
    if unpaired == "goes on":
        if lonely:
            counts = f"{len(lonely)} of {len(entries)} frames"
            warn(f"{counts} have no {part}, and go without; one is {lonely[0].name}.", stacklevel=1)
    elif by_stamp:
        warn_of_unpaired(len(lonely), len(entries), part, gap)
        capture = capture.only(partners)
    elif unpaired == "stops" and not is_one_file:
        if lonely:
            raise unpaired_error([entry.path or entry.name for entry in lonely], f"in {_folder(files)}")
        taken = {*partners.values(), *(entry.path for entry in entries)}
        offered = list_files(files, suffixes) if isinstance(files, Path) else files
        if entries[0].path and (left_over := [path for path in offered if path not in taken]):
            raise unpaired_error(left_over, f"in {entries[0].path.parent}")

    def paired(entry: Entry) -> Entry:
        changes: dict[str, Any] = {part: None if unpaired == "goes on" else partial(_missing, part, entry.name)}
        if path := partners.get(entry.name):
            changes = {part: partial(read, path), "files": (*entry.files, path)}
        if path and part == "image":
            stamp = files[path] if isinstance(files, Mapping) else stamp_in(frame_name(path))
            changes["picture_nanoseconds"] = entry.picture_nanoseconds if stamp is None else stamp
        return replace(entry, **changes)

    origin = _folder(files).name if is_one_file else _origin(files) + ", by stamp" * by_stamp
    capture = using(capture, "tolerance") if by_stamp else capture
    return _noted(capture, part, origin, [_folder(files)]).with_each(paired)


def _pairs(capture: Capture, files: Files, suffixes: Collection[str]) -> Pairs:
    frames, gap = {entry.name: entry.nanoseconds for entry in capture.entries}, capture.query.max_gap
    if isinstance(files, Path):
        return pair_with_folder(frames, files, suffixes, gap, {entry.path for entry in capture.entries if entry.path})
    return pair_by_stamp(frames, files, gap) if isinstance(files, Mapping) else pair(frames, files, gap)


def _missing(part: str, name: str, *_: object) -> NoReturn:
    raise InputError(f"no {part} has the name or the number of {name}; add one, or remove the frame.")


def _noted(capture: Capture, part: str, origin: str, paths: Iterable[Path]) -> Capture:
    return replace(capture, paths=[*capture.paths, *paths], origins={**capture.origins, part: origin})


def _folder(files: Files) -> Path:
    return files if isinstance(files, Path) else next(iter(files)).parent


def _origin(files: Files) -> str:
    if isinstance(files, Path | Mapping):
        return f"{_folder(files).resolve().name}/"
    return files[0].name + " and the like" * (len(files) > 1)
