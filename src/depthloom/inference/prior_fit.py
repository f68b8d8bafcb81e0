"""Maps a monocular prior to log depth: a robust curve through measurements, and a Gaussian process on residuals."""

import math
from collections.abc import Callable

import numpy as np
from scipy.spatial.distance import cdist

from depthloom.ops.cpu.runtime import empty, kernel, run_in_bands

MOST_POINTS = 300  # the Gaussian process takes time cubic in the number of points
POWERS = (-1, 0, 1)  # the prior may be linear in inverse depth (-1), log depth (0) or depth (1)
ROUNDS = 8  # iterations of reweighted least squares
LEAST_MISFIT = 0.002  # added to each line's mean log-depth error, so that an exact fit causes no division by 0
# A monocular network's errors are alike for nearby pixels and for similar depths. The covariance of two residuals is
#   exp(−distance / RANGE) · (1 − SHARED + SHARED · exp(−|f − f'| / DEPTH_RANGE)) + OFFSET + SLOPE · f · f',
# where f is the curve's log depth minus its mean, and distance is in units of √(the frame's area).
RANGE, DEPTH_RANGE, SHARED = 0.5, 0.6, 0.7
OFFSET, SLOPE, NOISE = 4.0, 0.8, 0.015
OUTLIER = 8.0  # a point with over this many times the median leave-one-out error gets extra noise variance
# Residuals vary smoothly, so `everywhere` predicts them at PLACES positions × DEPTHS depths, and interpolates.
PLACES, DEPTHS = 1500, 12


class FittedPrior:
    """`usable` is a mask of measured pixels at which `prior` is known, and `log_depths` has one value for each."""

    def __init__(self, prior: np.ndarray, usable: np.ndarray, log_depths: np.ndarray) -> None:
        chosen = some_of(len(log_depths), MOST_POINTS)
        self._prior, points, log_depths = prior, np.flatnonzero(usable)[chosen], log_depths[chosen]
        values = prior.flat[points].astype(np.float64)
        self.curve = _fit_curve(values, log_depths)
        self._places, self._fitted = self._scaled(*np.divmod(points, prior.shape[1])), self.curve(values)
        near, _ = self._nearness(self._places)
        covariance = self._covariance(near, self._fitted) + NOISE * np.eye(len(points))
        residuals = log_depths - self._fitted
        precision = np.linalg.inv(covariance)
        # Each point's leave-one-out error, in standard deviations (Rasmussen and Williams 2006, equation 5.12).
        loo_errors = np.abs(precision @ residuals) / np.sqrt(np.diag(precision))
        excess = np.maximum((loo_errors / (OUTLIER * np.median(loo_errors) + 1e-4)) ** 2 - 1, 0) / np.diag(precision)
        precision = np.linalg.inv(covariance + np.diag(excess)) if excess.any() else precision
        self._weights, self._whitening = precision @ residuals, np.linalg.cholesky(precision).astype(np.float32)
        variances = 1 / np.diag(precision)
        self._loo_errors = np.abs(self._weights) * variances / np.sqrt(np.maximum(variances - excess, NOISE))

    def at(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The log depth and its expected error at the flat indices `pixels`."""
        fitted = self.curve(self._prior.flat[pixels].astype(np.float64))
        places = self._scaled(*np.divmod(pixels, self._prior.shape[1]))
        residual, error = self._predict(*self._nearness(places), fitted)
        return fitted + residual, error

    def everywhere(self, fitted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """As `at`, for all H×W pixels. `fitted` is the curve's log depth there."""
        height, width = fitted.shape
        step = max(1, math.sqrt(height * width / PLACES))
        rows, columns = (np.linspace(0, side - 1, math.ceil(side / step)) for side in (height, width))
        places = self._scaled(np.repeat(rows, len(columns)), np.tile(columns, len(rows)))
        depths, nearness = np.linspace(fitted.min(), fitted.max() + 1e-4, DEPTHS), self._nearness(places)
        lattice = np.array([self._predict(*nearness, np.array([depth])) for depth in depths], np.float32)
        layers, values = (fitted - depths[0]) / (depths[1] - depths[0]), empty(2, height, width)
        run_in_bands(_interpolate, height, width, lattice.reshape(DEPTHS, 2, len(rows), -1), layers, values)
        return fitted + values[0], values[1]

    def _nearness(self, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each place and each point: the covariance's factor for distance, and the weight of the point's error."""
        distances = cdist(places, self._places)
        spread = distances**2 + 1 / len(self._places)
        return np.exp(-distances / RANGE), 1 / (spread * np.sqrt(spread))

    def _predict(self, near: np.ndarray, weights: np.ndarray, fitted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`fitted` has one value for each place, or one for all."""
        covariance = self._covariance(near, fitted)
        whitened = covariance.astype(np.float32) @ self._whitening
        own = 1 + OFFSET + SLOPE * (fitted - self._fitted.mean()) ** 2
        variance = np.maximum(own - np.einsum("ij,ij->i", whitened, whitened), 0) + NOISE
        # The process's variance says how the error grows away from the points. Nearby leave-one-out errors scale it.
        weights = weights * np.exp(-np.abs(fitted[:, None] - self._fitted))
        size = (weights @ self._loo_errors / weights.sum(1)) ** 0.7 * self._loo_errors.mean() ** 0.3
        extrapolated = np.abs(fitted - fitted.clip(self._fitted.min(), self._fitted.max()))
        return covariance @ self._weights, np.sqrt(variance * size**2 + (0.3 * extrapolated) ** 2 + 0.003**2)

    def _covariance(self, near: np.ndarray, fitted: np.ndarray) -> np.ndarray:
        alike = 1 - SHARED + SHARED * np.exp(-np.abs(fitted[:, None] - self._fitted) / DEPTH_RANGE)
        mean = self._fitted.mean()
        return near * alike + (OFFSET + SLOPE * np.outer(fitted - mean, self._fitted - mean))

    def _scaled(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return np.stack((rows, columns), 1) / math.sqrt(self._prior.size)


@kernel
def _interpolate(start: int, stop: int, lattice: np.ndarray, layers: np.ndarray, out: np.ndarray) -> None:
    """Fill C×H×W `out` trilinearly from a D×C×h×w `lattice` that spans it, at each pixel's place in `layers`."""
    (depths, channels, rows, columns), (height, width) = lattice.shape, layers.shape
    for y in range(start, stop):
        above, down = divmod(y * (rows - 1) / max(height - 1, 1), 1)
        row = (1 - down) * lattice[:, :, int(above)] + down * lattice[:, :, min(int(above) + 1, rows - 1)]
        for x in range(width):
            place = x * (columns - 1) / max(width - 1, 1)
            left, layer = int(place), max(min(int(layers[y, x]), depths - 2), 0)
            right, across, deeper = min(left + 1, columns - 1), place - left, layers[y, x] - layer
            for c in range(channels):
                front = row[layer, c, left] + across * (row[layer, c, right] - row[layer, c, left])
                back = row[layer + 1, c, left] + across * (row[layer + 1, c, right] - row[layer + 1, c, left])
                out[c, y, x] = front + deeper * (back - front)


def some_of(count: int, most: int) -> np.ndarray:
    """At most `most` of the indices below `count`, chosen at random with a fixed seed."""
    return np.arange(count) if count <= most else np.random.default_rng(0).choice(count, most, replace=False)


def _fit_curve(values: np.ndarray, log_depths: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """A function from prior values to log depth: the mean of one fitted line per power, weighted by quality of fit."""
    span = log_depths.min() - 1.1, log_depths.max() + 0.7
    lines = [_fit_line(power, values, log_depths, span) for power in POWERS]
    fits = np.array([_along(power, line, values, span) for power, line in zip(POWERS, lines, strict=True)])
    misfits = np.abs(fits - log_depths).mean(1) + LEAST_MISFIT
    shares = (misfits.min() / misfits) ** (min(len(log_depths), 50) / 2)
    # A small error in the intercept sends depth to infinity, so only a close fit may extrapolate far past the points.
    reach = min(0.2 + 0.02 / misfits.min(), 3)
    span = log_depths.min() - reach, log_depths.max() + reach

    def curve(at: np.ndarray) -> np.ndarray:
        terms = zip((shares / shares.sum()).tolist(), POWERS, np.array(lines, at.dtype), strict=True)
        return sum((share * _along(power, line, at, span) for share, power, line in terms), np.zeros_like(at))

    return curve


def _fit_line(power: int, values: np.ndarray, log_depths: np.ndarray, span: tuple[float, float]) -> np.ndarray:
    """Slope and intercept of depth^power, by least squares reweighted to a Cauchy loss on the relative error."""
    basis = np.stack((values, np.ones_like(values)), 1)
    targets = np.exp(power * log_depths) if power else log_depths
    residuals = np.zeros_like(log_depths)
    for _ in range(ROUNDS):
        cauchy = 1 + (residuals / (3 * np.median(np.abs(residuals)) + 0.015)) ** 2
        weights = np.exp(-power * (log_depths + residuals / 2)) / np.sqrt(cauchy)
        line = np.linalg.lstsq(basis * weights[:, None], targets * weights, rcond=None)[0]
        residuals = _along(power, line, values, span) - log_depths
    return line


def _along(power: int, line: np.ndarray, values: np.ndarray, span: tuple[float, float]) -> np.ndarray:
    straight = line[0] * values + line[1]
    bounded = straight.clip(*sorted(math.exp(power * end) if power else float(end) for end in span))
    return np.log(bounded) / power if power else bounded
