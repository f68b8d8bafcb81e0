"""The clock and the frames that the speed benchmarks share."""

import time

import cv2
import numpy as np

from depthloom import demo
from depthloom.synthetic.raycast import Pinhole, render
from depthloom.synthetic.sensors import lidar_scan
from depthloom.synthetic.streets import street
from depthloom.synthetic.textures import make_textures

KITTI = (352, 1216)
MIDDLEBURY = (1088, 1376)


def milliseconds(*calls, repeats=15, clock=time.perf_counter):
    """Each call's median warm time. The calls take turns, so that a busy spell slows them all."""

    def once(call):
        start = clock()
        call()
        return 1000 * (clock() - start)

    return list(np.median([[once(call) for call in calls] for _ in range(repeats + 1)][1:], axis=0))


def street_frame(size):
    """A 64-line scan and its image."""
    rng = np.random.default_rng(0)
    textures = make_textures(rng)
    scene, camera = street(rng, len(textures)), Pinhole(*size, 0.6 * size[1], size[1] / 2, 0.45 * size[0])
    return lidar_scan(rng, scene, camera, 64, 0.3), (255 * render(scene, camera, textures)[0]).astype(np.uint8)


def holed_frame(size):
    """A depth camera's map, with its holes, and its image."""
    image, truth = demo.motorcycle()
    return cv2.resize(truth, size[::-1], interpolation=cv2.INTER_NEAREST), cv2.resize(image, size[::-1])


def small_frame(size, factor=4):
    """A small noisy map and its full-size image."""
    image, truth = demo.motorcycle()
    small = round(size[1] / factor), round(size[0] / factor)
    return cv2.resize(demo.shrunk(truth), small), cv2.resize(image, size[::-1])
