"""Telling a spinning LiDAR's lines apart in its projected map, with no calibration.

Each laser sweeps a cone, which the camera sees as a hyperbola. The right shape of hyperbola sorts the points into
narrow bands, so it is found as the one that makes their histogram sharpest.
"""

from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.optimize import minimize

FITTED_POINTS, MIN_POINTS = 5000, 200
BINS_PER_ROW = 3
# A map has lines if its histogram is sharper than that of the same points with jittered rows, by this log-likelihood a
# point, plus the total that the search gains by chance on random points.
MIN_GAIN, CHANCE_GAIN = 0.05, 60


class Cones(NamedTuple):
    """The shape that all of a scan's lines share. A point's nearness is the frame's median depth over its own."""

    spread: float  # tan² of half the field of view
    horizon: float  # as a share of the height
    roll: float  # in rows from the middle to the side
    rise: float  # in rows at a nearness of 1: the LiDAR's height over the camera
    setback: float  # and its distance behind the camera, in hundredths of the median depth


def fit_cones(depth: np.ndarray, near: Cones | None = None) -> Cones | None:
    """None if the points lie on no lines. Those of another frame of the same rig, as `near`, shorten the search."""
    points = _points(depth)
    if points.shape[1] < MIN_POINTS:
        return None
    rng = np.random.default_rng(0)
    points = points[:, rng.permutation(points.shape[1])[:FITTED_POINTS]]

    def cost(values: np.ndarray, of: np.ndarray = points) -> float:
        return -_sharpness(_bands(of, Cones(*values), len(depth)))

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
    """Each measured pixel's line, from the top."""
    from scipy.signal import find_peaks  # slow to import, and most runs and their workers never need it

    bins = _bands(_points(depth), cones, len(depth))
    density = gaussian_filter1d(np.bincount(bins).astype(float), 0.7 * BINS_PER_ROW)
    peaks = find_peaks(np.r_[0, density, 0], prominence=0.02 * density.max())[0] - 1
    lines = np.zeros(depth.shape, np.int16)
    lines[depth > 0] = np.searchsorted((peaks[1:] + peaks[:-1]) / 2, bins)
    return lines


def _points(depth: np.ndarray) -> np.ndarray:
    """3×N: row, column from −1 to 1, and nearness."""
    rows, columns = np.nonzero(depth > 0)
    z = depth[rows, columns]
    return np.stack((rows, 2 * columns / depth.shape[1] - 1, np.minimum(np.median(z if len(z) else 1) / z, 10)))


def _bands(points: np.ndarray, cones: Cones, height: int) -> np.ndarray:
    """The bin of the row at which each point's cone crosses the middle of the frame, far away."""
    row, across, nearness = points
    below = row - cones.horizon * height - cones.roll * across - cones.rise * nearness
    reach = np.sqrt(abs(cones.spread) * across**2 + (1 + 0.01 * cones.setback * nearness) ** 2)
    crossing = np.clip(below / np.maximum(reach, 0.5), -2 * height, 2 * height)
    return np.rint(BINS_PER_ROW * (crossing - crossing.min())).astype(np.intp)


def _sharpness(bins: np.ndarray) -> float:
    """The log-likelihood of a fine histogram over a coarse one, so that merely squeezing all rows gains nothing."""
    counts = np.bincount(bins).astype(float)
    fine, coarse = (gaussian_filter1d(counts, rows * BINS_PER_ROW, mode="constant") for rows in (0.6, 6))
    return float(counts @ np.log((fine + 0.1) / (coarse + 0.1))) / len(bins)
