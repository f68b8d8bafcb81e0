"""Which earlier frames each result rests on, under --history.

A camera's frames fall into stretches at fixed places, and each stretch has a stream of its own that begins a little
before it. So a result depends on the capture alone: not on the ranks, nor on where a run was resumed.
"""

from collections import defaultdict
from collections.abc import Collection
from typing import Any
from warnings import warn

from depthloom.captures.capture import Capture
from depthloom.captures.frame import Frame
from depthloom.errors import InputError
from depthloom.io.units import UnknownUnitError
from depthloom.result import Result

STRETCH = 100  # frames. A resumed run, or a rank, may have to go over this many again
LEAD_IN = 8

_RESTARTS = "as it does after every gap in time, jump in pose, or change of size or calibration."


class Stretch:
    """Some consecutive frames of one camera, and their history."""

    def __init__(self, restarts: list[str]) -> None:
        self._predictor: Any = None
        self._restarts = restarts  # shared by all stretches, so that a run warns once

    def predict(self, predictor: Any, frame: Frame) -> Result:
        if frame.world_from_camera is not None and frame.unit is None:
            raise UnknownUnitError(frame.measured, "--history with poses")
        if frame.world_from_camera is not None and frame.calibration is None:
            raise InputError("--history with poses needs the camera's intrinsics; give --calib, or --fov.")
        own = self._predictor = self._predictor or predictor.with_history()
        is_first, result = not own.frames, own(frame)
        if own.frames == 1 and not is_first and not self._restarts:
            self._restarts.append(frame.name)
            warn(f"--history starts afresh at frame {frame.name}, {_RESTARTS}", stacklevel=1)
        return result


def sequences(capture: Capture) -> list[list[str]]:
    """The names of each camera's or drive's frames, in order. It is an error if there is no sequence."""
    if not capture.is_sequence:
        raise InputError(
            f"--history is for the consecutive frames of a recording, which {capture.root} ({capture.layout}) does not "
            "hold. Leave it out."
        )
    found = [[entry.name for entry in entries] for entries in capture.sequences()]
    if len(found) == len(capture):
        raise InputError(f"--history needs earlier frames, and {capture.root} has one for each camera. Leave it out.")
    return found


def stretches(capture: Capture, wanted: Collection[str]) -> dict[str, list[Stretch]]:
    """Each frame that the `wanted` ones rest on, with the stretches that it goes to. A wanted frame's own is first."""
    fed, restarts = defaultdict(list), list[str]()
    for names in sequences(capture):
        for start in range(0, len(names), STRETCH):
            places = [place for place, name in enumerate(names[start : start + STRETCH], start) if name in wanted]
            stretch = Stretch(restarts)
            for name in names[max(start - LEAD_IN, 0) : places[-1] + 1] if places else ():
                fed[name].append(stretch)
    return dict(fed)


def settings() -> dict[str, str]:
    """For the folders' records."""
    return {"--history": f"in stretches of {STRETCH} frames after {LEAD_IN}"}
