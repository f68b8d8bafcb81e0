# ALIAS
from depthloom.geometry.sweep import Partner, Sweep, period_of  # noqa: F401
