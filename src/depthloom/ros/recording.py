"""Indexes a bag's stamps, CameraInfos and poses in one pass, so that any message can then be read by its number."""

import re
from array import array
from collections import Counter, defaultdict
from collections.abc import Generator, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any, NamedTuple
from warnings import warn

import numpy as np

from depthloom.errors import InputError
from depthloom.geometry.maps import size_of
from depthloom.geometry.poses import is_known
from depthloom.geometry.scan import Scan
from depthloom.io.depth import DepthMap
from depthloom.io.reading import Cursor, decoding, this_thread
from depthloom.io.video import to_rgb
from depthloom.ros import messages, video
from depthloom.ros.camera_info import CameraInfo
from depthloom.ros.messages import frame_of
from depthloom.ros.reader import Bag
from depthloom.ros.stamps import Times
from depthloom.ros.tf import Track, TransformBuffer, is_world
from depthloom.ros.topics import Topic

_ODOMETRY = "nav_msgs/msg/Odometry"
_POSES = (_ODOMETRY, "geometry_msgs/msg/PoseStamped", "geometry_msgs/msg/PoseWithCovarianceStamped")
_VEHICLE = re.compile(r"(?i)base|body|chassis|link|mount")
_GOAL = re.compile(r"(?i)goal|target|initial|setpoint|command|cmd|desired|waypoint|click")
_MIN_SHARE = 0.9  # a source of poses must place this share of the frames that the best one places
_MAX_SKIP = 16  # read through up to this many messages, rather than seek past them


class World(NamedTuple):
    """A TF tree and its fixed frame. A pose topic is added to `tf` as a link whose parent is "topic <name>"."""

    tf: TransformBuffer
    frame: str = ""  # empty if there are no poses
    origin: str = ""
    is_guess: bool = False


class Recording:
    """Random access to `topics`, the first of which is the depth sensor. An `item` numbers a message or video frame."""

    def __init__(self, bag: Bag, topics: Sequence[Topic], tf: TransformBuffer) -> None:
        topics = [topic for topic in topics if not topic.kind.endswith("/String")]  # skip RealSense's text CameraInfo
        self._bag, self._tf, self._topics = bag, tf, {topic.name: topic for topic in topics}
        self._measured = topics[0].name
        self._stamps = {name: array("q") for name in self._topics}  # one header stamp per message
        self._logged = {name: array("q") for name in self._topics}
        self._packets: dict[str, list[video.Packet]] = defaultdict(list)
        self._changes: dict[str, list[tuple[int, CameraInfo]]] = defaultdict(list)  # (message number, new info)
        self._last_info: dict[str, bytes] = {}
        self._tracks: dict[tuple[str, str, str], Track] = defaultdict(Track)  # by topic, world and child frame
        self._bags: dict[tuple[tuple[int, int], str], Bag] = {}
        self.losses = self._index()
        sensors = [topic for topic in topics if topic.role != "info"]
        self.times = {t.name: Times(np.array(self._stamps[t.name]), np.array(self._logged[t.name])) for t in sensors}
        self._cursors = {name: Cursor(partial(self._stream, name), _MAX_SKIP) for name in self.times}
        self._videos = {topic.name: self._video(topic.name, topic.codec) for topic in sensors if topic.codec}

        tracks = (track.times for track in (*tf.moving.values(), *self._tracks.values()) if track.moves)
        self._clock = next((each for each in chain(self.times.values(), tracks) if not each.is_unstamped), None)
        for name in [name for name, times in self.times.items() if times.is_unstamped]:
            warn(f"the stamps on {name} do not tell its messages apart, so their recording times serve.", stacklevel=1)
            self.times[name] = self.times[name].restamped(self._clock)
        measured = self.times[self._measured]
        if measured.is_interleaved:
            message = f"the stamps on {self._measured} repeat, as when two runs were recorded on simulated time"
            warn(f"{message}. They are told apart by their order alone; record each run by itself.", stacklevel=1)
        else:
            bag.require_one_pass(self._measured)
        # A stretch lists the sensor's items between two restarts of its clock. Its span is its range of log times.
        self.stretches = [run[np.argsort(measured.stamps[run], kind="stable")] for run in measured.runs()]
        self.spans = [(measured.logged[run].min(), measured.logged[run].max()) for run in self.stretches]

    def stamp(self, topic: str, item: int) -> int:
        return int(self.times[topic].stamps[item])

    def scan(self, topic: str, item: int) -> Scan:
        with decoding(f"a message on {topic}", "points"), np.errstate(invalid="ignore"):
            return messages.to_scan(self._message(topic, item))

    def depth(self, topic: str, item: int, step: float = 1, units: dict[int, float] | None = None) -> DepthMap:
        """A depth image. If it has its own unit, or `units` has one for its log time, rescale it to `step` metres."""
        with decoding(f"a message on {topic}", "depth"), np.errstate(all="ignore"):
            message = self._message(topic, item)
            depth = messages.to_depth(message, topic)
        ratio = getattr(message, "depth_units", (units or {}).get(self._logged[topic][item], 0)) / step
        is_rescaled = depth.is_integer and 1e-4 < ratio < 1e4 and abs(ratio - 1) > 1e-5
        return DepthMap(depth.values * np.float32(ratio), depth.encoding) if is_rescaled else depth

    def picture(self, topic: str, item: int, _: object = None) -> np.ndarray:
        with decoding(f"a message on {topic}", "an image"):
            if topic not in self._videos:
                return messages.to_image(self._message(topic, item))
            if (picture := self._videos[topic].get(item)) is None or picture.is_corrupt:
                raise InputError("the video lacks data that this picture needs; messages were lost or are damaged.")
            return to_rgb(picture)

    def over_time(self, topic: Topic) -> list[Topic]:
        """For each item, `topic` with the CameraInfo valid at that time. A nameless topic uses the sensor's items."""
        times = self.times[topic.name or self._measured]
        if topic.size is None and topic.name and not topic.is_cloud:
            with suppress(InputError):  # the error is reported later, when the frame is loaded
                is_depth = topic.name == self._measured
                pixels = self.depth(topic.name, 0).values if is_depth else self.picture(topic.name, 0)
                topic = replace(topic, size=size_of(pixels))
        if topic.info is None or not (changes := self._changes[topic.info.topic]):
            return [topic] * len(times.stamps)
        stamps, logged, starts = self._stamps[topic.info.topic], self._logged[topic.info.topic], []
        for number, _ in changes[1:]:
            # A CameraInfo may be logged after its image, so apply it from the first image whose stamp reaches its own.
            # If there is no such image, or the CameraInfo's stamp did not change, apply it from its log time.
            is_later = (times.stamps >= stamps[number] - 10**6) & (stamps[number] != stamps[number - 1])
            firsts = times.logged[1:][is_later[1:] & (~is_later[:-1] | (np.diff(times.stamps) < 0))]
            starts.append(min(firsts, key=lambda time: abs(time - logged[number]), default=logged[number]))
        size = {changes[0][1].size: topic.size}  # keep the first image's size until a CameraInfo changes it
        versions = [replace(topic, info=info, size=size.get(info.size)) for _, info in changes]
        return [versions[index] for index in np.searchsorted(np.sort(starts), times.logged, side="right")]

    def worlds(self, frames: Sequence[str]) -> Iterator[World]:
        """For each stretch, the first of `_sources` whose poses for one of `frames` cover nearly the most stamps."""
        tracks = {key: track.during(self.spans, self._clock) for key, track in self._tracks.items()}
        for number, tf in enumerate(self._tf.during(self.spans, self._clock)):
            stamps = self.times[self._measured].stamps[self.stretches[number]]
            own = {key: parts[number] for key, parts in tracks.items()}
            found = [(each, frame) for frame in frames if frame for each in self._sources(tf, own, frame)]
            counts = np.array([is_known(w.tf.between(w.frame, frame, stamps)).sum() for w, frame in found], int)
            if found and not counts.any():
                message = f"the poses of {found[0][0].origin} are from other times than the frames, and are unused."
                warn(message, stacklevel=1)
            # A static source has a pose at every stamp and would always win, so ignore it if any source moves.
            if any(moves := [world.tf.moves(world.frame, frame) for world, frame in found]):
                counts *= moves
            best = found[np.argmax(counts >= _MIN_SHARE * counts.max())][0] if counts.any() else World(tf)
            if best.is_guess:
                warn(f"the poses are {best.origin}, a guess; if that is wrong, give --poses.", stacklevel=1)
            yield best

    def close(self) -> None:
        """Close the cursors and bags that the calling thread has opened."""
        for cursor in (*self._videos.values(), *self._cursors.values()):
            cursor.close()
        for topic in self.times:
            if bag := self._bags.pop((this_thread(), topic), None):
                bag.close()

    def _sources(self, tf: TransformBuffer, tracks: dict[tuple[str, str, str], Track], frame: str) -> Iterator[World]:
        """Sources of poses for `frame`, best first. A map joined only by /tf_static is skipped as a viewer aid."""
        tracked = tf.tracked_in(frame)
        for name in filter(is_world, tracked[::-1]):
            yield World(tf, name, f"/tf, in {name}")
        rig = [name for name in tf.above(frame) if name == frame or not is_world(name)]
        body = next((name for name in rig if name.endswith("base_link")), None)
        for topic, world, child in sorted(tracks, key=lambda key: (self._bag.types[key[0]] != _ODOMETRY, key)):
            track, placed = tracks[topic, world, child], child or body or rig[-1]  # a PoseStamped names no child
            if len(track) > (not child) and world not in rig and not _GOAL.search(topic) and tf.joins(placed, frame):
                joined = replace(tf, moving=tf.moving | {(f"topic {topic}", placed): track})
                origin = f"{topic}, as {placed} in {world or 'its world'}"
                yield World(joined, f"topic {topic}", origin, is_guess=not (child or body))
        if tracked and not is_world(root := tracked[-1]) and not _VEHICLE.search(root) and tf.moves(root, frame):
            yield World(tf, root, f"/tf, in {root}")

    def _index(self) -> list[str]:
        """Read the whole bag. Returns a sentence for each topic that has fewer readable messages than the bag lists."""
        bag, read = self._bag, Counter[str]()
        topics = sorted({*self._topics, *bag.tf_topics, *(name for name in bag.types if bag.types[name] in _POSES)})
        for topic, logged, content in bag.messages(topics):
            with suppress(Exception):  # a damaged message can raise any type of error
                self._index_message(topic, logged, content)
                read[topic] += 1
        lost = {topic: count for topic in topics if (count := bag.counts[topic] - read[topic]) > 0}
        losses = [f"{lost[t]} of the {bag.counts[t]} messages on {t} are damaged, and are left out." for t in lost]
        for loss in losses:
            warn(loss, stacklevel=1)
        return losses

    def _index_message(self, name: str, logged: int, content: bytes) -> None:
        decode, topic = partial(self._bag.decoder.decode, self._bag.types[name], content), self._topics.get(name)
        if topic is None:
            return self._index_pose(name, logged, decode())
        if topic.codec:
            stamp = messages.stamp_of(message := decode())
            self._packets[name].append(video.inspect_packet(topic.codec, bytes(message.data)))
        else:
            stamp = self._bag.decoder.stamp(content)
        if topic.role == "info" and content[12:] != self._last_info.get(name):  # changed, apart from the stamp
            info = CameraInfo(name, topic.frame, decode())
            if self._changes[name] and not info.is_blank:
                info.camera(rectified=False)  # raises if `info` is damaged, so the previous one stays in use
            # Compare frame ids, since two cameras may publish CameraInfo on one topic.
            if topic.info and not info.is_blank and frame_of(info.message) == frame_of(topic.info.message):
                self._changes[name].append((len(self._stamps[name]), info))
            self._last_info[name] = content[12:]
        self._logged[name].append(logged)
        self._stamps[name].append(stamp)

    def _index_pose(self, topic: str, logged: int, message: Any) -> None:
        if hasattr(message, "transforms"):
            self._tf.add(messages.to_links(message), topic.endswith("tf_static"), logged)
        else:
            key = topic, frame_of(message), getattr(message, "child_frame_id", "").lstrip("/")
            pose = messages.to_pose(getattr(message.pose, "pose", message.pose))
            self._tracks[key].add(messages.stamp_of(message), pose, logged)

    def _video(self, topic: str, codec: str) -> Cursor[Any]:
        packets = self._packets[topic]
        stream = video.VideoIndex(codec, packets, self._stamps[topic])
        if not stream.messages:
            raise InputError(
                f"the video on {topic} has no key frame with its parameter sets in Annex B form, so no picture can "
                "be decoded; record for longer, or give --image-topic none."
            )
        if lost := sum(packet.has_picture for packet in packets) - len(stream.messages):
            warn(f"the {lost} pictures before the first key frame on {topic} cannot be decoded.", stacklevel=1)
        self.times[topic] = Times(*(column[stream.messages] for column in self.times[topic]))
        start = partial(stream.decode, read=lambda number: bytes(self._message(topic, number).data))
        return Cursor(start, max(_MAX_SKIP, stream.longest_group // 2))

    def _message(self, topic: str, number: int) -> Any:
        if (content := self._cursors[topic].get(number)) is None:
            raise InputError(f"{self._bag.path} has changed since it was opened; run again once it is finished.")
        return self._bag.decoder.decode(self._bag.types[topic], content)

    def _stream(self, topic: str, first: int) -> Generator[tuple[int, bytes], None, None]:
        key = this_thread(), topic
        if key not in self._bags:  # keep the bag open, since opening reads its whole index
            self._bags[key] = Bag(self._bag.path)
        # Log times may repeat, and go back from one file of a folder to the next.
        times = np.array(self._logged[topic])
        start = times[first:].min()
        found = self._bags[key].messages([topic], int(start))
        for number in np.flatnonzero(times >= start):
            if (content := next((each for _, logged, each in found if logged == times[number]), None)) is None:
                return
            yield int(number), content
