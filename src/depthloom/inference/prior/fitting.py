"""Log depth from a prior and points alone: the fitted curve, plus its residuals as a Gaussian process spreads them."""

import math

import numpy as np
from scipy.ndimage import map_coordinates
from scipy.spatial.distance import cdist

from depthloom.inference.prior.curve import fit_curve

# A network's errors drift across the frame, and are shared by things at one depth. Two residuals covary by
#   exp(−distance / RANGE) · (1 − SHARED + SHARED · exp(−|f − f'| / DEPTH_RANGE)) + OFFSET + SLOPE · f · f',
# where f is the curve's log depth less its mean, and distances are in √(the frame's area).
RANGE, DEPTH_RANGE, SHARED = 0.5, 0.6, 0.7
OFFSET, SLOPE, NOISE = 4.0, 0.8, 0.015
# A point that the others miss by this many medians is given the noise that explains it.
OUTLIER = 8.0
# The residuals are smooth, so a whole frame's are found on a lattice of places and depths, and interpolated.
PLACES, DEPTHS = 1500, 12


class FittedPrior:
    """`points` are flat indices where `prior` is known, and `levels` their log depths. The cost is cubic in them."""

    def __init__(self, prior: np.ndarray, points: np.ndarray, levels: np.ndarray) -> None:
        self._prior = prior
        values = prior.flat[points].astype(np.float64)
        self.curve = fit_curve(values, levels)
        self._places, self._fitted = self._scaled(*np.divmod(points, prior.shape[1])), self.curve(values)
        covariance = self._covariance(cdist(self._places, self._places), self._fitted)
        self._solve(covariance + NOISE * np.eye(len(points)), levels - self._fitted)

    def at(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Log depth at these flat indices, and a measure of its error there."""
        fitted = self.curve(self._prior.flat[pixels].astype(np.float64))
        places = self._scaled(*np.divmod(pixels, self._prior.shape[1]))
        residual, error = self._predict(cdist(places, self._places), fitted)
        return fitted + residual, error

    def everywhere(self, fitted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The same as H×W maps, given the curve's."""
        height, width = fitted.shape
        step = max(1, math.sqrt(height * width / PLACES))
        rows, columns = (np.linspace(0, side - 1, math.ceil(side / step)) for side in (height, width))
        places = self._scaled(np.repeat(rows, len(columns)), np.tile(columns, len(rows)))
        distances = cdist(places, self._places)
        depths = np.linspace(fitted.min(), fitted.max() + 1e-6, DEPTHS)
        lattice = np.stack([self._predict(distances, np.array([depth])) for depth in depths], 1)
        where = np.empty((3, height, width), np.float32)
        where[0] = (fitted - depths[0]) / (depths[1] - depths[0])
        where[1], where[2] = np.linspace(0, len(rows) - 1, height)[:, None], np.linspace(0, len(columns) - 1, width)
        residual, error = (
            map_coordinates(nodes.reshape(DEPTHS, len(rows), -1), where, order=1, mode="nearest") for nodes in lattice
        )
        return fitted + residual, error

    def _solve(self, covariance: np.ndarray, residuals: np.ndarray) -> None:
        precision = np.linalg.inv(covariance)
        # How far the other points miss each one, in deviations (Rasmussen and Williams 2006, equation 5.12).
        misses = np.abs(precision @ residuals) / np.sqrt(np.diag(precision))
        excess = np.maximum((misses / (OUTLIER * np.median(misses) + 1e-4)) ** 2 - 1, 0) / np.diag(precision)
        self._precision = np.linalg.inv(covariance + np.diag(excess))
        self._weights = self._precision @ residuals
        variances = 1 / np.diag(self._precision)
        self._misses = np.abs(self._weights) * variances / np.sqrt(np.maximum(variances - excess, NOISE))

    def _predict(self, distances: np.ndarray, fitted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        covariance = self._covariance(distances, fitted)
        own = 1 + OFFSET + SLOPE * (fitted - self._fitted.mean()) ** 2
        variance = np.maximum(own - (covariance @ self._precision * covariance).sum(1), 0) + NOISE
        # The process says how the error grows away from the points, and their own misses say how large it is nearby.
        spread = distances**2 + 1 / len(self._misses)
        nearness = np.exp(-np.abs(fitted[:, None] - self._fitted)) / (spread * np.sqrt(spread))
        size = (nearness @ self._misses / nearness.sum(1)) ** 0.7 * self._misses.mean() ** 0.3
        untried = np.abs(fitted - fitted.clip(self._fitted.min(), self._fitted.max()))
        return covariance @ self._weights, np.sqrt(variance * size**2 + (0.3 * untried) ** 2 + 0.003**2)

    def _covariance(self, distances: np.ndarray, fitted: np.ndarray) -> np.ndarray:
        alike = 1 - SHARED + SHARED * np.exp(-np.abs(fitted[:, None] - self._fitted) / DEPTH_RANGE)
        mean = self._fitted.mean()
        return np.exp(-distances / RANGE) * alike + (OFFSET + SLOPE * np.outer(fitted - mean, self._fitted - mean))

    def _scaled(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return np.stack((rows, columns), 1) / math.sqrt(self._prior.size)
