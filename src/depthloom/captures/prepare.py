"""Converting a recorded frame for a job, so that its depth is a map in the camera's view."""

from dataclasses import replace
from warnings import warn

import numpy as np

from depthloom.captures import deskewing
from depthloom.captures.frame import Frame
from depthloom.captures.inputs import MAP_JOBS, Inputs, Job
from depthloom.errors import InputError
from depthloom.geometry import maps, spin
from depthloom.geometry.calibration import Calibration, fit
from depthloom.geometry.maps import Size, is_dense, resize_image, shows_same_view, size_of
from depthloom.geometry.projection import project, unproject
from depthloom.io.units import UnknownUnitError

UNIT_MISMATCH = 3.0  # truth/depth ratio that implies different units; mm and 1/256 m differ 3.9 times


def prepare(frame: Frame, job: Job, options: Inputs) -> Frame:
    """Deskew and project a scan; or mask a depth map and register it to the image."""
    if frame.scan is not None:
        frame = _projected(frame, job, options)
    else:
        frame = _checked_calibration(_masked(frame, job, options.min_confidence), job)
        frame = replace(frame, velocity=deskewing.camera_velocity(frame))
        is_unregistered = frame.depth is not None and frame.calibration and frame.calibration.depth_camera
        frame = _registered(frame, job, options.size) if is_unregistered else _aligned(frame, job, options)
    if frame.depth is not None and frame.truth is not None:
        _check_same_unit(frame.depth, frame.truth, frame.name)
    return frame


def warn_unless_metres(depth: np.ndarray) -> None:
    if maps.is_implausibly_far(depth):
        warn("most of the depth is beyond 500 m; if the input is in millimetres, give --unit mm.", stacklevel=1)


def _projected(frame: Frame, job: Job, options: Inputs) -> Frame:
    if job in MAP_JOBS:
        raise InputError(f"{job} takes a depth map, and this is a point cloud; use `depthloom complete`.")
    if frame.calibration is None and options.fov is None:
        raise frame.calibration_error or InputError("a point cloud needs a calibration to be projected; give --calib.")
    image, camera = _target(frame, options.size, options.fov)
    frame, as_measured = deskewing.deskew(replace(frame, image=image, calibration=camera), options.deskew)
    assert frame.scan is not None and frame.calibration is not None
    scan, camera = frame.scan, frame.calibration
    depth = project(scan, camera, drop_hidden=options.drop_hidden)
    # A ROS cloud may be in a fixed frame such as `odom`, whose origin is far from the camera.
    may_be_far = frame.sweep.trajectory is not None or (frame.frame_id and frame.sweep.is_compensated)
    # A missing or mis-scaled transform can still put some points in the image and go unnoticed, so warn.
    if camera.camera_from_lidar is None:
        warn("no camera_from_lidar is given, so the points are taken to be in the camera's frame.", stacklevel=1)
    elif not may_be_far and (offset := np.linalg.norm(camera.camera_from_lidar[:3, 3])) > 20:
        warn(f"the camera is {offset:.4g} m from the scan's origin; is the transform in metres?", stacklevel=1)
    if frame.scale is None:
        warn_unless_metres(depth)
    if job == "score" and frame.may_have_lines:
        frame = replace(frame, lines=spin.lines_of_projection(scan.points, camera, as_measured))
    scan = replace(scan, points=scan.points.astype(np.float32, copy=False))
    return replace(frame, depth=depth, scan=scan)


def _target(frame: Frame, size: Size | None, fov: float | None = None) -> tuple[np.ndarray | None, Calibration]:
    """The image and the camera that points are projected into, both at `size` if that is given."""
    image, calibration = frame.image, frame.calibration
    pixels = frame.truth if image is None else image
    recorded = size_of(pixels) if pixels is not None else (calibration and calibration.size) or size
    if recorded is None:
        raise InputError("the calibration does not give the image's size; add --image, or --size WxH.")
    if calibration is None or fov is not None:
        transform = calibration.camera_from_lidar if calibration else None
        calibration = replace(Calibration.from_fov(fov or 0, recorded), camera_from_lidar=transform)
    camera = fit(calibration, [recorded])
    if size is None:
        return image, camera
    return None if image is None else resize_image(image, size), camera.resized(size)


def _masked(frame: Frame, job: Job, lowest: float | None) -> Frame:
    depth, confidence = frame.depth, frame.confidence
    if depth is None or confidence is None:
        return frame
    if confidence.shape != depth.shape:
        raise InputError(
            f"the confidence map is {confidence.shape[1]}×{confidence.shape[0]} and the depth "
            f"{depth.shape[1]}×{depth.shape[0]}; give one of the depth's size."
        )
    kept = depth * (confidence > 0 if lowest is None else confidence >= lowest)
    if depth.any() and not kept.any() and job not in ("read", "score"):
        raise InputError(f"the confidence reaches only {confidence.max():g}, so no depth is left to use.")
    return replace(frame, depth=kept, confidence=None)


def _checked_calibration(frame: Frame, job: Job) -> Frame:
    camera = frame.calibration
    if camera is None:
        return _without_calibration(frame, frame.calibration_error) if frame.calibration_error else frame
    if camera.time_offset:
        warn("the rig's time_offset is not applied: it is for scans, and this is a map.", stacklevel=1)
    if camera.depth_camera is None or frame.depth is None or "calibration" not in frame.optional or job == "project":
        return frame
    # The depth may be registered already, so use an automatically found rig only if the depth camera's size matches.
    if frame.image is not None and frame.unit and camera.depth_camera.size == size_of(frame.depth) != camera.size:
        return frame
    return _without_calibration(frame, InputError("it would move the depth to another camera; --calib asks for that."))


def _without_calibration(frame: Frame, error: InputError) -> Frame:
    if not frame.can_do_without(error):
        raise error
    warn(f"{frame.optional.get('calibration', 'the calibration')} is not used: {error}", stacklevel=1)
    return replace(frame, calibration=None, calibration_error=error)


def _registered(frame: Frame, job: Job, size: Size | None) -> Frame:
    """Reprojects the depth from the depth camera into the colour camera."""
    assert frame.calibration is not None and frame.calibration.depth_camera is not None
    if frame.unit is None:
        raise UnknownUnitError(frame.measured, "Moving depth to the colour camera")
    depth_camera = fit(frame.calibration.depth_camera, [size_of(frame.measured)])
    image, camera = _target(frame, size)
    assert camera.size is not None
    # denoise and upsample need a dense map, so project at the depth camera's focal length if that is shorter.
    zoom = min(depth_camera.intrinsics[0, 0] / camera.intrinsics[0, 0], 1) if job in MAP_JOBS else 1
    grid, points = maps.scaled(camera.size, zoom), unproject(frame.measured, depth_camera)
    depth = project(points, camera.resized(grid), drop_hidden=True) if len(points) else np.zeros(grid, np.float32)
    return replace(frame, depth=depth, image=image, calibration=camera)


def _aligned(frame: Frame, job: Job, options: Inputs) -> Frame:
    """Fits the image and calibration to a depth map that is registered already, but may differ in resolution."""
    if job == "project":
        raise frame.calibration_error or InputError(
            "a depth map is projected only if the calibration has a depth_camera; add one, or give a scan."
        )
    grid, size, fov = size_of(frame.best_depth), options.size, options.fov
    image = frame.image if job == "read" else _fitting_image(frame, grid, size)
    sizes = [size_of(each) for each in (image, frame.depth, frame.truth) if each is not None]
    camera = frame.calibration if fov is None else Calibration.from_fov(fov, sizes[0])
    try:
        camera = camera and fit(camera, sizes)
    except InputError as error:
        frame, camera = _without_calibration(frame, error), None
    # RealSense pads decimated depth with zeros that the image does not cover. `view` is the size without the padding.
    content = None if image is None else maps.find_content(frame.measured, sizes[0])
    view = content.size if content else grid
    if content and camera:
        camera = camera.cropped(0, 0, view) if camera.size == grid else camera.resized(view)
        camera = camera if job == "upsample" or size else replace(camera, size=grid)
    if image is not None and job == "complete" and frame.shrinks_image and shows_same_view(sizes[0], view):
        margins = (0, grid[0] - view[0]), (0, grid[1] - view[1]), (0, 0)
        image = resize_image(image, size) if size else np.pad(resize_image(image, view), margins, "edge")
    # Estimate sparse depth's LiDAR lines only with a calibration that the user or the data set specified.
    wants_lines = job == "score" and frame.may_have_lines and "calibration" not in frame.optional
    if wants_lines and camera and frame.depth is not None and not is_dense(frame.depth):
        frame = replace(frame, lines=spin.lines_by_pitch(frame.depth, camera.resized(size_of(frame.depth)).intrinsics))
    return replace(frame, image=image, calibration=camera)


def _fitting_image(frame: Frame, grid: Size, size: Size | None) -> np.ndarray | None:
    image, is_found = frame.image, "image" in frame.optional
    if image is None or not is_found or size_of(image) == size or shows_same_view(size_of(image), grid):
        return image
    warn(
        f"the image ({frame.optional['image']}) is not used: it is {image.shape[1]}×{image.shape[0]} and the "
        f"depth {grid[1]}×{grid[0]}, which is another view. Give --calib with a depth_camera.",
        stacklevel=1,
    )
    return None


def _check_same_unit(depth: np.ndarray, truth: np.ndarray, name: str) -> None:
    both = (depth > 0) & (truth > 0) if depth.shape == truth.shape else np.zeros(0, bool)
    if both.any():
        ratio = np.median(truth[both] / depth[both])
    elif is_dense(depth) and is_dense(truth):
        ratio = np.median(truth[truth > 0]) / np.median(depth[depth > 0])
    else:
        return
    if not 1 / UNIT_MISMATCH < ratio < UNIT_MISMATCH:
        raise InputError(
            f"the truth is about {ratio:.3g} times the depth of {name}; check --unit, and save both in the same unit."
        )
