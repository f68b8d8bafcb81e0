from depthloom.geometry.projection import pixel_rays  # noqa: F401  # ALIAS
