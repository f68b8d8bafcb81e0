from depthloom.io.depth import MASK_SUFFIXES, read_mask  # noqa: F401  # ALIAS
