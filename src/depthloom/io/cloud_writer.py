"""Writing clouds: binary PLY and PCD, and KITTI's raw `.bin`."""

from pathlib import Path
from warnings import warn

import numpy as np

from depthloom.geometry.point_cloud import Cloud
from depthloom.io.atomic import atomic_path

WRITTEN_CLOUD_SUFFIXES = (".ply", ".pcd", ".bin")
PLY_HEADER = ["ply", "format binary_little_endian 1.0"]


def write_cloud(path: str | Path, cloud: Cloud, with_trust: bool = False) -> None:
    """Write a cloud. PLY and PCD store `Cloud.columns`, with colours; `.bin` stores the reflectance, or 0."""
    suffix, is_double = Path(path).suffix.lower(), cloud.points.dtype == np.float64
    if is_double and suffix != ".ply":
        warn(
            f"a {suffix} cloud holds float32, which is coarse this far from the world's origin; write .ply, or give "
            "poses with a nearer origin.",
            stacklevel=1,
        )
    points = np.asarray(cloud.points, "<f8" if is_double and suffix == ".ply" else "<f4")
    if suffix == ".bin":
        reflectance = np.zeros(len(cloud)) if cloud.reflectance is None else cloud.reflectance
        return write_tables(path, [], [points, np.asarray(reflectance, "<f4")[:, None]])
    assert cloud.colours is not None
    columns = cloud.columns(with_trust)
    if suffix == ".ply":
        extra = list(columns)[4:]
        header = [
            *PLY_HEADER,
            *vertex_header(points),
            *(f"property float {name.replace('normal_', 'n')}" for name in extra),
        ]
        values = (np.asarray(columns[name], "<f4")[:, None] for name in extra)
        return write_tables(path, [*header, "end_header"], [points, cloud.colours, *values])
    header = ["VERSION 0.7", f"FIELDS {' '.join(columns)}"]
    header += [name + value * len(columns) for name, value in (("SIZE", " 4"), ("TYPE", " F"), ("COUNT", " 1"))]
    header += [f"WIDTH {len(cloud)}", "HEIGHT 1", "VIEWPOINT 0 0 0 1 0 0 0", f"POINTS {len(cloud)}", "DATA binary"]
    return write_tables(path, header, [np.stack(list(columns.values()), axis=1, dtype="<f4")])


def vertex_header(points: np.ndarray) -> list[str]:
    axes = [f"property {'double' if points.itemsize == 8 else 'float'} {axis}" for axis in "xyz"]
    return [f"element vertex {len(points)}", *axes, *(f"property uchar {name}" for name in ("red", "green", "blue"))]


def write_tables(path: str | Path, header: list[str], *tables: list[np.ndarray]) -> None:
    """Write the `header` lines, then each table in binary, row by row. A table is a list of arrays of equal length."""
    with atomic_path(path) as partial, partial.open("wb") as stream:
        stream.write("".join(f"{line}\n" for line in header).encode())
        for columns in tables:
            stream.write(np.hstack([np.ascontiguousarray(column).view(np.uint8) for column in columns]).ravel().data)
