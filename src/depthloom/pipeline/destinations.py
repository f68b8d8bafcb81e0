"""Which file each output of each frame goes to. Every path is checked before any work."""

import re
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from depthloom.captures.capture import Capture, Entry
from depthloom.errors import InputError
from depthloom.io.cloud_writer import WRITTEN_CLOUD_SUFFIXES
from depthloom.io.depth import DEPTH_SUFFIXES
from depthloom.io.guard import Guard
from depthloom.io.image import IMAGE_SUFFIXES
from depthloom.pipeline import clouds, trainers
from depthloom.pipeline.settings import Outputs
from depthloom.preview import PREVIEW_SUFFIXES
from depthloom.ros.reader import BAG_SUFFIXES

_SUFFIXES = {"--cloud": WRITTEN_CLOUD_SUFFIXES, "--preview": PREVIEW_SUFFIXES}  # all other outputs take DEPTH_SUFFIXES
# Matches the field lists of the PLY and PCD headers that depthloom writes, and not those of a sensor's files.
_OUR_CLOUD = (
    rb" z\n(property uchar \w+\n){3}(property float (n[xyz]|measured|uncertainty)\n)*end_header"
    rb"|x y z rgb( normal_[xyz])*( measured uncertainty)?\n"
)


class Destinations:
    def __init__(self, outputs: Outputs, capture: Capture, guard: Guard) -> None:
        self.outputs, self.capture = outputs, capture
        self.targets = outputs.targets()
        # Each group's frames share one cloud, so a group must not be split between processes.
        self.groups = clouds.group_frames(outputs, capture) if outputs.cloud else [[each] for each in capture.entries]
        self.is_merged = len(self.groups) < len(capture)
        self.is_bag, self.has_cloud_topic = (
            path is not None and path.suffix.lower() in BAG_SUFFIXES for path in (outputs.output, outputs.cloud)
        )
        if self.is_bag or self.has_cloud_topic:
            self._check_bag()
        if outputs.unmasked and not (self.is_bag or outputs.trainer):
            raise InputError(
                "--unmasked is for bags and trainers' maps, and other depth is dense anyway; leave it out."
            )
        self._suffix = f".{outputs.format.lower().lstrip('.')}" if outputs.format is not None else None
        if self._suffix not in (None, *DEPTH_SUFFIXES):
            raise InputError(f"--format {outputs.format} is not written; use one of {' '.join(DEPTH_SUFFIXES)}.")
        self.input_suffixes = {entry.name: entry.suffix for entry in capture.entries}
        self.folders = {flag: path for flag, path in self.targets.items() if self._is_folder(flag, path)}
        if outputs.output and not self.folders and self._suffix not in (None, outputs.output.suffix.lower()):
            raise InputError(f"--format {outputs.format} contradicts {outputs.output.name}; change or drop one.")
        for flag, path in self.targets.items():
            if flag in self.folders:
                guard.check_folder(flag, path, self.files(flag))
            else:
                guard.check(flag, path, is_ours=partial(could_be_ours, flag))

    def paths(self, name: str) -> dict[str, Path]:
        return {
            flag: path / self.file_name(flag, name) if flag in self.folders else path
            for flag, path in self.targets.items()
        }

    def files(self, flag: str) -> dict[str, list[Entry]]:
        """The file names in the folder of the option `flag`, each with the frames that the file is made from."""
        files = defaultdict(list)
        for entry in self.capture.entries:
            files[self.file_name(flag, entry.name)].append(entry)
        has_params = flag == "--output" and self.outputs.trainer == "graphdeco"
        return files | ({trainers.DEPTH_PARAMS: []} if has_params else {})

    def file_name(self, flag: str, name: str) -> str:
        if flag == "--cloud":
            return f"{clouds.scan_name(name) if self.is_merged else name}.{self.outputs.cloud_format}"
        if flag == "--preview":
            return f"{name}.png"
        return name + (self._suffix or (".png" if self.outputs.out_unit else self.input_suffixes[name]))

    def _check_bag(self) -> None:
        if self.has_cloud_topic and self.targets.pop("--cloud").resolve() != self.targets["--output"].resolve():
            raise InputError("a cloud goes in the bag that -o names; give --cloud that path, or a folder.")
        if self.has_cloud_topic and self.outputs.given().keys() & {"cloud_format", "cloud_frame", "cloud_merge"}:
            raise InputError(
                "a bag has a PointCloud2 for each camera, in that camera's frame; leave out --cloud-format, "
                "--cloud-frame and --cloud-merge."
            )
        if any(entry.nanoseconds is None for entry in self.capture.entries):
            raise InputError("a bag is written only from a bag or other stamped frames; give -o a file or a folder.")

    def _is_folder(self, flag: str, path: Path) -> bool:
        if flag == "--output" and self.is_bag:
            return False
        suffixes = _SUFFIXES.get(flag, DEPTH_SUFFIXES)
        names_a_file = path.suffix.lower() in suffixes and not path.is_dir()
        if self.capture.is_one_file and len(self.capture) == 1 and not names_a_file:
            raise InputError(f"{flag} {path} must be a file that ends in one of {' '.join(suffixes)}.")
        if names_a_file and (count := len(self.groups if flag == "--cloud" else self.capture)) > 1:
            raise InputError(
                f"there are {count} frames, so {flag} must name a folder, not {path}. "
                "--format and --cloud-format choose what is written there."
            )
        return not names_a_file


def could_be_ours(flag: str, path: Path) -> bool:
    """Whether depthloom could have written `path`: true of any depth map, false of a photograph, scan or recording."""
    suffix = path.suffix.lower()
    if suffix in WRITTEN_CLOUD_SUFFIXES and suffix != ".bin":
        with path.open("rb") as stream:
            header = stream.read(400)
        return b"comment" not in header and header[:1] != b"#" and re.search(_OUR_CLOUD, header) is not None
    if suffix not in IMAGE_SUFFIXES:
        return suffix not in (".bin", *BAG_SUFFIXES)  # ours look like a sensor's, so assume they are not ours
    try:
        with Image.open(path) as picture:
            if flag != "--preview":
                return picture.mode not in ("RGB", "RGBA", "P")
            # Recognise a preview by its white margin and white title band. A margin alone could be a photograph's.
            grey = np.asarray(picture.convert("L"))
            is_page = min(grey[:2].min(), grey[:, :2].min()) >= 235 and np.median(grey[:32]) >= 250
            return picture.mode == "RGB" and bool(is_page)
    except (OSError, ValueError, Image.DecompressionBombError):
        return True
