"""Opening folders of predictions, and refusing before any work those that cannot be scored fairly."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from depthloom.captures.capture import Capture
from depthloom.errors import InputError
from depthloom.evaluation.alignment import Alignment
from depthloom.evaluation.cases import Case
from depthloom.evaluation.masks import Masks
from depthloom.evaluation.partners import files_under, find_partners, missing_error, one_frame_each
from depthloom.evaluation.predictions import Files, Predictions
from depthloom.evaluation.protocols import Protocol, Setting
from depthloom.evaluation.provenance import had_the_input, read_origins
from depthloom.evaluation.trials import load_frame, make_case
from depthloom.io.depth import DEPTH_SUFFIXES

CHECKED_FRAMES = 7


@dataclass(frozen=True)
class PredictionFolders:
    whole: Capture  # files pair with all the frames, so that a few frames get the same partners
    scored: Capture
    protocol: Protocol
    seed: int
    masks: Masks | None
    tolerance: float

    def open(self, name: str, folder: Path, unit: float | None, alignment: Alignment | None) -> Predictions:
        files = {setting.name: self._files(folder, setting) for setting in self.protocol.settings}
        row = Predictions(name, folder, files, self.scored, unit, alignment)
        for setting in self.protocol.settings:
            row.check(list(self._cases(self.scored.every_kth(CHECKED_FRAMES), setting)))
        return row

    def _files(self, folder: Path, setting: Setting) -> Files:
        if not folder.exists():
            raise InputError(f"--predictions {folder} does not exist; check the path.")
        if (folder / setting.name).is_dir():
            folder = folder / setting.name
        elif len(self.protocol.settings) > 1:
            raise InputError(
                f"{self.protocol.name} has several inputs, so {folder} needs a folder for each, such as "
                f"{setting.name}/; --write-inputs saves them so."
            )
        if folder.is_dir():
            offered = files_under(folder, self.whole, DEPTH_SUFFIXES)
            partners = one_frame_each(find_partners(self.whole, folder, offered, self.tolerance), self.whole)
        elif len(self.whole) == 1:
            offered, partners = [folder], {self.whole.sources[0].name: folder}
        else:
            raise InputError(f"there are {len(self.whole)} frames, so --predictions must name a folder, not {folder}.")

        # A frame with no input, or with nothing to score, is in no row and needs no prediction.
        lonely = self.scored.only({source.name for source in self.scored.sources} - partners.keys())
        if needed := next(self._cases(lonely, setting), None):
            raise missing_error(
                "prediction", folder, list(dict.fromkeys([needed.name, *(s.name for s in lonely.sources)]))
            )
        origins = read_origins(folder)
        used = [origins.get(partners[source.name]) for source in self.scored.sources if source.name in partners]
        is_fair = had_the_input(used, folder, self.whole, setting, self.seed)
        spare = sorted({*offered} - {*partners.values()}) if self.scored is self.whole else []
        return Files(partners, origins, spare, input_is_unknown=not is_fair)

    def _cases(self, frames: Capture, setting: Setting) -> Iterator[Case]:
        cases = (make_case(self.protocol, setting, s, load_frame(s), self.seed, self.masks) for s in frames.sources)
        return (case for case in cases if case.can_be_scored)


def row_names(folders: Sequence[Path], taken: Sequence[str]) -> list[str]:
    """Each folder's own name, or its path where that would name another row too."""
    paths = [folder.resolve() for folder in folders]
    if len(set(paths)) < len(paths):
        raise InputError("--predictions names one folder twice; give each once.")
    leaves = [path.name if given.name in ("", "..") else given.name for given, path in zip(folders, paths, strict=True)]
    names = [leaf if leaves.count(leaf) == 1 else path.as_posix() for leaf, path in zip(leaves, folders, strict=True)]
    return [f"{name}/" if name in taken else name for name in names]
