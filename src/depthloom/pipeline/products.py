"""Helpers that the outputs share: which pixels of a result to keep, which camera to use, and the preview's panels."""

import math

import numpy as np

from depthloom.captures.frame import Frame
from depthloom.errors import InputError
from depthloom.geometry.calibration import Calibration
from depthloom.geometry.maps import size_of
from depthloom.geometry.sky import is_sky_or_rim
from depthloom.geometry.validity import USUAL_FOV, as_maps, sure_sky, valid_pixels
from depthloom.io.units import UnknownUnitError
from depthloom.pipeline.settings import UncertaintyLimit
from depthloom.preview import ColourScale, Panel, depth_scale, error_scale, shaded_normals
from depthloom.result import Result


def is_sky(result: Result) -> np.ndarray:
    """The sky and its rim; nothing if the model does not estimate the sky."""
    return np.zeros(result.depth.shape, bool) if result.sky is None else is_sky_or_rim(result.sky)


def require_uncertainty(result: Result) -> None:
    if result.uncertainty is None:
        raise InputError("this model gives no uncertainty; use a -lite one, or drop the uncertainty options.")


def valid_mask(result: Result, limit: UncertaintyLimit | None, step: float = 1.0) -> np.ndarray:
    """`result.valid`, at the limit of --max-uncertainty. An absolute limit is in units of `step` metres."""
    if limit is None:
        return np.asarray(result.valid)
    require_uncertainty(result)
    share, length = (limit.amount, math.inf) if limit.is_relative else (math.inf, limit.amount * step)
    return valid_pixels(as_maps(result), share, length)


def robot_depth(result: Result, valid: np.ndarray | None) -> np.ndarray:
    """The depth for ROS: 0 where not `valid`, and infinite in sure sky. With no mask it is dense, with all its sky."""
    depth = np.array(result.depth) if valid is None else np.asarray(result.depth * valid)
    if result.sky is not None:
        np.copyto(depth, np.inf, where=is_sky(result) if valid is None else sure_sky(result.sky))
    return depth


def metric_camera(frame: Frame, purpose: str) -> Calibration:
    """The frame's calibration. Raises unless there is one, and the depth is in metres."""
    if frame.calibration is None:
        missing = InputError(f"{purpose} needs the camera's intrinsics; give --calib, or --fov in degrees.")
        raise frame.calibration_error or missing
    if frame.unit is None:
        raise UnknownUnitError(frame.measured, purpose)
    return frame.calibration


def camera_to_draw(frame: Frame) -> tuple[Calibration, str]:
    """The frame's calibration, or a default field of view; and a suffix for titles that states any such guess."""
    if frame.calibration:
        return frame.calibration, ""
    return Calibration.from_fov(USUAL_FOV, size_of(frame.measured)), f", if the view is {USUAL_FOV}° wide"


def ground_scale(result: Result) -> ColourScale:
    return depth_scale(result.depth[~is_sky(result)])


def preview_panels(frame: Frame, result: Result, job: str, written: np.ndarray | None = None) -> list[Panel]:
    """The panels of --preview. `written` is the depth as saved for --trainer, with uncertain pixels set to 0."""
    unit = frame.scale or ("as stored" if frame.unit is None else "m")
    scale, sky = ground_scale(result), is_sky(result)
    if job == "project":
        title = f"{np.count_nonzero(result.depth):,} points ({unit}): their edges should follow the image's"
        return [Panel(title, result.depth, scale, backdrop=frame.image)]
    height, width = frame.measured.shape
    title = f"input ({unit}): {width}×{height}, {(frame.measured > 0).mean():.1%} measured"
    panels = [] if frame.image is None else [Panel("image", frame.image)]
    panels.append(Panel(title, frame.measured, scale))
    panels.append(Panel(f"result ({unit})" + "; the sky is grey" * bool(sky.any()), result.depth, scale, sky=sky))
    if result.uncertainty is not None:
        share = 100 * result.uncertainty / result.depth
        highest = min(error_scale(share[~sky]).high, 20)
        panels.append(Panel("uncertainty (% of depth)", share, ColourScale(0, highest, "error"), sky=sky))
    if written is not None:
        panels.append(Panel(f"written: {(written > 0).mean():.0%} of the pixels, and the rest 0", written, scale))
    if job != "complete":  # normals reveal noise that a depth colour map hides
        camera, note = camera_to_draw(frame)
        for name, depth in (("input", frame.measured), ("result", result.depth)):
            normals = shaded_normals(depth, camera.resized(size_of(depth)).intrinsics)
            panels.append(Panel(f"{name}'s normals{note}", normals))
    return panels
