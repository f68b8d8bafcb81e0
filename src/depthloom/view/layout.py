"""Each frame's position on a Rerun recording's timeline, and the viewer's initial layout (its blueprint)."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from depthloom.captures.capture import Entry
from depthloom.view.runtime import blueprint, rr

FRAME, TIME = "frame", "time"  # the names of the recording's two timelines
PAUSE = 10**9  # a gap of this many nanoseconds between frames is treated as a break in the recording
VIEWPOINT = "viewpoint.leader"  # the entity that the 3D view follows; the dot keeps it distinct from camera names
_FPS, _RECENT_FRAMES = 10, 30
_BACKGROUND, _BEHIND_CLOUDS = (18, 18, 22), (62, 70, 84)  # the 3D background is grey so that dark points show


class Timeline:
    """Numbers the frames. With timestamps, simultaneous frames share a step; without, each camera counts from 0."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        self.cameras: dict[str, str] = {}  # the entity path of each folder of frames
        self.has_stamps = all(entry.nanoseconds is not None for entry in entries)
        self.steps: dict[str, int] = {}
        self.ends: dict[str, int] = {}  # each camera's last timestamp
        counts: Counter[str] = Counter()
        step, present = 0, dict[str, int]()
        for entry in entries:
            camera, stamp = self.camera(entry.name), entry.nanoseconds or 0
            if camera in present or stamp > min(present.values(), default=stamp) + PAUSE:
                step, present = step + 1, {}
            present[camera] = self.ends[camera] = stamp
            self.steps[entry.name] = step if self.has_stamps else counts[camera]
            counts[camera] += 1

    def camera(self, frame: str) -> str:
        if (folder := frame.rpartition("/")[0]) not in self.cameras:
            plain = re.sub(r"[^\w-]", "_", folder).strip("_") or "camera"
            while plain in self.cameras.values():
                plain += "_"
            self.cameras[folder] = plain
        return self.cameras[folder]


def layout(timeline: Timeline, maps: Sequence[str], is_wide: bool, depth: float, title: str, has_poses: bool) -> Any:
    """The blueprint: a 3D view named `title` beside each camera's 2D `maps`. `depth` is the scene's typical depth."""
    cameras = list(timeline.cameras.values())
    spaces = [_space(cameras, title, depth, None)]
    if has_poses and max(timeline.steps.values()):
        spaces.append(_space(cameras, f"last {_RECENT_FRAMES} frames", depth, _RECENT_FRAMES))
    panels = [_panels(camera, maps, 1 if is_wide or len(maps) < 3 else 2) for camera in cameras]
    halves = [blueprint.Tabs(*parts, active_tab=0) if len(parts) > 1 else parts[0] for parts in (spaces, panels)]
    return blueprint.Blueprint(
        blueprint.Horizontal(*halves, column_shares=[3, 2] if is_wide else [1, 1]),
        blueprint.BlueprintPanel(state="collapsed"),
        blueprint.SelectionPanel(state="collapsed"),
        blueprint.TimePanel(state="collapsed", timeline=FRAME, fps=_FPS),
        auto_views=False,
    )


def _panels(camera: str, maps: Sequence[str], columns: int) -> Any:
    views = [blueprint.Spatial2DView(origin=f"{camera}/{name}", name=name, background=_BACKGROUND) for name in maps]
    caption = blueprint.TextDocumentView(origin=f"{camera}/name", name="frame")
    return blueprint.Vertical(blueprint.Grid(*views, grid_columns=columns), caption, row_shares=[12, 1], name=camera)


def _space(cameras: Sequence[str], title: str, depth: float, frames: int | None) -> Any:
    """A 3D view of the camera paths so far and the clouds of the last `frames` frames (if None, the current frame)."""
    overrides = {f"{camera}/path": _since(None) for camera in cameras}
    overrides |= {f"{camera}/cloud": _since(frames) for camera in cameras if frames}
    # Put the eye above and behind the first camera (y is down), and higher with several cameras, to see all round.
    height = 0.35 if len(cameras) == 1 else 1.0
    eye = (0, -height * depth, -(0.3 + height) * depth)
    return blueprint.Spatial3DView(
        origin=VIEWPOINT,
        name=title,
        contents=[f"/{camera}/{part}/**" for camera in cameras for part in ("cloud", "pose", "path")],
        background=_BEHIND_CLOUDS,
        line_grid=False,
        eye_controls=blueprint.EyeControls3D(position=eye, look_target=(0, 0, depth), eye_up=(0, -1, 0)),
        overrides=overrides,
    )


def _since(frames: int | None) -> Any:
    """The visible time range that covers the last `frames` frames up to the current one, or all so far if None."""
    at = rr.TimeRangeBoundary.cursor_relative
    starts = dict.fromkeys((FRAME, TIME), rr.TimeRangeBoundary.infinite())
    if frames is not None:
        starts = {FRAME: at(seq=1 - frames), TIME: at(seconds=-frames / _FPS)}
    ranges = [rr.VisibleTimeRange(name, start=start, end=at()) for name, start in starts.items()]
    return blueprint.VisibleTimeRanges(ranges)
