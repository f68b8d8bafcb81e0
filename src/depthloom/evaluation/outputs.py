"""The files that an evaluation writes, and those that it must not replace."""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

from depthloom.errors import InputError
from depthloom.io.atomic import atomic_path


def printable(text: str) -> str:
    """A file's name need not be valid UTF-8. Such bytes are spelt out, so that different names stay different."""
    return text.encode("utf-8", "surrogateescape").decode("utf-8", "backslashreplace")


def json_text(content: Any) -> str:
    def spelt(value: Any) -> Any:
        if isinstance(value, dict):
            return {printable(key): spelt(each) for key, each in value.items()}
        if isinstance(value, list):
            return list(map(spelt, value))
        return printable(value) if isinstance(value, str) else value

    return json.dumps(spelt(content), indent=1, ensure_ascii=False) + "\n"


def write_texts(texts: Mapping[Path, str]) -> None:
    with ExitStack() as together:
        for path, text in texts.items():
            together.enter_context(atomic_path(path)).write_text(text, encoding="utf-8")


def check_output(flag: str, path: Path, read: Iterable[Path | None], overwrite: bool) -> None:
    """`read` has the files that the run reads."""
    suffixes, kind, is_ours = _KINDS[flag]
    if path.suffix.lower() not in suffixes or path.is_dir():
        raise InputError(f"{path} must be a file whose name ends in {suffixes[0]}.")
    if path.exists() and any(each and each.exists() and path.samefile(each) for each in read):
        raise InputError(f"{flag} {path} is also an input, and would be overwritten; give another path.")
    if not overwrite and path.is_file() and path.stat().st_size and not is_ours(path):
        raise InputError(
            f"{flag} {path} exists, and is not {kind} that depthloom wrote. Write somewhere else, or add --overwrite "
            "to replace it."
        )


def _is_scores(path: Path) -> bool:
    try:
        content = json.loads(path.read_bytes())
    except (ValueError, RecursionError):
        return False
    return isinstance(content, dict) and {"format", "depthloom", "protocol", "settings"} <= content.keys()


def _is_report(path: Path) -> bool:
    with path.open("rb") as stream:
        start = stream.read(400)
    return start.startswith(b"<!doctype html>") and b"<title>depthloom: " in start


def _is_submission(path: Path) -> bool:
    """Ours have only the frames, stored as `ZipFile.writestr` stores them, with no trace of a file on a disk."""
    try:
        with ZipFile(path) as archive:
            members = archive.infolist()
    except BadZipFile:
        return False
    return all(
        re.fullmatch(r"[^/]+\.png", each.filename) and (each.compress_type, each.external_attr) == (0, 0o600 << 16)
        for each in members
    )


_KINDS: dict[str, tuple[tuple[str, ...], str, Callable[[Path], bool]]] = {
    "--json": ((".json",), "a file of scores", _is_scores),
    "--report": ((".html", ".htm"), "a report", _is_report),
    "--submission": ((".zip",), "a submission", _is_submission),
}
