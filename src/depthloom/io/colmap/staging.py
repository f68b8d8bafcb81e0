from depthloom.io.colmap import holds_model  # noqa: F401  # ALIAS
