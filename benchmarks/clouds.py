"""What clouds keep of real scans, and how many of their points fly.

    python benchmarks/clouds.py SCANS IMAGES CALIBRATIONS [--model NAME]

The three folders are laid out as in KITTI's object set.
"""

import argparse

import numpy as np
from scipy.ndimage import minimum_filter
from scipy.spatial import KDTree
from sweeps import MOUNTS, PINHOLE, first_hits, rig, streets, sweep

import depthloom
from depthloom.geometry import Calibration
from depthloom.geometry.projection import unproject
from depthloom.synthetic.raycast import render
from depthloom.synthetic.textures import make_textures

STREETS = 12


def far_returns(sparse: np.ndarray, camera: Calibration) -> np.ndarray:
    """Those beyond 30 m that have none 15 % nearer within 3 pixels."""
    points = unproject(sparse * (sparse < 1.15 * minimum_filter(np.where(sparse > 0, sparse, np.inf), 7)), camera)
    return points[np.linalg.norm(points, axis=1) > 30]


def count_covered(points: np.ndarray, *groups: np.ndarray) -> list[int]:
    tree = KDTree(points, 64, compact_nodes=False, balanced_tree=False)
    return [int((tree.query(returns, distance_upper_bound=0.3)[0] < 0.3).sum()) for returns in groups]


def count_flying(depth: np.ndarray, truth: np.ndarray) -> int:
    """Points between the nearest and the farthest true depth within 3 pixels, and over 5 % from each of those 49."""
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(np.where(truth > 0, truth, np.inf), 3, "edge"), (7, 7))
    doubtful = (depth > 0) & (abs(depth - truth) > 0.05 * depth)
    ratios = windows[doubtful].reshape(-1, 49) / depth[doubtful][:, None]
    return int(((abs(ratios - 1) > 0.05).all(axis=1) & (ratios.min(axis=1) < 1) & (ratios.max(axis=1) > 1)).sum())


def simulated(model: str) -> None:
    """Here it is known what the camera sees, and what flies."""
    mount, textures = MOUNTS["KITTI's"], make_textures(np.random.default_rng(0))
    camera, flying, kept, totals = rig(mount), 0, np.zeros(2), np.zeros(2)
    for index, (random, scene) in enumerate(streets(STREETS, len(textures))):
        image, truth = render(scene, PINHOLE, textures)
        scan = sweep(random, scene, mount, (64, 16)[index % 2])
        sparse = depthloom.project(scan, camera)
        returns = unproject(sparse * (first_hits(scene, sparse, scan, camera) > 0.99), camera)
        groups = returns, returns[np.linalg.norm(returns, axis=1) > 30]
        totals += [len(group) for group in groups]
        result = depthloom.complete(sparse, image, model=model)
        flying += count_flying(result.depth * result.valid, truth)
        kept += count_covered(depthloom.to_points(result, camera), *groups)
    every, far = kept / totals
    print(
        f"{STREETS} simulated streets: {every:.2%} of {totals[0]:.0f} visible returns, {far:.2%} of "
        f"{totals[1]:.0f} far ones; {flying} flying points"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("scans", "images", "calibrations"):
        parser.add_argument(name)
    parser.add_argument("--model", default="dcga-lite")
    args = parser.parse_args()
    capture = depthloom.open_capture(args.scans, image=args.images, calib=args.calibrations)
    covered, total = 0, 0
    for frame in capture:
        result, camera = depthloom.complete(frame.depth, frame.image, model=args.model), frame.calibration
        returns = far_returns(frame.depth, camera)
        covered += count_covered(depthloom.to_points(result, camera), returns)[0]
        total += len(returns)
    print(f"{len(capture)} real scans: {covered / total:.2%} of {total} far returns")
    simulated(args.model)


if __name__ == "__main__":
    main()
