"""One camera's keys, by role. What is not taken from it is checked, so that nothing is dropped in silence."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from depthloom.errors import InputError
from depthloom.io.calibration.keys import plain, refuse_unread, role_of, words_in

Pair = tuple[str, Any]

_GROUPS = ("intrinsics", "distortion", "resolution", "principal_point", "focal_length")
_MATRIX_KEYS = ("rows", "cols", "dt", "type_id", "sizes")  # beside `data`, in OpenCV's and ROS's matrices


class Entry:
    """`layers` are the camera's own mapping and those around it, from which it takes what it lacks."""

    def __init__(self, *layers: dict[str, Any]) -> None:
        self._roles: dict[str, list[Pair]] = {}
        self._unknown: list[Pair] = []
        self._keys: list[str] = []
        for layer in layers:
            own: dict[str, list[Pair]] = {}
            self._keys += layer
            for key, value in flattened(layer):
                self._keys.append(key)
                role = role_of(key)
                (own.setdefault(role, []) if role else self._unknown).append((key, value))
            self._roles = own | self._roles

    def __contains__(self, role: str) -> bool:
        return role in self._roles

    def spells(self, key: str) -> bool:
        """Some spellings tell the tool, and so its conventions."""
        return key in self._keys

    def take(self, role: str) -> list[Pair]:
        return self._roles.pop(role, [])

    def number(self, role: str) -> float | None:
        found = agreed([(key, numbers(key, value, 1)) for key, value in self.take(role)])
        return None if found is None else float(found[0])

    def refuse_unknown(self) -> None:
        refuse_unread(self._unknown, self._keys)

    def refuse_untaken(self) -> None:
        for pairs in self._roles.values():
            raise InputError(f"{pairs[0][0]} has no meaning beside the other keys of this camera; remove it.")


def flattened(mapping: dict[str, Any]) -> Iterator[Pair]:
    """With groups such as `intrinsics: {fx: ...}` opened, and each {rows, cols, data} replaced by its data."""
    for key, value in mapping.items():
        if not isinstance(value, dict):
            yield key, value
        elif "data" in value and role_of(key):
            yield key, value["data"]
            yield from flattened({name: item for name, item in value.items() if name not in ("data", *_MATRIX_KEYS)})
        elif (role_of(key) in _GROUPS and any(map(role_of, value))) or (plain(key) == "image" and "width" in value):
            yield from flattened(value)
        else:
            yield key, value


def numbers(key: str, value: Any, *counts: int) -> np.ndarray:
    if isinstance(value, dict):
        raise InputError(f"{key} has the keys {', '.join(value)[:80]}, which are not read; give its numbers in a list.")
    found = []
    for word in words_in(value):
        try:
            found.append(float(word))
        except ValueError:
            raise InputError(f"{key} holds {str(value)[:80]!r}: {word[:20]!r} is not a number like 1.5.") from None
    if counts and len(found) not in counts:
        wanted = " or ".join(map(str, counts))
        raise InputError(
            f"{key} has {len(found)} numbers and takes {wanted}; write each like 1.5, with commas between."
        )
    if isinstance(value, list) and len({len(row) for row in value if isinstance(row, list)}) > 1:
        raise InputError(f"the rows of {key} differ in length; write each number like 1.5, with commas between.")
    return np.array(found)


def agreed(readings: list[tuple[str, np.ndarray]]) -> np.ndarray | None:
    """A thing may be stated twice, if both say the same."""
    if not readings:
        return None
    (first_key, first), *others = readings
    for key, other in others:
        if first.shape != other.shape or not np.allclose(first, other, rtol=1e-4, atol=1e-5):
            raise InputError(f"{first_key} and {key} disagree; keep one.")
    return first
