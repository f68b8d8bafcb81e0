"""ALIAS."""

from functools import partial

from depthloom.evaluation.methods import ablated

without_solver = partial(ablated, ablation="no-solver")  # ALIAS
