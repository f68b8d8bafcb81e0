"""The record in an output folder: which runs made which of its files, from what, and with what settings."""

import json
import math
import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any
from warnings import warn

from depthloom.captures.capture import Entry
from depthloom.captures.names import RECORD
from depthloom.errors import InputError
from depthloom.io.atomic import alone_in, atomic_path
from depthloom.io.guard import REMEDY

FORMAT_VERSION = 2
VERSION = "depthloom's version"  # a setting that format 1 lacks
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
    """A run's claim on a folder. Without `overwrite`, it refuses to replace or mix with what another run wrote.

    Each file is made from the `shared` files, and from the frames that `frames` gives for its name.
    """

    def __init__(
        self, path: Path, claim: Claim, overwrite: bool, shared: list[Path], frames: Mapping[str, Sequence[Entry]]
    ) -> None:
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

        def is_newer_than_inputs(name: str) -> bool:
            inputs = (*shared, *(file for entry in frames[name] for file in entry.files))
            return all(file.stat().st_mtime_ns <= written[name] for file in inputs if file.exists())

        # Format 1 has no digests, so the files' times decide.
        self._trusted = {
            name for name in written.keys() & digests if digests[name] is None and is_newer_than_inputs(name)
        }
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
            keys = _comparable(claim.settings, mine.settings) if is_same_input else _SHARED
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
    keys = [key for key in now | then if VERSION in then or key.startswith("--") or key in then.keys() & now]
    return sorted(keys, key=lambda key: (key != "command", not key.startswith("--"), key))
