"""Coloured triangle meshes, as binary PLY."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from depthloom.io.atomic import atomic_path

_OPENING = b"ply\nformat binary_little_endian 1.0\ncomment made by depthloom fuse\n"


class Mesh(NamedTuple):
    vertices: np.ndarray  # N×3 float64
    colours: np.ndarray  # N×3 uint8 RGB
    triangles: np.ndarray  # M×3, anticlockwise as seen from outside


def write_mesh(path: Path, mesh: Mesh, tolerance: float) -> None:
    """Coordinates are doubles only if floats would move them by over `tolerance`, since fewer programs read those."""
    is_far = np.spacing(np.float32(np.abs(mesh.vertices).max(initial=0))) / 2 > tolerance
    vertices = np.empty(len(mesh.vertices), [("place", "<f8" if is_far else "<f4", 3), ("colour", "u1", 3)])
    vertices["place"], vertices["colour"] = mesh.vertices, mesh.colours
    faces = np.empty(len(mesh.triangles), [("count", "u1"), ("corners", "<i4", 3)])
    faces["count"], faces["corners"] = 3, mesh.triangles
    header = [
        f"element vertex {len(vertices)}",
        *(f"property {'double' if is_far else 'float'} {axis}" for axis in "xyz"),
        *(f"property uchar {name}" for name in ("red", "green", "blue")),
        f"element face {len(faces)}",
        "property list uchar int vertex_indices",
        "end_header\n",
    ]
    with atomic_path(path) as partial, partial.open("wb") as stream:
        stream.writelines([_OPENING, "\n".join(header).encode(), vertices.data, faces.data])


def is_own_mesh(path: Path) -> bool:
    """Whether `write_mesh` wrote it. An editor that saves it again writes a header of its own."""
    with path.open("rb") as stream:
        return stream.read(len(_OPENING) + 7) == _OPENING + b"element"
