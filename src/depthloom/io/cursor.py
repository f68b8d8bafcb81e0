"""Any item of a recording that is quickest read in order, such as a video or a bag's topic."""

from collections.abc import Callable, Generator
from typing import Generic, TypeVar

from depthloom.io.reading import this_thread

Item = TypeVar("Item")


class Cursor(Generic[Item]):
    """`start(index)` yields numbered items in order, from `index` or before it.

    The stream stays open between reads, and is started again only to go back, or further on than `leap`. Each thread
    and forked child has its own, since neither SQLite nor a file's position can be shared.
    """

    def __init__(self, start: Callable[[int], Generator[tuple[int, Item], None, None]], leap: int = 64) -> None:
        self._start, self._leap = start, leap
        self._places: dict[tuple[int, int], tuple[Generator[tuple[int, Item], None, None], int, Item]] = {}

    def get(self, index: int) -> Item | None:
        """None if the stream lacks it."""
        place = self._places.get(this_thread())
        if place and place[1] == index:
            return place[2]
        if place and place[1] < index <= place[1] + self._leap:
            stream = self._places.pop(this_thread())[0]
        else:
            self.close()
            stream = self._start(index)
        for number, item in stream:
            if number >= index:
                self._places[this_thread()] = stream, number, item
                return item if number == index else None
        return None

    def close(self) -> None:
        if place := self._places.pop(this_thread(), None):
            place[0].close()
