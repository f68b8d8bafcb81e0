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

from depthloom.captures.formats import Capture, Entry, Query, additions, frame_number, from_folder
from depthloom.captures.names import TRUTH_WORDS, list_files, list_folders, words_in
from depthloom.errors import InputError
from depthloom.geometry.maps import Size, shows_same_view, size_of
from depthloom.io.depth import DepthMap, as_depth_map
from depthloom.io.image import decode_image
from depthloom.io.record3d import MAX_METADATA_BYTES, Bundle, Metadata, read_metadata, unpack_plane

PRIORITY = 30
_OTHER_EXPORTS = (".mp4", ".mov", ".usdz", ".fbx", ".glb", ".gltf", ".obj")
_REMEDY = 'From Record3D, export ".r3d" or "EXR + JPG sequence"; from Stray Scanner, give the capture\'s folder.'
_MEMBER = re.compile(r"(.*/)?rgbd/([0-9]{1,9})\.(depth|jpg|conf)", re.IGNORECASE)
_MAX_MEMBER_BYTES = 64_000_000


def recognises(path: Path, query: Query) -> bool:
    is_export = not path.is_dir() and path.suffix.lower() in (".r3d", ".zip", *_OTHER_EXPORTS)
    return is_export or _is_unpacked(path) or _sequence_in(path) is not None


def list_capture(path: Path, query: Query) -> Capture:
    if not path.is_dir() and path.suffix.lower() in _OTHER_EXPORTS:
        raise InputError(f"{path} is a video or a mesh, which does not keep the measured depth. {_REMEDY}")
    if not _is_unpacked(path) and (folder := _sequence_in(path)):
        return _list_sequence(folder, query)
    with closing(Bundle(path)) as bundle:
        return _list_bundle(bundle, query)


def _is_unpacked(path: Path) -> bool:
    return any((path / "rgbd").glob("*.depth"))


def _sequence_in(path: Path) -> Path | None:
    """The folder of an EXR export, or None. Folders with ground truth or an unrelated metadata.json are excluded."""
    for folder in (path, path / "EXR_RGBD"):
        if (folder / "metadata.json").is_file() and (folder / "depth").is_dir():
            has_truth = any(words_in(each.name) & TRUTH_WORDS for each in list_folders(folder))
            if list_files(folder / "depth", [".exr"]) and not has_truth:
                content = Bundle(folder).read("metadata.json", MAX_METADATA_BYTES)
                if folder.name == "EXR_RGBD" or all(word in content for word in (b'"K"', b'"w"', b'"fps"')):
                    return folder
    return None


def _list_sequence(folder: Path, query: Query) -> Capture:
    capture, source = from_folder("Record3D", folder / "depth", query), folder / "metadata.json"
    metadata = read_metadata(Bundle(folder).read(source.name, MAX_METADATA_BYTES), source)
    numbers = [frame_number(entry.path) for entry in capture.entries]
    capture = _with_metadata(capture.reading(source), numbers, metadata, source)
    return additions.with_images(capture, folder / "rgb", "fails") if (folder / "rgb").is_dir() else capture


def _list_bundle(bundle: Bundle, query: Query) -> Capture:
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
        picture = decode_image(BytesIO(content), where, fits, query.exif)
        if not shows_same_view(size_of(picture), metadata.size):  # wrong w and h would corrupt the depth too
            raise InputError(f"{where} does not have the shape that w and h give in the metadata; export it again.")
        return picture

    numbers, is_unpacked = sorted(members["depth"]), bundle.path.is_dir()
    entries = [
        Entry(
            str(number),
            partial(depth, number),
            partial(image, number) if members["jpg"] else None,
            confidence=partial(plane, "conf", "u1", number) if members["conf"] else None,
            files=tuple(bundle.path / kind[number] for kind in members.values() if is_unpacked and number in kind),
        )
        for number in numbers
    ]
    paths = [bundle.path / "rgbd", source] if is_unpacked else [bundle.path]
    capture = Capture("Record3D", entries, paths, query=query, used={"exif"}, close=bundle.close)
    return _with_metadata(capture, numbers, metadata, source)


def _members(bundle: Bundle) -> tuple[str, dict[str, dict[int, str]]]:
    """Returns the capture's folder within the bundle, and its file names by suffix and frame number."""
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


def _with_metadata(capture: Capture, numbers: list[int], metadata: Metadata, source: Path) -> Capture:
    poses, stamps, total = metadata.poses, metadata.stamps, numbers[-1] + 1
    for name, count in (("poses", len(poses)), ("stamps", len(stamps)), ("intrinsics", len(metadata.frame_intrinsics))):
        if 0 < count < total:
            warn(f"{source} has {name} for only {count} of {total} frames; the last go without.", stacklevel=1)

    entries = [
        replace(
            entry,
            calibration=partial(metadata.calibration, number),
            nanoseconds=stamps[number] if number < len(stamps) else None,
            world_from_camera=poses[number] if number < len(poses) else None,
        )
        for number, entry in zip(numbers, capture.entries, strict=True)
    ]
    origins = {"image": "rgbd/", "calibration": source.name, "poses": source.name}
    return replace(capture, entries=entries, origins=origins, shrinks_images=True, may_have_lines=False)
