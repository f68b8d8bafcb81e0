"""Run every method on every frame under a protocol."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from statistics import fmean
from typing import Any

from depthloom.captures.capture import Capture
from depthloom.errors import InputError
from depthloom.evaluation.cases import Case
from depthloom.evaluation.masks import Masks
from depthloom.evaluation.measures import Measures, Scores
from depthloom.evaluation.methods import Method
from depthloom.evaluation.predictions import Predictions
from depthloom.evaluation.protocols import Protocol, Setting
from depthloom.evaluation.trials import load_frame, make_case

FORMAT_VERSION = 1

Row = Method | Predictions


@dataclass
class Outcome:
    """What one setting gave. Every method in `frames` was scored on the same frames."""

    setting: Setting
    frames: dict[str, dict[str, Scores]] = field(default_factory=dict)  # method, then frame
    densities: list[float] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)  # frames left with no input, or with nothing to score
    refusals: dict[str, str] = field(default_factory=dict)  # why a model has no scores
    left_out: dict[str, dict[str, str]] = field(default_factory=dict)  # why a measure, then a frame, has none

    def means(self) -> dict[str, Scores]:
        return {method: _mean(list(frames.values())) for method, frames in self.frames.items()}


@dataclass(frozen=True)
class Evaluation:
    dataset: Capture
    protocol: Protocol
    methods: Sequence[Row]
    seed: int
    outcomes: Sequence[Outcome]
    masks: Masks | None = None

    @property
    def predictions(self) -> list[Predictions]:
        return [method for method in self.methods if isinstance(method, Predictions)]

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
            "mask": self.masks and str(self.masks.path),
            "predictions": {row.name: row.as_json() for row in self.predictions},
            "settings": {
                outcome.setting.name: {
                    "description": outcome.setting.description,
                    "density": fmean(outcome.densities),
                    "scores": outcome.means(),
                    "frames": outcome.frames,
                    "skipped": outcome.skipped,
                    "refused": outcome.refusals,
                    "left_out": outcome.left_out,
                }
                for outcome in self.outcomes
            },
        }


def evaluate(
    dataset: Capture,
    protocol: Protocol,
    methods: Sequence[Row],
    seed: int = 0,
    after_frame: Callable[[], None] = lambda: None,
    masks: Masks | None = None,
) -> Evaluation:
    outcomes = [Outcome(setting) for setting in protocol.settings]
    for source in dataset.sources:
        frame = load_frame(source)
        for outcome in outcomes:
            case = make_case(protocol, outcome.setting, source, frame, seed, masks)
            if case.can_be_scored:
                _score_frame(outcome, case, methods, dataset.unit)
            else:
                outcome.skipped.append(source.name)
        after_frame()
    outcomes = [outcome for outcome in outcomes if outcome.densities]
    if not outcomes:
        raise InputError(
            f"under {protocol.name}, no frame of {dataset.root} has both an input and something left to score; "
            f"choose a protocol that takes fewer points, or check --unit{' and --mask' if masks else ''}."
        )
    for method in methods:
        if all(method.name in outcome.refusals for outcome in outcomes):
            raise InputError(f"{method.name} cannot be scored: {outcomes[0].refusals[method.name]}")
    return Evaluation(dataset, protocol, methods, seed, outcomes, masks)


def _score_frame(outcome: Outcome, case: Case, methods: Sequence[Row], unit: str) -> None:
    outcome.densities.append(case.density)
    measures = Measures(case, unit)
    for measure, reason in measures.left_out.items():
        outcome.left_out.setdefault(measure, {})[case.name] = reason
    for method in methods:
        if method.name in outcome.refusals:
            continue
        try:
            estimate = method.estimate(case)
        except InputError as error:
            if isinstance(method, Predictions):
                raise
            # A mean over fewer frames would not compare with the other rows.
            outcome.refusals[method.name] = f"frame {case.name}: {error}"
            outcome.frames.pop(method.name, None)
        else:
            outcome.frames.setdefault(method.name, {})[case.name] = measures.of(estimate)


def _mean(frames: Sequence[Scores]) -> Scores:
    names = dict.fromkeys(name for scores in frames for name in scores)
    means = {name: fmean(scores[name] for scores in frames if name in scores) for name in names}
    if "uncertainty" in means and means["mae"] > 0:
        means["uncertainty_over_error"] = means["uncertainty"] / means["mae"]
    return means
