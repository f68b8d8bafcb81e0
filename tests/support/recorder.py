"""Small bags, of either ROS version."""

from fractions import Fraction
from functools import cache

import numpy as np
from rosbags import rosbag1, rosbag2, typesys
from rosbags.highlevel import AnyReader

from depthloom.ros.messages import known_types

K = np.array([[10.0, 0, 4], [0, 10, 3], [0, 0, 1]])
MS = 10**6
START = 1_700_000_000 * 10**9
TO_OPTICAL = (-0.5, 0.5, -0.5, 0.5)

own_types = cache(known_types.__wrapped__)  # so that what a test defines stays unknown to the reader


class Recorder:
    """`name` ends in .bag, or is the folder "mcap", or any other for SQLite. Messages are logged in turn."""

    def __init__(self, name):
        self.name, self.ros1, self.messages = str(name), str(name).endswith(".bag"), []
        self.store = own_types(self.ros1)

    def define(self, kind, definition):
        self.store.register(typesys.get_types_from_msg(definition, kind.replace("/", "/msg/")))

    def make(self, kind, *fields):
        return self.store.types[kind.replace("/", "/msg/")](*fields)

    def header(self, frame, ms=0):
        time = self.make("builtin_interfaces/Time", *divmod(START + ms * MS, 10**9))
        return self.make("std_msgs/Header", *[0] * self.ros1, time, frame)

    def add(self, topic, kind, *fields):
        message, serialize = (
            self.make(kind, *fields),
            getattr(self.store, f"serialize_{'ros1' if self.ros1 else 'cdr'}"),
        )
        self.messages.append([topic, message.__msgtype__, bytes(serialize(message, message.__msgtype__))])

    def image(self, topic, frame, ms, pixels, encoding):
        content, (height, width) = pixels.ravel().view(np.uint8), pixels.shape[:2]
        layout = height, width, encoding, 0, len(content) // height
        self.add(topic, "sensor_msgs/Image", self.header(frame, ms), *layout, content)

    def cloud(self, topic, ms, points, frame="/lidar"):
        fields = [self.make("sensor_msgs/PointField", axis, 4 * index, 7, 1) for index, axis in enumerate("xyz")]
        content = np.array(points, "<f4").ravel().view(np.uint8)
        layout = 1, len(content) // 12, fields, False, 12, len(content)
        self.add(topic, "sensor_msgs/PointCloud2", self.header(frame, ms), *layout, content, True)

    def info(self, topic, frame, k=K, size=(6, 8), d=(0,) * 5, r=None, p=None, model="plumb_bob", **window):
        """`window` may have `binning`, as x and y; `roi`, as x, y, height and width; and `ms`."""
        matrices = d, k, np.eye(3) if r is None else r, np.pad(k, ((0, 0), (0, 1))) if p is None else p
        roi = self.make("sensor_msgs/RegionOfInterest", *window.get("roi", (0, 0, 0, 0)), False)
        flat = (np.array(matrix, float).ravel() for matrix in matrices)
        binning, header = window.get("binning", (0, 0)), self.header(frame, window.get("ms", 0))
        self.add(topic, "sensor_msgs/CameraInfo", header, *size, model, *flat, *binning, roi)

    def transform(self, shift, turn=(0, 0, 0, 1)):
        return self.make("geometry_msgs/Vector3", *shift), self.make("geometry_msgs/Quaternion", *turn)

    def link(self, parent, child, shift, turn=(0, 0, 0, 1), ms=None):
        """On /tf if it has a time."""
        transform = self.make("geometry_msgs/Transform", *self.transform(shift, turn))
        link = self.make("geometry_msgs/TransformStamped", self.header(parent, ms or 0), child, transform)
        self.add("/tf_static" if ms is None else "/tf", "tf2_msgs/TFMessage", [link])

    def pose(self, topic, world, ms, shift, child=None):
        """Odometry if it has a child frame."""
        parts = self.make("geometry_msgs/Point", *shift), self.make("geometry_msgs/Quaternion", 0, 0, 0, 1)
        pose, header = self.make("geometry_msgs/Pose", *parts), self.header(world, ms)
        if child is None:
            return self.add(topic, "geometry_msgs/PoseStamped", header, pose)
        twist = self.make("geometry_msgs/Twist", *[self.make("geometry_msgs/Vector3", 0, 0, 0)] * 2)
        twist = self.make("geometry_msgs/TwistWithCovariance", twist, np.zeros(36))
        pose = self.make("geometry_msgs/PoseWithCovariance", pose, np.zeros(36))
        return self.add(topic, "nav_msgs/Odometry", header, child, pose, twist)

    def packet(self, topic, kind, ms, content, form):
        header, data = self.header("optical", ms), np.frombuffer(content, np.uint8)
        if kind == "CompressedVideo":
            self.add(topic, "foxglove_msgs/CompressedVideo", header.stamp, "optical", data, form)
        elif kind == "FFMPEGPacket":
            self.add(topic, "ffmpeg_image_transport_msgs/FFMPEGPacket", header, 0, 0, form, 0, 0, False, data)
        else:
            self.add(topic, "sensor_msgs/CompressedImage", header, form, data)

    def save(self, log_time=lambda number: number + 1, compression=None):
        """`compression` is a mode of ROS 2's: "FILE", "MESSAGE" or "STORAGE"."""
        storage = rosbag2.StoragePlugin.MCAP if self.name.endswith("mcap") else rosbag2.StoragePlugin.SQLITE3
        writer = (
            rosbag1.Writer(self.name) if self.ros1 else rosbag2.Writer(self.name, version=8, storage_plugin=storage)
        )
        if compression:
            writer.set_compression(rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD)
        with writer:
            kinds = {topic: kind for topic, kind, _ in self.messages}
            connections = {topic: writer.add_connection(topic, kinds[topic], typestore=self.store) for topic in kinds}
            for number, (topic, _, content) in enumerate(self.messages):
                writer.write(connections[topic], log_time(number), content)
        return self.name


def lidar_rig(name):
    """Scans at 0, 100 and 200 ms; images arrive late and out of order."""
    bag = Recorder(name)
    for index in range(3):
        bag.cloud("/points", 100 * index, (4 + index, -1, -1))
    for ms in (110, 10, 70, 190):
        bag.image("/cam/image_raw", "optical", ms, np.full((6, 8), ms, np.uint8), "mono8")
    bag.info("/cam/camera_info", "optical")
    bag.info("/other/camera_info", "elsewhere")
    bag.link("base", "lidar", (1, 0, 1))
    bag.link("base", "optical", (0, 0, 0), TO_OPTICAL)
    return bag


def encoded(encoder, count, settings):
    """Each packet with its picture's number. Picture n is a flat grey of 8 n."""
    import av

    context = av.CodecContext.create(encoder, "w")
    context.width, context.height, context.pix_fmt, context.time_base = 64, 48, "yuv420p", Fraction(1, 10)
    context.options = {f"{encoder[3:]}-params": f"{settings}:scenecut=0:b-adapt=0:qp=4"}
    frames = [av.VideoFrame.from_ndarray(np.full((48, 64, 3), 8 * n, np.uint8), format="rgb24") for n in range(count)]
    for number, frame in enumerate(frames):
        frame.pts = number
    return [(packet.pts, bytes(packet)) for frame in (*frames, None) for packet in context.encode(frame)]


def played(path):
    with AnyReader([path]) as reader:
        return {
            topic: [reader.deserialize(content, info.msgtype) for _, _, content in reader.messages(info.connections)]
            for topic, info in reader.topics.items()
        }
