"""The DCGA paper's supervised samples: flip, ±5°, zoom from 1 to 1.5, and colour jitter."""

from dataclasses import replace
from functools import partial

import cv2
import numpy as np

from depthloom.captures.formats import nyu
from depthloom.captures.frame import Frame
from depthloom.captures.inputs import Inputs
from depthloom.errors import InputError
from depthloom.evaluation.benchmark_frames import resized
from depthloom.evaluation.protocols import find_protocol
from depthloom.training.completion_samples import Sample
from depthloom.training.dataset_samples import DatasetSamples, as_sample, open_part
from depthloom.training.recipe import Recipe

_LUMA = np.array((0.299, 0.587, 0.114), np.float32)


def dcga_samples(recipe: Recipe, data: Inputs | None, validation: bool) -> DatasetSamples:
    """Validation is the benchmark itself: whole frames, with the points that `evaluate` draws."""
    dataset = open_part(recipe, data, validation, cropped=validation)
    make = partial(_sample, recipe, not validation, dataset.layout in nyu.LAYOUTS)
    return DatasetSamples(dataset, recipe, make, repeats=not validation)


def _sample(recipe: Recipe, augment: bool, is_nyu: bool, rng: np.random.Generator, frame: Frame) -> Sample:
    if frame.truth is None or frame.image is None:
        raise InputError("this recipe needs an image and ground truth; finetune does without.")
    protocol = find_protocol(recipe.protocol, frame)
    if protocol.job != "complete" or len(protocol.settings) > 1:
        raise InputError(f"protocol {recipe.protocol} is not one input to complete; use sensor, points-N or lines-N.")
    case = protocol.settings[0].make(augmented(rng, frame, recipe, is_nyu) if augment else frame, rng)
    assert case.image is not None
    image = case.image / np.float32(255)
    return as_sample(_jittered(rng, image) if augment else image, depth=case.depth, truth=case.truth)


def augmented(rng: np.random.Generator, frame: Frame, recipe: Recipe, is_nyu: bool) -> Frame:
    """A `recipe.crop` window of the zoomed frame; depth shrinks by the zoom, as if the camera had come closer.

    NYU's frames are also halved, and their window is always the middle.
    """
    zoom, degrees, flip = rng.uniform(1, 1.5), rng.uniform(-5, 5), rng.random() < 0.5
    if is_nyu:
        frame = resized(frame, zoom / 2)
    height, width = frame.best_depth.shape
    if recipe.top_crop >= height:
        raise InputError(f"it has {height} rows, and top_crop drops {recipe.top_crop}; lower top_crop.")
    scale, size, window = (
        1 if is_nyu else zoom,
        np.array((width, height - recipe.top_crop)),
        np.array(recipe.crop[::-1]),
    )
    corner = (scale * size - window) * (0.5 if is_nyu else rng.random(2))
    matrix = cv2.getRotationMatrix2D(tuple((size - 1) / 2), degrees, scale)
    matrix[:, 2] += (scale - 1) * size / 2 - corner

    def warp(layer: np.ndarray | None, interpolation: int = cv2.INTER_NEAREST) -> np.ndarray | None:
        if layer is None:
            return None
        warped = cv2.warpAffine(layer[recipe.top_crop :], matrix, recipe.crop[::-1], flags=interpolation)
        return warped[:, ::-1] if flip else warped

    depth, truth = (
        None if layer is None else layer / np.float32(zoom) for layer in map(warp, (frame.depth, frame.truth))
    )
    return replace(frame, image=warp(frame.image, cv2.INTER_CUBIC), depth=depth, truth=truth, lines=warp(frame.lines))


def _jittered(rng: np.random.Generator, image: np.ndarray) -> np.ndarray:
    brightness, contrast, saturation = rng.uniform(0.6, 1.4, 3).astype(np.float32)
    image = (brightness * image).clip(0, 1)
    image = (contrast * image + (1 - contrast) * (image @ _LUMA).mean()).clip(0, 1)
    return (saturation * image + (1 - saturation) * (image @ _LUMA)[..., None]).clip(0, 1)
