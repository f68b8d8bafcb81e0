"""Whether the mesh may be written where it is asked for."""

from pathlib import Path

from depthloom.captures.capture import Capture
from depthloom.errors import InputError
from depthloom.io.mesh import is_own_mesh


def check_destination(path: Path, overwrite: bool) -> None:
    if path.suffix.lower() != ".ply" or (path.exists() and not path.is_file()):
        raise InputError(f"-o {path} must be a file that ends in .ply.")
    if path.exists() and path.stat().st_size and not overwrite and not is_own_mesh(path):
        raise InputError(
            f"-o {path} exists, and depthloom fuse did not write it. Write somewhere else, or add --overwrite to "
            "replace it."
        )


def check_apart(path: Path, capture: Capture) -> None:
    """A mesh is no input, and must not pass for one in the next run."""
    frames = [source.path for source in capture.sources if source.path]
    if path.exists() and any(each.exists() and path.samefile(each) for each in (*capture.paths, *frames)):
        raise InputError(f"-o {path} is also an input, and would be overwritten; give another path.")
    if len(frames) > 1 and path.resolve().parent in {folder.resolve() for folder in {each.parent for each in frames}}:
        raise InputError(f"-o {path} is among the frames, and would be taken for a scan; give another folder.")
