from depthloom.captures.prepare import UNIT_MISMATCH, warn_unless_metres  # noqa: F401  # ALIAS
