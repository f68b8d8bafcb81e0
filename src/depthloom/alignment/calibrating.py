"""A capture in; a rig file and an overlay out."""

import sys
from collections.abc import Callable
from pathlib import Path

from depthloom.alignment.account import describe
from depthloom.alignment.overlay import encode_overlay, is_written_overlay
from depthloom.alignment.refinement import CannotTellError, refine
from depthloom.alignment.sampling import sample
from depthloom.captures.inputs import Inputs, flag
from depthloom.captures.opening import open_inputs
from depthloom.errors import InputError
from depthloom.io.atomic import atomic_path, remove_abandoned
from depthloom.io.rig_file import RIG_SUFFIXES, encode_rig, is_written_rig


def calibrate_capture(inputs: Inputs, output: Path, preview: Path | None, count: int, overwrite: bool) -> list[str]:
    """Returns the lines that say what was found and written."""
    if output.suffix.lower() not in RIG_SUFFIXES:
        raise InputError(f"-o {output} must be a file that ends in {' or '.join(RIG_SUFFIXES)}.")
    preview = preview or output.with_name(f"{output.stem}-overlay.png")
    if preview.suffix.lower() != ".png":
        raise InputError(f"--preview {preview} must be a file that ends in .png.")
    for option in ("camera", "image", "image_topic", "depth_topic"):
        if len(getattr(inputs, option) or ()) > 1:
            raise InputError(f"a rig is refined for one camera and one sensor at a time; give {flag(option)} once.")
    capture = open_inputs(inputs, "read")
    print(capture.summary, file=sys.stderr)
    if any(preview.resolve().parent == folder.resolve() for folder in (*capture.paths, *(inputs.image or ()))):
        raise InputError(f"the overlay {preview} would lie among the inputs, and pass for one; give another --preview.")
    read = [*capture.paths, inputs.source, *(inputs.image or ()), *filter(None, (inputs.calib, inputs.poses))]

    def check_destinations() -> None:
        _check_destination("-o", output, is_written_rig, read, inputs.calib, overwrite)
        _check_destination("--preview", preview, is_written_overlay, read, inputs.calib, overwrite)

    check_destinations()
    sightings, rig = sample(capture, count)
    try:
        found = refine(sightings, rig)
    except CannotTellError as error:
        raise CannotTellError(f"{error} No rig is written.") from None
    lines = describe(found)
    richest = max(sightings, key=lambda sighting: len(sighting.cues[0].weights) if sighting.cues else 0)
    check_destinations()  # some seconds have passed
    remove_abandoned([output, preview])
    with atomic_path(output) as new_rig, atomic_path(preview) as new_overlay:
        new_rig.write_bytes(encode_rig(found.rig, lines))
        new_overlay.write_bytes(encode_overlay(richest, rig, found))
    return [*lines, f"wrote {output}, {preview}"]


def _check_destination(
    option: str, path: Path, is_ours: Callable[[Path], bool], read: list[Path], calib: Path | None, overwrite: bool
) -> None:
    if not path.exists():
        return
    if not path.is_file():
        raise InputError(f"{option} {path} is a folder or a device; name a file.")

    def is_among(place: Path, paths: list[Path]) -> bool:
        return any(each.exists() and place.samefile(each) for each in paths)

    folders = {*path.absolute().parents, *path.resolve().parents}
    # A capture's folder may well hold an earlier result. A folder of calibrations has one for each frame.
    is_inside = any(is_among(folder, read) for folder in folders) and not is_ours(path)
    is_listed = calib is not None and calib.is_dir() and path.resolve().parent.samefile(calib) and option == "-o"
    if is_among(path, read) or is_inside or is_listed:
        raise InputError(f"{option} {path} is among the inputs, and would be overwritten; give another path.")
    if not (overwrite or is_ours(path) or not path.stat().st_size):
        raise InputError(
            f"{option} {path} exists, and is not as depthloom calibrate wrote it. Write somewhere else, or add "
            "--overwrite to replace it."
        )
