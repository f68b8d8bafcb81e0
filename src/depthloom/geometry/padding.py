from depthloom.geometry.maps import Content, find_content  # noqa: F401  # ALIAS
