"""Writes results to files, folders or a bag. A thread writes each result while the next is computed."""

from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack
from functools import cache, partial
from pathlib import Path
from typing import Any
from warnings import warn

import numpy as np

from depthloom.captures.frame import Frame
from depthloom.captures.prepare import warn_unless_metres
from depthloom.errors import InputError
from depthloom.io.atomic import atomic_path
from depthloom.io.cloud_writer import write_cloud
from depthloom.io.depth import INTEGER_SUFFIXES, Encoding, write_depth
from depthloom.io.units import PRESETS, UnknownUnitError
from depthloom.pipeline import products, trainers
from depthloom.pipeline.bag_output import BagOutput, open_bag
from depthloom.pipeline.clouds import CloudGatherer, frame_cloud
from depthloom.pipeline.destinations import Destinations
from depthloom.pipeline.record import OutputFolder
from depthloom.pipeline.report import Report
from depthloom.pipeline.settings import Outputs
from depthloom.preview import write_panels
from depthloom.result import Result

_TIFF = (".tif", ".tiff")


class Sink(AbstractContextManager["Sink"]):
    def __init__(self, job: str, where: Destinations, folders: dict[str, OutputFolder], report: Report) -> None:
        self._job, self._where, self._outputs, self._folders, self._report = job, where, where.outputs, folders, report
        self._unclaimed = [folder for folder in folders.values() if not folder.lacks_record]
        self._clouds = CloudGatherer(where.outputs, where.groups) if "--cloud" in where.targets else None
        self._writer, self._open = ThreadPoolExecutor(1), ExitStack()
        self._writing: tuple[str, Future[None]] | None = None
        self._bag: BagOutput | None = None

    def __exit__(self, *error: Any) -> None:
        with self._writer:  # SQLite needs a bag closed by the thread that wrote it
            self._writer.submit(self._open.__exit__, *error).result()

    def is_finished(self, name: str) -> bool:
        return all(self._has(flag, name) for flag in self._where.targets)

    def check(self, frame: Frame) -> None:
        """Raise any output error that the input frame already shows, before time is spent on the model."""
        for flag in ("--output", "--uncertainty"):
            self.encoding(frame, flag)
        if self._clouds:
            self._clouds.check(frame)
        if self._clouds or self._where.is_bag:
            products.metric_camera(frame, "Writing a bag" if self._where.is_bag else "--cloud")
            if frame.scale is None:
                warn_unless_metres(frame.measured)

    def put(self, frame: Frame, result: Result) -> None:
        self._wait()
        self._writing = frame.name, self._writer.submit(self._write, frame, result)

    def finish(self) -> None:
        self._wait()
        if self._clouds:
            self._clouds.drop_incomplete()

    def encoding(self, frame: Frame, flag: str = "--output") -> Encoding:
        """Integer input keeps its unit in a PNG or its own format. Other output is in --out-unit, else mm or metres."""
        if flag not in self._where.targets or (flag == "--output" and self._where.is_bag):
            return Encoding(np.dtype(np.float32))
        suffix, out_unit = self._where.paths(frame.name)[flag].suffix.lower(), self._outputs.out_unit
        stays_integer = suffix in INTEGER_SUFFIXES or (
            (self._where.capture.keeps_integers or frame.unit is None)
            and suffix in (*_TIFF, self._where.input_suffixes[frame.name])
        )
        if frame.stored.kind in "iu" and out_unit is None and stays_integer:
            is_picture = suffix in (*INTEGER_SUFFIXES, *_TIFF)
            dtype = np.dtype(np.uint16) if is_picture and frame.stored != np.uint8 else frame.stored
            if frame.measured.max() / (frame.unit or 1) < np.iinfo(dtype).max + 0.5:
                return Encoding(dtype, frame.unit or 1, saturates=True)
        if frame.unit is None:
            raise UnknownUnitError(frame.measured, "--out-unit" if out_unit else f"A {suffix} output")
        if suffix in INTEGER_SUFFIXES:
            return Encoding(np.dtype(np.uint16), out_unit or PRESETS["mm"], saturates=flag == "--uncertainty")
        return Encoding(np.dtype(np.float32), out_unit or 1)

    def _has(self, flag: str, name: str) -> bool:
        return flag in self._folders and self._where.file_name(flag, name) in self._folders[flag].finished

    def _wait(self) -> None:
        if self._writing:
            (name, written), self._writing = self._writing, None
            with self._report.attempt(name):
                written.result()
                self._report.written += 1

    def _write(self, frame: Frame, result: Result) -> None:
        where, outputs, encoding = self._where, self._outputs, self.encoding(frame)
        paths, valid = where.paths(frame.name), cache(partial(_valid, result, outputs, encoding.step))
        # graphdeco's loss has no mask, and reads 0 as infinitely far.
        by_default = self._job != "project" and (where.is_bag or outputs.trainer not in (None, "graphdeco"))
        mask = valid() if (by_default or outputs.max_uncertainty) and not outputs.unmasked else None
        depth = result.depth if mask is None else result.depth * mask
        if where.is_bag:
            maps = {"--output": products.robot_depth(result, mask)}
        elif outputs.trainer:
            depth = depth * ~products.is_sky(result)
            maps = {"--output": trainers.encode(outputs, where.capture, depth, encoding)}
        else:
            maps = {"--output": _encoded(depth, encoding, result)}
        if outputs.uncertainty:
            maps["--uncertainty"] = _encoded(result.uncertainty, self.encoding(frame, "--uncertainty"), result)
        if outputs.sky:
            maps["--sky"] = _as_chance(result.sky, paths["--sky"])
        if outputs.valid:
            maps["--valid"] = _as_chance(valid().astype(np.float32), paths["--valid"])
        # An unfinished frame rewrites all its files, except existing unrecorded files and finished merged clouds.
        for flag, folder in self._folders.items():
            if self._has(flag, frame.name) and (folder.lacks_record or (flag == "--cloud" and where.is_merged)):
                del paths[flag]
        bag_path = paths.pop("--output") if where.is_bag else None
        cloud = self._clouds.add(frame, result, valid()) if self._clouds and "--cloud" in paths else None
        for folder in self._unclaimed:
            folder.claim()
        self._unclaimed = []
        with ExitStack() as together:  # rename the frame's files into place only after all are written
            for flag, path in paths.items():
                if flag in maps:
                    write_depth(together.enter_context(atomic_path(path)), maps[flag])
                elif flag == "--preview":
                    panels = products.preview_panels(frame, result, self._job, depth if outputs.trainer else None)
                    write_panels(together.enter_context(atomic_path(path)), panels)
                elif cloud is not None:  # None until a merged cloud's last camera has come
                    write_cloud(together.enter_context(atomic_path(path)), cloud, outputs.cloud_trust)
            if bag_path:
                self._bag = self._bag or self._open.enter_context(open_bag(bag_path, where.capture))
                in_bag = frame_cloud(frame, result, valid(), outputs) if where.has_cloud_topic else None
                self._bag.write(frame, maps["--output"], result.uncertainty, in_bag, outputs.cloud_trust)


def _valid(result: Result, outputs: Outputs, step: float) -> np.ndarray:
    valid = products.valid_mask(result, outputs.max_uncertainty, step)
    if outputs.max_uncertainty and not valid.any():
        raise InputError(
            "--max-uncertainty would blank every pixel. Give a percentage of depth, or a number in the unit of the "
            f"written depth; in that unit the median uncertainty is {np.median(result.uncertainty) / step:.3g}."
        )
    if not valid.any():
        warn("a frame has no valid pixel, as none is certain enough; --max-uncertainty sets the cut.", stacklevel=1)
    return valid


def _encoded(values: np.ndarray, encoding: Encoding, result: Result) -> np.ndarray:
    """Encode `values`. Sky pixels are clamped to the integer range first, since their depth only means "far"."""
    if encoding.dtype.kind != "f" and (sky := products.is_sky(result)).any():
        values = np.minimum(values, np.iinfo(encoding.dtype).max * encoding.step, out=values.copy(), where=sky)
    return encoding.encode(values)


def _as_chance(chance: np.ndarray, path: Path) -> np.ndarray:
    return np.rint(255 * chance).astype(np.uint8) if path.suffix.lower() in INTEGER_SUFFIXES else chance
