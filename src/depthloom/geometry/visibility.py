from depthloom.geometry.hidden import NEARER, hidden_points  # noqa: F401  # ALIAS
