"""Fine-tuned weights beside those that they started from, at several densities, on whole validation frames."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from depthloom.captures.capture import Capture
from depthloom.captures.frame import Frame, is_dense
from depthloom.captures.inputs import Inputs
from depthloom.evaluation import thinning
from depthloom.inference import complete
from depthloom.models.base import Network
from depthloom.models.checkpoint import load_model
from depthloom.training.dataset_samples import on_one_grid, open_part
from depthloom.training.finetune_samples import with_lines
from depthloom.training.recipe import Recipe

MOST_FRAMES = 8


class Row(NamedTuple):
    """Mean absolute errors, in the data's unit."""

    given: str
    frames: int
    before: float
    after: float


def beside_the_start(start: str, tuned: Path, recipe: Recipe, data: Inputs | None) -> str:
    dataset = with_lines(open_part(recipe, data, validation=True))
    return report(compare(load_model(start), load_model(tuned), dataset), dataset.unit)


def compare(start: Network, tuned: Network, dataset: Capture) -> list[Row]:
    errors = defaultdict(list)
    for source in dataset.every_kth(MOST_FRAMES).sources:
        frame = on_one_grid(source.load())
        for given, depth, truth in _densities(frame, source.generator(0)):
            if depth.any() and truth.any():
                results = (complete(depth, frame.image, model=model, precision="float32") for model in (start, tuned))
                errors[given].append([np.abs(result.depth - truth)[truth > 0].mean() for result in results])
    return [Row(given, len(pairs), *np.mean(pairs, 0).tolist()) for given, pairs in errors.items()]


def report(rows: list[Row], unit: str) -> str:
    lines = [f"mean error on the validation frames, in {unit}:", f"{'input':<22}frames  starting model  fine-tuned"]
    lines += [f"{row.given:<22}{row.frames:>6}{row.before:>16.4g}{row.after:>12.4g}" for row in rows]
    if worse := [row.given for row in rows if row.before < row.after]:
        lines.append(f"The starting model is better with {'; '.join(worse)}. Keep it for such input.")
    return "\n".join(lines)


def _densities(frame: Frame, rng: np.random.Generator) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """A name, an input, and the depth to score against."""
    measured = frame.measured
    if frame.truth is not None and frame.depth is not None:
        yield "all measurements", measured, frame.truth
    if frame.lines is not None:
        kept = {"7 lines in 8": frame.lines % 8 != 3} | {f"1 line in {n}": frame.lines % n == 1 for n in (2, 4, 8)}
    elif is_dense(measured):
        kept = {"holes": ~thinning.blobs(measured.shape, 0.15, rng)}
        kept |= {f"{percent:g} % of the pixels": rng.random(measured.shape) < percent / 100 for percent in (5, 0.2)}
    else:
        kept = {f"{percent} % of the points": rng.random(measured.shape) < percent / 100 for percent in (90, 50, 15)}
    truth = frame.truth if frame.truth is not None else measured if is_dense(measured) else thinning.visible(measured)
    for given, mask in kept.items():
        yield given, measured * mask, truth * (measured * mask == 0)
