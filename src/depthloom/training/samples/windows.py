"""Random windows on real frames. Each has the given size, and its image is from 0 to 1."""

import cv2
import numpy as np

from depthloom.geometry.maps import Size, resize_nearest
from depthloom.synthetic.builder import log_uniform

Pair = tuple[np.ndarray, np.ndarray]  # an H×W×3 image, and its H×W map of depth or of sky labels


def crop(rng: np.random.Generator, frame: Pair, size: Size, zoom: float, blend_depth: bool = False) -> Pair:
    """At about this zoom. Unless `blend_depth`, depth edges stay one pixel wide."""
    stretch = 1.0 if zoom == 1 else log_uniform(rng, 0.9, 1.11)  # at a zoom of 1 nothing is resampled
    height, width = frame[1].shape
    tall, wide = min(round(size[0] / (zoom * stretch)), height), min(round(size[1] / (zoom / stretch)), width)
    top, left = rng.integers(height - tall + 1), rng.integers(width - wide + 1)
    image, depth = (layer[top : top + tall, left : left + wide] for layer in frame)
    smooth = cv2.INTER_AREA if zoom < 0.75 else cv2.INTER_LINEAR
    depth = cv2.resize(depth, size[::-1], interpolation=smooth) if blend_depth else resize_nearest(depth, size)
    return cv2.resize(image, size[::-1], interpolation=smooth) / np.float32(255), depth


def turned_crop(rng: np.random.Generator, frame: Pair, size: Size, zoom: float) -> Pair:
    """At a zoom of about a half, a little turned and sheared. Beyond the frame lies its mirror image."""
    steps = (np.eye(2) + rng.normal(0, 0.04, (2, 2)) * (rng.random() < 0.8)) / (2 * zoom)
    whole, doubled = np.array(frame[1].shape[::-1]), 2 * np.array(size[::-1])
    centre = whole / 2 + (np.maximum(whole - doubled / (2 * zoom), 0) + 16) * rng.uniform(-0.5, 0.5, 2)
    warp, flags = np.c_[steps, centre - steps @ doubled / 2], cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    turned = (cv2.warpAffine(layer, warp, doubled, flags=flags, borderMode=cv2.BORDER_REFLECT) for layer in frame)
    image, depth = (cv2.resize(layer, size[::-1], interpolation=cv2.INTER_AREA) for layer in turned)
    return image / np.float32(255), depth


def photo_window(rng: np.random.Generator, photo: Pair, size: Size, upper_share: float = 1.0) -> Pair:
    """On the `upper_share` of a photograph with sky labels, from all of it to a close view."""
    height, width = max(1, round(upper_share * len(photo[1]))), photo[1].shape[1]
    widest = min(height / size[0], width / size[1])
    step = log_uniform(rng, min(0.75, widest), widest)
    tall, wide = (max(1, int(step * side * rng.uniform(0.85, 1))) for side in size)
    top, left = int((height - tall) * rng.random() ** 1.5), rng.integers(width - wide + 1)
    image, sky = (layer[top : top + tall, left : left + wide] for layer in photo)
    image = cv2.resize(image, size[::-1], interpolation=cv2.INTER_AREA if step > 1.4 else cv2.INTER_LINEAR)
    return image / np.float32(255), resize_nearest(sky, size)


def composite(front: Pair, back: Pair, share: float, gap: float) -> Pair:
    """The nearest `share` of `front`, pasted on `back` and at least `gap` times nearer than all that it hides."""
    (front_image, front_depth), (back_image, back_depth) = front, back
    pasted = front_depth <= np.quantile(front_depth, share)
    scale = back_depth[pasted].min() / front_depth[pasted].max() / np.float32(gap)
    cover = cv2.GaussianBlur(pasted.astype(np.float32), (0, 0), 0.6)[..., None]
    return back_image + cover * (front_image - back_image), np.where(pasted, scale * front_depth, back_depth)
