"""Simulated LiDARs, point sensors and depth cameras, varied so models overfit none. In every map, 0 is unmeasured."""

import cv2
import numpy as np

from depthloom.geometry.maps import pillow_resize
from depthloom.synthetic.builder import log_uniform, rotation
from depthloom.synthetic.raycast import Pinhole, Scene, cast
from depthloom.synthetic.textures import smooth_noise

LIDAR_FIELD = np.radians(26.8)  # the vertical field of view of KITTI's LiDAR
RESAMPLERS = ("bicubic", "area", "triangle", "nearest", "aliased-linear", "aliased-cubic", "soft")


def lidar_scan(rng: np.random.Generator, scene: Scene, camera: Pinhole, lines: int, baseline: float) -> np.ndarray:
    """Simulate a spinning LiDAR about `baseline` metres from the camera. Parallax puts far points on near objects."""
    origin = baseline * np.array((rng.normal(0, 0.45), -abs(rng.normal(0.3, 0.3)), rng.normal(-0.7, 0.7)))
    top = np.radians(rng.uniform(1.5, 4) if rng.random() < 0.7 else rng.uniform(4, 20))
    spacing = LIDAR_FIELD / lines * rng.uniform(0.8, 1.25)
    downward = spacing * (np.arange(int((top + LIDAR_FIELD) / spacing) + 1) + rng.random()) - top
    downward += rng.normal(0, np.radians(0.04), len(downward))
    step = max(np.radians(log_uniform(rng, 0.08, 0.4) if rng.random() < 0.3 else 0.18), 1.2 / camera.focal)
    margin = 0.06
    highest, lowest = np.arctan((np.array((0, camera.height)) - camera.centre_y) / camera.focal)
    downward = downward[(downward > min(highest, 0.7 * highest) - margin) & (downward < lowest + 2 * margin)]
    left, right = np.arctan((np.array((0, camera.width)) - camera.centre_x) / camera.focal)
    azimuth = np.arange(left - margin, right + margin, step) + step * rng.random((len(downward), 1))
    rays = np.stack(np.broadcast_arrays(np.sin(azimuth), np.tan(downward)[:, None], np.cos(azimuth)), -1)
    rays = rays / np.linalg.norm(rays, axis=-1, keepdims=True) @ rotation(rng.normal(0, 0.008, 3))
    distance, hit = cast(scene, origin, rays, pulses=True)
    if rng.random() < 0.7:
        # Imitate the beam's width with a second, jittered ray. A much nearer hit wins, so objects look wider.
        spread = rng.normal(0, log_uniform(rng, 0.0005, 0.002), rays.shape)
        grazing, grazed = cast(scene, origin, rays + spread, pulses=True)
        nearer = (grazed >= 0) & ((hit < 0) | (grazing < 0.9 * distance))
        distance, hit = np.where(nearer, grazing, distance), np.where(nearer, grazed, hit)
    # Give each solid a random maximum range. Solid 0 is the ground, whose range is shorter since beams graze it.
    ranges = np.r_[rng.uniform(35, 80), rng.uniform(45, 130, len(scene.solids) - 1)]
    fading = np.clip(distance / ranges[hit], 0, 1) ** 6
    returned = (hit >= 0) & (rng.random(hit.shape) > scene.solids["dropout"][hit] + fading + 0.08 * rng.random() ** 2)
    noise = baseline * rng.uniform(0.01, 0.06)
    distance = distance + rng.normal(0, noise, hit.shape) + rng.normal(0, noise / 2, (len(hit), 1))
    points = origin + rays * distance[..., None]
    # The vehicle moves during the sweep, so shift points forwards or backwards in proportion to their azimuth.
    points[..., 2] += baseline * rng.normal(0, 0.3) * (azimuth - rng.normal(0, 0.2))
    # Give each laser its own sideways calibration error, which makes vertical edges jagged.
    points[..., 0] += points[..., 2] * rng.normal(0, 0.001 * rng.random(), (len(hit), 1)) * (baseline > 0)
    return _projected(points[returned], camera)


def points(
    rng: np.random.Generator, truth: np.ndarray, image: np.ndarray, density: float, corner_share: float
) -> np.ndarray:
    """Keep `truth` at random pixels or, with probability `corner_share`, at image corners like a feature tracker."""
    count = max(1, round(density * truth.size))
    if rng.random() < corner_share:
        corners = cv2.goodFeaturesToTrack(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), count, 0.003, rng.uniform(2, 8))
        if corners is not None:
            x, y = corners[:, 0].astype(int).T
            return _keep(truth, y * truth.shape[1] + x)
    return _keep(truth, rng.integers(0, truth.size, count))


def grid_points(rng: np.random.Generator, truth: np.ndarray) -> np.ndarray:
    """Keep `truth` on a regular grid or along rows, like a dot projector, a low-resolution camera or a line scanner."""
    down = log_uniform(rng, 1.3, 40)
    across = down if rng.random() < 0.6 else rng.uniform(1, 3)
    rows = np.arange(rng.uniform(0, down), truth.shape[0], down)[:, None]
    columns = np.arange(rng.uniform(0, across), truth.shape[1], across)
    if rng.random() < 0.15 and len(rows):
        rows, columns = rows[[rng.integers(len(rows))]], np.arange(truth.shape[1])
    rows = rows + rng.normal(0, 0.03) * rng.integers(2) * (columns - truth.shape[1] / 2)
    chosen = rows.astype(int) * truth.shape[1] + columns.astype(int)
    return _keep(truth, chosen[(rows >= 0) & (rows < truth.shape[0])])


def camera_holes(rng: np.random.Generator, truth: np.ndarray, image: np.ndarray) -> np.ndarray:
    """Cut a depth camera's holes in `truth`: blobs, streaks, shadows at edges, areas of one grey, and a left margin."""
    shape = truth.shape
    ragged = smooth_noise(rng, shape, rng.uniform(3, 10))
    holes = np.zeros(shape, bool)
    for _ in range(rng.integers(1, 3)):
        field = smooth_noise(rng, shape, log_uniform(rng, 12, 110))
        holes |= field + rng.uniform(0, 0.25) * ragged > rng.uniform(0.6, 1.9)
    if rng.random() < 0.6:  # thin winding holes, like occlusion shadows but unrelated to the scene's edges
        outline = np.abs(smooth_noise(rng, shape, rng.uniform(40, 120))) < rng.uniform(0.02, 0.15) * (1 + 0.5 * ragged)
        holes |= outline & (smooth_noise(rng, shape, 60) > 0)
    if rng.random() < 0.5:
        log_depth = np.log(np.maximum(truth, 1e-6))
        edges = cv2.morphologyEx(log_depth, cv2.MORPH_GRADIENT, np.ones((3, 3))) > log_uniform(rng, 0.04, 0.2)
        wide = int(rng.integers(2, 16))
        kernel = np.ones((int(rng.integers(1, 5)), wide))
        shadows = cv2.dilate(edges.astype(np.uint8), kernel, anchor=(int(rng.integers(wide)), 0))
        holes |= (shadows > 0) & (ragged > rng.uniform(-2, 0))
    if rng.random() < 0.25:
        grey = cv2.blur(image.mean(2), (5, 5))
        holes |= np.abs(grey - rng.choice(grey.ravel())) < rng.uniform(0.01, 0.06) * (1 + 0.3 * ragged)
    if rng.random() < 0.4:
        holes |= np.arange(shape[1]) + 2 * ragged < rng.uniform(4, 60)
    return truth * ~holes


def with_outliers(rng: np.random.Generator, depth: np.ndarray, share: float) -> np.ndarray:
    """Replace a `share` of the measurements with random depths, mostly from within the frame's own range."""
    measured, spoiled, stretch = np.flatnonzero(depth), depth.copy(), rng.choice((1, 1, 2, 5))
    wrong = measured[rng.random(len(measured)) < share]
    spoiled.flat[wrong] = rng.uniform(depth.flat[measured].min() / stretch, depth.max() * stretch**0.7, len(wrong))
    return spoiled


def shrink(truth: np.ndarray, size: tuple[int, int], resampler: str) -> np.ndarray:
    """Downsample `truth`. "bicubic" and "triangle" are anti-aliased; "soft" adds a blur, like a phone's depth map."""
    if resampler in ("bicubic", "triangle"):
        return pillow_resize(truth, size, cubic=resampler == "bicubic")
    flags = {"nearest": cv2.INTER_NEAREST_EXACT, "aliased-linear": cv2.INTER_LINEAR, "aliased-cubic": cv2.INTER_CUBIC}
    small = cv2.resize(truth, size[::-1], interpolation=flags.get(resampler, cv2.INTER_AREA))
    return cv2.GaussianBlur(small, (0, 0), 0.65) if resampler == "soft" else small


def wobble(
    rng: np.random.Generator, values: np.ndarray, pixels: float, wavelength: float, blend: bool, shift: float = 0.0
) -> np.ndarray:
    """Warp `values` by a smooth random field of about `pixels`, and a shift of about `shift`. `blend` interpolates."""
    y, x = (
        axis + np.float32(pixels) * smooth_noise(rng, values.shape, wavelength) + float(rng.normal(0, shift))
        for axis in np.indices(values.shape, np.float32)
    )
    return cv2.remap(values, x, y, cv2.INTER_LINEAR if blend else cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE)


def as_a_phone_sees(rng: np.random.Generator, truth: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Imitate a phone's network-made depth map: smooth, with small depth jumps blurred and edges up to 2 pixels off."""
    factor = truth.shape[0] / size[0]
    pixels, wavelength, shift = (factor * log_uniform(rng, *span) for span in ((0.12, 0.6), (2, 12), (0.1, 0.6)))
    small = shrink(wobble(rng, truth, pixels, wavelength, blend=False, shift=shift), size, "area")
    if rng.random() < 0.6:  # sharpen large depth jumps, by pushing pixels towards the local minimum or maximum
        low, high = (extreme(small, np.ones((3, 3))) for extreme in (cv2.erode, cv2.dilate))
        side = np.tanh(rng.uniform(1, 4) * (2 * small - low - high) / (high - low + 1e-6))
        tall = (10 * (1 - low / high) - 0.5).clip(0, 1)
        small = small + (0.5 * (low + high + side * (high - low)) - small) * tall
    lowest_sharp_step = log_uniform(rng, 0.02, 0.5)
    blurred = cv2.bilateralFilter(np.log(small), 7, lowest_sharp_step, rng.uniform(0.4, 1.2))
    return np.exp(blurred + np.float32(log_uniform(rng, 2e-4, 2e-3)) * smooth_noise(rng, size, rng.uniform(1, 5)))


def add_noise(rng: np.random.Generator, values: np.ndarray, kind: str, strength: float = 1.0) -> np.ndarray:
    """Add noise to `values` in 0..255. Kind "inverse" at strength 1 is ATGV-Net's noise, of deviation 651 / value."""
    if kind == "none":
        return values
    deviation = {
        "constant": np.float32(5.5),
        "growing": 3 * (values / values.mean()).clip(0, 3) ** rng.integers(1, 3),
        "inverse": 651 / np.maximum(values, 10),
    }[kind]
    correlated = kind != "inverse" and rng.random() < 0.12
    noise = smooth_noise(rng, values.shape, 2) if correlated else rng.standard_normal(values.shape, np.float32)
    return values + np.float32(strength) * deviation.astype(np.float32) * noise


def with_holes(rng: np.random.Generator, values: np.ndarray) -> np.ndarray:
    """Cut holes in a low-resolution map: blobs, single pixels, and sometimes the pixels on depth edges."""
    blobs = smooth_noise(rng, values.shape, log_uniform(rng, 2, 16)) > rng.uniform(0.9, 2)
    speckle = rng.random(values.shape) < rng.choice((0, 0.02, 0.15))
    steps = cv2.morphologyEx(values, cv2.MORPH_GRADIENT, np.ones((2, 2))) > 0.15 * values
    holes = blobs | speckle | (steps & (rng.random() < 0.3))
    return values if holes.mean() > 0.7 else values * ~holes


def stereo(rng: np.random.Generator, depth: np.ndarray, image: np.ndarray, strength: float) -> np.ndarray:
    """Add stereo noise: blotches from the matching window, and ripples from a bias towards whole-pixel disparities."""
    true = np.median(depth) / depth
    error = _blotches(rng, depth.shape) * _patchy(rng, depth.shape) * true ** rng.uniform(0, 1)
    if rng.random() < 0.7:
        period, slope = log_uniform(rng, 8, 50), np.median(np.hypot(*np.gradient(true))) / strength
        if rng.random() < 0.6:  # bands 20 to 70 pixels wide, as on a floor
            period = max(8, slope * log_uniform(rng, 20, 70))
        error = error + _ripples(rng, (true / strength + rng.uniform(0, 1) * error) / period)
    if rng.random() < 0.4:  # parallel bands, mostly along rows or columns
        angle = rng.choice((0, np.pi / 2)) + rng.normal(0, 0.1 if rng.random() < 0.7 else 1)
        y, x = np.indices(depth.shape, np.float32)
        phase = (y * np.cos(angle) + x * np.sin(angle)) / log_uniform(rng, 14, 70)
        error = error + _ripples(rng, phase + rng.uniform(0, 0.04) * error)
    disparity = np.maximum(true + strength * error, 0.5 * true)
    if rng.random() < 0.35:
        disparity = rounded(disparity, strength * log_uniform(rng, 0.2, 2))
    return np.median(depth) / disparity


def structured_light(rng: np.random.Generator, depth: np.ndarray, image: np.ndarray, strength: float) -> np.ndarray:
    """Add structured-light noise: coarsely quantised disparity with ragged steps, and an offset per band of columns."""
    disparity = np.median(depth) / depth
    bands = np.repeat(rng.normal(0, 0.3 * rng.integers(2), depth.shape[1]), rng.integers(8, 60))[: depth.shape[1]]
    error = log_uniform(rng, 0.2, 1) * _blotches(rng, depth.shape) + bands.astype(np.float32)
    noisy = np.maximum(disparity + strength * error, 0.5 * disparity)
    return np.median(depth) / rounded(noisy, strength * rng.uniform(1.5, 3.5))


def time_of_flight(rng: np.random.Generator, depth: np.ndarray, image: np.ndarray, strength: float) -> np.ndarray:
    """Add time-of-flight noise, which is nearly white, is stronger on dark surfaces, and varies with distance."""
    white = _blurred_noise(rng, depth.shape, log_uniform(rng, 0.2, 1))
    darkness = (0.5 / (cv2.blur(image.mean(2), (3, 3)).clip(0, 1) + 0.1)) ** rng.uniform(0, 0.6)
    error = (white + rng.uniform(0, 0.7) * _blotches(rng, depth.shape)) * darkness
    return depth * np.exp(strength * error * (depth / np.median(depth)).clip(0.2, 4) ** rng.uniform(-0.5, 1))


# Each function adds one kind of camera's noise to a true depth map. `strength` is the relative error at median depth.
CAMERAS = {"stereo": stereo, "structured-light": structured_light, "time-of-flight": time_of_flight}


def filled(
    rng: np.random.Generator, truth: np.ndarray, noisy: np.ndarray, measured: np.ndarray, strength: float
) -> np.ndarray:
    """Imitate a completion model's output in holes: the truth, with nearby measurements' errors blurred inwards."""
    reach = rng.uniform(1.5, 4)
    error, share = (
        cv2.GaussianBlur(each.astype(np.float32), (0, 0), reach)
        for each in (np.log(noisy / truth) * measured, measured)
    )
    drift = strength * (smooth_noise(rng, truth.shape, 25) + rng.uniform(0, 0.3) * smooth_noise(rng, truth.shape, 2))
    return truth * np.exp(error / (share + 0.05) + drift * (1 - share))


def realigned(rng: np.random.Generator, depth: np.ndarray) -> np.ndarray:
    """Imitate registration to a colour camera of higher resolution, which repeats some rows and columns of depth."""
    zoom = rng.uniform(1.05, 2.2)
    rows, columns = (((np.arange(side) + rng.uniform(0, 9)) // zoom + 0.5) * zoom for side in depth.shape)
    rows, columns = ((each - (each - np.arange(len(each))).mean()).astype(np.float32) for each in (rows, columns))
    x, y = np.meshgrid(columns, rows)
    moved = cv2.remap(depth, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return np.where(abs(moved / depth - 1) < 0.015, moved, depth)


def rounded(values: np.ndarray, step: float) -> np.ndarray:
    """Round to multiples of `step`. A positive value never rounds to 0, which would mean unmeasured."""
    return np.maximum(np.rint(values / np.float32(step)), values > 0) * np.float32(step)


def _keep(truth: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    sparse = np.zeros_like(truth)
    sparse.flat[chosen] = truth.flat[chosen]
    return sparse


def _projected(points: np.ndarray, camera: Pinhole) -> np.ndarray:
    x, y, z = points[points[:, 2] > 0.1].T
    column = np.rint(camera.focal * x / z + camera.centre_x).astype(int)
    row = np.rint(camera.focal * y / z + camera.centre_y).astype(int)
    inside = (column >= 0) & (column < camera.width) & (row >= 0) & (row < camera.height)
    nearest = np.full((camera.height, camera.width), np.inf, np.float32)
    np.minimum.at(nearest, (row[inside], column[inside]), z[inside].astype(np.float32))
    return np.nan_to_num(nearest, posinf=0)


def _blotches(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    """Return noise of unit variance in blotches of three sizes, often stretched, sometimes with sharp borders."""
    total = np.zeros(shape, np.float32)
    stretch = np.exp(rng.normal(0, 0.35))
    for low, high, least in ((0.4, 1.3, 0.05), (1.1, 3, 0.4), (3, 9, 0.15)):
        size, aspect = log_uniform(rng, low, high), stretch * np.exp(rng.normal(0, 0.25))
        total += log_uniform(rng, least, 1) * _blurred_noise(rng, shape, size, aspect)
    if rng.random() < 0.35:
        total = cv2.medianBlur(total + 0.5 * total.std() * np.sign(smooth_noise(rng, shape, rng.uniform(3, 8))), 3)
    return total / (total.std() + np.float32(1e-12))


def _ripples(rng: np.random.Generator, phase: np.ndarray) -> np.ndarray:
    """Return a random function of `phase` with period 1: a sine, or a blurred sawtooth that may overshoot."""
    phase = (phase + rng.random()).astype(np.float32)
    if rng.random() < 0.25:
        return rng.uniform(0.3, 2) * np.sin(2 * np.pi * phase)
    teeth = cv2.GaussianBlur(1 - 2 * (phase % 1), (0, 0), log_uniform(rng, 0.2, 1.2)) * rng.choice((1, 1, -1))
    teeth = teeth - rng.choice((0, rng.random())) * cv2.GaussianBlur(teeth, (0, 0), log_uniform(rng, 1.5, 8))
    return log_uniform(rng, 1, 5.5) * teeth * _patchy(rng, phase.shape)


def _patchy(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    """Return a smooth random map of factors around 1, used to make noise stronger in some parts of the frame."""
    return np.exp(rng.uniform(0, 0.55) * smooth_noise(rng, shape, log_uniform(rng, 5, 80)))


def _blurred_noise(rng: np.random.Generator, shape: tuple[int, ...], size: float, aspect: float = 1.0) -> np.ndarray:
    field = cv2.GaussianBlur(rng.standard_normal(shape, np.float32), (0, 0), size * aspect, sigmaY=size / aspect)
    return field / (field.std() + np.float32(1e-12))
