"""Lens distortion, in OpenCV's models and order of coefficients, on normalised coordinates (x/z, y/z)."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from depthloom.errors import InputError

_COEFFICIENT_COUNTS = {"plumb_bob": (4, 5), "rational_polynomial": (4, 5, 8), "equidistant": (4,)}
_SYNONYMS = {  # in lower case, without spaces or punctuation
    "plumb_bob": "plumbbob radtan radialtangential pinholeradtan brownconrady opencv radial simpleradial",
    "rational_polynomial": "rationalpolynomial rational fullopencv",
    "equidistant": "equidistant equi pinholeequi fisheye opencvfisheye kannalabrandt kannalabrandt4 kannalabrandt8 kb4",
}


def lens_model(name: str) -> str:
    """Our name for the model that another tool calls `name`."""
    plain = re.sub(r"[\W_]", "", name).lower()
    for model, names in _SYNONYMS.items():
        if plain in names.split():
            return model
    remedy = "Undistort the images, or calibrate with one of those."
    if plain.endswith("brownconrady"):
        remedy = "RealSense's ROS driver publishes it as plumb_bob; to accept that approximation, name that model."
    raise InputError(f"the lens model {name[:60]!r} is not supported, only {', '.join(_SYNONYMS)}. {remedy}")


@dataclass(frozen=True)
class Lens:
    """`plumb_bob` has k1 k2 p1 p2 [k3], `rational_polynomial` adds k4 k5 k6, and `equidistant` has k1 k2 k3 k4."""

    model: str = "plumb_bob"
    coefficients: tuple[float, ...] = (0.0,) * 5

    def __post_init__(self) -> None:
        object.__setattr__(self, "model", lens_model(self.model))
        counts = _COEFFICIENT_COUNTS[self.model]
        if len(self.coefficients) in (12, 14) and any(self.coefficients[8:]):
            raise InputError(
                "the lens has OpenCV's thin-prism or tilt coefficients, which are not supported; undistort the images, "
                "or calibrate without them."
            )
        complete = max((count for count in counts if count <= len(self.coefficients)), default=0)
        if not complete or any(self.coefficients[complete:]):
            raise InputError(
                f"{self.model} distortion takes {' or '.join(map(str, counts))} coefficients, not "
                f"{len(self.coefficients)}; check the model's name ({', '.join(_COEFFICIENT_COUNTS)})."
            )
        if not np.isfinite(self.coefficients).all():
            raise InputError("a distortion coefficient is not a finite number; calibrate the camera again.")
        object.__setattr__(self, "coefficients", (*self.coefficients, 0.0, 0.0, 0.0, 0.0)[: counts[-1]])

    @property
    def is_ideal(self) -> bool:
        return self.model != "equidistant" and not any(self.coefficients)

    def distort(self, rays: np.ndarray) -> np.ndarray:
        """N×2 rays to where the lens puts them; NaN for those that the polynomial would fold back into view."""
        if self.is_ideal:
            return rays
        radius = np.hypot(rays[:, 0], rays[:, 1])
        radius[radius > self._radii[-1]] = np.nan
        return rays * self._gain(radius)[:, None] + self._tangential(rays)

    def undistort(self, seen: np.ndarray) -> np.ndarray:
        """The inverse of `distort`; NaN where no ray reaches."""
        if self.is_ideal:
            return seen
        seen_radii = self._radii * self._gain(self._radii)
        rays = np.zeros_like(seen)
        for _ in range(8 if any(self._decentring) else 1):
            radial = seen - self._tangential(rays)
            length = np.hypot(radial[:, 0], radial[:, 1]).clip(min=1e-12)
            rays = radial * (np.interp(length, seen_radii, self._radii) / length)[:, None]
        rays[length > seen_radii[-1]] = np.nan
        return rays

    @property
    def _decentring(self) -> tuple[float, ...]:
        return (0.0, 0.0) if self.model == "equidistant" else self.coefficients[2:4]

    @cached_property
    def _radii(self) -> np.ndarray:
        """Radii from the axis out to the first at which the image stops moving outwards."""
        radii = np.tan(np.linspace(0, np.radians(89.9), 8192))
        # The tangential terms pull back at a rate of at most 6·|p|·r.
        reach = radii * self._gain(radii) - 3 * np.linalg.norm(self._decentring) * radii**2
        folds = np.flatnonzero(np.diff(reach) <= 0)
        return radii[: folds[0] + 1] if folds.size else radii

    def _gain(self, radius: np.ndarray) -> np.ndarray:
        """Distorted radius over true radius."""
        if self.model == "equidistant":
            radius = radius.clip(min=1e-12)
            angle = np.arctan(radius)
            return angle * np.polyval([*self.coefficients[::-1], 1], angle**2) / radius
        k1, k2, _, _, k3, *denominator = self.coefficients
        return np.polyval([k3, k2, k1, 1], radius**2) / np.polyval([*denominator[::-1], 1], radius**2)

    def _tangential(self, rays: np.ndarray) -> np.ndarray:
        p1, p2 = self._decentring
        x, y = rays.T
        return np.stack([2 * p1 * x * y + p2 * (3 * x * x + y * y), p1 * (x * x + 3 * y * y) + 2 * p2 * x * y], axis=1)
