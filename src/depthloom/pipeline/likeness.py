"""Telling a user's photograph or scan from an earlier output, where no record says."""

from pathlib import Path

import numpy as np
from PIL import Image

from depthloom.io.cloud_writer import WRITTEN_CLOUD_SUFFIXES
from depthloom.io.image import IMAGE_SUFFIXES

# What the header of each cloud that we write holds, and a sensor's does not.
_CLOUD_MARKS = (
    b" z\nproperty uchar red\nproperty uchar green\nproperty uchar blue\nend_header",
    b"property uchar blue\nproperty float nx\nproperty float ny\nproperty float nz\nend_header",
    b"x y z rgb normal_x normal_y normal_z\n",
    b"x y z rgb\n",
)


def is_plainly_foreign(flag: str, path: Path) -> bool:
    """Whether `path` holds something that this output never is. Depth maps all look alike, so those pass."""
    if not path.is_file() or not path.stat().st_size:
        return False
    if path.suffix.lower() == ".bin":  # with no header, ours looks like a sensor's
        return True
    if path.suffix.lower() in WRITTEN_CLOUD_SUFFIXES:
        with path.open("rb") as stream:
            header = stream.read(400)
        return b"comment" in header or header[:1] == b"#" or not any(mark in header for mark in _CLOUD_MARKS)
    if path.suffix.lower() not in IMAGE_SUFFIXES:
        return False
    try:
        with Image.open(path) as picture:
            if flag != "--preview":
                return picture.mode in ("RGB", "RGBA", "P")
            pixels = np.asarray(picture.convert("L"))
            # A preview is a white page, with a margin and a band for titles. Some photographs have a thin white border.
            is_page = min(pixels[:2].min(), pixels[:, :2].min()) >= 235 and np.median(pixels[:32]) >= 250
            return picture.mode != "RGB" or not is_page
    except (OSError, ValueError, Image.DecompressionBombError):
        return False
