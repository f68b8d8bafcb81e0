"""Which file each output of each frame goes to. Every path is checked before any work."""

from pathlib import Path

from depthloom.captures.capture import Capture, Source
from depthloom.captures.formats import file
from depthloom.errors import InputError
from depthloom.io.cloud_writer import WRITTEN_CLOUD_SUFFIXES
from depthloom.io.depth import DEPTH_SUFFIXES
from depthloom.pipeline import trainers
from depthloom.pipeline.cloud_plan import check_cloud_options, moment_name, moments_of
from depthloom.pipeline.settings import Outputs
from depthloom.preview import PREVIEW_SUFFIXES
from depthloom.ros.reader import BAG_SUFFIXES

_FORMATS = {
    "--output": DEPTH_SUFFIXES,
    "--uncertainty": DEPTH_SUFFIXES,
    "--sky": DEPTH_SUFFIXES,
    "--valid": DEPTH_SUFFIXES,
    "--cloud": WRITTEN_CLOUD_SUFFIXES,
    "--preview": PREVIEW_SUFFIXES,
}


class Destinations:
    def __init__(self, outputs: Outputs, capture: Capture) -> None:
        self._outputs, self._capture = outputs, capture
        self._is_one_file = capture.layout == file.LAYOUT and len(capture) == 1
        self.source_suffixes = {source.name: source.suffix for source in capture.sources}
        given = (outputs.output, outputs.uncertainty, outputs.sky, outputs.valid, outputs.cloud, outputs.preview)
        self.targets = {flag: path for flag, path in zip(_FORMATS, given, strict=True) if path is not None}
        check_cloud_options(outputs)
        # The frames that share a cloud, which one process must take together.
        self.moments: list[list[Source]] = moments_of(outputs, capture)
        self.is_merged = len(self.moments) < len(capture)
        self.is_bag = outputs.output.suffix.lower() in BAG_SUFFIXES
        self.has_cloud_topic = self.is_bag and (outputs.cloud or Path()).suffix.lower() in BAG_SUFFIXES
        if self.has_cloud_topic:
            self._check_cloud_topic(self.targets.pop("--cloud"))
        if outputs.format is not None and self._depth_suffix("") not in DEPTH_SUFFIXES:
            raise InputError(f"--format {outputs.format} is not written; use one of {' '.join(DEPTH_SUFFIXES)}.")
        self.folders = {flag: path for flag, path in self.targets.items() if self._is_folder(flag, path)}
        if outputs.format is not None and not self.folders and self._depth_suffix("") != outputs.output.suffix.lower():
            raise InputError(f"--format {outputs.format} contradicts {outputs.output.name}; change or drop one.")
        self._refuse_overwriting_inputs()
        self.is_for_trainer = outputs.trainer is not None
        self.sidecars = {"--output": trainers.sidecars(outputs)}  # the files in an output's folder that are no frame's

    def paths(self, name: str) -> dict[str, Path]:
        return {
            flag: path / self.file_name(flag, name) if flag in self.folders else path
            for flag, path in self.targets.items()
        }

    def file_name(self, flag: str, name: str) -> str:
        suffixes = {"--cloud": f".{self._outputs.cloud_format}", "--preview": ".png"}
        stem = moment_name(name) if flag == "--cloud" and self.is_merged else name
        return stem + (suffixes.get(flag) or self._depth_suffix(name))

    def _check_cloud_topic(self, path: Path) -> None:
        if path.resolve() != self._outputs.output.resolve():
            raise InputError("a cloud goes in the bag that -o names; give --cloud that path, or a folder.")
        if set(self._outputs.cloud_options()) - {"cloud_normals", "cloud_voxel"}:
            raise InputError(
                "a bag has a PointCloud2 for each camera, in that camera's frame; leave out --cloud-format, "
                "--cloud-frame and --cloud-merge."
            )

    def _depth_suffix(self, name: str) -> str:
        if self._outputs.format is not None:
            return f".{self._outputs.format.lower().lstrip('.')}"
        return ".png" if self._outputs.out_unit else self.source_suffixes[name]

    def _is_folder(self, flag: str, path: Path) -> bool:
        if flag == "--output" and self.is_bag:
            if any(source.nanoseconds is None for source in self._capture.sources):
                raise InputError(
                    "a bag is written only from a bag or other stamped frames; give -o a file or a folder."
                )
            if path.is_dir() or (path.exists() and not self._outputs.overwrite):
                raise InputError(f"{path} exists, and may be a recording; give -o a new name, or add --overwrite.")
            return False
        names_a_file = path.suffix.lower() in _FORMATS[flag] and not path.is_dir()
        if self._is_one_file and not names_a_file:
            raise InputError(f"{flag} {path} must be a file that ends in one of {' '.join(_FORMATS[flag])}.")
        count = len(self.moments if flag == "--cloud" else self._capture)
        if names_a_file and count > 1:
            raise InputError(
                f"there are {count} frames, so {flag} must name a folder, not {path}. "
                "--format and --cloud-format choose what is written there."
            )
        if not names_a_file and path.is_file():
            raise InputError(f"{flag} {path} is a file; give a folder for the frames.")
        return not names_a_file

    def _refuse_overwriting_inputs(self) -> None:
        inputs = {_identity(path) for path in self._capture.paths} - {None}
        for flag, target in self.targets.items():
            if _identity(target) in inputs:
                raise InputError(f"{flag} {target} is also an input, and would be overwritten; give another path.")
        flags: dict[Path, str] = {}
        first_of_each_folder = {source.name.rpartition("/")[0]: source.name for source in self._capture.sources[::-1]}
        for name in first_of_each_folder.values():
            for flag, path in self.paths(name).items():
                if (other := flags.setdefault(path.resolve(), flag)) != flag:
                    raise InputError(f"{other} and {flag} would both write {path}; give each its own path.")
                if not self._is_one_file and path.exists() and _identity(path.parent) in inputs:
                    raise InputError(f"{flag} {path} is among the inputs, and would be overwritten; give another path.")


def _identity(path: Path) -> tuple[int, int] | None:
    """The same for every name and link of one file."""
    return (path.stat().st_dev, path.stat().st_ino) if path.exists() else None
