"""Opening a capture, for the commands and for Python."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Literal, NamedTuple

from depthloom.captures.arguments import check_arguments
from depthloom.captures.assembly import Assembly
from depthloom.captures.capture import METRES, UNKNOWN_STEPS, Capture, Source
from depthloom.captures.choosing import list_cameras, part_of
from depthloom.captures.deskewing import announce
from depthloom.captures.inputs import Inputs, Job, Split
from depthloom.captures.listing import Entry, Listing
from depthloom.captures.summary import summarise, unit_name
from depthloom.captures.units import Units
from depthloom.errors import InputError, check_size
from depthloom.geometry.scan import Scan
from depthloom.io.depth import DepthMap
from depthloom.io.units import parse_unit

Location = str | PathLike[str]
_PEEKS = 3  # frames that are tried, since the first may be a bad one


class _Stored(NamedTuple):
    """What a typical frame's files hold."""

    is_map: bool = False
    leads_with_integers: bool = False
    has_integers: bool = False
    scan: tuple[Entry, Scan] | None = None


def open_capture(
    path: Location,
    *,
    unit: str | float | None = None,
    image: Location | Sequence[Location] | None = None,
    calib: Location | None = None,
    camera: str | int | Sequence[str | int] | None = None,
    rectified: bool | None = None,
    fov: float | None = None,
    poses: Location | None = None,
    size: tuple[int, int] | None = None,
    key: str | None = None,
    exif: Literal["auto", "apply", "ignore"] = "auto",
    drop_hidden: bool = False,
    deskew: bool | None = None,
    confidence: Location | None = None,
    min_confidence: float | None = None,
    depth_topic: str | Sequence[str] | None = None,
    image_topic: str | Sequence[str] | None = None,
    info_topic: str | Sequence[str] | None = None,
    tolerance: float | None = None,
    split: Split | None = None,
) -> Capture:
    """Open a file, folder, bag, phone capture, drive or COLMAP model. Iterating gives its frames, in time order.

    Each option is the command line's of that name, and `size` is (height, width). One that does not apply is an error.
    """

    check_arguments(locals())

    def several(value: Any, kind: Any) -> Any:
        return None if value is None else list(map(kind, value if isinstance(value, list | tuple) else [value]))

    if size is not None:
        check_size(*size, "size")
    inputs = Inputs(
        Path(path),
        image=several(image, Path),
        calib=None if calib is None else Path(calib),
        camera=several(camera, str),
        rectified=None if rectified is None else bool(rectified),
        fov=None if fov is None else float(fov),
        poses=None if poses is None else Path(poses),
        unit=None if unit is None else parse_unit(str(unit)),
        size=None if size is None else (int(size[0]), int(size[1])),
        key=key,
        exif=exif,
        drop_hidden=drop_hidden,
        deskew=None if deskew is None else bool(deskew),
        confidence=None if confidence is None else Path(confidence),
        min_confidence=min_confidence,
        depth_topic=several(depth_topic, str),
        image_topic=several(image_topic, str),
        info_topic=several(info_topic, str),
        tolerance=tolerance,
        split=split,
    )
    return open_inputs(inputs, "read")


def open_inputs(inputs: Inputs, job: Job) -> Capture:
    if inputs.calib is not None and inputs.fov is not None:
        raise InputError("--fov stands in for a calibration; give it or --calib, not both.")
    if not inputs.source.exists():
        raise InputError(f"{inputs.source} does not exist; check the path.")
    root, options = part_of(inputs.source, job, inputs.given())
    listing = list_cameras(root, job, options)
    if not listing.entries:
        raise InputError(f"{root} ({listing.layout}) has no whole frame; check that all of it was copied.")
    if job != "score":
        listing = replace(listing, entries=[_without_truth(entry) for entry in listing.entries])
    stored = _peek(listing)
    if inputs.drop_hidden and stored.is_map and not _is_unregistered(listing.entries[0]):
        raise InputError(f"--drop-hidden does not apply to {root}: it is for scans, and this is a map. Leave it out.")
    if inputs.deskew is not None and stored.is_map:
        flag = "--deskew" if inputs.deskew else "--no-deskew"
        raise InputError(f"{flag} does not apply to {root}: it is for scans, and this is a map. Leave it out.")
    deskewing = announce(*stored.scan, inputs.deskew) if stored.scan else ""

    step = inputs.unit or listing.unit
    is_unknown = step is None and stored.leads_with_integers
    if job == "score":  # beside integer files, floats are metres; with none, a unit can only be meant for the floats
        units = Units(step, None if is_unknown else 1.0 if stored.has_integers else inputs.unit or 1.0, compared=True)
    else:
        units = Units(step, inputs.unit or 1.0)
    assembly = Assembly(
        listing, job, units, inputs.size, inputs.fov, inputs.drop_hidden, inputs.min_confidence, inputs.deskew
    )
    sources = [
        Source(
            each.name, partial(assembly.frame, each), each.suffix, each.nanoseconds, each.path, each.world_from_camera
        )
        for each in listing.entries
    ]
    unit = listing.scale or (UNKNOWN_STEPS if is_unknown else METRES)
    stored_unit = listing.scale or unit_name(step if stored.leads_with_integers else units.floats)
    summary = summarise(listing, inputs.fov, stored_unit, "" if listing.scale else deskewing)  # a model has no sweeps
    return Capture(
        root,
        listing.layout,
        unit,
        sources,
        summary,
        listing.paths,
        listing.close,
        listing.depth_range,
        step,
        listing.keeps_integers and inputs.unit is None,
    )


def _without_truth(entry: Entry) -> Entry:
    """Where a data set has only its truth, that is the depth."""
    return replace(entry, measured=entry.measured or entry.truth, truth=None, shrunk={})


def _peek(listing: Listing) -> _Stored:
    for entry in listing.entries[:_PEEKS]:
        try:
            parts = [read() for read in (entry.measured, entry.truth, *entry.shrunk.values()) if read]
        except (InputError, PermissionError):
            if len(listing.entries) == 1:
                raise
            continue
        finally:
            listing.close()
        integers = [isinstance(part, DepthMap) and part.is_integer for part in parts]
        if isinstance(parts[0], Scan):
            return _Stored(False, False, any(integers), (entry, parts[0].returns()))
        return _Stored(True, integers[0], any(integers))
    return _Stored()


def _is_unregistered(entry: Entry) -> bool:
    return entry.calibration is not None and entry.calibration().depth_camera is not None
