"""The one place where a frame is made: units are applied, and points and depth are put on the camera's grid."""

from dataclasses import dataclass, replace
from warnings import warn

import numpy as np

from depthloom.captures.deskewing import place, velocity_of
from depthloom.captures.frame import Frame, is_dense, resize_image, shows_same_view, size_of
from depthloom.captures.inputs import MAP_JOBS, Job
from depthloom.captures.lines import lines_by_pitch, lines_of_projection
from depthloom.captures.listing import Entry, Listing
from depthloom.captures.units import Units, check_comparable, warn_unless_metres
from depthloom.errors import InputError
from depthloom.geometry.calibration import Calibration, Size
from depthloom.geometry.fitting import fit, implied_size
from depthloom.geometry.padding import find_content
from depthloom.geometry.projection import project, unproject
from depthloom.geometry.scan import Scan
from depthloom.io.units import UnknownUnitError


@dataclass(frozen=True)
class Assembly:
    listing: Listing
    job: Job
    units: Units
    size: Size | None
    fov: float | None
    drop_hidden: bool
    min_confidence: float | None
    deskew: bool | None = None

    def frame(self, entry: Entry) -> Frame:
        label = str(entry.path or entry.name)
        frame = Frame(
            truth=self.units.of_map(entry.truth(), f"the truth of {label}")[0] if entry.truth else None,
            shrunk={factor: self.units.of_map(read(), label)[0] for factor, read in entry.shrunk.items()},
            name=entry.name,
            calibration=self._calibration(entry),
            world_from_camera=entry.world_from_camera,
            nanoseconds=entry.nanoseconds,
            frame_id=entry.frame_id,
            camera_from_frame=entry.camera_from_frame,
            orientation=entry.orientation() if entry.orientation else 1,
            scale=self.listing.scale,
        )
        measured = entry.measured() if entry.measured else None
        if isinstance(measured, Scan):
            frame = self._from_scan(frame, entry, self.units.of_scan(measured.returns(), label))
        else:
            frame = replace(frame, velocity=velocity_of(entry))
            if frame.calibration and frame.calibration.time_offset:
                warn("the rig's time_offset is not applied: it is for scans, and this is a map.", stacklevel=1)
            if measured is not None:
                depth, unit = self.units.of_map(measured, label)
                frame = replace(frame, depth=self._confident(depth, entry), unit=unit, stored=measured.encoding)
            frame = self._without_doubtful_rig(frame, entry) if measured is not None else frame
            is_apart = measured is not None and frame.calibration and frame.calibration.depth_camera
            frame = self._registered(frame, entry) if is_apart else self._aligned(frame, entry)
        if frame.depth is not None and frame.truth is not None:
            check_comparable(frame.depth, frame.truth, label)
        return frame

    def _calibration(self, entry: Entry) -> Calibration | None:
        try:
            return entry.calibration() if entry.calibration else None
        except InputError as error:
            self._do_without_calibration(error)
            return None

    def _do_without_calibration(self, error: InputError) -> None:
        if not self.listing.calibration_is_spare:
            raise error
        warn(f"{self.listing.origins['calibration']} is not used: {error}", stacklevel=1)

    def _without_doubtful_rig(self, frame: Frame, entry: Entry) -> Frame:
        """A rig that was only found moves depth if the sizes show that it has not been moved already."""
        rig = frame.calibration
        if rig is None or rig.depth_camera is None or not self.listing.calibration_is_spare or self.job == "project":
            return frame
        if entry.image and frame.unit and rig.depth_camera.size == size_of(frame.measured) != rig.size:
            return frame
        self._do_without_calibration(InputError("it would move the depth to another camera; --calib asks for that."))
        return replace(frame, calibration=None)

    def _image_of(self, size: Size, entry: Entry) -> np.ndarray | None:
        image = entry.image(size) if entry.image else None
        if image is None or not self.listing.image_is_spare or self.job == "read":
            return image
        if shows_same_view(size_of(image), size) or size_of(image) == self.size:
            return image
        warn(
            f"the image ({self.listing.origins['image']}) is not used: it is {image.shape[1]}×{image.shape[0]} and the "
            f"depth {size[1]}×{size[0]}, which is another view. Give --calib with a depth_camera.",
            stacklevel=1,
        )
        return None

    def _confident(self, depth: np.ndarray, entry: Entry) -> np.ndarray:
        if entry.confidence is None or self.min_confidence == 0:
            return depth
        confidence = entry.confidence()
        if confidence.shape != depth.shape:
            raise InputError(
                f"the confidence map is {confidence.shape[1]}×{confidence.shape[0]} and the depth "
                f"{depth.shape[1]}×{depth.shape[0]}; give one of the depth's size."
            )
        kept = depth * (confidence > 0 if self.min_confidence is None else confidence >= self.min_confidence)
        if depth.any() and not kept.any() and self.job not in ("read", "score"):
            raise InputError(f"the confidence reaches only {confidence.max():g}, so no depth is left to use.")
        return kept

    def _aligned(self, frame: Frame, entry: Entry) -> Frame:
        if self.job == "project":
            raise InputError(
                "a depth map is projected only if the calibration has a depth_camera; add one, or give a scan."
            )
        size = size_of(frame.best_depth)
        image = self._image_of(size, entry)
        sizes = [size_of(each) for each in (image, frame.depth, frame.truth) if each is not None]
        calibration = frame.calibration if self.fov is None else Calibration.from_fov(self.fov, sizes[0])
        try:
            calibration = calibration and fit(calibration, sizes)
        except InputError as error:
            self._do_without_calibration(error)
            calibration = None
        content = None if image is None else find_content(frame.measured, sizes[0])
        own = content.size if content else size
        if (
            content and calibration
        ):  # the padding is no part of the view, and stays only in a result of the depth's size
            calibration = calibration.cropped(0, 0, own) if calibration.size == size else calibration.resized(own)
            calibration = calibration if self.job == "upsample" or self.size else replace(calibration, size=size)
        shrinks = self.job == "complete" and self.listing.shrinks_images and shows_same_view(sizes[0], own)
        if shrinks and image is not None:
            margins = (0, size[0] - own[0]), (0, size[1] - own[1]), (0, 0)
            image = resize_image(image, self.size) if self.size else np.pad(resize_image(image, own), margins, "edge")
        lines = None
        # Sparse depth need not be a LiDAR's, and a calibration that was only found does not say that it is.
        has_lines = self._wants_lines and (self.fov is not None or not self.listing.calibration_is_spare)
        if has_lines and calibration and frame.depth is not None and not is_dense(frame.depth):
            lines = lines_by_pitch(frame.depth, calibration.resized(size_of(frame.depth)).intrinsics)
        return replace(frame, image=image, calibration=calibration, lines=lines)

    def _registered(self, frame: Frame, entry: Entry) -> Frame:
        assert frame.calibration is not None and frame.calibration.depth_camera is not None
        if frame.unit is None:
            raise UnknownUnitError(frame.measured, "Moving depth to the colour camera")
        own = fit(frame.calibration.depth_camera, [size_of(frame.measured)])
        image, camera = self._target(frame, entry)
        assert camera.size is not None
        # These jobs want a small dense map, not the same points scattered over a large one.
        zoom = min(own.intrinsics[0, 0] / camera.intrinsics[0, 0], 1) if self.job in MAP_JOBS else 1
        grid = camera.resized((max(round(camera.size[0] * zoom), 1), max(round(camera.size[1] * zoom), 1)))
        points = unproject(frame.measured, own)
        depth = project(points, grid, drop_hidden=True) if len(points) else np.zeros(grid.size or 0, np.float32)
        return replace(frame, depth=depth, image=image, calibration=camera)

    def _from_scan(self, frame: Frame, entry: Entry, scan: Scan) -> Frame:
        if self.job in MAP_JOBS:
            raise InputError(f"{self.job} takes a depth map, and this is a point cloud; use `depthloom complete`.")
        if entry.confidence is not None:
            raise InputError("a confidence map lies on a depth map's pixels, and this is a point cloud; leave it out.")
        image, camera = self._target(frame, entry)
        others = entry.sweep.partners() if entry.sweep.partners else []
        partners = [each._replace(scan=self.units.of_scan(each.scan, entry.name)) for each in others]
        measured_points = scan.points
        scan, camera, pose, velocity = place(entry, scan, partners, camera, self.deskew)
        frame = replace(frame, world_from_camera=pose, velocity=velocity)
        depth = project(scan, camera, drop_hidden=self.drop_hidden)
        # These mistakes can leave some points in view, so that the projection does not fail.
        if camera.camera_from_lidar is None:
            warn("no camera_from_lidar is given, so the points are taken to be in the camera's frame.", stacklevel=1)
        elif (offset := np.linalg.norm(camera.camera_from_lidar[:3, 3])) > 20:
            warn(f"the camera is {offset:.4g} m from the scan's origin; is the transform in metres?", stacklevel=1)
        if frame.scale is None:
            warn_unless_metres(depth)
        lines = lines_of_projection(scan.points, camera, measured_points) if self._wants_lines else None
        scan = replace(scan, points=scan.points.astype(np.float32, copy=False))
        return replace(frame, depth=depth, image=image, calibration=camera, lines=lines, scan=scan)

    def _target(self, frame: Frame, entry: Entry) -> tuple[np.ndarray | None, Calibration]:
        """The image and the camera that points are projected into, both at --size if that is given."""
        calibration = frame.calibration
        if calibration is None and self.fov is None:
            raise InputError("a point cloud needs a calibration to be projected; give --calib.")
        truth_size = None if frame.truth is None else size_of(frame.truth)
        upright = truth_size or (implied_size(calibration) if calibration else None)
        image = entry.image(upright) if entry.image else None
        size = size_of(image) if image is not None else truth_size or (calibration and calibration.size) or self.size
        if size is None:
            raise InputError("the calibration does not give the image's size; add --image, or --size WxH.")
        camera = fit(calibration or Calibration.from_fov(self.fov or 0, size), [size])
        if self.size is None:
            return image, camera
        return None if image is None else resize_image(image, self.size), camera.resized(self.size)

    @property
    def _wants_lines(self) -> bool:
        return self.job == "score" and self.listing.may_have_lines
