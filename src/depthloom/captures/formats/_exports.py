"""Helpers for the exports that describe each frame's camera in JSON: Polycam's, BOP's and nerfstudio's."""

import os
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any
from warnings import warn

import numpy as np

from depthloom.captures.formats import Capture, Entry, Query
from depthloom.captures.names import TRUTH_WORDS, list_folders, only, words_in
from depthloom.errors import InputError
from depthloom.geometry.calibration import Calibration
from depthloom.io.calibration.building import to_calibration, unusable_camera
from depthloom.io.documents import load_json
from depthloom.io.reading import decoding, located, small_file

Record = dict[str, Any]  # a JSON object, whose numbers are still strings


def any_case_finder() -> Callable[[Path], Path]:
    """Finds a path as Windows and macOS would, in any letter case. It lists each folder only once."""

    @cache
    def children(folder: Path) -> dict[str, list[Path]]:
        found = defaultdict(list)
        for child in folder.glob("*"):
            found[child.name.lower()].append(child)
        return found

    def find(path: Path) -> Path:
        if path == path.parent or os.path.lexists(path):
            return path
        folder = find(path.parent)
        return only(children(folder)[path.name.lower()]) or folder / path.name

    return find


def has_truth_to_score(path: Path, query: Query) -> bool:
    """Such a folder is left to the generic layout, since only that reads ground truth."""
    return query.needs_truth and any(words_in(folder.name) & TRUTH_WORDS for folder in list_folders(path))


def mentions(path: Path, key: str) -> bool:
    """Searches the bytes, so that a truncated or UTF-16 file is still recognised, and then refused with its cause."""
    return f'"{key}"'.encode() in path.read_bytes().replace(b"\0", b"")


def read_record(path: Path) -> Record:
    with decoding(small_file(path, "a list of cameras", 200), "JSON"):
        text = path.read_text(encoding="utf-8-sig")
    with located(path):
        return as_record(load_json(text))


def as_record(value: object) -> Record:
    if not isinstance(value, dict):
        raise InputError("its JSON object of keys and values is missing; export it again.")
    return value


def numbers(record: Record, key: str, *counts: int) -> np.ndarray:
    try:
        values = np.array(record[key], np.float64).ravel()
    except (KeyError, TypeError, ValueError):
        values = np.zeros(0)
    if len(values) not in counts or not np.isfinite(values).all():
        wanted = "a finite number" if counts == (1,) else f"{' or '.join(map(str, counts))} finite numbers"
        raise InputError(f"{key} is {f'not {wanted}' if key in record else 'missing'}; export it again.")
    return values


def factor(record: Record, key: str) -> float:
    if not 1e-9 < (value := float(numbers(record, key, 1)[0])) < 1e9:
        raise InputError(f"{key} is {value:g}, which is no scale; mend it.")
    return value


def with_cameras(
    capture: Capture, source: Path, lens_keys: Callable[[str], Record], pose: Callable[[str], np.ndarray | None]
) -> Capture:
    """Gives each frame its camera and world_from_camera, by its name. If either is damaged, the frame goes without."""
    faults = []

    def calibration(name: str) -> Calibration:
        with unusable_camera(), decoding(source, "cameras"), located(f"frame {name} in {source}"):
            return to_calibration(lens_keys(name), None, False)

    def filled(entry: Entry) -> Entry:
        entry = replace(entry, calibration=partial(calibration, entry.name))
        try:
            with located(f"frame {entry.name} in {source}"):
                return replace(entry, world_from_camera=pose(entry.name))
        except InputError as error:
            faults.append(error)
            return entry

    capture, origin = capture.with_each(filled), source.name + "/" * source.is_dir()
    if faults and not capture.query.poses:
        warn(f"{len(faults)} of {len(capture)} frames have no usable pose, and go without: {faults[0]}", stacklevel=1)
    return replace(capture.reading(source, calibration=origin, poses=origin), shrinks_images=True)
