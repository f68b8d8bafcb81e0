"""Messages from their bytes, in ROS 1's encoding or ROS 2's CDR."""

import re
import struct
from functools import lru_cache
from types import SimpleNamespace
from typing import Any

from depthloom.errors import require

TRANSFORMS = "tf2_msgs/msg/TFMessage"

_FOXGLOVE_VIDEO, _FFMPEG_PACKET = "foxglove_msgs/msg/CompressedVideo", "ffmpeg_image_transport_msgs/msg/FFMPEGPacket"
_DEFINITIONS = {
    TRANSFORMS: "geometry_msgs/TransformStamped[] transforms",
    _FOXGLOVE_VIDEO: "builtin_interfaces/Time timestamp\nstring frame_id\nuint8[] data\nstring format",
    _FFMPEG_PACKET: (
        "std_msgs/Header header\nint32 width\nint32 height\nstring encoding\nuint64 pts\nuint8 flags\n"
        "bool is_bigendian\nuint8[] data"
    ),
}
_OTHER_NAMES = {"tf/msg/tfMessage": TRANSFORMS, "foxglove.CompressedVideo": _FOXGLOVE_VIDEO}
_UINT8, _UINT32, _FLOAT32 = 2, 6, 7  # PointField's codes
_LIVOX_FIELDS = {"offset_time": _UINT32, "x": _FLOAT32, "y": _FLOAT32, "z": _FLOAT32, "reflectivity": _UINT8}


def is_livox(kind: str) -> bool:
    return re.fullmatch(r"livox\w*/msg/CustomMsg", kind) is not None


def is_video(kind: str) -> bool:
    return _OTHER_NAMES.get(kind, kind) in (_FOXGLOVE_VIDEO, _FFMPEG_PACKET)


def is_transforms(kind: str) -> bool:
    return _OTHER_NAMES.get(kind, kind) == TRANSFORMS


@lru_cache(8)  # rosbags compiles each type's codec as it is first used
def known_types(ros1: bool, ffmpeg_packet: str | None = None) -> Any:
    """The types that are read, whether or not a bag defines them."""
    typesys = require("rosbags.typesys", "sensors")
    store = typesys.get_typestore(typesys.Stores.ROS1_NOETIC if ros1 else typesys.Stores.ROS2_HUMBLE)
    added = {
        kind: typesys.get_types_from_msg(definition, kind)[kind]
        for kind, definition in (_DEFINITIONS | ({_FFMPEG_PACKET: ffmpeg_packet} if ffmpeg_packet else {})).items()
        if kind not in store.types
    }
    store.register(added)
    return store


class Decoder:
    def __init__(self, ros1: bool, recorded_definitions: dict[str, str]) -> None:
        self._ros1 = ros1
        # ROS 1's FFMPEGPacket had several layouts.
        self._store = known_types(ros1, recorded_definitions.get(_FFMPEG_PACKET) if ros1 else None)

    def decode(self, kind: str, content: bytes) -> Any:
        if is_livox(kind):
            return self._livox_cloud(content)
        kind = _OTHER_NAMES.get(kind, kind)
        if not self._ros1:
            return self._store.deserialize_cdr(content, kind)
        if kind == "sensor_msgs/msg/Image" and _image_length(content) == len(content) - 4:
            image = self._store.deserialize_ros1(content[:-4], kind)
            return SimpleNamespace(**vars(image), depth_units=struct.unpack("<f", content[-4:])[0])
        return self._store.deserialize_ros1(content, kind)

    def stamp(self, content: bytes) -> int:
        """A header's stamp, in nanoseconds. It follows ROS 1's sequence number or CDR's byte order."""
        seconds, nanoseconds = struct.unpack_from(f"{self._order(content)}II", content, 4)
        return int(seconds * 10**9 + nanoseconds)

    def _order(self, content: bytes) -> str:
        return "<" if self._ros1 or content[1] & 1 else ">"

    def _livox_cloud(self, content: bytes) -> Any:
        """A CustomMsg as a PointCloud2 over the same bytes: an object for each point would take far longer.

        After the header come 16 bytes and the points: a uint32 time, x, y and z as float32, and three bytes.
        """
        order = self._order(content)
        seconds, nanoseconds, length = struct.unpack_from(f"{order}III", content, 4)
        stamp = SimpleNamespace(sec=seconds, nanosec=nanoseconds)
        header = SimpleNamespace(stamp=stamp, frame_id=content[16 : 16 + length].rstrip(b"\0").decode())
        # CDR aligns each number to its size, counting from the fifth byte.
        start, step = (16 + length + 20, 19) if self._ros1 else (16 + length + -(12 + length) % 8 + 20, 20)
        (count,) = struct.unpack_from(f"{order}I", content, start - 4)
        if not -1 <= len(content) - start - count * step <= 3:
            raise ValueError(f"{len(content) - start} bytes for {count} points")
        fields = [
            SimpleNamespace(name=name, offset=4 * i, datatype=code)
            for i, (name, code) in enumerate(_LIVOX_FIELDS.items())
        ]
        layout = {"height": 1, "width": count, "point_step": step, "row_step": 0, "is_bigendian": order == ">"}
        return SimpleNamespace(header=header, fields=fields, data=content[start:], **layout)


def _image_length(content: bytes) -> int:
    """Where a ROS 1 Image ends. librealsense has put the depth's unit after it since 2021."""
    end = 0
    for fixed in (12, 8, 5):  # the bytes before the frame id, the encoding and the pixels
        end += fixed + 4 + struct.unpack_from("<I", content, end + fixed)[0]
    return end
