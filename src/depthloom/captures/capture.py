"""An opened capture: frames that load when asked."""

import os
import zlib
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from depthloom.captures.frame import Frame

METRES = "m"
UNKNOWN_STEPS = "the files' own steps"
_BY_NAME = ("plain", "ScanNet", "TUM")  # layouts whose frames saved scores and training runs know in name order


@dataclass(frozen=True)
class Source:
    name: str
    load: Callable[[], Frame]
    suffix: str = ".npy"  # the depth format that suits its output
    nanoseconds: int | None = None
    path: Path | None = None  # of the measurements, if they have a file of their own
    world_from_camera: np.ndarray | None = field(default=None, compare=False)  # the frame's, before any deskewing

    def generator(self, seed: int) -> np.random.Generator:
        """Random numbers that depend on this frame's name, and not on which frames are beside it."""
        number = int(self.name) if self.name.isdecimal() else zlib.crc32(os.fsencode(self.name))
        return np.random.default_rng([number, seed])


@dataclass(frozen=True)
class Capture:
    """Iterating gives its frames, in time order."""

    root: Path
    layout: str
    unit: str  # METRES, or words for a scale that the files do not give
    sources: Sequence[Source]
    summary: str = ""  # what was found, in one line
    paths: Sequence[Path] = ()  # the files and folders that are read, and so must not be written
    close: Callable[[], None] = lambda: None
    depth_range: tuple[float, float] | None = None  # of a reconstruction's points, less the extremes
    step: float | None = None  # the metres in a step of its integer files, where the format or the user says
    keeps_integers: bool = False  # whether they stay integers in every format that can hold them

    def __len__(self) -> int:
        return len(self.sources)

    def __iter__(self) -> Iterator[Frame]:
        try:
            for source in self.sources:
                yield source.load()
        finally:
            self.close()

    def every_kth(self, count: int) -> "Capture":
        """At most `count` frames, at the widest whole stride that gives so many."""
        chosen = self.in_lasting_order().sources[:: max(1, len(self) // count)][:count]
        return self.only({source.name for source in chosen})

    def in_lasting_order(self) -> "Capture":
        """So that a choice by place gives the frames that it gave in version 0.1, which had 10 before 9."""
        if self.layout not in _BY_NAME:
            return self
        return replace(self, sources=sorted(self.sources, key=lambda source: source.name + "."))

    def only(self, names: Collection[str]) -> "Capture":
        return replace(self, sources=[source for source in self.sources if source.name in names])

    def random_subset(self, count: int, seed: int) -> "Capture":
        chosen = np.random.default_rng(seed).permutation(len(self))[:count]
        return replace(self, sources=[self.sources[index] for index in sorted(chosen)])
