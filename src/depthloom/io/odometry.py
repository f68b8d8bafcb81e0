# ALIAS
from depthloom.io.logs import OdometryRow as OdometryRow
from depthloom.io.logs import read_odometry as read_odometry
from depthloom.io.logs import read_oxts as read_oxts
