"""Check that a command's output paths are safe to write. Every command does this before any work."""
# This module uses os.path on strings, which is several times faster than pathlib for 100,000 frames.
# ruff: noqa: PTH100, PTH110, PTH112, PTH113, PTH114, PTH116, PTH118

import os
from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import Path

from depthloom.errors import InputError

REMEDY = "Write somewhere else, or add --overwrite to replace it."


class Guard:
    """Refuses an output that is an input, is another output, or would replace a file that depthloom did not write.

    `inputs` are the files and folders that the command reads. Files directly inside such a folder count as inputs.
    `overwrite` is the value of --overwrite, or None if the command has no such option. It never applies to inputs.
    """

    def __init__(self, inputs: Iterable[str | Path | None], overwrite: bool | None = None) -> None:
        self._overwrite = overwrite
        paths = dict.fromkeys(map(str, filter(None, inputs)))
        folders = filter(os.path.isdir, paths)
        paths |= {each.path: None for folder in folders for each in os.scandir(folder) if not each.is_dir()}
        self._inputs = {_identity(path): path for path in paths}
        # These map each output file and folder to the option that writes it. Keys ignore case, as some disks do.
        self._files: dict[str, str] = {}
        self._folders: dict[str, str] = {}

    def check(
        self, flag: str, path: Path, suffixes: Sequence[str] = (), is_ours: Callable[[Path], bool] | None = None
    ) -> None:
        """Raise unless the option `flag` may write the file `path`. Checking the same path again is allowed.

        An existing file may be replaced if it is empty, if `is_ours` is None or returns True, or with --overwrite.
        """
        if suffixes and path.suffix.lower() not in suffixes:
            raise InputError(f"{flag} {path} must be a file that ends in {' or '.join(suffixes)}.")
        real = Path(os.path.realpath(path))
        self._claim_folder(flag, path.parent)
        self._claim_file(flag, str(path), str(real))
        if is_ours and not self._overwrite and real.exists() and real.stat().st_size and not is_ours(real):
            remedy = "Write somewhere else." if self._overwrite is None else REMEDY
            raise InputError(f"{flag} {path} exists, and depthloom did not write it, or cannot tell. {remedy}")

    def check_folder(self, flag: str, folder: Path, names: Collection[str] = ()) -> None:
        """Raise unless the option `flag` may write the files `names` under `folder`. Existing outputs may be replaced.

        Writing into an input folder is refused, since the next run would read the new files as inputs.
        """
        reals = {parent: os.path.realpath(folder / parent) for parent in {"", *map(os.path.dirname, names)}}
        for parent, real in sorted(reals.items()):
            if _identity(real) in self._inputs:
                raise InputError(
                    f"{flag} {folder / parent} is also an input, so nothing is written there; give another path."
                )
            self._claim_folder(flag, folder / parent)
        for name in names:
            parent, leaf = os.path.split(name)
            self._claim_file(flag, os.path.join(folder, name), os.path.join(reals[parent], leaf))

    def _claim_file(self, flag: str, path: str, real: str) -> None:
        if same := self._inputs.get(identity := _identity(real)):
            alias = "" if same == path else f" ({same})"
            raise InputError(f"{flag} {path} is also an input{alias}, and would be overwritten; give another path.")
        if isinstance(identity, tuple) and not os.path.isfile(real):
            raise InputError(f"{flag} {path} must be a file, and is a folder or a device; give another path.")
        other = self._folders.get(real.casefold()) or self._files.setdefault(real.casefold(), flag)
        if other != flag or real.casefold() in self._folders:
            raise InputError(f"{other} and {flag} would both write {path}; give each its own path.")

    def _claim_folder(self, flag: str, path: Path) -> None:
        if link := next((each for each in (path, *path.parents) if each.is_symlink() and not each.exists()), None):
            raise InputError(f"{flag} needs a folder at {link}, which is a link to nothing; give another path.")
        real = Path(os.path.realpath(path))
        for folder in map(str, (real, *real.parents)):
            if other := self._files.get(folder.casefold()):
                raise InputError(f"{other} and {flag} would both write {folder}; give each its own path.")
            if os.path.exists(folder) and not os.path.isdir(folder):
                raise InputError(f"{flag} needs a folder at {folder}, which is a file; give another path.")
            self._folders.setdefault(folder.casefold(), flag)


def _identity(path: str) -> tuple[int, int] | str:
    """A file's (device, inode), which is the same through every link to it. For a missing file, its absolute path."""
    try:
        status = os.stat(path)
    except OSError:
        return os.path.realpath(path) if os.path.islink(path) else os.path.abspath(path)
    return status.st_dev, status.st_ino
