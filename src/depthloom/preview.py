"""Pictures of depth: titled panels with colour bars."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Literal
from unicodedata import normalize

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from depthloom.geometry.maps import Size, is_dense, resize_nearest, resize_sparse, size_of
from depthloom.io.atomic import write_file
from depthloom.io.image import encode_picture

PREVIEW_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp")

_SHORTEST, _LONGEST = 480, 1280  # bounds on a panel's longer side
_MARGIN, _TITLE_HEIGHT, _BAR_WIDTH, _BAR_COLUMN = 12, 28, 14, 88
_MISSING, _SKY = 24, 205  # grey levels for missing depth and for sky, distinct from the colour maps
_BLUE_WHITE_RED = np.array([(30, 80, 170), (255, 255, 255), (180, 20, 40)])


@dataclass(frozen=True)
class ColourScale:
    """Maps values to colours: logarithmically for depth (red near, blue far), linearly for errors and residuals."""

    low: float
    high: float
    kind: Literal["depth", "error", "residual"]

    def colours(self, values: np.ndarray) -> np.ndarray:
        clipped = np.clip(np.nan_to_num(values), self.low, self.high)
        if self.kind == "depth":
            return colour_map(0.95 - 0.9 * np.log(clipped / self.low) / math.log(self.high / self.low))
        position = (clipped - self.low) / (self.high - self.low)
        if self.kind == "error":
            return colour_map(position, cv2.COLORMAP_INFERNO)
        return np.dstack([np.interp(position, (0, 0.5, 1), each) for each in _BLUE_WHITE_RED.T]).astype(np.uint8)


@dataclass(frozen=True)
class Panel:
    """`pixels` is a uint8 H×W×3 image or, with a `scale`, an H×W map. Unmeasured depth shows `backdrop`, if any."""

    title: str
    pixels: np.ndarray
    scale: ColourScale | None = None
    backdrop: np.ndarray | None = None
    sky: np.ndarray | None = None  # a mask of the map's size


def printable(text: str) -> str:
    """Replace the non-UTF-8 bytes of a file name with backslash escapes, so that it can be printed or saved."""
    return text.encode("utf-8", "surrogateescape").decode("utf-8", "backslashreplace")


def colour_map(position: np.ndarray, palette: int = cv2.COLORMAP_TURBO) -> np.ndarray:
    """Look up values from 0 to 1 in an OpenCV colour map, as uint8 RGB."""
    return cv2.cvtColor(cv2.applyColorMap((position * 255).round().astype(np.uint8), palette), cv2.COLOR_BGR2RGB)


def depth_scale(depth: np.ndarray) -> ColourScale:
    measured = depth[np.isfinite(depth) & (depth > 0)]
    low, high = np.percentile(measured, (0.5, 99.5)) if measured.size else (1, 1)
    return ColourScale(float(low), float(max(high, low * 1.01)), "depth")


def error_scale(error: np.ndarray) -> ColourScale:
    finite = error[np.isfinite(error)]
    return ColourScale(0, (float(np.percentile(finite, 98)) if finite.size else 0) or 1, "error")


def shaded_normals(depth: np.ndarray, intrinsics: np.ndarray) -> np.ndarray:
    """A uint8 RGB normal map: facing right is red, up is green, and towards the camera is blue. Holes are dark."""
    (focal_x, _, middle_x), (_, focal_y, middle_y) = intrinsics[:2].tolist()
    inverse = (np.median(depth[depth > 0]) / np.where(depth > 0, depth, np.nan)).astype(np.float32)
    # On a plane, inverse depth is linear in the pixel's position, and its coefficients are the normal.
    across, down = (cv2.Sobel(inverse, -1, 1 - axis, axis, ksize=1, scale=0.5) for axis in (0, 1))
    y, x = np.arange(len(depth), dtype=np.float32)[:, None], np.arange(depth.shape[1], dtype=np.float32)
    ahead = inverse - across * (x - middle_x) - down * (y - middle_y)
    normals = np.dstack((-focal_x * across, focal_y * down, ahead))
    normals /= np.linalg.norm(normals, axis=2, keepdims=True)
    return np.nan_to_num(127.5 + 127.5 * normals, nan=_MISSING).astype(np.uint8)


def write_panels(path: str | Path, panels: Sequence[Panel]) -> None:
    write_file(path, encode_picture(draw_panels(panels), Path(path).suffix))


def draw_panels(panels: Sequence[Panel | None], columns: int | None = None, longest: int = _LONGEST) -> np.ndarray:
    """Draw panels in a grid, all resized alike. By default, very wide frames get one column and others two."""
    height, width = max((panel.pixels.shape[:2] for panel in panels if panel), key=math.prod)
    zoom = min(max(height, width, _SHORTEST), longest) / max(height, width)
    height, width = max(round(height * zoom), 64), max(round(width * zoom), 64)
    columns = min(columns or (1 if width > 2 * height else 2), len(panels))
    cell_width, cell_height = max(width, 200) + _BAR_COLUMN, _TITLE_HEIGHT + height + _MARGIN
    rows = math.ceil(len(panels) / columns)
    page = Image.new("RGB", (_MARGIN + columns * cell_width, _MARGIN // 2 + rows * cell_height), "white")
    for index, panel in enumerate(panels):
        if panel is None:
            continue
        row, column = divmod(index, columns)
        left, top = _MARGIN + column * cell_width, _MARGIN // 2 + row * cell_height + _TITLE_HEIGHT
        title = re.sub("[\u0300-\u036f]", "", normalize("NFD", panel.title)).replace("×", "x")  # the font lacks these
        ImageDraw.Draw(page).text((left, top - 7), title, "black", _font(16), anchor="ls")
        page.paste(Image.fromarray(_paint(panel, (height, width))), (left, top))
        if panel.scale is not None:
            _draw_bar(page, panel.scale, left + width + 6, top, height)
    return np.asarray(page)


def _paint(panel: Panel, size: Size) -> np.ndarray:
    if panel.scale is None:
        return _fitted(panel.pixels, size)
    values: np.ndarray = panel.pixels.astype(np.float32)
    if panel.scale.kind == "depth":
        values = drawable(np.where(np.isfinite(values) & (values > 0), values, 0), size)
        missing = values == 0
    else:
        values = resize_nearest(values, size) if np.isfinite(values).all() else _largest_on_top(values, size)
        missing = ~np.isfinite(values)
    colours = panel.scale.colours(values)
    colours[missing] = _MISSING if panel.backdrop is None else _fitted(panel.backdrop, size)[missing]
    if panel.sky is not None:
        colours[resize_nearest(panel.sky, size)] = _SKY
    return colours


def _fitted(image: np.ndarray, size: Size) -> np.ndarray:
    """Resize with INTER_AREA, which keeps enlarged pixels sharp; smoothing would hide the noise in a normal map."""
    return cv2.resize(image, size[::-1], interpolation=cv2.INTER_AREA)


def drawable(depth: np.ndarray, size: Size) -> np.ndarray:
    """Resize depth for display. Sparse points become dots large enough to see, with nearer dots covering farther."""
    if is_dense(depth):
        return resize_nearest(depth, size)
    side = int(np.clip(0.4 * math.sqrt(math.prod(size) / max(int(np.count_nonzero(depth)), 1)), 2, 5))
    points = resize_sparse(depth, size)
    points[points == 0] = np.inf
    return np.nan_to_num(cv2.erode(points, np.ones((side, side), np.uint8), borderType=cv2.BORDER_REPLICATE), posinf=0)


def _largest_on_top(errors: np.ndarray, size: Size) -> np.ndarray:
    """Resize sparse errors (NaN where unknown) into dots, the largest on top, by drawing their ranks as depths."""
    known = np.flatnonzero(np.isfinite(errors))
    ranked, ranks = known[np.argsort(-abs(errors.flat[known]))], np.zeros(size_of(errors), np.float32)
    ranks.flat[ranked] = np.arange(1, len(ranked) + 1)
    return np.r_[np.nan, errors.flat[ranked]][drawable(ranks, size).astype(int).clip(max=len(ranked))]


def _draw_bar(page: Image.Image, scale: ColourScale, left: int, top: int, height: int) -> None:
    steps = np.geomspace if scale.kind == "depth" else np.linspace
    bar = scale.colours(np.repeat(steps(scale.high, scale.low, height)[:, None], _BAR_WIDTH, axis=1))
    page.paste(Image.fromarray(bar), (left, top))
    count = 5 if height > 120 else 2
    for value, y in zip(steps(scale.high, scale.low, count), np.linspace(top, top + height - 1, count), strict=True):
        label = f"{value:.0f}" if 100 <= value < 1e6 else f"{value:.3g}"
        middle = min(max(y, top + 6), top + height - 6)
        ImageDraw.Draw(page).text((left + _BAR_WIDTH + 4, middle), label, "black", _font(13), anchor="lm")


@cache
def _font(size: int) -> Any:
    return ImageFont.load_default(size)
