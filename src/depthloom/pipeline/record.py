"""The record in an output folder: which runs made which of its files, from what, and with what settings."""

import hashlib
import json
import math
import os
import time
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any
from warnings import warn

from depthloom.captures.inputs import Inputs, flag
from depthloom.captures.names import RECORD
from depthloom.errors import InputError
from depthloom.io.atomic import alone_in, atomic_path
from depthloom.io.guard import REMEDY
from depthloom.pipeline import history
from depthloom.pipeline.destinations import Destinations, could_be_ours

FORMAT_VERSION = 2
_VERSION = "depthloom's version"  # a setting that format 1 lacks
_MEANING = ("command", "--out-unit")  # the settings on which different inputs must agree to share a folder
_LARGEST_SHARED = 64_000_000  # bytes. A file that bears on every frame is known by its content up to this size,
_LARGEST_OWN = 16_000  # and a frame's own file up to this, which holds any pose or calibration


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


def open_folders(job: str, inputs: Inputs, method: dict[str, Any], where: Destinations) -> dict[str, "OutputFolder"]:
    """For each option that names a folder. `method` has the options that shape the predictor."""
    from importlib.metadata import version  # slow to import

    settings = {"command": job, _VERSION: version("depthloom"), "the precision": method.get("precision")}
    chosen = {name: value for name, value in method.items() if value and name != "precision"}
    options = inputs.given() | {name: Path(v) if isinstance(v, str) else v for name, v in chosen.items()}
    shared = [path for path in dict.fromkeys(where.capture.paths) if path.is_file()]
    for path in shared:
        if path not in options.values():  # such as a found calibration. Several drives' files may have one name
            settings[path.name] = f"{settings.get(path.name, '')} {_described(path, inputs.source)}".strip()
    digests, earlier = {}, _digest(path for path in shared if path.stat().st_size > _LARGEST_SHARED)
    for entry in where.capture.entries:
        digests[entry.name] = _digest(entry.files, earlier)
        earlier = digests[entry.name] if "history" in options else earlier  # a frame then rests on those before it

    folders: dict[str, OutputFolder] = {}
    for output, path in where.folders.items():
        own = {
            flag(name): _described(v, inputs.source) for name, v in (options | where.outputs.shaping(output)).items()
        }
        own |= history.settings() if "history" in options else {}
        files = {name: "".join(digests[e.name] for e in entries) for name, entries in where.files(output).items()}
        claim = Claim(output, _places(where.capture.root, path), settings | own, {**files})
        folder = folders[output] = OutputFolder(claim, where)
        if folder.lacks_record:  # any earlier run has left depth, and one for a trainer has left a record
            first, has_depth = path / min(folder.finished), "--output" in folders and folders["--output"].finished
            if where.outputs.trainer or not has_depth or not could_be_ours(output, first):
                raise InputError(f"{first} exists, with no record that depthloom wrote it. {REMEDY}")
            warn(f"{path} has no record of what made its files, so they are taken for this run's.", stacklevel=1)
    if stale := next((each.path / min(each.stale) for each in folders.values() if each.stale), None):
        warn(f"frames from before a change of input or settings are made again; one is {stale}.", stacklevel=1)
    return folders


class OutputFolder:
    """A run's claim on a folder. Without --overwrite, it refuses to replace or mix with what another run wrote."""

    def __init__(self, claim: Claim, where: Destinations) -> None:
        path, overwrite = where.folders[claim.output], where.outputs.overwrite
        self.path, self._mine, self._overwrite = path, claim, overwrite
        with alone_in(path):
            # Files first: a rank that is ahead writes the record before its files.
            found = {name: (path / name).stat() for name in claim.files if not overwrite and (path / name).exists()}
            claims = None if overwrite else read_record(path)
        written = {name: status.st_mtime_ns for name, status in found.items() if status.st_size}
        ours = self._our_claims(claims or [])
        digests = {name: digest for each in ours for name, digest in each.files.items()}
        if claims is not None and (foreign := written.keys() - digests):
            raise InputError(f"{claim.output} {path} holds {min(foreign)}, which depthloom did not write. {REMEDY}")
        self._trusted = {name for name in written.keys() & digests if digests[name] is None}
        for name, entries in where.files(claim.output).items() if self._trusted else ():  # format 1: the times decide
            inputs = filter(Path.is_file, (*where.capture.paths, *(file for entry in entries for file in entry.files)))
            if name in self._trusted and any(file.stat().st_mtime_ns > written[name] for file in inputs):
                self._trusted.remove(name)
        if self._trusted:
            warn(f"{path} has an earlier depthloom's frames, which stay; --overwrite makes them again.", stacklevel=1)
        since = self._up_to_date(ours)
        self.stale = {name for name in written.keys() & digests if written[name] < since.get(name, math.inf)}
        self.finished = written.keys() - self.stale
        self.lacks_record = claims is None and bool(written)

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
            keys = _comparable(claim.settings, mine.settings) if is_same_input else _MEANING
            changed = next((key for key in keys if claim.settings.get(key) != mine.settings.get(key)), None)
            if claim.output == mine.output and is_same_input and not changed:
                ours.append(claim)
            elif not self._overwrite and (present := [n for n in claim.files if os.path.lexists(self.path / n)]):
                if claim.output == mine.output and changed:
                    then, now = (each.settings.get(changed, "not given") for each in (claim, mine))
                    why = f"was made with other settings: {changed} was {then}, and is now {now}"
                    raise InputError(f"{self.path} {why}. {REMEDY}")
                if clash := next((self.path / name for name in present if name in mine.files), None):
                    raise InputError(f"{clash} is the {claim.output} of a run on {claim.source[0]}. {REMEDY}")
        return ours

    def _now(self) -> int:
        """By the clock that stamps the folder's files, which may be another machine's."""
        time.sleep(0.02)  # that clock ticks coarsely
        self.path.touch()
        return self.path.stat().st_mtime_ns


def _comparable(then: dict[str, Any], now: dict[str, Any]) -> list[str]:
    """The settings to compare, the user's own first. Format 1 had those, and only some of the others."""
    keys = [key for key in now | then if _VERSION in then or key.startswith("--") or (key in then and key in now)]
    return sorted(keys, key=lambda key: (key != "command", not key.startswith("--"), key))


def _described(value: Any, source: Path) -> Any:
    """A setting as JSON. A file counts by its content, and a folder by its path from the input, `source`."""
    if isinstance(value, list | tuple):
        return [_described(each, source) for each in value]
    if not isinstance(value, Path):
        return value if isinstance(value, str | int | float | None) else _described(tuple(vars(value).values()), source)
    if not value.is_file():
        return _places(value, source)[1] if value.exists() else str(value)
    size = value.stat().st_size
    return f"{size} bytes" if size > _LARGEST_SHARED else hashlib.sha256(value.read_bytes()).hexdigest()[:12]


def _digest(files: Iterable[Path], earlier: str = "") -> str:
    """Changes if `earlier` or a file does. Reading every frame would be slow, so large ones count by size and time."""
    digest = hashlib.sha256(earlier.encode())
    for path in filter(Path.is_file, files):
        status = path.stat()
        is_read = status.st_size <= _LARGEST_OWN and os.access(path, os.R_OK)
        digest.update(repr((path.name, status.st_size, path.read_bytes() if is_read else status.st_mtime_ns)).encode())
    return digest.hexdigest()[:12]


def _places(path: Path, folder: Path) -> list[str]:
    """The absolute path, and the one from `folder`."""
    path, folder = path.resolve(), folder.resolve()
    return [path.as_posix(), Path(os.path.relpath(path, folder) if path.drive == folder.drive else path).as_posix()]
