"""One pass over a bag for its stamps, transforms and poses, after which any message is found by its log time."""

from collections import Counter, defaultdict
from collections.abc import Collection, Generator
from functools import partial
from statistics import median
from typing import Any
from warnings import warn

import numpy as np

from depthloom.captures.cursor import Cursor
from depthloom.captures.formats.bag.topics import Topic
from depthloom.captures.transform_tree import Track, TransformTree
from depthloom.errors import InputError
from depthloom.geometry.scan import Scan
from depthloom.io.depth import DepthMap
from depthloom.io.reading import decoding, this_thread
from depthloom.ros import messages, video, wire
from depthloom.ros.reader import Bag

ODOMETRY = "nav_msgs/msg/Odometry"
_POSES = (ODOMETRY, "geometry_msgs/msg/PoseStamped", "geometry_msgs/msg/PoseWithCovarianceStamped")
_LEAP = 16  # messages that are quicker to read past than to seek over


class Recording:
    """The items of a topic are its messages that have a stamp, or a video's pictures."""

    def __init__(self, bag: Bag, decoder: wire.Decoder, topics: Collection[Topic]) -> None:
        self.path, self.types, self._decoder = bag.path, bag.types, decoder
        self.tree = TransformTree()
        self.tracks: dict[tuple[str, str, str], Track] = defaultdict(Track)  # by topic, world and child frame
        self.stamps: dict[str, list[int]] = {topic.name: [] for topic in topics}  # of each item
        self._numbers: dict[str, list[int]] = defaultdict(list)  # each item's message
        self._log_times: dict[str, list[int]] = defaultdict(list)
        self._packets: dict[str, list[video.Packet]] = defaultdict(list)
        self._index(bag, {topic.name: topic.codec for topic in topics})
        self._bags: dict[tuple[tuple[int, int], str], Bag] = {}
        self._messages = {name: Cursor(partial(self._stream, name), _LEAP) for name in self.stamps}
        self._pictures = {topic.name: self._video(topic.name, topic.codec) for topic in topics if topic.codec}

    def scan(self, topic: str, item: int) -> Scan:
        with decoding(f"a message on {topic}", "points"), np.errstate(invalid="ignore"):
            return messages.to_scan(self._message(topic, item))

    def lag(self, topic: str) -> float:
        """The usual seconds from an item's stamp to its being recorded."""
        logged = [self._log_times[topic][number] for number in self._numbers[topic]]
        return median([late - stamp for late, stamp in zip(logged, self.stamps[topic], strict=True)] or [0]) / 1e9

    def depth(self, topic: str, item: int, unit: float) -> DepthMap:
        """In steps of `unit`, where the message has a unit of its own."""
        with decoding(f"a message on {topic}", "depth"), np.errstate(all="ignore"):
            message = self._message(topic, item)
            depth, ratio = messages.to_depth(message), getattr(message, "depth_units", 0) / unit
        is_rescaled = depth.is_integer and 1e-4 < ratio < 1e4 and abs(ratio - 1) > 1e-5
        return DepthMap(depth.values * np.float32(ratio), depth.encoding) if is_rescaled else depth

    def picture(self, topic: str, item: int, _: object = None) -> np.ndarray:
        with decoding(f"a message on {topic}", "an image"):
            if topic in self._pictures:
                return video.to_rgb(self._pictures[topic].get(item))
            return messages.to_image(self._message(topic, item))

    def close(self) -> None:
        """Let go of what this thread has open."""
        for cursor in (*self._pictures.values(), *self._messages.values()):
            cursor.close()
        for topic in self.stamps:
            if bag := self._bags.pop((this_thread(), topic), None):
                bag.close()

    def _index(self, bag: Bag, codecs: dict[str, str | None]) -> None:
        placing = [
            topic
            for topic, kind in self.types.items()
            if kind in _POSES or (wire.is_transforms(kind) and topic.endswith(("tf", "tf_static")))
        ]
        damaged = Counter[str]()
        for topic, log_time, content in bag.messages({*codecs, *placing}):
            try:
                if topic in codecs:
                    self._log_times[topic].append(log_time)
                    self._note_item(topic, codecs[topic], content)
                else:
                    self._note_pose(topic, self._decoder.decode(self.types[topic], content))
            except Exception:  # whatever a decoder raises
                damaged[topic] += 1
        for topic, count in damaged.items():
            warn(f"{count} of the messages on {topic} are damaged, and are left out.", stacklevel=1)

    def _note_item(self, topic: str, codec: str | None, content: bytes) -> None:
        if codec:
            message = self._decoder.decode(self.types[topic], content)
            stamp = messages.stamp_of(message)
            self._packets[topic].append(video.inspect_packet(codec, bytes(message.data)))
        else:
            stamp = self._decoder.stamp(content)
        self.stamps[topic].append(stamp)
        self._numbers[topic].append(len(self._log_times[topic]) - 1)

    def _note_pose(self, topic: str, message: Any) -> None:
        if hasattr(message, "transforms"):
            self.tree.add(message, static=topic.endswith("tf_static"))
        else:
            key = topic, messages.frame_of(message), getattr(message, "child_frame_id", "").lstrip("/")
            pose = messages.to_pose(getattr(message.pose, "pose", message.pose))
            self.tracks[key].add(messages.stamp_of(message), pose)

    def _video(self, topic: str, codec: str) -> Cursor[Any]:
        packets = self._packets[topic]
        stream = video.Video(codec, packets, self.stamps[topic])
        if not stream.stamps:
            raise InputError(
                f"the video on {topic} has no key frame with its parameter sets in Annex B form, so no picture can "
                "be decoded; record for longer, or give --image-topic none."
            )
        if lost := sum(packet.has_picture for packet in packets) - len(stream.stamps):
            warn(f"the {lost} pictures before the first key frame on {topic} cannot be decoded.", stacklevel=1)
        self.stamps[topic] = stream.stamps
        start = partial(stream.decode, read=lambda number: bytes(self._message(topic, number).data))
        return Cursor(start, max(_LEAP, stream.longest_group // 2))

    def _message(self, topic: str, index: int) -> Any:
        if (content := self._messages[topic].get(self._numbers[topic][index])) is None:
            raise InputError(f"{self.path} has changed since it was opened; run again once it is finished.")
        return self._decoder.decode(self.types[topic], content)

    def _stream(self, topic: str, first: int) -> Generator[tuple[int, bytes], None, None]:
        key = this_thread(), topic
        if key not in self._bags:  # it stays open, since opening reads the whole index
            self._bags[key] = Bag(self.path)
        # Log times may repeat, and go back from one file of a folder to the next.
        times = np.array(self._log_times[topic], np.uint64)
        start = times[first:].min()
        found = self._bags[key].messages([topic], int(start))
        for number, (_, log_time, content) in zip(np.flatnonzero(times >= start), found, strict=False):
            if log_time != self._log_times[topic][number]:
                return
            yield int(number), content
