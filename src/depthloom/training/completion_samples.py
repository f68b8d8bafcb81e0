"""Samples for `dcga-lite`: every kind of scene under every kind of sensor, since a model fails on what it never saw."""

from collections.abc import Callable, Collection, Iterable, Mapping

import cv2
import numpy as np

from depthloom.errors import InputError
from depthloom.geometry.visibility import NEARER
from depthloom.synthetic import lidar, sensors, spoilers
from depthloom.synthetic.builder import log_uniform
from depthloom.training import completion_views as views
from depthloom.training.completion_scans import ScanUse, split_scan
from depthloom.training.completion_spoiling import ANY, FULL_SCAN, RELATIVE, SPOILERS, THIN_SCAN, Measured, spoil
from depthloom.training.frames import RealFrames, developed, displace, photograph, recolour
from depthloom.training.outdoor_frames import SOLID, UNLABELLED, Size, photo_window, scan_window
from depthloom.training.recipe import Recipe
from depthloom.training.recipe_file import suggestion

Sample = dict[str, np.ndarray]
ROOMS, PHOTOS = ("nyu", "nyu-holes", "middlebury", "tartanair"), ("photos", "camvid")
SCANS = {"pandaset": 2, "kitti": 1, "kitti-truth": 1}  # how many of its lines lie between two of a 64-line LiDAR's
SOURCES = (*ROOMS, *views.SCENES, *PHOTOS, *SCANS)
# For a source with dense truth, what measures it where the recipe does not say. Only rendered scenes can be scanned.
SENSORS = {source: {"points": 0.75, "grid": 0.05, "camera": 0.2} for source in (*ROOMS, *views.SCENES)} | {
    "nyu": {"points": 0.95, "grid": 0.05},
    "nyu-holes": {"camera": 1.0},
    "streets": {"lidar": 0.7, "points": 0.24, "camera": 0.06},
}
# About as far as a LiDAR reaches, in metres.
FARTHEST = 85.0
# The `vanished` spoiler's cap where there is no picture. More would teach that every large hole hides a near thing.
MOST_VANISHED_UNGUIDED = 0.1


def check_shares(recipe: Recipe) -> None:
    _check_names("spoiler", recipe.spoilers, SPOILERS)
    _check_names("source that takes sensors", recipe.sensors, SENSORS)
    for source, shares in recipe.sensors.items():
        _check_names(
            f"sensor for {source}", shares, [name for name in ANY if name != "lidar" or source in views.SCENES]
        )
        if not any(shares.values()):
            raise InputError(f"the sensors of {source} all have the share 0; give one of them more.")


def _check_names(what: str, names: Iterable[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            raise InputError(f"{name!r} is no {what}; {suggestion(name, known)}")


def completion_sample(
    rng: np.random.Generator, real: RealFrames, source: str, recipe: Recipe, rendered: Callable[[], views.Rendering]
) -> Sample:
    """`image` (3×H×W, 8-bit), `depth`, `truth`, `weight` and `sky` (1×H×W), and `metric`: the weights of MAE and RMSE.

    `rendered` gives the scene of a synthetic source, which several samples may share.
    """
    view = rendered() if source in views.SCENES else None
    while not (frame := _measured(rng, real, source, recipe, view)).depth.any():
        view = view and views.rendering(rng, real, source, recipe.crop)
    indoors = source in (*ROOMS, "rooms", "clutter")
    unguided = source not in PHOTOS and rng.random() < (0.06 if indoors else 0.12)
    vanished = min(recipe.spoilers.get("vanished", 0), MOST_VANISHED_UNGUIDED if unguided else 1)
    spoil(rng, frame, recipe.spoilers | {"vanished": vanished})
    image = developed(rng, recolour(rng, frame.image, natural=not indoors))
    if unguided:
        image, frame.sky = np.zeros_like(image), np.full(recipe.crop, UNLABELLED, np.int8)

    depths = {"depth": frame.depth.astype(np.float32), "truth": frame.truth.astype(np.float32)}
    layers = depths | {"weight": frame.covered & (frame.truth > 0), "sky": frame.sky}
    maps = {"image": image.transpose(2, 0, 1), **{name: layer[None] for name, layer in layers.items()}}
    mirror = rng.choice((1, -1))
    sample = {name: np.ascontiguousarray(layer[..., ::mirror]) for name, layer in maps.items()}
    return sample | {"metric": np.array(frame.metric, np.float32)}


def _measured(
    rng: np.random.Generator, real: RealFrames, source: str, recipe: Recipe, view: views.Rendering | None
) -> Measured:
    size = recipe.crop
    if source in SCANS:
        return _real_scan(rng, real, source, size, ScanUse(recipe.full_scans, recipe.see_through))
    if source in PHOTOS:
        return _photograph(rng, real, source, size)
    sensor = _drawn(rng, recipe.sensors.get(source, SENSORS[source]))
    if view and source in views.OUTDOORS:
        light, sky = views.under_a_sky(rng, real, view)
        in_range = view.depth * (view.depth < FARTHEST)
        frame = Measured(photograph(rng, light, 0.85), in_range, view.depth, sky, in_range > 0, sensor)
    else:
        image, truth = (photograph(rng, view.image), view.depth) if view else views.real_room(rng, real, source, size)
        frame = Measured(image, truth, truth, np.full(size, SOLID, np.int8), np.ones(size, bool), sensor)

    if view and sensor == "lidar":
        _scan(rng, frame, view, log_uniform(rng, *((0.15, 0.7) if source in views.OUTDOORS else (0.03, 0.15))))
        return frame
    if view and sensor == "points" and source in views.OUTDOORS:
        if source in views.STREETS and rng.random() < 0.7:
            frame.covered[: max(0, int(view.camera.centre_y - view.camera.focal * rng.uniform(-0.03, 0.1)))] = False
        frame.depth = _few_points(rng, frame.depth * frame.covered, frame.image, 0.8 if source == "landmarks" else 0.15)
    else:
        frame.depth = _camera_or_points(rng, frame.depth, frame.image, sensor)
    if (view or source == "tartanair") and rng.random() < 0.4:  # no real picture fits its depth exactly
        frame.image = displace(rng, frame.image, log_uniform(rng, 0.4, 2.2))
    return frame


def _drawn(rng: np.random.Generator, shares: Mapping[str, float]) -> str:
    return str(rng.choice(list(shares), p=np.array(list(shares.values())) / sum(shares.values())))


def _scan(rng: np.random.Generator, frame: Measured, view: views.Rendering, baseline: float) -> None:
    lines = rng.choice(lidar.LINES, p=(0.06, 0.06, 0.39, 0.12, 0.34, 0.03))
    frame.depth = lidar.scan(rng, view.scene, view.camera, lines, baseline)
    frame.covered[: max(0, int(np.argmax(frame.depth.any(1))) - 8)] = False
    frame.metric = FULL_SCAN if lines >= 64 else THIN_SCAN
    if rng.random() < 0.15:  # as from a sensor that shares the camera's lens
        frame.depth = frame.truth * (frame.depth > 0) * frame.covered
    if rng.random() < 0.06:  # as from a LiDAR that draws no lines
        frame.depth = sensors.random_points(rng, frame.depth, log_uniform(rng, 0.03, 0.7))
    # A beam that grazes a thing has found it, so the thing is as wide as the scan says.
    grazed = (frame.depth > 0) & ((frame.truth == 0) | (NEARER * frame.depth < frame.truth))
    front = spoilers.fattened(frame.depth * grazed, 3)
    wider = (front > 0) & ((frame.truth == 0) | (NEARER * front < frame.truth)) & (grazed | (frame.depth == 0))
    frame.truth, frame.sky = np.where(wider, front, frame.truth), np.where(wider, np.int8(SOLID), frame.sky)


def _real_scan(rng: np.random.Generator, real: RealFrames, source: str, size: Size, use: ScanUse) -> Measured:
    scan = scan_window(rng, real.scan(rng, source), size)
    depth, truth, density = split_scan(rng, scan, SCANS[source], use)
    sky = np.where(truth > 0, SOLID, UNLABELLED).astype(np.int8)
    metric = {"full": FULL_SCAN, "lines": THIN_SCAN, "points": RELATIVE}[density]
    return Measured(
        scan.image, depth, truth, sky, np.ones(size, bool), "points" if density == "points" else "lidar", metric
    )


def _photograph(rng: np.random.Generator, real: RealFrames, source: str, size: Size) -> Measured:
    """It teaches the sky alone."""
    image, sky = photo_window(rng, real.photo(rng, source), size)
    image = np.minimum(cv2.pow(image, log_uniform(rng, 0.7, 1.6)) * np.float32(log_uniform(rng, 0.8, 1.5)), 1)
    depth = views.guessed_street(rng, sky)
    if rng.random() < 0.25:  # a feature tracker finds nothing on plain ground, which is no sky for that
        depth[int(size[0] * rng.uniform(0.25, 0.7)) :] = 0
    else:
        depth[: int(size[0] * 0.9 * rng.random() ** 0.6)] = 0
    depth = sensors.grid_points(rng, depth) if rng.random() < 0.4 else _few_points(rng, depth, image, 0.2)
    return Measured(image, depth, np.zeros(size), sky, np.zeros(size, bool), "none")


def _camera_or_points(rng: np.random.Generator, truth: np.ndarray, image: np.ndarray, sensor: str) -> np.ndarray:
    if sensor == "camera":
        depth = sensors.camera_holes(rng, truth, image)
        if rng.random() < 0.55:
            depth = sensors.quantised(depth, log_uniform(rng, 150, 400))
    elif sensor == "grid":
        depth = sensors.grid_points(rng, truth)
    else:
        span = ((0.003, 0.012), (0.0004, 0.003), (0.00005, 0.3))[rng.choice(3, p=(0.46, 0.42, 0.12))]
        depth = _points(rng, truth, image, log_uniform(rng, *span), 0.06)
    return sensors.with_noise(rng, depth, log_uniform(rng, 0.001, 0.012)) if rng.random() < 0.2 else depth


def _few_points(rng: np.random.Generator, truth: np.ndarray, image: np.ndarray, corner_share: float) -> np.ndarray:
    depth = _points(rng, truth, image, log_uniform(rng, 0.0002, 0.01), corner_share)
    return sensors.with_noise(rng, depth, log_uniform(rng, 0.001, 0.015)) if rng.random() < 0.5 else depth


def _points(
    rng: np.random.Generator, truth: np.ndarray, image: np.ndarray, density: float, corner_share: float
) -> np.ndarray:
    if rng.random() < corner_share:
        return sensors.corner_points(rng, truth, image, density)
    return sensors.random_points(rng, truth, density)
