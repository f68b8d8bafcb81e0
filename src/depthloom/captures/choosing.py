"""Finding a path's format, and listing it with the options that apply."""

import inspect
from collections.abc import Iterator
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from depthloom.captures import additions
from depthloom.captures.formats import FORMATS, kitti_completion, subfolders
from depthloom.captures.inputs import TOLERANCE, Job, flag
from depthloom.captures.listing import Listing, joined
from depthloom.captures.mounting import placed_by_the_first
from depthloom.captures.trajectory import with_motion
from depthloom.errors import InputError

# `assembly` applies these, whatever the format.
_ALWAYS = {"unit", "size", "fov", "drop_hidden", "deskew", "min_confidence"}
# Each can be added to any format, and brings the options that go with it.
_ADDED = {"image": ("exif",), "calib": ("camera", "rectified"), "poses": ("tolerance",), "confidence": ()}


def has_splits(root: Path) -> bool:
    """Whether the data set comes divided into frames to train on and frames to validate on."""
    if not root.is_dir() or subfolders.recognises(root, "score"):
        return False
    return kitti_completion.recognises(root, "score") or ((root / "train").is_dir() and (root / "val").is_dir())


def part_of(root: Path, job: Job, options: dict[str, Any]) -> tuple[Path, dict[str, Any]]:
    """The folder of a divided data set that is meant, and the options that are left."""
    split = options.get("split")
    parts = [root / name for name in ([split] if split else ["val", "test"]) if (root / name).is_dir()]
    if not split and not (parts and job == "score"):
        return root, options
    is_plain = subfolders.recognises(root, job)
    if (is_plain and not split) or (not is_plain and kitti_completion.recognises(root, job)):
        return root, options
    if not parts:
        raise InputError(f"{root} has no folder named {split}; give the folder of the frames, without a split.")
    return parts[0], {name: value for name, value in options.items() if name != "split"}


def list_cameras(path: Path, job: Job, options: dict[str, Any]) -> Listing:
    """With several of --camera or --image, each camera's frames are named under it."""
    module = _format_of(path, job)
    if "image_topic" in inspect.signature(module.list_capture).parameters:  # a bag lists all its cameras in one pass
        return _list_camera(module, path, job, options)
    listings = {name: _list_camera(module, path, job, each) for name, each in _each_camera(options)}
    return joined(placed_by_the_first(listings))


def _format_of(path: Path, job: Job) -> ModuleType:
    for name in FORMATS:
        if (module := import_module(f"depthloom.captures.formats.{name}")).recognises(path, job):
            return module
    raise InputError(
        f"{path} has no frames in a known layout. Give the folder that the depth maps or scans are directly in, or put "
        "them in depth/, with image/ and any truth/ beside it, under matching names."
    )


def _each_camera(options: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    cameras, images = options.get("camera", []), options.get("image", [])
    count = max(len(cameras), len(images), 1)
    if count > 1 and (len(cameras) not in (count, *[0] * ("calib" not in options)) or len(images) not in (count, 0)):
        raise InputError("with several cameras, give --camera for each --image, in the same order.")
    names = cameras or [image.resolve().stem for image in images] or [""]
    if count > 1 and (len(set(names)) < count or any(Path(name).name != name or name in "..." for name in names)):
        raise InputError(f"{', '.join(names)} cannot name a folder for each camera; give each a plain name of its own.")
    for index, name in enumerate(names):
        yield name, options | {key: options[key][index] for key in ("camera", "image") if key in options}


def _list_camera(module: ModuleType, path: Path, job: Job, options: dict[str, Any]) -> Listing:
    taken = inspect.signature(module.list_capture).parameters.keys()
    context = {"job": job, "calibrated": "calib" in options or "fov" in options}
    listing = module.list_capture(path, **{name: value for name, value in (options | context).items() if name in taken})
    if "tolerance" not in taken:  # until something pairs by stamp
        listing = replace(listing, unused={*listing.unused, "tolerance"})
    added, tolerance = options.keys() & _ADDED.keys() - taken, options.get("tolerance", TOLERANCE)
    if "poses" in added:  # first, as poses in order count the frames that an image's stamp may leave out
        listing = additions.with_poses(listing, options["poses"], tolerance)
    if "image" in added:
        exif = options.get("exif", "auto")
        listing = additions.with_images(listing, options["image"], exif, tolerance, strict=job == "score")
    if "calib" in added:
        listing = additions.with_calibration(listing, options["calib"], options.get("camera"), options.get("rectified"))
    elif "fov" in options and "fov" not in taken:
        listing = replace(listing, entries=[replace(entry, calibration=None) for entry in listing.entries])
    if "confidence" in added:
        listing = additions.with_confidence(listing, options["confidence"], tolerance, options.get("exif", "auto"))

    used = _ALWAYS | added | ({*taken, "tolerance"} - {*listing.unused})
    used |= {option for name in added for option in _ADDED[name]}
    if not any(entry.image or entry.suffix in (".tif", ".tiff") for entry in listing.entries):
        used -= {"exif"}
    if not any(entry.confidence for entry in listing.entries):
        used -= {"min_confidence"}
    if unused := sorted(options.keys() - used):
        raise InputError(f"{flag(unused[0])} does not apply to {path} ({listing.layout}); {_hint(unused[0])}")
    return replace(listing, entries=with_motion(listing.entries))


def _hint(option: str) -> str:
    needs = {
        "camera": "it chooses within a calibration",
        "rectified": "it chooses within a calibration",
        "exif": "it is for image files",
        "min_confidence": "it needs --confidence",
        "tolerance": "nothing here pairs by its stamp",
        "info_topic": "it is for bags, where --calib and --fov replace it",
        "key": "it is for files of several arrays",
    }
    return (
        f"{needs.get(option, 'it is for bags' if 'topic' in option else 'this format says it itself')}. Leave it out."
    )
