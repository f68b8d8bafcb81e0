"""Where results go: files, folders of files, or a bag."""

from collections.abc import Collection
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np

from depthloom.errors import InputError
from depthloom.io.atomic import atomic_path, remove_abandoned
from depthloom.io.bag.reader import BAG_SUFFIXES
from depthloom.io.bag.writer import DepthBag, create_bag
from depthloom.io.cloud import WRITTEN_CLOUD_SUFFIXES, write_cloud
from depthloom.io.depth import DEPTH_SUFFIXES, write_depth
from depthloom.io.units import Encoding
from depthloom.pipeline import products
from depthloom.pipeline.frame import Dense, Frame, Source, warn_unless_metres
from depthloom.pipeline.settings import Job, Outputs
from depthloom.preview import PREVIEW_SUFFIXES, write_panels

_FORMATS = {
    "--output": DEPTH_SUFFIXES,
    "--uncertainty": DEPTH_SUFFIXES,
    "--sky": DEPTH_SUFFIXES,
    "--cloud": WRITTEN_CLOUD_SUFFIXES,
    "--preview": PREVIEW_SUFFIXES,
}


class Sink(ExitStack):
    """Every path is checked on construction, before any work. Write and close from one thread: SQLite needs it."""

    def __init__(self, outputs: Outputs, source: Source, job: Job) -> None:
        super().__init__()
        self._outputs, self._source, self._job = outputs, source, job
        given = (outputs.output, outputs.uncertainty, outputs.sky, outputs.cloud, outputs.preview)
        self.targets = {flag: path for flag, path in zip(_FORMATS, given, strict=True) if path is not None}
        self.is_bag = outputs.output.suffix.lower() in BAG_SUFFIXES
        self._bag: DepthBag | None = None
        if outputs.format is not None and self._depth_suffix("") not in DEPTH_SUFFIXES:
            raise InputError(f"--format {outputs.format} is not written; use one of {' '.join(DEPTH_SUFFIXES)}.")
        self._folders = {flag for flag, path in self.targets.items() if self._is_folder(flag, path)}
        if outputs.format is not None and not self._folders and self._depth_suffix("") != outputs.output.suffix.lower():
            raise InputError(f"--format {outputs.format} contradicts {outputs.output.name}; change or drop one.")
        self._refuse_overwriting_inputs()

    def is_finished(self, name: str) -> bool:
        can_skip = self._folders == self.targets.keys() and not self._outputs.overwrite
        return can_skip and all(path.exists() for path in self._paths(name).values())

    def remove_abandoned(self, names: Collection[str]) -> None:
        remove_abandoned({path for name in names for path in self._paths(name).values()})

    def check(self, name: str, frame: Frame) -> None:
        """Raise, before the model runs, whatever the frame alone shows to be impossible."""
        self._encodings(name, frame)
        if self.is_bag or "--cloud" in self.targets:
            products.metric_camera(frame, "a bag's CameraInfo" if self.is_bag else "--cloud")
            warn_unless_metres(frame.depth)

    def check_result(self, dense: Dense) -> None:
        """Raise if the model lacks something that was asked for, as it then will for every frame."""
        if dense.uncertainty is None and (self._outputs.max_uncertainty or "--uncertainty" in self.targets):
            raise InputError("this model gives no uncertainty; use a -lite one, or drop the uncertainty options.")
        if dense.sky is None and "--sky" in self.targets:
            raise InputError("this model does not estimate the sky; use one that does, or drop --sky.")

    def write(self, name: str, frame: Frame, dense: Dense) -> None:
        paths, encodings, limit = self._paths(name), self._encodings(name, frame), self._outputs.max_uncertainty
        step = encodings["--output"].step
        blanked = products.blank_uncertain(dense, limit, step)
        maps = {"--output": blanked.depth, "--uncertainty": dense.uncertainty}
        stored = {
            flag: products.encode(values, encodings[flag], dense.is_sky)
            for flag, values in maps.items()
            if flag in paths and values is not None
        }
        if dense.sky is not None and "--sky" in paths:
            stored["--sky"] = products.encode_chance(dense.sky, paths["--sky"].suffix.lower())
        bag_path = paths.pop("--output") if self.is_bag else None
        with ExitStack() as together:  # no file takes its place until all are written
            partials = {flag: together.enter_context(atomic_path(path)) for flag, path in paths.items()}
            for flag in stored.keys() & partials.keys():
                write_depth(partials[flag], stored[flag])
            if "--cloud" in partials:
                kept = products.trusted(dense, limit or products.CLOUD_LIMIT, step)
                write_cloud(partials["--cloud"], *products.coloured_cloud(frame, dense, kept))
            if "--preview" in partials:
                panels = products.overlay_panels if self._job == "project" else products.result_panels
                write_panels(partials["--preview"], panels(frame, dense))
            if bag_path:
                camera = products.metric_camera(frame, "a bag's CameraInfo").resized(dense.depth.shape[:2])
                self._bag = self._bag or self.enter_context(create_bag(bag_path))
                self._bag.write(stored["--output"], camera, frame.stamp, frame.frame_id)

    def _encodings(self, name: str, frame: Frame) -> dict[str, Encoding]:
        paths, out_unit = self._paths(name), self._outputs.out_unit

        def encoding(flag: str) -> Encoding:
            return products.choose_encoding(frame, self._source.suffixes[name], paths[flag].suffix.lower(), out_unit)

        encodings = {"--output": Encoding(np.dtype(np.float32)) if self.is_bag else encoding("--output")}
        if "--uncertainty" in paths:
            encodings["--uncertainty"] = replace(encoding("--uncertainty"), saturates=True)
        return encodings

    def _paths(self, name: str) -> dict[str, Path]:
        suffixes = {"--cloud": f".{self._outputs.cloud_format}", "--preview": ".png"}
        return {
            flag: path / (name + suffixes.get(flag, self._depth_suffix(name))) if flag in self._folders else path
            for flag, path in self.targets.items()
        }

    def _depth_suffix(self, name: str) -> str:
        if self._outputs.format is not None:
            return f".{self._outputs.format.lower().lstrip('.')}"
        return ".png" if self._outputs.out_unit else self._source.suffixes[name]

    def _is_folder(self, flag: str, path: Path) -> bool:
        if flag == "--output" and self.is_bag:
            if self._source.kind != "bag":
                raise InputError("a bag is written only from a bag, which has the stamps; give -o a file or a folder.")
            if path.is_dir() or (path.exists() and not self._outputs.overwrite):
                raise InputError(f"{path} exists, and may be a recording; give -o a new name, or add --overwrite.")
            return False
        names_a_file = path.suffix.lower() in _FORMATS[flag] and not path.is_dir()
        if self._source.kind == "file" and not names_a_file:
            raise InputError(f"{flag} {path} must be a file that ends in one of {' '.join(_FORMATS[flag])}.")
        if names_a_file and len(self._source.suffixes) > 1:
            raise InputError(
                f"there are {len(self._source.suffixes)} frames, so {flag} must name a folder, not {path}. "
                "--format and --cloud-format choose what is written there."
            )
        if not names_a_file and path.is_file():
            raise InputError(f"{flag} {path} is a file; give a folder for the frames.")
        return not names_a_file

    def _refuse_overwriting_inputs(self) -> None:
        for flag, target in self.targets.items():
            if target.exists() and any(path.exists() and target.samefile(path) for path in self._source.paths):
                raise InputError(f"{flag} {target} is also an input, and would be overwritten; give another path.")
        folders = [path for path in self._source.paths if path.is_dir() and self._source.kind != "file"]
        flags: dict[Path, str] = {}
        for flag, path in self._paths(next(iter(self._source.suffixes))).items():
            if (other := flags.setdefault(path.resolve(), flag)) != flag:
                raise InputError(f"{other} and {flag} would both write {path}; give each its own path.")
            if path.exists() and any(map(path.parent.samefile, folders)):
                raise InputError(f"{flag} {path} is among the inputs, and would be overwritten; give another path.")
