"""Whether depth can be in metres."""

import numpy as np


def is_implausibly_far(depth: np.ndarray) -> bool:
    """Most of it is beyond 500, as when it is in millimetres."""
    return bool(np.count_nonzero(depth > 500) > np.count_nonzero(depth != 0) / 2)
