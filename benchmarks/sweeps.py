"""What deskewing and --drop-hidden do to simulated sweeps, and deskewing to a real drive.

python benchmarks/sweeps.py [KITTI_RAW_DRIVE]
"""

import argparse
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np
from scipy.spatial import KDTree

import depthloom
from depthloom.captures.deskewing import deskew
from depthloom.captures.frame import Frame
from depthloom.geometry import Calibration
from depthloom.geometry.hidden import hidden_points
from depthloom.geometry.poses import Trajectory, displacement
from depthloom.geometry.projection import image_coordinates, land
from depthloom.geometry.scan import Scan
from depthloom.synthetic.raycast import Pinhole, Scene, cast
from depthloom.synthetic.streets import street

PINHOLE = Pinhole(375, 1242, 720, 620, 175)
INTRINSICS = np.array([[720, 0, 620], [0, 720, 175], [0, 0, 1]])
MOUNTS = {"KITTI's": (0.06, -0.08, -0.27), "nuScenes'": (0, -0.33, -0.76), "0.5 m aside": (0.5, 0, 0)}
VELOCITY = np.array([0, 0.3, 0, 0, 0, 15])  # a bend at 54 km/h
LATE = 0.03  # seconds from the LiDAR's facing forward to the picture
COLUMNS_AT_ONCE = 4


def streets(count: int, textures: int = 1) -> Iterator[tuple[np.random.Generator, Scene]]:
    random = np.random.default_rng(0)
    return ((random, street(random, textures)) for _ in range(count))


def rig(mount: tuple[float, ...]) -> Calibration:
    """The LiDAR has the camera's axes."""
    return Calibration(INTRINSICS, np.column_stack([np.eye(3), mount]), (PINHOLE.height, PINHOLE.width))


def sweep(
    random: np.random.Generator, scene: Scene, mount: tuple[float, ...], lines: int = 64, moving: bool = False
) -> Scan:
    """The front quarter of a turn at 10 Hz, with 2 cm of noise. Times count from the picture."""
    down, across = np.meshgrid(np.linspace(-3, 24, lines), np.arange(-45, 45, 0.18), indexing="ij")
    times = across / 3600 - LATE
    down, across = np.radians(down), np.radians(across + 0.18 * random.random((lines, 1)))
    rays = np.stack([np.sin(across) * np.cos(down), np.sin(down), np.cos(across) * np.cos(down)], -1)
    ranges = np.zeros(times.shape)
    for start in range(0, times.shape[1], COLUMNS_AT_ONCE):
        part = np.s_[:, start : start + COLUMNS_AT_ONCE]
        pose = displacement(VELOCITY * moving, times[part].mean())
        ranges[part] = cast(scene, pose[:3] @ (*mount, 1), rays[part] @ pose[:3, :3].T)[0]
    returned = (ranges > 0) & (ranges < 100) & (random.random(ranges.shape) > 0.05)
    points = rays * (ranges + random.normal(0, 0.02, ranges.shape))[..., None]
    return Scan(points[returned], times=times[returned])


def deskewed(scan: Scan, camera: Calibration) -> Scan:
    """As a capture with odometry at 100 Hz would be."""
    stamps = np.arange(-20, 21) * 10**7
    trajectory = Trajectory(stamps, displacement(VELOCITY, stamps / 1e9))
    return deskew(Frame(scan=scan, calibration=camera, trajectory=trajectory, nanoseconds=0), True)[0].scan


def first_hits(scene: Scene, depth: np.ndarray, scan: Scan, camera: Calibration) -> np.ndarray:
    """For each pixel of the projected scan, the share of the way to its return at which the camera's ray ends."""
    index, pixels, z = land(scan.points, camera)
    wins = z.astype(np.float32) == depth[pixels[:, 1], pixels[:, 0]]
    shares = cast(scene, np.zeros(3), scan[index[wins]].moved(camera.camera_from_lidar).points[None])[0][0]
    hits = np.full(depth.shape, np.nan)
    hits[pixels[wins, 1], pixels[wins, 0]] = np.where(shares > 0, shares, np.inf)
    return hits


def simulated_deskewing(count: int) -> None:
    mount, errors = MOUNTS["KITTI's"], {"as stored": [], "deskewed": [], "at rest": []}
    camera = rig(mount)
    for random, scene in streets(count):
        stored = sweep(random, scene, mount, moving=True)
        scans = stored, deskewed(stored, camera), sweep(random, scene, mount)
        for found, scan in zip(errors.values(), scans, strict=True):
            hits = first_hits(scene, depthloom.project(scan, camera), scan, camera)
            found.append(abs(hits[~np.isnan(hits)] - 1))
    for name, found in errors.items():
        print(f"{name}: {(np.concatenate(found) > 0.05).mean():.1%} of the pixels over 5 % wrong, in {count} streets")


def simulated_hiding(count: int) -> None:
    for name, mount in MOUNTS.items():
        camera, totals, dropped = rig(mount), np.zeros(2), np.zeros((2, 2))
        for random, scene in streets(count):
            scan = sweep(random, scene, mount)
            depth = depthloom.project(scan, camera)
            hits = first_hits(scene, depth, scan, camera)
            kinds = np.array([hits < 0.87, hits > 0.99])
            totals += kinds.sum(axis=(1, 2))
            rules = depthloom.project(scan, camera, drop_hidden=True) == 0, hidden_points(depth)
            dropped += [(kinds & rule).sum(axis=(1, 2)) for rule in rules]
        for rule, (hidden, visible) in zip(("the LiDAR's place", "the map alone"), dropped / totals, strict=True):
            print(f"{name} rig, by {rule}: {hidden:.0%} of {totals[0]:.0f} hidden returns go, {visible:.2%} of visible")


def in_world(frame: Frame) -> np.ndarray:
    index = land(frame.scan.points, frame.calibration)[0]
    return frame.scan[index].moved(frame.world_from_camera @ frame.calibration.camera_from_lidar).points


def wall_gaps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """From the second sweep's points to the upright planes of the first."""
    distances, near = KDTree(first).query(second[::4], 12)
    patches = first[near]
    centres = patches.mean(axis=1)
    _, extents, axes = np.linalg.svd(patches - centres[:, None], full_matrices=False)
    is_wall = (distances[:, -1] < 0.6) & (extents[:, 2] < 0.3 * extents[:, 1]) & (abs(axes[:, 2, 2]) < 0.5)
    return abs(np.einsum("ij,ij->i", second[::4] - centres, axes[:, 2]))[is_wall]


def picture_match(frame: Frame) -> tuple[float, float]:
    """Over five returns of a line, how changes of brightness correlate with those of range, and of reflectance."""
    index = land(frame.scan.points, frame.calibration)[0]
    seen = frame.scan[index]
    places = image_coordinates(seen.points, frame.calibration)[0].astype(np.float32)
    grey = cv2.GaussianBlur(np.log1p(frame.image.mean(axis=2, dtype=np.float32)), (0, 0), 1)
    brightness = cv2.remap(grey, places[None], None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)[0]
    shade, ranges, shine = (
        (values[5:] - values[:-5])[index[5:] - index[:-5] == 5]
        for values in (brightness, np.log(np.linalg.norm(seen.points, axis=1)), seen.intensity)
    )
    return np.corrcoef(abs(shade), abs(ranges).clip(max=0.2))[0, 1], np.corrcoef(shade, shine)[0, 1]


def real_deskewing(drive: Path) -> None:
    for name, wanted in (("as stored", False), ("deskewed", True)):
        frames = list(depthloom.open_capture(drive, deskew=wanted))
        clouds = [in_world(frame) for frame in frames]
        gaps = np.concatenate([wall_gaps(*pair) for pair in pairwise(clouds)])
        edges, marks = np.mean([picture_match(frame) for frame in frames], axis=0)
        print(
            f"{name}, {len(frames)} frames: walls lie {100 * np.median(gaps):.2f} cm from the last sweep's; the "
            f"picture correlates by {edges:.3f} with steps of range, and by {marks:.3f} with reflectance"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("drive", nargs="?", type=Path)
    parser.add_argument("--streets", type=int, default=12)
    args = parser.parse_args()
    simulated_deskewing(args.streets)
    simulated_hiding(args.streets)
    if args.drive:
        real_deskewing(args.drive)


if __name__ == "__main__":
    main()
