"""How well a trainer's maps agree between views: `python benchmarks/views.py COLMAP_PROJECT [MODEL ...]`.

Each pixel with depth is projected into the next photograph, and compared if that has depth there. Pixels that are
hidden in the next view count as differing.
"""

import sys
from dataclasses import replace
from itertools import pairwise

import numpy as np

import depthloom
from depthloom.captures.capture import Capture
from depthloom.geometry.projection import land, unproject
from depthloom.inference.predictor import Predictor
from depthloom.pipeline.products import is_sky
from depthloom.pipeline.views import cross_checked

LIMIT = 0.05


def agreement(capture: Capture, maps: list[np.ndarray]) -> str:
    compared = differing = 0
    for (frame, depth), (following, its_depth) in pairwise(zip(capture, maps, strict=True)):
        transform = np.linalg.inv(following.world_from_camera) @ frame.world_from_camera
        camera = replace(following.calibration, camera_from_lidar=transform)
        _, pixels, z = land(unproject(depth, frame.calibration), camera)
        there = its_depth[pixels[:, 1], pixels[:, 0]]
        compared += np.count_nonzero(there)
        differing += np.count_nonzero((there > 0) & (abs(z - there) > LIMIT * there))
    return f"{np.mean([(each > 0).mean() for each in maps]):.1%} taken, {differing / compared:.1%} of them differ"


if __name__ == "__main__":
    capture = depthloom.open_capture(sys.argv[1])
    for model in sys.argv[2:] or ["dcga-lite"]:
        alone = Predictor("complete", model)
        for name, predict in (("alone", alone), ("checked", cross_checked(alone, capture))):
            results = list(map(predict, capture))
            masked = agreement(capture, [each.depth * each.valid for each in results])
            whole = agreement(capture, [each.depth * ~is_sky(each) for each in results])
            print(f"{model}, {name}. Valid pixels: {masked}. All but the sky: {whole}.")
