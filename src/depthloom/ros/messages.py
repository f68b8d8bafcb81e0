"""Decodes ROS 1 and ROS 2 (CDR) messages, and converts them to arrays."""

import re
import struct
from functools import lru_cache
from io import BytesIO
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from depthloom.errors import InputError, check_size, require
from depthloom.geometry.scan import Scan
from depthloom.io.depth import DepthMap, as_depth_map, decode_raster
from depthloom.io.image import decode_image, stretch_grey
from depthloom.io.point_fields import scan_of_fields
from depthloom.ros.rvl import decode_rvl

IMAGE, COMPRESSED = "sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage"
INFO, POINTS = "sensor_msgs/msg/CameraInfo", "sensor_msgs/msg/PointCloud2"
TRANSFORMS, LIVOX = "tf2_msgs/msg/TFMessage", "livox_ros_driver/msg/CustomMsg"
FOXGLOVE_VIDEO, FFMPEG_PACKET = "foxglove_msgs/msg/CompressedVideo", "ffmpeg_image_transport_msgs/msg/FFMPEGPacket"

_DEFINITIONS = {
    TRANSFORMS: "geometry_msgs/TransformStamped[] transforms",
    FOXGLOVE_VIDEO: "builtin_interfaces/Time timestamp\nstring frame_id\nuint8[] data\nstring format",
    FFMPEG_PACKET: (
        "std_msgs/Header header\nint32 width\nint32 height\nstring encoding\nuint64 pts\nuint8 flags\n"
        "bool is_bigendian\nuint8[] data"
    ),
}
_OTHER_NAMES = {"tf/msg/tfMessage": TRANSFORMS, "foxglove.CompressedVideo": FOXGLOVE_VIDEO}
_LIVOX_FIELDS = {"offset_time": 6, "x": 7, "y": 7, "z": 7, "reflectivity": 2}  # name: PointField datatype
_POINT_TYPES = dict(enumerate(["i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8"], 1))
_DEPTH_TYPES = {"16UC1": "u2", "mono16": "u2", "32FC1": "f4", "64FC1": "f8"}
_YUV_LAYOUTS = {"yuv422": "UYVY", "uyvy": "UYVY", "yuv422_yuy2": "YUY2", "yuyv": "YUY2"}
_PLANAR_LAYOUTS = {"nv12": "YUY2", "nv21": "YVYU", "nv24": "YUY2"}  # a packed layout with the same U, V order
_UNNAMED_COLOURS = {"8UC1": "mono8", "8UC3": "bgr8", "8UC4": "bgra8", "16UC1": "mono16"}


class Link(NamedTuple):
    """One TF transform: the pose of the frame `child` in the frame `parent`."""

    nanoseconds: int
    parent: str
    child: str
    pose: tuple[float, ...]  # x, y, z, qx, qy, qz, qw

    @classmethod
    def from_matrix(cls, nanoseconds: int, parent: str, child: str, parent_from_child: np.ndarray) -> "Link":
        from scipy.spatial.transform import Rotation

        turn = Rotation.from_matrix(parent_from_child[:3, :3]).as_quat()
        return cls(nanoseconds, parent, child, (*parent_from_child[:3, 3].tolist(), *turn.tolist()))


def usual_name(kind: str) -> str:
    """Map the alternative names of a message type to the constants above, such as LIVOX."""
    return LIVOX if re.fullmatch(r"livox\w*/msg/CustomMsg", kind) else _OTHER_NAMES.get(kind, kind)


@lru_cache(8)  # a new store would make rosbags compile every type's codec again
def known_types(ros1: bool, ffmpeg_packet: str | None = None) -> Any:
    """A rosbags type store with every supported message type, since a bag may lack their definitions."""
    typesys = require("rosbags.typesys", "sensors")
    store = typesys.get_typestore(typesys.Stores.ROS1_NOETIC if ros1 else typesys.Stores.ROS2_HUMBLE)
    for kind, definition in (_DEFINITIONS | ({FFMPEG_PACKET: ffmpeg_packet} if ffmpeg_packet else {})).items():
        if kind not in store.types:
            store.register({kind: typesys.get_types_from_msg(definition, kind)[kind]})
    return store


class Decoder:
    def __init__(self, ros1: bool = False, ffmpeg_packet: str | None = None) -> None:
        """`ffmpeg_packet` is the bag's definition of FFMPEGPacket, whose fields vary between ROS 1 releases."""
        self._ros1, self._store = ros1, known_types(ros1, ffmpeg_packet if ros1 else None)

    def decode(self, kind: str, content: bytes) -> Any:
        if kind == LIVOX:
            return self._livox_cloud(content)
        if not self._ros1:
            return self._store.deserialize_cdr(content, kind)
        try:
            return self._store.deserialize_ros1(content, kind)
        except Exception:
            if kind != IMAGE:
                raise
        image = self._store.deserialize_ros1(content[:-4], kind)  # librealsense appends the depth's unit to an Image
        return SimpleNamespace(**vars(image), depth_units=struct.unpack("<f", content[-4:])[0])

    def stamp(self, content: bytes) -> int:
        """The header's stamp in nanoseconds, undecoded. It starts at byte 4, after ROS 1's `seq` or CDR's preamble."""
        seconds, nanoseconds = struct.unpack_from(f"{self._order(content)}II", content, 4)
        return int(seconds * 10**9 + nanoseconds)

    def _order(self, content: bytes) -> str:
        return "<" if self._ros1 or content[1] & 1 else ">"

    def _livox_cloud(self, content: bytes) -> Any:
        """View Livox's CustomMsg as a PointCloud2, since decoding each point to an object would be far slower."""
        order = self._order(content)
        seconds, nanoseconds, length = struct.unpack_from(f"{order}III", content, 4)
        stamp = SimpleNamespace(sec=seconds, nanosec=nanoseconds)
        header = SimpleNamespace(stamp=stamp, frame_id=content[16 : 16 + length].rstrip(b"\0").decode())
        # After the header come 16 bytes of other fields, a 4-byte count, and the points (see _LIVOX_FIELDS).
        # CDR adds padding that aligns each number to its size, counting from byte 4.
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


def stamp_of(message: Any) -> int:
    time = message.header.stamp if hasattr(message, "header") else message.timestamp  # Foxglove's video has no header
    return int(time.sec) * 10**9 + int(time.nanosec)


def frame_of(message: Any) -> str:
    return str(getattr(message, "header", message).frame_id).lstrip("/")


def encoding_of(message: Any) -> str:
    return str(message.encoding if hasattr(message, "encoding") else message.format.partition(";")[0]).strip()


def is_depth(message: Any, topic: str) -> bool:
    """Whether an image holds depth. The topic's name counts too, as infrared images share depth's 16-bit encodings."""
    if "compressedDepth" in getattr(message, "format", ""):
        return True
    if encoding_of(message) in ("mono16", "png") or _is_carlas(message, topic):
        return "depth" in topic.lower()
    return encoding_of(message) in _DEPTH_TYPES and not is_infrared(topic)


def is_infrared(topic: str) -> bool:
    return re.search(r"(?i)/(ir|infra\w*)/", topic) is not None


def to_scan(message: Any) -> Scan:
    """A PointCloud2's valid points. Per-point times count from the header's stamp, unless they are on another clock."""
    if not message.height * message.width:  # a filter that removes every point may remove the fields too
        return Scan(np.empty((0, 3), np.float32))
    check_size(message.height, message.width, "the cloud")
    order, layout = ">" if message.is_bigendian else "<", {}
    for field in message.fields:
        kind = np.dtype(order + _POINT_TYPES[field.datatype]) if field.datatype in _POINT_TYPES else None
        if kind is not None and field.offset + kind.itemsize <= message.point_step:
            layout[field.name] = kind, message.data, field.offset
    if not layout.keys() >= set("xyz"):
        raise InputError(f"the cloud has no fields x, y and z (it has {', '.join(layout)}); choose another topic.")
    strides = (max(message.row_step, message.width * message.point_step), message.point_step)  # row_step may be 0

    def column(name: str) -> np.ndarray:
        return np.ndarray((message.height, message.width), *layout[name], strides).ravel()

    scan = scan_of_fields(np.column_stack([column(axis) for axis in "xyz"]), list(layout), column)
    return scan.returns() if scan.times is None else scan.returns().counted_from(stamp_of(message))


def to_depth(message: Any, topic: str = "") -> DepthMap:
    """The depth in an Image or CompressedImage. By REP 118, integers are millimetres and floats are metres."""
    encoding = encoding_of(message)
    if _is_carlas(message, topic):  # 24 bits span 1 km, with blue as the high byte. All ones means sky
        steps = _pixels(message, "u1", 4)[..., :3] @ np.array([2**16, 2**8, 1])
        return as_depth_map(steps % (2**24 - 1) * (1000 / (2**24 - 1)), "the depth image")
    if hasattr(message, "encoding"):
        if encoding not in _DEPTH_TYPES:
            raise InputError(
                f"{encoding} is not read as depth: 16UC1 and 32FC1 are, and CARLA's packed bgra8 on a topic under "
                "/carla. Choose another topic."
            )
        return as_depth_map(_pixels(message, _DEPTH_TYPES[encoding], 1), "the depth image")
    content = message.data.tobytes()
    if "compressedDepth" not in message.format:
        return as_depth_map(decode_raster(content, "the depth image"), "the depth image")
    # compressedDepth starts with a 12-byte header. It stores float depth as the integer scale / depth + offset.
    _, scale, offset = struct.unpack_from("<iff", content)
    stored = decode_rvl(content[12:]) if "rvl" in message.format else decode_raster(content[12:], "the depth image")
    if encoding == "32FC1":
        stored = np.divide(scale, stored - offset, out=np.zeros(stored.shape), where=stored > 0)
    return as_depth_map(stored, "the depth image")


def to_image(message: Any) -> np.ndarray:
    """Convert an Image or CompressedImage to uint8 H×W×3 RGB."""
    encoding = _UNNAMED_COLOURS.get(encoding_of(message), encoding_of(message))
    # Before 4.5.5, OpenCV names a Bayer pattern only by its last two letters, reversed: RGGB is BG.
    demosaicing = f"Bayer{encoding[9:7:-1].upper()}2RGB" if encoding.startswith("bayer_") else None
    if not hasattr(message, "encoding"):
        picture = decode_image(BytesIO(message.data.tobytes()), "the image", exif="ignore")
        return _converted(picture[..., 0], demosaicing) if demosaicing else picture
    if packing := _YUV_LAYOUTS.get(encoding.lower()):  # librealsense writes "YUYV" in upper case
        return _converted(_pixels(message, "u1", 2), f"YUV2RGB_{packing}")
    if encoding.lower() in _PLANAR_LAYOUTS:
        return _from_planes(message, encoding.lower())
    named = re.fullmatch(r"(mono|bayer_(?:rggb|bggr|gbrg|grbg)|rgba?|bgra?)(8|16)", encoding)
    if named is None:
        raise InputError(f"the image encoding {encoding!r} is not read; record rgb8, bgr8, mono8 or a Bayer topic.")
    layout, kind = named[1], "u1" if named[2] == "8" else "u2"
    if layout.startswith(("rgb", "bgr")):
        colours = _pixels(message, kind, len(layout))
        if layout != "rgb":
            colours = np.stack([colours[..., layout.index(channel)] for channel in "rgb"], axis=2)
        return np.ascontiguousarray(colours if kind == "u1" else colours >> 8, np.uint8)
    pixels = _pixels(message, kind, 1)
    grey = np.repeat(pixels, 3, axis=2) if kind == "u1" else stretch_grey(pixels[..., 0])
    return _converted(grey[..., 0], demosaicing) if demosaicing else grey


def to_pose(message: Any) -> tuple[float, ...]:
    """A Transform or a Pose as x, y, z, qx, qy, qz, qw."""
    is_pose = hasattr(message, "position")
    shift, turn = (message.position, message.orientation) if is_pose else (message.translation, message.rotation)
    return shift.x, shift.y, shift.z, turn.x, turn.y, turn.z, turn.w


def to_links(message: Any) -> list[Link]:
    return [
        Link(stamp_of(each), frame_of(each), each.child_frame_id.lstrip("/"), to_pose(each.transform))
        for each in message.transforms
    ]


def _is_carlas(message: Any, topic: str) -> bool:
    """Whether this is CARLA's depth packed as bgra8. Only the topic's name distinguishes it from a colour image."""
    return getattr(message, "encoding", "") == "bgra8" and "carla" in topic.lower()


def _pixels(message: Any, kind: str, channels: int) -> np.ndarray:
    check_size(message.height, message.width, "the image")
    dtype = np.dtype((">" if message.is_bigendian else "<") + kind)
    pixel = channels * dtype.itemsize
    strides = (max(message.step, message.width * pixel), pixel, dtype.itemsize)
    return np.ndarray((message.height, message.width, channels), dtype, message.data, 0, strides).astype(kind)


def _from_planes(message: Any, encoding: str) -> np.ndarray:
    """Planar YUV to RGB. The Y plane precedes interleaved U and V: a pair per pixel in nv24, else per 2×2 block."""
    height, width, is_full = message.height, message.width, encoding == "nv24"
    check_size(height, width, "the image")
    rows, widening = (height, 2) if is_full else (height // 2, 1)
    # Some drivers count both planes in `step`.
    step = max(message.step, width) if message.step * (height + rows * widening) <= len(message.data) else width
    luma = np.ndarray((height, width), np.uint8, message.data, 0, (step, 1))
    chroma = np.ndarray((rows, width * widening), np.uint8, message.data, height * step, (step * widening, 1))
    packed = np.dstack([luma.repeat(widening, axis=1), chroma.repeat(height // rows, axis=0)])
    return np.ascontiguousarray(_converted(packed, f"YUV2RGB_{_PLANAR_LAYOUTS[encoding]}")[:, ::widening])


def _converted(pixels: np.ndarray, conversion: str) -> np.ndarray:
    import cv2

    return cv2.cvtColor(np.ascontiguousarray(pixels), getattr(cv2, f"COLOR_{conversion}"))
