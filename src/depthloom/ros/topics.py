"""What each topic of a bag holds, and which of them to use."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal
from warnings import warn

from depthloom.errors import InputError
from depthloom.geometry.calibration import Size
from depthloom.ros import messages, video
from depthloom.ros.camera_info import CameraInfo
from depthloom.ros.messages import COMPRESSED, FFMPEG_PACKET, FOXGLOVE_VIDEO, IMAGE, INFO, LIVOX, POINTS
from depthloom.ros.reader import Bag
from depthloom.ros.tf import is_world

Role = Literal["cloud", "depth", "image", "info"]

_ROLES: dict[str, Role] = {POINTS: "cloud", LIVOX: "cloud", INFO: "info", IMAGE: "image", COMPRESSED: "image"}
_ROLES |= {FOXGLOVE_VIDEO: "image", FFMPEG_PACKET: "image"}
_DESKEWED = r"(?i)(?<!un)(?<!not_)(de_?skew|undistort|compensat|motion_?correct|cloud_registered|rectified)"
_PICTURES = r"(?i)image|video|theora|ffmpeg|jpe?g|h26[45]"
_MEASUREMENTS = r"cloud|scan|packet|lidar|points|depth|disparity"


@dataclass(frozen=True, eq=False)
class Topic:
    """A topic's name, message type (`kind`) and what its first message shows. Unknown fields are empty or None."""

    name: str = ""
    kind: str = ""
    role: Role | None = None  # None if the topic cannot be read
    frame: str = ""
    size: Size | None = None  # of its images
    info: CameraInfo | None = None  # a CameraInfo topic's first message, or an image topic's CameraInfo
    form: str = ""  # the encoding of its images, or why it cannot be read
    codec: str | None = None  # of its video

    def __str__(self) -> str:
        return f"{self.name} ({': '.join(filter(None, (self.role or self.kind, self.form)))})"

    @property
    def is_cloud(self) -> bool:
        return self.role == "cloud"

    @property
    def camera_frame(self) -> str:
        return (self.info and self.info.frame) or self.frame

    def is_apart_from(self, depth: "Topic") -> bool:
        """Whether `depth` has a frame id that differs from both this image topic's and its CameraInfo's."""
        return bool(self.camera_frame) and depth.frame not in ("", self.frame, self.camera_frame)

    @property
    def is_deskewed(self) -> bool:
        """Whether the cloud is already motion-compensated. Only names show it, as per-point times are often kept."""
        return is_world(self.frame) or self.frame == "camera_init" or re.search(_DESKEWED, self.name) is not None


Topics = dict[str, Topic]


def survey(bag: Bag) -> Topics:
    """Describe each cloud, depth, image and CameraInfo topic, and each that looks like one but cannot be read."""
    topics = {}
    for name, kind in sorted(bag.types.items()):
        if kind in _ROLES:
            problem = "damaged, or not laid out as that type is" if bag.counts[name] else "no messages"
            topics[name] = _describe(name, kind, one) if (one := bag.first(name)) else Topic(name, kind, form=problem)
        elif re.search(f"{_PICTURES}|{_MEASUREMENTS}", kind) or re.search(r"(?i)/(image\w*|video|points)$", name):
            topics[name] = Topic(name, kind, form="not read")
    return topics


def choose_measurements(topics: Topics, given: Sequence[str], needs_maps: bool) -> list[Topic]:
    roles: tuple[Role, ...] = ("depth",) if needs_maps else ("cloud", "depth")
    fitting = [topic for topic in _with_role(topics, roles) if not topic.name.endswith("uncertainty")]
    chosen = _named(topics, roles, given, "--depth-topic") or _only(fitting, "--depth-topic")
    if not chosen:
        raise InputError(f"the bag has no readable {' or '.join(roles)} topic. It has:{_listed(topics.values())}")
    if len(chosen) > 1 and (maps := [topic for topic in chosen if not topic.is_cloud]):
        raise InputError(f"only clouds are merged, and {maps[0].name} is an image; give --depth-topic once.")
    return chosen


def choose_pictures(topics: Topics, given: Sequence[str], measured: Collection[Topic]) -> list[Topic]:
    if list(given) == ["none"]:
        return []
    flag, others = "--image-topic (or none)", {name: each for name, each in topics.items() if each not in measured}
    if given:
        return _named(others, ("image",), given, flag)
    fitting = [topic for topic in _with_role(others, ("image",)) if "confidence" not in topic.name.lower()]
    chosen = _only([topic for topic in fitting if not messages.is_infrared(topic.name)] or fitting, flag)
    unread = [each for each in others.values() if not each.role and re.search(_PICTURES, each.kind + each.name)]
    if unread and all(messages.is_infrared(topic.name) for topic in chosen):
        warn(f"the pictures on {', '.join(map(str, unread))} are not used.", stacklevel=1)
    return chosen


def choose_cameras(
    topics: Topics, sensor: Topic, pictures: Sequence[Topic], infos: Sequence[str] | None, in_file: Sequence[str] | None
) -> dict[str, tuple[Topic, Topic]]:
    """Map each camera's name ("" if there is only one) to its sensor and image topics, with CameraInfo attached.

    `infos` holds --info-topic's values, or None if the user gives the calibration. `in_file` holds --camera's values,
    or None if there is no calibration file.
    """
    count = max(len(pictures), len(infos or ()), len(in_file or ()), 1)
    for flag, values in (("--info-topic", infos or None), ("--camera", in_file)):
        if count > 1 and values is not None and (len(values) < count or 0 < len(pictures) < count):
            raise InputError(f"with several cameras, give {flag} for each --image-topic, in the same order.")
    if count > 1 and not pictures and not sensor.is_cloud:
        raise InputError("a depth image is moved to other cameras only with their pictures; give each --image-topic.")
    cameras, names = {}, _short_names(in_file or [each.name for each in pictures] or infos or ()) if count > 1 else [""]
    for index, name in enumerate(names):
        seen = pictures[index] if pictures else Topic() if sensor.is_cloud else sensor
        if infos is not None:
            found = _named(topics, ("info",), infos[index : index + 1], "--info-topic") or _infos_of(topics, seen)
            seen = replace(seen, info=next((topic.info for topic in _only(found, "--info-topic")), None))
            if seen.info is None and sensor.is_cloud:
                raise InputError("no CameraInfo in the bag goes with the image; give --info-topic, or --calib.")
        own = _depth_info(topics, sensor, seen) if pictures and not sensor.is_cloud else None
        cameras[name] = replace(sensor, info=own), seen
    return cameras


def _depth_info(topics: Topics, depth: Topic, pictures: Topic) -> CameraInfo | None:
    """The depth camera's CameraInfo, or None unless exactly one fits that is not the colour camera's."""
    infos = [each.info for each in _infos_of(topics, depth) if each.info and not each.info.is_blank]
    if re.search(r"(?i)(?<!un)(aligned|registered)", depth.name):  # its namespace may hold the unaligned info
        infos = [each for each in infos if each.frame == depth.frame]
    if pictures.info in infos or len(infos) > 1:
        infos = [each for each in infos if each is not pictures.info and "depth" in each.topic.lower()]
    return infos[0] if len(infos) == 1 else None


def _infos_of(topics: Topics, pictures: Topic) -> list[Topic]:
    """The CameraInfo topics in the namespace nearest to `pictures`, or else those with the same frame id."""
    infos = _with_role(topics, ("info",))
    if not pictures.name:
        return infos
    siblings = [info for info in infos if pictures.name.startswith(info.name.rpartition("/")[0] + "/")]
    siblings = [info for info in siblings if info.frame in (pictures.frame, "") or not pictures.frame] or siblings
    deepest = max((info.name.count("/") for info in siblings), default=0)
    nearest = [info for info in siblings if info.name.count("/") == deepest]
    return nearest or [info for info in infos if info.frame == pictures.frame]


def _short_names(topics: Sequence[str]) -> list[str]:
    """A name for each camera, safe in folder and topic names: the first path component in which all `topics` differ."""
    paths = [[re.sub(r"[^A-Za-z0-9]+", "_", part)[:40] for part in name.strip("/").split("/")] for name in topics]
    for names in (*zip(*paths, strict=False), ["_".join(path)[-80:] for path in paths]):
        if len({name.lower() for name in names if name}) == len(topics):
            return list(names)
    return [f"camera_{number}" for number in range(len(topics))]


def _describe(name: str, kind: str, first: Any) -> Topic:
    role, frame = _ROLES[kind], messages.frame_of(first)
    if role != "image":
        return Topic(name, kind, role, frame, info=CameraInfo(name, frame, first) if role == "info" else None)
    form = getattr(first, "format", None) or getattr(first, "encoding", "")
    codec = None if kind == IMAGE else video.codec_of(form)
    if codec is None and (kind not in (IMAGE, COMPRESSED) or re.match(r"(?i)vp[89]|av1", form)):
        return Topic(name, kind, form=f"only H.264 and H.265 are read, not {form[:40]!r}")
    role = "depth" if codec is None and messages.is_depth(first, name) else role
    size = (first.height, first.width) if kind == IMAGE else None
    return Topic(name, kind, role, frame, size, form=messages.encoding_of(first)[:40], codec=codec)


def _with_role(topics: Topics, roles: tuple[Role, ...]) -> list[Topic]:
    return [topic for topic in topics.values() if topic.role in roles]


def _only(fitting: list[Topic], flag: str) -> list[Topic]:
    if len(fitting) > 1:
        raise InputError(f"the bag has several topics that fit; give {flag} one of:{_listed(fitting)}")
    return fitting


def _named(topics: Topics, roles: tuple[Role, ...], given: Sequence[str], flag: str) -> list[Topic]:
    if len({name.lstrip("/") for name in given}) < len(given):
        raise InputError(f"{flag} names one topic twice; give each once.")
    chosen = [topics.get(name.lstrip("/")) or topics.get("/" + name.lstrip("/")) or Topic(name) for name in given]
    for topic in chosen:
        # Depth and infrared share encodings, so accept the user's choice even if `role` guessed the other of the two.
        if topic.role not in roles and ("info" in roles or topic.role not in ("depth", "image") or topic.codec):
            problem = f"{topic} cannot be used" if topic.kind else f"the bag has no topic {topic.name}"
            raise InputError(f"{problem}; give {flag} a {' or '.join(roles)} topic of:{_listed(topics.values())}")
    return chosen


def _listed(topics: Collection[Topic]) -> str:
    return "".join(f"\n  {topic}" for topic in topics) or "\n  (none)"
