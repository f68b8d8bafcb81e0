"""A checked, plain copy of a model for pycolmap, whose own reader trusts its files.

Given a cut binary file, it loops and allocates without end, or reads zeros. In text, it ends a name at its first
space. Rigs and frames are left behind: the images' file has every pose too, and it is the one that trainers read.
"""

import os
import shutil
import struct
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from depthloom.errors import InputError
from depthloom.io.reading import decoding, existing_file

PARTS = ("cameras", "images", "points3D")
KIND = "part of a COLMAP model"
CAMERA_HEAD = 24  # bytes of id, model, width and height

_COUNT = struct.Struct("<Q")
_IMAGE_HEAD, _FEATURE = 64, 24  # id, pose and camera; x, y and a point's id
_POINT_HEAD, _TRACK_ELEMENT = 43, 8  # id, position, colour and error; an image's id and a feature's index


def holds_model(folder: Path) -> bool:
    """Two parts are enough, so that a missing third is named."""
    return any(sum((folder / f"{part}{suffix}").is_file() for part in PARTS) > 1 for suffix in (".bin", ".txt"))


def model_files(folder: Path) -> list[Path]:
    """Binary before text, as in COLMAP."""
    choices = [[folder / f"{part}{suffix}" for part in PARTS] for suffix in (".bin", ".txt")]
    files = max(choices, key=lambda paths: sum(path.is_file() for path in paths))
    if missing := [path.name for path in files if not path.is_file()]:
        raise InputError(f"the COLMAP model in {folder} lacks {missing[0]}; copy or export it again.")
    return files


def stage(files: list[Path], scratch: Path) -> dict[int, str]:
    """Copy the model into `scratch`, and give each image's name by its id."""
    names: dict[int, str] = {}
    for path in files:
        if path.name != "points3D.txt":  # which is empty in a model of poses alone
            existing_file(path)
        with decoding(path, KIND):
            if path.suffix == ".bin":
                _check_records(path.read_bytes(), path.stem, names)
                shutil.copyfile(path, scratch / path.name)
                continue
            with path.open(encoding="utf-8-sig") as text, (scratch / path.name).open("w", encoding="utf-8") as copy:
                lines = (line for line in map(str.strip, text) if line and not line.startswith("#"))
                copy.writelines(
                    f"{line}\n" for line in (_image_lines(lines, names) if path.stem == "images" else lines)
                )
    return names


def _check_records(content: bytes, part: str, names: dict[int, str]) -> None:
    """The counts within a file must add up to its length."""

    def after_image(start: int) -> int:
        end = content.index(b"\0", start + _IMAGE_HEAD)
        names[struct.unpack_from("<I", content, start)[0]] = os.fsdecode(content[start + _IMAGE_HEAD : end])
        return end + 1 + _COUNT.size + _FEATURE * _COUNT.unpack_from(content, end + 1)[0]

    def after_point(start: int) -> int:
        end = start + _POINT_HEAD
        return end + _COUNT.size + _TRACK_ELEMENT * _COUNT.unpack_from(content, end)[0]

    (count,), position = _COUNT.unpack_from(content), _COUNT.size
    if count * CAMERA_HEAD > len(content):
        raise ValueError(f"it is too short for the {count} records that it announces")
    if part == "cameras":  # their lengths depend on their models, which pycolmap knows
        return
    after: Callable[[int], int] = after_image if part == "images" else after_point
    try:
        for _ in range(count):
            position = after(position)
    except (ValueError, OverflowError, struct.error):
        position = -1
    if position != len(content):
        raise ValueError("its records do not add up to its length")


def _image_lines(lines: Iterable[str], names: dict[int, str]) -> Iterator[str]:
    """Two lines for each image: its pose, with a stand-in for its name, and its features, which may be none."""
    awaits_features = False
    for line in lines:
        fields = line.split()
        if awaits_features and len(fields) % 3 == 0 and fields[-1].removeprefix("-").isdecimal():
            awaits_features = False
            yield line
            continue
        if len(fields) < 10 or not fields[0].isdecimal():
            raise ValueError(f"the line that begins {line[:30]!r} is neither an image nor its whole list of features")
        if awaits_features:
            yield ""
        names[int(fields[0])], awaits_features = line.split(maxsplit=9)[9], True
        yield " ".join([*fields[:9], fields[0]])
    if awaits_features:
        yield ""
