# ALIAS
# ruff: noqa
from depthloom.ops.inputs import to_log_depth as log_depth
