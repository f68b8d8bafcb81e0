"""Depth from a COLMAP model, in the form that a radiance-field or Gaussian-splatting trainer reads."""

import json
import math
import sys
from dataclasses import replace
from warnings import warn

import numpy as np

from depthloom.captures.capture import Capture
from depthloom.errors import InputError
from depthloom.io.atomic import write_file
from depthloom.io.depth import DEPTH_SUFFIXES, INTEGER_SUFFIXES, Encoding
from depthloom.pipeline.settings import Outputs

DEPTH_PARAMS = "depth_params.json"

_SUFFIXES = {"nerfstudio": ".png", "graphdeco": ".png", "dn-splatter": ".npy"}
_NERFSTUDIO_STEP = 0.001  # the default of its depth_unit_scale_factor
_LEVELS = 2**16
_HEADROOM = 16  # inverse depth has room for surfaces this many times nearer than COLMAP's nearest point


def with_defaults(outputs: Outputs, capture: Capture) -> Outputs:
    """Fill in the file format and the depth unit that the trainer expects."""
    assert outputs.output is not None
    if capture.depth_range is None:
        raise InputError(f"--trainer is for COLMAP models, and {capture.root} is none. Leave it out.")
    names_a_file = outputs.output.suffix.lower() in DEPTH_SUFFIXES and not outputs.output.is_dir()
    asked = outputs.format or (outputs.output.suffix if names_a_file else None)
    expected = _SUFFIXES[outputs.trainer or "nerfstudio"]
    suffix = f".{asked.lower().lstrip('.')}" if asked else expected
    if outputs.trainer and suffix != expected:
        raise InputError(f"--trainer {outputs.trainer} reads {expected} files, not {suffix}; change or drop one.")
    if outputs.trainer == "graphdeco" and (names_a_file or outputs.out_unit):
        raise InputError(f"--trainer graphdeco has its unit in {DEPTH_PARAMS}; give -o a folder, and no --out-unit.")
    step = outputs.out_unit
    if step is None and suffix in INTEGER_SUFFIXES:
        step = _step_for(*capture.depth_range)
        if step != _NERFSTUDIO_STEP and outputs.trainer != "graphdeco":
            warn(
                f"thousandths do not suit this model's scale, so a step is {step:g} of its units; give nerfstudio "
                f"--depth-unit-scale-factor {step:g}.",
                stacklevel=1,
            )
    return replace(outputs, trainer=outputs.trainer or "nerfstudio", format=suffix[1:], out_unit=step)


def write_depth_params(outputs: Outputs, capture: Capture) -> None:
    """Write the JSON file from which graphdeco reads each image's depth scale and offset."""
    assert outputs.output is not None
    # Give all images one scale, since the trainer ignores the depth of an image whose scale is far from the median.
    parameters = {entry.name: {"scale": inverse_scale(capture), "offset": 0.0} for entry in capture.entries}
    write_file(outputs.output / DEPTH_PARAMS, json.dumps(parameters, indent=1).encode() + b"\n")
    print(f"copy {outputs.output / DEPTH_PARAMS} into sparse/0, where the trainer looks for it", file=sys.stderr)


def encode(outputs: Outputs, capture: Capture, depth: np.ndarray, encoding: Encoding) -> np.ndarray:
    """The values that the trainer's file stores: inverse depth for graphdeco, and else depth."""
    if outputs.trainer == "graphdeco":
        inverse = np.divide(_LEVELS / inverse_scale(capture), depth, out=np.zeros_like(depth), where=depth > 0)
        return np.rint(inverse).clip(max=_LEVELS - 1).astype(np.uint16)
    if encoding.dtype.kind == "f":
        return encoding.encode(depth)
    steps = np.rint(depth / encoding.step)
    fits = (steps >= 1) & (steps < _LEVELS - 1)
    if np.count_nonzero(fits) < np.count_nonzero(depth) / 2:
        raise InputError(
            f"the median depth is {np.median(depth[depth > 0]):.3g} of the model's units, which 16 bits do not hold at "
            f"{encoding.step:g} a step; give another --out-unit, or --format npy."
        )
    if depth[~fits].any():  # such pixels become 0, since clamping would store a wrong depth
        warn(
            "some depth does not fit 16 bits, and is left 0; another --out-unit or --format npy holds it.", stacklevel=1
        )
    return np.where(fits, steps, 0).astype(np.uint16)


def _step_for(near: float, far: float) -> float:
    """The 16-bit depth unit: nerfstudio's default if it suits the range, or the finest power of ten that fits 2×far."""
    finest = float(f"1e{math.ceil(math.log10(2 * far / _LEVELS))}")
    if far > _LEVELS * _NERFSTUDIO_STEP:
        return finest
    return _NERFSTUDIO_STEP if near >= 100 * _NERFSTUDIO_STEP else min(finest, _NERFSTUDIO_STEP)


def inverse_scale(capture: Capture) -> float:
    """The inverse depth at the top of the 16-bit range."""
    assert capture.depth_range is not None
    return float(f"{_HEADROOM / capture.depth_range[0]:.3g}")
