"""Frames from Record3D: a .r3d file, the same unpacked, or the "EXR + JPG sequence" export."""

import re
from collections import defaultdict
from contextlib import closing
from dataclasses import replace
from functools import partial
from io import BytesIO
from pathlib import Path
from warnings import warn

import numpy as np

from depthloom.captures import additions
from depthloom.captures.files import file_entries, measured_files
from depthloom.captures.frame import shows_same_view, size_of
from depthloom.captures.inputs import Job
from depthloom.captures.listing import Entry, Listing
from depthloom.captures.names import TRUTH_WORDS, list_files, list_folders, words_in
from depthloom.errors import InputError
from depthloom.geometry.calibration import Size
from depthloom.io.bundle import Bundle
from depthloom.io.depth import DepthMap, as_depth_map
from depthloom.io.image import Exif, decode_image
from depthloom.io.record3d import MAX_METADATA_BYTES, Metadata, read_metadata, unpack_plane

LAYOUT = "Record3D"
_ARCHIVES = (".r3d", ".zip")
_OTHER_EXPORTS = (".mp4", ".mov", ".usdz", ".fbx", ".glb", ".gltf", ".obj")
_REMEDY = 'From Record3D, export ".r3d" or "EXR + JPG sequence"; from Stray Scanner, give the capture\'s folder.'
_MEMBER = re.compile(r"(.*/)?rgbd/([0-9]{1,9})\.(depth|jpg|conf)", re.IGNORECASE)
_MAX_MEMBER_BYTES = 64_000_000


def recognises(path: Path, job: Job) -> bool:
    if not path.is_dir():
        return path.suffix.lower() in (*_ARCHIVES, *_OTHER_EXPORTS)
    return _is_unpacked(path) or _sequence_in(path) is not None


def list_capture(path: Path, *, exif: Exif = "auto", key: str | None = None) -> Listing:
    if not path.is_dir() and path.suffix.lower() in _OTHER_EXPORTS:
        raise InputError(f"{path} is a video or a mesh, which does not keep the measured depth. {_REMEDY}")
    if not _is_unpacked(path) and (folder := _sequence_in(path)):
        return _list_sequence(folder, exif, key)
    with closing(Bundle(path)) as bundle:
        return _list_bundle(bundle, exif)


def _is_unpacked(path: Path) -> bool:
    return any((path / "rgbd").glob("*.depth"))


def _sequence_in(path: Path) -> Path | None:
    """Other data sets have a metadata.json too, and a folder that was given its truth is read as one of them."""
    for folder in (path, path / "EXR_RGBD"):
        if (folder / "metadata.json").is_file() and (folder / "depth").is_dir():
            has_truth = any(words_in(each.name) & TRUTH_WORDS for each in list_folders(folder))
            if list_files(folder / "depth", [".exr"]) and not has_truth:
                content = Bundle(folder).read("metadata.json", MAX_METADATA_BYTES)
                if folder.name == "EXR_RGBD" or all(word in content for word in (b'"K"', b'"w"', b'"fps"')):
                    return folder
    return None


def _list_sequence(folder: Path, exif: Exif, key: str | None) -> Listing:
    entries, source = file_entries(measured_files(folder / "depth"), key), folder / "metadata.json"
    if strays := [entry.path for entry in entries if not entry.name.isdecimal()]:
        raise InputError(f"{strays[0]} is not named by its frame number; move it away.")
    metadata = read_metadata(Bundle(folder).read(source.name, MAX_METADATA_BYTES), source)
    listing = _described(entries, [folder / "depth", source], metadata, source)
    return additions.with_images(listing, folder / "rgb", exif) if (folder / "rgb").is_dir() else listing


def _list_bundle(bundle: Bundle, exif: Exif) -> Listing:
    root, members = _members(bundle)
    source = bundle.path / f"{root}metadata"
    metadata = read_metadata(bundle.read(f"{root}metadata", MAX_METADATA_BYTES), source)

    def read(suffix: str, number: int) -> tuple[bytes, Path]:
        if (name := members[suffix].get(number)) is None:
            raise InputError(f"{bundle.path} lacks rgbd/{number}.{suffix}; export or copy it again.")
        return bundle.read(name, _MAX_MEMBER_BYTES), bundle.path / name

    def plane(suffix: str, kind: str, number: int) -> np.ndarray:
        content, where = read(suffix, number)
        return unpack_plane(content, kind, metadata, where)

    def depth(number: int) -> DepthMap:
        return as_depth_map(plane("depth", "<f4", number), bundle.path / members["depth"][number])

    def image(number: int, fits: Size | None) -> np.ndarray:
        content, where = read("jpg", number)
        picture = decode_image(BytesIO(content), where, fits, exif)
        if not shows_same_view(size_of(picture), metadata.size):  # the depth would have been cut into wrong rows
            raise InputError(f"{where} does not have the shape that w and h give in the metadata; export it again.")
        return picture

    entries = [
        Entry(
            str(number),
            partial(depth, number),
            partial(image, number) if members["jpg"] else None,
            confidence=partial(plane, "conf", "u1", number) if members["conf"] else None,
        )
        for number in sorted(members["depth"])
    ]
    paths = [bundle.path / "rgbd", source] if bundle.path.is_dir() else [bundle.path]
    return replace(_described(entries, paths, metadata, source), unused={"key"}, close=bundle.close)


def _members(bundle: Bundle) -> tuple[str, dict[str, dict[int, str]]]:
    """The folder in the bundle that the capture is in, and the names of its files by suffix and frame number."""
    sizes, roots = bundle.sizes(), set()
    members: dict[str, dict[int, str]] = defaultdict(dict)
    for name, size in sizes.items():
        if (found := _MEMBER.fullmatch(name)) and (size or found[3] != "conf"):
            roots.add(found[1] or "")
            if (other := members[found[3].lower()].setdefault(int(found[2]), name)) != name:
                raise InputError(f"{bundle.path} holds both {other} and {name}; give one capture at a time.")
    if not members["depth"]:
        raise InputError(f"{bundle.path} holds no rgbd/0.depth and the like; unpack it, and give the folder. {_REMEDY}")
    if len(roots) > 1 or f"{min(roots)}metadata" not in sizes:
        raise InputError(f"{bundle.path} needs one rgbd folder, with the file named metadata beside it; copy it again.")
    return min(roots), members


def _described(entries: list[Entry], paths: list[Path], metadata: Metadata, source: Path) -> Listing:
    last = int(entries[-1].name)
    counts = {
        "poses": len(metadata.poses),
        "stamps": len(metadata.stamps),
        "intrinsics": len(metadata.frame_intrinsics),
    }
    for name, count in counts.items():
        if 0 < count <= last:
            warn(f"{source} has {name} for only {count} of {last + 1} frames; the last go without.", stacklevel=1)

    def described(entry: Entry) -> Entry:
        number = int(entry.name)
        return replace(
            entry,
            calibration=partial(metadata.calibration, number),
            nanoseconds=metadata.stamps[number] if number < len(metadata.stamps) else None,
            world_from_camera=metadata.poses[number] if number < len(metadata.poses) else None,
        )

    origins = {"image": "rgbd/", "calibration": source.name, "poses": source.name}
    return Listing(LAYOUT, [*map(described, entries)], paths, origins, shrinks_images=True, may_have_lines=False)
