from depthloom.geometry.maps import is_implausibly_far  # noqa: F401  # ALIAS
