"""Samples from a data set on disk: which frame each step sees, and which frames are kept for validation."""

import functools
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from depthloom.captures.capture import Capture
from depthloom.captures.choosing import has_splits
from depthloom.captures.frame import Frame, resize_image, shows_same_view, size_of
from depthloom.captures.inputs import Inputs
from depthloom.errors import InputError
from depthloom.evaluation.benchmark_frames import open_dataset
from depthloom.training.completion_samples import Sample
from depthloom.training.recipe import Recipe

VALIDATION_SHARE = 10  # one frame in this many, from the end: neighbours in a recording are too alike to mix
CACHED_FRAMES = 64


class DatasetSamples:
    """Every frame once an epoch, in a seeded order. Called as (step, slot in the batch)."""

    def __init__(
        self, dataset: Capture, recipe: Recipe, make: Callable[[np.random.Generator, Frame], Sample], repeats: bool
    ) -> None:
        self.dataset, self.recipe, self.make = dataset, recipe, make
        self.repeats = repeats  # whether a frame that comes round again gives a new sample
        self._load = functools.lru_cache(CACHED_FRAMES)(lambda index: on_one_grid(dataset.sources[index].load()))
        self._order = functools.lru_cache(2)(
            lambda epoch: np.random.default_rng((recipe.seed, 2, epoch)).permutation(len(dataset.sources))
        )

    def __call__(self, step: int, slot: int) -> Sample:
        epoch, place = divmod(step * self.recipe.batch + slot, len(self.dataset.sources))
        index = self._order(epoch)[place]
        source, frame = self.dataset.sources[index], self._load(index)
        rng = np.random.default_rng((self.recipe.seed, 3, step, slot)) if self.repeats else source.generator(0)
        try:
            shapes = {layer.shape[:2] for layer in (frame.image, frame.depth, frame.truth) if layer is not None}
            if len(shapes) > 1:
                raise InputError("its image and depth differ in size; completion trains on frames of one size.")
            return self.make(rng, frame)
        except InputError as error:
            raise InputError(f"frame {source.name} of {self.dataset.root}: {error}") from error


def on_one_grid(frame: Frame) -> Frame:
    """A phone's image is larger than its depth."""
    size = size_of(frame.best_depth)
    if frame.image is None or not shows_same_view(size_of(frame.image), size):
        return frame
    return replace(frame, image=resize_image(frame.image, size))


def open_part(recipe: Recipe, data: Inputs | None, validation: bool, cropped: bool = True) -> Capture:
    """The frames to train on, or those to validate on."""
    if data is None:
        raise InputError("this recipe trains on frames of yours; give their folder with --data.")
    if has_splits(data.source):
        dataset = open_dataset(replace(data, split=None if validation else "train"), cropped=cropped)
    else:
        has_train = (data.source / "train").is_dir()
        dataset = open_dataset(replace(data, split="train" if has_train else None), cropped=cropped)
        dataset = dataset.in_lasting_order()
        if len(dataset.sources) < 2:
            raise InputError(f"{dataset.root} has one frame; training needs another to validate on.")
        held_out = max(1, len(dataset.sources) // VALIDATION_SHARE)
        dataset = replace(dataset, sources=dataset.sources[-held_out:] if validation else dataset.sources[:-held_out])
    return dataset.random_subset(recipe.frames, recipe.seed) if recipe.frames and not validation else dataset


def as_sample(image: np.ndarray, **maps: np.ndarray) -> Sample:
    """An H×W×3 image from 0 to 1 and H×W maps, as the channels-first float32 that the losses take."""
    layers = {"image": image.transpose(2, 0, 1), **{name: values[None] for name, values in maps.items()}}
    return {name: np.ascontiguousarray(layer, np.float32) for name, layer in layers.items()}
