"""--view and --rrd: what they need, and what they are given of each frame. Rerun is imported only if they are used."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING
from warnings import warn

from depthloom.captures.capture import Capture
from depthloom.captures.frame import Frame, resize_image, size_of
from depthloom.captures.inputs import Job, flag
from depthloom.errors import InputError
from depthloom.geometry import Calibration
from depthloom.geometry.projection import unproject
from depthloom.geometry.validity import USUAL_FOV
from depthloom.pipeline import ranks
from depthloom.pipeline.cloud_products import whole_cloud
from depthloom.pipeline.products import require_uncertainty, trusted
from depthloom.pipeline.report import Report
from depthloom.pipeline.settings import Outputs
from depthloom.preview import depth_scale
from depthloom.result import Result

if TYPE_CHECKING:
    from depthloom.view.recording import Recording

Results = Iterator[tuple[Frame, Result]]

_WITHOUT_FILES = ("view", "rrd", "overwrite", "max_uncertainty")


def is_shown(outputs: Outputs) -> bool:
    return outputs.view or outputs.rrd is not None


def check_outputs(outputs: Outputs) -> None:
    """All that can be known before the input is opened."""
    if outputs.output is None:
        if not is_shown(outputs):
            raise InputError("there is nowhere to put the depth; give -o (--output), --view or --rrd.")
        if outputs.overwrite and outputs.rrd is None:
            raise InputError("--overwrite replaces files, and --view alone writes none; leave it out.")
        for field in fields(outputs)[1:]:
            if field.name not in _WITHOUT_FILES and getattr(outputs, field.name) != field.default:
                raise InputError(f"{flag(field.name)} goes with depth that is written; add -o, or leave it out.")
    if is_shown(outputs) and ranks.world_size() > 1:
        raise InputError("several ranks cannot share --view or --rrd; leave those out, or run without torchrun.")
    if outputs.view:
        from depthloom.view.window import check_screen

        check_screen()
    if outputs.rrd is not None:
        from depthloom.view.file import check_path

        others = [path for name, path in vars(outputs).items() if isinstance(path, Path) and name != "rrd"]
        check_path(outputs.rrd, outputs.overwrite, others)


@contextmanager
def shown(
    results: Results, job: Job, outputs: Outputs, capture: Capture, report: Report, step: Callable[[Frame], float]
) -> Iterator[Results]:
    """Pass the results on, each once it is shown. `step` gives the unit of a frame's --max-uncertainty."""
    if not is_shown(outputs):
        yield results
        return
    from depthloom.view.recording import Recording

    def passed_on(recording: Recording) -> Results:
        for frame, result in results:
            if not recording.is_closed:
                _show(recording, job, outputs, frame, result, step(frame))
                report.shown += 1
            elif outputs.output is None:
                return
            yield frame, result

    with Recording(capture, outputs.view, outputs.rrd) as recording:
        yield passed_on(recording)


def show_only(results: Results, job: Job, outputs: Outputs, capture: Capture, report: Report) -> None:
    with shown(results, job, outputs, capture, report, lambda frame: 1.0) as passed:
        deque(passed, maxlen=0)


def _show(recording: "Recording", job: Job, outputs: Outputs, frame: Frame, result: Result, step: float) -> None:
    """The cloud is the one that --cloud writes. Where that would be refused, it is drawn as well as can be."""
    if outputs.max_uncertainty:
        require_uncertainty(result)
    if frame.unit is None and frame.world_from_camera is not None:
        warn("the viewer leaves the poses out, as the depth's unit is unknown; give --unit.", stacklevel=1)
        frame = replace(frame, world_from_camera=None)
    size, title = size_of(result.depth), "cloud" if frame.calibration else f"cloud, if the view is {USUAL_FOV}° wide"
    camera = (frame.calibration or Calibration.from_fov(USUAL_FOV, size)).resized(size)
    if job == "project":
        picture = depth_scale(result.depth).colours(result.depth) if frame.image is None else frame.image
        colours = resize_image(picture, size)[result.depth > 0]
        recording.add(frame, None, camera, unproject(result.depth, camera), colours, title)
        return
    drawn = replace(frame, calibration=camera, unit=frame.unit or 1.0)
    cloud = whole_cloud(drawn, result, Outputs(outputs.output, max_uncertainty=outputs.max_uncertainty), step)
    assert cloud.colours is not None
    kept = replace(result, depth=result.depth * trusted(result, outputs.max_uncertainty, step))
    recording.add(frame, kept, camera, cloud.points, cloud.colours, title)
