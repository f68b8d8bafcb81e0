"""How much of the prior's estimate to take at each pixel, learnt from the points that were held out."""

from typing import NamedTuple

import numpy as np

# The prior's share is r² / (r² + doubt²), where r is the model's expected error over the prior's. Each of these doubts
# is one hypothesis, and that the prior is of no use is another.
DOUBTS = np.array([0.06, 0.125, 0.25, 0.35, 0.5, 0.7, 1, 1.4, 2, 4])
# A hypothesis must lower the error by more than this, and each held-out cell counts as this much of an observation.
MARGIN, EVIDENCE, MOST_CELLS = 0.04, 0.5, 300
# As the chance that the prior is of use falls to this, its share fades to nothing.
LEAST_BELIEF = 0.1
# Within about this many pixels of a point, the model knows more than a map that was made without it.
NEAR = 10.0


class Rivals(NamedTuple):
    """Two estimates of log depth at the same pixels, each with its expected error."""

    model: np.ndarray
    model_error: np.ndarray
    prior: np.ndarray
    prior_error: np.ndarray
    gap: np.ndarray  # to the nearest point

    def advantage(self) -> np.ndarray:
        """r². Where the two differ by far more than either expects, the prior is the suspect."""
        suspicion = self.prior_error**2 + (0.15 * (self.prior - self.model)) ** 2
        return (self.model_error * self.gap / (self.gap + NEAR)) ** 2 / suspicion


def plausibility(resemblance: float, outlines: float | None) -> float:
    """The log odds that the prior is of use, before any point is held out.

    Any map can be bent through a few points. A true one also correlates with the model's map, and shares the image's
    `outlines`. Where those cannot be compared, it is taken to share few.
    """
    shared = 0.05 if outlines is None else min(max(outlines, 0.01), 0.25)
    return 8 * (resemblance - 0.8) + 2.5 * np.log(shared / 0.09)


def weigh_doubts(held: Rivals, truth: np.ndarray, cells: int, log_odds: float) -> np.ndarray:
    """The chance of each of `DOUBTS`, from a Laplace likelihood of unknown scale. The rest is the chance of none."""
    advantage = held.advantage()
    shares = np.vstack((np.zeros_like(advantage), advantage / (advantage + DOUBTS[:, None] ** 2)))
    errors = np.abs(held.model + shares * (held.prior - held.model) - truth)
    losses = np.log((errors / np.sqrt(held.model_error)).mean(1) + 1e-6)
    scores = EVIDENCE * cells / (1 + cells / MOST_CELLS) * (losses[0] - losses - MARGIN)
    scores += log_odds - np.log(len(DOUBTS))
    scores[0] = 0
    chances = np.exp(scores - scores.max())
    chances = chances[1:] / chances.sum()
    return chances * (1 - LEAST_BELIEF / max(chances.sum(), LEAST_BELIEF)) / (1 - LEAST_BELIEF)


def prior_share(rivals: Rivals, chances: np.ndarray) -> np.ndarray:
    advantage = rivals.advantage()
    terms = (chance * advantage / (advantage + doubt**2) for chance, doubt in zip(chances, DOUBTS, strict=True))
    return sum(terms, np.zeros_like(advantage))
