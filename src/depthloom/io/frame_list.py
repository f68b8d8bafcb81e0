from depthloom.io.stamps import read_frame_list  # noqa: F401  # ALIAS
