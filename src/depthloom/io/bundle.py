from depthloom.io.record3d import Bundle  # noqa: F401  # ALIAS
