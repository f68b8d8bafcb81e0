"""Writing a coloured triangle mesh as PLY, OBJ or binary glTF."""

import json
import struct
from pathlib import Path
from typing import NamedTuple

import numpy as np

from depthloom.io.cloud_writer import PLY_HEADER, vertex_header, write_tables

MESH_SUFFIXES = (".ply", ".glb", ".obj")
_MAKER = "made by depthloom fuse"
_PLY = [*PLY_HEADER, f"comment {_MAKER}"]


class Mesh(NamedTuple):
    vertices: np.ndarray  # N×3 float64
    colours: np.ndarray  # N×3 uint8 RGB
    triangles: np.ndarray  # M×3, anticlockwise as seen from outside


def write_mesh(path: Path, mesh: Mesh, tolerance: float) -> None:
    """Write the format of the path's suffix. No vertex is rounded by more than `tolerance`."""
    is_far = np.spacing(np.float32(np.abs(mesh.vertices).max(initial=0))) / 2 > tolerance
    if path.suffix.lower() == ".glb":  # glTF has only float32, so a far mesh is stored about its middle
        _write_glb(path, mesh, mesh.vertices.mean(0) if is_far else np.zeros(3))
    elif path.suffix.lower() == ".obj":
        _write_obj(path, mesh, decimals=max(-int(np.floor(np.log10(tolerance))), 0))
    else:  # more programs read float32 than float64
        _write_ply(path, mesh, "<f8" if is_far else "<f4")


def is_own_mesh(path: Path) -> bool:
    """Whether the file begins as `write_mesh` begins one. A mesh editor that saves the file replaces that header."""
    with path.open("rb") as stream:
        start = stream.read(200)
    texts = "\n".join([*_PLY, "element"]).encode(), f"# {_MAKER}\nv ".encode()
    return start.startswith(texts) or start[20:].startswith(f'{{"asset": {{"generator": "{_MAKER}"'.encode())


def _write_ply(path: Path, mesh: Mesh, precision: str) -> None:
    vertices, triangles = np.asarray(mesh.vertices, precision), np.asarray(mesh.triangles, "<i4")
    faces = [f"element face {len(triangles)}", "property list uchar int vertex_indices"]
    header, threes = [*_PLY, *vertex_header(vertices), *faces, "end_header"], np.full((len(triangles), 1), 3, "u1")
    write_tables(path, header, [vertices, mesh.colours], [threes, triangles])


def _write_obj(path: Path, mesh: Mesh, decimals: int) -> None:
    with path.open("wb") as stream:
        vertex = "v" + f" %.{decimals}f" * 3 + " %.3f" * 3
        np.savetxt(stream, np.hstack([mesh.vertices, mesh.colours / 255]), vertex, header=_MAKER)
        np.savetxt(stream, mesh.triangles + 1, "f %d %d %d")


def _write_glb(path: Path, mesh: Mesh, origin: np.ndarray) -> None:
    places, srgb = np.asarray(mesh.vertices - origin, "<f4"), mesh.colours / np.float32(255)
    linear = np.where(srgb <= 0.04045, srgb / 12.92, ((srgb + 0.055) / 1.055) ** 2.4)  # as glTF's vertex colours are
    arrays = places, np.asarray(linear, "<f4"), np.asarray(mesh.triangles, "<u4").ravel()
    *starts, length = np.cumsum([0, *(each.nbytes for each in arrays)]).tolist()
    vectors = {"componentType": 5126, "type": "VEC3", "count": len(places)}
    scene = {
        "asset": {"generator": _MAKER, "version": "2.0"},
        "scene": 0,
        "scenes": [{"nodes": [0]}],
        "nodes": [{"mesh": 0, "translation": origin.tolist()}],
        "meshes": [{"primitives": [{"attributes": {"POSITION": 0, "COLOR_0": 1}, "indices": 2, "material": 0}]}],
        "materials": [{"pbrMetallicRoughness": {"metallicFactor": 0}, "doubleSided": True}],
        "accessors": [
            {"bufferView": 0, **vectors, "min": places.min(0).tolist(), "max": places.max(0).tolist()},
            {"bufferView": 1, **vectors},
            {"bufferView": 2, "componentType": 5125, "type": "SCALAR", "count": mesh.triangles.size},
        ],
        "bufferViews": [
            {"buffer": 0, "byteOffset": start, "byteLength": each.nbytes}
            for start, each in zip(starts, arrays, strict=True)
        ],
        "buffers": [{"byteLength": length}],
    }
    text = json.dumps(scene).encode()
    text += b" " * (-len(text) % 4)
    with path.open("wb") as stream:
        stream.write(struct.pack("<4sIII4s", b"glTF", 2, 28 + len(text) + length, len(text), b"JSON") + text)
        stream.writelines([struct.pack("<I4s", length, b"BIN"), *(each.tobytes() for each in arrays)])
