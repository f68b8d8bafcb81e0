"""The line in which a run says what it found."""

from depthloom.captures.listing import Listing
from depthloom.io.units import PRESETS


def summarise(listing: Listing, fov: float | None, unit: str, deskewing: str) -> str:
    entries = listing.entries

    def part(name: str, count: int) -> str:
        share = "" if count == len(entries) else f" ({count} of the frames)"
        return f"{name}: {listing.origins.get(name, 'its own')}{share}" if count else f"no {name}"

    calibrated = sum(entry.calibration is not None for entry in entries)
    parts = [
        f"found {len(entries)} frame{'s' * (len(entries) != 1)} ({listing.layout})",
        part("image", sum(entry.image is not None for entry in entries)),
        part("calibration", calibrated) if fov is None else f"calibration: a {fov:g}° field of view",
        part("poses", sum(entry.world_from_camera is not None for entry in entries)),
    ]
    if with_confidence := sum(entry.confidence is not None for entry in entries):
        parts.append(part("confidence", with_confidence))
    return "; ".join(filter(None, [*parts, deskewing, f"unit: {unit}"]))


def unit_name(step: float | None) -> str:
    if step is None:
        return "unknown, so the integers stay as they are"
    return next((name for name, each in {"m": 1.0, **PRESETS}.items() if each == step), f"{step:g} m")
