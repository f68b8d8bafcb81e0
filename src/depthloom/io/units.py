"""Units: what a stored number means in metres."""

import math

import numpy as np

from depthloom.errors import InputError

PRESETS = {"mm": 0.001, "kitti": 1 / 256, "tum": 1 / 5000}


class UnknownUnitError(InputError):
    """Metres are needed from integers of an unknown unit. Every frame would fail alike, so this ends the run."""

    def __init__(self, values: np.ndarray, purpose: str) -> None:
        measured = values[values > 0]
        low, high = (measured.min(), measured.max()) if measured.size else (0, 0)
        choices = "".join(
            f"\n  --unit {name:<6} gives {low * step:.3g} to {high * step:.3g} m" for name, step in PRESETS.items()
        )
        super().__init__(
            f"{purpose} needs metres, and the depth is stored as integers of an unknown unit. Choose one:{choices}"
            "\nor give --unit the metres per step (1 leaves the numbers as they are)."
        )


def parse_unit(text: str) -> float:
    """Metres per step, from a preset's name or a number."""
    try:
        step = {**PRESETS, "m": 1.0}.get(text.strip().lower()) or float(text)
    except ValueError:
        step = math.nan
    if not 1e-12 < step < 1e12:
        raise InputError(f"{text!r} is not a unit; give {', '.join(PRESETS)}, or metres per step, such as 0.001.")
    return step
