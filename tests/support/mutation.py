"""Damaged copies of small files, for the parsers that are our own."""

import re
import struct
import warnings
from io import BytesIO

import numpy as np
import pypcd4
from PIL import Image

from depthloom import InputError, read_points
from depthloom.io.depth import read_depth
from depthloom.io.poses import read_poses
from depthloom.io.reading import decoding
from depthloom.ros.rvl import decode_rvl

_WORDS = [
    b"",
    b"0",
    b"-1",
    b"7999",
    b"99999999",
    b"4294967296",
    b"1e999",
    b"nan",
    b"9" * 400,
    b"x",
    b'"',
    b"\0",
    b"\xff",
]
_WORDS += [b",", b";", b"#", b"\r", b"\n", b" " * 400, b"(" * 400, b"list uchar int", b"\xff\xff\xff\x7f"]
_PLY = "ply\nformat {} 1.0\nelement vertex 2\nproperty float x\nproperty float y\nproperty float z\n"
_PLY += "element face 1\nproperty list uint int vertex_indices\nend_header\n"
_MATRIX = "0 -1 0 0.5\n1 0 0 2\n0 0 1 3\n0 0 0 1\n"


def _read_rvl(path):
    with decoding(path, "RVL"):  # as the reader of bags calls it
        return decode_rvl(path.read_bytes())


def samples():
    """File names, each with its reader and a sound content."""
    points = np.random.default_rng(0).uniform([-9, 0, 2, 0], [9, 3, 30, 1], (120, 4)).astype("<f4")
    found = {
        "tum.txt": (read_poses, b"# time [s] tx ty tz qx qy qz qw\n" + b"1305031102.17 1 2 3 0 0.6 0 0.8\n" * 3),
        "kitti.txt": (read_poses, b"0,-1,0,0.5,1,0,0,2,0,0,1,3\n" * 3),
        "poses.log": (read_poses, f"0 0 1\n{_MATRIX}1 1 2\n{_MATRIX}".encode()),
        "named.csv": (read_points, b"id;x (m);y (m);z (m)\n0;1,5;2;3\n1;4;5,25;6\n"),
        "bare.xyz": (read_points, b"// X Y Z\n2\n1.5 2 3 9\n4 5 6 9\n"),
        "scan.bin": (read_points, points.tobytes()),
        "ascii.ply": (read_points, (_PLY.format("ascii") + "1 2 3\n4 5 6\n2 0 1\n").encode()),
        "binary.ply": (
            read_points,
            _PLY.format("binary_little_endian").encode() + struct.pack("<6f3I", *range(6), 2, 0, 1),
        ),
        "depth.rvl": (_read_rvl, struct.pack("<4I", 4, 2, 0x13222224, 0x11111000)),
        "depth.pfm": (read_depth, b"PF\n2 2\n-1.0\n" + np.ones(12, "<f4").tobytes()),
    }
    for encoding in ("ascii", "binary", "binary_compressed"):
        stream = BytesIO()
        pypcd4.PointCloud.from_xyz_points(np.ones((9, 3), "f4")).save(stream, pypcd4.Encoding(encoding))
        found[f"{encoding}.pcd"] = (read_points, stream.getvalue())
    for name, options in {"half": {"tiffinfo": {339: 3, 274: 1}}, "lzw": {"compression": "tiff_lzw"}}.items():
        stream = BytesIO()
        Image.fromarray(np.full((3, 4), 15360, np.uint16)).save(stream, "TIFF", **options)
        found[f"{name}.tif"] = (read_depth, stream.getvalue())
    return found


def mutated(content, random):
    for _ in range(random.integers(1, 4)):
        start = int(random.integers(len(content) + 1))
        end, word = start + int(random.integers(9)), _WORDS[random.integers(len(_WORDS))]
        numbers = list(re.finditer(rb"[\d.]+", content[:400]))
        kind = random.integers(6)
        if kind < 2 and numbers:
            start, end = numbers[random.integers(len(numbers))].span()
        elif kind < 4:
            end, word = start + 1, random.bytes(1)
        elif kind == 4:
            end, word = (len(content), b"") if random.random() < 0.3 else (start, content[start : start + 40])
        content = content[:start] + word + content[end:]
    return content


def is_read(reader, path):
    """False for a refusal that the reader meant. A slip of ours, passed off as damage to the file, is raised."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)
            reader(path)
    except InputError as error:
        if isinstance(error.__cause__, MemoryError | TypeError | AttributeError | NameError | RecursionError):
            raise
        return False
    return True
