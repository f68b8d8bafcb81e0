"""The archive that KITTI's depth completion benchmark takes: one 16-bit PNG a frame, in the archive's root."""

from collections.abc import Callable
from pathlib import Path
from zipfile import ZipFile

import cv2
import numpy as np

from depthloom.captures.capture import Capture
from depthloom.evaluation.methods import Method
from depthloom.evaluation.outputs import printable
from depthloom.evaluation.trials import load_frame
from depthloom.io.atomic import atomic_path
from depthloom.io.units import PRESETS, Encoding


def write_submission(dataset: Capture, method: Method, path: Path, after_frame: Callable[[], None]) -> None:
    encoding = Encoding(np.dtype(np.uint16), PRESETS["kitti"], saturates=True)
    with atomic_path(path) as partial, ZipFile(partial, "w") as archive:
        for source in dataset.sources:
            frame = load_frame(source)
            assert frame.depth is not None
            depth = method.run(frame.depth, frame.image, frame.depth.shape).depth
            png = cv2.imencode(".png", encoding.encode(depth))[1].tobytes()
            archive.writestr(printable(f"{source.name}.png"), png)
            after_frame()
