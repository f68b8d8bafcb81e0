"""ALIAS."""

from depthloom.evaluation.methods import CLASSICAL, linear_fill  # noqa: F401 # ALIAS
