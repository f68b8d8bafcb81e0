"""A frame, as recorded or as prepared for a job."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from depthloom.errors import InputError
from depthloom.geometry.calibration import Calibration
from depthloom.geometry.poses import Trajectory
from depthloom.geometry.scan import Scan
from depthloom.geometry.sweep import Partner, Sweep
from depthloom.io.calibration import UnusableCameraError
from depthloom.io.depth import DepthMap
from depthloom.io.units import PRESETS

NO_DEPTH = 65535  # as Kinect recordings and others mark a pixel without a measurement


@dataclass(frozen=True, eq=False, kw_only=True, slots=True)
class FrameInfo:
    """When and where a frame was taken, which is known before it is read. What is unknown is None."""

    nanoseconds: int | None = None  # the measurement's stamp
    picture_nanoseconds: int | None = None  # the image's stamp
    world_from_camera: np.ndarray | None = None
    pose_nanoseconds: int | None = None  # the moment of that pose, if it is not the measurement's
    trajectory: Trajectory | None = None  # the camera's poses around this frame
    sweep: Sweep = field(default_factory=Sweep)
    frame_id: str = ""  # the camera's, in ROS
    camera_from_frame: np.ndarray | None = None  # a stereo camera may stand apart from the ROS frame that it names


@dataclass(frozen=True, eq=False)
class Frame(FrameInfo):
    """Depths are float32 H×W with 0 where unmeasured, and the image is uint8 H×W×3 RGB. What is unknown is None.

    As recorded, a frame has a `depth` or a `scan`. Once prepared, a scan is projected into `depth` too.
    """

    image: np.ndarray | None = None
    depth: np.ndarray | None = None  # what the sensor gave; only a frame to score may have a truth alone
    truth: np.ndarray | None = None
    lines: np.ndarray | None = None  # the number of the LiDAR line behind each measured pixel of `depth`
    shrunk: Mapping[int, np.ndarray] = field(default_factory=dict)  # a benchmark's low-resolution inputs, by factor
    name: str = ""
    scan: Scan | None = None  # the whole sweep's returns, in metres
    confidence: np.ndarray | None = None  # of `depth`, until `prepare` applies it
    calibration: Calibration | None = None  # once prepared, its size is the image's or the depth's
    calibration_error: InputError | None = None  # why `calibration` is None; raise it if a camera is needed
    unit: float | None = 1.0  # the metres in a stored step. Depths are in metres, or as stored if this is None
    stored: np.dtype = field(default_factory=lambda: np.dtype(np.float32))  # the type in the depth's file
    scale: str | None = None  # what depths are in, if that is no length: "the model's own units"
    prior: np.ndarray | None = None  # a monocular network's map, as stored
    orientation: int = 1  # the EXIF orientation that would set all of the frame upright
    velocity: np.ndarray | None = None  # the camera's: rotation vector and translation per second, in its axes
    # Copied from the `Capture` for `prepare`. `optional` has each part that the user did not name, with its origin.
    optional: Mapping[str, str] = field(default_factory=dict)
    shrinks_image: bool = True
    may_have_lines: bool = True

    @property
    def stamp(self) -> float | None:
        """In seconds."""
        return None if self.nanoseconds is None else self.nanoseconds / 10**9

    @property
    def measured(self) -> np.ndarray:
        """The sensor's depth, or else the truth."""
        return self.best_depth if self.depth is None else self.depth

    @property
    def best_depth(self) -> np.ndarray:
        """The truth, or else the sensor's depth."""
        best = self.depth if self.truth is None else self.truth
        assert best is not None
        return best

    def can_do_without(self, error: InputError) -> bool:
        """A depth map goes on without a calibration that the user did not name, or whose numbers are unusable."""
        return "calibration" in self.optional or isinstance(error, UnusableCameraError)


def with_measurement(frame: Frame, stored: DepthMap | Scan, step: float | None, float_step: float) -> Frame:
    """The frame with its depth or scan. `step` is the metres in a step of integers, and `float_step` of floats."""
    if isinstance(stored, DepthMap):
        unit = step if stored.is_integer else float_step
        return replace(frame, depth=in_metres(stored, step, float_step), unit=unit, stored=stored.encoding)
    if float_step in (PRESETS["kitti"], PRESETS["tum"]):
        raise InputError(
            "--unit describes the input, and a scan is not stored in that unit; leave out --unit. To set the "
            "output's, give --out-unit."
        )

    def scaled(scan: Scan) -> Scan:
        return replace(scan, points=scan.points * float_step)

    def partners() -> list[Partner]:
        return [each._replace(scan=scaled(each.scan)) for each in (frame.sweep.partners or list)()]

    return replace(frame, scan=scaled(stored.returns()), sweep=replace(frame.sweep, partners=partners))


def in_metres(stored: DepthMap, step: float | None, float_step: float) -> np.ndarray:
    """A unit is never guessed: without a `step`, integers stay as they are."""
    values = stored.values
    if not stored.is_integer:
        return values * np.float32(float_step)
    return (values * (values < NO_DEPTH) if values.max() == NO_DEPTH else values) * np.float32(step or 1)
