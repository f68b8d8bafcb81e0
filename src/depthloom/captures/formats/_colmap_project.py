"""Where a COLMAP project keeps its model and its photographs, and what each photograph's frame is called."""

import os
import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache
from itertools import takewhile
from pathlib import Path, PurePosixPath
from warnings import warn

from depthloom.captures.names import counting_order, list_files, list_folders, only
from depthloom.errors import InputError
from depthloom.io.colmap import holds_model
from depthloom.io.image import IMAGE_SUFFIXES

# In turn: the model itself; COLMAP's and its undistorter's; nerfstudio's; an undistorted copy left on its own.
_PLACES = ("", "sparse", "colmap/sparse", "colmap", "dense/sparse", "dense/0/sparse")
_DRIVE = re.compile(r"[A-Za-z]:")


def find_models(path: Path) -> list[Path]:
    for place in (path / name for name in _PLACES):
        numbered = [folder for folder in list_folders(place) if folder.name.isdecimal()]
        if models := [folder for folder in (place, *numbered) if holds_model(folder)]:
            return sorted(models, key=lambda folder: counting_order(str(folder)))
    return []


def find_image_folder(model: Path) -> Path:
    """The nearest `images`, up to the top of the project. An undistorted model must not get the original ones."""
    folder = Path(os.path.abspath(model))  # noqa: PTH100 (a linked model's photographs lie beside the link)
    for level in (folder, *folder.parents[:3]):
        if found := only([each for each in list_folders(level) if each.name.lower() == "images"]):
            return found
        if level != folder and not re.match(r"sparse|colmap|\d+$", level.name.lower()):
            break
    raise InputError(f"no folder named images lies beside the COLMAP model {model}; give --image FOLDER, or none.")


def inner_paths(names: Sequence[str]) -> list[PurePosixPath]:
    """Each name as a path that stays within a folder. If all lead outside, what they share is dropped."""
    paths = [PurePosixPath(name.replace("\\", "/")) for name in names]
    parts = [[part for part in path.parts if part.strip("/.") and not _DRIVE.fullmatch(part)] for path in paths]
    all_leave = all(len(kept) < len(path.parts) for kept, path in zip(parts, paths, strict=True))
    levels = zip(*(kept[:-1] for kept in parts), strict=False)
    shared = len(list(takewhile(lambda level: len(set(level)) == 1, levels))) if all_leave else 0
    return [PurePosixPath(*kept[shared:] or ["unnamed"]) for kept in parts]


def frame_names(paths: Sequence[PurePosixPath]) -> list[str]:
    """Without the suffix, as trainers look for them. Those that would then clash keep it, or get a number too."""
    stems = [str(path.with_suffix("")) for path in paths]
    counts = Counter(stems)
    taken = {stem for stem in stems if counts[stem] == 1}
    names = []
    for path, name in zip(paths, stems, strict=True):
        if counts[name] > 1:
            name, number = str(path), 1
            while name in taken:
                name = f"{path}-{(number := number + 1)}"
            taken.add(name)
        names.append(name)
    if clashes := [name for name, stem in zip(names, stems, strict=True) if name != stem]:
        warn(
            f"{len(clashes)} images would share their outputs' names, and so keep the suffix, as {clashes[0]} does. "
            "Trainers will not find them; rename those images in the model.",
            stacklevel=1,
        )
    return names


def find_images(folder: Path, names: Sequence[str]) -> list[Path]:
    """Each image's file, or where it should be. A downscaled copy may have another suffix."""
    inner = inner_paths(names)
    sharing, sharing_stem = Counter(inner), Counter(path.with_suffix("") for path in inner)
    by_stem: Callable[[Path], dict[str, list[Path]]] = cache(_images_by_stem)

    def find(name: str, path: PurePosixPath) -> Path:
        stated = folder / name.replace("\\", "/")
        choices = [folder / path] if sharing[path] == 1 else []
        if sharing_stem[path.with_suffix("")] == 1:
            others = by_stem(folder / path.parent).get(path.stem, [])
            choices += others if len(others) == 1 else []
        return next((choice for choice in (*choices, stated) if choice.is_file()), stated)

    return [find(name, path) for name, path in zip(names, inner, strict=True)]


def _images_by_stem(folder: Path) -> dict[str, list[Path]]:
    files: dict[str, list[Path]] = {}
    for path in list_files(folder, IMAGE_SUFFIXES) if folder.is_dir() else ():
        files.setdefault(path.stem, []).append(path)
    return files
