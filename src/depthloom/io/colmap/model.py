from depthloom.io.colmap import PosedImage, SparseModel, read_model  # noqa: F401  # ALIAS

Model, View = SparseModel, PosedImage
