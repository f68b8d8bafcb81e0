"""The curve from a prior's values to log depth: a robust line in depth, in inverse depth or in log depth."""

from collections.abc import Callable

import numpy as np

POWERS = (-1, 0, 1)  # 0 stands for the logarithm
ROUNDS = 8
# No fit is better than this, in log depth, so that an exact one divides by no zero.
PRECISION = 0.002

Span = tuple[float, float]


def fit_curve(values: np.ndarray, levels: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """From the prior's `values` at points, and their log depths. Each power counts by how well it explains them."""
    span = levels.min() - 1.1, levels.max() + 0.7
    lines = [_fit_line(power, values, levels, span) for power in POWERS]
    fits = np.array([_along(power, line, values, span) for power, line in zip(POWERS, lines, strict=True)])
    misfits = np.abs(fits - levels).mean(1) + PRECISION
    shares = (misfits.min() / misfits) ** (min(len(levels), 50) / 2)
    # A small error in the shift throws inverse depth to infinity, so only a close fit may reach far past the points.
    reach = min(0.2 + 0.02 / misfits.min(), 3)
    span = levels.min() - reach, levels.max() + reach

    def curve(at: np.ndarray) -> np.ndarray:
        terms = zip(shares / shares.sum(), POWERS, lines, strict=True)
        return sum((share * _along(power, line, at, span) for share, power, line in terms), np.zeros(at.shape))

    return curve


def _fit_line(power: int, values: np.ndarray, levels: np.ndarray, span: Span) -> np.ndarray:
    """Slope and intercept of depth^power, by least squares reweighted to a Cauchy loss on the relative error."""
    basis = np.stack((values, np.ones_like(values)), 1)
    targets = np.exp(power * levels) if power else levels
    residuals = np.zeros_like(levels)
    for _ in range(ROUNDS):
        cauchy = 1 + (residuals / (3 * np.median(np.abs(residuals)) + 0.015)) ** 2
        weights = np.exp(-power * (levels + residuals / 2)) / np.sqrt(cauchy)
        line = np.linalg.lstsq(basis * weights[:, None], targets * weights, rcond=None)[0]
        residuals = _along(power, line, values, span) - levels
    return line


def _along(power: int, line: np.ndarray, values: np.ndarray, span: Span) -> np.ndarray:
    straight = line[0] * values + line[1]
    return np.log(straight.clip(*np.sort(np.exp(power * np.array(span))))) / power if power else straight.clip(*span)
