# ALIAS: use geometry.deskewing
from dataclasses import replace
from typing import Any

from depthloom.geometry.deskewing import FrameMotion, describe_deskewing, deskew


def _motion(e: Any) -> FrameMotion:
    has_image = e.image is not None
    return FrameMotion(
        e.course, e.nanoseconds, e.picture_nanoseconds, has_image, e.world_from_camera, e.pose_nanoseconds
    )


def announce(entry: Any, scan: Any, wanted: bool | None) -> str:
    return describe_deskewing(scan, _motion(entry), entry.sweep, wanted)


def place(entry: Any, scan: Any, partners: Any, camera: Any, wanted: bool | None) -> Any:
    sweep = replace(entry.sweep, trajectory=entry.sweep.trajectory or entry.sweep.course)
    return deskew(scan, camera, _motion(entry), sweep, wanted, partners)[:4]


def velocity_of(entry: Any) -> Any:
    return _motion(entry).velocity()
