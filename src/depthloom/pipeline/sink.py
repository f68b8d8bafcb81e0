"""Storing results in files, folders or a bag. A thread stores each one while the next is made."""

from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np

from depthloom.captures.capture import Capture
from depthloom.captures.frame import Frame
from depthloom.captures.prepare import warn_unless_metres
from depthloom.errors import InputError
from depthloom.geometry.cloud_arguments import as_maps
from depthloom.geometry.validity import valid_pixels
from depthloom.io.atomic import atomic_path
from depthloom.io.cloud_writer import write_cloud
from depthloom.io.depth import INTEGER_SUFFIXES, Encoding, write_depth
from depthloom.io.units import PRESETS, UnknownUnitError
from depthloom.pipeline import products, trainers
from depthloom.pipeline.bag_output import BagOutput
from depthloom.pipeline.clouds import CloudGatherer, frame_cloud
from depthloom.pipeline.destinations import Destinations
from depthloom.pipeline.record import OutputFolder
from depthloom.pipeline.report import Report
from depthloom.pipeline.settings import Outputs
from depthloom.preview import write_panels
from depthloom.result import Result

_TIFF = (".tif", ".tiff")


class Sink:
    def __init__(
        self,
        job: str,
        outputs: Outputs,
        capture: Capture,
        where: Destinations,
        folders: dict[str, OutputFolder],
        report: Report,
    ) -> None:
        self._job, self._outputs, self._where, self._capture, self._report = job, outputs, where, capture, report
        self._unclaimed = [folder for folder in folders.values() if not folder.lacks_record]
        # A frame that lacks one file writes them all, but for these: files with no record, and finished merged clouds.
        staying = (
            each for flag, each in folders.items() if each.lacks_record or (flag == "--cloud" and where.is_merged)
        )
        self._kept = {path for folder in staying for path in folder.finished}
        self._clouds = CloudGatherer(outputs, where.groups) if "--cloud" in where.targets else None
        self._writer, self._open = ThreadPoolExecutor(1), ExitStack()
        self._writing: tuple[str, Future[None]] | None = None
        self._bag: BagOutput | None = None

    def __enter__(self) -> "Sink":
        return self

    def __exit__(self, *error: Any) -> None:
        with self._writer:  # SQLite needs a bag closed by the thread that wrote it
            self._writer.submit(self._open.__exit__, *error).result()

    def check(self, frame: Frame) -> None:
        """Raise, before the model runs, whatever the frame alone shows to be impossible."""
        self._encodings(frame)
        if self._clouds:
            self._clouds.check(frame)
        if self._clouds or self._where.is_bag:
            products.metric_camera(frame, "a bag's CameraInfo" if self._where.is_bag else "--cloud")
            if frame.scale is None:
                warn_unless_metres(frame.measured)

    def step(self, frame: Frame) -> float:
        """The metres in a step of the written depth."""
        return self._encodings(frame)["--output"].step

    def put(self, frame: Frame, result: Result) -> None:
        self._wait()
        self._writing = frame.name, self._writer.submit(self._write, frame, result)

    def finish(self) -> None:
        self._wait()
        if self._clouds:
            self._clouds.drop_incomplete()

    def _wait(self) -> None:
        if self._writing:
            (name, written), self._writing = self._writing, None
            with self._report.attempt(name):
                written.result()
                self._report.written += 1

    def _write(self, frame: Frame, result: Result) -> None:
        outputs, step = self._outputs, self.step(frame)
        paths = {flag: path for flag, path in self._where.paths(frame.name).items() if path not in self._kept}
        depth = self._kept_depth(result, step)
        maps = self._maps(frame, result, depth)
        if self._where.is_bag:
            del paths["--output"]
        cloud = self._clouds.add(frame, result, step) if self._clouds and "--cloud" in paths else None
        if cloud is None:
            paths.pop("--cloud", None)
        while self._unclaimed:
            self._unclaimed[0].claim()
            del self._unclaimed[0]
        with ExitStack() as together:  # no file takes its place until all are written
            partials = {flag: together.enter_context(atomic_path(path)) for flag, path in paths.items()}
            for flag in maps.keys() & partials.keys():
                write_depth(partials[flag], maps[flag])
            if cloud is not None:
                write_cloud(partials["--cloud"], cloud)
            if "--preview" in partials:
                panels = products.preview_panels(frame, result, self._job, depth if outputs.trainer else None)
                write_panels(partials["--preview"], panels)
            if self._where.is_bag:
                path = self._where.targets["--output"]
                self._bag = self._bag or self._open.enter_context(BagOutput(path, self._capture))
                in_bag = frame_cloud(frame, result, outputs, step) if self._where.has_cloud_topic else None
                self._bag.write(frame, maps["--output"], result, in_bag)

    def _kept_depth(self, result: Result, step: float) -> np.ndarray:
        """0 where --max-uncertainty or a trainer leaves a pixel out."""
        limit = self._outputs.max_uncertainty
        if limit and not (kept := products.trusted(result, limit, step)).any():
            raise InputError(
                "--max-uncertainty would blank every pixel. Give a percentage of depth, or a number in the unit of the "
                f"written depth; in that unit the median uncertainty is {np.median(result.uncertainty) / step:.3g}."
            )
        if self._outputs.trainer:
            return trainers.kept_depth(self._outputs, result, step)
        return result.depth * kept if limit else result.depth

    def _maps(self, frame: Frame, result: Result, depth: np.ndarray) -> dict[str, np.ndarray]:
        """Each output that is a map, as its file stores it."""
        outputs, encodings, sky = self._outputs, self._encodings(frame), products.is_sky(result)
        maps = {}
        for flag, path in self._where.paths(frame.name).items():
            if flag == "--output" and outputs.trainer:
                maps[flag] = trainers.encode(outputs, self._capture, depth, encodings[flag])
            elif flag in encodings:
                values, encoding = depth if flag == "--output" else result.uncertainty, encodings[flag]
                if encoding.dtype.kind != "f" and sky.any():  # the sky means only "far", so the largest integer serves
                    values = np.minimum(
                        values, np.iinfo(encoding.dtype).max * encoding.step, out=values.copy(), where=sky
                    )
                maps[flag] = encoding.encode(values)
            elif flag in ("--sky", "--valid"):
                chance = result.sky
                if flag == "--valid":
                    certain = products.certain(result, outputs.max_uncertainty, encodings["--output"].step)
                    chance = valid_pixels(as_maps(result), certain).astype(np.float32)
                maps[flag] = (
                    np.rint(255 * chance).astype(np.uint8) if path.suffix.lower() in INTEGER_SUFFIXES else chance
                )
        return maps

    def _encodings(self, frame: Frame) -> dict[str, Encoding]:
        paths, encodings = self._where.paths(frame.name), {"--output": Encoding(np.dtype(np.float32))}
        if "--output" in paths and not self._where.is_bag:
            encodings["--output"] = self._encoding(frame, paths["--output"].suffix.lower())
        if "--uncertainty" in paths:
            encodings["--uncertainty"] = replace(
                self._encoding(frame, paths["--uncertainty"].suffix.lower()), saturates=True
            )
        return encodings

    def _encoding(self, frame: Frame, suffix: str) -> Encoding:
        """Integers stay as they were in a format made for them, or in their own; all else is metres, or --out-unit."""
        out_unit, own_suffix = self._outputs.out_unit, self._where.input_suffixes[frame.name]
        stays_integer = suffix in INTEGER_SUFFIXES or (
            (self._capture.keeps_integers or frame.unit is None) and suffix in (*_TIFF, own_suffix)
        )
        if frame.stored.kind in "iu" and out_unit is None and stays_integer:
            is_picture = suffix in (*INTEGER_SUFFIXES, *_TIFF)
            dtype = np.dtype(np.uint16) if is_picture and frame.stored != np.uint8 else frame.stored
            if frame.measured.max() / (frame.unit or 1) < np.iinfo(dtype).max + 0.5:
                return Encoding(dtype, frame.unit or 1, saturates=True)
        if frame.unit is None:
            raise UnknownUnitError(frame.measured, "--out-unit" if out_unit else f"A {suffix} output")
        if suffix in INTEGER_SUFFIXES:
            return Encoding(np.dtype(np.uint16), out_unit or PRESETS["mm"])
        return Encoding(np.dtype(np.float32), out_unit or 1)
