from depthloom.synthetic.sensors import lidar_scan as scan  # noqa: F401  # ALIAS
