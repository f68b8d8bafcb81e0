"""Whether a command may write a path. Every command asks here, before any work."""

import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from depthloom.errors import InputError

REMEDY = "Write somewhere else, or add --overwrite to replace it."


class Guard:
    """Refuses an output that is an input, is another output, or would replace a file that depthloom did not write.

    `inputs` are the files and folders that the command reads. A folder stands for the files directly in it too.
    `overwrite` is that option, or None if the command lacks it. It never lets an input be replaced.
    """

    def __init__(self, inputs: Iterable[str | Path | None], overwrite: bool | None = None) -> None:
        self._overwrite = overwrite
        paths = dict.fromkeys(map(Path, filter(None, inputs)))
        paths |= {file: None for path in paths if path.is_dir() for file in path.iterdir() if not file.is_dir()}
        self._inputs = {_identity(path): path for path in paths}
        # The option that writes each file, or into each folder.
        self._files: dict[str, str] = {}
        self._folders: dict[str, str] = {}

    def check(
        self, flag: str, path: Path, suffixes: Sequence[str] = (), is_ours: Callable[[Path], bool] | None = None
    ) -> None:
        """Raise unless the option `flag` may write the file `path`. Asking again, later, looks afresh.

        A file that is there is replaced if it is empty, if `is_ours` is None or recognises it, or with --overwrite.
        """
        if suffixes and path.suffix.lower() not in suffixes:
            raise InputError(f"{flag} {path} must be a file that ends in {' or '.join(suffixes)}.")
        real = _real(path)
        self._take_folder(flag, real.parent)
        self._take_file(flag, path, real)
        if is_ours and not self._overwrite and real.exists() and real.stat().st_size and not is_ours(real):
            remedy = "Write somewhere else." if self._overwrite is None else REMEDY
            raise InputError(f"{flag} {path} exists, and depthloom did not write it, or cannot tell. {remedy}")

    def check_folder(self, flag: str, folder: Path, names: Iterable[str] = ()) -> None:
        """Raise unless `flag` may write the files `names` under `folder`. The caller decides whose other files are.

        No folder that is read takes new files, since the next run would take them for inputs.
        """
        paths = [folder / name for name in names]
        parents = {parent: _real(parent) for parent in dict.fromkeys([folder, *(path.parent for path in paths)])}
        for parent, real in parents.items():
            if _identity(real) in self._inputs:
                raise InputError(f"{flag} {parent} is also an input, so nothing is written there; give another path.")
            self._take_folder(flag, real)
        for path in paths:
            self._take_file(flag, path, parents[path.parent] / path.name)

    def _take_file(self, flag: str, path: Path, real: Path) -> None:
        if same := self._inputs.get(_identity(real)):
            alias = "" if same == path else f" ({same})"
            raise InputError(f"{flag} {path} is also an input{alias}, and would be overwritten; give another path.")
        if real.exists() and not real.is_file():
            raise InputError(f"{flag} {path} must be a file, and is a folder or a device; give another path.")
        other = self._folders.get(_key(real)) or self._files.setdefault(_key(real), flag)
        if other != flag:
            raise InputError(f"{other} and {flag} would both write {path}; give each its own path.")

    def _take_folder(self, flag: str, real: Path) -> None:
        for folder in (real, *real.parents):
            if other := self._files.get(_key(folder)):
                raise InputError(f"{other} and {flag} would both write {folder}; give each its own path.")
            if folder.exists() and not folder.is_dir():
                raise InputError(f"{flag} needs a folder at {folder}, which is a file; give another path.")
            self._folders.setdefault(_key(folder), flag)


def _identity(path: Path) -> tuple[int, int] | Path:
    """Device and inode, which every name and link of a file share. For a missing file, the place that it would have."""
    try:
        status = path.stat()
    except OSError:
        return _real(path) if path.is_symlink() else path.absolute()
    return status.st_dev, status.st_ino


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))  # `Path.resolve` raises on a loop of links


def _key(real: Path) -> str:
    """Two outputs may not differ only in case, which some file systems ignore."""
    return str(real).casefold()
