from depthloom.io.reading import Cursor as Cursor  # ALIAS
