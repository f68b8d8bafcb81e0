"""The masks within which frames are scored."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from warnings import warn

import cv2
import numpy as np

from depthloom.captures.capture import Capture
from depthloom.captures.formats import nyu
from depthloom.captures.frame import Frame, shows_same_view, size_of
from depthloom.errors import InputError
from depthloom.evaluation.benchmark_frames import cropped_mask
from depthloom.evaluation.cases import Case
from depthloom.evaluation.partners import files_under, find_partners, missing_error
from depthloom.io.mask import MASK_SUFFIXES, read_mask


@dataclass(frozen=True)
class Masks:
    path: Path
    read: Callable[[str], np.ndarray]  # given a frame's name
    is_nyu: bool = False

    def inside(self, frame: Frame, case: Case) -> np.ndarray:
        """On the grid of the case's truth. A mask may also have the size of the frame's depth or image."""
        mask = self.read(case.name) > 0
        if self.is_nyu and mask.shape == nyu.FULL_SIZE:
            mask = cropped_mask(mask)
        if mask.shape == case.size:
            return mask
        sizes = [size_of(part) for part in (frame.truth, frame.depth, frame.image) if part is not None]
        if mask.shape not in sizes or not shows_same_view(size_of(mask), case.view):
            raise InputError(
                f"the mask for frame {case.name} in {self.path} is {mask.shape[1]}×{mask.shape[0]}, and the frame "
                f"{case.view[1]}×{case.view[0]}; give a mask of the frame's size."
            )
        fitted = cv2.resize(mask.astype(np.uint8), case.view[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
        return fitted[: case.size[0], : case.size[1]] > 0


def open_masks(path: Path, whole: Capture, scored: Capture, tolerance: float) -> Masks:
    """One file for all, or a folder with one for each of the `scored` frames, which are some of the `whole`."""
    is_nyu = whole.layout in nyu.LAYOUTS
    if not path.is_dir():
        shared = read_mask(path)
        if not (shared > 0).any():
            raise InputError(f"{path} is 0 everywhere, so nothing would be scored; a mask is above 0 where to score.")
        return Masks(path, lambda _: shared, is_nyu)
    files = files_under(path, whole, MASK_SUFFIXES)
    partners = find_partners(whole, path, files, tolerance)
    if lonely := [source.name for source in scored.sources if source.name not in partners]:
        raise missing_error("mask", path, lonely)
    if scored is whole and (spare := sorted({*files} - {*partners.values()})):
        warn(f"no frame pairs with {len(spare)} of the masks, such as {spare[0]}.", stacklevel=1)
    return Masks(path, lambda name: read_mask(partners[name]), is_nyu)
