"""Finds which scan line each point of a spinning LiDAR's depth map belongs to, without a calibration.

Each laser sweeps a cone, which the camera sees as a hyperbola. Undoing the right curve moves each line's points to
one row, so the fit searches for the curve that makes the histogram of corrected rows sharpest.
"""

from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.optimize import minimize

FITTED_POINTS, MIN_POINTS = 5000, 200
BINS_PER_ROW = 3
# A fit is accepted if its `_sharpness` exceeds that of the same points with jittered rows by more than
# MIN_GAIN + CHANCE_GAIN / (number of points). The second term covers what the search gains by chance on random points.
MIN_GAIN, CHANCE_GAIN = 0.05, 60


class Cones(NamedTuple):
    """The curve that all of a scan's lines share. Below, "nearness" is the frame's median depth / a point's depth."""

    spread: float  # tan² of half the field of view
    horizon: float  # the horizon's row, as a share of the image height
    roll: float  # how many rows a line drops between the middle column and the right edge
    rise: float  # the shift in rows at nearness 1 that the LiDAR's height above the camera causes
    setback: float  # the LiDAR's distance behind the camera, in hundredths of the median depth


def fit_cones(depth: np.ndarray, near: Cones | None = None) -> Cones | None:
    """Return None if the points form no scan lines. `near`, a fit to another frame of the rig, shortens the search."""
    points = _points(depth)
    if points.shape[1] < MIN_POINTS:
        return None
    rng = np.random.default_rng(0)
    points = points[:, rng.permutation(points.shape[1])[:FITTED_POINTS]]

    def cost(values: np.ndarray, of: np.ndarray = points) -> float:
        return -_sharpness(_row_bins(of, Cones(*values), len(depth)))

    roll = depth.shape[1] / 400
    rises = roll * np.array((2, 0, -2, -5))
    grid = product(np.linspace(0, 1.2, 9), (0.35, 0.5), roll * np.arange(-4, 5), rises, (0, 3))
    steps, fits = np.r_[np.zeros((1, 5)), np.diag((0.08, 0.05, roll / 2, roll, 1.5))], []
    for start in [np.array(near)] if near else sorted(map(np.array, grid), key=cost)[:6]:
        options = {"initial_simplex": start + steps, "maxfev": 200}
        fits.append(minimize(cost, start, method="Nelder-Mead", options=options))
    best = min(fits, key=lambda fit: fit.fun)
    jittered = points + np.outer((1, 0, 0), rng.normal(0, 4, points.shape[1]))
    gain = cost(best.x, jittered) - best.fun
    return Cones(*best.x.tolist()) if gain > MIN_GAIN + CHANCE_GAIN / points.shape[1] else None


def number_lines(depth: np.ndarray, cones: Cones) -> np.ndarray:
    """Return a map of each measured pixel's scan line number, counted from the top."""
    from scipy.signal import find_peaks  # slow to import, and most runs and their workers never need it

    bins = _row_bins(_points(depth), cones, len(depth))
    density = gaussian_filter1d(np.bincount(bins).astype(float), 0.7 * BINS_PER_ROW)
    peaks = find_peaks(np.r_[0, density, 0], prominence=0.02 * density.max())[0] - 1
    lines = np.zeros(depth.shape, np.int16)
    lines[depth > 0] = np.searchsorted((peaks[1:] + peaks[:-1]) / 2, bins)
    return lines


def _points(depth: np.ndarray) -> np.ndarray:
    """Return the measured pixels as 3×N: row, column scaled to −1..1, and nearness (median depth / depth)."""
    rows, columns = np.nonzero(depth > 0)
    z = depth[rows, columns]
    return np.stack((rows, 2 * columns / depth.shape[1] - 1, np.minimum(np.median(z if len(z) else 1) / z, 10)))


def _row_bins(points: np.ndarray, cones: Cones, height: int) -> np.ndarray:
    """Return each point's histogram bin: the row where its scan line crosses the middle column at infinite depth."""
    row, across, nearness = points
    below = row - cones.horizon * height - cones.roll * across - cones.rise * nearness
    reach = np.sqrt(abs(cones.spread) * across**2 + (1 + 0.01 * cones.setback * nearness) ** 2)
    crossing = np.clip(below / np.maximum(reach, 0.5), -2 * height, 2 * height)
    return np.rint(BINS_PER_ROW * (crossing - crossing.min())).astype(np.intp)


def _sharpness(bins: np.ndarray) -> float:
    """Mean log ratio of a fine histogram to a blurred one. As a ratio, it doesn't reward squeezing rows together."""
    counts = np.bincount(bins).astype(float)
    fine, coarse = (gaussian_filter1d(counts, rows * BINS_PER_ROW, mode="constant") for rows in (0.6, 6))
    return float(counts @ np.log((fine + 0.1) / (coarse + 0.1))) / len(bins)
