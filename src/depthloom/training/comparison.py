"""Compare a fine-tuned model with its starting model on whole validation frames, at several input densities."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from depthloom.captures.frame import Frame
from depthloom.evaluation.measures import Scores, mean_scores, trust
from depthloom.evaluation.protocols import blobs
from depthloom.evaluation.tables import TRUST, TRUST_LEGEND, TextTable, cell
from depthloom.geometry.maps import is_dense
from depthloom.inference.calls import complete
from depthloom.models.base import Network
from depthloom.result import Result
from depthloom.training.samples.captured import FinetuneSamples, best_truth

MAX_FRAMES = 8
COLUMNS = {"mae": "MAE"} | TRUST


def compare(start: Network, tuned: Network, validation: FinetuneSamples) -> str:
    capture, scores = validation.capture, defaultdict(list)
    for entry in capture.every_kth(MAX_FRAMES).entries:
        frame = validation.load(capture.entries.index(entry))
        for given, depth, truth in _densities(frame, entry.generator(0)):
            if depth.any() and truth.any():
                results = (complete(depth, frame.image, model=model, precision="float32") for model in (start, tuned))
                scores[given].append([_scores(result, truth) for result in results])
    rows, worse = [], defaultdict[str, list[str]](list)
    for given, frames in scores.items():
        before, after = map(mean_scores, zip(*frames, strict=True))
        cells = (" → ".join(cell(key, each.get(key)) for each in (before, after)) for key in COLUMNS)
        rows.append([given, str(len(frames)), *cells])
        for key, what in (("mae", "a lower error"), ("blunders", "fewer blunders")):
            old, new = before.get(key, 0), after.get(key, 0)
            worse[what] += [given] * (old < new and cell(key, old) != cell(key, new))
    notes = [f"The starting model has {what} with {'; '.join(inputs)}." for what, inputs in worse.items() if inputs]
    title = f"Before and after, on the validation frames; errors are in {capture.unit}."
    return TextTable(title, ["input", "frames", *COLUMNS.values()], rows, [TRUST_LEGEND, *notes]).as_markdown()


def _scores(result: Result, truth: np.ndarray) -> Scores:
    scored = truth > 0
    got, want = result.depth[scored], truth[scored]
    scores = {"mae": float(abs(got - want).mean())} | trust(got, want, result.valid[scored])
    return scores if result.uncertainty is None else scores | {"uncertainty": float(result.uncertainty[scored].mean())}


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
