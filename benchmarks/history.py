"""What a Stream gains over single frames on simulated journeys, and what it costs.

python benchmarks/history.py [PART ...] [--seeds N ...] [--model NAME]
"""

import argparse
import sys
import time
from functools import cache, partial
from pathlib import Path

import numpy as np

import depthloom
from depthloom.cli import keep_freed_memory
from depthloom.geometry.calibration import Calibration
from depthloom.synthetic.raycast import Pinhole

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
import journeys

STREET, ROOM = Pinhole(176, 608, 360, 303.5, 80), Pinhole(240, 320, 260, 159.5, 119.5)
KITTI, KINECT = Pinhole(352, 1216, 720, 607.5, 160), Pinhole(480, 640, 520, 319.5, 239.5)
CAMERA_FROM_LIDAR = np.array([[1, 0, 0, 0], [0, 1, 0, -0.08], [0, 0, 1, -0.27], [0, 0, 0, 1]])
FRAMES, WARM_UP = 20, 4
JUMP, FARTHEST = 0.05, 80


def calibration_of(camera):
    intrinsics = [[camera.focal, 0, camera.centre_x], [0, camera.focal, camera.centre_y], [0, 0, 1]]
    return Calibration(intrinsics, CAMERA_FROM_LIDAR, (camera.height, camera.width))


@cache
def drive(seed, camera=STREET, frames=FRAMES, speed=8.0):
    """Each shot with its skewed 64-line sweep."""
    rng = np.random.default_rng(seed)
    journey = journeys.drive(rng, speed)
    return [(shot, journey.sweep(rng, shot.stamp, CAMERA_FROM_LIDAR)) for shot in journey.shots(rng, camera, frames)]


def lines_of(sweeps, lines):
    step = 64 // lines
    return [(shot, sweep[step // 3 :: step].reshape(-1, 3)) for shot, sweep in sweeps]


@cache
def walk(seed, camera=ROOM, frames=FRAMES, speed=0.4):
    """Each shot with 300 new points that are 1 % off."""
    rng = np.random.default_rng(seed)
    shots = list(journeys.walk(rng, speed).shots(rng, camera, frames))
    shape = camera.height, camera.width
    chosen = (rng.random(shape) < 300 / np.prod(shape) for _ in shots)
    return [(shot, shot.depth * next(chosen) * rng.normal(1, 0.01, shape)) for shot in shots]


def as_map(depth, camera):
    return depthloom.project(depth, calibration_of(camera)) if depth.shape[1] == 3 else depth


def alone(frames, camera, model):
    return [depthloom.complete(as_map(depth, camera), shot.image, model=model).depth for shot, depth in frames]


def streamed(frames, camera, model, posed=True):
    stream = depthloom.Stream(calibration_of(camera), model)
    return [
        stream.complete(depth, shot.image, world_from_camera=shot.world_from_camera if posed else None).depth
        for shot, depth in frames
    ]


def errors(depths, frames):
    """For each frame, the summed error within the sensor's field, on moving things, in their wake, and all over.

    It is absolute for a scan and relative for a map, as is usual in streets and in rooms.
    """
    rows = []
    for index, (depth, (shot, given)) in enumerate(zip(depths, frames, strict=True)):
        scored = (shot.depth > 0) & (shot.depth < FARTHEST)
        error = abs(depth - shot.depth) * scored
        if given.shape[1] == 3:
            field = error[round(STREET.centre_y + STREET.focal * np.tan(journeys.LINES[0])) :]
        else:
            field = error = error / np.where(scored, shot.depth, 1)
        wake = np.any([earlier.moving for earlier, _ in frames[max(index - 3, 0) : index + 1]], 0) & ~shot.moving
        rows.append((field.sum(), error[shot.moving].sum(), error[wake].sum(), error.sum()))
    return np.array(rows)


def accuracy(seeds, model):
    print("| error over single frames' | all frames | worst frame | moving things | their wake | worst picture |")
    cases = [
        (f"drive, {lines} lines", STREET, [lines_of(drive(seed), lines) for seed in seeds]) for lines in (4, 16, 64)
    ]
    for name, camera, trips in [*cases, ("walk, 300 points", ROOM, [walk(seed) for seed in seeds])]:
        single = np.array([errors(alone(frames, camera, model), frames) for frames in trips])
        for posed in (True, False):
            ours = np.array([errors(streamed(frames, camera, model, posed), frames) for frames in trips])
            whole, moving, wake, _ = ours[:, WARM_UP:].sum((0, 1)) / single[:, WARM_UP:].sum((0, 1))
            worst = (ours / single.clip(1e-9))[:, 1:].max((0, 1))
            figures = whole, worst[0], moving, wake, worst[3]
            print(f"| {name}{'' if posed else ', no poses'} |", *(f"{each:.2f} |" for each in figures), flush=True)


def jumps(depths, frames):
    """The share of pixels that change by over `JUMP` between two frames, outside the sky and what moves."""
    still = np.all([(shot.depth > 0) & ~shot.moving for shot, _ in frames], 0)
    return np.mean(abs(np.diff(np.log(depths[WARM_UP:]), axis=0))[:, still] > JUMP)


def steadiness(seeds, model):
    print("| pixels that jump, with a still camera | single frames | Stream | ratio |")
    cases = (
        ("street, 16 lines", STREET, [lines_of(drive(seed, frames=12, speed=0), 16) for seed in seeds]),
        ("room, 300 points", ROOM, [walk(seed, frames=12, speed=0) for seed in seeds]),
    )
    for name, camera, trips in cases:
        single, ours = (
            np.mean([jumps(run(frames, camera, model), frames) for frames in trips])
            for run in (alone, partial(streamed, posed=False))
        )
        print(f"| {name} | {single:.2%} | {ours:.2%} | {ours / single:.2f} |", flush=True)


def cost(_, model):
    print("| time for a frame | single | Stream | ratio |")
    street = lines_of(drive(0, KITTI, 10), 64)
    for name, camera, frames, posed in (
        ("1216×352, 64 lines", KITTI, street, True),
        ("the same, with poses from the scans", KITTI, street, False),
        ("640×480, 300 points", KINECT, walk(0, KINECT, 10), True),
    ):
        stream, times = depthloom.Stream(calibration_of(camera), model), []
        for shot, depth in frames:
            start = time.perf_counter()
            alone([(shot, depth)], camera, model)
            middle = time.perf_counter()
            stream.complete(depth, shot.image, world_from_camera=shot.world_from_camera if posed else None)
            times.append((middle - start, time.perf_counter() - middle))
        single, ours = 1000 * np.median(times[2:], 0)
        print(f"| {name} | {single:.0f} ms | {ours:.0f} ms | {ours / single:.2f} |", flush=True)


PARTS = {"accuracy": accuracy, "steadiness": steadiness, "cost": cost}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}; by default, all")
    parser.add_argument("--seeds", type=int, nargs="+", default=[10, 11], help="one for each journey")
    parser.add_argument("--model", default="dcga-lite")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()}")
    keep_freed_memory()
    for part in arguments.parts or PARTS:
        PARTS[part](arguments.seeds, arguments.model)
