"""Portable float maps. Pillow reads only the grey kind, and OpenCV divides by a scale that Middlebury's do not mean."""

import re

import numpy as np

from depthloom.errors import check_size

_GAP = rb"(?:\s|#[^\r\n]*[\r\n])+"
_HEADER = re.compile(rb"P([fF])%b(\d+)%b(\d+)%b([-+]?[\d.]+(?:[eE][-+]?\d+)?)(?:[ \t]*\r?\n|\s)" % (_GAP, _GAP, _GAP))


def decode_pfm(content: bytes, source: object) -> np.ndarray:
    """H×W or, if its channels differ, H×W×3. Channels of zeros beside a filled one are padding."""
    header = _HEADER.match(content[:4096])
    if header is None or float(header[4]) == 0:
        raise ValueError("its header is not a width, a height and a scale")
    width, height, channels = int(header[2]), int(header[3]), 3 if header[1] == b"F" else 1
    check_size(height, width, str(source))
    count = height * width * channels
    if not 0 <= len(content) - header.end() - 4 * count < 4 * width:
        raise ValueError(f"its length is not that of {width}×{height}×{channels} floats")
    order = "<" if float(header[4]) < 0 else ">"
    stored = np.frombuffer(content, order + "f4", count, header.end()).reshape(height, width, channels)[::-1]
    filled = [channel for channel in range(channels) if stored[..., channel].any()] or [0]
    return stored[..., filled[0]] if len(filled) == 1 else stored
