"""Run by loopback.sh: plays to the manual's first node with rclpy's own messages, and checks what comes back.

A command that follows its name is run in place of the node's.
"""

import re
import signal
import socket
import subprocess
import sys
import time
from array import array
from pathlib import Path

import numpy as np
import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from rcl_interfaces.srv import GetParameters, SetParameters
from rclpy.executors import SingleThreadedExecutor
from rclpy.parameter import Parameter
from rclpy.qos import DurabilityPolicy, QoSProfile, qos_profile_sensor_data
from sensor_msgs.msg import CameraInfo, Image, PointCloud2, PointField
from std_msgs.msg import Header
from tf2_msgs.msg import TFMessage

from depthloom.ros.composing import Composer
from depthloom.ros.messages import Link

PATIENCE = 240  # seconds: enough to compile the kernels on a busy machine
HEIGHT, WIDTH, K = 48, 64, [50.0, 0, 31.5, 0, 50, 23.5, 0, 0, 1]
P = np.column_stack([np.reshape(K, (3, 3)), np.zeros(3)]).ravel()
MANUAL = (Path(__file__).parents[3] / "docs/ros.md").read_text("utf-8")
EXAMPLE = re.search(r"^depthloom node .*", MANUAL, re.MULTILINE)[0]
MORE = "-r __node:=front -p cloud:=true -p max_wait:=1 --max-wait 0 --threads 1"


def header(frame, ms):
    made = Header(frame_id=frame)
    made.stamp.sec, made.stamp.nanosec = divmod(ms * 10**6, 10**9)
    return made


def ms_of(message):
    return message.header.stamp.sec * 1000 + message.header.stamp.nanosec // 10**6


def transform(parent, child, ms, z):
    return Composer().transforms([Link(ms * 10**6, parent, child, (0, 0, z, 0, 0, 0, 1))])


class Player:
    """A participant of its own. Its LiDAR is 1 m ahead of the camera, and sees a wall."""

    def __init__(self, ms):
        self.ms, self.context = ms, rclpy.Context()
        rclpy.init(args=[], context=self.context)
        self.node = node = rclpy.create_node("player", context=self.context)
        kinds = {"/camera/camera_info": CameraInfo, "/camera/image_rect": Image, "/velodyne_points": PointCloud2}
        self.info, self.image, self.points = (
            node.create_publisher(kind, topic, qos_profile_sensor_data) for topic, kind in kinds.items()
        )
        self.tf = node.create_publisher(TFMessage, "/tf", 100)
        latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        node.create_publisher(TFMessage, "/tf_static", latched).publish(transform("optical", "lidar", 0, 1))

    def send(self, wall=5.0, with_picture=True):
        self.ms += 100
        seen = header("optical", self.ms + 10)
        self.tf.publish(transform("odom", "optical", self.ms, 0))
        self.info.publish(CameraInfo(header=seen, height=HEIGHT, width=WIDTH, k=np.array(K), p=P))
        if with_picture:
            pixels = array("B", [30, 40, 80] * HEIGHT * WIDTH)
            layout = {"height": HEIGHT, "width": WIDTH, "step": 3 * WIDTH}
            self.image.publish(Image(header=seen, encoding="bgr8", data=pixels, **layout))
        rays = np.random.default_rng(0).uniform((-0.6, -0.45, 1), (0.6, 0.45, 1), (400 if wall else 0, 3))
        points = array("B", (rays * wall - (0, 0, 1)).astype("<f4").tobytes())
        fields = [PointField(name=axis, offset=4 * i, datatype=7, count=1) for i, axis in enumerate("xyz")]
        layout = {"height": 1, "width": len(rays), "point_step": 12, "row_step": len(points)}
        self.points.publish(PointCloud2(header=header("lidar", self.ms), fields=fields, data=points, **layout))

    def stop(self):
        self.node.destroy_node()
        rclpy.shutdown(context=self.context)


class Listener:
    def __init__(self, process):
        rclpy.init(args=[])
        self.process, self.node, self.executor = process, rclpy.create_node("listener"), SingleThreadedExecutor()
        kinds = {"image": Image, "uncertainty": Image, "camera_info": CameraInfo, "points": PointCloud2}
        self.heard, self.reports = {name: [] for name in kinds}, []
        for name, kind in kinds.items():
            self.node.create_subscription(kind, f"/front/depth/{name}", self.heard[name].append, 100)
        self.node.create_subscription(DiagnosticArray, "/diagnostics", self.reports.append, 100)
        self.executor.add_node(self.node)

    def until(self, condition, meanwhile=lambda: None):
        end, due = time.monotonic() + PATIENCE, 0
        while not (found := condition()):
            assert self.process.poll() is None and time.monotonic() < end, self.reports[-1:]
            if time.monotonic() > due:
                due = time.monotonic() + 0.3
                meanwhile()
            self.executor.spin_once(0.1)
        return found

    def answer(self, player, **frame):
        """Each topic's message for one of the frames that are played from now on."""
        start = player.ms

        def whole():
            by_stamp = [{ms_of(each): each for each in messages} for messages in self.heard.values()]
            stamps = [ms for ms in by_stamp[0] if start < ms <= player.ms and all(ms in each for each in by_stamp)]
            return stamps and [each[stamps[0]] for each in by_stamp]

        return self.until(whole, lambda: player.send(**frame))

    def report(self, condition, meanwhile=lambda: None):
        def fitting():
            statuses = [
                (each.status[0], {pair.key: pair.value for pair in each.status[0].values}) for each in self.reports
            ]
            return next((each for each in statuses if condition(*each)), None)

        self.reports.clear()
        return self.until(fitting, meanwhile)

    def call(self, kind, name, request):
        client = self.node.create_client(kind, f"/front/{name}")
        self.until(client.service_is_ready)
        futures = []  # a reply is lost if the server has not yet found the client
        self.until(lambda: any(each.done() for each in futures), lambda: futures.append(client.call_async(request)))
        return next(each.result() for each in futures if each.done())


def values_of(image):
    assert (image.encoding, image.height, image.width, image.step) == ("32FC1", HEIGHT, WIDTH, 4 * WIDTH)
    return np.frombuffer(image.data, "<f4")


def check_a_frame(listener, player):
    listener.report(
        lambda status, values: status.message == "running" and values.get("fixed frame") == "odom", player.send
    )
    depth, uncertainty, info, cloud = listener.answer(player)
    assert depth.header == uncertainty.header == info.header == cloud.header
    assert depth.header.frame_id == "optical" and ms_of(depth) % 100 == 0 and info.k.tolist() == K
    assert abs(values_of(depth) - 5).max() < 0.1 and 0 < np.median(values_of(uncertainty)) < 0.5
    assert [field.name for field in cloud.fields] == ["x", "y", "z", "rgb"] and cloud.width > 400
    assert abs(np.frombuffer(cloud.data, "<f4")[2::4] - 5).max() < 0.1


def check_parameters(listener):
    given = listener.call(GetParameters, "get_parameters", GetParameters.Request(names=["model", "max_wait"])).values
    assert (given[0].string_value, given[1].double_value) == ("dcga-nano", 1)
    change = SetParameters.Request(parameters=[Parameter("model", value="dcga-lite").to_parameter_msg()])
    assert not listener.call(SetParameters, "set_parameters", change).results[0].successful


def check_a_burst(listener, player):
    listener.heard["image"].clear()
    for _ in range(60):
        player.send()
    status, values = listener.report(lambda _, values: int(values["dropped"]) > 0)
    listener.answer(player)
    stamps = [ms_of(each) for each in listener.heard["image"]]
    assert stamps == sorted(stamps) and len(stamps) < 55
    assert status.name == "front: depth" and float(values["rate (Hz)"]) > 0 and float(values["latency, most (ms)"]) > 0


def check_failing_sensors(listener, player):
    depth, uncertainty, _, cloud = listener.answer(player, wall=0)
    assert np.isnan(values_of(depth)).all() and np.isnan(values_of(uncertainty)).all() and cloud.width == 0
    assert abs(values_of(listener.answer(player, with_picture=False)[0]) - 5).max() < 0.1
    status, _ = listener.report(
        lambda status, _: "no picture comes on /camera/image_rect" in status.message,
        lambda: player.send(with_picture=False),
    )
    assert status.level == status.WARN


def check_a_restart(listener, player):
    player.stop()
    player = Player(1000)
    assert abs(values_of(listener.answer(player, wall=8.0)[0]) - 8).max() < 0.2
    listener.report(
        lambda status, values: status.message == "running" and int(values["history"]) > 1, lambda: player.send(8.0)
    )
    player.stop()


def main():
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "run it through loopback.sh"
    process = subprocess.Popen(sys.argv[1:] or [sys.executable, "-m", *EXAMPLE.split(), *MORE.split()])
    listener, player = Listener(process), Player(10**9)
    check_a_frame(listener, player)
    check_parameters(listener)
    check_a_burst(listener, player)
    check_failing_sensors(listener, player)
    check_a_restart(listener, player)
    process.send_signal(signal.SIGINT)
    assert process.wait(PATIENCE) == 0
    print("all is well")


if __name__ == "__main__":
    main()
