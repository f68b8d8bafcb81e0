"""Depth completion samples. They mix many scenes and sensors, since a model fails on kinds that it never saw."""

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
SCANS = {"pandaset": 2, "kitti": 1, "kitti-truth": 1}  # each source's scan lines per line of a 64-line LiDAR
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
ATTEMPTS = 200  # tries at finding a crop that contains a measurement
MAX_RANGE, SKY_DEPTH = 85.0, 1e6  # metres: the range of outdoor sensors, and a stand-in depth for the sky
# Caps the `vanished` spoiler's chance in samples with no image, or the model would assume an object in every big hole.
MAX_VANISHED_UNGUIDED = 0.1
# The loss's weights on (MAE, RMSE) for LiDAR samples. The remainder of 1 goes to the error in log depth.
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
        """A cached function (group, slot) -> Rendering. Rendering is slow, so `reuse` steps share each scene."""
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
            # Drop the points above the horizon, as in points sampled from a car's LiDAR scan.
            frame.covered[: max(0, int(view.camera.centre_y - view.camera.focal * rng.uniform(-0.03, 0.1)))] = False
        frame.depth = _sensed(rng, frame.depth * frame.covered, frame.image, sensor, source)
        if (view or source == "tartanair") and rng.random() < 0.4:  # real images are slightly misaligned
            frame.image = pictures.displace(rng, frame.image, log_uniform(rng, 0.4, 2.2))
        return frame

    def _under_a_sky(self, rng: np.random.Generator, view: Rendering) -> Pair:
        """Fill the rendering's empty pixels with a painted or photographed sky. Returns the image and sky labels."""
        size, empty, has_photos = self.recipe.crop, view.depth == 0, self.recipe.sources.get("photos")
        light = view.image * np.float32(log_uniform(rng, 0.6, 2.2))
        if has_photos and rng.random() < 0.5:
            # Rendered textures lose detail with distance, unlike real ones, so multiply in a photograph's fine detail.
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
            # NYU has no large depth jumps, so paste one room over another, or the model would reject jumps as outliers.
            return composite(self._nyu_room(rng, close), room, rng.uniform(0.1, 0.85), log_uniform(rng, 1, 30))
        return room

    def _nyu_room(self, rng: np.random.Generator, close: bool) -> Pair:
        frame, size = self.any_frame(rng, "nyu"), self.recipe.crop
        if close:
            image, depth = sources.crop(rng, frame, size, rng.choice((1, 1, rng.uniform(0.7, 1.15))), blend_depth=True)
        else:
            image, depth = sources.turned_crop(rng, frame, size, log_uniform(rng, 0.45, 0.66))
        # Add a random plane to the inverse depth: this varies the room's shape while flat surfaces stay flat.
        y, x = (np.linspace(-0.5, 0.5, side, dtype=np.float32) for side in size)
        offset, across, down = rng.uniform(-0.2, 0.2, 3).astype(np.float32) / depth.max()
        return image, 1 / (1 / depth + offset + across * x + down * y[:, None])


def composite(front: Pair, back: Pair, share: float, gap: float) -> Pair:
    """Paste the nearest `share` of `front`'s pixels on `back`, scaled to be at least `gap` times nearer than it."""
    (front_image, front_depth), (back_image, back_depth) = front, back
    pasted = front_depth <= np.quantile(front_depth, share)
    scale = back_depth[pasted].min() / front_depth[pasted].max() / np.float32(gap)
    cover = cv2.GaussianBlur(pasted.astype(np.float32), (0, 0), 0.6)[..., None]
    return back_image + cover * (front_image - back_image), np.where(pasted, scale * front_depth, back_depth)


def _scanned(rng: np.random.Generator, frame: SensorFrame, view: Rendering, baseline: float) -> SensorFrame:
    lines = rng.choice((4, 8, 16, 32, 64, 128), p=(0.06, 0.06, 0.39, 0.12, 0.34, 0.03))
    frame.depth, frame.full_scan = sensors.lidar_scan(rng, view.scene, view.camera, lines, baseline), lines >= 64
    frame.covered[: max(0, int(np.argmax(frame.depth.any(1))) - 8)] = False
    if rng.random() < 0.15:  # imitate a LiDAR at the camera's position, which has no parallax
        frame.depth = frame.truth * (frame.depth > 0) * frame.covered
    if rng.random() < 0.06:  # imitate a LiDAR whose points are scattered and form no scan lines
        frame.depth = sensors.points(rng, frame.depth, frame.image, log_uniform(rng, 0.03, 0.7), corner_share=0)
    # A beam grazing an object returns a valid point just outside it. Widen the object in the truth so it is no outlier.
    behind = np.where(frame.truth > 0, frame.truth, np.float32(SKY_DEPTH))
    grazed = (frame.depth > 0) & (NEARER * frame.depth < behind)
    front = nearest_nearby(frame.depth * grazed, 3)
    wider = (NEARER * front < behind) & (grazed | (frame.depth == 0))
    frame.truth, frame.sky = np.where(wider, front, frame.truth), np.where(wider, np.int8(NOT_SKY), frame.sky)
    return frame


def _photo_frame(rng: np.random.Generator, image: np.ndarray, sky: np.ndarray) -> SensorFrame:
    """A photograph has no depth, so only its sky labels are scored. The input depth is invented ground and walls."""
    size = height, width = sky.shape
    image = np.minimum(cv2.pow(image, log_uniform(rng, 0.7, 1.6)) * np.float32(log_uniform(rng, 0.8, 1.5)), 1)
    horizon = min(max(_rows_down_to(sky == SKY) + rng.normal(10, 12), rng.uniform(-0.3, 0.5) * height), height - 30)
    ground = (np.arange(height, dtype=np.float32)[:, None] - np.float32(horizon)) / np.float32(rng.uniform(400, 1200))
    corners = np.sort(rng.uniform(0, width, rng.integers(2, 12)))
    walls = np.interp(np.arange(width), corners, 1 / rng.uniform(8, 70, len(corners))).astype(np.float32)
    depth = cv2.erode((sky == NOT_SKY).astype(np.uint8), np.ones((3, 3))) / np.maximum(ground, walls)
    if rng.random() < 0.25:  # trackers find no points on plain ground; teach the model that such ground is not sky
        depth[int(height * rng.uniform(0.25, 0.7)) :] = 0
    else:
        depth[: int(height * 0.9 * rng.random() ** 0.6)] = 0
    depth = _sensed(rng, depth, image, "grid" if rng.random() < 0.4 else "points", "photos")
    return SensorFrame(image, depth, np.zeros(size), sky, np.zeros(size, bool), "none")


def _sensed(rng: np.random.Generator, truth: np.ndarray, image: np.ndarray, sensor: str, source: str) -> np.ndarray:
    """Simulate a "camera", "grid" or "points" sensor on `truth`. Outdoor points are sparser, and more often noisy."""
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
    """Return 1 + the index of the mask's last row with a True pixel, or 0 if it has none."""
    return int(np.flatnonzero(np.r_[True, mask.any(1)])[-1])
