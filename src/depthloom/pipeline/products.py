"""What is made from a frame's result: stored depth, and pictures."""

from dataclasses import replace

import numpy as np

from depthloom.captures.frame import Frame, size_of
from depthloom.errors import InputError
from depthloom.geometry import Calibration
from depthloom.geometry.cloud_arguments import USUAL_LIMIT, as_maps
from depthloom.geometry.validity import USUAL_FOV, valid_pixels, within
from depthloom.io.depth import INTEGER_SUFFIXES
from depthloom.io.units import PRESETS, Encoding, UnknownUnitError
from depthloom.pipeline.settings import UncertaintyLimit
from depthloom.preview import ColourScale, Panel, depth_scale, error_scale, shaded_normals
from depthloom.result import Result

CLOUD_LIMIT = UncertaintyLimit(USUAL_LIMIT, is_relative=True)

_TIFF = (".tif", ".tiff")


def is_sky(result: Result) -> np.ndarray:
    return np.zeros(result.depth.shape, bool) if result.sky is None else result.sky > 0.5


def choose_encoding(
    frame: Frame, source_suffix: str, suffix: str, out_unit: float | None, keeps_integers: bool
) -> Encoding:
    """Integers stay as they were in a format made for them, or in their own; all else is metres, or --out-unit."""
    is_raster = suffix in (*INTEGER_SUFFIXES, *_TIFF)
    stays_integer = suffix in INTEGER_SUFFIXES or (
        (keeps_integers or frame.unit is None) and suffix in (*_TIFF, source_suffix)
    )
    if frame.stored.kind in "iu" and out_unit is None and stays_integer:
        dtype = np.dtype(np.uint16) if is_raster and frame.stored != np.uint8 else frame.stored
        if frame.measured.max() / (frame.unit or 1) < np.iinfo(dtype).max + 0.5:
            return Encoding(dtype, frame.unit or 1, saturates=True)
    if frame.unit is None:
        raise UnknownUnitError(frame.measured, "--out-unit" if out_unit else f"A {suffix} output")
    if suffix in INTEGER_SUFFIXES:
        return Encoding(np.dtype(np.uint16), out_unit or PRESETS["mm"])
    return Encoding(np.dtype(np.float32), out_unit or 1)


def encode(values: np.ndarray, encoding: Encoding, sky: np.ndarray) -> np.ndarray:
    """The sky's depth means only "far", so the end of an integer format serves as well."""
    if encoding.dtype.kind != "f" and sky.any():
        values = np.minimum(values, np.iinfo(encoding.dtype).max * encoding.step, out=values.copy(), where=sky)
    return encoding.encode(values)


def encode_chance(chance: np.ndarray, suffix: str) -> np.ndarray:
    return np.rint(255 * chance).astype(np.uint8) if suffix in INTEGER_SUFFIXES else chance


def require_uncertainty(result: Result) -> None:
    if result.uncertainty is None:
        raise InputError("this model gives no uncertainty; use a -lite one, or drop the uncertainty options.")


def trusted(result: Result, limit: UncertaintyLimit | None, step: float) -> np.ndarray:
    """Where the uncertainty is within `limit`, whose absolute form counts steps of the written depth."""
    if limit is None or result.uncertainty is None:
        return np.ones(result.depth.shape, bool)
    return result.uncertainty <= limit.amount * (result.depth if limit.is_relative else step)


def certain(result: Result, limit: UncertaintyLimit | None, step: float) -> np.ndarray:
    """`trusted` as clouds and the valid mask ask it: of a pixel's neighbours too, and always with a limit."""
    limit = limit or CLOUD_LIMIT
    if result.uncertainty is None:
        return np.ones(result.depth.shape, bool)
    return within(result.uncertainty, limit.amount * (result.depth if limit.is_relative else step))


def valid_mask(result: Result, limit: UncertaintyLimit | None, step: float) -> np.ndarray:
    return valid_pixels(as_maps(result), certain(result, limit, step))


def blank_uncertain(result: Result, limit: UncertaintyLimit | None, step: float) -> Result:
    if limit is None:
        return result
    kept = trusted(result, limit, step)
    if result.uncertainty is not None and not kept.any():
        raise InputError(
            "--max-uncertainty would blank every pixel. Give a percentage of depth, or a number in the unit of the "
            f"written depth; in that unit the median uncertainty is {np.median(result.uncertainty) / step:.3g}."
        )
    return replace(result, depth=result.depth * kept)


def metric_camera(frame: Frame, purpose: str) -> Calibration:
    if frame.calibration is None:
        raise InputError(f"{purpose} needs the camera's intrinsics; give --calib, or --fov in degrees.")
    if frame.unit is None:
        raise UnknownUnitError(frame.measured, purpose)
    return frame.calibration


def result_panels(frame: Frame, result: Result) -> list[Panel]:
    unit = frame.scale or ("as stored" if frame.unit is None else "m")
    scale, sky = ground_scale(result), is_sky(result)
    height, width = frame.measured.shape
    panels = [] if frame.image is None else [Panel("image", frame.image)]
    panels.append(
        Panel(f"input ({unit}): {width}×{height}, {(frame.measured > 0).mean():.1%} measured", frame.measured, scale)
    )
    panels.append(Panel(f"result ({unit})" + "; the sky is grey" * bool(sky.any()), result.depth, scale, sky=sky))
    if result.uncertainty is not None:
        share = 100 * result.uncertainty / result.depth
        highest = min(error_scale(share[~sky]).high, 20)
        panels.append(Panel("uncertainty (% of depth)", share, ColourScale(0, highest, "error"), sky=sky))
    return panels


def normal_panels(frame: Frame, result: Result) -> list[Panel]:
    """Noise that depth's colours hide is plain in the normals."""
    camera = frame.calibration or Calibration.from_fov(USUAL_FOV, size_of(frame.measured))
    note = "" if frame.calibration else f", if the view is {USUAL_FOV}° wide"
    return [
        Panel(f"{name}'s normals{note}", shaded_normals(depth, camera.resized(size_of(depth)).intrinsics))
        for name, depth in (("input", frame.measured), ("result", result.depth))
    ]


def kept_panel(result: Result, kept: np.ndarray) -> Panel:
    return Panel(f"written: {(kept > 0).mean():.0%} of the pixels, and the rest 0", kept, ground_scale(result))


def overlay_panels(frame: Frame, result: Result) -> list[Panel]:
    title = f"{np.count_nonzero(result.depth):,} points ({frame.scale or 'm'}): their edges should follow the image's"
    return [Panel(title, result.depth, depth_scale(result.depth), backdrop=frame.image)]


def ground_scale(result: Result) -> ColourScale:
    return depth_scale(result.depth[~is_sky(result)])
