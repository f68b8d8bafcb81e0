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
    """The ROS name of the distortion model that another tool calls `name`."""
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
    """`plumb_bob` has k1 k2 p1 p2 [k3], `rational_polynomial` adds k4 k5 k6, and `equidistant` has k1 k2 k3 k4.

    OpenCV's lists of 12 and 14 go on with a thin prism's s1 s2 s3 s4 and a tilted sensor's τx τy.
    """

    model: str = "plumb_bob"
    coefficients: tuple[float, ...] = (0.0,) * 5

    def __post_init__(self) -> None:
        model = lens_model(self.model)
        counts = _COEFFICIENT_COUNTS[model]
        if model != "equidistant" and len(self.coefficients) in (12, 14) and any(self.coefficients[8:]):
            model, counts = "rational_polynomial", (12, 14)
        complete = max((count for count in counts if count <= len(self.coefficients)), default=0)
        if not complete or any(self.coefficients[complete:]):
            raise InputError(
                f"{model} distortion takes {' or '.join(map(str, counts))} coefficients, not "
                f"{len(self.coefficients)}; check the model's name ({', '.join(_COEFFICIENT_COUNTS)})."
            )
        if not np.isfinite(self.coefficients).all():
            raise InputError("a distortion coefficient is not a finite number; calibrate the camera again.")
        object.__setattr__(self, "model", model)
        object.__setattr__(self, "coefficients", (*self.coefficients, 0.0, 0.0, 0.0, 0.0)[: counts[-1]])

    @property
    def is_ideal(self) -> bool:
        return self.model != "equidistant" and not any(self.coefficients)

    def distort(self, rays: np.ndarray) -> np.ndarray:
        """Distort N×2 normalised coordinates. Give NaN beyond the radius where the polynomial stops increasing."""
        if self.is_ideal:
            return rays
        radius = np.hypot(rays[:, 0], rays[:, 1])
        radius[radius > self._radii[-1]] = np.nan
        seen = rays * self._gain(radius)[:, None] + self._tangential(rays)
        return seen if self._tilt is None else _homography(self._tilt, seen)

    def undistort(self, seen: np.ndarray) -> np.ndarray:
        """The inverse of `distort`; NaN for positions that no ray is distorted to."""
        if self.is_ideal:
            return seen
        seen = seen if self._tilt is None else _homography(np.linalg.inv(self._tilt), seen)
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
        """The tangential coefficients p1 p2, followed by the thin-prism coefficients s1 to s4 if there are any."""
        return (0.0, 0.0) if self.model == "equidistant" else self.coefficients[2:4] + self.coefficients[8:12]

    @cached_property
    def _tilt(self) -> np.ndarray | None:
        """The homography of OpenCV's tilted-sensor model, or None if the sensor is not tilted."""
        if not any(self.coefficients[12:]):
            return None
        (cos_x, cos_y), (sin_x, sin_y) = np.cos(self.coefficients[12:]), np.sin(self.coefficients[12:])
        return np.array([[cos_x, 0, 0], [-sin_x * sin_y, cos_y, 0], [sin_y, -cos_y * sin_x, cos_y * cos_x]])

    @cached_property
    def _radii(self) -> np.ndarray:
        """A table of undistorted radii, from 0 up to where the distorted radius stops growing and folds back."""
        radii = np.tan(np.linspace(0, np.radians(89.9), 8192))
        # Subtract the largest inward shift of the tangential and prism terms: (3·|p| + |s1 s3|)·r² + |s2 s4|·r⁴.
        p, s13, s24 = (np.linalg.norm(self._decentring[part]) for part in (np.s_[:2], np.s_[2::2], np.s_[3::2]))
        reach = radii * self._gain(radii) - (3 * p + s13) * radii**2 - s24 * radii**4
        folds = np.flatnonzero(np.diff(reach) <= 0)
        return radii[: folds[0] + 1] if folds.size else radii

    def _gain(self, radius: np.ndarray) -> np.ndarray:
        """The ratio of distorted to undistorted radius, at each undistorted `radius`."""
        if self.model == "equidistant":
            radius = radius.clip(min=1e-12)
            angle = np.arctan(radius)
            return angle * np.polyval([*self.coefficients[::-1], 1], angle**2) / radius
        k1, k2, _, _, k3, *denominator = self.coefficients[:8]
        return np.polyval([k3, k2, k1, 1], radius**2) / np.polyval([*denominator[::-1], 1], radius**2)

    def _tangential(self, rays: np.ndarray) -> np.ndarray:
        (p1, p2, *prism), (x, y) = self._decentring, rays.T
        shifts = np.stack([2 * p1 * x * y + p2 * (3 * x * x + y * y), p1 * (x * x + 3 * y * y) + 2 * p2 * x * y], 1)
        if prism:
            square = x * x + y * y
            shifts += np.column_stack([square, square**2]) @ np.reshape(prism, (2, 2)).T
        return shifts


def reported_lens(model: str, coefficients: tuple[float, ...]) -> Lens:
    """The lens that a ROS driver or the RealSense SDK reports. Without distortion, only a fisheye's name matters."""
    is_fisheye = re.search(r"(?i)equi|fish|kannala|kb4|theta", model)
    if not coefficients or model.lower() == "none" or not (any(coefficients) or is_fisheye):
        return Lens()
    # RealSense's three Brown-Conrady models differ only in the order of the radial and the tangential step.
    return Lens("plumb_bob" if not model or model.lower().endswith("conrady") else model, coefficients)


def _homography(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Apply a 3×3 homography to N×2 points. Give NaN where the homogeneous coordinate is not positive."""
    mapped = points @ matrix[:, :2].T + matrix[:, 2]
    return np.asarray(mapped[:, :2] / np.where(mapped[:, 2:] > 0, mapped[:, 2:], np.nan))
