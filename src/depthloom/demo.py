"""Complete and upsample scikit-image's Middlebury Motorcycle frame, which no shipped model trained on."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from depthloom.errors import require
from depthloom.evaluation.methods import linear_fill
from depthloom.evaluation.outputs import write_files
from depthloom.evaluation.protocols import random_points
from depthloom.geometry.maps import resize_image, scaled, size_of
from depthloom.inference.calls import complete, upsample
from depthloom.io.guard import Guard
from depthloom.io.image import encode_picture
from depthloom.preview import Panel, depth_scale, draw_panels
from depthloom.result import Result

# Focal length (pixels), baseline (metres) and principal point offset (pixels), from scikit-image's documentation.
FOCAL, BASELINE, CENTRE_OFFSET = 994.978, 0.193001, 31.086
POINTS, FACTOR, NOISE = 2000, 4, 0.01


def motorcycle() -> tuple[np.ndarray, np.ndarray]:
    """The image, and its true depth in metres, 0 where unknown."""
    image, _, disparity = require("skimage.data", "demo").stereo_motorcycle()
    height, width = (side // FACTOR * FACTOR for side in disparity.shape)
    truth = np.nan_to_num(FOCAL * BASELINE / (disparity + CENTRE_OFFSET)).astype(np.float32)
    return image[:height, :width].copy(), truth[:height, :width].copy()


def sampled(truth: np.ndarray, count: int = POINTS) -> np.ndarray:
    return random_points(truth, count, np.random.default_rng(0))


def shrunk(truth: np.ndarray) -> np.ndarray:
    small = resize_image(linear_fill(truth, None, size_of(truth)), scaled(size_of(truth), 1 / FACTOR))
    return (small * (1 + NOISE * np.random.default_rng(0).standard_normal(small.shape))).astype(np.float32)


def run_demo(folder: Path) -> Iterator[str]:
    """Write the pictures and the inputs into `folder`, and yield the lines of a report."""
    paths = [folder / f"{name}.png" for name in ("complete", "upsample", "image", "sparse", "small")]
    for path in paths:  # a demo writes all five files, so overwrite one only if all five exist
        Guard([]).check("-o", path, is_ours=lambda _: all(map(Path.exists, paths)))
    image, truth = motorcycle()
    sparse, small, scale, pictures = sampled(truth), shrunk(truth), depth_scale(truth), []
    completed = {"linear interpolation": Result(linear_fill(sparse, image, size_of(truth)))}
    enlarged = {"bilinear": Result(resize_image(small, size_of(truth)))}
    completed["depthloom"], enlarged["depthloom"] = complete(sparse, image), upsample(small, image)
    jobs = (f"{POINTS} points", sparse, completed), (f"1/{FACTOR} size with {NOISE:.0%} noise", small, enlarged)
    for title, given, results in jobs:
        errors = {name: f"{1000 * abs(each.depth - truth)[truth > 0].mean():.0f} mm" for name, each in results.items()}
        panels = [Panel("image", image), Panel(f"input: {title} (metres)", given, scale)]
        panels += [Panel(f"{name}: mean error {errors[name]}", each.depth, scale) for name, each in results.items()]
        depth, valid = results["depthloom"].depth, np.asarray(results["depthloom"].valid)
        for name, kept in (("valid", valid), ("not valid", ~valid)):
            error = 1000 * abs(depth - truth)[kept & (truth > 0)].mean()
            panels.append(Panel(f"{name}: {kept.mean():.0%} of the pixels, {error:.0f} mm", depth * kept, scale))
        pictures.append(draw_panels(panels))
        yield f"{title}, mean error: " + ", ".join(f"{name} {error}" for name, error in errors.items())
    pictures += [image, *(np.rint(1000 * metres).astype(np.uint16) for metres in (sparse, small))]
    write_files({path: encode_picture(picture, ".png") for path, picture in zip(paths, pictures, strict=True)})
    yield f"wrote complete.png, upsample.png and their inputs (image.png, sparse.png, small.png) to {folder}"
