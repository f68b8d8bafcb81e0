from depthloom.geometry.maps import on_grid  # noqa: F401  # ALIAS
