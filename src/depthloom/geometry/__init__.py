"""Camera geometry, in NumPy. Axes are x right, y down, z forward; pixel centres lie at integers."""

from depthloom.geometry.calibration import Calibration
from depthloom.geometry.projection import project

__all__ = ["Calibration", "project"]
