"""A capture with a protocol: makes the test cases, and finds each frame's mask or prediction file."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from warnings import warn

import cv2
import numpy as np

from depthloom.captures.capture import Capture, Entry
from depthloom.captures.formats import nyu
from depthloom.captures.frame import Frame
from depthloom.captures.inputs import Inputs
from depthloom.captures.names import list_files
from depthloom.captures.opening import open_inputs
from depthloom.captures.pairing import pair, pair_in_folder
from depthloom.errors import InputError
from depthloom.evaluation.protocols import Case, Protocol, Setting
from depthloom.geometry.calibration import Calibration
from depthloom.geometry.maps import Size, pillow_resize, resize_image, resize_nearest, scaled, shows_same_view, size_of
from depthloom.io.depth import MASK_SUFFIXES, read_mask
from depthloom.io.reading import located

_NYU_CROP = np.s_[6:234, 8:312]  # the central 228×304 pixels of a frame resized to half size
# Intrinsics of the colour camera, from the NYU Depth v2 toolbox. NYU's depth is registered to this camera.
_NYU_CAMERA = np.array([[518.8579, 0, 325.5824], [0, 519.4696, 253.7362], [0, 0, 1]])

Resize = Callable[[np.ndarray, Size], np.ndarray]


@dataclass(frozen=True)
class Benchmark:
    capture: Capture  # the frames to score
    protocol: Protocol
    seed: int = 0
    all_frames: Capture | None = None  # the whole capture, set only if `capture` is a subset of it (--frames)
    mask: Path | None = None
    mask_of: Callable[[str], np.ndarray] | None = None  # returns the mask for a frame's name

    def cases(self, entry: Entry) -> Iterator[Case]:
        """Load the frame, and yield its test case for each of the protocol's settings."""
        frame = load_frame(entry)
        for setting in self.protocol.settings:
            with located(f"{setting.name} does not suit frame {entry.name}"):
                case = self._case(frame, setting, entry.generator(self.seed))
            yield case if self.mask_of is None else self._masked(case, self.mask_of(entry.name) > 0)

    def scorable(self, entries: Iterable[Entry], setting: Setting) -> Iterator[Case]:
        """The test cases of `entries` for `setting`, skipping those with no input depth or no pixel to score."""
        alone = replace(self, protocol=replace(self.protocol, settings=[setting]))
        return (case for entry in entries for case in alone.cases(entry) if case.can_be_scored)

    def with_mask(self, path: Path) -> "Benchmark":
        """A copy that scores only inside a mask. `path` is one mask for all frames, or a folder of one per frame."""
        if not path.is_dir():
            if not ((shared := read_mask(path)) > 0).any():
                raise InputError(f"{path} is 0 everywhere; a mask is above 0 where the frames are to be scored.")
            return replace(self, mask=path, mask_of=lambda _: shared)
        files, unused = self.partners(path, MASK_SUFFIXES)
        if lacking := [entry.name for entry in self.capture.entries if entry.name not in files]:
            raise missing_error("mask", path, lacking[0], len(lacking))
        if unused:
            warn(f"no frame pairs with {len(unused)} of the masks, such as {unused[0]}.", stacklevel=1)
        return replace(self, mask=path, mask_of=lambda name: read_mask(files[name]))

    def partners(self, folder: Path, suffixes: Collection[str]) -> tuple[dict[str, Path], list[Path]]:
        """Return each frame's file in `folder`, by frame name, and the files that match no frame.

        Frame `left/7` matches `left/7.png`, the only file in `left/7/`, `left_7.png`, or `7.png` if no other frame's
        name ends in `/7`. Unscored frames are matched too, so that --frames does not change which file a frame gets.
        """
        stamps = {entry.name: entry.nanoseconds for entry in (self.all_frames or self.capture).entries}
        subfolders = {"", *stamps, *(name.rpartition("/")[0] for name in stamps)}
        listed = {place: list_files(folder / place, suffixes) for place in subfolders if (folder / place).is_dir()}
        tolerance = self.capture.query.max_gap
        files = {name: listed[name][0] for name in stamps if len(listed.get(name, ())) == 1}
        files |= pair_in_folder(stamps, folder, suffixes, tolerance).partners
        for alias in (flat_name, lambda name: name.rpartition("/")[2]):
            if len(files) < len(stamps) == len(names := {alias(name): name for name in stamps}):
                found = pair({key: stamps[name] for key, name in names.items()}, listed[""], tolerance).partners
                if found:
                    files = {names[key]: path for key, path in found.items()} | files
                    break
        return files, [] if self.all_frames else sorted(set().union(*listed.values()) - set(files.values()))

    def _case(self, frame: Frame, setting: Setting, rng: np.random.Generator) -> Case:
        case = setting.make(frame, rng)
        if setting.job != "upsample" and case.depth.shape != case.size:
            raise InputError("its depth and its truth differ in size; try sensor, which enlarges the depth.")
        image, camera, size = frame.image if self.protocol.uses_image else None, frame.calibration, case.frame_size
        if image is not None and size_of(image) != case.size:  # a phone's image is larger than its depth map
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
            # Resize and crop the mask like the frame, keeping a pixel only if all 2×2 source pixels are set.
            mask = (resize_image(mask.astype(np.float32), scaled(nyu.FULL_SIZE, 0.5)) == 1)[_NYU_CROP]
        if mask.shape != case.size:
            sizes = [size_of(part) for part in (frame.truth, frame.depth, frame.image) if part is not None]
            if mask.shape not in sizes or not shows_same_view(size_of(mask), size):
                raise InputError(
                    f"the mask for frame {frame.name} in {self.mask} is {mask.shape[1]}×{mask.shape[0]}, and the frame "
                    f"{size[1]}×{size[0]}; give a mask of the frame's size."
                )
            mask = case.cut(resize_nearest(mask, size))
        return replace(case, truth=case.truth * mask, full_truth=case.surface)


def open_dataset(inputs: Inputs, *, cropped: bool = True) -> Capture:
    """Open a capture to score. If `cropped`, NYU frames get that benchmark's half-size resize and centre crop."""
    capture = open_inputs(inputs, "score")
    if not cropped or capture.layout not in nyu.LAYOUTS:
        return capture
    return capture.mapped(partial(_cropped, resize=pillow_resize if capture.layout == nyu.HDF5 else resize_image))


def load_frame(entry: Entry) -> Frame:
    try:
        return entry.load()
    except (InputError, OSError) as error:
        raise InputError(f"frame {entry.name}: {error}") from error


def resized(frame: Frame, scale: float, resize: Resize = pillow_resize) -> Frame:
    """Resize the image and the truth. A truth pixel becomes 0 if the resize filter touched a missing pixel."""
    assert frame.truth is not None
    size = scaled(size_of(frame.truth), scale)
    whole = resize((frame.truth == 0).astype(np.float32), size) == 0
    image = None if frame.image is None else resize(frame.image, size)
    return Frame(image, truth=resize(frame.truth, size) * whole, name=frame.name)


def _cropped(frame: Frame, resize: Resize) -> Frame:
    half = resized(frame, 0.5, resize)
    image = None if half.image is None else half.image[_NYU_CROP].copy()
    truth = half.best_depth[_NYU_CROP].copy()
    camera = (frame.calibration or Calibration(_NYU_CAMERA, size=nyu.FULL_SIZE)).resized(size_of(half.best_depth))
    camera = camera.cropped(_NYU_CROP[0].start, _NYU_CROP[1].start, size_of(truth))
    return replace(half, image=image, truth=truth, calibration=camera)


def flat_name(name: str) -> str:
    return name.replace("/", "_")


def missing_error(kind: str, folder: Path, frame: str, count: int) -> InputError:
    others = f", nor for {count - 1} more" if count > 1 else ""
    return InputError(f"{folder} has no {kind} for frame {frame}{others}; files pair by name, number or stamp.")
