from depthloom.geometry.poses import displacement, velocity_between  # noqa: F401  # ALIAS
