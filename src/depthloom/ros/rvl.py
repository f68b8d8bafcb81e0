"""RVL, the second codec of ROS's compressedDepth (Wilson, "Fast Lossless Depth Image Compression", 2017)."""

import struct

import numpy as np

from depthloom.errors import check_size


def decode_rvl(content: bytes) -> np.ndarray:
    """After the size, each run has a count of zeros, a count of values, and the values as zigzag-encoded deltas."""
    width, height = struct.unpack_from("<II", content)
    check_size(height, width, "the RVL depth image")
    numbers = _variable_length_numbers(content[8:])
    is_step, is_measured = np.zeros(len(numbers), bool), np.zeros(height * width, bool)
    read = pixel = 0
    while pixel < height * width:
        zeros, count = numbers[read : read + 2].tolist()
        is_step[read + 2 : read + 2 + count] = True
        is_measured[pixel + zeros : pixel + zeros + count] = True
        read, pixel = read + 2 + count, pixel + zeros + count
    zigzag = numbers[is_step]
    depth = np.zeros(height * width, np.uint16)
    depth[is_measured] = np.cumsum((zigzag >> 1) ^ -(zigzag & 1)) & 0xFFFF
    return depth.reshape(height, width)


def _variable_length_numbers(content: bytes) -> np.ndarray:
    """Decode varints of 4-bit nibbles, top nibble of each word first: 3 data bits (low first) and a continue bit."""
    words = np.frombuffer(content, "<u4")
    nibbles = ((words[:, None] >> np.arange(28, -1, -4)) & 15).ravel()
    starts = np.flatnonzero(np.concatenate([[True], nibbles[:-1] < 8]))
    place = np.arange(len(nibbles)) - np.repeat(starts, np.diff(starts, append=len(nibbles)))
    return np.add.reduceat((nibbles & 7) << (3 * place.clip(max=10)), starts)
