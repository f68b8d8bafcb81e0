from depthloom.geometry.spin import FULL_LINES, lines_by_pitch, lines_of_projection, lines_of_scan  # noqa: F401  # ALIAS
