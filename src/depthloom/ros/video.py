"""Indexes and decodes H.264 and H.265 topics, which have one picture per message, in Annex B byte-stream format."""

import re
from bisect import bisect_right
from collections.abc import Callable, Generator, Sequence
from itertools import takewhile
from typing import Any, NamedTuple

from depthloom.errors import MAX_PIXELS, require

_START = b"\0\0\1"
_PARAMETER_SETS = {"h264": (7, 8), "hevc": (32, 33, 34)}


def codec_of(name: str) -> str | None:
    """FFmpeg's decoder for a message's format, which may name an encoder such as libx264 or hevc_nvenc."""
    if re.search(r"(?i)[hx]\.?264|\bavc", name):
        return "h264"
    return "hevc" if re.search(r"(?i)[hx]\.?265|hevc", name) else None


class Packet(NamedTuple):
    has_picture: bool = False
    is_key: bool = False  # decoding can start at this picture
    is_open: bool = False  # a key frame that is not an IDR picture, so it starts an open GOP
    may_lead: bool = False  # a B or RASL picture: right after an open key frame, it needs the previous GOP
    parameters: bytes = b""


def inspect_packet(codec: str, content: bytes) -> Packet:
    """Classify a message by its NAL unit types, `kinds`, which Table 7-1 of each standard lists."""
    units = [unit for unit in content.split(_START)[1:] if len(unit) > 1]
    kinds = [unit[0] & 31 if codec == "h264" else unit[0] >> 1 & 63 for unit in units]
    parameters = b"".join(_START + u for u, kind in zip(units, kinds, strict=True) if kind in _PARAMETER_SETS[codec])
    if _PARAMETER_SETS[codec][0] not in kinds:  # incomplete without the SPS (H.264) or VPS (H.265)
        parameters = b""
    if codec == "hevc":
        is_key = any(16 <= kind <= 21 for kind in kinds)
        is_open = is_key and 19 not in kinds and 20 not in kinds
        return Packet(any(kind < 32 for kind in kinds), is_key, is_open, 8 in kinds or 9 in kinds, parameters)
    # A first slice's first byte holds slice_type in Exp-Golomb code: 1 or 6 is a B slice, and 2 or 7 an I slice.
    heads = [unit[1] for unit, kind in zip(units, kinds, strict=True) if kind == 1]
    is_b = any(head >> 4 == 0b1010 or head >> 2 == 0b100111 for head in heads)
    # Treat an I slice with parameter sets as a key frame, since some cameras send an IDR picture only once.
    is_open = bool(parameters) and any(head >> 4 == 0b1011 or head == 0b10001000 for head in heads)
    return Packet(1 in kinds or 5 in kinds, 5 in kinds or is_open, is_open, is_b, parameters)


class VideoIndex:
    """The pictures of a topic that can be decoded, numbered in the order that they are shown."""

    def __init__(self, codec: str, packets: Sequence[Packet], stamps: Sequence[int]) -> None:
        self._codec, self._packets = codec, packets
        self._starts: list[tuple[int, int, bytes]] = []  # per key frame: first picture, message, parameter sets
        groups: list[tuple[bytes, list[int]]] = []  # per group of pictures (GOP): parameter sets, message numbers
        parameters = b""
        for message, packet in enumerate(packets):
            parameters = packet.parameters or parameters
            if packet.is_key and parameters:
                groups.append((parameters, []))
            if packet.has_picture and groups:
                groups[-1][1].append(message)
        shown: list[int] = []
        for parameters, group in groups:
            ordered = sorted(group, key=stamps.__getitem__)
            leading_run = list(takewhile(lambda message: packets[message].may_lead, group[1:]))
            # Leading pictures (shown before their key frame) need the previous GOP, so the first GOP's are dropped.
            leading = max(ordered.index(group[0]), len(leading_run) * packets[group[0]].is_open)
            if not self._starts:
                ordered, leading = ordered[leading:], 0
            self._starts.append((len(shown) + leading, group[0], parameters))
            shown += ordered
        self.messages = shown  # the message number of each picture
        self.longest_group = max((len(group) for _, group in groups), default=0)
        self._numbers = {message: number for number, message in enumerate(shown)}
        # Messages are in decoding order. If stamps only rise they are sending times, and say nothing of display order.
        self._stamps_only_rise = shown == sorted(shown)

    def decode(self, picture: int, read: Callable[[int], bytes]) -> Generator[tuple[int, Any], None, None]:
        """Yield (number, PyAV frame), starting at the key frame that `picture` needs. `read` gives a message's data."""
        av = require("av", "sensors")
        first, key_message, pending = self._starts[bisect_right(self._starts, picture, key=lambda each: each[0]) - 1]
        context = av.CodecContext.create(self._codec, "r")
        context.thread_count = 1  # a forked child would wait for threads that it does not have
        context.options = {"max_pixels": str(MAX_PIXELS)}
        output_count = first
        for message in range(key_message, len(self._packets) + 1):
            packet = None  # None flushes the pictures that the decoder has buffered
            if message < len(self._packets):
                pending += read(message)
                if not self._packets[message].has_picture:  # the decoder refuses parameter sets alone
                    continue
                packet, pending = av.Packet(pending), b""
                packet.pts = message
            for frame in context.decode(packet):
                is_counted = self._stamps_only_rise and context.has_b_frames
                number = output_count if is_counted else self._numbers.get(frame.pts, -1)
                output_count += 1
                if number >= first:
                    yield number, frame
