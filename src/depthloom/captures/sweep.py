# ALIAS: use geometry.deskewing
from collections.abc import Sequence
from dataclasses import replace

from depthloom.geometry.deskewing import Partner, Sweep, period_of  # noqa: F401


def with_period(sweep: Sweep, stamps: Sequence[int]) -> Sweep:
    return replace(sweep, period=period_of(stamps) or sweep.period)
