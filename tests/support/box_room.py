"""A box of a room with a ball in it, whose depth, colour and surface are known exactly."""

from pathlib import Path

import numpy as np
import yaml
from PIL import Image
from scipy.spatial.transform import Rotation

from depthloom.geometry.calibration import Calibration
from depthloom.geometry.projection import unproject

LOW, HIGH = np.array([-1.5, -1.2, -2.0]), np.array([1.7, 0.9, 3.0])
BALL, RADIUS = np.array([0.2, 0.2, 1.8]), 0.4
CAMERA = Calibration(np.array([[60, 0, 41.0], [0, 62, 28.5], [0, 0, 1]]), size=(60, 80))


def pose(turn=(0, 0, 0), place=(0, 0, 0)):
    return np.r_[np.c_[Rotation.from_rotvec(turn).as_matrix(), place], [[0, 0, 0, 1]]]


def walk(count=6):
    return [pose((0.05, 0.3 - 0.1 * i, 0.02 * i), (0.15 * i - 0.4, 0.03 * i, 0.08 * i)) for i in range(count)]


def colour(points):
    return 128 + 100 * np.sin(points @ [[3, 0, 2], [1, 3, 0], [0, 2, 3]])


def view(world_from_camera, camera=CAMERA, ball=True):
    """Depth and image."""
    origin = world_from_camera[:3, 3]
    rays = unproject(np.ones(camera.size, np.float32), camera).astype(float) @ world_from_camera[:3, :3].T
    with np.errstate(all="ignore"):
        depth = np.maximum((LOW - origin) / rays, (HIGH - origin) / rays).min(1)
        along, square = rays @ (BALL - origin), (rays**2).sum(1)
        front = (along - np.sqrt(along**2 - square * (((BALL - origin) ** 2).sum() - RADIUS**2))) / square
    depth = np.nan_to_num(np.where(ball & (front > 0), front, depth))
    image = np.rint(colour(origin + np.nan_to_num(rays) * depth[:, None])).astype(np.uint8)
    return depth.reshape(camera.size).astype(np.float32), image.reshape(*camera.size, 3)


def off_walls(points):
    return np.minimum(abs(points - LOW), abs(points - HIGH)).min(1)


def off_ball(points):
    return abs(np.linalg.norm(points - BALL, axis=1) - RADIUS)


def off_surface(points):
    return np.minimum(off_walls(points), off_ball(points))


def write_capture(root, poses=None, stated=lambda pose: pose, sensor=lambda depth: depth, picture=CAMERA):
    """`stated` gives what the file says of each pose, and `sensor` what is stored of each depth map."""
    root, poses = Path(root), walk() if poses is None else poses
    for folder in ("depth", "image"):
        (root / folder).mkdir(parents=True)
    for number, each in enumerate(poses):
        np.save(root / f"depth/{number}.npy", sensor(view(each)[0]))
        Image.fromarray(view(each, picture)[1]).save(root / f"image/{number}.png")
    np.savetxt(root / "poses.txt", [stated(each).ravel() for each in poses])
    (root / "rig.yaml").write_text(
        yaml.safe_dump({"width": 80, "height": 60, "intrinsics": CAMERA.intrinsics.tolist()})
    )
