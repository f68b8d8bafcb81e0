from depthloom.cli import keep_freed_memory as keep_freed_memory  # ALIAS
