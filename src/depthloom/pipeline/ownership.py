"""Whose the files at a run's destinations are: finished frames to skip, or files that it may not replace."""

import os
import time
from dataclasses import replace
from pathlib import Path
from typing import Any
from warnings import warn

from depthloom.errors import InputError
from depthloom.io.atomic import alone_in
from depthloom.pipeline.destinations import Destinations
from depthloom.pipeline.likeness import is_plainly_foreign
from depthloom.pipeline.record import Claim, place_of, read_record, write_record

# Several inputs may share a folder, each with its own calibration and so on, but not with its own meaning of a number.
_SHARED = ("command", "--out-unit")
_REMEDY = "Write somewhere else, or add --overwrite to replace it."


class Ownership:
    """Refuses, on construction, a run that would replace or mix with what it did not write."""

    def __init__(self, where: Destinations, source: Path, settings: dict[str, dict[str, Any]], overwrite: bool) -> None:
        self._where, self._overwrite = where, overwrite
        self._claims = {
            flag: Claim(
                flag,
                place_of(source, folder),
                settings[flag],
                [
                    *dict.fromkeys(where.file_name(flag, name) for name in where.source_suffixes),
                    *where.sidecars.get(flag, ()),
                ],
            )
            for flag, folder in where.folders.items()
        }
        self._finished: dict[str, set[str]] = {flag: set() for flag in where.targets}
        self._unrecorded: set[str] = set()
        self._is_claimed = False
        if overwrite:
            return
        for flag, path in where.targets.items():
            if flag in self._claims:
                with alone_in(path):
                    self._look_at_folder(flag, path)
            elif is_plainly_foreign(flag, path):
                why = "may be a sensor's scan" if path.suffix.lower() == ".bin" else "depthloom did not write it"
                raise InputError(f"{flag} {path} exists, and {why}. {_REMEDY}")
        for flag in self._unrecorded:
            folder, name = where.targets[flag], min(self._finished[flag])
            # An earlier run has left depth, whatever else it wrote. One for a trainer has left a record.
            if where.is_for_trainer or not self._finished["--output"] or is_plainly_foreign(flag, folder / name):
                raise InputError(f"{flag} {folder} holds {name}, and no record that depthloom wrote it. {_REMEDY}")
        for folder in sorted({where.targets[flag] for flag in self._unrecorded}):
            warn(f"{folder} has no record of what made its files, so they are taken for this run's.", stacklevel=1)

    def is_finished(self, name: str) -> bool:
        return all(self._has(flag, name) for flag in self._where.targets)

    def is_outdated(self, name: str, input_file: Path | None) -> bool:
        """Whether a finished frame's input has changed since."""
        try:
            return bool(input_file and input_file.stat().st_mtime > self._where.paths(name)["--output"].stat().st_mtime)
        except OSError:
            return False

    def kept(self, name: str) -> set[str]:
        """The outputs of a frame that exist, are vouched for by no record, and so stay as they are."""
        return {flag for flag in self._unrecorded if self._has(flag, name)}

    def has_cloud(self, name: str) -> bool:
        return self._has("--cloud", name)

    def claim(self) -> None:
        """Record this run, just before its first file."""
        for flag, mine in {} if self._is_claimed else self._claims.items():
            if flag not in self._unrecorded:
                (folder := self._where.targets[flag]).mkdir(parents=True, exist_ok=True)
                with alone_in(folder):
                    self._add_claim(folder, mine)
        self._is_claimed = True

    def _add_claim(self, folder: Path, mine: Claim) -> None:
        names, claims = set(mine.files), read_record(folder) or []
        if not self._overwrite:  # another run may have begun meanwhile
            self._refuse_others(folder, mine, claims)
        same = [claim for claim in claims if _is_same_run(claim, mine)]
        others = [
            replace(claim, files=[n for n in claim.files if n not in names]) for claim in claims if claim not in same
        ]
        replaces = not same and self._overwrite and any((folder / name).exists() for name in names)
        files = list(dict.fromkeys([name for claim in (*same, mine) for name in claim.files]))
        since = same[0].since if same else _now_at(folder) if replaces else 0
        updated = [*(claim for claim in others if claim.files), replace(mine, files=files, since=since)]
        if not (same and same[0].files == files):
            write_record(folder, updated)

    def _has(self, flag: str, name: str) -> bool:
        return self._where.file_name(flag, name) in self._finished[flag]

    def _look_at_folder(self, flag: str, folder: Path) -> None:
        mine = self._claims[flag]
        # Files first: a rank that is ahead writes the record before its own.
        found = {name: (folder / name).stat() for name in mine.files if (folder / name).exists()}
        found = {name: status for name, status in found.items() if status.st_size}
        claims = read_record(folder)
        if claims is None:
            self._finished[flag] = set(found)
            self._unrecorded |= {flag} if found else set()
            return
        self._refuse_others(folder, mine, claims)
        since = {name: claim.since for claim in claims if _is_same_run(claim, mine) for name in claim.files}
        if foreign := found.keys() - since.keys():
            raise InputError(f"{flag} {folder} holds {min(foreign)}, which depthloom did not write. {_REMEDY}")
        self._finished[flag] = {name for name, status in found.items() if status.st_mtime_ns >= since[name]}

    def _refuse_others(self, folder: Path, mine: Claim, claims: list[Claim]) -> None:
        names = set(mine.files)
        for claim in claims:
            if _is_same_run(claim, mine):
                continue
            clash = next((name for name in claim.files if name in names and (folder / name).exists()), None)
            keys = sorted(claim.settings.keys() | mine.settings.keys()) if claim.shares_source(mine) else _SHARED
            changed = [key for key in keys if claim.settings.get(key) != mine.settings.get(key)]
            if clash and (claim.output != mine.output or not changed):
                raise InputError(f"{folder / clash} is the {claim.output} of a run on {claim.source[0]}. {_REMEDY}")
            if claim.output == mine.output and changed and any(os.path.lexists(folder / name) for name in claim.files):
                then, now = (each.settings.get(changed[0], "not given") for each in (claim, mine))
                raise InputError(
                    f"{folder} was made with other settings: {changed[0]} was {then}, and is now {now}. {_REMEDY}"
                )


def _is_same_run(claim: Claim, mine: Claim) -> bool:
    return (claim.output, claim.settings) == (mine.output, mine.settings) and claim.shares_source(mine)


def _now_at(folder: Path) -> int:
    """By the clock that stamps the folder's files."""
    time.sleep(0.02)  # it ticks coarsely
    folder.touch()
    return folder.stat().st_mtime_ns
