"""`Capture`, a list of frames that are not yet read, and `Entry`, the functions that read one frame."""

import os
import zlib
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import TypeVar

import numpy as np

from depthloom.captures.frame import Frame, FrameInfo
from depthloom.captures.inputs import MAP_JOBS, Job, Query
from depthloom.captures.prepare import prepare
from depthloom.errors import InputError
from depthloom.geometry.calibration import Calibration
from depthloom.geometry.maps import Size
from depthloom.geometry.poses import Trajectory
from depthloom.geometry.scan import Scan
from depthloom.geometry.sweep import period_of
from depthloom.io.depth import DepthMap

Item = TypeVar("Item")
METRES = "m"
UNKNOWN_STEPS = "the files' own steps"


@dataclass(frozen=True, eq=False, slots=True)
class Entry(FrameInfo):
    """How to read each part of one frame. Readers may be called in any order, and from any thread or forked child."""

    name: str  # a relative path without a suffix: with several cameras, CAMERA/FRAME
    measured: Callable[[], DepthMap | Scan] | None = None
    image: Callable[[Size | None], np.ndarray] | None = None  # takes the expected size, to decide on EXIF rotation
    calibration: Callable[[], Calibration] | None = None
    confidence: Callable[[], np.ndarray] | None = None
    truth: Callable[[], DepthMap] | None = None
    shrunk: Mapping[int, Callable[[], DepthMap]] = field(default_factory=dict)
    orientation: Callable[[], int] | None = None
    step: float | None = None  # metres per stored value, integer or float, if stated for this frame; --unit wins
    suffix: str = ".npy"  # the default file suffix for this frame's output
    path: Path | None = None  # the depth map's or scan's file, if it has one to itself
    files: tuple[Path, ...] = ()  # the files read for this frame alone; shared ones are the capture's `paths`
    sequence: str = ""  # identifies the frame's camera or drive, if the folder in `name` does not
    load: Callable[[], Frame] = Frame  # reads the whole frame; set by `open_recorded`, not by formats

    def camera_from_points(self) -> np.ndarray:
        return self.calibration().camera_from_points if self.calibration else np.eye(4)

    def generator(self, seed: int) -> np.random.Generator:
        """A generator seeded by the frame's name, so that adding or removing other frames does not change it."""
        number = int(self.name) if self.name.isdecimal() else zlib.crc32(os.fsencode(self.name))
        return np.random.default_rng([number, seed])


@dataclass(frozen=True)
class Capture:
    """Iterating loads the frames in time order. A "part" is a frame's "image", "calibration", "poses" and so on."""

    layout: str
    entries: Sequence[Entry]
    paths: Sequence[Path] = ()  # the folders that are listed, and the files that bear on every frame
    origins: Mapping[str, str] = field(default_factory=dict)  # where each part comes from, for the summary
    query: Query = field(default_factory=lambda: Query(Path()))
    used: Collection[str] = ()  # names of the options applied so far; giving any other option is an error
    optional: Collection[str] = ()  # parts found automatically; if one is unusable, that is only a warning
    losses: Sequence[str] = ()  # a message for each damaged section of the recording where frames were lost
    step: float | None = None  # metres per unit of integer depth (0.001 for mm), if the format or --unit gives it
    keeps_integers: bool = False  # whether TIFF outputs use the input's integer unit instead of metres
    scale: str | None = None  # describes non-metric depth values, such as "disparity"
    depth_range: tuple[float, float] | None = None  # the 1st and 99th percentiles of a reconstruction's depths
    is_sequence: bool = True  # whether frames are consecutive in time, unlike photographs or benchmark samples
    is_one_file: bool = False  # whether the input is a single depth map or scan, so that the output is one file too
    is_sampled_by_name: bool = False  # whether subsets are picked in alphabetical order instead of time order
    shrinks_images: bool = False  # whether `complete` shrinks even a user-named image to the depth's size
    may_have_lines: bool = True  # whether sparse depth may come from a spinning LiDAR
    close: Callable[[], None] = lambda: None  # closes this thread's open files; a later read opens them again
    # The remaining fields are set by `open_recorded`, not by formats.
    unit: str = METRES  # or, if depth cannot be converted to metres, a description of its values
    holds_maps: bool = False  # whether its first readable frame has a depth map, and not a scan
    summary: str = ""  # one line for the user on the frames, images, calibration, poses and unit found

    def __len__(self) -> int:
        return len(self.entries)

    def __iter__(self) -> Iterator[Frame]:
        try:
            for entry in self.entries:
                yield entry.load()
        finally:
            self.close()

    @property
    def root(self) -> Path:
        return self.query.source

    @property
    def is_reconstruction(self) -> bool:
        """Whether this is a structure-from-motion model, such as COLMAP's."""
        return self.depth_range is not None

    def files_read(self) -> list[Path]:
        return [*self.paths, *(file for entry in self.entries for file in entry.files)]

    def reading(self, *paths: Path, **origins: str) -> "Capture":
        return replace(self, paths=[*self.paths, *paths], origins={**self.origins, **origins})

    def using(self, *options: str) -> "Capture":
        return replace(self, used={*self.used, *options})

    def prepared(self, job: Job) -> "Capture":
        """A copy that runs `prepare` on each frame as it loads. This capture must not be prepared already."""
        if job in MAP_JOBS and self.is_reconstruction:
            raise InputError(f"{job} takes depth maps, and {self.root} is a COLMAP model; use `depthloom complete`.")
        return self.mapped(partial(prepare, job=job, options=self.query))

    def mapped(self, step: Callable[[Frame], Frame]) -> "Capture":
        return self.with_each(lambda entry: replace(entry, load=lambda: step(entry.load())))

    def with_each(self, change: Callable[[Entry], Entry]) -> "Capture":
        return replace(self, entries=[change(entry) for entry in self.entries])

    def with_motion(self) -> "Capture":
        """Fills in the LiDAR's sweep period and the camera's trajectory from the entries' stamps and poses."""
        stamps = [entry.nanoseconds for entry in self.entries if entry.nanoseconds is not None]
        if len(stamps) < len(self):
            return self
        with_period = cache(partial(replace, period=period_of(stamps)))  # cached, as most entries share a Sweep
        timed = self.with_each(lambda e: e if e.sweep.period else replace(e, sweep=with_period(e.sweep)))
        posed = [entry for entry in self.entries if entry.world_from_camera is not None]
        if not posed or any(entry.trajectory for entry in self.entries):
            return timed
        # These poses have no stamps, so each is assigned its image's stamp, or else its measurement's.
        moments = [entry.picture_nanoseconds or entry.nanoseconds or 0 for entry in posed]
        trajectory = Trajectory(moments, np.array([entry.world_from_camera for entry in posed]))
        return timed.with_each(lambda e: replace(e, trajectory=trajectory, pose_nanoseconds=e.picture_nanoseconds))

    def sequences(self) -> list[list[Entry]]:
        """The entries of each camera or drive, in order."""
        found = defaultdict(list)
        for entry in self.entries:
            found[entry.name.rpartition("/")[0], entry.sequence].append(entry)
        return list(found.values())

    def only(self, names: Collection[str]) -> "Capture":
        return replace(self, entries=[entry for entry in self.entries if entry.name in names])

    def every_kth(self, count: int) -> "Capture":
        """At most `count` evenly spaced frames, at the largest integer stride that yields that many."""
        chosen = self.in_lasting_order().entries[:: max(1, len(self) // count)][:count]
        return self.only({entry.name for entry in chosen})

    def random_subset(self, count: int, seed: int) -> "Capture":
        chosen = np.random.default_rng(seed).permutation(len(self))[:count]
        return replace(self, entries=[self.entries[index] for index in sorted(chosen)])

    def in_lasting_order(self) -> "Capture":
        """Sorts by name if `is_sampled_by_name`, so that a subset matches the one behind earlier saved scores."""
        if not self.is_sampled_by_name:
            return self
        return replace(self, entries=sorted(self.entries, key=lambda entry: entry.name + "."))


def joined(captures: Mapping[str, Capture]) -> Capture:
    """Merges captures in time order. With more than one, each frame is renamed KEY/FRAME by its capture's key."""
    first, *others = parts = list(captures.values())
    if not others:
        return first
    placed = [
        (entry.nanoseconds or 0, index, replace(entry, name=f"{name}/{entry.name}"))
        for name, capture in captures.items()
        for index, entry in enumerate(capture.entries)
    ]

    def origins(part: str) -> str:
        return ", ".join(dict.fromkeys(each.origins[part] for each in parts if part in each.origins))

    def close() -> None:
        for capture in parts:
            capture.close()

    return replace(
        first,
        entries=[entry for *_, entry in sorted(placed, key=lambda item: item[:2])],
        paths=[path for capture in parts for path in capture.paths],
        origins={part: origins(part) for capture in parts for part in capture.origins},
        close=close,
    )


def spread(items: Sequence[Item], count: int) -> list[Item]:
    """Pick `count` evenly spaced items, or all of them if there are fewer."""
    count = min(count, len(items))
    return [items[(2 * part + 1) * len(items) // (2 * count)] for part in range(count)]
