"""Small COLMAP projects: written as text here, and turned into binary by pycolmap."""

import numpy as np
import pycolmap
from PIL import Image
from scipy.spatial.transform import Rotation

WIDTH, HEIGHT = 160, 120
WALL = 8.0  # the world's z of every point, before any scaling


def wall_points(count=60):
    """On a grid, so that no two share a pixel."""
    index = np.arange(count)
    return np.column_stack([index % 10 * 0.61 - 2.9, index // 10 * 0.73 - 1.9, np.full(count, WALL)])


def write_project(
    root,
    names=("a.png", "b.png", "c.png"),
    *,
    place="sparse/0",
    camera="PINHOLE 140 135 81 58.5",
    points=None,
    errors=None,
    saw=lambda image, point: True,
    scale=1.0,
    binary=True,
    pictures=True,
):
    """Image i is all of the grey level 10·(i + 1). Returns the model's folder."""
    folder = root / place
    folder.mkdir(parents=True)
    points = scale * (wall_points() if points is None else points)
    kind, parameters = camera.split(maxsplit=1)
    images, tracks = [], [[] for _ in points]
    for index, name in enumerate(names):
        x, y, z, w = Rotation.from_rotvec([0.02 * index, -0.04 * index, 0.03]).as_quat()
        pose = " ".join(map(str, [w, x, y, z, *scale * np.array([0.3 * index, 0.1, 0.2 * index])]))
        seen = [point for point in range(len(points)) if saw(index, point)]
        for feature, point in enumerate(seen):
            tracks[point].append(f"{index + 1} {feature}")
        images.append(f"{index + 1} {pose} 1 {name}\n" + " ".join(f"1.5 2.5 {3 * point + 1}" for point in seen))
        if pictures:
            write_picture(root / "images" / name, 10 * (index + 1))
    rows = [
        f"{3 * point + 1} {x} {y} {z} 0 0 0 {(errors or {}).get(point, 0.4)} {' '.join(tracks[point])}"
        for point, (x, y, z) in enumerate(points)
    ]
    texts = {"cameras": [f"1 {kind} {WIDTH} {HEIGHT} {parameters}"], "images": images, "points3D": rows}
    for part, lines in texts.items():
        (folder / f"{part}.txt").write_text("\n".join(["# a comment", *lines, ""]), encoding="utf-8")
    if binary:
        loaded = pycolmap.Reconstruction(str(folder))
        for index, name in enumerate(names):
            loaded.images[index + 1].name = name
        loaded.write_binary(str(folder))
        for part in texts:
            (folder / f"{part}.txt").unlink()
    return folder


def write_picture(path, grey, size=(WIDTH, HEIGHT)):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("L", size, grey).save(path)
