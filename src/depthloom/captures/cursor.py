from depthloom.io.cursor import Cursor  # noqa: F401  # ALIAS
