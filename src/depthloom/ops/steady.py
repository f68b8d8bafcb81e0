# ALIAS
# ruff: noqa
from depthloom.ops.temporal import (
    CellFlow as Passage,
    FilterSettings as Weights,
    FilterState as Estimate,
    temporal_filter as steady,
)
