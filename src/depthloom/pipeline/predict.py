"""Frames in, results out. A thread reads one frame ahead, so memory stays flat."""

from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from itertools import chain, pairwise
from typing import TYPE_CHECKING, Any

from depthloom.alignment.check import AlignmentCheck
from depthloom.captures.capture import Capture, Entry
from depthloom.captures.frame import Frame
from depthloom.errors import InputError
from depthloom.inference import ModelJob
from depthloom.pipeline import ranks
from depthloom.pipeline.history import stretches
from depthloom.pipeline.priors import load_estimator, names_estimator
from depthloom.pipeline.report import Report, progress
from depthloom.pipeline.settings import Runtime
from depthloom.result import Result

if TYPE_CHECKING:
    from depthloom.inference.predictor import Predictor

Predict = Callable[[Frame], Result]
_NO_POINT = (
    "the depth has no valid point: every value is 0, negative, NaN, infinite or 65535. Check the file and the sensor."
)


def load_predictor(job: ModelJob, runtime: Runtime, prior: str | None = None, **options: Any) -> "Predictor":
    """`prior` is --prior, and `options` are `Predictor`'s. PyTorch is imported only now, once a frame has been read."""
    import torch

    from depthloom.inference.predictor import Predictor

    device = runtime.device
    if ranks.world_size() > 1 and device == "cuda" and torch.cuda.is_available():
        device = f"cuda:{ranks.local_rank() % torch.cuda.device_count()}"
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
    """Each of `entries`, in the capture's order, with its result. Closing this closes the capture.

    A frame that cannot be read or predicted, or that `check` refuses, goes into `report` instead.
    """
    wanted = {entry.name for entry in entries}
    fed = stretches(capture, wanted) if history else {}
    needed = [entry for entry in capture.entries if entry.name in wanted or entry.name in fed]
    load_predictor, alignment = cache(load_predictor), AlignmentCheck()
    with ThreadPoolExecutor(1) as reader, progress(len(needed)) as advance:
        try:
            loads = ((entry.name, reader.submit(entry.load)) for entry in needed)
            for (name, loaded), _ in pairwise(chain(loads, [("", Future())])):  # the next frame's reading has begun
                own = fed.pop(name, [])  # so that a stretch's history is freed after its last frame
                frame, results = None, []
                with report.attempt(name, counts=name in wanted):
                    if not loaded.result().measured.any():
                        raise InputError(_NO_POINT)
                    check(loaded.result())
                    frame = loaded.result()
                if frame is not None:
                    if not ranks.rank():
                        alignment.see(frame)
                    predict = load_predictor()  # outside any attempt: without a model, no frame can go on
                    with report.attempt(name, counts=name in wanted):
                        results = [each.predict(predict, frame) for each in own] or [predict(frame)]
                    if results and name in wanted:
                        yield frame, results[0]
                advance()
            alignment.finish()
        finally:
            reader.submit(capture.close).result()
