"""Where each frame stands in a recording, and what the viewer shows when it opens."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from depthloom.captures.capture import Entry
from depthloom.view.runtime import blueprint, rr

FRAME, TIME = "frame", "time"  # the two timelines
PAUSE = 10**9  # nanoseconds without a frame, after which another moment or drive has begun
VIEWPOINT = "viewpoint.leader"  # the entity that the 3D view follows. No camera's name has a dot
_FPS, _RECENT_FRAMES = 10, 30
_BACKGROUND, _BEHIND_CLOUDS = (18, 18, 22), (62, 70, 84)  # shadows would vanish against black


class Timeline:
    """Frames of one moment share a step. Without stamps, each camera counts its own."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        self.cameras: dict[str, str] = {}  # the entity path of each folder of frames
        self.has_stamps = all(entry.nanoseconds is not None for entry in entries)
        self.steps: dict[str, int] = {}
        self.ends: dict[str, int] = {}  # each camera's last stamp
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
    """The cloud, called `title`, from behind the camera, and each camera's `maps`. `depth` is the typical one."""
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
    """With the whole path so far, and the clouds of the last `frames`, or else of one."""
    overrides = {f"{camera}/path": _since(None) for camera in cameras}
    overrides |= {f"{camera}/cloud": _since(frames) for camera in cameras if frames}
    # In the first camera's axes, where y is down. Several cameras may look all round, so the eye rises.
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
    """From so many frames back, or from the first, up to the one that is shown."""
    at = rr.TimeRangeBoundary.cursor_relative
    starts = dict.fromkeys((FRAME, TIME), rr.TimeRangeBoundary.infinite())
    if frames is not None:
        starts = {FRAME: at(seq=1 - frames), TIME: at(seconds=-frames / _FPS)}
    return blueprint.VisibleTimeRanges(
        [rr.VisibleTimeRange(name, start=start, end=at()) for name, start in starts.items()]
    )
