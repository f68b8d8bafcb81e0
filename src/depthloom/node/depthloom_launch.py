"""A launch file, given to `ros2 launch` by path. depthloom is not a ROS package, so its command must be on PATH."""

from pathlib import Path
from typing import Any

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction
from launch_ros.actions import Node

TOPICS = {
    "points": "A LiDAR's PointCloud2. Give this or depth.",
    "depth": "A depth camera's image.",
    "image": "The picture, raw or on a topic that ends in /compressed.",
    "camera_info": "The picture's CameraInfo, if it is not beside it.",
    "depth_camera_info": "The depth image's CameraInfo, if it is not beside it.",
}
PARAMETERS = {
    "job": "complete, denoise or upsample.",
    "model": "A shipped model, or a weights file.",
    "cloud": "true to publish a cloud as well.",
}
OTHERS = {
    "params_file": "A ROS parameter file, for any other setting.",
    "node_name": "The name under which it publishes: depthloom by default.",
    "use_sim_time": "true beside a simulator, or a bag that is played with --clock.",
}


def generate_launch_description() -> Any:
    arguments = [
        DeclareLaunchArgument(name, default_value="", description=description)
        for name, description in (TOPICS | PARAMETERS | OTHERS).items()
    ]
    return LaunchDescription([*arguments, OpaqueFunction(function=_node)])


def _node(context: Any) -> list[Any]:
    given = {name: value for name, value in context.launch_configurations.items() if value}
    files = [Path(given["params_file"]).expanduser().resolve(strict=True)] if "params_file" in given else []
    values = {name: given[name] for name in PARAMETERS if name in given}
    if "use_sim_time" in given:
        values["use_sim_time"] = given["use_sim_time"].lower() in ("true", "1")
    node = Node(
        executable="depthloom",
        arguments=["node"],
        name=given.get("node_name", "depthloom"),
        remappings=[(name, given[name]) for name in TOPICS if name in given],
        parameters=[*files, values] if values else files,
        output="screen",
    )
    return [node]
