"""A protocol's inputs as a folder of frames, so that any method can be run on the same points."""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path

from PIL import Image

from depthloom.captures.capture import Capture
from depthloom.errors import InputError
from depthloom.evaluation.cases import Case
from depthloom.evaluation.partners import flat_name
from depthloom.evaluation.protocols import Protocol
from depthloom.evaluation.trials import load_frame, make_case
from depthloom.geometry.calibration import Calibration
from depthloom.io.atomic import atomic_path
from depthloom.io.depth import write_depth

LABEL = ".depthloom-inputs.json"
_SUFFIXES = {"depth": ".npy", "image": ".png", "calib": ".json"}


@dataclass(frozen=True)
class Label:
    """What a folder holds the input of."""

    data: str
    setting: str
    seed: int
    frames: list[str]


def read_label(folder: Path) -> Label | None:
    try:
        return Label(**json.loads((folder / LABEL).read_bytes()))
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (ValueError, TypeError) as error:
        raise InputError(f"{folder / LABEL} is damaged ({error}); write the inputs again, to a new folder.") from error


def write_inputs(
    dataset: Capture, protocol: Protocol, seed: int, folder: Path, overwrite: bool, after_frame: Callable[[], None]
) -> int:
    """Into `folder`, or into a folder there for each of several settings. Returns how many frames were written."""
    names = [flat_name(source.name) for source in dataset.sources]
    if len(set(names)) < len(names):
        raise InputError("two frames would get the same file name, as a/b and a_b would; rename one of them.")
    places = {folder / each.name if len(protocol.settings) > 1 else folder: each for each in protocol.settings}
    labels = {place: Label(str(dataset.root.resolve()), each.name, seed, names) for place, each in places.items()}
    for place, label in labels.items():
        _check_place(place, label, dataset, overwrite)
    written = set()
    for source, name in zip(dataset.sources, names, strict=True):
        frame = load_frame(source)
        cases = {place: make_case(protocol, setting, source, frame, seed) for place, setting in places.items()}
        for place, case in cases.items():
            if case.can_be_scored:
                if place in labels:  # only now, so that a protocol that does not suit the data leaves all as it was
                    _claim(place, labels.pop(place))
                _write_case(case, _paths(place, name))
                written.add(name)
        after_frame()
    if not written:
        raise InputError(f"under {protocol.name}, no frame has both an input and something to score; choose another.")
    return len(written)


def _check_place(place: Path, label: Label, dataset: Capture, overwrite: bool) -> None:
    earlier = read_label(place)
    if place.resolve() in {
        path.resolve() for path in (dataset.root, *dataset.paths, *(p.parent for p in dataset.paths))
    }:
        raise InputError(f"{place} holds the data itself; give --write-inputs a new folder.")
    if earlier is None and place.exists() and (not place.is_dir() or any(place.iterdir())):
        raise InputError(f"{place} exists, and holds no earlier inputs; give --write-inputs a new or empty folder.")
    if (
        earlier
        and not overwrite
        and (earlier.data, earlier.setting, earlier.seed) != (label.data, label.setting, label.seed)
    ):
        raise InputError(
            f"{place} holds the input of {earlier.setting} with seed {earlier.seed}, from {earlier.data}; write "
            "somewhere else, or add --overwrite to replace it."
        )


def _claim(place: Path, label: Label) -> None:
    for name in earlier.frames if (earlier := read_label(place)) else ():
        for path in _paths(place, flat_name(name)).values():
            path.unlink(missing_ok=True)
    for kind in _SUFFIXES:
        if (place / kind).is_dir() and not any((place / kind).iterdir()):
            (place / kind).rmdir()
    _write_json(place / LABEL, asdict(label))


def _paths(place: Path, name: str) -> dict[str, Path]:
    return {kind: place / kind / (name + suffix) for kind, suffix in _SUFFIXES.items()}


def _write_case(case: Case, paths: dict[str, Path]) -> None:
    write_depth(paths["depth"], case.depth)
    if case.image is not None:
        with atomic_path(paths["image"]) as partial:
            Image.fromarray(case.image).save(partial, compress_level=3)
    if case.camera is not None:
        _write_json(paths["calib"], _as_rig(case.camera, case))


def _as_rig(camera: Calibration, case: Case) -> dict[str, object]:
    rig = {"width": case.size[1], "height": case.size[0], "intrinsics": camera.intrinsics.tolist()}
    return rig | {"distortion_model": camera.lens.model, "distortion": list(map(float, camera.lens.coefficients))}


def _write_json(path: Path, content: dict[str, object]) -> None:
    with atomic_path(path) as partial:
        partial.write_text(json.dumps(content) + "\n", encoding="ascii")
