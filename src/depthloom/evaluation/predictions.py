"""A row of the table whose results another program has written to files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from depthloom.captures.capture import METRES, UNKNOWN_STEPS, Capture
from depthloom.captures.units import UNIT_MISMATCH
from depthloom.errors import InputError
from depthloom.evaluation.alignment import DESCRIPTIONS, Alignment, aligned, filled_pixels, rank_correlation
from depthloom.evaluation.cases import Case
from depthloom.evaluation.provenance import Origin
from depthloom.io.arrays import SeveralArraysError
from depthloom.io.depth import read_stored, single_plane
from depthloom.io.units import PRESETS
from depthloom.metrics import SMALLEST_TRUTH
from depthloom.result import Result

# A method may be far off on one frame, so one file alone must be further off to show another unit.
_ONE_FILE_MISMATCH = 10 * UNIT_MISMATCH
_PLAINLY_OPPOSED = -0.5


@dataclass(frozen=True)
class Files:
    """The predictions for one setting."""

    partners: Mapping[str, Path]  # by frame
    origins: Mapping[Path, Origin]  # of those that depthloom wrote
    spare: Sequence[Path] = ()
    input_is_unknown: bool = False  # whether they may have been made from what the setting holds out


@dataclass(frozen=True)
class Predictions:
    name: str
    folder: Path
    files: Mapping[str, Files]  # by setting
    data: Capture
    unit: float | None = None
    alignment: Alignment | None = None  # None is "none", if the numbers look like the truth's
    is_model: bool = False

    def estimate(self, case: Case) -> Result:
        values = self._values(case)
        if self.alignment is None:
            self._check_scale([self._compared(values, case)], _ONE_FILE_MISMATCH, self._path(case))
        return Result(aligned(values, case.truth, self.alignment))

    def check(self, cases: Sequence[Case]) -> None:
        """Refuse what these frames show to be in another unit, or the wrong way up."""
        if self.alignment == "none" or not cases:
            return
        pairs = [self._compared(self._values(case), case) for case in cases]
        agreement = np.median([rank_correlation(got, want) for got, want in pairs])
        if self.alignment == "inverse" and -agreement < _PLAINLY_OPPOSED:
            raise InputError(f"{self.folder} grows with the truth, so it is not its inverse; give --align scale-shift.")
        if self.alignment != "inverse" and agreement < _PLAINLY_OPPOSED:
            raise InputError(
                f"{self.folder} falls where the truth grows, as inverse depth or disparity does; save depth, or give "
                "--align inverse. --align none scores it as it is."
            )
        if self.alignment is None:
            self._check_scale(pairs, UNIT_MISMATCH, self.folder)

    @property
    def label(self) -> str:
        return f"{self.name} (aligned: {self.alignment})" if self.alignment in DESCRIPTIONS else self.name

    def notes(self, setting: str) -> list[str]:
        files, notes = self.files[setting], []
        if self.alignment in DESCRIPTIONS:
            notes.append(f"{self.name} is aligned: each frame is {DESCRIPTIONS[self.alignment]}. Other rows are not.")
        if files.input_is_unknown:
            notes.append(
                f"{self.name} compares with the other rows only if it was made from the input of {setting}, which "
                "--write-inputs saves. If it was made from all the depth, it has seen what is held out."
            )
        if files.spare:
            others = f" and {len(files.spare) - 1} more" if len(files.spare) > 1 else ""
            notes.append(f"Not scored, for want of a frame: {files.spare[0]}{others}.")
        return notes

    def as_json(self) -> dict[str, Any]:
        return {
            "folder": str(self.folder),
            "align": self.alignment or "none",
            "notes": list(dict.fromkeys(note for setting in self.files for note in self.notes(setting))),
        }

    def _path(self, case: Case) -> Path:
        return self.files[case.setting].partners[case.name]

    def _values(self, case: Case) -> np.ndarray:
        path = self._path(case)
        try:
            stored = single_plane(read_stored(path, None), path, "Save the depth itself, not a picture of it.")
        except SeveralArraysError as error:
            raise InputError(f"{path} holds several maps; save the predicted depth alone.") from error
        if stored.dtype.kind not in "iuf":
            raise InputError(f"{path} holds {stored.dtype} values; save depth as numbers.")
        if stored.shape not in (case.size, case.view):
            raise InputError(
                f"{path} is {stored.shape[1]}×{stored.shape[0]}, and frame {case.name} is scored at "
                f"{case.size[1]}×{case.size[0]}; save it at that size. --write-inputs saves the frames so."
            )
        step = np.float32(self._step(case, stored.dtype.kind != "f"))
        with np.errstate(over="ignore"):  # float32, as the truth was read, so that a copy of it has no error
            return stored[: case.size[0], : case.size[1]].astype(np.float32) * step

    def _step(self, case: Case, is_integer: bool) -> float:
        origin = self.files[case.setting].origins.get(path := self._path(case))
        if self.alignment in DESCRIPTIONS:
            return 1
        if stated := self.unit or (origin and self.data.unit == METRES and origin.out_unit):
            if self.data.unit == UNKNOWN_STEPS:
                raise InputError("the predictions have a unit, and the data's integers have none; give --unit too.")
            return stated
        if not is_integer:
            return 1
        if self.data.unit != METRES:
            return self.data.step or 1
        if origin and (origin.label or not case.is_from_integers):  # as depthloom stores floats in a PNG
            return PRESETS["mm"]
        if self.data.step is None:
            raise InputError(
                f"{path} holds integers, and the data has none whose unit they could share; give --prediction-unit mm, "
                "kitti, tum, or the metres per step."
            )
        return self.data.step

    def _compared(self, values: np.ndarray, case: Case) -> tuple[np.ndarray, np.ndarray]:
        both = filled_pixels(values, self.alignment) & (case.truth > SMALLEST_TRUTH)
        return values[both], case.truth[both]

    def _check_scale(self, pairs: Sequence[tuple[np.ndarray, np.ndarray]], limit: float, path: Path) -> None:
        ratios = [np.median(got / want) for got, want in pairs if len(got)]
        if ratios and not 1 / limit < (ratio := np.median(ratios)) < limit:
            remedy = "--unit for the data" if self.data.unit == UNKNOWN_STEPS else "--prediction-unit"
            raise InputError(
                f"{path} is about {ratio:.3g} times the truth, so it is in another unit; give {remedy}, or --align "
                "median if it has no scale. --align none scores it as it is."
            )
