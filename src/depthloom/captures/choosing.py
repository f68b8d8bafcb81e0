from depthloom.captures.opening import has_splits  # noqa: F401  # ALIAS
