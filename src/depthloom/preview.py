"""Pictures of depth: titled panels with colour bars. Pillow draws them, in a fraction of Matplotlib's import time."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from depthloom.io.atomic import atomic_path
from depthloom.io.image import encode_picture

PREVIEW_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp")

_SHORTEST, _LONGEST = 480, 1280  # bounds on a panel's longer side
_MARGIN, _TITLE_HEIGHT, _BAR_WIDTH, _BAR_COLUMN = 12, 28, 14, 88
_MISSING, _SKY = 24, 205  # greys, which neither palette has


@dataclass(frozen=True)
class ColourScale:
    """Depth is coloured on a logarithmic scale, red near and blue far; error on a linear one."""

    low: float
    high: float
    kind: Literal["depth", "error"]

    def colours(self, values: np.ndarray) -> np.ndarray:
        clipped = np.clip(np.nan_to_num(values), self.low, self.high)
        if self.kind == "depth":
            position = 0.95 - 0.9 * np.log(clipped / self.low) / math.log(self.high / self.low)
        else:
            position = (clipped - self.low) / (self.high - self.low)
        palette = cv2.COLORMAP_TURBO if self.kind == "depth" else cv2.COLORMAP_INFERNO
        return cv2.applyColorMap((position * 255).round().astype(np.uint8), palette)[..., ::-1].copy()

    def steps(self, count: int) -> np.ndarray:
        return (np.geomspace if self.kind == "depth" else np.linspace)(self.high, self.low, count)


@dataclass(frozen=True)
class Panel:
    """`pixels` is a uint8 H×W×3 image or, with a `scale`, an H×W map. Unmeasured depth shows `backdrop`, if any."""

    title: str
    pixels: np.ndarray
    scale: ColourScale | None = None
    backdrop: np.ndarray | None = None
    sky: np.ndarray | None = None  # a mask of the map's size


def depth_scale(depth: np.ndarray) -> ColourScale:
    """Span the measured values, less the few extremes that would wash out the rest."""
    measured = depth[np.isfinite(depth) & (depth > 0)]
    low, high = np.percentile(measured, (0.5, 99.5)) if measured.size else (1, 1)
    return ColourScale(float(low), float(max(high, low * 1.01)), "depth")


def error_scale(error: np.ndarray) -> ColourScale:
    finite = error[np.isfinite(error)]
    return ColourScale(0, (float(np.percentile(finite, 98)) if finite.size else 0) or 1, "error")


def shaded_normals(depth: np.ndarray, intrinsics: np.ndarray) -> np.ndarray:
    """Which way each pixel faces, as uint8 RGB: right is red, up is green, the camera is blue. Holes are dark."""
    (focal_x, _, middle_x), (_, focal_y, middle_y) = intrinsics[:2].tolist()
    nearness = np.divide(
        np.median(depth[depth > 0]), depth, out=np.full(depth.shape, np.nan, np.float32), where=depth > 0
    )
    # On a plane, inverse depth is linear in the pixel's position, and its coefficients are the normal.
    across, down = (cv2.Sobel(nearness, -1, 1 - axis, axis, ksize=1, scale=0.5) for axis in (0, 1))
    y, x = np.arange(len(depth), dtype=np.float32)[:, None], np.arange(depth.shape[1], dtype=np.float32)
    ahead = nearness - across * (x - middle_x) - down * (y - middle_y)
    normals = np.dstack((-focal_x * across, focal_y * down, ahead))
    normals /= np.linalg.norm(normals, axis=2, keepdims=True)
    return np.nan_to_num(127.5 + 127.5 * normals, nan=_MISSING).astype(np.uint8)


def write_panels(path: str | Path, panels: Sequence[Panel], columns: int | None = None) -> None:
    picture = draw_panels(panels, columns)
    with atomic_path(path) as partial:
        partial.write_bytes(encode_picture(picture, Path(path).suffix))


def draw_panels(panels: Sequence[Panel], columns: int | None = None) -> Image.Image:
    """Lay panels out row by row, each at the shape of the largest. Wide frames stack; others go two to a row."""
    height, width = max((panel.pixels.shape[:2] for panel in panels), key=math.prod)
    zoom = min(max(height, width, _SHORTEST), _LONGEST) / max(height, width)
    height, width = max(round(height * zoom), 64), max(round(width * zoom), 64)
    columns = min(columns or (1 if width > 2 * height else 2), len(panels))
    cell_width, cell_height = max(width, 200) + _BAR_COLUMN, _TITLE_HEIGHT + height + _MARGIN
    rows = math.ceil(len(panels) / columns)
    page = Image.new("RGB", (_MARGIN + columns * cell_width, _MARGIN // 2 + rows * cell_height), "white")
    for index, panel in enumerate(panels):
        row, column = divmod(index, columns)
        left, top = _MARGIN + column * cell_width, _MARGIN // 2 + row * cell_height + _TITLE_HEIGHT
        ImageDraw.Draw(page).text((left, top - 7), panel.title, "black", _font(16), anchor="ls")
        page.paste(Image.fromarray(_paint(panel, height, width)), (left, top))
        if panel.scale is not None:
            _draw_bar(page, panel.scale, left + width + 6, top, height)
    return page


def _paint(panel: Panel, height: int, width: int) -> np.ndarray:
    if panel.scale is None:
        return cv2.resize(panel.pixels, (width, height), interpolation=cv2.INTER_AREA)
    values: np.ndarray = panel.pixels.astype(np.float32)
    measured = np.isfinite(values) & (values > 0)
    if panel.scale.kind == "depth" and measured.mean() < 0.2:
        values = dots(values, measured, height, width)
    else:
        values = cv2.resize(values, (width, height), interpolation=cv2.INTER_NEAREST_EXACT)
    colours = panel.scale.colours(values)
    missing = ~np.isfinite(values) | ((values <= 0) & (panel.scale.kind == "depth"))
    if panel.backdrop is None:
        colours[missing] = _MISSING
    else:
        colours[missing] = cv2.resize(panel.backdrop, (width, height), interpolation=cv2.INTER_AREA)[missing]
    if panel.sky is not None:
        colours[cv2.resize(panel.sky.view(np.uint8), (width, height), interpolation=cv2.INTER_NEAREST_EXACT) > 0] = _SKY
    return colours


def dots(depth: np.ndarray, measured: np.ndarray, height: int, width: int) -> np.ndarray:
    """Sparse points as dots large enough to see, the nearest on top; resampling would lose most of them."""
    rows, columns = np.nonzero(measured)
    places = (
        ((rows + 0.5) * height / depth.shape[0]).astype(int),
        ((columns + 0.5) * width / depth.shape[1]).astype(int),
    )
    nearness = np.zeros((height, width), np.float32)
    np.maximum.at(nearness, places, 1 / depth[measured])
    side = int(np.clip(0.4 * math.sqrt(height * width / max(len(rows), 1)), 2, 5))
    nearness = cv2.dilate(nearness, np.ones((side, side), np.uint8)).astype(np.float32)
    return np.divide(1, nearness, out=nearness, where=nearness > 0)


def _draw_bar(page: Image.Image, scale: ColourScale, left: int, top: int, height: int) -> None:
    bar = scale.colours(np.repeat(scale.steps(height)[:, None], _BAR_WIDTH, axis=1))
    page.paste(Image.fromarray(bar), (left, top))
    count = 5 if height > 120 else 2
    for value, y in zip(scale.steps(count), np.linspace(top, top + height - 1, count), strict=True):
        label = f"{value:.0f}" if 100 <= value < 1e6 else f"{value:.3g}"
        middle = min(max(y, top + 6), top + height - 6)
        ImageDraw.Draw(page).text((left + _BAR_WIDTH + 4, middle), label, "black", _font(13), anchor="lm")


def _font(size: int) -> ImageFont.FreeTypeFont:
    # Pillow's own font has little beyond ASCII.
    matplotlib = find_spec("matplotlib")
    assert matplotlib is not None and matplotlib.origin is not None
    return ImageFont.truetype(Path(matplotlib.origin).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf", size)
