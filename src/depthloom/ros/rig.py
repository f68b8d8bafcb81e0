"""Works out a camera's calibration, its transform from the depth sensor and its poses, for bags and the node alike."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple
from warnings import warn

import numpy as np

from depthloom.errors import InputError
from depthloom.geometry.calibration import Calibration, same_shape
from depthloom.geometry.poses import Trajectory, invert, is_known, rigid, rotation_angle
from depthloom.geometry.projection import image_coordinates
from depthloom.io.calibration import UnusableCameraError, read_calibration
from depthloom.io.reading import decoding
from depthloom.ros.camera_info import CameraInfo, named_rectified
from depthloom.ros.tf import Stamps, TransformBuffer, is_world
from depthloom.ros.topics import Topic

# REP 103: a body has x forward and z up, and an optical frame has z forward and y down.
_OPTICAL_FROM_BODY = rigid(np.array([[0, -1, 0], [0, 0, -1], [1, 0, 0]]))


class CameraOptions:
    """The user's camera options. `name` selects a camera in the calibration file at `path`."""

    def __init__(self, path: Path | None, name: str | None, rectified: bool | None, fov: float | None = None) -> None:
        self.rectified, self.fov = rectified, fov
        self.calibration = read_calibration(path, name or None, rectified=rectified) if path else None
        self.is_stereo = False  # whether the file's transform comes only from a stereo camera's R and P
        if path:
            with suppress(InputError):  # some files have only the rectified camera
                self.is_stereo = read_calibration(path, name or None, rectified=False).camera_from_lidar is None


class _RigCamera(NamedTuple):
    calibration: Calibration | None
    frame: str
    from_frame: np.ndarray  # camera_from_frame: a stereo baseline, a rectification, or the turn from a body's axes
    origin: str = ""  # the CameraInfo's topic, as printed in the run's summary


@dataclass(eq=False)
class Rig:
    """The geometry of one sensor and one camera at `stamps`. With no colour camera, `pictures` is the depth topic."""

    tf: TransformBuffer
    world: str  # empty if there are no poses
    stamps: Stamps
    sensor: Topic
    pictures: Topic
    options: CameraOptions
    infos: Sequence[CameraInfo] = ()  # every known CameraInfo, in which to find this camera's stereo partner

    def __post_init__(self) -> None:
        self.mounts: np.ndarray | None = None  # camera_from_sensor per stamp; None if depth is already registered
        self._problem: InputError | None = None  # why the CameraInfo is unusable; a depth image may not need it
        self.camera = self._chosen_camera()
        given = self.options.calibration
        # Use the calibration file's transform only if it is for this sensor, and not a stereo baseline or a LiDAR's.
        is_for_sensor = not self.options.is_stereo if self.sensor.is_cloud else bool(given and given.depth_camera)
        given_mount = given.camera_from_lidar if given and is_for_sensor else None
        if given_mount is not None:
            self.mounts = np.full((len(self.stamps), 4, 4), given_mount)
            if self.camera.frame == self.sensor.frame:  # the camera has no TF frame of its own
                self.camera = self.camera._replace(from_frame=given_mount)
        elif self.sensor.is_cloud:
            self._mount_lidar()
        elif self.pictures.name != self.sensor.name and not is_for_sensor:
            self._mount_depth_camera()
        self.has_calibration = bool(self.camera.calibration or self._problem)
        self.is_placed = np.ones(len(self.stamps), bool) if self.mounts is None else is_known(self.mounts)
        # Look up the poses of the camera's TF frame. If the file gives the transform, look up the sensor's instead, so
        # that a difference between the file and TF moves the camera, and leaves the points fixed in the world.
        self._posed, self._posed_from_camera = self.camera.frame, invert(self.camera.from_frame)
        if given_mount is not None and self.tf.joins(self.world, self.sensor.frame):
            self._posed, self._posed_from_camera = self.sensor.frame, invert(given_mount)
        self._poses = self.tf.between(self.world, self._posed, self.stamps) @ self._posed_from_camera

    def calibration(self, index: int) -> Calibration:
        if self.camera.calibration is None:
            raise UnusableCameraError(str(self._problem or "the CameraInfo is all zeros; give a calibration file."))
        if self.mounts is None:
            return self.camera.calibration
        return replace(self.camera.calibration, camera_from_lidar=self.mounts[index])

    def unplaced_error(self) -> InputError:
        return InputError(
            f"/tf has no transform from {self.sensor.frame!r} to {self.camera.frame!r} at the stamps of "
            f"{self.sensor.name}; check that they share a clock, or give --calib a file with the transform."
        )

    def placement(self, index: int) -> dict[str, Any]:
        """The fields of a `Frame` that say when and where it was taken."""
        pose = self._poses[index] if self.world and is_known(self._poses[index]) else None
        where = {"frame_id": self.camera.frame, "camera_from_frame": self.camera.from_frame, "world_from_camera": pose}
        return {"nanoseconds": int(self.stamps[index]), **where}

    def trajectories(self, stamps: Stamps) -> tuple[Trajectory | None, Trajectory | None]:
        """The camera's trajectory, and the cloud frame's if it moves relative to the camera (e.g. a cloud in odom)."""
        frame, tf = self._posed, self.tf
        if not (self.world and tf.joins(self.world, frame)):
            return None, None
        # Prefer a world frame nearer the robot: by REP 105, poses may jump in `map`, but are continuous in `odom`.
        chain = tf.above(frame)
        below = chain[: chain.index(self.world)] if self.world in chain else []
        world = next((name for name in below if is_world(name) and tf.moves(name, frame)), self.world)
        is_apart = self.sensor.is_cloud and tf.moves(frame, self.sensor.frame)
        frames = [frame, self.sensor.frame] if is_apart else [frame]
        times = np.asarray(max((tf.pose_stamps(world, each) for each in frames), key=len))
        if not len(times):  # nothing moves, so sample the constant pose 0.2 s before and after each stamp
            times = np.add.outer(stamps, [-2 * 10**8, 2 * 10**8]).ravel()
        poses = [tf.between(world, each, times, extrapolates=False) for each in frames]
        return Trajectory(times, poses[0] @ self._posed_from_camera), Trajectory(times, poses[1]) if is_apart else None

    def _chosen_camera(self) -> _RigCamera:
        pictures, options, frame = self.pictures, self.options, self.pictures.camera_frame or self.sensor.frame
        calibration = options.calibration
        if options.fov is not None and pictures.size:
            calibration = Calibration.from_fov(options.fov, pictures.size)
        elif pictures.info and (self.sensor.is_cloud or not pictures.info.is_blank):
            try:
                return self._camera(pictures, frame)
            except InputError as error:
                if self.sensor.is_cloud:
                    raise
                self._problem = error
        return _RigCamera(calibration, frame, self._optical_from(frame))

    def _mount_lidar(self) -> None:
        camera, given = self.camera, self.options.calibration
        if given and given.camera_from_lidar is not None:  # here the file's transform is a stereo camera's R and P
            mount = given.camera_from_lidar.copy()
            if mount[:3, 3].any() and self._is_own_frame(camera.frame, mount[:3, 3], ()):
                mount[:3, 3] = 0
            self.camera = camera._replace(from_frame=mount @ camera.from_frame)
        if camera.calibration and (self.options.fov is None or self.tf.joins(camera.frame, self.sensor.frame)):
            self.mounts = self._camera_from(self.sensor.frame)

    def _mount_depth_camera(self) -> None:
        sensor, camera, info = self.sensor, self.camera, self.pictures.info
        is_apart = self.pictures.is_apart_from(sensor)
        if sensor.info is None or sensor.info.is_blank or camera.calibration is None:
            if is_apart and self.options.calibration is None and self.options.fov is None:
                raise self._problem or InputError(
                    f"{sensor.name} is seen from {sensor.frame!r} and {self.pictures.name} from {camera.frame!r}, and "
                    "there is not one CameraInfo for each to register them. Give --calib, or --image-topic none."
                )
            return
        if info is None and not (is_apart and self.tf.joins(camera.frame, sensor.frame)):
            return  # with no CameraInfo to compare, assume that the depth is registered to the picture
        try:
            own = self._camera(sensor, sensor.frame if is_apart else sensor.info.frame or camera.frame)
        except InputError:
            if is_apart:
                raise
            return
        is_coincident = np.allclose(own.from_frame, camera.from_frame, atol=1e-4)
        if not is_apart and is_coincident and _project_alike(own.calibration or camera.calibration, camera.calibration):
            return
        if info and own.frame == camera.frame and is_coincident:
            message = f"{sensor.info.topic} and {info.topic} differ, though they name one frame"
            warn(f"{message}; the depth is registered as if both cameras stood at one point.", stacklevel=1)
        self.mounts = self._camera_from(own.frame) @ invert(own.from_frame)
        self.camera = camera._replace(calibration=replace(camera.calibration, depth_camera=own.calibration))

    def _camera_from(self, source: str) -> np.ndarray:
        require_joined(self.tf, self.camera.frame, source, "Give --calib a file with the transform.")
        return self.camera.from_frame @ self.tf.between(self.camera.frame, source, self.stamps)

    def _camera(self, images: Topic, frame: str) -> _RigCamera:
        """The camera that took `images`: its raw or rectified calibration, and its transform from the TF `frame`."""
        info = images.info
        assert info is not None
        try:
            with decoding("it", "a CameraInfo"), np.errstate(all="ignore"):
                misfits = info.fits_only_rectified(images.size)
                # kitti2bag writes the raw camera's K, D and R, but its images and TF are the rectified camera's.
                is_kitti2bag = misfits and not np.allclose(info.rectification, np.eye(4))
                if (rectified := self.options.rectified) is None:
                    rectified = named_rectified(images.name) or is_kitti2bag
                    if misfits and not named_rectified(images.name):
                        taken = "rectified" if rectified else "raw"
                        message = f"K does not fit the pictures on {images.name}, and P does. They are taken as {taken}"
                        warn(f"{message}; --rectified or --raw settles it.", stacklevel=1)
                mount = np.eye(4) if is_kitti2bag else self._stereo_mount(info, frame, rectified)
                note = ", as rectified (or give --raw)" if rectified else ", as raw (or give --rectified)"
                origin = info.topic + note * info.has_two_cameras
                return _RigCamera(info.camera(rectified, images.size), frame, mount @ self._optical_from(frame), origin)
        except InputError as error:
            raise InputError(f"{info.topic}: {error} A file after --calib replaces this topic.") from error

    def _stereo_mount(self, info: CameraInfo, frame: str, rectified: bool) -> np.ndarray:
        """camera_from_frame, from the CameraInfo's rectification R and the stereo baseline in its P."""
        turn, offset = info.rectification, info.offset
        if not offset.any():
            return turn if rectified else np.eye(4)
        # Find the stereo pair's first camera: its P has the same focal length, and no baseline.
        firsts = [each for each in self.infos if np.isclose(each.focal_length, info.focal_length)]
        firsts = [each for each in firsts if each.topic != info.topic and not each.offset.any()]
        sharing = next((each for each in firsts if each.frame == frame), None)
        if sharing is None and self._is_own_frame(frame, offset, firsts):
            is_rectified_frame = self._has_frame_at(frame, offset, angle=1e-4)  # rectified frames are parallel
            return turn if rectified and not is_rectified_frame else np.eye(4)
        mount = (sharing or info).rectification
        mount[:3, 3] = offset
        return mount if rectified else invert(turn) @ mount

    def _is_own_frame(self, frame: str, offset: np.ndarray, firsts: Sequence[CameraInfo]) -> bool:
        """Whether `frame` is the second stereo camera's own, so that TF already includes P's baseline `offset`."""
        # ROS says that both cameras use the first camera's frame id, but many drivers give the second its own.
        is_second, is_first = (self._has_frame_at(frame, side * offset, angle=0.1) for side in (1, -1))
        if is_second != is_first:
            return is_second
        if side := re.search(r"(?i)left|right", frame):
            return (side[0].lower() == "right") == (offset[0] < 0)
        if self._has_frame_at(frame, offset, angle=np.inf) or any(each.frame for each in firsts):
            return True
        message = f"P's baseline of {np.linalg.norm(offset):.3g} m is added to the frame {frame!r}, as ROS defines it"
        warn(f"{message}. If that frame is this camera's own, give --calib.", stacklevel=1)
        return False

    def _has_frame_at(self, frame: str, place: np.ndarray, angle: float) -> bool:
        """Whether TF has a frame fixed near `place`, in `frame`'s axes, and rotated by less than `angle` radians."""
        others = self.tf.fixed_around(frame)
        is_there = np.linalg.norm(others[:, :3, 3] - place, axis=1) < 0.2 * np.linalg.norm(place)
        return bool((is_there & (rotation_angle(others) < angle)).any())

    def _optical_from(self, frame: str) -> np.ndarray:
        """The rotation from `frame` to optical axes. It is the identity unless `frame` has body axes (simulators)."""
        if "optical" in frame.lower():
            return np.eye(4)
        children = (child for parent, child in self.tf.static if parent == frame and "optical" in child)
        has_optical_child = any(
            np.allclose(self.tf.between(child, frame, [0]), _OPTICAL_FROM_BODY, atol=0.01) for child in children
        )
        chain = self.tf.above(frame)
        upright = next((name for name in chain[1:] if "base_" in name), self.world or chain[-1])
        ups = self.tf.between(upright, frame, self.stamps, extrapolates=False)
        is_z_up = upright != frame and 2 * (ups[:, 2, 2] > 0.5).sum() > is_known(ups).sum()
        problem = f"the camera's frame {frame!r} has z up, as a body has, and not forward, as an optical frame has"
        if has_optical_child or (is_z_up and "link" in frame):
            warn(f"{problem}. The camera is taken to look along its x.", stacklevel=1)
            return _OPTICAL_FROM_BODY
        if is_z_up and "base_" in upright:
            warn(f"{problem}. Unless the camera looks up, its messages should name its optical frame.", stacklevel=1)
        return np.eye(4)


def require_joined(tf: TransformBuffer, target: str, source: str, remedy: str) -> None:
    if not tf.joins(target, source):
        known = ", ".join(tf.frames) or "no frames"
        raise InputError(f"/tf and /tf_static do not join {source!r} to {target!r} (they have {known}). {remedy}")


def _project_alike(own: Calibration, other: Calibration) -> bool:
    """Whether two calibrations project rays to the same pixels (within 0.75), once resized to the same size."""
    if own.size and other.size:
        if not same_shape(own.size, other.size):
            return False
        other = other.resized(own.size)
    reach = 0.8 * own.intrinsics[:2, 2] / own.intrinsics.diagonal()[:2]
    rays = np.array([[x * reach[0], y * reach[1], 1] for x in (-1, 0, 1) for y in (-1, 0, 1)])
    return not (abs(image_coordinates(rays, own)[0] - image_coordinates(rays, other)[0]) > 0.75).any()
