"""Run every method on every frame under a protocol."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from statistics import fmean
from typing import Any

import numpy as np

from depthloom.captures.capture import METRES, Capture, Source
from depthloom.captures.frame import Frame
from depthloom.errors import InputError
from depthloom.evaluation.cases import Case
from depthloom.evaluation.methods import Method
from depthloom.evaluation.protocols import Protocol, Setting
from depthloom.metrics import SMALLEST_TRUTH, depth_errors, uncertainty_quality
from depthloom.result import Result

FORMAT_VERSION = 1

Scores = dict[str, float]


@dataclass
class Outcome:
    """What one setting gave. Every method in `frames` was scored on the same frames."""

    setting: Setting
    frames: dict[str, dict[str, Scores]] = field(default_factory=dict)  # method, then frame
    densities: list[float] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)  # frames left with no input, or with nothing to score
    refusals: dict[str, str] = field(default_factory=dict)  # why a model has no scores

    def means(self) -> dict[str, Scores]:
        return {method: _mean(list(frames.values())) for method, frames in self.frames.items()}


@dataclass(frozen=True)
class Evaluation:
    dataset: Capture
    protocol: Protocol
    methods: Sequence[Method]
    seed: int
    outcomes: Sequence[Outcome]

    def as_json(self) -> dict[str, Any]:
        return {
            "format": FORMAT_VERSION,
            "depthloom": version("depthloom"),
            "data": str(self.dataset.root),
            "layout": self.dataset.layout,
            "unit": self.dataset.unit,
            "protocol": self.protocol.name,
            "uses_image": self.protocol.uses_image,
            "seed": self.seed,
            "settings": {
                outcome.setting.name: {
                    "description": outcome.setting.description,
                    "density": fmean(outcome.densities),
                    "scores": outcome.means(),
                    "frames": outcome.frames,
                    "skipped": outcome.skipped,
                    "refused": outcome.refusals,
                }
                for outcome in self.outcomes
            },
        }


def evaluate(
    dataset: Capture,
    protocol: Protocol,
    methods: Sequence[Method],
    seed: int = 0,
    after_frame: Callable[[], None] = lambda: None,
) -> Evaluation:
    outcomes = [Outcome(setting) for setting in protocol.settings]
    for source in dataset.sources:
        frame = source.load()
        for outcome in outcomes:
            case = make_case(protocol, outcome.setting, source, frame, seed)
            if case.depth.any() and (case.truth > SMALLEST_TRUTH).any():
                _score_frame(outcome, source.name, case, methods, dataset.unit)
            else:
                outcome.skipped.append(source.name)
        after_frame()
    outcomes = [outcome for outcome in outcomes if outcome.densities]
    if not outcomes:
        raise InputError(
            f"under {protocol.name}, no frame of {dataset.root} has both an input and something left to score; "
            "choose a protocol that takes fewer points, or check --unit."
        )
    for method in methods:
        if all(method.name in outcome.refusals for outcome in outcomes):
            raise InputError(f"{method.name} cannot be scored: {outcomes[0].refusals[method.name]}")
    return Evaluation(dataset, protocol, methods, seed, outcomes)


def make_case(protocol: Protocol, setting: Setting, source: Source, frame: Frame, seed: int) -> Case:
    try:
        case = setting.make(frame if protocol.uses_image else replace(frame, image=None), source.generator(seed))
        if protocol.job == "complete" and case.depth.shape != case.size:
            raise InputError("its depth and its truth differ in size; try sensor, which enlarges the depth.")
        if case.image is not None and case.image.shape[:2] != case.size:
            raise InputError("its image and the depth to score differ in size; try shrink-2, or --no-image.")
    except InputError as error:
        raise InputError(f"{setting.name} does not suit frame {source.name}: {error}") from error
    return case


def _score_frame(outcome: Outcome, name: str, case: Case, methods: Sequence[Method], unit: str) -> None:
    outcome.densities.append(case.density)
    for method in methods:
        if method.name in outcome.refusals:
            continue
        try:
            estimate = method.run(case.depth, case.image, case.size)
        except InputError as error:
            # A mean over fewer frames would not compare with the other rows.
            outcome.refusals[method.name] = f"frame {name}: {error}"
            outcome.frames.pop(method.name, None)
        else:
            outcome.frames.setdefault(method.name, {})[name] = _scores(estimate, case, unit)


def _scores(estimate: Result, case: Case, unit: str) -> Scores:
    scores = depth_errors(estimate.depth, case.truth)
    if unit != METRES:
        del scores["irmse"], scores["imae"]
    if estimate.uncertainty is not None:
        scores |= uncertainty_quality(estimate.depth, estimate.uncertainty, case.truth)
    if estimate.rejected is not None and case.outliers is not None and case.outliers.any():
        scores["outliers_rejected"] = float(np.mean(estimate.rejected[case.outliers]))
        scores["inliers_rejected"] = float(np.mean(estimate.rejected[(case.depth > 0) & ~case.outliers]))
    return scores


def _mean(frames: Sequence[Scores]) -> Scores:
    names = dict.fromkeys(name for scores in frames for name in scores)
    means = {name: fmean(scores[name] for scores in frames if name in scores) for name in names}
    if "uncertainty" in means and means["mae"] > 0:
        means["uncertainty_over_error"] = means["uncertainty"] / means["mae"]
    return means
