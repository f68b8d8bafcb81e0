"""What --view and --rrd are given of each frame. Importing this imports Rerun."""

from dataclasses import replace
from warnings import warn

from depthloom.captures.frame import Frame
from depthloom.geometry.maps import resize_image, size_of
from depthloom.geometry.projection import unproject
from depthloom.pipeline import products
from depthloom.pipeline.clouds import frame_cloud
from depthloom.pipeline.settings import Outputs, UncertaintyLimit
from depthloom.preview import depth_scale
from depthloom.result import Result
from depthloom.view.recording import RerunRecording


def show(
    recording: RerunRecording, frame: Frame, result: Result, job: str, limit: UncertaintyLimit | None, step: float
) -> None:
    """The cloud is the one that --cloud writes. Where that would be refused, it is drawn as well as can be."""
    if frame.unit is None and frame.world_from_camera is not None:
        warn("the viewer leaves the poses out, as the depth's unit is unknown; give --unit.", stacklevel=1)
        frame = replace(frame, world_from_camera=None)
    size, (camera, note) = size_of(result.depth), products.camera_to_draw(frame)
    camera = camera.resized(size)
    if job == "project":
        picture = depth_scale(result.depth).colours(result.depth) if frame.image is None else frame.image
        colours = resize_image(picture, size)[result.depth > 0]
        recording.add(frame, None, camera, unproject(result.depth, camera), colours, f"cloud{note}")
        return
    drawn = replace(frame, calibration=camera, unit=frame.unit or 1.0)
    cloud = frame_cloud(drawn, result, Outputs(max_uncertainty=limit), step)
    assert cloud.colours is not None
    kept = replace(result, depth=result.depth * products.trusted(result, limit, step))
    recording.add(frame, kept, camera, cloud.points, cloud.colours, f"cloud{note}")
