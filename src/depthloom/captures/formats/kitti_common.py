"""What KITTI's raw drives and odometry sequences share."""

from collections.abc import Sequence
from pathlib import Path

from depthloom.errors import InputError


def camera_folder(root: Path, prefix: str, camera: str | None) -> tuple[str | None, Path | None]:
    """The camera and its pictures: by default the left colour camera, or else one that was downloaded."""
    folders = {number: root / f"{prefix}{number}" for number in "2031" if (root / f"{prefix}{number}").is_dir()}
    if camera is None:
        return next(iter(folders.items()), (None, None))
    return camera, folders.get(camera[-1:])


def frame_numbers(files: Sequence[Path]) -> list[int]:
    if strays := [path for path in files if not path.stem.isdecimal()]:
        raise InputError(f"{strays[0]} is not named by its frame's number; move it away.")
    return [int(path.stem) for path in files]
