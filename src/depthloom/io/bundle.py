"""The files of a zip archive, or of the folder that it was unpacked to."""

from pathlib import Path
from zipfile import ZipFile

from depthloom.errors import InputError
from depthloom.io.reading import decoding, existing_file, this_thread


class Bundle:
    """Each thread and forked child opens the archive for itself, since a file's position cannot be shared."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._archives: dict[tuple[int, int], ZipFile] = {}

    def sizes(self) -> dict[str, int]:
        """Each file's size by its relative path. A folder is listed two levels deep."""
        if not self.path.is_dir():
            return {member.filename: member.file_size for member in self._archive().infolist()}
        files = (file for pattern in ("*", "*/*") for file in self.path.glob(pattern) if file.is_file())
        return {file.relative_to(self.path).as_posix(): file.stat().st_size for file in files}

    def read(self, name: str, limit: int) -> bytes:
        with (
            decoding(self.path / name, "a file of the capture"),
            (self.path / name).open("rb") if self.path.is_dir() else self._archive().open(name) as stream,
        ):
            content = stream.read(limit + 1)
        if len(content) > limit:
            raise InputError(f"{self.path / name} is over the limit of {limit:,} bytes; export the capture again.")
        return content

    def close(self) -> None:
        if archive := self._archives.pop(this_thread(), None):
            archive.close()

    def _archive(self) -> ZipFile:
        reader = this_thread()
        if reader not in self._archives:
            with decoding(self.path, "a zip archive"):
                self._archives[reader] = ZipFile(existing_file(self.path))
        return self._archives[reader]
