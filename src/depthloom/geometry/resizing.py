# ALIAS: use geometry.maps
from depthloom.geometry.maps import resize_image, resize_nearest, resize_sparse, scaled, shows_same_view, size_of  # noqa: F401
