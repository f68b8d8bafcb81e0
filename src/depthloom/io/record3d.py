"""Read Record3D's .r3d archive, its compressed maps, and its metadata (also used by the EXR + JPG export)."""

import json
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np

from depthloom.errors import InputError, check_size, require
from depthloom.geometry.calibration import Calibration
from depthloom.geometry.maps import Size
from depthloom.geometry.poses import OPENGL_FROM_OURS
from depthloom.io.calibration.building import unusable_camera
from depthloom.io.documents import without_repeats
from depthloom.io.poses import checked_poses
from depthloom.io.reading import decoding, existing_file, located, this_thread

MAX_METADATA_BYTES = 64_000_000  # an hour at 60 frames a second takes about 55 MB

_NO_POSE = (0, 0, 0, 1, 0, 0, 0)
_END = b"bvx$"  # marks the end of an LZFSE stream
_WINDOW = 2**18  # the farthest, in bytes, that an LZFSE back-reference can reach


class Bundle:
    """The files of a zip archive, or of the folder that it was unpacked to."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._archives: dict[tuple[int, int], ZipFile] = {}  # one per thread, as a file position cannot be shared

    def sizes(self) -> dict[str, int]:
        """Each file's size by its relative path. A folder is listed two levels deep."""
        if not self.path.is_dir():
            return {member.filename: member.file_size for member in self._archive().infolist()}
        files = (file for pattern in ("*", "*/*") for file in self.path.glob(pattern) if file.is_file())
        return {file.relative_to(self.path).as_posix(): file.stat().st_size for file in files}

    def read(self, name: str, limit: int) -> bytes:
        with (
            decoding(self.path / name, "a file of the capture"),
            (self.path / name).open("rb") if self.path.is_dir() else self._archive().open(name) as stream,
        ):
            content = stream.read(limit + 1)
        if len(content) > limit:
            raise InputError(f"{self.path / name} is over the limit of {limit:,} bytes; export the capture again.")
        return content

    def close(self) -> None:
        if archive := self._archives.pop(this_thread(), None):
            archive.close()

    def _archive(self) -> ZipFile:
        if (reader := this_thread()) not in self._archives:
            with decoding(self.path, "a zip archive"):
                self._archives[reader] = ZipFile(existing_file(self.path))
        return self._archives[reader]


@dataclass(frozen=True, eq=False)
class Metadata:
    """A capture's metadata. Per-frame lists are indexed by frame number, and empty if the app did not record them."""

    size: Size  # of the pictures that the intrinsics describe
    depth_size: Size | None
    intrinsics: np.ndarray  # 3×3, the first frame's
    frame_intrinsics: np.ndarray  # fx, fy, cx, cy
    poses: list[np.ndarray | None]  # world_from_camera
    stamps: list[int]  # nanoseconds

    def calibration(self, number: int) -> Calibration:
        intrinsics = self.intrinsics
        if number < len(self.frame_intrinsics):
            fx, fy, cx, cy = self.frame_intrinsics[number]
            intrinsics = np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])
        with unusable_camera():
            calibration = Calibration(intrinsics, size=self.size)
        (height, width), (x, y) = self.size, intrinsics[:2, 2]
        if height != width and (x > y) != (width > height):
            raise InputError(
                f"the metadata's principal point ({x:.4g}, {y:.4g}) is not that of a {width}×{height} picture; "
                "give --calib or --fov."
            )
        return calibration


def read_metadata(content: bytes, source: object) -> Metadata:
    with decoding(source, "Record3D's metadata"):
        with located(source):
            fields = json.loads(content, object_pairs_hook=without_repeats)
        if not isinstance(fields, dict) or not fields.keys() >= {"K", "w", "h"}:
            raise ValueError("it lacks K, w or h")
        seconds = _rows(fields, "frameTimestamps")
        if not (abs(seconds) < 9e9).all():
            raise ValueError("frameTimestamps are not all seconds")
        return Metadata(
            _size(fields, "h", "w", source),
            _size(fields, "dh", "dw", source) if fields.keys() & {"dh", "dw"} else None,
            _rows(fields, "K").reshape(3, 3).T,  # stored by columns
            _rows(fields, "perFrameIntrinsicCoeffs", 4),
            _poses(_rows(fields, "poses", 7)),
            [round(each * 1e9) for each in seconds.tolist()],
        )


def unpack_plane(content: bytes, kind: str, metadata: Metadata, source: object) -> np.ndarray:
    """Decompress a .depth or .conf file to H×W. The file has no header, only values of the NumPy dtype `kind`."""
    height, width = metadata.depth_size or metadata.size
    with decoding(source, "Record3D's depth or confidence"):
        values = np.frombuffer(decompress_lzfse(content, height * width * np.dtype(kind).itemsize), kind)
        if metadata.depth_size is None:  # older apps omit the depth size; assume the picture's aspect ratio
            zoom = (values.size / (height * width)) ** 0.5
            height, width = round(height * zoom), round(width * zoom)
        if values.size != height * width:
            raise ValueError(f"its {values.size} values do not fill {width}×{height} pixels")
        return values.reshape(height, width)


def _size(fields: dict[str, Any], height: str, width: str, source: object) -> Size:
    sides = [float(fields.get(name, "nan")) for name in (height, width)]
    if not all(side.is_integer() for side in sides):
        raise ValueError(f"{width} and {height} are not both whole numbers")
    size = int(sides[0]), int(sides[1])
    check_size(*size, f"the frame of {source}")
    return size


def _rows(fields: dict[str, Any], key: str, *width: int) -> np.ndarray:
    rows = np.array(fields.get(key) or np.zeros((0, *width)), np.float64)
    if rows.ndim == 0 or rows.shape[1:] != width:
        raise ValueError(f"{key} is not a list of {f'{width[0]} numbers for each frame' if width else 'numbers'}")
    return rows


def _poses(rows: np.ndarray) -> list[np.ndarray | None]:
    """Poses from rows of qx qy qz qw x y z. Empty if all are the identity, as with the untracked front camera."""
    if (rows == _NO_POSE).all():
        return []
    poses, is_unit = checked_poses(rows[:, 4:], rows[:, :4])
    if not is_unit.all():
        raise ValueError(f"the pose of frame {is_unit.argmin()} does not start with a quaternion of length 1")
    return [pose if np.isfinite(pose).all() else None for pose in poses @ OPENGL_FROM_OURS]


def decompress_lzfse(stream: bytes, limit: int) -> bytes:
    """Decompress at most `limit` bytes. The library has no size limit, so give it one block (under 27 MB) at a time."""
    library = require("lzfse", "sensors")
    content = bytearray()
    for count, (block, size) in enumerate(_lzfse_blocks(stream)):
        if len(content) + size > limit or count > 16 + limit // 4096:
            raise ValueError(f"it unpacks to more than the {limit} bytes that are expected")
        history = content[-_WINDOW:]  # prepended as an uncompressed block, for `block`'s back-references
        stored = b"bvx-" + struct.pack("<I", len(history)) + history if history else b""
        try:
            unpacked = library.decompress(stored + block + _END)[len(history) :]
        except (library.error, MemoryError):
            unpacked = b""
        if len(unpacked) != size:
            raise ValueError("an LZFSE block does not unpack to its stated size")
        content += unpacked
    return bytes(content)


def _lzfse_blocks(stream: bytes) -> Iterator[tuple[bytes, int]]:
    """Yield each compressed block, with the decompressed size that its header states."""
    start = 0
    while (magic := stream[start : start + 4]) != _END:
        header = stream[start : start + 32].ljust(32, b"\0")
        size, literals, matches, header_size = struct.unpack_from("<IQQI", header, 4)
        lengths = {
            b"bvx-": 8 + size,
            b"bvxn": 12 + (literals & 0xFFFFFFFF),
            b"bvx2": max(header_size, 32) + (literals >> 20 & 0xFFFFF) + (matches >> 40 & 0xFFFFF),
        }
        if magic not in lengths or (end := start + lengths[magic]) > len(stream):
            raise ValueError("it is not a whole LZFSE stream")
        yield stream[start:end], size
        start = end
