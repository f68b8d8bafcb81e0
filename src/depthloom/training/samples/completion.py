"""Samples for `dcga-lite`: every kind of scene under every kind of sensor, since a model fails on what it never saw."""

from collections.abc import Callable
from functools import cached_property, lru_cache

import cv2
import numpy as np

from depthloom.errors import InputError
from depthloom.geometry.hidden import NEARER, nearest_nearby
from depthloom.synthetic import pictures, sensors
from depthloom.synthetic.builder import log_uniform
from depthloom.synthetic.raycast import Pinhole
from depthloom.synthetic.spoilers import NOT_SKY, SKY, UNLABELLED, SensorFrame, spoil
from depthloom.synthetic.textures import smooth_noise
from depthloom.training.samples import Sample, as_sample, sources
from depthloom.training.samples.scans import scan_window, split_scan
from depthloom.training.samples.sources import OUTDOOR_SCENES, SCENES, Pair, Rendering, SourceSamples

PHOTOS, STREETS = ("photos", "camvid"), ("streets", "street-points")
SCANS = {"pandaset": 2, "kitti": 1, "kitti-truth": 1}  # how many of its lines span one of a 64-line LiDAR
OUTDOORS = (*OUTDOOR_SCENES, *PHOTOS, *SCANS)
USUAL_SENSORS = {"points": 0.75, "grid": 0.05, "camera": 0.2}
SENSORS: dict[str, dict[str, float]] = {
    "nyu": {"points": 0.95, "grid": 0.05, "camera": 0},
    "nyu-holes": {"points": 0, "grid": 0, "camera": 1},
    **dict.fromkeys(("middlebury", "tartanair"), USUAL_SENSORS),
    "streets": {"lidar": 0.7, "points": 0.24, "grid": 0, "camera": 0.06},
    **dict.fromkeys(("rooms", "clutter", "street-points", "landmarks"), USUAL_SENSORS | {"lidar": 0}),
    **{source: {} for source in (*PHOTOS, *SCANS)},
}
ATTEMPTS = 200  # to find a window with a measurement in it
MAX_RANGE, SKY_DEPTH = 85.0, 1e6  # in metres: as far as an outdoor sensor reaches, and beyond any return
# The cap on the `vanished` spoiler in a sample with no image. More would teach that every large hole hides a thing.
MAX_VANISHED_UNGUIDED = 0.1
# The loss's weights on MAE and RMSE, for a LiDAR. The rest of 1 is on the error in log depth.
THIN_SCAN, FULL_SCAN = (0.6, 0.07), (0.15, 0.6)


class CompletionSamples(SourceSamples):
    """`image` (3×H×W, 8-bit), `depth`, `truth`, `weight` and `sky` (1×H×W), and `metric`: MAE's and RMSE's weights."""

    sensors = SENSORS

    def __call__(self, step: int, slot: int) -> Sample:
        rng, group = self.generator(step, slot), step if self.validation else step // self.recipe.reuse
        source = self.source_at(group, slot)
        view = self._shared_view(group, slot) if source in SCENES else None
        for _ in range(ATTEMPTS):
            if (frame := self._measured(rng, source, view)).depth.any():
                break
            view = view and self._view(rng, source)
        else:
            raise InputError(f"source {source} gave no depth in {ATTEMPTS} windows; check its files, or enlarge crop.")
        unguided = source not in PHOTOS and rng.random() < (0.12 if source in OUTDOORS else 0.06)
        vanished = min(self.recipe.spoilers.get("vanished", 0), MAX_VANISHED_UNGUIDED if unguided else 1)
        spoil(rng, frame, self.recipe.spoilers | {"vanished": vanished})
        image = pictures.as_saved(rng, pictures.recolour(rng, frame.image, natural=source in OUTDOORS))
        if unguided:
            image, frame.sky = np.zeros_like(image), np.full_like(frame.sky, UNLABELLED)
        depth, truth, weight = np.float32(frame.depth), np.float32(frame.truth), frame.covered & (frame.truth > 0)
        metric = (0, 0) if frame.sensor != "lidar" else FULL_SCAN if frame.full_scan else THIN_SCAN
        layers = {"image": image, "depth": depth, "truth": truth, "weight": weight, "sky": frame.sky}
        return as_sample(layers, across=rng.choice((1, -1)), dtype=None) | {"metric": np.array(metric, np.float32)}

    @cached_property
    def _shared_view(self) -> Callable[[int, int], Rendering]:
        """Rendering is slow, so a slot keeps its scene for a group of `reuse` steps."""
        return lru_cache(self.recipe.batch)(lambda *at: self._view(self.generator(*at, 1), self.source_at(*at)))

    def _view(self, rng: np.random.Generator, source: str) -> Rendering:
        size = height, width = self.recipe.crop
        if source not in STREETS:
            focal = log_uniform(rng, 220, 900 if source == "landmarks" else 650)
            return self.any_scene(rng, source, sources.off_centre(rng, size, focal, 0.2))
        like_kitti = rng.random() < 0.55
        focal = rng.uniform(690, 750) if like_kitti else log_uniform(rng, 220, 1300)
        horizon = rng.uniform(0.08, 0.45) if rng.random() < (0.8 if like_kitti else 0.3) else rng.uniform(0, 0.9)
        centre = width / 2 + max(0.8 * focal - width / 2, 0) * rng.uniform(-1, 1), horizon * height
        return self.any_scene(rng, source, Pinhole(*size, focal, *centre))

    def _measured(self, rng: np.random.Generator, source: str, view: Rendering | None) -> SensorFrame:
        size, outdoors = self.recipe.crop, source in OUTDOOR_SCENES
        if source in SCANS:
            return split_scan(rng, scan_window(rng, self.any_frame(rng, source), size), SCANS[source], self.recipe)
        if source in PHOTOS:
            return _photo_frame(rng, *sources.photo_window(rng, self.any_frame(rng, source), size))
        sensor = self.any_sensor(rng, source)
        if view and outdoors:
            light, sky = self._under_a_sky(rng, view)
            in_range = view.depth * (view.depth < MAX_RANGE)
            frame = SensorFrame(pictures.photograph(rng, light, 0.85), in_range, view.depth, sky, in_range > 0, sensor)
        else:
            image, truth = (pictures.photograph(rng, view.image), view.depth) if view else self._real_room(rng, source)
            frame = SensorFrame(image, truth, truth, np.full(size, NOT_SKY, np.int8), np.ones(size, bool), sensor)

        if view and sensor == "lidar":
            return _scanned(rng, frame, view, log_uniform(rng, *((0.15, 0.7) if outdoors else (0.03, 0.15))))
        if view and sensor == "points" and source in STREETS and rng.random() < 0.7:
            # No points above the horizon, as in a thinned scan.
            frame.covered[: max(0, int(view.camera.centre_y - view.camera.focal * rng.uniform(-0.03, 0.1)))] = False
        frame.depth = _sensed(rng, frame.depth * frame.covered, frame.image, sensor, source)
        if (view or source == "tartanair") and rng.random() < 0.4:  # no real picture fits its depth exactly
            frame.image = pictures.displace(rng, frame.image, log_uniform(rng, 0.4, 2.2))
        return frame

    def _under_a_sky(self, rng: np.random.Generator, view: Rendering) -> Pair:
        """The image and its sky labels. Behind the scene is a painted sky, or a real one with its real skyline."""
        size, empty, has_photos = self.recipe.crop, view.depth == 0, self.recipe.sources.get("photos")
        light = view.image * np.float32(log_uniform(rng, 0.6, 2.2))
        if has_photos and rng.random() < 0.5:
            # A rendered texture fades with distance and real things do not, so a photograph lends its fine detail.
            grey = sources.photo_window(rng, self.any_frame(rng, "photos"), size)[0][..., 1] + np.float32(0.08)
            light *= cv2.pow(grey / cv2.blur(grey, (9, 9)), rng.uniform(0.2, 0.9))[..., None]
        sky = empty.astype(np.int8)
        if rows := _rows_down_to(empty):
            if has_photos and rng.random() < 0.5:
                photo = self.any_frame(rng, "photos")
                backdrop, labels = sources.photo_window(rng, photo, (rows, size[1]), rng.uniform(0.4, 0.7))
                backdrop *= np.float32(log_uniform(rng, 0.8, 1.6))
                sky[:rows] *= labels
            else:
                backdrop = pictures.painted_sky(rng, (rows, size[1]))
            cv2.copyTo(backdrop, empty[:rows].view(np.uint8), light[:rows])
        haze = np.float32(0.004 * rng.random() ** 3) * np.minimum(view.depth, 120)
        return pictures.with_glare(rng, light + haze[..., None] * (np.float32(0.8) - light)), sky

    def _real_room(self, rng: np.random.Generator, source: str) -> Pair:
        size = self.recipe.crop
        if source == "middlebury":
            image, disparity = sources.crop(rng, self.any_frame(rng, source), size, log_uniform(rng, 0.6, 1.5))
            return image, (disparity > 0) / (disparity + np.float32(rng.uniform(1, 80)))
        if source == "tartanair":
            return sources.crop(rng, self.any_frame(rng, source), size, log_uniform(rng, 0.42, 1.1))
        close = source == "nyu-holes" or rng.random() < 0.2
        room = self._nyu_room(rng, close)
        if rng.random() < (0.15 if source == "nyu-holes" else 0.06):
            # NYU has no large jumps in depth. Without some, the model would reject a true one as an outlier.
            return composite(self._nyu_room(rng, close), room, rng.uniform(0.1, 0.85), log_uniform(rng, 1, 30))
        return room

    def _nyu_room(self, rng: np.random.Generator, close: bool) -> Pair:
        frame, size = self.any_frame(rng, "nyu"), self.recipe.crop
        if close:
            image, depth = sources.crop(rng, frame, size, rng.choice((1, 1, rng.uniform(0.7, 1.15))), blend_depth=True)
        else:
            image, depth = sources.turned_crop(rng, frame, size, log_uniform(rng, 0.45, 0.66))
        # Adding a plane to inverse depth keeps planes flat, and makes another room of the same picture.
        y, x = (np.linspace(-0.5, 0.5, side, dtype=np.float32) for side in size)
        offset, across, down = rng.uniform(-0.2, 0.2, 3).astype(np.float32) / depth.max()
        return image, 1 / (1 / depth + offset + across * x + down * y[:, None])


def composite(front: Pair, back: Pair, share: float, gap: float) -> Pair:
    """The nearest `share` of `front`, pasted on `back` and at least `gap` times nearer than all that it hides."""
    (front_image, front_depth), (back_image, back_depth) = front, back
    pasted = front_depth <= np.quantile(front_depth, share)
    scale = back_depth[pasted].min() / front_depth[pasted].max() / np.float32(gap)
    cover = cv2.GaussianBlur(pasted.astype(np.float32), (0, 0), 0.6)[..., None]
    return back_image + cover * (front_image - back_image), np.where(pasted, scale * front_depth, back_depth)


def _scanned(rng: np.random.Generator, frame: SensorFrame, view: Rendering, baseline: float) -> SensorFrame:
    lines = rng.choice((4, 8, 16, 32, 64, 128), p=(0.06, 0.06, 0.39, 0.12, 0.34, 0.03))
    frame.depth, frame.full_scan = sensors.lidar_scan(rng, view.scene, view.camera, lines, baseline), lines >= 64
    frame.covered[: max(0, int(np.argmax(frame.depth.any(1))) - 8)] = False
    if rng.random() < 0.15:  # as from a sensor that shares the camera's lens
        frame.depth = frame.truth * (frame.depth > 0) * frame.covered
    if rng.random() < 0.06:  # as from a LiDAR that draws no lines
        frame.depth = sensors.points(rng, frame.depth, frame.image, log_uniform(rng, 0.03, 0.7), corner_share=0)
    # A beam that grazes a thing gives a true return beside it. The truth is widened to it, or it would be an outlier.
    behind = np.where(frame.truth > 0, frame.truth, np.float32(SKY_DEPTH))
    grazed = (frame.depth > 0) & (NEARER * frame.depth < behind)
    front = nearest_nearby(frame.depth * grazed, 3)
    wider = (NEARER * front < behind) & (grazed | (frame.depth == 0))
    frame.truth, frame.sky = np.where(wider, front, frame.truth), np.where(wider, np.int8(NOT_SKY), frame.sky)
    return frame


def _photo_frame(rng: np.random.Generator, image: np.ndarray, sky: np.ndarray) -> SensorFrame:
    """A photograph has no depth, so only its sky is scored. The input is made up: level ground, and walls."""
    size = height, width = sky.shape
    image = np.minimum(cv2.pow(image, log_uniform(rng, 0.7, 1.6)) * np.float32(log_uniform(rng, 0.8, 1.5)), 1)
    horizon = min(max(_rows_down_to(sky == SKY) + rng.normal(10, 12), rng.uniform(-0.3, 0.5) * height), height - 30)
    ground = (np.arange(height, dtype=np.float32)[:, None] - np.float32(horizon)) / np.float32(rng.uniform(400, 1200))
    corners = np.sort(rng.uniform(0, width, rng.integers(2, 12)))
    walls = np.interp(np.arange(width), corners, 1 / rng.uniform(8, 70, len(corners))).astype(np.float32)
    depth = cv2.erode((sky == NOT_SKY).astype(np.uint8), np.ones((3, 3))) / np.maximum(ground, walls)
    if rng.random() < 0.25:  # a feature tracker finds no points on plain ground, and that must not make it sky
        depth[int(height * rng.uniform(0.25, 0.7)) :] = 0
    else:
        depth[: int(height * 0.9 * rng.random() ** 0.6)] = 0
    depth = _sensed(rng, depth, image, "grid" if rng.random() < 0.4 else "points", "photos")
    return SensorFrame(image, depth, np.zeros(size), sky, np.zeros(size, bool), "none")


def _sensed(rng: np.random.Generator, truth: np.ndarray, image: np.ndarray, sensor: str, source: str) -> np.ndarray:
    """What any sensor but a LiDAR measures. Points are sparser outdoors, and more often noisy."""
    noisy_share = 0.2
    if sensor == "camera":
        depth = sensors.camera_holes(rng, truth, image)
        if rng.random() < 0.55:  # as if stored in about 8 bits
            depth = sensors.rounded(depth, max(depth.max(), 1e-6) / log_uniform(rng, 150, 400))
    elif sensor == "grid":
        depth = sensors.grid_points(rng, truth)
    elif source in OUTDOORS:
        corner_share, noisy_share = 0.8 if source == "landmarks" else 0.15, 0.5
        depth = sensors.points(rng, truth, image, log_uniform(rng, 0.0002, 0.01), corner_share)
    else:
        densities = ((0.003, 0.012), (0.0004, 0.003), (0.00005, 0.3))[rng.choice(3, p=(0.46, 0.42, 0.12))]
        depth = sensors.points(rng, truth, image, log_uniform(rng, *densities), 0.06)
    if rng.random() >= noisy_share:
        return depth
    return depth * np.exp(log_uniform(rng, 0.001, 0.013) * smooth_noise(rng, depth.shape, rng.choice((1, 1, 3, 6))))


def _rows_down_to(mask: np.ndarray) -> int:
    """How many rows, from the top, hold all of the mask."""
    return int(np.flatnonzero(np.r_[True, mask.any(1)])[-1])
