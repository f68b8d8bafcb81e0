# ALIAS
from depthloom.io.logs import read_frame_list as read_frame_list
from depthloom.io.logs import read_times as read_times
from depthloom.io.table import parse_stamp as parse_stamp
