"""A made-up capture: a depth camera that slides and turns before a textured wall and floor."""

from pathlib import Path

import numpy as np
from PIL import Image


def write_walk(folder, frames, size=(24, 32), share=0.3):
    """Write depth/ in millimetres, with `share` of it measured, images/, K.txt and poses.txt. Return the poses."""
    folder, (height, width) = Path(folder), size
    intrinsics = np.array([[width, 0, (width - 1) / 2], [0, width, (height - 1) / 2], [0, 0, 1]])
    rays = np.dstack((*np.meshgrid(range(width), range(height)), np.ones(size))) @ np.linalg.inv(intrinsics).T
    random, poses = np.random.default_rng(0), np.tile(np.eye(4), (frames, 1, 1))
    for part in ("depth", "images"):
        (folder / part).mkdir(parents=True)
    for index, pose in enumerate(poses):
        turn = 0.1 * np.sin(index / 10)
        pose[0], pose[2] = (np.cos(turn), 0, np.sin(turn), 0.03 * index), (-np.sin(turn), 0, np.cos(turn), 0)
        directions = rays @ pose[:3, :3].T
        depth = 1 / np.maximum(directions[..., 2] / 4, directions[..., 1])
        colours = 128 + 100 * np.sin(3 * (directions * depth[..., None] + pose[:3, 3]))
        measured = depth * random.normal(1000, 10, size) * (random.random(size) < share)
        Image.fromarray(measured.astype(np.uint16)).save(folder / f"depth/{index:04d}.png")
        Image.fromarray(colours.astype(np.uint8)).save(folder / f"images/{index:04d}.png")
    np.savetxt(folder / "K.txt", intrinsics)
    np.savetxt(folder / "poses.txt", poses.reshape(-1, 16))
    return poses
