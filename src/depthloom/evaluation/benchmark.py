"""A capture under a protocol: its cases, and the files that other folders hold for its frames."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from warnings import warn

import cv2
import numpy as np

from depthloom.captures.capture import Capture, Source
from depthloom.captures.formats import nyu
from depthloom.captures.frame import Frame
from depthloom.captures.inputs import TOLERANCE
from depthloom.captures.names import list_files
from depthloom.captures.pairing import pair
from depthloom.errors import InputError
from depthloom.evaluation.benchmark_frames import cropped_mask, load_frame
from depthloom.evaluation.cases import Case
from depthloom.evaluation.protocols import Protocol, Setting
from depthloom.geometry.maps import resize_nearest, shows_same_view, size_of
from depthloom.io.mask import MASK_SUFFIXES, read_mask


@dataclass(frozen=True)
class Benchmark:
    capture: Capture  # the frames to score
    protocol: Protocol
    seed: int = 0
    whole: Capture | None = None  # all the frames, if only some are scored
    tolerance: float = TOLERANCE
    mask: Path | None = None
    mask_of: Callable[[str], np.ndarray] | None = None  # given a frame's name

    def cases(self, source: Source) -> Iterator[Case]:
        """One frame under each of the protocol's settings."""
        frame = load_frame(source)
        for setting in self.protocol.settings:
            try:
                case = self._case(frame, setting, source.generator(self.seed))
            except InputError as error:
                raise InputError(f"{setting.name} does not suit frame {source.name}: {error}") from error
            yield case if self.mask_of is None else self._masked(case, self.mask_of(source.name) > 0)

    def with_mask(self, path: Path) -> "Benchmark":
        """`path` is one file for all frames, or a folder with one for each."""
        if not path.is_dir():
            if not ((shared := read_mask(path)) > 0).any():
                raise InputError(
                    f"{path} is 0 everywhere, so nothing would be scored; a mask is above 0 where to score."
                )
            return replace(self, mask=path, mask_of=lambda _: shared)
        files, unused = self.partners(path, MASK_SUFFIXES)
        if lacking := [source.name for source in self.capture.sources if source.name not in files]:
            raise missing_error("mask", path, lacking)
        if unused:
            warn(f"no frame pairs with {len(unused)} of the masks, such as {unused[0]}.", stacklevel=1)
        return replace(self, mask=path, mask_of=lambda name: read_mask(files[name]))

    def partners(self, folder: Path, suffixes: Collection[str]) -> tuple[dict[str, Path], list[Path]]:
        """Each frame's file in `folder`, and the files that no frame took.

        A frame `left/7` takes `left/7.png`, the only file in `left/7/`, `left_7.png`, or `7.png` if no other frame is
        a 7. All the frames are paired, so that a frame's partner does not depend on which others are scored.
        """
        stamps = {source.name: source.nanoseconds for source in (self.whole or self.capture).sources}
        groups: dict[Path, list[str]] = defaultdict(list)
        for name in stamps:
            groups[Path(name).parent].append(name)
        places = {Path(), *groups, *map(Path, stamps)}
        held = {place: list_files(folder / place, suffixes) for place in places if (folder / place).is_dir()}

        def paired(names: Collection[str], alias: Callable[[str], str], place: Path = Path()) -> dict[str, Path]:
            found = pair({alias(name): stamps[name] for name in names}, held.get(place, []), self.tolerance).partners
            return {name: found[alias(name)] for name in names if alias(name) in found}

        files = {name: held[Path(name)][0] for name in stamps if len(held.get(Path(name), ())) == 1}
        for place, names in groups.items():
            files |= paired(names, _leaf, place)
        if len(files) < len(stamps):
            leaves_differ = len(set(map(_leaf, stamps))) == len(stamps)
            files = (paired(stamps, flat_name) or (paired(stamps, _leaf) if leaves_differ else {})) | files
        return files, [] if self.whole else sorted(set().union(*held.values()) - set(files.values()))

    def _case(self, frame: Frame, setting: Setting, rng: np.random.Generator) -> Case:
        case = setting.make(frame, rng)
        if setting.job == "complete" and case.depth.shape != case.size:
            raise InputError("its depth and its truth differ in size; try sensor, which enlarges the depth.")
        image, camera, size = frame.image if self.protocol.uses_image else None, frame.calibration, case.frame_size
        if image is not None and size_of(image) != case.size:  # a phone's is larger than its depth
            if not shows_same_view(size_of(image), size):
                raise InputError(
                    f"its image ({image.shape[1]}×{image.shape[0]}) and the depth to score ({size[1]}×{size[0]}) "
                    "differ in size and in shape; crop them to one view, or give --no-image."
                )
            image = case.cut(cv2.resize(image, size[::-1], interpolation=cv2.INTER_AREA)).copy()
        if camera and camera.size and shows_same_view(camera.size, size):
            case = replace(case, camera=camera.resized(size).cropped(0, 0, case.size))
        return replace(case, image=image, frame=frame, setting=setting.name)

    def _masked(self, case: Case, mask: np.ndarray) -> Case:
        frame, size = case.frame, case.frame_size
        if self.capture.layout in nyu.LAYOUTS and mask.shape == nyu.FULL_SIZE:
            mask = cropped_mask(mask)
        if mask.shape != case.size:
            sizes = [size_of(part) for part in (frame.truth, frame.depth, frame.image) if part is not None]
            if mask.shape not in sizes or not shows_same_view(size_of(mask), size):
                raise InputError(
                    f"the mask for frame {frame.name} in {self.mask} is {mask.shape[1]}×{mask.shape[0]}, and the frame "
                    f"{size[1]}×{size[0]}; give a mask of the frame's size."
                )
            mask = case.cut(resize_nearest(mask, size))
        return replace(case, truth=case.truth * mask, whole=case.surface)


def flat_name(name: str) -> str:
    return name.replace("/", "_")


def _leaf(name: str) -> str:
    return name.rpartition("/")[2]


def missing_error(kind: str, folder: Path, names: list[str]) -> InputError:
    others = f", nor for {len(names) - 1} more" if len(names) > 1 else ""
    return InputError(
        f"{folder} has no {kind} for frame {names[0]}{others}; give each frame a file with its name, number or stamp."
    )
