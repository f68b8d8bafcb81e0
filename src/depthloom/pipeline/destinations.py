"""Which file each output of each frame goes to, and which frames are finished. All is checked before any work."""

import re
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any
from warnings import warn

import numpy as np
from PIL import Image

from depthloom.captures.capture import Capture, Entry
from depthloom.errors import InputError
from depthloom.io.cloud_writer import WRITTEN_CLOUD_SUFFIXES
from depthloom.io.depth import DEPTH_SUFFIXES
from depthloom.io.guard import REMEDY, Guard
from depthloom.io.image import IMAGE_SUFFIXES
from depthloom.pipeline import clouds, trainers
from depthloom.pipeline.record import Claim, OutputFolder, as_settings, place_of
from depthloom.pipeline.settings import Outputs
from depthloom.preview import PREVIEW_SUFFIXES
from depthloom.ros.reader import BAG_SUFFIXES

_SUFFIXES = {"--cloud": WRITTEN_CLOUD_SUFFIXES, "--preview": PREVIEW_SUFFIXES}  # the other outputs are maps
# What the header of each cloud that we write holds, and a sensor's does not.
_OUR_CLOUD = rb" z\n(property uchar \w+\n){3}(property float n[xyz]\n)*end_header|x y z rgb( normal_[xyz])*\n"


class Destinations:
    def __init__(self, outputs: Outputs, capture: Capture, guard: Guard) -> None:
        self._outputs, self._capture = outputs, capture
        self.targets = outputs.targets()
        # The frames that share a cloud, and so must go to the same process.
        self.groups = clouds.group_frames(outputs, capture) if outputs.cloud else [[each] for each in capture.entries]
        self.is_merged = len(self.groups) < len(capture)
        self.is_bag, self.has_cloud_topic = (
            path is not None and path.suffix.lower() in BAG_SUFFIXES for path in (outputs.output, outputs.cloud)
        )
        if self.is_bag or self.has_cloud_topic:
            self._check_bag()
        self._suffix = f".{outputs.format.lower().lstrip('.')}" if outputs.format is not None else None
        if self._suffix not in (None, *DEPTH_SUFFIXES):
            raise InputError(f"--format {outputs.format} is not written; use one of {' '.join(DEPTH_SUFFIXES)}.")
        self.input_suffixes = {source.name: source.suffix for source in capture.entries}
        self.folders = {flag: path for flag, path in self.targets.items() if self._is_folder(flag, path)}
        if outputs.output and not self.folders and self._suffix not in (None, outputs.output.suffix.lower()):
            raise InputError(f"--format {outputs.format} contradicts {outputs.output.name}; change or drop one.")
        for flag, path in self.targets.items():
            if flag in self.folders:
                guard.check_folder(flag, path, self._files(flag))
            else:
                guard.check(flag, path, is_ours=partial(_could_be_ours, flag))
        self._records: dict[str, OutputFolder] = {}

    def paths(self, name: str) -> dict[str, Path]:
        return {
            flag: path / self._file_name(flag, name) if flag in self.folders else path
            for flag, path in self.targets.items()
        }

    def read_records(self, shared: dict[str, Any], digests: dict[str, str]) -> None:
        """The `shared` settings bear on every output, and `digests` stand for each frame's input files."""
        self._records = {flag: self._open_record(flag, shared, digests) for flag in self.folders}
        for flag, record in self._records.items():
            if record.lacks_record:
                # Any earlier run has left depth, and one for a trainer has left a record.
                first, has_depth = (
                    min(record.finished),
                    "--output" in self._records and self._records["--output"].finished,
                )
                if self._outputs.trainer or not has_depth or not _could_be_ours(flag, record.path / first):
                    raise InputError(
                        f"{flag} {record.path} holds {first}, and no record that depthloom wrote it. {REMEDY}"
                    )
                warn(
                    f"{record.path} has no record of what made its files, so they are taken for this run's.",
                    stacklevel=1,
                )
        if stale := next((record.path / min(record.stale) for record in self._records.values() if record.stale), None):
            warn(f"frames from before a change of input or settings are made again; one is {stale}.", stacklevel=1)

    def is_finished(self, name: str) -> bool:
        return all(self._has(flag, name) for flag in self.targets)

    def to_write(self, name: str) -> dict[str, Path]:
        """A frame's paths, less the files that stay: those in a folder with no record, and a finished merged cloud."""
        return {
            flag: path
            for flag, path in self.paths(name).items()
            if not (
                self._has(flag, name) and (self._records[flag].lacks_record or (flag == "--cloud" and self.is_merged))
            )
        }

    def claim(self) -> None:
        for record in self._records.values():
            if not record.lacks_record:
                record.claim()

    def _has(self, flag: str, name: str) -> bool:
        return flag in self._records and self._file_name(flag, name) in self._records[flag].finished

    def _files(self, flag: str) -> dict[str, list[Entry]]:
        """The names in an output's folder, each with the frames that it is made from."""
        files = defaultdict(list)
        for source in self._capture.entries:
            files[self._file_name(flag, source.name)].append(source)
        has_params = flag == "--output" and self._outputs.trainer == "graphdeco"
        return files | ({trainers.DEPTH_PARAMS: []} if has_params else {})

    def _open_record(self, flag: str, shared: dict[str, Any], digests: dict[str, str]) -> OutputFolder:
        folder, files, capture = self.folders[flag], self._files(flag), self._capture
        claim = Claim(
            flag,
            place_of(capture.root, folder),
            shared | as_settings(self._outputs.shaping(flag), capture.root),
            {name: "".join(digests[frame.name] for frame in frames) for name, frames in files.items()},
        )

        def inputs(name: str) -> list[Path]:
            return [*capture.paths, *(path for frame in files[name] for path in frame.files)]

        return OutputFolder(folder, claim, inputs, self._outputs.overwrite)

    def _file_name(self, flag: str, name: str) -> str:
        if flag == "--cloud":
            return f"{clouds.scan_name(name) if self.is_merged else name}.{self._outputs.cloud_format}"
        if flag == "--preview":
            return f"{name}.png"
        return name + (self._suffix or (".png" if self._outputs.out_unit else self.input_suffixes[name]))

    def _check_bag(self) -> None:
        if self.has_cloud_topic and self.targets.pop("--cloud").resolve() != self.targets["--output"].resolve():
            raise InputError("a cloud goes in the bag that -o names; give --cloud that path, or a folder.")
        if self.has_cloud_topic and self._outputs.given().keys() & {"cloud_format", "cloud_frame", "cloud_merge"}:
            raise InputError(
                "a bag has a PointCloud2 for each camera, in that camera's frame; leave out --cloud-format, "
                "--cloud-frame and --cloud-merge."
            )
        if any(source.nanoseconds is None for source in self._capture.entries):
            raise InputError("a bag is written only from a bag or other stamped frames; give -o a file or a folder.")

    def _is_folder(self, flag: str, path: Path) -> bool:
        if flag == "--output" and self.is_bag:
            return False
        suffixes = _SUFFIXES.get(flag, DEPTH_SUFFIXES)
        names_a_file = path.suffix.lower() in suffixes and not path.is_dir()
        if self._capture.is_one_file and len(self._capture) == 1 and not names_a_file:
            raise InputError(f"{flag} {path} must be a file that ends in one of {' '.join(suffixes)}.")
        if names_a_file and (count := len(self.groups if flag == "--cloud" else self._capture)) > 1:
            raise InputError(
                f"there are {count} frames, so {flag} must name a folder, not {path}. "
                "--format and --cloud-format choose what is written there."
            )
        return not names_a_file


def _could_be_ours(flag: str, path: Path) -> bool:
    """Tells an earlier output from a user's photograph, scan or recording. Depth maps all look alike, so they pass."""
    suffix = path.suffix.lower()
    if suffix in WRITTEN_CLOUD_SUFFIXES and suffix != ".bin":
        with path.open("rb") as stream:
            header = stream.read(400)
        return b"comment" not in header and header[:1] != b"#" and re.search(_OUR_CLOUD, header) is not None
    if suffix not in IMAGE_SUFFIXES:
        return suffix not in (".bin", *BAG_SUFFIXES)  # ours look like a sensor's
    try:
        with Image.open(path) as picture:
            if flag != "--preview":
                return picture.mode not in ("RGB", "RGBA", "P")
            # A preview is a white page, with a margin and a band for titles. Some photographs have a thin white border.
            grey = np.asarray(picture.convert("L"))
            is_page = min(grey[:2].min(), grey[:, :2].min()) >= 235 and np.median(grey[:32]) >= 250
            return picture.mode == "RGB" and bool(is_page)
    except (OSError, ValueError, Image.DecompressionBombError):
        return True
