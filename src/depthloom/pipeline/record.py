"""The record in an output folder: which runs made which of its files, from what, and with what settings."""

import hashlib
import json
import os
import time
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any
from warnings import warn

from depthloom.captures.capture import Capture
from depthloom.captures.inputs import Inputs, flag
from depthloom.captures.names import RECORD
from depthloom.errors import InputError
from depthloom.io.atomic import alone_in, atomic_path
from depthloom.io.guard import REMEDY

FORMAT_VERSION = 2
_VERSION = "depthloom's version"
_LARGEST_SETTING = 64_000_000  # bytes. A file that bears on every frame is known by its content up to this size,
_LARGEST_SMALL_FILE = 16_000  # and a frame's own file up to this, which holds any pose or calibration

# Different inputs may share a folder if they agree on these, which give the stored numbers their meaning.
_SHARED = ("command", "--out-unit")


@dataclass(frozen=True)
class Claim:
    """Files that one output option of one run writes."""

    output: str  # the option
    source: list[str]  # the input's absolute path and its path from the folder, so that it is known after a move
    settings: dict[str, Any]  # all that bears on every frame
    files: dict[str, str | None]  # each one's name, and the digest of its frame's input files. Format 1 had none
    since: int = 0  # a file from before this time, in nanoseconds, is still an earlier run's

    def __post_init__(self) -> None:
        kinds = (self.output, str), (self.source, list), (self.settings, dict), (self.files, dict), (self.since, int)
        are_right = all(isinstance(value, kind) for value, kind in kinds) and len(self.source) == 2
        if not are_right or not all(isinstance(name, str) for name in (*self.source, *self.files)):
            raise TypeError("a claim has a value of the wrong kind")


def read_record(folder: Path) -> list[Claim] | None:
    path = folder / RECORD
    try:
        content = json.loads(path.read_bytes())
        if content["format"] == 1:
            return [Claim(**claim | {"files": dict.fromkeys(claim["files"])}) for claim in content["claims"]]
        if content["format"] != FORMAT_VERSION:
            raise ValueError(f"its format is {content['format']}")
        return [Claim(**claim) for claim in content["claims"]]
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (IsADirectoryError, ValueError, KeyError, TypeError, RecursionError) as error:
        raise InputError(
            f"{path} is damaged or from a later depthloom ({error}); delete it, or write to another folder."
        ) from error


class OutputFolder:
    """A run's claim on a folder. Without `overwrite`, it refuses to replace or mix with what another run wrote."""

    def __init__(self, path: Path, claim: Claim, inputs: Callable[[str], Iterable[Path]], overwrite: bool) -> None:
        """`inputs` gives the files from which the output of a name is made."""
        self.path, self._mine, self._overwrite = path, claim, overwrite
        with alone_in(path):
            # Files first: a rank that is ahead writes the record before its files.
            found = {name: (path / name).stat() for name in claim.files if not overwrite and (path / name).exists()}
            written = {name: status.st_mtime_ns for name, status in found.items() if status.st_size}
            claims = None if overwrite else read_record(path)
        self.lacks_record = claims is None and bool(written)
        ours = self._our_claims(claims or [])
        if claims is not None and (foreign := written.keys() - {name for each in ours for name in each.files}):
            raise InputError(f"{claim.output} {path} holds {min(foreign)}, which depthloom did not write. {REMEDY}")
        # Format 1 does not say what a file was made from, so it is trusted only if none of its inputs is newer.
        self._trusted = {
            name
            for each in ours
            for name in written.keys() & each.files
            if each.files[name] is None
            and all(p.stat().st_mtime_ns <= written[name] for p in inputs(name) if p.is_file())
        }
        if self._trusted:
            warn(
                f"{path} has frames from an earlier depthloom, and they are kept; --overwrite makes them again.",
                stacklevel=1,
            )
        since = self._up_to_date(ours)
        self.stale = {name for name in written if claims is not None and written[name] < since.get(name, float("inf"))}
        self.finished = written.keys() - self.stale

    def claim(self) -> None:
        """Record this run. It is called just before the first file, so that a run that fails changes nothing."""
        self.path.mkdir(parents=True, exist_ok=True)
        with alone_in(self.path):
            claims = read_record(self.path) or []  # another run may have begun meanwhile
            recorded = self._up_to_date(self._our_claims(claims))
            if new := {name: digest for name, digest in self._mine.files.items() if name not in recorded}:
                since = self._now() if any((self.path / name).exists() for name in new) else 0
                claims = [replace(c, files={k: v for k, v in c.files.items() if k not in new}) for c in claims]
                claims = [*(each for each in claims if each.files), replace(self._mine, files=new, since=since)]
                content = {"format": FORMAT_VERSION, "claims": list(map(asdict, claims))}
                with atomic_path(self.path / RECORD) as partial:
                    partial.write_text(json.dumps(content, indent=1) + "\n", encoding="ascii")

    def _up_to_date(self, ours: list[Claim]) -> dict[str, int]:
        """The `since` of each file that is recorded with the inputs that its frame has now."""
        return {
            name: claim.since
            for claim in ours
            for name, digest in claim.files.items()
            if (name in self._trusted if digest is None else digest == self._mine.files.get(name))
        }

    def _our_claims(self, claims: list[Claim]) -> list[Claim]:
        """Those of the same command on the same input. Raises if another is in the way."""
        mine, ours = self._mine, []
        for claim in claims:
            is_same_input = any(then == now for then, now in zip(claim.source, mine.source, strict=True))
            keys = _comparable(claim.settings, mine.settings) if is_same_input else _SHARED
            changed = next((key for key in keys if claim.settings.get(key) != mine.settings.get(key)), None)
            if claim.output == mine.output and is_same_input and not changed:
                ours.append(claim)
            elif not self._overwrite and (present := [n for n in claim.files if os.path.lexists(self.path / n)]):
                if claim.output == mine.output and changed:
                    then, now = (each.settings.get(changed, "not given") for each in (claim, mine))
                    why = f"was made with other settings: {changed} was {then}, and is now {now}"
                    raise InputError(f"{self.path} {why}. {REMEDY}")
                if clash := next((name for name in present if name in mine.files), None):
                    raise InputError(
                        f"{self.path / clash} is the {claim.output} of a run on {claim.source[0]}. {REMEDY}"
                    )
        return ours

    def _now(self) -> int:
        """By the clock that stamps the folder's files, which may be another machine's."""
        time.sleep(0.02)  # that clock ticks coarsely
        self.path.touch()
        return self.path.stat().st_mtime_ns


def _comparable(then: dict[str, Any], now: dict[str, Any]) -> list[str]:
    """The settings to compare, the user's own first. Format 1 had those, and only some of the others."""
    keys = [key for key in now | then if _VERSION in then or key.startswith("--") or key in then.keys() & now]
    return sorted(keys, key=lambda key: (key != "command", not key.startswith("--"), key))


def shared_settings(job: str, inputs: Inputs, capture: Capture, method: dict[str, Any]) -> dict[str, Any]:
    """All that bears on every frame: this program, the options, and the files that all share, such as weights."""
    from importlib.metadata import version

    settings = {"command": job, _VERSION: version("depthloom"), "the precision": method.get("precision")}
    chosen = {name: Path(value) if isinstance(value, str) else value for name, value in method.items() if value}
    options = {name: value for name, value in (inputs.given() | chosen).items() if name != "precision"}
    given = {inputs.source, *(value for value in options.values() if isinstance(value, Path))}
    for path in dict.fromkeys(capture.paths):
        if path.is_file() and path not in given:  # several drives' files may have one name
            settings[path.name] = f"{settings.get(path.name, '')} {_described(path, inputs.source)}".strip()
    return settings | as_settings(options, inputs.source)


def as_settings(options: dict[str, Any], source: Path) -> dict[str, Any]:
    return {flag(name): _described(value, source) for name, value in options.items()}


def frame_digests(capture: Capture, has_history: bool) -> dict[str, str]:
    """Of each frame's own files and the recording's. With history, a frame depends on the earlier ones' too."""
    shared = (path for path in capture.paths if path.is_file())
    earlier = _digest(path for path in shared if path == capture.root or path.stat().st_size > _LARGEST_SETTING)
    digests = {}
    for source in capture.entries:
        digests[source.name] = _digest(source.files, earlier)
        earlier = digests[source.name] if has_history else earlier
    return digests


def place_of(source: Path, folder: Path) -> list[str]:
    source = source.resolve()
    same_drive = source.drive == folder.resolve().drive
    return [source.as_posix(), Path(os.path.relpath(source, folder.resolve()) if same_drive else source).as_posix()]


def _described(value: Any, source: Path) -> Any:
    """A setting as JSON. A file counts by its content, and a folder by its path from the input, `source`."""
    if isinstance(value, list | tuple):
        return [_described(each, source) for each in value]
    if not isinstance(value, Path):
        return value if isinstance(value, str | int | float | None) else _described(tuple(vars(value).values()), source)
    if not value.is_file():
        return place_of(value, source)[1] if value.exists() else str(value)
    size = value.stat().st_size
    return f"{size} bytes" if size > _LARGEST_SETTING else hashlib.sha256(value.read_bytes()).hexdigest()[:12]


def _digest(files: Iterable[Path], earlier: str = "") -> str:
    """Changes if `earlier` or a file does. Reading every frame would be slow, so large ones count by size and time."""
    digest = hashlib.sha256(earlier.encode())
    for path in filter(Path.is_file, files):
        status = path.stat()
        is_read = status.st_size <= _LARGEST_SMALL_FILE and os.access(path, os.R_OK)
        digest.update(repr((path.name, status.st_size, path.read_bytes() if is_read else status.st_mtime_ns)).encode())
    return digest.hexdigest()[:12]
