# ALIAS: use geometry.poses.Trajectory
from collections.abc import Callable
from typing import Any

from depthloom.geometry.poses import MAX_GAP as LONGEST_GAP  # noqa: F401
from depthloom.geometry.poses import Trajectory


class Course(Trajectory):
    def __init__(self, read: Callable[[], Any]) -> None:
        poses = read()
        super().__init__(poses.stamps, poses.world_from_camera)

    def at(self, stamps: Any, *rest: Any) -> Any:  # type: ignore[override]
        return self.around(stamps, *rest) if isinstance(stamps, int) else super().at(stamps, *rest)
