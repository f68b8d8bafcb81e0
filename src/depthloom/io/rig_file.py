# ALIAS
from depthloom.io.calibration import RIG_SUFFIXES as RIG_SUFFIXES
from depthloom.io.calibration import encode_rig as encode_rig
from depthloom.io.calibration import is_written_rig as is_written_rig
