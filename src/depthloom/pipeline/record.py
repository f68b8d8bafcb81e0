"""The record in an output folder: which runs made which of its files, from what, and with what settings.

A rerun with other settings is refused, since every frame would differ. A frame whose inputs changed is made again.
"""

import hashlib
import json
import os
import time
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any
from warnings import warn

from depthloom.captures.capture import Capture
from depthloom.captures.inputs import Inputs, flag
from depthloom.captures.names import RECORD
from depthloom.errors import InputError
from depthloom.io.atomic import alone_in, write_file
from depthloom.io.guard import REMEDY
from depthloom.pipeline import trainers
from depthloom.pipeline.destinations import Destinations, could_be_ours
from depthloom.pipeline.predict import history_settings

FORMAT_VERSION = 2
_VERSION = "depthloom's version"  # a key in `Claim.settings`, absent from records of format 1
_MUST_AGREE = ("command", "--out-unit")  # settings that must match for runs on different inputs to share a folder
_LARGEST_SHARED = 64_000_000  # bytes. Input files shared by all frames are hashed by content up to this size
_LARGEST_OWN = 16_000  # the same limit for one frame's files: enough for any pose or calibration


@dataclass(frozen=True)
class Claim:
    """An entry of the record: the files that one output option of one run writes."""

    output: str  # the option's name, such as "--cloud"
    source: list[str]  # the input's absolute path and its path relative to the folder. Either may match after a move
    settings: dict[str, Any]  # the settings that affect every frame
    files: Mapping[str, str | None]  # maps a file name to the digest of its frame's inputs (None in format 1)
    since: int = 0  # in nanoseconds. A file modified before this is an earlier run's, and is not yet replaced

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
    """An `OutputFolder` for each output option that names a folder. `method` holds the predictor's options."""
    digests, folders = _frame_digests(where.capture, bool(method.get("history"))), {}
    shared = _shared_settings(job, inputs, method, where.capture)
    for output, path in where.folders.items():
        own = {flag(name): _described(value, inputs.source) for name, value in where.outputs.shaping(output).items()}
        if own.get("--trainer") == "graphdeco":
            own["the scale of inverse depth"] = trainers.inverse_scale(where.capture)
        files = {name: "".join(digests[e.name] for e in entries) for name, entries in where.files(output).items()}
        claim = Claim(output, _places(where.capture.root, path), shared | own, files)
        folder = folders[output] = OutputFolder(claim, where)
        if folder.lacks_record:  # accept unrecorded files only beside depth; --trainer runs always left a record
            first, has_depth = path / min(folder.finished), "--output" in folders and folders["--output"].finished
            if where.outputs.trainer or not has_depth or not could_be_ours(output, first):
                raise InputError(f"{first} exists, with no record that depthloom wrote it. {REMEDY}")
            warn(f"{path} has no record of what made its files, so they are taken for this run's.", stacklevel=1)
    if stale := next((each.path / min(each.stale) for each in folders.values() if each.stale), None):
        warn(f"frames from before a change of input or settings are made again; one is {stale}.", stacklevel=1)
    return folders


class OutputFolder:
    """Sorts the files that this run would write and that already exist into `finished` and `stale`.

    Without --overwrite, it refuses to replace or mix with what another run wrote.
    """

    def __init__(self, mine: Claim, where: Destinations) -> None:
        path, overwrite = where.folders[mine.output], where.outputs.overwrite
        self.path, self._mine, self._overwrite = path, mine, overwrite
        with alone_in(path):
            # List the files before reading the record: a faster rank writes its record first, so no file seems foreign.
            found = {name: (path / name).stat() for name in mine.files if not overwrite and (path / name).exists()}
            claims = None if overwrite else read_record(path)
        times = {name: status.st_mtime_ns for name, status in found.items() if status.st_size}
        self.lacks_record = claims is None and bool(times)
        owners, self.stale = self._earlier_claims(claims or []), set[str]()
        if claims is not None and (foreign := times.keys() - owners):
            raise InputError(f"{mine.output} {path} holds {min(foreign)}, which depthloom did not write. {REMEDY}")
        for name, entries in where.files(mine.output).items():
            if name in times and name in owners:
                is_current = owners[name].files[name] == mine.files[name]
                if owners[name].files[name] is None:  # format 1 has no digests, so the inputs' times decide
                    read = filter(Path.is_file, chain(where.capture.paths, *(entry.files for entry in entries)))
                    is_current = all(file.stat().st_mtime_ns <= times[name] for file in read)
                if not is_current or times[name] < owners[name].since:
                    self.stale.add(name)
        self.finished = times.keys() - self.stale
        if any(owners[name].files[name] is None for name in self.finished & owners.keys()):
            warn(f"{path} has an earlier depthloom's frames, which stay; --overwrite makes them again.", stacklevel=1)

    def claim(self) -> None:
        """Add this run to the record. Call it just before the first write, so that an early failure changes nothing."""
        self.path.mkdir(parents=True, exist_ok=True)
        with alone_in(self.path):
            claims, mine = read_record(self.path) or [], self._mine  # another run may have begun meanwhile
            recorded = {n for n, claim in self._earlier_claims(claims).items() if claim.files[n] == mine.files.get(n)}
            if new := {name: mine.files[name] for name in sorted(mine.files.keys() - recorded - self.finished)}:
                since = self._now() if any((self.path / name).exists() for name in new) else 0
                claims = [replace(c, files={k: v for k, v in c.files.items() if k not in new}) for c in claims]
                claims = [*(each for each in claims if each.files), replace(mine, files=new, since=since)]
                content = {"format": FORMAT_VERSION, "claims": list(map(asdict, claims))}
                write_file(self.path / RECORD, json.dumps(content, indent=1).encode() + b"\n")

    def _earlier_claims(self, claims: list[Claim]) -> dict[str, Claim]:
        """Map file names to earlier claims with this run's input and settings. Raises if another claim conflicts."""
        mine, owners = self._mine, dict[str, Claim]()
        for claim in claims:
            is_same_input = any(then == now for then, now in zip(claim.source, mine.source, strict=True))
            keys = _comparable(claim.settings, mine.settings) if is_same_input else _MUST_AGREE
            changed = next((key for key in keys if claim.settings.get(key) != mine.settings.get(key)), None)
            if claim.output == mine.output and is_same_input and not changed:
                owners |= dict.fromkeys(claim.files, claim)
            elif not self._overwrite and (present := [n for n in claim.files if os.path.lexists(self.path / n)]):
                if claim.output == mine.output and changed:
                    then, now = (each.settings.get(changed, "not given") for each in (claim, mine))
                    if changed == "--size":  # stored as [height, width]
                        then, now = (f"{n[1]}x{n[0]}" if isinstance(n, list) else n for n in (then, now))
                    why = f"was made with other settings: {changed} was {then}, and is now {now}"
                    raise InputError(f"{self.path} {why}. {REMEDY}")
                if clash := next((self.path / name for name in present if name in mine.files), None):
                    raise InputError(f"{clash} is the {claim.output} of a run on {claim.source[0]}. {REMEDY}")
        return owners

    def _now(self) -> int:
        """The time in nanoseconds by the file system's clock, which may be another machine's."""
        time.sleep(0.02)  # file times are coarse, so wait until the time is later than any existing file's
        self.path.touch()
        return self.path.stat().st_mtime_ns


def _comparable(then: dict[str, Any], now: dict[str, Any]) -> list[str]:
    """The setting names to compare, "command" first. Those that a record of format 1 may lack are skipped."""
    keys = [key for key in now | then if _VERSION in then or key.startswith("--") or (key in then and key in now)]
    return sorted(keys, key=lambda key: (key != "command", key))


def _shared_settings(job: str, inputs: Inputs, method: dict[str, Any], capture: Capture) -> dict[str, Any]:
    """The settings that affect every frame of every output."""
    from importlib.metadata import version  # slow to import

    chosen = {name: value for name, value in method.items() if value and name != "precision"}
    options = inputs.given() | {name: Path(v) if isinstance(v, str) else v for name, v in chosen.items()}
    settings = {"command": job, _VERSION: version("depthloom"), "the precision": method.get("precision")}
    settings |= {flag(name): _described(value, inputs.source) for name, value in options.items()}
    for path in filter(Path.is_file, dict.fromkeys(capture.paths)):
        if path not in options.values():  # such as a found calibration file. Files with one name share a key
            settings[path.name] = f"{settings.get(path.name, '')} {_described(path, inputs.source)}".strip()
    return settings | (history_settings() if "history" in options else {})


def _frame_digests(capture: Capture, has_history: bool) -> dict[str, str]:
    """Per frame, a digest of its files, of shared files too large to hash, and with --history of earlier frames."""
    large = (path for path in dict.fromkeys(capture.paths) if path.is_file() and path.stat().st_size > _LARGEST_SHARED)
    digests, earlier = {}, _digest(large)
    for entry in capture.entries:
        digests[entry.name] = _digest(entry.files, earlier)
        earlier = digests[entry.name] if has_history else earlier
    return digests


def _described(value: Any, source: Path) -> Any:
    """A setting as a JSON value. A file becomes its hash (or size, if large), and a folder its path from `source`."""
    if isinstance(value, list | tuple):
        return [_described(each, source) for each in value]
    if not isinstance(value, Path):
        return value if isinstance(value, str | int | float | None) else _described(tuple(vars(value).values()), source)
    if not value.is_file():
        return _places(value, source)[1] if value.exists() else str(value)
    size = value.stat().st_size
    return f"{size} bytes" if size > _LARGEST_SHARED else hashlib.sha256(value.read_bytes()).hexdigest()[:12]


def _digest(files: Iterable[Path], earlier: str = "") -> str:
    """A hash of `earlier` and `files`. For speed, large files contribute their size and time, not their content."""
    digest = hashlib.sha256(earlier.encode())
    for path in filter(Path.is_file, files):
        status = path.stat()
        is_read = status.st_size <= _LARGEST_OWN and os.access(path, os.R_OK)
        digest.update(repr((path.name, status.st_size, path.read_bytes() if is_read else status.st_mtime_ns)).encode())
    return digest.hexdigest()[:12]


def _places(path: Path, folder: Path) -> list[str]:
    """`path` as an absolute path, and relative to `folder`."""
    path, folder = path.resolve(), folder.resolve()
    return [path.as_posix(), Path(os.path.relpath(path, folder) if path.drive == folder.drive else path).as_posix()]
