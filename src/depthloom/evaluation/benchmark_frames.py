"""Opening frames to score. NYU's are halved and cropped, as its benchmark has them."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from depthloom.captures.capture import Capture, Entry
from depthloom.captures.formats import nyu
from depthloom.captures.frame import Frame
from depthloom.captures.inputs import Inputs
from depthloom.captures.opening import open_inputs
from depthloom.errors import InputError
from depthloom.evaluation.thinning import pillow_resize
from depthloom.geometry.calibration import Calibration
from depthloom.geometry.maps import Size, resize_image, scaled, size_of

_NYU_CROP = np.s_[6:234, 8:312]  # 228×304, from the middle of the halved frame
# The colour camera of NYU's toolbox, which the depth is registered to.
_NYU_CAMERA = np.array([[518.8579, 0, 325.5824], [0, 519.4696, 253.7362], [0, 0, 1]])

Resize = Callable[[np.ndarray, Size], np.ndarray]


def open_dataset(inputs: Inputs, *, cropped: bool = True) -> Capture:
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
    """The image and the truth. A pixel that would draw on missing truth is missing."""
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


def cropped_mask(mask: np.ndarray) -> np.ndarray:
    """A mask of a whole NYU frame, on the benchmark's grid. A pixel is inside if all the four behind it are."""
    return (resize_image(mask.astype(np.float32), scaled(size_of(mask), 0.5)) == 1)[_NYU_CROP]
