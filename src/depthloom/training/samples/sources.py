"""The sources of scenes that a recipe can name: ray-cast scenes, and random crops of real frames under --data."""

from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from depthloom.captures.inputs import Inputs
from depthloom.errors import InputError
from depthloom.geometry.maps import Size, resize_nearest
from depthloom.io.depth import read_depth
from depthloom.io.image import read_image
from depthloom.synthetic import indoors, streets
from depthloom.synthetic.builder import log_uniform
from depthloom.synthetic.raycast import Pinhole, Scene, render
from depthloom.synthetic.spoilers import SKY, UNLABELLED
from depthloom.synthetic.textures import PATTERNS, make_textures
from depthloom.training.recipe import Recipe
from depthloom.training.samples import Samples, split
from depthloom.training.samples.scans import read_scan, read_scan_with_truth

VALIDATE_ONE_IN = 20  # one frame in this many is held out for validation, from the end of each folder
NYU_INTERIOR = np.s_[12:-12, 16:-16]  # crops the white border off NYU's images
CAMVID_SKY, CAMVID_VOID = 0, 11
Pair = tuple[np.ndarray, np.ndarray]  # an H×W×3 image, and its H×W map of depth or of sky labels


def _dequantised(stored: np.ndarray) -> np.ndarray:
    """Smooth away the steps of an integer map, moving no value by more than 0.5."""
    stored = smooth = stored.astype(np.float32)
    for blur in (3.0, 2.0, 1.0, 0.7):
        smooth = np.clip(cv2.GaussianBlur(smooth, (0, 0), blur), stored - 0.5, stored + 0.5)
    return smooth


@lru_cache(1024)
def _read_nyu(path: Path) -> Pair:
    depth = (_dequantised(read_depth(path).values[NYU_INTERIOR]) + 0.5) / 255
    return read_image(path.with_suffix(".jpg"))[NYU_INTERIOR], np.maximum(depth, 0.01)


@lru_cache(64)
def _read_middlebury(path: Path) -> Pair:
    disparity = read_depth(path).values
    image = read_image(path.with_name(path.name.replace("disparity", "color")))
    return image, _dequantised(disparity) * (disparity > 0)


@lru_cache(256)
def _read_tartanair(path: Path) -> Pair:
    return read_image(path.with_suffix(".png")), read_depth(path).values


@lru_cache(2048)
def _read_photo(labels: Path) -> Pair:
    """`NAME.jpg` with `NAME_sky.png` (255 is sky, 0 is not, the rest unknown), or with CamVid's `NAME_labels.png`."""
    name, _, kind = labels.stem.rpartition("_")
    values = read_depth(labels).values
    unknown, sky = (values == CAMVID_VOID, values == CAMVID_SKY) if kind == "labels" else (values % 255, values == 255)
    return read_image(labels.with_name(f"{name}.jpg")), np.where(unknown, UNLABELLED, sky).astype(np.int8)


class RealSource(NamedTuple):
    pattern: str  # a glob under --data that matches one file per frame
    read: Callable[[Path], Any]
    terms: str  # the data's licence terms, which are recorded in the weights file
    optional: bool = False  # whether training goes on without this source if its files are missing

    def files(self, data: Inputs | None) -> list[Path]:
        return sorted(data.source.glob(self.pattern)) if data else []


_NYU = "NYU Depth v2 (Silberman, Hoiem, Kohli and Fergus): cite it."
_MIDDLEBURY = "Middlebury stereo scenes (Scharstein, Szeliski, Pal and Hirschmüller): cite them."
_TARTANAIR = "TartanAir (Wang et al., Carnegie Mellon University): CC BY 4.0."
_PHOTOS = "Outdoor photographs under their makers' licences: see depthloom's docs/models.md."
_PANDASET = "PandaSet (Hesai and Scale AI): CC BY 4.0 and its own terms of use."
_KITTI = "Non-commercial use only: KITTI (Geiger, Lenz, Stiller and Urtasun), CC BY-NC-SA 3.0."
_CAMVID = "Non-commercial use only: CamVid (Brostow, Fauqueur and Cipolla)."
REAL = {
    "nyu": RealSource("nyu/train/*.png", _read_nyu, _NYU),
    "nyu-holes": RealSource("nyu/train/*.png", _read_nyu, _NYU),
    "middlebury": RealSource("middlebury/train/*_disparity.png", _read_middlebury, _MIDDLEBURY),
    "tartanair": RealSource("tartanair/train/*.npy", _read_tartanair, _TARTANAIR, optional=True),
    "photos": RealSource("photos/train/*_sky.png", _read_photo, _PHOTOS, optional=True),
    "pandaset": RealSource("pandaset/train/*.jpg", read_scan, _PANDASET, optional=True),
    "kitti": RealSource("kitti/train/image_2/*", read_scan, _KITTI),
    "kitti-truth": RealSource("kitti/truth/*/rgb.jpg", read_scan_with_truth, _KITTI, optional=True),
    "camvid": RealSource("camvid/train/*_labels.png", _read_photo, _CAMVID),
}
OUTDOOR_SCENES = {"streets": streets.street, "street-points": streets.street, "landmarks": streets.landmark}
SCENES = {"rooms": indoors.room, "clutter": indoors.clutter, "blocks": indoors.blocks} | OUTDOOR_SCENES


class Rendering(NamedTuple):
    scene: Scene
    camera: Pinhole
    image: np.ndarray
    depth: np.ndarray  # 0 in the sky


class SourceSamples(Samples):
    """Base class of the samples that come from the recipe's `sources`: picks sources, sensors, frames and scenes."""

    def __init__(self, recipe: Recipe, data: Inputs | None, validation: bool) -> None:
        super().__init__(recipe, data, validation)
        self._files = lru_cache(self._find)

    def generator(self, *place: int) -> np.random.Generator:
        return np.random.default_rng((self.recipe.seed, self.validation, *place))

    def source_at(self, step: int, slot: int) -> str:
        """Pick the source by a golden-ratio sequence, so that even a small batch follows the recipe's shares."""
        position = (step * self.recipe.batch + slot) * (5**0.5 - 1) / 2 % 1
        shares = np.cumsum(list(self.recipe.sources.values()))
        return list(self.recipe.sources)[np.searchsorted(shares, position * shares[-1], side="right")]

    def any_sensor(self, rng: np.random.Generator, source: str) -> str:
        shares = self.recipe.sensors.get(source, self.sensors[source])
        return str(rng.choice(list(shares), p=np.array(list(shares.values())) / sum(shares.values())))

    def any_frame(self, rng: np.random.Generator, source: str) -> Any:
        files = self._files(source)
        return REAL[source].read(files[int(rng.integers(len(files)))])

    def any_scene(self, rng: np.random.Generator, source: str, camera: Pinhole) -> Rendering:
        textures = self._outdoor_textures if source in OUTDOOR_SCENES else self._textures
        scene = SCENES[source](rng, len(textures))
        return Rendering(scene, camera, *render(scene, camera, textures))

    def _find(self, source: str) -> Sequence[Path]:
        if len(files := REAL[source].files(self.data)) < 2:
            raise InputError(f"this recipe trains on {REAL[source].pattern}; give --data the folder that holds them.")
        return split(files, VALIDATE_ONE_IN, self.validation)

    @cached_property
    def _textures(self) -> np.ndarray:
        files = self._files("nyu")[::3] if self.data else []
        photographs = [read_image(path.with_suffix(".jpg"))[NYU_INTERIOR] for path in files]
        return make_textures(np.random.default_rng(0), photographs)

    @cached_property
    def _outdoor_textures(self) -> np.ndarray:
        """Textures for outdoor scenes. If the recipe uses "photos", these include sky-free patches of the photos."""
        if not self.recipe.sources.get("photos"):
            return self._textures
        rng, patches = np.random.default_rng(0), []
        for _ in range(600):
            image, sky = self.any_frame(rng, "photos")
            side = max(1, int(min(sky.shape) * rng.uniform(0.15, 0.45)))
            top, left = int((len(sky) - side) * 0.7 * rng.random()), int((sky.shape[1] - side) * rng.random())
            if (sky[top : top + side, left : left + side] == SKY).mean() < 0.02:
                patches.append(image[top : top + side, left : left + side])
        return np.concatenate((make_textures(rng, patches), self._textures[PATTERNS::3]))


def off_centre(rng: np.random.Generator, size: Size, focal: float, most: float) -> Pinhole:
    """A camera whose principal point is off the middle by up to `most` focal lengths, as in a crop of a wider view."""
    return Pinhole(*size, focal, *np.array(size[::-1]) / 2 + rng.uniform(-most, most, 2) * focal)


def crop(rng: np.random.Generator, frame: Pair, size: Size, zoom: float, blend_depth: bool = False) -> Pair:
    """Take a random crop at about this zoom, with the image in 0..1. Depth is interpolated only if `blend_depth`."""
    stretch = 1.0 if zoom == 1 else log_uniform(rng, 0.9, 1.11)  # at a zoom of 1 nothing is resampled
    height, width = frame[1].shape
    tall, wide = min(round(size[0] / (zoom * stretch)), height), min(round(size[1] / (zoom / stretch)), width)
    top, left = rng.integers(height - tall + 1), rng.integers(width - wide + 1)
    image, depth = (layer[top : top + tall, left : left + wide] for layer in frame)
    smooth = cv2.INTER_AREA if zoom < 0.75 else cv2.INTER_LINEAR
    depth = cv2.resize(depth, size[::-1], interpolation=smooth) if blend_depth else resize_nearest(depth, size)
    return cv2.resize(image, size[::-1], interpolation=smooth) / np.float32(255), depth


def turned_crop(rng: np.random.Generator, frame: Pair, size: Size, zoom: float) -> Pair:
    """Like `crop`, for zooms near 0.5, with a slight rotation and shear. The frame is mirrored past its edges."""
    steps = (np.eye(2) + rng.normal(0, 0.04, (2, 2)) * (rng.random() < 0.8)) / (2 * zoom)
    whole, doubled = np.array(frame[1].shape[::-1]), 2 * np.array(size[::-1])
    centre = whole / 2 + (np.maximum(whole - doubled / (2 * zoom), 0) + 16) * rng.uniform(-0.5, 0.5, 2)
    warp, flags = np.c_[steps, centre - steps @ doubled / 2], cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    turned = (cv2.warpAffine(layer, warp, doubled, flags=flags, borderMode=cv2.BORDER_REFLECT) for layer in frame)
    image, depth = (cv2.resize(layer, size[::-1], interpolation=cv2.INTER_AREA) for layer in turned)
    return image / np.float32(255), depth


def photo_window(rng: np.random.Generator, photo: Pair, size: Size, upper_share: float = 1.0) -> Pair:
    """Take a crop of random scale from the top `upper_share` of a photograph. Returns the image and sky labels."""
    height, width = max(1, round(upper_share * len(photo[1]))), photo[1].shape[1]
    widest = min(height / size[0], width / size[1])
    step = log_uniform(rng, min(0.75, widest), widest)
    tall, wide = (max(1, int(step * side * rng.uniform(0.85, 1))) for side in size)
    top, left = int((height - tall) * rng.random() ** 1.5), rng.integers(width - wide + 1)
    image, sky = (layer[top : top + tall, left : left + wide] for layer in photo)
    image = cv2.resize(image, size[::-1], interpolation=cv2.INTER_AREA if step > 1.4 else cv2.INTER_LINEAR)
    return image / np.float32(255), resize_nearest(sky, size)
