"""What a format finds in a capture, before any frame is read."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from depthloom.captures.course import Course
from depthloom.captures.sweep import Sweep
from depthloom.geometry.calibration import Calibration, Size
from depthloom.geometry.scan import Scan
from depthloom.io.depth import DepthMap

ImageReader = Callable[[Size | None], np.ndarray]  # given a size that shows which way up the image belongs


@dataclass(frozen=True, eq=False)
class Entry:
    """How to read each part of one frame. Readers may be called in any order, and from any thread or forked child."""

    name: str  # a relative path without a suffix: with several cameras, CAMERA/FRAME
    measured: Callable[[], DepthMap | Scan] | None
    image: ImageReader | None = None
    calibration: Callable[[], Calibration] | None = None
    confidence: Callable[[], np.ndarray] | None = None
    truth: Callable[[], DepthMap] | None = None
    shrunk: Mapping[int, Callable[[], DepthMap]] = field(default_factory=dict)
    nanoseconds: int | None = None
    world_from_camera: np.ndarray | None = None
    suffix: str = ".npy"  # the depth format that suits its output
    path: Path | None = None  # of the measurements, if they have a file of their own
    frame_id: str = ""
    camera_from_frame: np.ndarray | None = None
    orientation: Callable[[], int] | None = None  # see `Frame`
    picture_nanoseconds: int | None = None  # the image's own stamp
    pose_nanoseconds: int | None = None  # the moment of `world_from_camera`, if that is not the frame's
    course: Course | None = None  # the camera's
    sweep: Sweep = field(default_factory=Sweep)


@dataclass(frozen=True)
class Listing:
    layout: str
    entries: Sequence[Entry]  # in time order
    paths: Sequence[Path]  # the files and folders that are read, and so must not be written
    # Where the "image", "calibration", "poses" and "confidence" come from, in a few words each.
    origins: Mapping[str, str] = field(default_factory=dict)
    unit: float | None = None  # the metres in a step of integer depth, where the format says
    scale: str | None = None  # what depth is in, if that is no length: "disparity"
    depth_range: tuple[float, float] | None = None  # of a reconstruction's points, less the extremes
    unused: Collection[str] = ()  # options that the format takes, and had no use for here
    shrinks_images: bool = False  # whether a larger image shows the depth's view, so that `complete` may shrink it
    may_have_lines: bool = True  # whether sparse depth may come from a spinning LiDAR
    calibration_is_spare: bool = False  # whether it was only found lying there, so that depth maps can do without it
    image_is_spare: bool = False  # likewise
    keeps_integers: bool = False  # whether, without --unit, a TIFF gets the integers and not metres by `unit`
    close: Callable[[], None] = lambda: None  # lets go of what this thread has open; a later read opens it again


def joined(listings: Mapping[str, Listing]) -> Listing:
    """Several cameras or drives as one. Each one's frames are named under it, unless it is alone."""
    first = next(iter(listings.values()))
    if len(listings) == 1:
        return first
    placed = [
        (entry.nanoseconds or 0, index, replace(entry, name=f"{name}/{entry.name}"))
        for name, listing in listings.items()
        for index, entry in enumerate(listing.entries)
    ]

    def origins(part: str) -> str:
        return ", ".join(dict.fromkeys(each.origins[part] for each in listings.values() if part in each.origins))

    def close() -> None:
        for listing in listings.values():
            listing.close()

    return replace(
        first,
        entries=[entry for *_, entry in sorted(placed, key=lambda item: item[:2])],
        paths=[path for listing in listings.values() for path in listing.paths],
        origins={part: origins(part) for listing in listings.values() for part in listing.origins},
        close=close,
    )
