"""sensor_msgs and geometry_msgs as arrays. A message is any object with its fields, from a bag or from rclpy."""

import re
import struct
from io import BytesIO
from typing import Any

import numpy as np

from depthloom.errors import InputError, check_size
from depthloom.geometry.scan import Scan
from depthloom.io.depth import DepthMap, as_depth_map, decode_raster
from depthloom.io.image import decode_image, stretch_grey
from depthloom.io.point_fields import scan_of_fields
from depthloom.ros.rvl import decode_rvl

_POINT_TYPES = dict(enumerate(["i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8"], 1))
_DEPTH_TYPES = {"16UC1": "u2", "mono16": "u2", "32FC1": "f4", "64FC1": "f8"}
_YUV_LAYOUTS = {"yuv422": "UYVY", "uyvy": "UYVY", "yuv422_yuy2": "YUY2", "yuyv": "YUY2"}
_UNNAMED_COLOURS = {"8UC1": "mono8", "8UC3": "bgr8", "8UC4": "bgra8", "16UC1": "mono16"}


def stamp_of(message: Any) -> int:
    time = message.header.stamp if hasattr(message, "header") else message.timestamp  # Foxglove's have no header
    return int(time.sec) * 10**9 + int(time.nanosec)


def frame_of(message: Any) -> str:
    return str(getattr(message, "header", message).frame_id).lstrip("/")


def encoding_of(message: Any) -> str:
    return str(message.encoding if hasattr(message, "encoding") else message.format.partition(";")[0]).strip()


def is_depth(message: Any, topic: str) -> bool:
    """Infrared cameras use the same 16-bit encodings, so the topic's name has a say."""
    if "compressedDepth" in getattr(message, "format", ""):
        return True
    if encoding_of(message) in ("mono16", "png"):
        return "depth" in topic.lower()
    return encoding_of(message) in _DEPTH_TYPES and not is_infrared(topic)


def is_infrared(topic: str) -> bool:
    return re.search(r"(?i)/(ir|infra\w*)/", topic) is not None


def to_scan(message: Any) -> Scan:
    """A PointCloud2's returns. Times count from its stamp, unless they are on another clock."""
    fields = {field.name: field for field in message.fields if field.datatype in _POINT_TYPES}
    if not fields.keys() >= set("xyz"):
        raise InputError(f"the cloud has no fields x, y and z (it has {', '.join(fields)}); choose another topic.")
    order = ">" if message.is_bigendian else "<"
    # Some drivers leave row_step at 0.
    strides = (max(message.row_step, message.width * message.point_step), message.point_step)
    if not message.height * message.width:
        return Scan(np.empty((0, 3), np.float32))
    check_size(message.height, message.width, "the cloud")

    def column(name: str) -> np.ndarray:
        kind = np.dtype(order + _POINT_TYPES[fields[name].datatype])
        return np.ndarray((message.height, message.width), kind, message.data, fields[name].offset, strides).ravel()

    whole = [name for name, field in fields.items() if field.offset + _size_of(field) <= message.point_step]
    scan = scan_of_fields(np.column_stack([column(axis) for axis in "xyz"]), whole, column)
    return scan.returns() if scan.times is None else scan.returns().counted_from(stamp_of(message))


def to_depth(message: Any) -> DepthMap:
    """By REP 118, integers are millimetres and floats are metres."""
    encoding = encoding_of(message)
    if hasattr(message, "encoding"):
        if encoding not in _DEPTH_TYPES:
            raise InputError(f"a {encoding} image is not depth; give --depth-topic a 16UC1 or 32FC1 topic.")
        return as_depth_map(_pixels(message, _DEPTH_TYPES[encoding], 1), "the depth image")
    content = message.data.tobytes()
    if "compressedDepth" not in message.format:
        return as_depth_map(decode_raster(content, "the depth image"), "the depth image")
    # A 12-byte header comes first. Floats are quantised as scale / depth + offset.
    _, scale, offset = struct.unpack_from("<iff", content)
    stored = decode_rvl(content[12:]) if "rvl" in message.format else decode_raster(content[12:], "the depth image")
    if encoding == "32FC1":
        stored = np.divide(scale, stored - offset, out=np.zeros(stored.shape), where=stored > 0)
    return as_depth_map(stored, "the depth image")


def to_image(message: Any) -> np.ndarray:
    """uint8 H×W×3 RGB."""
    encoding = _UNNAMED_COLOURS.get(encoding_of(message), encoding_of(message))
    if not hasattr(message, "encoding"):
        picture = decode_image(BytesIO(message.data.tobytes()), "the image", exif="ignore")
        return _demosaic(picture[..., 0], encoding) if encoding.startswith("bayer_") else picture
    if packing := _YUV_LAYOUTS.get(encoding.lower()):  # librealsense writes YUYV
        import cv2

        return cv2.cvtColor(_pixels(message, "u1", 2), getattr(cv2, f"COLOR_YUV2RGB_{packing}"))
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
    return grey if layout == "mono" else _demosaic(grey[..., 0], encoding)


def to_pose(message: Any) -> tuple[float, ...]:
    """A Transform or a Pose as x, y, z, qx, qy, qz, qw."""
    is_pose = hasattr(message, "position")
    shift, turn = (message.position, message.orientation) if is_pose else (message.translation, message.rotation)
    return shift.x, shift.y, shift.z, turn.x, turn.y, turn.z, turn.w


def _size_of(field: Any) -> int:
    return np.dtype(_POINT_TYPES[field.datatype]).itemsize


def _pixels(message: Any, kind: str, channels: int) -> np.ndarray:
    check_size(message.height, message.width, "the image")
    dtype = np.dtype((">" if message.is_bigendian else "<") + kind)
    pixel = channels * dtype.itemsize
    strides = (max(message.step, message.width * pixel), pixel, dtype.itemsize)
    return np.ndarray((message.height, message.width, channels), dtype, message.data, 0, strides).astype(kind)


def _demosaic(mosaic: np.ndarray, encoding: str) -> np.ndarray:
    import cv2

    return cv2.cvtColor(np.ascontiguousarray(mosaic), getattr(cv2, f"COLOR_Bayer{encoding[6:10].upper()}2RGB"))
