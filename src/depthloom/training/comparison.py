"""Compare a fine-tuned model with its starting model on whole validation frames, at several input densities."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from depthloom.captures.frame import Frame
from depthloom.evaluation.protocols import blobs
from depthloom.geometry.maps import is_dense
from depthloom.inference.calls import complete
from depthloom.models.base import Network
from depthloom.training.samples.captured import FinetuneSamples, best_truth

MAX_FRAMES = 8


def compare(start: Network, tuned: Network, validation: FinetuneSamples) -> str:
    capture, errors = validation.capture, defaultdict(list)
    for entry in capture.every_kth(MAX_FRAMES).entries:
        frame = validation.load(capture.entries.index(entry))
        for given, depth, truth in _densities(frame, entry.generator(0)):
            if depth.any() and truth.any():
                results = (complete(depth, frame.image, model=model, precision="float32") for model in (start, tuned))
                errors[given].append([np.abs(result.depth - truth)[truth > 0].mean() for result in results])
    rows: list[tuple] = [(given, len(pairs), *np.mean(pairs, 0)) for given, pairs in errors.items()]
    lines = [
        f"mean error on the validation frames, in {capture.unit}:",
        f"{'input':<22}frames  starting model  fine-tuned",
    ]
    lines += [f"{given:<22}{frames:>6}{before:>16.4g}{after:>12.4g}" for given, frames, before, after in rows]
    if worse := [given for given, _, before, after in rows if before < after]:
        lines.append(f"The starting model is better with {'; '.join(worse)}. Keep it for such input.")
    return "\n".join(lines)


def _densities(frame: Frame, rng: np.random.Generator) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Yield (description, input depth, truth) for each way of thinning the frame's measurements."""
    measured, truth = frame.measured, best_truth(frame)
    if frame.truth is not None and frame.depth is not None:
        yield "all measurements", measured, truth
    if frame.lines is not None:
        kept = {"7 lines in 8": frame.lines % 8 != 3} | {f"1 line in {n}": frame.lines % n == 1 for n in (2, 4, 8)}
    elif is_dense(measured):
        kept = {"holes": ~blobs(measured.shape, 0.15, rng)}
        kept |= {f"{percent:g} % of the pixels": rng.random(measured.shape) < percent / 100 for percent in (5, 0.2)}
    else:
        kept = {f"{percent} % of the points": rng.random(measured.shape) < percent / 100 for percent in (90, 50, 15)}
    for given, mask in kept.items():
        yield given, measured * mask, truth * (measured * mask == 0)
