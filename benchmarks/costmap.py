"""The node's marking and clearing clouds, from 16 of a drive's 64 lines and judged by all of them.

    python benchmarks/costmap.py KITTI_RAW_DRIVE [MODEL]

Voxels are 0.1 m, out to 30 m. An obstacle is a voxel with a return 0.3 to 2 m above the ground, and a ray clears each
voxel that it enters. The exit status is 1 if a ray clears an obstacle that the 16 lines hit.
"""

import sys
import time
from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np

import depthloom
from depthloom.geometry.point_cloud import Cloud
from depthloom.geometry.poses import apply
from depthloom.node.framing import find_inputs
from depthloom.node.service import Service
from depthloom.node.settings import Settings
from depthloom.ros.composing import TOPICS, Composer, Origin
from depthloom.ros.messages import POINTS, Decoder, Link, to_scan

VOXEL, REACH = 0.1, 30
SECONDS = defaultdict(list)  # by topic, from the message before


def played(drive: str, settings: Settings) -> Iterator[tuple]:
    """Each frame, a mask of the points that the node was given, and its messages."""
    service, composer = Service(settings, find_inputs(lambda _: None)), Composer()
    for frame in depthloom.open_capture(drive):
        points, camera = frame.scan.points, Origin(frame.nanoseconds, "camera")
        lines = np.r_[0, np.cumsum(np.diff(np.arctan2(points[:, 1], points[:, 0]) % (2 * np.pi)) < -np.pi)]
        mount = Link.from_matrix(0, "camera", "lidar", frame.calibration.camera_from_lidar)
        pose = Link.from_matrix(frame.nanoseconds, "odom", "camera", frame.world_from_camera)
        service.receive("tf_static", composer.transforms([mount]))
        service.receive("tf", composer.transforms([pose]))
        service.receive("camera_info", composer.info(frame.calibration, camera))
        service.receive("image", composer.image(frame.image, "rgb8", camera))
        given = Cloud(points[shown := lines % 4 == 0], np.ones(shown.sum(), bool))
        service.receive("points", composer.cloud(given, camera._replace(frame_id="lidar")))
        messages, last = {}, time.perf_counter()
        for name, content in service.step(0):
            SECONDS[name].append(time.perf_counter() - last)
            messages[name], last = Decoder().decode(TOPICS.get(name, POINTS), content), time.perf_counter()
        yield frame, shown, messages


def ground_of(scan: np.ndarray) -> np.ndarray:
    """(a, b, c) of the plane z = ax + by + c, fitted ever more tightly to the road ahead."""
    road = scan[(scan[:, 0] > 3) & (scan[:, 0] < REACH) & (abs(scan[:, 1]) < 4)]
    basis, plane = np.c_[road[:, :2], np.ones(len(road))], np.array([0, 0, -1.73])
    for slack in (0.4, 0.2, 0.1, 0.05):
        near = abs(basis @ plane - road[:, 2]) < slack
        plane = np.linalg.lstsq(basis[near], road[near, 2], rcond=None)[0]
    return plane


def voxels(points: np.ndarray) -> np.ndarray:
    return np.unique((np.floor(points / VOXEL).astype(np.int64) + 2048) @ (1, 4096, 4096**2))


def obstacles(points: np.ndarray, ground: np.ndarray) -> np.ndarray:
    height = points[:, 2] - points[:, :2] @ ground[:2] - ground[2]
    return voxels(points[(height > 0.3) & (height < 2) & (np.hypot(*points[:, :2].T) < REACH)])


def traced(start: np.ndarray, ends: np.ndarray) -> np.ndarray:
    lengths, steps = np.linalg.norm(ends - start, axis=1), np.arange(0, REACH, VOXEL / 4)
    rays, along = np.nonzero(steps < lengths[:, None])
    return voxels(start + (ends - start)[rays] * (steps[along] / lengths[rays])[:, None])


if __name__ == "__main__":
    counts: Counter[str] = Counter()
    for frame, shown, messages in played(sys.argv[1], Settings(model=(sys.argv[2:] or [None])[0], max_wait=0)):
        scan, lidar_from_camera = frame.scan.points, np.linalg.inv(frame.calibration.camera_from_lidar)
        marking, clearing = (
            apply(lidar_from_camera, to_scan(messages[f"costmap/{name}"]).points) for name in ("marking", "clearing")
        )
        ground, cleared = ground_of(scan), traced(lidar_from_camera[:3, 3], clearing)
        in_view = abs(scan[:, 1]) < 0.8 * scan[:, 0]
        hit = obstacles(scan[shown], ground)
        others = np.setdiff1d(obstacles(scan[in_view], ground), hit)
        found = {
            "frames": 1,
            "rays": len(clearing),
            "voxels cleared": len(cleared),
            "obstacles that the 16 lines hit": len(hit),
            "of those, cleared": np.isin(hit, cleared).sum(),
            "obstacles in view that only the other lines hit": len(others),
            "of the others, cleared": np.isin(others, cleared).sum(),
            "of the others, marked": np.isin(others, obstacles(marking, ground)).sum(),
        }
        counts.update(found)
    print(*(f"{name}: {count}" for name, count in counts.items()), sep="\n")
    print(*(f"{name}: {1000 * np.median(each):.1f} ms" for name, each in SECONDS.items()), sep="\n")
    sys.exit(bool(counts["of those, cleared"]))
