"""The record in an output folder: which runs made which of its files, and with what settings."""

import hashlib
import json
import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from depthloom.captures.names import RECORD
from depthloom.errors import InputError
from depthloom.io.atomic import atomic_path

FORMAT_VERSION = 1
_LARGEST_DIGESTED = 64_000_000  # bytes. A larger file is known by its size


@dataclass(frozen=True)
class Claim:
    """One output of one run."""

    output: str  # its flag
    source: list[str]  # the input's absolute path and its path from the folder, so that either may stay
    settings: dict[str, Any]
    files: list[str]
    since: int = 0  # files from before this time, in nanoseconds, are still an earlier run's

    def __post_init__(self) -> None:
        kinds = (self.output, str), (self.source, list), (self.settings, dict), (self.files, list), (self.since, int)
        are_right = all(isinstance(value, kind) for value, kind in kinds) and len(self.source) == 2
        if not are_right or not all(isinstance(name, str) for name in (*self.source, *self.files)):
            raise TypeError("a claim has a value of the wrong kind")

    def shares_source(self, other: "Claim") -> bool:
        return any(mine == theirs for mine, theirs in zip(self.source, other.source, strict=True))


def read_record(folder: Path) -> list[Claim] | None:
    path = folder / RECORD
    try:
        content = json.loads(path.read_bytes())
        if content["format"] != FORMAT_VERSION:
            raise ValueError(f"its format is {content['format']}")
        return [Claim(**claim) for claim in content["claims"]]
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (IsADirectoryError, ValueError, KeyError, TypeError, RecursionError) as error:
        raise InputError(
            f"{path} is damaged or from a later depthloom ({error}); delete it, or write to another folder."
        ) from error


def write_record(folder: Path, claims: list[Claim]) -> None:
    with atomic_path(folder / RECORD) as partial:
        content = {"format": FORMAT_VERSION, "claims": [asdict(claim) for claim in claims]}
        partial.write_text(json.dumps(content, indent=1) + "\n", encoding="ascii")


def place_of(source: Path, folder: Path) -> list[str]:
    source = source.resolve()
    same_drive = source.drive == folder.resolve().drive
    return [source.as_posix(), Path(os.path.relpath(source, folder.resolve()) if same_drive else source).as_posix()]


def described(value: Any, source: Path) -> Any:
    """A setting as JSON. A file counts by its content, so that a mended calibration is another setting."""
    if isinstance(value, list | tuple):
        return [described(each, source) for each in value]
    if not isinstance(value, Path):
        return value if isinstance(value, str | int | float | None) else described(tuple(vars(value).values()), source)
    if not value.is_file():
        return place_of(value, source)[1] if value.exists() else str(value)
    size = value.stat().st_size
    return f"{size} bytes" if size > _LARGEST_DIGESTED else hashlib.sha256(value.read_bytes()).hexdigest()[:12]
