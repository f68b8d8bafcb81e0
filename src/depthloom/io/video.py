"""An MP4 video's pictures by number: all that were recorded, as they are stored."""

from bisect import bisect_left, bisect_right
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import dropwhile
from pathlib import Path
from typing import Any

import numpy as np

from depthloom.errors import InputError, check_size, require
from depthloom.io.reading import decoding, existing_file


class Video:
    """Unlike a player, it ignores the file's edit list and rotation, so that pictures match the depth maps."""

    def __init__(self, path: Path) -> None:
        self._path = path.absolute()  # FFmpeg would take the start of a relative 12:30/rgb.mp4 for a protocol

    def __len__(self) -> int:
        return len(self._index[0])

    @cached_property
    def size(self) -> tuple[int, int]:
        with self._open() as stream:
            return stream.height, stream.width

    def pictures_from(self, number: int) -> Generator[tuple[int, Any], None, None]:
        """Numbered PyAV frames, from the last key frame that is not after picture `number`."""
        shown, keys = self._index
        if number >= len(shown):
            return
        key_shown, key_decoded = keys[max(bisect_right(keys, shown[number], key=lambda key: key[0]) - 1, 0)]
        with self._open() as stream:
            stream.codec_context.thread_count = 1  # a forked child would wait for threads that it does not have
            stream.container.seek(key_decoded, stream=stream)
            # Where pictures are reordered, the seek may land a key frame early.
            for packet in dropwhile(lambda packet: packet.pts != key_shown, stream.container.demux(stream)):
                for picture in packet.decode():
                    yield bisect_left(shown, picture.pts), picture

    @cached_property
    def _index(self) -> tuple[list[int], list[tuple[int, int]]]:
        """Every picture's time, and each key frame's times of showing and of decoding; both in order."""
        shown, keys = [], []
        with self._open() as stream:
            for packet in stream.container.demux(stream):
                if packet.size:
                    shown.append(packet.pts)
                    if packet.is_keyframe:
                        keys.append((packet.pts, packet.dts))
            if not keys or len(set(shown)) < len(shown):
                raise ValueError("it has no key frame, or two pictures at one time")
            return sorted(shown), sorted(keys)

    @contextmanager
    def _open(self) -> Iterator[Any]:
        av, path = require("av", "sensors"), existing_file(self._path)
        with decoding(path, "a video"), av.open(str(path), format="mp4", options={"ignore_editlist": "1"}) as container:
            if not container.streams.video:
                raise InputError(f"{path} holds no pictures; copy it again.")
            stream = container.streams.video[0]
            check_size(stream.height, stream.width, str(path))
            yield stream


def to_rgb(picture: Any) -> np.ndarray:
    """Uses a new converter, since PyAV's cached one has threads and would hang in a forked child."""
    return require("av.video.reformatter", "sensors").VideoReformatter().reformat(picture, format="rgb24").to_ndarray()
