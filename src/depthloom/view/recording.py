"""A run's frames as a Rerun recording, which goes to a viewer, to a file, or to both."""

import errno
import uuid
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from subprocess import Popen
from typing import Any

import numpy as np

from depthloom.captures.capture import Capture
from depthloom.captures.frame import Frame
from depthloom.geometry import Calibration
from depthloom.io.atomic import atomic_path, remove_abandoned
from depthloom.preview import printable
from depthloom.result import Result
from depthloom.view.entities import CameraMaps, WorldView
from depthloom.view.layout import FRAME, PAUSE, TIME, Timeline, layout
from depthloom.view.runtime import chunk, open_window, rr, without_statistics

_APPLICATION = "depthloom"


class RerunRecording(ExitStack):
    """Opens the viewer and the file at the first frame. The file is moved to `path` if the `with` block succeeds."""

    def __init__(self, capture: Capture, view: bool, path: Path | None) -> None:
        super().__init__()
        self._title, self._wants_window, self._path = printable(capture.root.resolve().name), view, path
        self._timeline, self._world = Timeline(capture.entries), WorldView(len(capture))
        self._maps: dict[str, CameraMaps] = defaultdict(CameraMaps)
        self._panels: list[str] = []
        # Keyed by the viewer's process, or None for the file. Separate streams let the file go on if the viewer closes.
        self._streams: dict[Popen[bytes] | None, Any] = {}
        self.enter_context(without_statistics())

    @property
    def is_closed(self) -> bool:
        """Whether the user has closed the viewer, and there is no file."""
        return bool(self._streams) and not self._open_streams()

    def add(
        self, frame: Frame, result: Result | None, camera: Calibration, points: np.ndarray, rgb: np.ndarray, title: str
    ) -> None:
        """Log one frame. `points` are in camera coordinates, unprojected with `camera`; `title` names the 3D view."""
        timeline, name = self._timeline, self._timeline.camera(frame.name)
        depth = float(np.median(points[:, 2] if len(points) else frame.measured[frame.measured > 0]))
        maps = self._maps[name].of(frame, result)
        entities: dict[str, Any] = {}
        for other, end in timeline.ends.items():
            if timeline.has_stamps and end + PAUSE < (frame.nanoseconds or 0):
                entities |= self._world.clear_camera(other)
        entities |= {f"{name}/{panel}": maps.get(panel, rr.Clear(recursive=False)) for panel in {*self._panels, *maps}}
        entities |= self._world.of(name, camera, frame.world_from_camera, points, rgb, depth)
        entities[f"{name}/name"] = rr.TextDocument(printable(frame.name))
        if not self._streams:
            self._begin()
        if maps.keys() - self._panels:  # resend the layout when a new panel appears, such as the first image
            self._panels = list(dict.fromkeys([*maps, *self._panels]))
            is_wide = frame.measured.shape[1] >= 2 * len(frame.measured)
            arranged = layout(timeline, self._panels, is_wide, depth, title, frame.world_from_camera is not None)
            for stream in self._open_streams():
                stream.send_blueprint(arranged)
        for stream in self._open_streams():
            stream.set_time(FRAME, sequence=timeline.steps[frame.name])
            if timeline.has_stamps:
                stream.set_time(TIME, timestamp=np.datetime64(frame.nanoseconds, "ns"))
            for path, entity in entities.items():
                stream.log(path, entity, strict=True)

    def _begin(self) -> None:
        if self._wants_window:
            viewer, url = self.enter_context(open_window())
            self._streams[viewer] = self._stream(rr.GrpcSink(url))
        if self._path is not None:
            self._streams[None] = self._stream(rr.FileSink(self.enter_context(whole_file(self._path))))

    def _stream(self, sink: Any) -> Any:
        stream = rr.RecordingStream(_APPLICATION, recording_id=uuid.uuid4())
        self.callback(stream.disconnect)
        stream.set_sinks(sink)
        stream.set_log_time_enabled(False)
        stream.send_recording_name(self._title)
        return stream

    def _open_streams(self) -> list[Any]:
        return [stream for viewer, stream in self._streams.items() if viewer is None or viewer.poll() is None]


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """Write atomically, and raise if the file lacks its closing index, since Rerun only logs write errors."""
    remove_abandoned({path})
    with atomic_path(path) as partial:
        yield partial
        try:
            chunk.RrdReader(partial).store()
        except (RuntimeError, ValueError, OSError) as error:
            raise OSError(errno.EIO, "the recording was cut short", str(path)) from error


def is_own_recording(path: Path) -> bool:
    try:
        with without_statistics():
            return {each.application_id for each in chunk.RrdReader(path).recordings()} == {_APPLICATION}
    except (RuntimeError, ValueError):
        return False
