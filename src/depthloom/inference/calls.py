"""The public calls. Each makes a `Predictor` for one use; loaded models are cached."""

from numbers import Real
from typing import Any

from depthloom.errors import InputError
from depthloom.geometry.calibration import as_calibration
from depthloom.geometry.maps import Size, as_array, channels_first, is_tensor
from depthloom.geometry.projection import project
from depthloom.geometry.scan import Scan
from depthloom.inference import DEFAULT_FILLER, DEFAULT_MODELS, ModelJob, Precision
from depthloom.inference.arrays import Viewpoint, is_scan
from depthloom.inference.predictor import Predictor
from depthloom.inference.runner import Device, Model
from depthloom.ops.arrays import torch
from depthloom.result import Result


def complete(
    depth: Any,
    image: Any = None,
    *,
    model: Model = DEFAULT_MODELS["complete"],
    device: Device = None,
    keep_measured: bool = False,
    size: Size | None = None,
    precision: Precision = "auto",
    prior: Any = None,
) -> Result:
    """Fill in a sparse or holed depth map.

    `depth` is H×W in any unit, or a batch; 0, negative, NaN and infinite values are unmeasured. `image` is RGB
    (H×W×3, or 3×H×W as a tensor) or grey. `keep_measured` returns every measured pixel untouched, even a rejected one.
    `size`, as (height, width), gives the same view on another grid; the image may then have either size.
    `precision` is that of the convolutions: depth itself stays float32.
    `prior` is a monocular network's map of the same view, as depth, inverse depth or log depth, at any size, scale
    and shift. It is used only as far as it agrees with the points.
    """
    predictor = _predictor("complete", depth, model, device, precision, keep_measured=keep_measured)
    return predictor.predict(depth, image, size, prior)


def denoise(
    depth: Any,
    image: Any = None,
    *,
    model: Model = DEFAULT_MODELS["denoise"],
    filler: Model = DEFAULT_FILLER,
    strength: float = 1.0,
    device: Device = None,
    precision: Precision = "auto",
    prior: Any = None,
) -> Result:
    """Fill a depth camera's holes and flatten its noise, keeping edges. The noise level is found from the frame.

    `depth` is H×W in any unit, or a batch, or a `Result`; 0, negative, NaN and infinite values are holes. `image` is
    RGB (H×W×3, or 3×H×W as a tensor) or grey, of the same view at any size. `filler` is the model that fills the holes.
    A `strength` under 1 keeps more relief and more noise, and 0 only fills the holes; up to 10, it flattens more.
    `prior` is as in `complete`, and helps in the holes.
    """
    predictor = _predictor("denoise", depth, model, device, precision, filler=filler, strength=strength)
    return predictor.predict(depth, image, prior=prior)


def upsample(
    depth: Any,
    image: Any = None,
    *,
    size: Size | None = None,
    scale: float | None = None,
    model: Model = DEFAULT_MODELS["upsample"],
    device: Device = None,
    precision: Precision = "auto",
) -> Result:
    """Enlarge and denoise a depth or disparity map, and fill its holes.

    `depth` is H×W in any unit, or a batch; 0, negative, NaN and infinite values are holes. Given a `Result`, its
    uncertainty and sky are carried along. The result has `size` (height, width), or `scale` times the input's size, or
    else the size of `image`: RGB (H×W×3, or 3×H×W as a tensor) or grey, of the same view. `precision` is that of the
    convolutions: depth itself stays float32.
    """
    return _predictor("upsample", depth, model, device, precision, scale=scale).predict(depth, image, size)


class Stream:
    """One camera's frames, in order. Each is helped by those before it, and is steadier for them.

    `calibration` is as for `to_cloud`. With None, only what has not changed is steadied. `model`, `device`
    and `precision` are as in the single-frame calls, whose default models apply. A frame that comes more than
    `max_gap` seconds after the last starts afresh.
    """

    def __init__(
        self,
        calibration: Any,
        model: Model | None = None,
        device: Device = None,
        precision: Precision = "auto",
        *,
        max_gap: float = 1.0,
    ) -> None:
        from depthloom.inference.stream.history import History  # imported here, as only streams need OpenCV

        calibration = None if calibration is None else as_calibration(calibration)
        if not isinstance(max_gap, float | Real) or not max_gap > 0:
            raise InputError(f"max_gap is {max_gap!r}; give a number of seconds above 0.")
        self.calibration, self.model, self.device, self.precision = calibration, model, device, precision
        self._history = History(max_gap, refuses_new_size=True)

    @property
    def frames(self) -> int:
        """The number of frames since the history last restarted."""
        return self._history.frames

    def reset(self) -> None:
        """Forget all earlier frames."""
        self._history.last, self._history.frames = None, 0

    def complete(
        self,
        depth: Any,
        image: Any = None,
        *,
        world_from_camera: Any = None,
        stamp: float | None = None,
        scan: Any = None,
        keep_measured: bool = False,
        size: Size | None = None,
        prior: Any = None,
    ) -> Result:
        """As `depthloom.complete`, for one frame. `depth` is a map, or an N×3 scan in the LiDAR's frame.

        `world_from_camera` is 4×4, in the depth's unit, and `stamp` is in seconds. With no pose, the motion comes from
        `depth` if that is a scan, or from `scan`: the sweep from which the map was projected.
        """
        depth, scan = (each.points if isinstance(each, Scan) else each for each in (depth, scan))
        depth = depth if is_tensor(depth) else as_array(depth, "depth")
        scan = depth if scan is None and is_scan(depth) else scan
        if self.calibration is not None and is_scan(depth):
            image_size = size if image is None else channels_first(image, 1).shape[2:]
            sparse = project(as_array(depth, "depth"), self.calibration, image_size)
            depth = torch.from_numpy(sparse).to(depth.device) if is_tensor(depth) else sparse
        past = self._history, Viewpoint(self.calibration, world_from_camera, stamp, scan)
        return self._predictor("complete", depth, keep_measured=keep_measured).predict(depth, image, size, prior, past)

    def denoise(
        self,
        depth: Any,
        image: Any = None,
        *,
        world_from_camera: Any = None,
        stamp: float | None = None,
        filler: Model = DEFAULT_FILLER,
        strength: float = 1.0,
        prior: Any = None,
    ) -> Result:
        """As `depthloom.denoise`, for one frame. The pose and the stamp are as in `complete`."""
        past = self._history, Viewpoint(self.calibration, world_from_camera, stamp)
        predictor = self._predictor("denoise", depth, filler=filler, strength=strength)
        return predictor.predict(depth, image, prior=prior, past=past)

    def upsample(
        self,
        depth: Any,
        image: Any = None,
        *,
        world_from_camera: Any = None,
        stamp: float | None = None,
        size: Size | None = None,
        scale: float | None = None,
    ) -> Result:
        """As `depthloom.upsample`, for one frame. The pose and the stamp are as in `complete`."""
        past = self._history, Viewpoint(self.calibration, world_from_camera, stamp)
        return self._predictor("upsample", depth, scale=scale).predict(depth, image, size, past=past)

    def _predictor(self, job: ModelJob, depth: Any, **options: Any) -> Predictor:
        return _predictor(job, depth, self.model, self.device, self.precision, **options)


def _predictor(job: ModelJob, depth: Any, *settings: Any, **options: Any) -> Predictor:
    """Make a `Predictor`. If no device is given, a model given by name or path runs on the device of `depth`."""
    values = depth.depth if isinstance(depth, Result) else depth
    options["default_device"] = values.device if is_tensor(values) else "cpu"
    return Predictor(job, *settings, **options)
