"""Writing clouds: binary PLY and PCD, and KITTI's raw `.bin`."""

from pathlib import Path
from warnings import warn

import numpy as np

from depthloom.geometry.point_cloud import Cloud
from depthloom.io.atomic import atomic_path

WRITTEN_CLOUD_SUFFIXES = (".ply", ".pcd", ".bin")


def write_cloud(path: str | Path, cloud: Cloud) -> None:
    """PLY and PCD take the colours, which must be there, and any normals. `.bin` takes the reflectance, or 0."""
    suffix = Path(path).suffix.lower()
    if suffix != ".ply" and cloud.points.dtype == np.float64:
        warn(
            f"a {suffix} cloud holds float32, which is coarse this far from the world's origin; write .ply, or give "
            "poses with a nearer origin.",
            stacklevel=1,
        )
    header, columns = {".ply": _ply, ".pcd": _pcd, ".bin": _bin}[suffix](cloud)
    records = np.hstack([np.ascontiguousarray(column).view(np.uint8) for column in columns])
    with atomic_path(path) as partial, partial.open("wb") as stream:
        stream.write("".join(f"{line}\n" for line in header).encode())
        stream.write(records.ravel().data)


def _ply(cloud: Cloud) -> tuple[list[str], list[np.ndarray]]:
    assert cloud.colours is not None
    kind, dtype = ("double", "<f8") if cloud.points.dtype == np.float64 else ("float", "<f4")
    properties = [f"{kind} {axis}" for axis in "xyz"] + [f"uchar {name}" for name in ("red", "green", "blue")]
    columns = [np.asarray(cloud.points, dtype), cloud.colours]
    if cloud.normals is not None:
        properties += [f"float n{axis}" for axis in "xyz"]
        columns.append(np.asarray(cloud.normals, "<f4"))
    header = ["ply", "format binary_little_endian 1.0", f"element vertex {len(cloud)}"]
    return [*header, *(f"property {text}" for text in properties), "end_header"], columns


def _pcd(cloud: Cloud) -> tuple[list[str], list[np.ndarray]]:
    assert cloud.colours is not None
    fields = ["x", "y", "z", "rgb"]
    packed = np.pad(cloud.colours[:, ::-1], ((0, 0), (0, 1)))  # PCL packs 0x00RRGGBB into a float's bytes
    columns = [np.asarray(cloud.points, "<f4"), packed]
    if cloud.normals is not None:
        fields += [f"normal_{axis}" for axis in "xyz"]
        columns.append(np.asarray(cloud.normals, "<f4"))
    header = ["VERSION 0.7", f"FIELDS {' '.join(fields)}"]
    header += [name + value * len(fields) for name, value in (("SIZE", " 4"), ("TYPE", " F"), ("COUNT", " 1"))]
    header += [f"WIDTH {len(cloud)}", "HEIGHT 1", "VIEWPOINT 0 0 0 1 0 0 0", f"POINTS {len(cloud)}", "DATA binary"]
    return header, columns


def _bin(cloud: Cloud) -> tuple[list[str], list[np.ndarray]]:
    reflectance = np.zeros(len(cloud)) if cloud.reflectance is None else cloud.reflectance
    return [], [np.asarray(cloud.points, "<f4"), np.asarray(reflectance, "<f4")[:, None]]
