"""What the viewer shows when it opens: the cloud from behind the camera, and the maps beside it."""

from collections.abc import Sequence
from typing import Any

from depthloom.view.runtime import blueprint, rr
from depthloom.view.space import EYE
from depthloom.view.timeline import FRAME, TIME, Timeline

_RATE, _TRAIL = 10, 30  # frames a second, and frames whose clouds are shown together
_BACKGROUND, _BEHIND_CLOUDS = (18, 18, 22), (62, 70, 84)  # shadows would vanish against black
_WIDE = 2  # frames of this aspect ratio or more are stacked


def layout(
    timeline: Timeline, maps: Sequence[str], aspect: float, reach: float, cloud_title: str, has_poses: bool
) -> Any:
    """`maps` are the names of each camera's panels, and `reach` is the scene's typical depth."""
    cameras = [_panels(camera, maps, aspect) for camera in timeline.cameras]
    spaces = [_space(timeline, cloud_title, reach, None)]
    if has_poses and max(timeline.steps.values()):
        spaces.append(_space(timeline, f"last {_TRAIL} frames", reach, _since(_TRAIL)))
    return blueprint.Blueprint(
        blueprint.Horizontal(_tabs(spaces), _tabs(cameras), column_shares=[3, 2] if aspect >= _WIDE else [1, 1]),
        blueprint.BlueprintPanel(state="collapsed"),
        blueprint.SelectionPanel(state="collapsed"),
        blueprint.TimePanel(state="collapsed", timeline=FRAME, fps=_RATE),
        auto_views=False,
    )


def _tabs(parts: list[Any]) -> Any:
    return blueprint.Tabs(*parts, active_tab=0) if len(parts) > 1 else parts[0]


def _panels(camera: str, maps: Sequence[str], aspect: float) -> Any:
    views = [blueprint.Spatial2DView(origin=f"{camera}/{name}", name=name, background=_BACKGROUND) for name in maps]
    grid = blueprint.Grid(*views, grid_columns=1 if aspect >= _WIDE or len(views) < 3 else 2)
    caption = blueprint.TextDocumentView(origin=f"{camera}/name", name="frame")
    return blueprint.Vertical(grid, caption, row_shares=[12, 1], name=camera)


def _space(timeline: Timeline, title: str, reach: float, clouds_since: Any) -> Any:
    overrides = {f"{camera}/path": _since(None) for camera in timeline.cameras}
    if clouds_since is not None:
        overrides |= {f"{camera}/cloud": clouds_since for camera in timeline.cameras}
    # In the leading camera's axes, where y is down. Several cameras may look all round, so the eye rises.
    height = 0.35 if len(timeline.cameras) == 1 else 1.0
    return blueprint.Spatial3DView(
        origin=EYE,
        name=title,
        contents=[f"/{camera}/{part}/**" for camera in timeline.cameras for part in ("cloud", "pose", "path")],
        background=_BEHIND_CLOUDS,
        line_grid=False,
        eye_controls=blueprint.EyeControls3D(
            position=(0, -height * reach, -(0.3 + height) * reach), look_target=(0, 0, reach), eye_up=(0, -1, 0)
        ),
        overrides=overrides,
    )


def _since(frames: int | None) -> Any:
    """From so many frames back, or from the first, up to the one that is shown."""
    at = rr.TimeRangeBoundary.cursor_relative
    starts = dict.fromkeys((FRAME, TIME), rr.TimeRangeBoundary.infinite())
    if frames is not None:
        starts = {FRAME: at(seq=1 - frames), TIME: at(seconds=-frames / _RATE)}
    return blueprint.VisibleTimeRanges(
        [rr.VisibleTimeRange(name, start=start, end=at()) for name, start in starts.items()]
    )
