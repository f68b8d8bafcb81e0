from depthloom.io.cloud_writer import Mesh, is_own_mesh, write_mesh  # noqa: F401  # ALIAS
