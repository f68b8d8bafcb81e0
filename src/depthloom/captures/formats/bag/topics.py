"""What each topic of a bag holds, and which of them to use."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, Literal
from warnings import warn

from depthloom.errors import InputError
from depthloom.ros import messages, video, wire
from depthloom.ros.reader import Bag

Role = Literal["cloud", "depth", "image", "info"]

_ROLES: dict[str, Role] = {"PointCloud2": "cloud", "CameraInfo": "info", "Image": "image", "CompressedImage": "image"}
_TRIES = 3  # messages, since the first may be a bad one
_PICTURES = r"(?i)image|video|theora|ffmpeg|jpe?g|h26[45]"
_MEASUREMENTS = r"cloud|scan|packet|lidar|points|depth|disparity"


@dataclass(frozen=True, eq=False)
class Topic:
    name: str
    kind: str
    role: Role | None = None  # None if it cannot be read
    first: Any = None
    frame: str = ""
    codec: str | None = None
    problem: str = "not read"

    def __str__(self) -> str:
        return f"{self.name} ({self.role or f'{self.kind}: {self.problem}'})"


Topics = dict[str, Topic]


def survey(bag: Bag, decoder: wire.Decoder) -> Topics:
    """Each topic of points, depth, pictures or camera info, and those that may hold them in a form that is not read."""
    topics = {}
    for name, kind in sorted(bag.types.items()):
        role = _ROLES.get(kind.removeprefix("sensor_msgs/msg/"))
        if role := "cloud" if wire.is_livox(kind) else "image" if wire.is_video(kind) else role:
            topics[name] = _examined(bag, decoder, name, kind, role)
        elif re.search(f"{_PICTURES}|{_MEASUREMENTS}", kind) or re.search(r"(?i)/(image\w*|video|points)$", name):
            topics[name] = Topic(name, kind)
    return topics


def choose_measurements(topics: Topics, given: Sequence[str], roles: tuple[Role, ...]) -> list[Topic]:
    chosen = [_named(topics, roles, name, "--depth-topic") for name in given]
    fitting = [topic for topic in _fitting(topics, roles) if not topic.name.endswith("uncertainty")]
    chosen = chosen or _only(fitting, "--depth-topic")
    if not chosen:
        raise InputError(f"the bag has no {' or '.join(roles)} topic; record one. It has:{_listed(topics.values())}")
    if len(chosen) > 1 and (maps := [topic for topic in chosen if topic.role != "cloud"]):
        raise InputError(f"only clouds are merged, and {maps[0].name} is an image; give --depth-topic once.")
    return _distinct(chosen, "--depth-topic")


def choose_pictures(topics: Topics, given: Sequence[str], measured: Collection[Topic]) -> list[Topic]:
    if list(given) == ["none"]:
        return []
    flag, others = "--image-topic (or none)", {name: each for name, each in topics.items() if each not in measured}
    if given:
        return _distinct([_named(others, ("image",), name, flag) for name in given], "--image-topic")
    fitting = [topic for topic in _fitting(others, ("image",)) if "confidence" not in topic.name.lower()]
    chosen = _only([topic for topic in fitting if not messages.is_infrared(topic.name)] or fitting, flag)
    unread = [each for each in others.values() if not each.role and re.search(_PICTURES, each.kind + each.name)]
    if unread and all(messages.is_infrared(topic.name) for topic in chosen):
        warn(f"the pictures on {', '.join(map(str, unread))} are not used.", stacklevel=1)
    return chosen


def choose_info(topics: Topics, pictures: Topic | None, given: str | None) -> Topic | None:
    if given is not None:
        return _named(topics, ("info",), given, "--info-topic")
    return next(iter(_only(infos_of(topics, pictures), "--info-topic")), None)


def infos_of(topics: Topics, pictures: Topic | None) -> list[Topic]:
    """Each CameraInfo in the same namespace as a topic of images, or else in the same frame."""
    infos = _fitting(topics, ("info",))
    if pictures is None:
        return infos
    siblings = [info for info in infos if pictures.name.startswith(info.name.rpartition("/")[0] + "/")]
    siblings = [info for info in siblings if info.frame in (pictures.frame, "") or not pictures.frame] or siblings
    deepest = max((info.name.count("/") for info in siblings), default=0)
    nearest = [info for info in siblings if info.name.count("/") == deepest]
    return nearest or [info for info in infos if info.frame == pictures.frame]


def short_names(topics: Sequence[str]) -> list[str]:
    """A name for each camera that suits a folder and a topic: the first part of their paths in which all differ."""
    paths = [[re.sub(r"[^A-Za-z0-9]+", "_", part)[:40] for part in name.strip("/").split("/")] for name in topics]
    for names in (*zip(*paths, strict=False), ["_".join(path)[-80:] for path in paths]):
        if len({name.lower() for name in names if name}) == len(topics):
            return list(names)
    return [f"camera_{number}" for number in range(len(topics))]


def _examined(bag: Bag, decoder: wire.Decoder, name: str, kind: str, role: Role) -> Topic:
    problem = "no messages"
    for _, _, content in islice(bag.messages([name]), _TRIES):
        try:
            first = decoder.decode(kind, content)
            frame = messages.frame_of(first)
            form = getattr(first, "format", None) or getattr(first, "encoding", "")
        except Exception:
            problem = "its messages are not laid out as that type's are"
            continue
        codec = video.codec_of(form) if role == "image" and not kind.endswith("/Image") else None
        if codec is None and (wire.is_video(kind) or re.match(r"(?i)vp[89]|av1", form)):
            return Topic(name, kind, problem=f"only H.264 and H.265 are read, not {form[:40]!r}")
        is_depth = role == "image" and codec is None and messages.is_depth(first, name)
        return Topic(name, kind, "depth" if is_depth else role, first, frame, codec)
    return Topic(name, kind, problem=problem)


def _fitting(topics: Topics, roles: tuple[Role, ...]) -> list[Topic]:
    return [topic for topic in topics.values() if topic.role in roles]


def _only(fitting: list[Topic], flag: str) -> list[Topic]:
    if len(fitting) > 1:
        raise InputError(f"the bag has several topics that fit; give {flag} one of:{_listed(fitting)}")
    return fitting


def _named(topics: Topics, roles: tuple[Role, ...], given: str, flag: str) -> Topic:
    problem = f"the bag has no {' or '.join(roles)} topic {given}"
    for topic in topics.values():
        if topic.name.lstrip("/") == given.lstrip("/"):
            # Depth and infrared share encodings, so the user's word overrules the guess between depth and image.
            if topic.role in roles or ("info" not in roles and topic.role in ("depth", "image") and not topic.codec):
                return topic
            problem = problem if topic.role else f"{topic} cannot be used"
    unread = [topic for topic in topics.values() if not topic.role]
    others = f"\nThese are not read:{_listed(unread)}" if unread else ""
    raise InputError(f"{problem}; give {flag} one of:{_listed(_fitting(topics, roles))}{others}")


def _distinct(chosen: list[Topic], flag: str) -> list[Topic]:
    if len(set(chosen)) < len(chosen):
        raise InputError(f"{flag} names one topic twice; give each once.")
    return chosen


def _listed(topics: Collection[Topic]) -> str:
    return "".join(f"\n  {topic}" for topic in topics) or "\n  (none)"
