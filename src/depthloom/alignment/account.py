"""A refinement in words."""

import numpy as np

from depthloom.alignment.fitting import TIME
from depthloom.alignment.refinement import Refinement

_ROTATIONS = ("about x (pitch)", "about y (yaw)", "about z (roll)")


def describe(found: Refinement) -> list[str]:
    """Each ± is two standard deviations."""
    change, doubt, count = found.fit.change, 2 * found.fit.deviation, found.frames
    angles, angle_doubts = np.degrees(change[:3]), np.degrees(doubt[:3])
    turns = [f"{angles[axis]:+.2f}° ± {angle_doubts[axis]:.2f}° {name}" for axis, name in enumerate(_ROTATIONS)]
    verdict = "; the rig was right to within that" if (abs(angles) <= angle_doubts).all() else ""
    lines = [
        f"match: {found.match:.0f} standard deviations above chance, on {count} frame{'s' * (count > 1)}",
        f"rotation: turned by {np.linalg.norm(angles):.2f}°: {', '.join(turns)}{verdict}",
        f"translation: {_translation(found)}",
    ]
    if TIME in found.shown:
        lines.append(f"time offset: changed by {1000 * change[TIME]:+.0f} ± {1000 * doubt[TIME]:.0f} ms")
    elif found.rig.depth_camera is None:
        reason = "the frames show no change" if found.is_moving else "it shows only in motion, with known poses"
        lines.append(f"time offset: kept; {reason}")
    if unsure := [index for index in found.fit.free if index not in found.shown]:
        changes = " and ".join(_amount(index, change[index]) for index in unsure)
        lines.append(
            f"left out: {changes} would fit better, but at a steady speed a translation and a time offset look the "
            "same. Frames at several speeds, or at rest, tell them apart."
        )
    return lines


def _translation(found: Refinement) -> str:
    change, doubt = found.fit.change, 2 * found.fit.deviation
    axes = dict(enumerate("xyz", 3))
    moves = [f"{change[i]:+.3f} ± {doubt[i]:.3f} m along {name}" for i, name in axes.items() if i in found.shown]
    if not moves:
        return "kept; the frames show no change"
    return f"points moved by {', '.join(moves)}" + "; the rest is kept" * (len(moves) < 3)


def _amount(index: int, value: float) -> str:
    return f"a time offset of {value:+.3f} s" if index == TIME else f"a move of {value:+.2f} m along {'xyz'[index - 3]}"
