"""ALIAS."""

from depthloom.evaluation.protocols import blobs, random_points  # noqa: F401 # ALIAS
