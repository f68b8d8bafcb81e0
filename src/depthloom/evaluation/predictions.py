"""Depth maps that another program has saved (--predictions), scored beside the methods that `evaluate` runs."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from depthloom.captures.capture import METRES, UNKNOWN_STEPS
from depthloom.captures.names import frame_name, stamps_in
from depthloom.captures.prepare import UNIT_MISMATCH
from depthloom.errors import InputError
from depthloom.evaluation import SMALLEST_TRUTH
from depthloom.evaluation.benchmark import Benchmark, missing_error
from depthloom.evaluation.outputs import read_label
from depthloom.evaluation.protocols import Case, Setting
from depthloom.io.depth import DEPTH_SUFFIXES, read_stored, single_plane
from depthloom.io.units import PRESETS
from depthloom.pipeline.record import read_record
from depthloom.result import Result

_FITS = {
    "median": "scaled so that its median is the truth's",
    "scale-shift": "scaled and shifted to the truth, by least squares",
    "inverse": "taken as inverse depth, then scaled and shifted to the truth's, by least squares",
}
_ONE_FILE_MISMATCH = 10 * UNIT_MISMATCH  # looser than the limit for a whole folder, as a method may fail on one frame


class Predictions:
    """One folder of predicted depth. The constructor raises `InputError` if the folder cannot be scored fairly.

    `align` is a key of `_FITS`; "none" to score the values as they are; or None to do so after checking their scale.
    """

    def __init__(self, benchmark: Benchmark, name: str, folder: Path, unit: float | None, align: str | None) -> None:
        if align not in (None, "none", *_FITS):
            raise InputError(f"there is no --align {align}; choose from none, {', '.join(_FITS)}.")
        if not folder.exists():
            raise InputError(f"--predictions {folder} does not exist; check the path.")
        self.name, self.label = name, f"{name} (aligned: {align})" if align in _FITS else name
        self.folder, self._benchmark, self._unit, self._align = folder, benchmark, unit, align
        self.files: dict[str, dict[str, Path]] = {}  # by setting, then by frame
        self.notes: dict[str, list[str]] = {}  # by setting
        self._out_units: dict[Path, float | None] = {}  # for each file that depthloom wrote, that run's --out-unit
        self._from_written_inputs: set[Path] = set()
        for setting in benchmark.protocol.settings:
            self._open(setting)
            if align != "none":
                self._check_numbers(benchmark.scorable(benchmark.capture.every_kth(7).entries, setting))

    def estimate(self, case: Case) -> Result:
        """Read the frame's prediction and, if `align` asks, fit it to the truth over this frame's scored pixels."""
        values, filled, got, want = self._read(case)
        if self._align is None and len(got):
            self._check_scale(np.median(got / want), _ONE_FILE_MISMATCH, self.files[case.setting][case.frame.name])
        depth = np.where(filled, values, 0).astype(np.float64)
        if self._align == "median" and len(got):
            depth *= np.median(want) / np.median(got)
        elif self._align == "scale-shift" and len(got):
            depth = _fitted(depth, got, want).clip(min=SMALLEST_TRUTH)
        elif self._align == "inverse" and len(got):
            depth = 1 / _fitted(depth, got, 1 / want).clip(min=1 / want.max())
        return Result((depth * filled).clip(max=np.finfo(np.float32).max).astype(np.float32))

    def as_json(self) -> dict[str, Any]:
        notes = dict.fromkeys(note for notes in self.notes.values() for note in notes)
        return {"folder": str(self.folder), "align": self._align or "none", "notes": list(notes)}

    def _open(self, setting: Setting) -> None:
        benchmark, folder = self._benchmark, self.folder
        if (folder / setting.name).is_dir():
            folder /= setting.name
        elif len(benchmark.protocol.settings) > 1:
            raise InputError(
                f"{benchmark.protocol.name} has several inputs, so {folder} needs a folder for each, such as "
                f"{setting.name}/; --write-inputs saves them so."
            )
        files, unused = self._pair(folder)
        # A frame with no input depth or no pixel to score is skipped for every method, so it needs no prediction.
        lacking = [entry for entry in benchmark.capture.entries if entry.name not in files]
        if needed := next(benchmark.scorable(lacking, setting), None):
            raise missing_error("prediction", folder, needed.frame.name, len(lacking))
        used = {files[entry.name] for entry in benchmark.capture.entries if entry.name in files}
        self._read_record(folder, setting, used)
        notes: list[str] = []
        self.files[setting.name], self.notes[setting.name] = files, notes
        if self._align in _FITS:
            notes.append(f"{self.name} is aligned: each frame is {_FITS[self._align]}. Other rows are not.")
        if setting.holds_out and not used <= self._from_written_inputs:
            notes.append(
                f"{self.name} compares with the other rows only if it was made from the input of {setting.name}, which "
                "--write-inputs saves. If it was made from all the depth, it has seen what is held out."
            )
        if unused:
            others = f" and {len(unused) - 1} more" if len(unused) > 1 else ""
            notes.append(f"Not scored, for want of a frame: {unused[0]}{others}.")

    def _pair(self, folder: Path) -> tuple[dict[str, Path], list[Path]]:
        """Like `Benchmark.partners`, but a file that matches several frames by timestamp goes only to the nearest."""
        entries = (self._benchmark.all_frames or self._benchmark.capture).entries
        if not folder.is_dir():
            if len(entries) > 1:
                raise InputError(f"there are {len(entries)} frames, so --predictions must name a folder, not {folder}.")
            return {entries[0].name: folder}, []
        files, unused = self._benchmark.partners(folder, DEPTH_SUFFIXES)
        stamps = {entry.name: entry.nanoseconds or 0 for entry in entries}

        def distance(name: str) -> int:
            stem = frame_name(files[name])
            return 0 if stem == name else 1 + abs(stamps_in([stem]).get(stem, 0) - stamps[name])

        owners = {files[name]: name for name in sorted(files, key=distance, reverse=True)}
        return {name: path for path, name in owners.items()}, unused

    def _read_record(self, folder: Path, setting: Setting, used: set[Path]) -> None:
        """If depthloom wrote `folder`, read its output record, and refuse files made from another setting's input."""
        capture, seed = self._benchmark.capture, self._benchmark.seed
        root, data = capture.root.resolve(), {path.resolve() for path in capture.paths}
        for claim in read_record(folder) or []:
            if not (files := used.intersection(folder / name for name in claim.files)):
                continue
            self._out_units |= dict.fromkeys(files, claim.settings.get("--out-unit"))
            source = Path(claim.source[0]) if Path(claim.source[0]).exists() else (folder / claim.source[1]).resolve()
            if label := read_label(source) or read_label(source.parent):
                self._from_written_inputs |= files
                if label.setting != setting.name or (setting.is_random and label.seed != seed):
                    raise InputError(
                        f"{folder} was made from the input of {label.setting} with seed {label.seed}, and this is "
                        f"{setting.name} with seed {seed}; give that --protocol and --seed."
                    )
            elif setting.holds_out and (source in {root, *data} or source.parent in data - {root}):
                raise InputError(
                    f"{folder} was made from all of {source}, so it has seen what {setting.name} holds out. Save the "
                    f"input of {setting.name} with --write-inputs FOLDER, run the method on that, and score its output."
                )

    def _check_numbers(self, cases: Iterable[Case]) -> None:
        """Raise if the predictions for the sample `cases` seem to be in another unit, or inverted, given `align`."""
        if not (pairs := [(got, want) for _, _, got, want in map(self._read, cases) if len(got)]):
            return
        correlation = np.median([_rank_correlation(got, want) for got, want in pairs])
        if self._align == "inverse" and correlation > 0.5:
            raise InputError(f"{self.folder} grows with the truth, so it is not its inverse; give --align scale-shift.")
        if self._align != "inverse" and correlation < -0.5:
            raise InputError(
                f"{self.folder} falls where the truth grows, as inverse depth or disparity does; save depth, or give "
                "--align inverse. --align none scores it as it is."
            )
        if self._align is None:
            self._check_scale(np.median([np.median(got / want) for got, want in pairs]), UNIT_MISMATCH, self.folder)

    def _check_scale(self, ratio: float, limit: float, path: Path) -> None:
        if not 1 / limit < ratio < limit:
            remedy = "--unit for the data" if self._benchmark.capture.unit == UNKNOWN_STEPS else "--prediction-unit"
            raise InputError(
                f"{path} is about {ratio:.3g} times the truth, so it is in another unit; give {remedy}, or --align "
                "median if it has no scale. --align none scores it as it is."
            )

    def _read(self, case: Case) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Return the prediction in the truth's unit, its valid mask, and predicted and true values where both exist."""
        path = self.files[case.setting][case.frame.name]
        stored = read_stored(path, None, remedy="save the predicted depth alone")
        stored = single_plane(stored, path, "Save the depth itself, not a picture of it.")
        if stored.dtype.kind not in "iuf":
            raise InputError(f"{path} holds {stored.dtype} values; save depth as numbers.")
        if stored.shape not in (case.size, case.frame_size):
            raise InputError(
                f"{path} is {stored.shape[1]}×{stored.shape[0]}, and frame {case.frame.name} is scored at "
                f"{case.size[1]}×{case.size[0]}; save it at that size. --write-inputs saves the frames so."
            )
        step = 1 if self._align in _FITS else self._step(path, case, stored.dtype.kind != "f")
        with np.errstate(over="ignore"):  # scale in float32, like the truth, so that a copy of the truth scores 0 error
            values = case.cut(stored).astype(np.float32) * np.float32(step)
        filled = np.isfinite(values)
        if self._align != "inverse":  # inverse depth may be 0 (infinitely far) or, with an unknown shift, negative
            filled &= values != 0 if self._align == "scale-shift" else values > 0
        both = filled & (case.truth > SMALLEST_TRUTH)
        return values, filled, values[both].astype(np.float64), case.truth[both].astype(np.float64)

    def _step(self, path: Path, case: Case, is_integer: bool) -> float:
        """The factor that converts the values stored in `path` to the truth's unit."""
        data = self._benchmark.capture
        if stated := self._unit or (data.unit == METRES and self._out_units.get(path)):
            if data.unit == UNKNOWN_STEPS:
                raise InputError("the predictions have a unit, and the data's integers have none; give --unit too.")
            return stated
        if not is_integer:
            return 1
        if data.unit != METRES:
            return data.step or 1
        if path in self._from_written_inputs or (path in self._out_units and case.frame.stored.kind == "f"):
            return PRESETS["mm"]  # depthloom writes float input to integer files in millimetres
        if data.step is None:
            raise InputError(
                f"{path} holds integers, and the data has none whose unit they could share; give --prediction-unit mm, "
                "kitti, tum, or the metres per step."
            )
        return data.step


def row_names(folders: Sequence[Path], taken: Sequence[str]) -> list[str]:
    """A table label for each folder: its name, or its path if the name repeats. A label in `taken` gets a "/"."""
    paths = [folder.resolve() for folder in folders]
    if len(set(paths)) < len(paths):
        raise InputError("--predictions names one folder twice; give each once.")
    leaves = [path.name if given.name in ("", "..") else given.name for given, path in zip(folders, paths, strict=True)]
    names = [leaf if leaves.count(leaf) == 1 else path.as_posix() for leaf, path in zip(leaves, folders, strict=True)]
    return [f"{name}/" if name in taken else name for name in names]


def _fitted(values: np.ndarray, got: np.ndarray, want: np.ndarray) -> np.ndarray:
    """Apply to `values` the least-squares scale and shift that map `got` to `want`."""
    centred = got - got.mean()
    scale = centred @ want / (centred @ centred) if np.ptp(got) else 0
    return scale * (values - got.mean()) + want.mean()


def _rank_correlation(got: np.ndarray, want: np.ndarray) -> float:
    """Spearman's correlation: near 1 for depth, -1 for inverse depth. Returns 0 for too few values or a flat scene."""
    from scipy.stats import spearmanr

    got, want = (values[:: 1 + len(values) // 20_000] for values in (got, want))
    if len(want) < 20 or not np.ptp(got) or want.std() < 0.02 * want.mean():
        return 0
    return float(spearmanr(got, want).statistic)
