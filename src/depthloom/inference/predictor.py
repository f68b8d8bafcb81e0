"""Runs a network with its job's pre- and post-processing. The calls, commands, evaluation and node all use this.

In everything that `Predictor.predict` calls, maps are B×1×H×W NumPy arrays, including the fields of a `Result`.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Real
from typing import TYPE_CHECKING, Any
from warnings import warn

import numpy as np

from depthloom.errors import InputError
from depthloom.geometry.maps import Size, as_size, shows_same_view
from depthloom.geometry.sky import is_sky, widen_skyline
from depthloom.inference import DEFAULT_FILLER, DEFAULT_MODELS, MOST_STRENGTH, ModelJob, Precision
from depthloom.inference.arrays import DepthInput, Viewpoint, as_depth, as_image, describe, image_at, regrid
from depthloom.inference.runner import Device, Model, Runner
from depthloom.inference.screening import Screened, saturated, screen
from depthloom.inference.splitting import Run, in_tiles, with_sky_behind
from depthloom.io.image import reverse_of, turned
from depthloom.jit import set_thread_count
from depthloom.models.forward import Prediction
from depthloom.ops.agreement import POLICY
from depthloom.ops.arrays import padded, resized
from depthloom.result import Result

if TYPE_CHECKING:
    from depthloom.captures.frame import Frame
    from depthloom.inference.stream.history import History

Past = tuple["History", Viewpoint] | None  # a camera's history, and the new frame's pose and time
LARGEST_FACTOR = 16  # the largest scale factor that the upsamplers were trained on
LARGEST_VALUE = 1e30  # sums of larger values would overflow float32
_UNUSED_PRIOR = (
    "a frame's points agreed with the prior nowhere, so it had next to no effect there. It may show another view, or "
    "the model may do better alone with this many points."
)


@dataclass
class Predictor:
    """A job with its loaded model and options. Options that belong to other jobs are ignored."""

    job: ModelJob
    model: Model | None = None
    device: Device = None  # if None, a module stays on its device, and a named model loads on `default_device`
    precision: Precision = "auto"
    threads: int | None = None
    filler: Model = DEFAULT_FILLER
    strength: float = 1.0
    keep_measured: bool = False
    size: Size | None = None
    scale: float | None = None
    default_device: Device = "cpu"
    estimate_prior: Callable[[np.ndarray], np.ndarray] | None = None  # maps an image to a monocular depth prior

    def __post_init__(self) -> None:
        if self.threads is not None:
            set_thread_count(self.threads)
        if not isinstance(self.strength, Real) or not 0 <= self.strength <= MOST_STRENGTH:
            raise InputError(f"strength is {self.strength!r}; give a number from 0 to {MOST_STRENGTH}. 1 is usual.")
        model = DEFAULT_MODELS[self.job] if self.model is None else self.model
        where = self.device, self.default_device
        self._run: Runner = Runner(model, self.job, *where, self.precision, strength=float(self.strength))
        self._fill: Runner = (
            Runner(self.filler, "complete", *where, self.precision) if self.job == "denoise" else self._run
        )
        if self.strength != 1 and self._run.network.job != "denoise":
            raise InputError("only a denoiser has a strength, and this model is an upsampler; drop one of the two.")
        self._prior_was_unused: bool = False

    def __call__(self, frame: "Frame", size: Size | None = None, history: "History | None" = None) -> Result:
        """Predict a capture's frame. `size` overrides `self.size`. `history` holds that camera's earlier frames."""
        # Turn photographs upright by their EXIF orientation, since the models miss sky that is not at the top.
        depth, image, prior = (_turned(each, frame.orientation) for each in (frame.depth, frame.image, frame.prior))
        if frame.orientation != 1 and self.job == "complete":
            size = depth.shape  # the capture has already resized the depth, and a turn may swap its sides
        if self.estimate_prior is not None and image is not None:
            prior = self.estimate_prior(image)
        scan = None if frame.scan is None or self.job != "complete" else frame.scan.points
        viewpoint = Viewpoint(frame.calibration, frame.world_from_camera, frame.stamp, scan)
        result = self.predict(depth, image, size, prior, None if history is None else (history, viewpoint))
        if self._prior_was_unused:
            warn(_UNUSED_PRIOR, stacklevel=1)
        return Result(*(_turned(each, reverse_of(frame.orientation)) for each in vars(result).values()))

    def predict(self, depth: Any, image: Any = None, size: Any = None, prior: Any = None, past: Past = None) -> Result:
        """Predict from arrays or tensors. The result has the same container type and batch axes as `depth`."""
        given = as_depth(depth, may_be_result=self.job != "complete")
        size, frames = self.size if size is None else as_size(size), len(given.values)
        if past is not None and frames > 1:
            raise InputError(f"depth is a batch of {frames}; give a Stream one frame at a time.")
        if prior is not None:
            from depthloom.inference.prior import Prior  # imported here, as it loads SciPy

            prior = Prior(self._fill, prior, given, size or given.size)
        if self.job == "complete":
            result = self._complete(given, image, size or given.size, prior, past)
        elif self.job == "denoise":
            result = _denoised(self._run, self._fill, given, as_image(image, frames), self.strength > 0, prior)
        else:
            result = _upsampled(self._run, given, as_image(image, frames), size, self.scale)
        self._prior_was_unused = prior is not None and not prior.was_used and not given.values.all()
        if past is not None and self.job != "complete":
            history, viewpoint = past
            result = history.smooth(self.job, result, given, image, viewpoint)
        return given.in_callers_form(result)

    def _complete(self, given: DepthInput, image: Any, size: Size, prior: Run | None, past: Past) -> Result:
        def complete(points: DepthInput, keep_measured: bool = False) -> Result:
            return _completed(self._run, points, as_image(image, len(given.values)), size, keep_measured, prior)

        if past is None:
            return complete(given, self.keep_measured)
        (history, viewpoint), measured = past, given.on_grid(size)
        result = history.complete(complete, given, measured, image, viewpoint)
        return _with_measurements(result, measured) if self.keep_measured else result


def _completed(
    run: Runner, given: DepthInput, image: np.ndarray | None, size: Size, keep_measured: bool, with_prior: Run | None
) -> Result:
    if image is not None and image.shape[2:] not in (size, given.size):
        raise InputError(
            f"the image is {describe(image.shape)} but the depth is {describe(given.size)}; give an image of that "
            "size and view. To enlarge the depth to the image, set size to the image's, or use upsample."
        )
    measured = given.without_padding(size)
    screened = screen(measured)
    # The published DCGA network (not `scale_free`) gets its input unscreened, as in its paper.
    sparse, sources = screened.depth if run.network.scale_free else measured, None
    if size != given.size:
        sparse, sources = regrid(sparse, size)
    result = Result(*in_tiles(run, sparse, image_at(image, size), size, with_prior or run), screened.depth)
    if result.sky is not None:
        for frame in zip(result.depth[:, 0], result.sky[:, 0], sparse[:, 0], strict=True):
            widen_skyline(*frame)
    if keep_measured:
        result = _with_measurements(result, given.on_grid(size))
    if (rejected := result.rejected) is not None:
        if sources is not None:
            rejected, places = np.zeros(measured.shape, bool), sources[rejected]
            rejected.put(places, True)
        if screened.removed is not None:
            rejected = rejected | screened.removed
        rejected = _extended(rejected, given.size, repeat=False)
    return replace(result, uncertainty=screened.raised_at_ghosts(result.depth, result.uncertainty), rejected=rejected)


def _with_measurements(result: Result, sparse: np.ndarray) -> Result:
    """`result` with the measured pixels of `sparse` restored, for `keep_measured`."""
    sky = None if result.sky is None else result.sky * (sparse == 0)
    return replace(result, depth=np.where(sparse > 0, sparse, result.depth), sky=sky)


def _denoised(
    run: Runner, fill: Runner, given: DepthInput, image: np.ndarray | None, aligns: bool, prior: Run | None
) -> Result:
    """Fill the holes with the completion model `fill`, denoise the dense map with `run`, and align its edges."""
    image = _on_depth_grid(image, given)
    input_error, sky = given.source_map("uncertainty"), given.source_map("sky")
    dense, measured, is_measured = given.values, given.values, given.values > 0
    rejected = np.zeros_like(is_measured)
    if not is_measured.all() or (sky is None and any(saturated(frame).any() for frame in dense[:, 0])):
        filled = _completed(fill, given, image, given.size, keep_measured=False, with_prior=prior)
        dense, measured, sky = filled.depth, filled.measured, filled.sky if sky is None else sky
        rejected = rejected if filled.rejected is None else filled.rejected
        is_measured &= ~rejected
        if filled.uncertainty is not None:
            # The filler reports a fixed error at measurements that it keeps. Zero it, to use the denoiser's instead.
            is_undisputed = is_measured & (filled.uncertainty < 1.01 * POLICY.kept_error * dense)
            fill_error = np.multiply(filled.uncertainty, ~is_undisputed, out=filled.uncertainty)
            input_error = fill_error if input_error is None else np.maximum(input_error, fill_error)
        del filled  # at 48 megapixels, each map is 200 MB
    if run.network.job == "upsample":
        upsampled = _upsampled(run, replace(given, values=dense, source=None), image, given.size)
        cleaned, uncertainty = upsampled.depth, upsampled.uncertainty
    else:
        # Mark filled pixels by negating them in place, so that tiles carry the mask without another full-size map.
        np.negative(dense, out=dense, where=~is_measured)
        cleaned, uncertainty, *_ = in_tiles(run, dense, image, given.size, None)
        np.abs(dense, out=dense)
    sky = np.zeros_like(cleaned) if sky is None else sky
    np.copyto(cleaned, dense, where=(in_sky := is_sky(sky)))  # leave sky pixels unsmoothed
    if uncertainty is not None and input_error is not None:
        # The denoiser's uncertainty assumes that filled pixels were measured, so add the filler's uncertainty.
        uncertainty += input_error
        np.copyto(uncertainty, input_error, where=in_sky)
    if aligns and image is not None and uncertainty is not None:
        from depthloom.inference.edges import align_edges  # imported here, as it loads OpenCV

        for frame in zip(cleaned[:, 0], uncertainty[:, 0], image, in_sky[:, 0], strict=True):
            align_edges(*frame)
    return Result(cleaned, uncertainty, rejected, sky, measured)


def _upsampled(
    run: Runner, given: DepthInput, image: np.ndarray | None, size: Size | None, scale: Any = None
) -> Result:
    view = size if image is None else (image.shape[2], image.shape[3])
    content = given.content(view) if view else None
    small = content.size if content else given.size
    whole = size = _output_size(given.size, image, size, scale, checks_view=content is None)
    if view and content:  # once its padding is cut off, the depth may cover only part of the image
        size = as_size([round(n * part / full) for n, part, full in zip(whole, content.covered, view, strict=True)])
        image = None if image is None else image[..., : content.covered[0], : content.covered[1]]
    if given.values.max() > LARGEST_VALUE:
        raise InputError(f"depth has values over {LARGEST_VALUE:g}; if they mark holes, set them to 0 or NaN.")
    crop = (..., slice(small[0]), slice(small[1]))
    dense = np.ascontiguousarray(given.values[crop])
    uncertainty, sky = (None if maps is None else maps[crop] for maps in map(given.source_map, ("uncertainty", "sky")))
    screened = screen(dense) if run.network.scale_free and sky is None else Screened(dense)
    dense = screened.depth
    for stage in _stages(small, size):
        input_error, guide = uncertainty, image_at(image, stage)
        run.network.check_input(dense, guide, stage)  # check the whole frame, since each tile alone would pass
        dense, uncertainty, *_ = in_tiles(run, dense, guide, stage, None if dense.all() else run)
        if input_error is not None:
            input_error = resized(input_error, stage)
            uncertainty = input_error if uncertainty is None else np.add(uncertainty, input_error, out=uncertainty)
    uncertainty = screened.raised_at_ghosts(dense, uncertainty)
    prediction = Prediction(dense, uncertainty)
    if sky is not None:
        prediction = with_sky_behind(prediction._replace(sky=resized(sky, size)))
    return Result(*(None if maps is None else _extended(maps, whole) for maps in prediction))


def _on_depth_grid(image: np.ndarray | None, given: DepthInput) -> np.ndarray | None:
    if image is None or image.shape[2:] == given.size:
        return image
    view = image.shape[2], image.shape[3]
    size = content.size if (content := given.content(view)) else given.size
    if not shows_same_view(size, view):
        raise InputError(
            f"the image is {describe(view)} and the depth {describe(size)}, so they are not one view; align the depth "
            "to the image, or leave the image out."
        )
    return _extended(image_at(image, size), given.size)


def _output_size(small: Size, image: np.ndarray | None, size: Any, scale: Any, checks_view: bool) -> Size:
    if size is not None and scale is not None:
        raise InputError("both size and scale are given; give one of them.")
    if size is None and image is not None:
        size = image.shape[2:]
        if checks_view and not shows_same_view(small, size):
            mismatch = abs(small[0] * size[1] / (small[1] * size[0]) - 1)
            raise InputError(
                f"the image is {describe(size)} and the depth {describe(small)}, so their aspect ratios are "
                f"{mismatch:.1%} apart; crop them to the same view, or give size if they already show it."
            )
    if scale is not None:
        if not isinstance(scale, Real) or not 1 <= float(scale) < 1e9:
            raise InputError(
                f"scale is {scale!r}; give a number from 1 up, as the result cannot be smaller than the input."
            )
        size = [round(side * float(scale)) for side in small]
    if size is None:
        raise InputError("the output size is unknown; give scale, size or an image.")
    size = as_size(size)
    if size[0] < small[0] or size[1] < small[1]:
        raise InputError(
            f"the output, {describe(size)}, is smaller than the input, {describe(small)}; give a larger size or image."
        )
    return size


def _stages(small: Size, size: Size) -> list[Size]:
    """The output size of each upsampling pass. A factor well over `LARGEST_FACTOR` is split into equal passes."""
    factors = (size[0] / small[0], size[1] / small[1])
    count = max(1, math.ceil(math.log(max(factors) / 1.25, LARGEST_FACTOR)))
    powers = [stage / count for stage in range(1, count)]
    return [(round(small[0] * factors[0] ** power), round(small[1] * factors[1] ** power)) for power in powers] + [size]


def _extended(maps: np.ndarray, size: Size, repeat: bool = True) -> np.ndarray:
    """`maps` padded to `size` at the bottom and the right."""
    right, below = size[1] - maps.shape[3], size[0] - maps.shape[2]
    return padded(maps, (0, right, 0, below), repeat) if right or below else maps


def _turned(pixels: Any, orientation: int) -> Any:
    return pixels if pixels is None or orientation == 1 else np.ascontiguousarray(turned(pixels, orientation))
