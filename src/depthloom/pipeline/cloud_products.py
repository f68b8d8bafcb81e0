from depthloom.pipeline.clouds import frame_cloud  # noqa: F401  # ALIAS
