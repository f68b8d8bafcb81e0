from depthloom.io.odometry import read_oxts  # noqa: F401  # ALIAS
from depthloom.io.stamps import read_times  # noqa: F401
