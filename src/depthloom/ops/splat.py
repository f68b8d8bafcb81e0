# ALIAS
# ruff: noqa
from depthloom.ops.temporal import splat
