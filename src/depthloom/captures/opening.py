"""Opening a capture: finding its format, applying the options, and reading each frame as recorded."""

import pkgutil
from dataclasses import fields, replace
from functools import partial
from importlib import import_module
from os import PathLike
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from depthloom.captures import additions, formats
from depthloom.captures.arguments import to_inputs
from depthloom.captures.capture import METRES, UNKNOWN_STEPS, Capture, Entry, joined
from depthloom.captures.deskewing import describe_deskewing
from depthloom.captures.formats import kitti_completion, subfolders
from depthloom.captures.frame import Frame, FrameInfo, in_metres, with_measurement
from depthloom.captures.inputs import MAP_JOBS, Inputs, Job, Query, flag
from depthloom.errors import InputError
from depthloom.geometry.calibration import implied_size
from depthloom.geometry.maps import size_of
from depthloom.geometry.scan import Scan
from depthloom.io.depth import DepthMap
from depthloom.io.units import PRESETS, UnknownUnitError

_SAMPLED_FRAMES = 3  # frames tried on opening to learn what the files hold, as the first may be damaged


def open_capture(path: str | PathLike[str], **options: Any) -> Capture:
    """Open a file, folder, bag, phone capture, drive or COLMAP model. Iterating gives its frames, in time order.

    The options are the command line's, as keywords, and `size` is (height, width). One that does not apply is an error.
    """
    return open_inputs(to_inputs(path, options), "read")


def open_inputs(inputs: Inputs, job: Job) -> Capture:
    return open_recorded(inputs, needs_truth=job == "score", needs_maps=job in MAP_JOBS).prepared(job)


def open_recorded(inputs: Inputs, *, needs_truth: bool = False, needs_maps: bool = False) -> Capture:
    """A capture whose frames load as recorded: in metres, but not yet projected, registered or resized."""
    if inputs.calib is not None and inputs.fov is not None:
        raise InputError("--fov stands in for a calibration; give it or --calib, not both.")
    if not inputs.source.exists():
        raise InputError(f"{inputs.source} does not exist; check the path.")
    query = _in_split(Query(inputs.source, **inputs.given(), needs_truth=needs_truth, needs_maps=needs_maps))
    capture = replace(_list_cameras(query), query=query)
    if not capture.entries:
        raise InputError(f"{capture.root} ({capture.layout}) has no whole frame; check that all of it was copied.")
    if not needs_truth and any(entry.truth or entry.shrunk for entry in capture.entries):
        # Outside scoring, drop the ground truth, but use it as the input depth if a frame has no other.
        capture = capture.with_each(lambda e: replace(e, measured=e.measured or e.truth, truth=None, shrunk={}))

    entry, parts = _sample(capture)
    first, step = parts[0], query.unit or entry.step or capture.step
    capture = replace(
        capture,
        step=query.unit or capture.step,
        keeps_integers=capture.keeps_integers and query.unit is None,
        unit=capture.scale or (UNKNOWN_STEPS if step is None and _is_integer(first) else METRES),
        holds_maps=isinstance(first, DepthMap),
    )
    _refuse_unused_options(capture)
    # When scoring a mix of integer and float files, --unit is for the integers alone. Otherwise it scales floats too.
    float_step = 1.0 if needs_truth and any(map(_is_integer, parts)) else query.unit or 1.0
    sweeps = ""
    if isinstance(first, Scan) and not capture.is_reconstruction:
        if entry.calibration and query.calib and query.calib.is_file():
            entry.calibration()  # report an unusable calibration now, rather than once for every scan
        sweeps = describe_deskewing(first.returns(), entry, bool(entry.image), query.deskew)
    is_stepped = _is_integer(first) or entry.step
    capture = replace(capture, summary=_summary(capture, sweeps, step if is_stepped else float_step))
    read = partial(_read_frame, capture, float_step, _is_integer(first))
    return capture.with_each(lambda each: replace(each, load=partial(read, each)))


def has_splits(root: Path) -> bool:
    """Whether the data set comes divided into frames to train on and frames to validate on."""
    if not root.is_dir() or subfolders.recognises(root, Query(root, needs_truth=True)):
        return False
    return kitti_completion.is_here(root) or ((root / "train").is_dir() and (root / "val").is_dir())


def _in_split(query: Query) -> Query:
    """Points the query at the subfolder that --split names. For scoring, the default is val/, or else test/."""
    root, split = query.source, query.split
    parts = [root / name for name in ([split] if split else ["val", "test"]) if (root / name).is_dir()]
    if not split and not (parts and query.needs_truth):
        return query
    is_plain = subfolders.recognises(root, query)
    if (is_plain and not split) or (not is_plain and kitti_completion.is_here(root)):
        return query  # the generic layout is split only on request, and KITTI's format reads --split itself
    if not parts:
        raise InputError(f"{root} has no folder named {split}; give the folder of the frames, without a split.")
    return replace(query, source=parts[0], split=None)


def _list_cameras(query: Query) -> Capture:
    module, cameras, images = _format_of(query), query.camera or [], query.image or []
    count = max(len(cameras), len(images))
    if count < 2 or getattr(module, "LISTS_ALL_CAMERAS", False):
        return _list_with(module, query)
    if any(0 < len(each) < count for each in (cameras, images)) or (query.calib and not cameras):
        raise InputError("with several cameras, give --camera for each --image, in the same order.")
    names = cameras or [image.resolve().stem for image in images]
    if len(set(names)) < count or any(Path(name).name != name or name in ("", "..") for name in names):
        raise InputError(f"{', '.join(names)} cannot name a folder for each camera; give each a plain name of its own.")
    queries = (replace(query, camera=cameras[n : n + 1] or None, image=images[n : n + 1] or None) for n in range(count))
    first, *others = (_list_with(module, each) for each in queries)
    return joined(dict(zip(names, [first, *(_with_own_poses(each, first) for each in others)], strict=True)))


def _list_with(module: ModuleType, query: Query) -> Capture:
    capture = replace(module.list_capture(query.source, query), query=query)
    return additions.with_given(capture).with_motion()


def _with_own_poses(capture: Capture, first: Capture) -> Capture:
    """If `capture` has the same poses as `first`, they are the first camera's: converts them to this camera's."""
    firsts = {entry.name: entry for entry in first.entries if entry.world_from_camera is not None}
    shared = [(entry, firsts[entry.name]) for entry in capture.entries if entry.name in firsts]
    poses = ([np.asarray(each.world_from_camera) for each in pair] for pair in shared)
    if not shared or not all(np.array_equal(own, firsts_pose) for own, firsts_pose in poses):
        return capture  # the format gave each camera its own poses

    def with_firsts_motion(entry: Entry) -> Entry:
        moment = firsts[entry.name].pose_nanoseconds if entry.name in firsts else None
        return replace(entry, pose_nanoseconds=moment, trajectory=shared[0][1].trajectory)

    capture = capture.with_each(with_firsts_motion)
    return additions.with_mounted_poses(capture, lambda e: firsts.get(e.name, shared[0][1]).camera_from_points())


def _format_of(query: Query) -> ModuleType:
    names = (each.name for each in pkgutil.iter_modules(formats.__path__) if not each.name.startswith("_"))
    modules = [import_module(f"{formats.__name__}.{name}") for name in names]
    for module in sorted(modules, key=lambda each: each.PRIORITY):
        if module.recognises(query.source, query):
            return module
    raise InputError(
        f"{query.source} has no frames in a known layout. Give the folder that the depth maps or scans are directly "
        "in, or put them in depth/, with image/ and any truth/ beside it, under matching names."
    )


def _sample(capture: Capture) -> tuple[Entry, list[Any]]:
    """Returns the first readable entry and a list of its depth data, or the first entry and [None] if none reads."""
    for entry in capture.entries[:_SAMPLED_FRAMES]:
        try:
            return entry, [read() for read in (entry.measured, entry.truth, *entry.shrunk.values()) if read]
        except (InputError, PermissionError):
            if len(capture) == 1:
                raise
        finally:
            capture.close()
    return capture.entries[0], [None]


def _is_integer(stored: object) -> bool:
    return isinstance(stored, DepthMap) and stored.is_integer


def _refuse_unused_options(capture: Capture) -> None:
    entries, given = capture.entries, capture.query.given()
    used = {"unit", "size", "fov", *capture.used}
    if not any(entry.image or entry.suffix in (".tif", ".tiff") for entry in entries):
        used -= {"exif"}
    if any(entry.confidence for entry in entries):
        used |= {"min_confidence"}
    if not capture.holds_maps:
        used |= {"drop_hidden", "deskew"}
    elif "drop_hidden" in given and entries[0].calibration and entries[0].calibration().depth_camera:
        used |= {"drop_hidden"}  # registering a map drops hidden points anyway
    for option in fields(Inputs):
        if option.name in given.keys() - used:
            name = "--no-deskew" if option.name == "deskew" and not given["deskew"] else flag(option.name)
            reason = f"it needs {needs}" if (needs := option.metadata.get("needs")) else "this format has its own"
            raise InputError(f"{name} does not apply to {capture.root} ({capture.layout}): {reason}. Leave it out.")


def _summary(capture: Capture, sweeps: str, step: float | None) -> str:
    def part(name: str, attribute: str) -> str:
        count = sum(getattr(entry, attribute) is not None for entry in capture.entries)
        share = "" if count == len(capture) else f" ({count} of the frames)"
        return f"{name}: {capture.origins.get(name, 'its own')}{share}" if count else f"no {name}"

    fov, names = capture.query.fov, {each: name for name, each in {"m": 1.0, **PRESETS}.items()}
    unit = "unknown, so the integers stay as they are" if step is None else names.get(step, f"{step:g} m")
    parts = [
        f"found {len(capture)} frame{'s' * (len(capture) != 1)} ({capture.layout})",
        part("image", "image"),
        part("calibration", "calibration") if fov is None else f"calibration: a {fov:g}° field of view",
        part("poses", "world_from_camera"),
        part("confidence", "confidence") if any(entry.confidence for entry in capture.entries) else "",
        sweeps,
        f"unit: {capture.scale or unit}",
    ]
    return "; ".join(filter(None, parts))


def _read_frame(capture: Capture, float_step: float, expects_integers: bool, entry: Entry) -> Frame:
    own_step = None if capture.query.unit else entry.step
    step, float_step = own_step or capture.step, own_step or float_step

    def checked(stored: Any) -> Any:
        """To score without a known unit, files must be all integers or all floats, or they could not be compared."""
        if not capture.query.needs_truth or capture.step is not None or _is_integer(stored) == expects_integers:
            return stored
        label = entry.path or entry.name
        if expects_integers:
            raise InputError(f"{label} is in metres, and other files are integers of an unknown unit; give --unit.")
        raise UnknownUnitError(stored.values, f"comparing {label} with files in metres")

    def depth_from(read: Any) -> np.ndarray:
        return in_metres(checked(read()), step, float_step)

    frame = Frame(
        **{each.name: getattr(entry, each.name) for each in fields(FrameInfo)},
        name=entry.name,
        truth=depth_from(entry.truth) if entry.truth else None,
        shrunk={factor: depth_from(read) for factor, read in entry.shrunk.items()},
        orientation=entry.orientation() if entry.orientation else 1,
        scale=capture.scale,
        optional={part: capture.origins[part] for part in capture.optional},
        shrinks_image=capture.shrinks_images or "image" in capture.optional,
        may_have_lines=capture.may_have_lines,
    )
    try:
        frame = replace(frame, calibration=entry.calibration() if entry.calibration else None)
    except InputError as error:
        if not frame.can_do_without(error):
            raise
        frame = replace(frame, calibration_error=error)
    if entry.measured:
        frame = with_measurement(frame, checked(entry.measured()), step, float_step)
    if entry.confidence and frame.scan is not None:
        raise InputError("a confidence map lies on a depth map's pixels, and this is a point cloud; leave it out.")
    if entry.confidence and capture.query.min_confidence != 0:
        frame = replace(frame, confidence=entry.confidence())
    return replace(frame, image=entry.image(_upright_size(frame))) if entry.image else frame


def _upright_size(frame: Frame) -> tuple[int, int] | None:
    """A size with the image's expected aspect ratio, which decides whether the EXIF rotation is applied."""
    camera = frame.calibration
    if frame.truth is None and (frame.depth is None or (camera and camera.depth_camera)):
        return implied_size(camera) if camera else None
    return size_of(frame.best_depth)
