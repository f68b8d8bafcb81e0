"""Attaching images, ground truth, confidence, calibration and poses from separate files to a capture's frames.

A format passes the files that its layout has. If the user gave the matching option, such as --image, the option wins.
"""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any, Literal, NoReturn
from warnings import warn

import numpy as np

from depthloom.captures import names, pairing
from depthloom.captures.capture import Capture, Entry
from depthloom.errors import InputError
from depthloom.geometry.calibration import Calibration
from depthloom.geometry.poses import Trajectory, is_known
from depthloom.io.calibration import CALIBRATION_SUFFIXES, UnusableCameraError, calibration_files, read_calibration
from depthloom.io.depth import DEPTH_SUFFIXES, MASK_SUFFIXES, read_depth, read_mask
from depthloom.io.image import IMAGE_SUFFIXES, read_image
from depthloom.io.poses import read_poses
from depthloom.io.reading import located

# One file, a folder, a list of files, or files with their stamps.
Files = Path | Sequence[Path] | Mapping[Path, int]
# What happens to a frame with no matching file: an error on loading it, an error on opening the capture, or nothing.
Unpaired = Literal["fails", "stops", "goes on"]

_SUFFIXES: dict[str, Collection[str]] = {
    "image": IMAGE_SUFFIXES,
    "truth": DEPTH_SUFFIXES,
    "confidence": MASK_SUFFIXES,
    "calibration": CALIBRATION_SUFFIXES,
    "poses": (".txt", ".csv", ".log"),
}


def with_images(capture: Capture, files: Files, unpaired: Unpaired | None = None) -> Capture:
    """A frame without an image is an error, unless the images were found automatically and this is not scoring."""
    query, capture = capture.query, capture.using("image", "exif")
    if query.drops_images:
        return capture.with_each(partial(replace, image=None))
    unpaired = unpaired or ("stops" if query.needs_truth else "goes on" if "image" in capture.optional else "fails")
    return _with_part(capture, "image", query.image_path or files, partial(read_image, exif=query.exif), unpaired)


def with_truth(capture: Capture, files: Files) -> Capture:
    return _with_part(capture, "truth", files, partial(read_depth, exif=capture.query.exif), "stops")


def with_confidence(capture: Capture, files: Files) -> Capture:
    """Attaches confidence maps. If `files` is a single file, every frame uses it."""
    files, read = capture.query.confidence or files, partial(read_mask, exif=capture.query.exif)
    if isinstance(files, Path) and not files.is_dir():
        mask = read(files)
        capture = capture.with_each(partial(replace, confidence=lambda: mask))
        return capture.using("confidence").reading(files, confidence=files.name)
    return _with_part(capture.using("confidence"), "confidence", files, read, "fails")


def with_calibration(capture: Capture, path: Path) -> Capture:
    """Attaches a calibration from one shared file, or from a folder with a file for each frame."""
    query, path = capture.query, capture.query.calib or path
    if query.fov is not None:
        return capture.with_each(partial(replace, calibration=None))
    capture = capture.using("calib", "camera", "rectified")
    read = partial(read_calibration, camera=query.camera_name, rectified=query.rectified)
    if (files := calibration_files(path)) == [path] and path.is_dir():
        return _with_part(capture, "calibration", path, read, "fails")
    shared = cache(partial(read, path))
    with suppress(UnusableCameraError):  # check early; this error recurs on loading frames, which may ignore it
        shared()
    return capture.reading(*files, calibration=path.name).with_each(partial(replace, calibration=shared))


def with_default_calibration(capture: Capture, calibration: Calibration, origin: str) -> Capture:
    """Falls back on a data set's published calibration, marked optional as the files may be from another camera."""
    if capture.query.is_calibrated or "calibration" in capture.origins:
        return capture
    capture = replace(capture.reading(calibration=origin), optional={*capture.optional, "calibration"})
    return capture.with_each(partial(replace, calibration=lambda: calibration))


def with_poses(capture: Capture, files: Files) -> Capture:
    """Attaches poses from one trajectory file, or from a file per frame. An unmatched frame's pose is None."""
    entries, files, trajectory = capture.entries, capture.query.poses or files, None
    own: list[Path | None] = []  # each frame's pose file, if there is a file per frame
    if isinstance(files, Path) and not files.is_dir():
        table, stamps = read_poses(files), [entry.nanoseconds for entry in entries]
        with located(files):
            poses, how = pairing.match_poses([entry.name for entry in entries], stamps, table, capture.query.max_gap)
        if how == "by stamp" and table.stamps is not None:
            trajectory = Trajectory(table.stamps, table.world_from_camera)
        capture = capture.reading(files, poses=f"{files.name}, {how}")
    else:
        capture, partners, _ = _paired(capture, "poses", files)
        own = [partners.get(entry.name) for entry in entries]
        poses = [_only_pose(path) if path else None for path in own]

    def posed(index: int, entry: Entry) -> Entry:
        # Deskewing interpolates between neighbouring poses, so a stamped frame depends on their files too.
        nearby = own[index : index + 1] if entry.nanoseconds is None else own[max(index - 1, 0) : index + 2]
        entry = replace(entry, files=(*entry.files, *filter(None, nearby)), sweep=replace(entry.sweep, trajectory=None))
        return replace(entry, world_from_camera=poses[index], pose_nanoseconds=None, trajectory=trajectory)

    capture = capture.using("poses", "tolerance") if trajectory or capture.query.poses else capture.using("poses")
    return replace(capture, entries=[posed(*each) for each in enumerate(entries)])


def with_mounted_poses(capture: Capture, sensor_from_lidar: Callable[[Entry], np.ndarray]) -> Capture:
    """Converts the entries' poses from another sensor's to the camera's, using each frame's calibration."""
    entries, trajectory = [], None
    for entry in capture.entries:
        moved = replace(entry, world_from_camera=None, trajectory=None)
        with suppress(InputError):  # a bad calibration is reported when the frame is loaded
            sensor_from_camera = sensor_from_lidar(entry) @ np.linalg.inv(entry.camera_from_points())
            trajectory = trajectory or (entry.trajectory and entry.trajectory.mounted(sensor_from_camera))
            pose = None if entry.world_from_camera is None else entry.world_from_camera @ sensor_from_camera
            moved = replace(entry, world_from_camera=pose, trajectory=entry.trajectory and trajectory)
        entries.append(moved)
    return replace(capture, entries=entries)


# Each part's option name and attaching function. Poses come first: they may pair by order, and images may drop frames.
_PARTS: dict[str, tuple[str, Callable[[Capture, Any], Capture]]] = {
    "poses": ("poses", with_poses),
    "image": ("image", with_images),
    "confidence": ("confidence", with_confidence),
    "calibration": ("calib", with_calibration),
}


def with_given(capture: Capture) -> Capture:
    """Applies --poses, --image, --confidence and --calib, except those that the format has applied already."""
    for part, (option, _) in _PARTS.items():
        capture = capture if option in capture.used else with_found(capture, part, [])
    return capture


def with_found(capture: Capture, part: str, candidates: Sequence[Files]) -> Capture:
    """Attaches `part` from the user's option, or else from the only candidate. A bad candidate is just a warning."""
    option, add = _PARTS[part]
    if getattr(capture.query, option) or (part == "calibration" and capture.query.is_calibrated):
        return add(capture, capture.root)  # the path is a placeholder: `add` prefers the user's option
    with going_on(f"without it; --{option} names the one to use"):
        if files := names.only(candidates):
            return add(replace(capture, optional={*capture.optional, part}), files)
    return capture


def with_usual(capture: Capture, root: Path, *parts: str) -> Capture:
    for part in parts:
        capture = with_found(capture, part, usual(root, part))
    return capture


def usual(root: Path, part: str) -> list[Any]:
    """The files or folders in `root` with a conventional name for `part`, skipping depthloom's output folders."""
    pattern, suffixes = names.USUAL[part], _SUFFIXES[part]
    files = names.list_files(root, suffixes) if part in ("calibration", "poses") else []
    folders = names.list_folders(root) if part != "calibration" else []
    found = [path for path in files if re.fullmatch(pattern, path.stem.lower())]
    named = (path for path in folders if re.fullmatch(pattern, path.name.lower()) and not names.is_output(path))
    found += [path for path in named if names.list_files(path, suffixes)]
    one_for_each = [path for path in files if part == "poses" and "pose" in names.words_in(path.stem)]
    return [one_for_each] if one_for_each and not found else found


@contextmanager
def going_on(how: str) -> Iterator[None]:
    """Catches an InputError in the block, and warns with its message followed by "Going on `how`"."""
    try:
        yield
    except InputError as error:
        warn(f"{error} Going on {how}.", stacklevel=1)


def _only_pose(path: Path) -> np.ndarray | None:
    poses = read_poses(path).world_from_camera
    if len(poses) != 1:
        raise InputError(f"{path} holds {len(poses)} poses, where one frame's should be; give it after --poses.")
    return poses[0] if is_known(poses[0]) else None


def _paired(capture: Capture, part: str, files: Files) -> tuple[Capture, dict[str, Path], bool]:
    """Returns the capture with `part`'s origin recorded, each frame's file by name, and whether they paired by time."""
    frames, gap = {entry.name: entry.nanoseconds for entry in capture.entries}, capture.query.max_gap
    folder = files if isinstance(files, Path) else next(iter(files)).parent
    origin = f"{folder.resolve().name}/"
    if isinstance(files, Path) and not files.is_dir():
        if len(frames) > 1:
            raise InputError(f"{files} is not a folder; a folder of frames pairs with another folder.")
        return capture.reading(files, **{part: files.name}), dict.fromkeys(frames, files), False
    if isinstance(files, Path):
        own = {entry.path for entry in capture.entries if entry.path}
        partners, by_stamp = pairing.pair_in_folder(frames, files, _SUFFIXES[part], gap, own)
    elif isinstance(files, Mapping):
        partners, by_stamp = pairing.pair_by_stamp(frames, files, gap)
    else:
        partners, by_stamp = pairing.pair(frames, files, gap)
        origin = files[0].name + " and the like" * (len(files) > 1)
    if not partners:
        raise pairing.nothing_pairs_error(frames, folder, _SUFFIXES[part], gap if by_stamp else None)
    capture = capture.reading(folder, **{part: origin + ", by stamp" * by_stamp})
    return capture.using("tolerance") if by_stamp else capture, partners, by_stamp


def _with_part(capture: Capture, part: str, files: Files, read: Callable[..., Any], unpaired: Unpaired) -> Capture:
    """Sets each entry's field named `part` to a function that calls `read` on the entry's matching file."""
    capture, partners, by_stamp = _paired(capture, part, files)
    entries, folder = capture.entries, capture.paths[-1]
    unmatched = [entry for entry in entries if entry.name not in partners]
    lack, gap = f"{len(unmatched)} of {len(entries)} frames have no {part}", capture.query.max_gap
    if unmatched and unpaired == "goes on":
        warn(f"{lack}, and go without; one is {unmatched[0].name}.", stacklevel=1)
    elif unmatched and by_stamp:
        warn(f"{lack} within --tolerance {gap:g} s, and are left out.", stacklevel=1)
        capture = capture.only(partners)
    elif unmatched and unpaired == "stops":
        raise pairing.unpaired_error([entry.path or entry.name for entry in unmatched], f"in {folder}")
    elif unpaired == "stops" and not by_stamp and folder.is_dir() and entries[0].path:
        taken = {*partners.values(), *(entry.path for entry in entries)}
        offered = names.list_files(files, _SUFFIXES[part]) if isinstance(files, Path) else files
        if left_over := [path for path in offered if path not in taken]:
            raise pairing.unpaired_error(left_over, f"in {entries[0].path.parent}")

    def missing(name: str, *_: object) -> NoReturn:
        raise InputError(f"no {part} has the name or the number of {name}; add one, or remove the frame.")

    def with_reader(entry: Entry) -> Entry:
        changes: dict[str, Any] = {part: None if unpaired == "goes on" else partial(missing, entry.name)}
        if path := partners.get(entry.name):
            changes = {part: partial(read, path), "files": (*entry.files, path)}
        if path and part == "image":
            stamp = files[path] if isinstance(files, Mapping) else names.stamp_in(names.frame_name(path))
            changes["picture_nanoseconds"] = entry.picture_nanoseconds if stamp is None else stamp
        return replace(entry, **changes)

    return capture.with_each(with_reader)
