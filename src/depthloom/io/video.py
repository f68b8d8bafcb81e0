"""Read an MP4 video's frames by number."""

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
    """An MP4 file. Its edit list and rotation are ignored, so that the frames match the recorded depth maps."""

    def __init__(self, path: Path) -> None:
        self._path = path.absolute()  # FFmpeg would read "12:" in a relative path like 12:30/rgb.mp4 as a protocol

    def __len__(self) -> int:
        return len(self._index[0])

    @cached_property
    def size(self) -> tuple[int, int]:
        with self._open() as stream:
            return stream.height, stream.width

    def pictures_from(self, number: int) -> Generator[tuple[int, Any], None, None]:
        """Yield (frame number, PyAV frame), starting from the last key frame at or before frame `number`."""
        shown, keys = self._index
        if number >= len(shown):
            return
        key_shown, key_decoded = keys[max(bisect_right(keys, shown[number], key=lambda key: key[0]) - 1, 0)]
        with self._open() as stream:
            stream.codec_context.thread_count = 1  # decoder threads do not survive a fork, so a child would hang
            stream.container.seek(key_decoded, stream=stream)
            # With B-frames the seek may land one key frame early, so skip packets up to the wanted key frame.
            for packet in dropwhile(lambda packet: packet.pts != key_shown, stream.container.demux(stream)):
                for picture in packet.decode():
                    yield bisect_left(shown, picture.pts), picture

    @cached_property
    def _index(self) -> tuple[list[int], list[tuple[int, int]]]:
        """The sorted presentation times (pts) of all frames, and the sorted (pts, dts) of the key frames."""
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
    """Convert a PyAV frame to RGB with a new reformatter: the cached one has threads, and hangs in a forked child."""
    return require("av.video.reformatter", "sensors").VideoReformatter().reformat(picture, format="rgb24").to_ndarray()
