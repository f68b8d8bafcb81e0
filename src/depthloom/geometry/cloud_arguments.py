from depthloom.geometry.clouds import check_voxel  # noqa: F401  # ALIAS
from depthloom.geometry.validity import USUAL_LIMIT, as_maps  # noqa: F401
