"""Units: what a stored number means in metres, and how depth is stored again."""

import math
from dataclasses import dataclass
from warnings import warn

import numpy as np

from depthloom.errors import InputError

PRESETS = {"mm": 0.001, "kitti": 1 / 256, "tum": 1 / 5000}


class UnknownUnitError(InputError):
    """Metres are needed from an integer file. It would stop every frame of a folder, so it stops the run."""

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


@dataclass(frozen=True)
class Encoding:
    """How depth is stored: divided by `step`, as `dtype`."""

    dtype: np.dtype
    step: float = 1.0
    saturates: bool = False  # whether a value over the type's range is capped with a warning, or an error

    def encode(self, depth: np.ndarray) -> np.ndarray:
        if self.dtype.kind == "f":
            return (depth / self.step).astype(self.dtype)
        steps = np.divide(depth, self.step, dtype=np.float64)
        np.rint(steps, out=steps)
        top = np.iinfo(self.dtype).max
        if steps.max() > top:
            if not self.saturates:
                raise InputError(
                    f"the depth reaches {depth.max():.4g} m, and at {self.step:g} m a step a 16-bit file ends at "
                    f"{top * self.step:.5g} m. Give a coarser --out-unit (kitti reaches 256 m), or write .npy or .tif."
                )
            warn(f"values over {top} do not fit {self.dtype} and were capped; .npy holds them.", stacklevel=1)
        elif not self.saturates and depth.any() and not steps.any():
            raise InputError(f"every depth rounds to 0 at {self.step:g} m a step; give a finer --out-unit.")
        steps.clip(1, top, out=steps)  # 0 would mean "not measured"
        steps[~(depth > 0)] = 0
        return steps.astype(self.dtype)
