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
    """A frame's timestamps and poses, which are known before its files are read. Unknown values are None."""

    nanoseconds: int | None = None  # the measurement's stamp
    picture_nanoseconds: int | None = None  # the image's stamp
    world_from_camera: np.ndarray | None = None
    pose_nanoseconds: int | None = None  # the stamp of `world_from_camera`, if it differs from the measurement's
    trajectory: Trajectory | None = None  # the camera's poses around this frame
    sweep: Sweep = field(default_factory=Sweep)
    frame_id: str = ""  # the name of the camera's ROS coordinate frame
    camera_from_frame: np.ndarray | None = None  # the transform from `frame_id`, such as a stereo camera's baseline


@dataclass(frozen=True, eq=False)
class Frame(FrameInfo):
    """Depths are float32 H×W with 0 where unmeasured, and the image is uint8 H×W×3 RGB. What is unknown is None.

    As recorded, a frame has a `depth` or a `scan`. Once prepared, a scan is projected into `depth` too.
    """

    image: np.ndarray | None = None
    depth: np.ndarray | None = None  # the sensor's depth; None if a frame for scoring has only `truth`
    truth: np.ndarray | None = None
    lines: np.ndarray | None = None  # the index of the LiDAR line that measured each pixel of `depth`
    shrunk: Mapping[int, np.ndarray] = field(default_factory=dict)  # a benchmark's low-resolution inputs, by factor
    name: str = ""
    scan: Scan | None = None  # the whole sweep's returns, in metres
    confidence: np.ndarray | None = None  # per pixel of `depth`; `prepare` masks with it, then clears it
    calibration: Calibration | None = None  # once prepared, its size is the image's or the depth's
    calibration_error: InputError | None = None  # why `calibration` is None; raise it if a camera is needed
    unit: float | None = 1.0  # metres per stored value; if None, depths keep their stored values instead of metres
    stored: np.dtype = field(default_factory=lambda: np.dtype(np.float32))  # the depth file's dtype
    scale: str | None = None  # describes non-metric depth values, such as "the model's own units"
    prior: np.ndarray | None = None  # a monocular depth network's prediction, unscaled
    orientation: int = 1  # the EXIF orientation that would turn the image and depth upright
    velocity: np.ndarray | None = None  # the camera's rotation vector and translation per second, in camera axes
    # These three come from the `Capture`. `optional` maps each automatically found part to the name of its file.
    optional: Mapping[str, str] = field(default_factory=dict)
    shrinks_image: bool = True
    may_have_lines: bool = True

    @property
    def stamp(self) -> float | None:
        """The measurement's stamp in seconds."""
        return None if self.nanoseconds is None else self.nanoseconds / 10**9

    @property
    def measured(self) -> np.ndarray:
        return self.best_depth if self.depth is None else self.depth

    @property
    def best_depth(self) -> np.ndarray:
        best = self.depth if self.truth is None else self.truth
        assert best is not None
        return best

    def can_do_without(self, error: InputError) -> bool:
        """Whether to ignore a calibration error: the file was found automatically, or its camera is unusable."""
        return "calibration" in self.optional or isinstance(error, UnusableCameraError)


def with_measurement(frame: Frame, stored: DepthMap | Scan, step: float | None, float_step: float) -> Frame:
    """Sets the frame's depth or scan. `step` is metres per value for integer data, and `float_step` for floats."""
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
    """Scales to metres and zeroes NO_DEPTH. Without a `step`, integers keep their values: no unit is guessed."""
    values = stored.values
    if not stored.is_integer:
        return values * np.float32(float_step)
    return (values * (values < NO_DEPTH) if values.max() == NO_DEPTH else values) * np.float32(step or 1)
