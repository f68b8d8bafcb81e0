"""A COLMAP model: each registered photograph, with the points that it saw."""

import os
import re
from collections import Counter
from functools import cache, partial
from pathlib import Path, PurePosixPath
from warnings import warn

import numpy as np

from depthloom.captures.formats import Capture, Entry, Query, has_frames
from depthloom.captures.names import counting_order, is_output, list_files, list_folders, only
from depthloom.errors import InputError
from depthloom.geometry.maps import Size, same_shape
from depthloom.geometry.poses import apply
from depthloom.geometry.projection import land
from depthloom.geometry.scan import Scan
from depthloom.io.colmap import PosedImage, SparseModel, holds_model, read_model
from depthloom.io.image import IMAGE_SUFFIXES, Exif, read_image, read_orientation

PRIORITY = 100
# Subfolders to search for a model, in order: the folder itself, COLMAP's, nerfstudio's, the undistorter's.
_MODEL_FOLDERS = ("", "sparse", "colmap/sparse", "colmap", "dense/sparse", "dense/0/sparse")
# A point is dropped if its reprojection error exceeds both _MAX_ERROR pixels and _MAX_MEDIANS times the median error.
_MAX_ERROR, _MAX_MEDIANS = 2.0, 4
_ENOUGH_POINTS = 100


def recognises(path: Path, query: Query) -> bool:
    is_plain = (path / "image").is_dir() and any((path / name).is_dir() for name in ("depth", "truth"))
    # If depth/ has frames, they are read instead of the model, unless depthloom wrote that folder.
    is_plain |= (path / "depth").is_dir() and has_frames(path / "depth") and not is_output(path / "depth")
    return not is_plain and bool(_models(path))


def list_capture(path: Path, query: Query) -> Capture:
    if query.is_calibrated or query.poses or query.unit:
        raise InputError(
            "a COLMAP model has its own cameras, poses and scale; leave out --calib, --fov, --poses and --unit. For "
            "metres, scale the model with `colmap model_aligner`."
        )
    folder, *others = _models(path)
    if others:
        raise InputError(
            f"{path} holds several COLMAP models, each with a scale of its own: "
            f"{', '.join(map(str, [folder, *others]))}. Give the folder of one."
        )
    model = read_model(folder)
    views = sorted(model.views, key=lambda view: (counting_order(view.name), view.name))
    if not any(len(view.seen) for view in views):
        raise InputError(f"no image of {folder} saw a point; run `colmap point_triangulator`, or give another model.")
    is_accurate, relative = _accurate_points(model), _relative_paths([view.name for view in views])
    images = None if query.drops_images else query.image_path or _image_folder(folder)
    files = _image_files(images, views, relative) if images else [None] * len(views)
    entries = [
        Entry(
            name,
            partial(_points, model, is_accurate, view),
            partial(_image, file, view.camera.size, query.exif) if file else None,
            view.camera.calibration,
            orientation=partial(_orientation, file, view.camera.size) if file and query.exif == "auto" else None,
            world_from_camera=np.linalg.inv(view.camera_from_world),
            files=(file,) if file else (),
        )
        for name, view, file in zip(_frame_names(relative), views, files, strict=True)
    ]
    folders = filter(None, [folder, images, *sorted({file.parent for file in files if file})])
    return Capture(
        "COLMAP",
        entries,
        [*folders, *list_files(folder, (".bin", ".txt"))],
        {"image": str(images), "calibration": str(folder), "poses": str(folder)},
        query,
        used={"image", "exif"},
        scale="the model's own units",
        depth_range=_depth_range(model, is_accurate),
        is_sequence=False,
        may_have_lines=False,
    )


def _models(path: Path) -> list[Path]:
    for place in (path / name for name in _MODEL_FOLDERS):
        numbered = [folder for folder in list_folders(place) if folder.name.isdecimal()]
        if models := [folder for folder in (place, *numbered) if holds_model(folder)]:
            return sorted(models, key=lambda folder: counting_order(str(folder)))
    return []


def _image_folder(model: Path) -> Path:
    """The nearest `images` folder. The search never climbs past dense/, since the images above it are distorted."""
    folder = Path(os.path.abspath(model))  # noqa: PTH100 (links must not be followed)
    for level in (folder, *folder.parents[:3]):
        if found := only([each for each in list_folders(level) if each.name.lower() == "images"]):
            return found
        if level != folder and not re.match(r"sparse|colmap|\d+$", level.name.lower()):
            break
    raise InputError(f"no folder named images lies beside the COLMAP model {model}; give --image FOLDER, or none.")


def _relative_paths(names: list[str]) -> list[PurePosixPath]:
    """Image names as relative paths, without root, drive or `..`. If all had such a prefix, drops shared folders."""
    paths = [PurePosixPath(name.replace("\\", "/")) for name in names]
    parts = [[part for part in path.parts if not re.fullmatch(r"[/.]+|[A-Za-z]:", part)] for path in paths]
    all_prefixed = all(len(kept) < len(path.parts) for kept, path in zip(parts, paths, strict=True))
    shared = len(os.path.commonprefix([kept[:-1] for kept in parts])) if all_prefixed else 0  # noqa: RUF071 (of lists)
    return [PurePosixPath(*kept[shared:] or ["unnamed"]) for kept in parts]


def _frame_names(paths: list[PurePosixPath]) -> list[str]:
    """Drops each suffix, as splatting trainers look for depth by stem. Names that would then clash keep theirs."""
    stems = Counter(names := [str(path.with_suffix("")) for path in paths])
    taken = {stem for stem, count in stems.items() if count == 1}
    clashes = [index for index, name in enumerate(names) if name not in taken]
    for index in clashes:
        names[index], number = str(paths[index]), 1
        while names[index] in taken:
            names[index] = f"{paths[index]}-{(number := number + 1)}"
        taken.add(names[index])
    if clashes:
        warn(
            f"{len(clashes)} images would share their outputs' names, and so keep the suffix, as {names[clashes[0]]} "
            "does. Trainers will not find them; rename those images in the model.",
            stacklevel=1,
        )
    return names


def _image_files(folder: Path, views: list[PosedImage], relative: list[PurePosixPath]) -> list[Path]:
    """Each photograph's path, even if the file is missing. A downscaled copy with another suffix also matches."""
    if not folder.is_dir():
        raise InputError(f"--image {folder} is not a folder; give the one that holds the model's photographs.")
    paths, stems = Counter(relative), Counter(path.with_suffix("") for path in relative)

    @cache
    def by_stem(parent: Path) -> dict[str, Path]:
        files = list_files(parent, IMAGE_SUFFIXES)
        counts = Counter(file.stem for file in files)
        return {file.stem: file for file in files if counts[file.stem] == 1}

    def find(view: PosedImage, path: PurePosixPath) -> Path:
        if paths[path] == 1 and (folder / path).is_file():
            return folder / path
        copy = by_stem(folder / path.parent).get(path.stem) if stems[path.with_suffix("")] == 1 else None
        return copy or folder / view.name.replace("\\", "/")

    files = list(map(find, views, relative))
    if not any(map(Path.is_file, files)):
        raise InputError(f"{folder} has none of the model's images, such as {views[0].name}; give --image FOLDER.")
    return files


def _image(path: Path, size: Size, exif: Exif, _: object) -> np.ndarray:
    """COLMAP ignores the EXIF rotation, so it is applied only if the stored pixels do not fit the camera's size."""
    image = read_image(path, exif="ignore" if exif == "auto" else exif)
    if exif == "auto" and not same_shape(size, image.shape[:2]):
        image = read_image(path, exif="apply")
    if not same_shape(size, image.shape[:2]):
        raise InputError(
            f"{path} is {image.shape[1]}×{image.shape[0]}, and its camera {size[1]}×{size[0]}: it was turned, cropped "
            "or undistorted since. Give --image the photographs that this model describes, at any scale."
        )
    return image


def _orientation(path: Path, size: Size) -> int:
    """The EXIF orientation that `_image` leaves unapplied."""
    orientation, stored_size = read_orientation(path)
    return orientation if same_shape(size, stored_size) else 1


def _accurate_points(model: SparseModel) -> np.ndarray:
    known = model.errors[model.errors >= 0]
    limit = max(_MAX_ERROR, _MAX_MEDIANS * np.median(known) if known.size else 0)
    return (model.errors <= limit) & (abs(model.positions) < 1e30).all(axis=1)


def _good_points(model: SparseModel, is_accurate: np.ndarray, view: PosedImage) -> np.ndarray:
    """The view's accurate points in camera coordinates. Points seen in only two images are used if others are few."""
    seen = view.seen[is_accurate[view.seen]]
    confirmed = seen[model.track_lengths[seen] > 2]
    seen = confirmed if len(confirmed) >= min(_ENOUGH_POINTS, len(seen) / 2) else seen
    points = apply(view.camera_from_world, model.positions[seen])
    return points[points[:, 2] > 0]


def _points(model: SparseModel, is_accurate: np.ndarray, view: PosedImage) -> Scan:
    points = _good_points(model, is_accurate, view)
    if not len(land(points, view.camera.calibration())[0]):
        raise InputError(
            f"{view.name} saw {len(view.seen)} of the model's points, and no accurate one lies in its view; match it "
            "with more images, or remove it with `colmap image_deleter`."
        )
    return Scan(points)


def _depth_range(model: SparseModel, is_accurate: np.ndarray) -> tuple[float, float]:
    depths = np.concatenate([_good_points(model, is_accurate, view)[:, 2].astype(np.float32) for view in model.views])
    near, far = np.percentile(depths, (1, 99)) if depths.size else (1, 1)
    return float(near), float(far)
