"""Samples from the user's frames: DcgaSamples need ground truth, and FinetuneSamples can do without it."""

from dataclasses import replace
from functools import lru_cache
from typing import Any

import cv2
import numpy as np

from depthloom.captures.capture import Capture
from depthloom.captures.formats import nyu
from depthloom.captures.frame import Frame
from depthloom.captures.inputs import Inputs
from depthloom.captures.opening import has_splits
from depthloom.errors import InputError
from depthloom.evaluation.benchmark import open_dataset, resized
from depthloom.evaluation.protocols import blobs, find_protocol, random_points
from depthloom.geometry.hidden import unoccluded
from depthloom.geometry.maps import Size, is_dense, resize_image, shows_same_view, size_of
from depthloom.io.reading import located
from depthloom.synthetic.builder import log_uniform
from depthloom.synthetic.pictures import recolour
from depthloom.synthetic.spoilers import UNLABELLED, SensorFrame, spoil
from depthloom.training.recipe import Recipe
from depthloom.training.samples import Sample, Samples, as_sample, split
from depthloom.training.samples.scan_lines import Cones, fit_cones, number_lines

VALIDATE_ONE_IN = 10  # one frame in this many is held out, unless the capture has its own validation split
CACHED_FRAMES = 64
ATTEMPTS = 20  # tries at finding a crop that has both input measurements and held-out ones
# The loss's weights on (MAE, RMSE). The remainder of 1 goes to the relative error, which suits depth cameras.
LIDAR_METRIC, CAMERA_METRIC = (0.55, 0.1), (0.0, 0.0)
LUMA = np.array((0.299, 0.587, 0.114), np.float32)


class CaptureSamples(Samples):
    """Visits every frame of a capture once per epoch, in a seeded random order."""

    # If True, validation matches `depthloom evaluate`: whole frames, each used once, with the same random input points.
    is_benchmark = False

    def __init__(self, recipe: Recipe, data: Inputs | None, validation: bool) -> None:
        super().__init__(recipe, data, validation)
        self.capture = self._open()
        self.paths, count = self.capture.files_read(), len(self.capture)
        self.count = min(self.count, count) if self.is_benchmark else self.count
        self._frame = lru_cache(CACHED_FRAMES)(self.load)
        self._order = lru_cache(2)(lambda epoch: np.random.default_rng((recipe.seed, 2, epoch)).permutation(count))

    def __call__(self, step: int, slot: int) -> Sample:
        epoch, place = divmod(step * self.recipe.batch + slot, len(self.capture))
        index = self._order(epoch)[place]
        entry, frame = self.capture.entries[index], self._frame(index)
        rng = np.random.default_rng((self.recipe.seed, 3, step, slot))
        with located(f"frame {entry.name} of {self.capture.root}"):
            if len({size_of(layer) for layer in (frame.image, frame.depth, frame.truth) if layer is not None}) > 1:
                raise InputError("its image and depth differ in size; completion trains on frames of one size.")
            return self.sample(entry.generator(0) if self.validation and self.is_benchmark else rng, frame)

    def sample(self, rng: np.random.Generator, frame: Frame) -> Sample:
        raise NotImplementedError

    def load(self, index: int) -> Frame:
        """Load a frame and resize its image to the depth map's size, since a phone's image is larger than its depth."""
        frame = self.capture.entries[index].load()
        if frame.image is None or not shows_same_view(size_of(frame.image), size := size_of(frame.best_depth)):
            return frame
        return replace(frame, image=resize_image(frame.image, size))

    def _open(self) -> Capture:
        if self.data is None:
            raise InputError("this recipe trains on frames of yours; give their folder with --data.")
        is_split, cropped = has_splits(self.data.source), self.validation or not self.is_benchmark
        from_train = not self.validation if is_split else (self.data.source / "train").is_dir()
        capture = open_dataset(replace(self.data, split="train" if from_train else None), cropped=cropped)
        if not is_split:
            if len(capture) < 2:
                raise InputError(f"{capture.root} has one frame; training needs another to validate on.")
            entries = split(
                capture.in_lasting_order().entries, VALIDATE_ONE_IN, self.validation, self.recipe.validation_frames
            )
            capture = replace(capture, entries=entries)
        is_subset = self.recipe.frames and not self.validation
        return capture.random_subset(self.recipe.frames, self.recipe.seed) if is_subset else capture


class DcgaSamples(CaptureSamples):
    """Samples with the DCGA paper's augmentation: a flip, rotation by ±5°, zoom from 1 to 1.5, and colour jitter."""

    is_benchmark = True

    def sample(self, rng: np.random.Generator, frame: Frame) -> Sample:
        if frame.truth is None or frame.image is None:
            raise InputError("this recipe needs an image and ground truth; finetune does without.")
        protocol = find_protocol(name := self.recipe.protocol, frame)
        if protocol.job == "upsample" or len(protocol.settings) > 1:
            raise InputError(f"protocol {name} is not one input to complete; use sensor, points-N or lines-N.")
        frame = frame if self.validation else augmented(rng, frame, self.recipe, self.capture.layout in nyu.LAYOUTS)
        case = protocol.settings[0].make(frame, rng)
        assert case.image is not None
        image = case.image / np.float32(255)
        if not self.validation:
            brightness, contrast, saturation = rng.uniform(0.6, 1.4, 3).astype(np.float32)
            image = (brightness * image).clip(0, 1)
            image = (contrast * image + (1 - contrast) * (image @ LUMA).mean()).clip(0, 1)
            image = (saturation * image + (1 - saturation) * (image @ LUMA)[..., None]).clip(0, 1)
        return as_sample({"image": image, "depth": case.depth, "truth": case.truth})


def augmented(rng: np.random.Generator, frame: Frame, recipe: Recipe, is_nyu: bool) -> Frame:
    """Zoom, rotate, flip and crop a frame. Depth is divided by the zoom, as if the camera had come closer."""
    zoom, degrees, flip = rng.uniform(1, 1.5), rng.uniform(-5, 5), rng.choice((-1, 1), p=(0.5, 0.5))
    frame, scale = (resized(frame, zoom / 2), 1.0) if is_nyu else (frame, zoom)  # NYU is halved, then centre-cropped
    height, width = frame.best_depth.shape
    if recipe.top_crop >= height:
        raise InputError(f"it has {height} rows, and top_crop drops {recipe.top_crop}; lower top_crop.")
    size = np.array((width, height - recipe.top_crop))
    corner = (scale * size - recipe.crop[::-1]) * (0.5 if is_nyu else rng.random(2))
    matrix = cv2.getRotationMatrix2D(tuple((size - 1) / 2), degrees, scale)
    matrix[:, 2] += (scale - 1) * size / 2 - corner
    warped: dict[str, Any] = {}
    for name in ("image", "depth", "truth", "lines"):
        if (layer := getattr(frame, name)) is not None:
            how = cv2.INTER_CUBIC if name == "image" else cv2.INTER_NEAREST
            layer = cv2.warpAffine(layer[recipe.top_crop :], matrix, recipe.crop[::-1], flags=how)[:, ::flip]
            warped[name] = layer / np.float32(zoom) if name in ("depth", "truth") else layer
    return replace(frame, **warped)


class FinetuneSamples(CaptureSamples):
    """Has CompletionSamples' keys. The input is some of the measurements; the target is all of them, or the truth."""

    def __init__(self, recipe: Recipe, data: Inputs | None, validation: bool) -> None:
        super().__init__(recipe, data, validation)
        self._cones = lru_cache(None)(self._fit)

    def load(self, index: int) -> Frame:
        """For an uncalibrated LiDAR map, also estimate each point's scan line, so that whole lines can be held out."""
        frame = super().load(index)
        if frame.lines is not None or frame.depth is None or is_dense(frame.depth) or not (cones := self._cones(index)):
            return frame
        return replace(frame, lines=number_lines(frame.depth, cones))

    def _fit(self, index: int) -> Cones | None:
        depth = self.capture.entries[index].load().depth
        return None if depth is None else fit_cones(depth, self._cones(0) if index else None)

    def sample(self, rng: np.random.Generator, frame: Frame) -> Sample:
        size, dense, truth = self.recipe.crop, is_dense(frame.measured), best_truth(frame)
        for _ in range(ATTEMPTS if truth.any() else 0):
            # Centre the crop on a pixel with known depth, so that no crop shows only sky.
            centre = np.unravel_index(rng.choice(np.flatnonzero(truth)), truth.shape)
            corner = np.minimum(np.subtract(centre, np.array(size) // 2), np.subtract(truth.shape, size)).clip(min=0)
            depth, target = _window(frame.measured, corner, size), _window(truth, corner, size)
            if frame.truth is None or frame.depth is None or rng.random() < 0.4:
                depth = _thinned(rng, depth, None if frame.lines is None else _window(frame.lines, corner, size), dense)
            if depth.any() and target[depth == 0].any():
                break
        else:
            raise InputError("it has too few measurements to hold some out; remove it from the folder.")

        image = np.zeros((*size, 3)) if frame.image is None else _window(frame.image, corner, size) / np.float32(255)
        if not self.validation and frame.image is not None:
            image = recolour(rng, image)
        sensor = "camera" if is_dense(depth) else "points" if frame.lines is None else "lidar"
        seen = SensorFrame(
            image.astype(np.float32), depth, target, np.full(size, UNLABELLED, np.int8), np.ones(size, bool), sensor
        )
        if not self.validation:  # without faults in its samples, the model forgets how to doubt them
            spoil(rng, seen, self.recipe.spoilers)
        layers = {
            "image": seen.image * (frame.image is not None),
            "depth": seen.depth,
            "truth": seen.truth,
            "sky": seen.sky,
        }
        sample = as_sample(layers | {"weight": seen.covered & (seen.truth > 0)}, across=-1 if rng.random() < 0.5 else 1)
        return sample | {"metric": np.array(CAMERA_METRIC if dense else LIDAR_METRIC, np.float32)}


def best_truth(frame: Frame) -> np.ndarray:
    """Return the ground truth if there is one, or else the measurements without LiDAR points that may be occluded."""
    return frame.best_depth if frame.truth is not None or is_dense(frame.measured) else unoccluded(frame.measured)


def _thinned(rng: np.random.Generator, depth: np.ndarray, lines: np.ndarray | None, dense: bool) -> np.ndarray:
    if lines is not None and rng.random() < 0.8:
        period = int(rng.choice((2, 3, 4, 8), p=(0.25, 0.15, 0.45, 0.15)))
        chosen = lines % period == rng.integers(period)
        # Sometimes only the chosen lines are dropped, so that the model stays good at the sensor's full density.
        return depth * (~chosen if rng.random() < 0.2 else chosen)
    if dense and rng.random() < 0.6:
        return depth * ~blobs(depth.shape, rng.uniform(0.05, 0.5), rng)
    share = log_uniform(rng, 0.002, 0.2) if dense else rng.uniform(0.1, 0.95)
    return random_points(depth, max(int(share * np.count_nonzero(depth)), 1), rng)


def _window(layer: np.ndarray, corner: np.ndarray, size: Size) -> np.ndarray:
    """Crop `size` pixels from the top-left `corner`, padding with zeros past the frame's edge."""
    part = layer[corner[0] : corner[0] + size[0], corner[1] : corner[1] + size[1]]
    return cv2.copyMakeBorder(part, 0, size[0] - part.shape[0], 0, size[1] - part.shape[1], cv2.BORDER_CONSTANT)
