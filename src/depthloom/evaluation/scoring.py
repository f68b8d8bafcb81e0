"""Run every method on every frame of a benchmark."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from statistics import fmean
from typing import Any

import numpy as np

from depthloom.errors import InputError
from depthloom.evaluation.benchmark import Benchmark
from depthloom.evaluation.measures import Measures, Scores, mean_scores
from depthloom.evaluation.methods import Method
from depthloom.evaluation.predictions import Predictions
from depthloom.evaluation.protocols import Case, Setting
from depthloom.pipeline.report import progress

FORMAT_VERSION = 1

Row = Method | Predictions


@dataclass
class SettingScores:
    """The scores of all methods under one setting. Every method is scored on the same frames."""

    setting: Setting
    frames: dict[str, dict[str, Scores]] = field(default_factory=dict)  # by method, then by frame
    densities: dict[str, float] = field(default_factory=dict)  # by frame: input measurements per output pixel
    skipped: list[str] = field(default_factory=list)  # frames left with no input, or with nothing to score
    refusals: dict[str, str] = field(default_factory=dict)  # by method: the error that stopped it from being scored
    left_out: dict[str, dict[str, str]] = field(default_factory=dict)  # why a measure was skipped, by measure and frame

    @property
    def density(self) -> float:
        return fmean(self.densities.values())

    def means(self) -> dict[str, Scores]:
        return {method: mean_scores(list(frames.values())) for method, frames in self.frames.items()}

    def add(self, case: Case, rows: Sequence[Row], unit: str) -> None:
        name = case.frame.name
        if not case.can_be_scored:
            self.skipped.append(name)
            return
        self.densities[name] = np.count_nonzero(case.depth) / case.truth.size
        measures = Measures(case, unit)
        for measure, reason in measures.left_out.items():
            self.left_out.setdefault(measure, {})[name] = reason
        for row in (row for row in rows if row.name not in self.refusals):
            try:
                self.frames.setdefault(row.name, {})[name] = measures.of(row.estimate(case))
            except InputError as error:
                if isinstance(row, Predictions):
                    raise
                # Drop all of this method's scores: a mean over fewer frames is not comparable with other methods'.
                self.refusals[row.name] = f"frame {name}: {error}"
                self.frames.pop(row.name, None)


@dataclass(frozen=True)
class Evaluation:
    benchmark: Benchmark
    rows: Sequence[Row]
    settings: Sequence[SettingScores]

    @property
    def predictions(self) -> list[Predictions]:
        return [row for row in self.rows if isinstance(row, Predictions)]

    def as_json(self) -> dict[str, Any]:
        benchmark = self.benchmark
        return {
            "format": FORMAT_VERSION,
            "depthloom": version("depthloom"),
            "data": str(benchmark.capture.root),
            "layout": benchmark.capture.layout,
            "unit": benchmark.capture.unit,
            "protocol": benchmark.protocol.name,
            "uses_image": benchmark.protocol.uses_image,
            "seed": benchmark.seed,
            "mask": benchmark.mask and str(benchmark.mask),
            "predictions": {row.name: row.as_json() for row in self.predictions},
            "settings": {
                scores.setting.name: {
                    "description": scores.setting.description,
                    "density": scores.density,
                    "scores": scores.means(),
                    "frames": scores.frames,
                    "skipped": scores.skipped,
                    "refused": scores.refusals,
                    "left_out": scores.left_out,
                }
                for scores in self.settings
            },
        }


def evaluate(benchmark: Benchmark, rows: Sequence[Row]) -> Evaluation:
    capture, protocol = benchmark.capture, benchmark.protocol
    settings = [SettingScores(setting) for setting in protocol.settings]
    with progress(len(capture)) as advance:
        for entry in capture.entries:
            for scores, case in zip(settings, benchmark.cases(entry), strict=True):
                scores.add(case, rows, capture.unit)
            advance()
    if not (settings := [scores for scores in settings if scores.densities]):
        raise InputError(
            f"under {protocol.name}, no frame of {capture.root} has both an input and something left to score; "
            f"choose a protocol that takes fewer points, or check --unit{' and --mask' if benchmark.mask else ''}."
        )
    for row in rows:
        if all(row.name in scores.refusals for scores in settings):
            raise InputError(f"{row.name} cannot be scored: {settings[0].refusals[row.name]}")
    return Evaluation(benchmark, rows, settings)
