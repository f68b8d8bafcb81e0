# ALIAS
# ruff: noqa
from depthloom.ops.inputs import DENSE, FAR, NO_DEPTH, TOP_STEP, unsaturated
