"""Runs a predictor over a capture's frames. A thread reads only one frame ahead, so memory use stays constant.

With --history, each camera's frames are cut into stretches of STRETCH frames, each with its own history that starts
LEAD_IN frames early. Results therefore do not depend on the number of processes, or on where a run was resumed.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from itertools import chain, pairwise
from typing import TYPE_CHECKING, Any
from warnings import warn

from depthloom.alignment.check import AlignmentCheck
from depthloom.captures.capture import Capture, Entry
from depthloom.captures.frame import Frame
from depthloom.errors import InputError, require
from depthloom.inference import ModelJob
from depthloom.io.units import UnknownUnitError
from depthloom.pipeline import ranks
from depthloom.pipeline.priors import load_estimator, names_estimator
from depthloom.pipeline.report import Report, progress
from depthloom.pipeline.settings import Runtime
from depthloom.result import Result

if TYPE_CHECKING:
    from depthloom.inference.predictor import Predictor
    from depthloom.inference.stream.history import History

Predict = Callable[..., Result]  # called with a frame, and with `history=` under --history
STRETCH = 100  # a resumed run, or a torchrun process, may have to recompute up to this many frames
LEAD_IN = 8
_RESTARTS = "as it does after every gap in time, jump in pose, or change of size or calibration."
_NO_POINT = (
    "the depth has no valid point: every value is 0, negative, NaN, infinite or 65535. Check the file and the sensor."
)


def load_predictor(job: ModelJob, runtime: Runtime, prior: str | None = None, **options: Any) -> "Predictor":
    """`prior` is the value of --prior, and `options` go to `Predictor`. The slow imports wait until here."""
    from depthloom.inference.predictor import Predictor

    device = runtime.device
    if ranks.world_size() > 1 and device == "cuda" and (count := require("torch", "torch").cuda.device_count()):
        device = f"cuda:{ranks.local_rank() % count}"
    loaded = Predictor(job, runtime.model, device or None, runtime.precision, threads=runtime.threads, **options)
    if prior and names_estimator(prior):
        loaded.estimate_prior = load_estimator(prior, device or "cpu")
    return loaded


def predictions(
    capture: Capture,
    entries: Sequence[Entry],
    load_predictor: Callable[[], Predict],
    report: Report,
    *,
    history: bool = False,
    check: Callable[[Frame], object] = lambda frame: None,
) -> Generator[tuple[Frame, Result], None, None]:
    """Yield (frame, result) for each of `entries`, in the capture's order. Closing the generator closes the capture.

    A frame that cannot be read or predicted, or that `check` refuses, goes into `report` instead.
    """
    wanted = {entry.name for entry in entries}
    histories, has_restarted = _histories(capture, wanted) if history else {}, False
    needed = [entry for entry in capture.entries if entry.name in wanted or entry.name in histories]
    load_predictor, alignment = cache(load_predictor), AlignmentCheck()
    with ThreadPoolExecutor(1) as reader, progress(len(needed)) as advance:
        try:
            loads = ((entry.name, reader.submit(entry.load)) for entry in needed)
            for (name, loaded), _ in pairwise(chain(loads, [("", Future())])):  # `pairwise` starts the next read early
                own = histories.pop(name, [])  # so that a stretch's history is freed after its last frame
                frame, results = None, []
                with report.attempt(name, counts=name in wanted):
                    if not loaded.result().measured.any():
                        raise InputError(_NO_POINT)
                    check(loaded.result())
                    frame = loaded.result()
                if frame is not None:
                    if not ranks.rank():
                        alignment.see(frame)
                    predict = load_predictor()  # outside `report.attempt`, so that a bad model ends the whole run
                    with report.attempt(name, counts=name in wanted):
                        results = [predict(_checked_pose(frame), history=each) for each in own] or [predict(frame)]
                    if not has_restarted and any(each.restarts for each in own):
                        has_restarted = True
                        warn(f"--history starts afresh at frame {name}, {_RESTARTS}", stacklevel=1)
                    if results and name in wanted:
                        yield frame, results[0]
                advance()
            alignment.finish()
        finally:
            reader.submit(capture.close).result()


def sequences(capture: Capture) -> list[list[str]]:
    """The frame names of each camera or drive, in order. Raises if the capture has no consecutive frames."""
    if not capture.is_sequence:
        raise InputError(
            f"--history is for the consecutive frames of a recording, which {capture.root} ({capture.layout}) does not "
            "hold. Leave it out."
        )
    found = [[entry.name for entry in entries] for entries in capture.sequences()]
    if len(found) == len(capture):
        raise InputError(f"--history needs earlier frames, and {capture.root} has one for each camera. Leave it out.")
    return found


def history_settings() -> dict[str, str]:
    return {"--history": f"in stretches of {STRETCH} frames after {LEAD_IN}"}


def _histories(capture: Capture, wanted: Collection[str]) -> dict[str, list["History"]]:
    """Map each frame needed for `wanted` to the histories that it updates, with its own stretch's history first."""
    histories = defaultdict(list)
    for names in sequences(capture):
        for start in range(0, len(names), STRETCH):
            if places := [place for place, name in enumerate(names[start : start + STRETCH], start) if name in wanted]:
                from depthloom.inference.stream.history import History  # imported late, as it loads OpenCV

                history = History()
                for name in names[max(start - LEAD_IN, 0) : places[-1] + 1]:
                    histories[name].append(history)
    return dict(histories)


def _checked_pose(frame: Frame) -> Frame:
    if frame.world_from_camera is not None and frame.unit is None:
        raise UnknownUnitError(frame.measured, "--history with poses")
    if frame.world_from_camera is not None and frame.calibration is None:
        raise InputError("--history with poses needs the camera's intrinsics; give --calib, or --fov.")
    return frame
