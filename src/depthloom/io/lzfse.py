from depthloom.io.record3d import decompress_lzfse as decompress  # noqa: F401  # ALIAS
