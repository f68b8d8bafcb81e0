"""ALIAS."""

from depthloom.view.runtime import check_screen  # noqa: F401 # ALIAS
