from depthloom.geometry.calibration import fit, implied_size  # noqa: F401  # ALIAS
