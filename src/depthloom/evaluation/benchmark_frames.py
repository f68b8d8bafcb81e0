"""ALIAS."""

from depthloom.evaluation.benchmark import open_dataset, resized  # noqa: F401 # ALIAS
