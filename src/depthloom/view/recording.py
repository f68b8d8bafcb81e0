"""A run's frames as a Rerun recording, which goes to a viewer, to a file, or to both."""

import os
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from depthloom.captures.capture import Capture
from depthloom.captures.frame import Frame
from depthloom.geometry import Calibration
from depthloom.io.atomic import atomic_path, remove_abandoned
from depthloom.result import Result
from depthloom.view.file import check_whole
from depthloom.view.layout import layout
from depthloom.view.maps import Maps
from depthloom.view.runtime import APPLICATION, rr, unreported
from depthloom.view.space import Space
from depthloom.view.timeline import FRAME, PAUSE, TIME, Timeline
from depthloom.view.window import Window, open_window


class Recording(ExitStack):
    """The viewer and the file begin with the first frame. The file takes its place if the block succeeds."""

    def __init__(self, capture: Capture, view: bool, path: Path | None) -> None:
        super().__init__()
        self._title, self._wants_window, self._path = _text(capture.root.resolve().name), view, path
        self._timeline, self._space = Timeline(capture.sources), Space(len(capture))
        self._maps = {camera: Maps() for camera in self._timeline.cameras}
        self._panels: list[str] = []
        self._window: Window | None = None
        self._to_window: Any = None
        self._to_file: Any = None
        self.enter_context(unreported())

    @property
    def is_closed(self) -> bool:
        """Whether the user has closed the viewer, and there is no file."""
        return self._path is None and self._window is not None and not self._window.is_open

    def add(
        self,
        frame: Frame,
        result: Result | None,
        calibration: Calibration,
        points: np.ndarray,
        colours: np.ndarray,
        cloud_title: str,
    ) -> None:
        """`points` are in the camera's frame, on the grid of `calibration`."""
        camera = self._timeline.camera(frame.name)
        reach = float(np.median(points[:, 2] if len(points) else frame.measured[frame.measured > 0]))
        maps = self._maps[camera].of(frame, result)
        entities: dict[str, Any] = {}
        for other, end in self._timeline.ends.items():
            if self._timeline.has_stamps and end + PAUSE < (frame.nanoseconds or 0):
                entities |= self._space.without(other)
        entities |= {f"{camera}/{name}": maps.get(name, rr.Clear(recursive=False)) for name in {*self._panels, *maps}}
        entities |= self._space.of(camera, calibration, frame.world_from_camera, points, colours, reach)
        entities[f"{camera}/name"] = rr.TextDocument(_text(frame.name))
        plan = None
        if not self._panels:
            self._begin()
        if maps.keys() - self._panels:  # a first frame may lack its picture
            self._panels = list(dict.fromkeys([*maps, *self._panels]))
            height, width = frame.measured.shape
            has_poses = frame.world_from_camera is not None
            plan = layout(self._timeline, self._panels, width / height, reach, cloud_title, has_poses)
        for stream in self._streams():
            if plan is not None:
                stream.send_blueprint(plan)
            stream.set_time(FRAME, sequence=self._timeline.steps[frame.name])
            if self._timeline.has_stamps:
                stream.set_time(TIME, timestamp=np.datetime64(frame.nanoseconds, "ns"))
            for path, entity in entities.items():
                stream.log(path, entity, strict=True)

    def _begin(self) -> None:
        if self._wants_window:
            self._window = self.enter_context(open_window())
            self._to_window = self.enter_context(self._shown_in(self._window))
        if self._path is not None:
            self._to_file = self.enter_context(self._saved_as(self._path))

    def _streams(self) -> list[Any]:
        """Each has its own, so that a viewer which is closed takes nothing from the file."""
        is_open = self._window is not None and self._window.is_open
        return [stream for stream in (self._to_file, self._to_window if is_open else None) if stream is not None]

    def _stream(self, sink: Any) -> Any:
        stream = rr.RecordingStream(APPLICATION, recording_id=uuid.uuid4())
        stream.set_sinks(sink)
        stream.set_log_time_enabled(False)
        stream.send_recording_name(self._title)
        return stream

    @contextmanager
    def _shown_in(self, window: Window) -> Iterator[Any]:
        stream = self._stream(rr.GrpcSink(window.url))
        try:
            yield stream
        finally:
            stream.disconnect()

    @contextmanager
    def _saved_as(self, path: Path) -> Iterator[Any]:
        remove_abandoned({path})
        with atomic_path(path) as partial:
            stream = self._stream(rr.FileSink(partial))
            try:
                yield stream
            finally:
                stream.disconnect()
            check_whole(partial, path)


def _text(name: str) -> str:
    """A file's name need not be valid text."""
    return os.fsencode(name).decode(errors="backslashreplace")
