"""The files that `evaluate` writes: scores, a KITTI submission, and a protocol's inputs for other methods to run on."""

import json
import re
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import ZIP_STORED, BadZipFile, ZipFile

import numpy as np

from depthloom.captures.capture import Capture
from depthloom.errors import InputError
from depthloom.evaluation.benchmark import Benchmark, flat_name, load_frame
from depthloom.evaluation.methods import Method
from depthloom.evaluation.protocols import Case
from depthloom.geometry.maps import size_of
from depthloom.io.atomic import atomic_path, write_file
from depthloom.io.depth import Encoding, write_depth
from depthloom.io.guard import REMEDY, Guard
from depthloom.io.image import encode_picture
from depthloom.io.units import PRESETS
from depthloom.pipeline.report import progress
from depthloom.preview import printable

_SUFFIXES = {"--json": [".json"], "--report": [".html", ".htm"], "--submission": [".zip"]}
_LABEL = ".depthloom-inputs.json"
_INPUT_FILES = ("depth/{}.npy", "image/{}.png", "calib/{}.json")


def check_outputs(outputs: Mapping[str, Path | None], read: Iterable[Path | None], overwrite: bool) -> None:
    """Check that each path in `outputs` (keyed by option name) is safe to write. `read` lists the run's inputs."""
    # Outputs may go into input folders, except calib/, where a later run would read a .json as a calibration.
    guard = Guard([path for path in read if path and (not path.is_dir() or path.name.lower() == "calib")], overwrite)
    for flag, path in outputs.items():
        if path is not None:
            guard.check(flag, path, _SUFFIXES[flag], _is_submission if flag == "--submission" else _is_own_text)
            guard.check_folder(flag, path.parent)


def _is_own_text(path: Path) -> bool:
    """Whether the file begins like a scores JSON or an HTML report that depthloom wrote."""
    with path.open("rb") as stream:
        start = stream.read(400)
    return bool(re.match(rb'\{\s*"format": \d+,\s*"depthloom": |<!doctype html>.*<title>depthloom: ', start, re.DOTALL))


def _is_submission(path: Path) -> bool:
    """Whether the zip looks like `write_submission`'s: only top-level PNGs, with `ZipFile.writestr`'s attributes."""
    try:
        with ZipFile(path) as archive:
            kinds = {(Path(each.filename).suffix, each.compress_type, each.external_attr) for each in archive.filelist}
            return kinds <= {(".png", ZIP_STORED, 0o600 << 16)} and not any("/" in name for name in archive.namelist())
    except BadZipFile:
        return False


def json_text(content: Any) -> str:
    """Serialise to JSON, writing any non-UTF-8 bytes in file names as backslash escapes."""
    text = json.dumps(content, indent=1, ensure_ascii=False) + "\n"
    return re.sub("[\udc80-\udcff]+", lambda match: printable(match[0]).replace("\\", "\\\\"), text)


def write_submission(capture: Capture, method: Method, path: Path) -> None:
    """The archive that KITTI's depth completion benchmark takes: one 16-bit PNG a frame, in the archive's root."""
    encoding = Encoding(np.dtype(np.uint16), PRESETS["kitti"], saturates=True)
    with atomic_path(path) as partial, ZipFile(partial, "w") as archive, progress(len(capture)) as advance:
        for frame in map(load_frame, capture.entries):
            stored = encoding.encode(method.run(frame.measured, frame.image, size_of(frame.measured)).depth)
            archive.writestr(printable(f"{frame.name}.png"), encode_picture(stored, ".png"))
            advance()


class InputsLabel(NamedTuple):
    """The data, setting, seed and frames behind a --write-inputs folder. It is saved in that folder as JSON."""

    data: str
    setting: str
    seed: int
    frames: list[str]


def read_label(folder: Path) -> InputsLabel | None:
    try:
        return InputsLabel(**json.loads((folder / _LABEL).read_bytes()))
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (ValueError, TypeError) as error:
        raise InputError(f"{folder / _LABEL} is damaged ({error}); write the inputs again, to a new folder.") from error


def write_inputs(benchmark: Benchmark, folder: Path, read: Iterable[Path | None], overwrite: bool) -> int:
    """Save the cases' inputs in `folder`, in a subfolder per setting if there are several. Returns the frame count."""
    capture, settings = benchmark.capture, [setting.name for setting in benchmark.protocol.settings]
    names = [flat_name(entry.name) for entry in capture.entries]
    if len(set(names)) < len(names):
        raise InputError("two frames would get the same file name, as a/b and a_b would; rename one of them.")
    places = {setting: folder / setting if len(settings) > 1 else folder for setting in settings}
    labels = {setting: InputsLabel(str(capture.root.resolve()), setting, benchmark.seed, names) for setting in settings}
    guard = Guard(read)
    for setting, place in places.items():
        earlier = read_label(place)
        guard.check_folder("--write-inputs", place, _input_files([*names, *(earlier.frames if earlier else ())]))
        if earlier is None and place.exists() and any(place.iterdir()):
            raise InputError(f"{place} exists, and holds no earlier inputs; give --write-inputs a new or empty folder.")
        if earlier and not overwrite and earlier._replace(frames=names) != labels[setting]:
            raise InputError(
                f"{place} holds the input of {earlier.setting} with seed {earlier.seed}, from {earlier.data}. {REMEDY}"
            )
    written = set()
    with progress(len(capture)) as advance:
        for entry in capture.entries:
            for case in [case for case in benchmark.cases(entry) if case.can_be_scored]:
                # Clear a folder only at its first usable case, so that an unsuitable protocol leaves old files intact.
                if case.setting in labels:
                    _clear_and_label(places[case.setting], labels.pop(case.setting))
                _write_case(case, places[case.setting])
                written.add(entry.name)
            advance()
    if not written:
        raise InputError(f"under {benchmark.protocol.name}, no frame has both an input and something to score.")
    return len(written)


def _input_files(frames: Iterable[str]) -> list[str]:
    return [pattern.format(flat_name(name)) for name in frames for pattern in _INPUT_FILES]


def _clear_and_label(place: Path, label: InputsLabel) -> None:
    for name in _input_files(earlier.frames if (earlier := read_label(place)) else ()):
        (place / name).unlink(missing_ok=True)
        with suppress(OSError):  # remove the subfolder if empty, or a reader would report the images as missing
            (place / name).parent.rmdir()
    write_file(place / _LABEL, json.dumps(label._asdict()).encode() + b"\n")


def _write_case(case: Case, place: Path) -> None:
    depth, image, calib = (place / name for name in _input_files([case.frame.name]))
    write_depth(depth, case.depth)
    if case.image is not None:
        write_file(image, encode_picture(case.image, ".png"))
    if camera := case.camera:
        rig = {"width": case.size[1], "height": case.size[0], "intrinsics": camera.intrinsics.tolist()}
        rig |= {"distortion_model": camera.lens.model, "distortion": list(map(float, camera.lens.coefficients))}
        write_file(calib, json.dumps(rig).encode() + b"\n")


def write_files(contents: Mapping[Path, bytes]) -> None:
    """Write every file under a temporary name first, so that a failed write replaces none of them."""
    with ExitStack() as together:
        for path, content in contents.items():
            together.enter_context(atomic_path(path)).write_bytes(content)
