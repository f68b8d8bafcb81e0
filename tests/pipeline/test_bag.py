from pathlib import Path

import numpy as np
import pytest
from rosbags import rosbag1, rosbag2
from rosbags.highlevel import AnyReader

from depthloom import InputError
from depthloom.io.bag.reader import standard_types

K = np.array([[10.0, 0, 4], [0, 10, 3], [0, 0, 1]])
MS = 10**6
START = 1_700_000_000 * 10**9


class Recorder:
    def __init__(self, name):
        self.name, self.ros1, self.messages = name, name.endswith(".bag"), []
        self.store = standard_types(self.ros1)

    def make(self, kind, *fields):
        return self.store.types[kind.replace("/", "/msg/")](*fields)

    def header(self, frame, ms=0):
        time = self.make("builtin_interfaces/Time", *divmod(START + ms * MS, 10**9))
        return self.make("std_msgs/Header", *[0] * self.ros1, time, frame)

    def add(self, topic, kind, *fields):
        self.messages.append((topic, self.make(kind, *fields)))

    def image(self, topic, frame, ms, pixels, encoding):
        content = pixels.ravel().view(np.uint8)
        self.add(topic, "sensor_msgs/Image", self.header(frame, ms), 6, 8, encoding, 0, len(content) // 6, content)

    def cloud(self, topic, ms, point):
        fields = [self.make("sensor_msgs/PointField", axis, 4 * index, 7, 1) for index, axis in enumerate("xyz")]
        content = np.array(point, "<f4").view(np.uint8)
        self.add(
            topic, "sensor_msgs/PointCloud2", self.header("/lidar", ms), 1, 1, fields, False, 12, 12, content, True
        )

    def info(self, topic, frame):
        matrices = np.zeros(5), K.ravel(), np.eye(3).ravel(), np.pad(K, ((0, 0), (0, 1))).ravel()
        roi = self.make("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False)
        self.add(topic, "sensor_msgs/CameraInfo", self.header(frame), 6, 8, "plumb_bob", *matrices, 0, 0, roi)

    def link(self, parent, child, shift, turn=(0, 0, 0, 1)):
        pose = self.make("geometry_msgs/Vector3", *shift), self.make("geometry_msgs/Quaternion", *turn)
        transform = self.make("geometry_msgs/Transform", *pose)
        link = self.make("geometry_msgs/TransformStamped", self.header(parent), child, transform)
        self.add("/tf_static", "tf2_msgs/TFMessage", [link])

    def save(self):
        storage = rosbag2.StoragePlugin.MCAP if self.name == "mcap" else rosbag2.StoragePlugin.SQLITE3
        writer = (
            rosbag1.Writer(self.name) if self.ros1 else rosbag2.Writer(self.name, version=8, storage_plugin=storage)
        )
        serialize = self.store.serialize_ros1 if self.ros1 else self.store.serialize_cdr
        with writer:
            kinds = {topic: message.__msgtype__ for topic, message in self.messages}
            connections = {topic: writer.add_connection(topic, kinds[topic], typestore=self.store) for topic in kinds}
            for received, (topic, message) in enumerate(self.messages, 1):
                writer.write(connections[topic], received, serialize(message, kinds[topic]))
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
    bag.link("base", "optical", (0, 0, 0), (-0.5, 0.5, -0.5, 0.5))
    return bag


@pytest.mark.parametrize(("name", "output"), [("in.bag", "out.mcap"), ("mcap", "out.db3"), ("sqlite", "out.bag")])
def test_scans_pair_by_stamp_and_leave_as_rep_118_depth(process, name, output):
    process(source=lidar_rig(name).save(), output=output)
    assert [frame.image[0, 0, 0] for frame in process.frames] == [10, 110, 190]
    assert process.frames[0].depth[3, 6] == 5
    assert {path.name for path in Path().iterdir()} == {name, output}
    with AnyReader([Path(output)]) as reader:
        topics = {
            topic: [reader.deserialize(content, info.msgtype) for _, _, content in reader.messages(info.connections)]
            for topic, info in reader.topics.items()
        }
    images, infos = topics["/depthloom/depth/image"], topics["/depthloom/depth/camera_info"]
    assert [(image.encoding, *set(image.data.view("<f4"))) for image in images] == [("32FC1", z) for z in (5, 6, 7)]
    assert [image.header for image in images] == [info.header for info in infos]
    assert (images[1].header.frame_id, images[1].header.stamp.nanosec) == ("optical", 100 * MS)
    np.testing.assert_array_equal(infos[0].K if output == "out.bag" else infos[0].k, K.ravel())
    with pytest.raises(InputError, match="--overwrite"):
        process(source=name, output=output)


def test_a_lone_storage_file_to_a_folder_that_resumes(process):
    next(Path(lidar_rig("mcap").save()).glob("*.mcap")).rename("RUN.MCAP")
    process(source="RUN.MCAP", output="out")
    Path(f"out/{START + 100 * MS}.npy").unlink()
    assert process(source="RUN.MCAP", output="out").skipped == 2
    assert process.frames[0].image[0, 0, 0] == 110


def test_tolerance(process):
    bag = lidar_rig("in.bag")
    bag.cloud("/points", 900, (4, -1, -1))
    with pytest.warns(UserWarning, match="1 of 4 frames"):
        assert process(source=bag.save(), output="out").written == 3
    with pytest.raises(InputError, match=r"nearest is 0\.01 s"):
        process(source="in.bag", output="out", tolerance=0.005)


def test_a_choice_of_topics_is_listed(process):
    bag = lidar_rig("in.bag")
    bag.cloud("/rear", 0, (8, 0, -1))
    with pytest.raises(InputError, match=r"--depth-topic one of:\s+/points \(cloud\)\s+/rear"):
        process(source=bag.save(), output="out")
    process(source="in.bag", output="out", depth_topic="rear")
    assert process.frames[0].depth[3, 4] == 9


def test_a_missing_transform_names_the_frames(process):
    bag = lidar_rig("in.bag")
    bag.messages.pop()
    with pytest.raises(InputError, match="'lidar' to 'optical'"):
        process(source=bag.save(), output="out")


def test_a_depth_camera_in_another_frame_is_registered(process):
    bag = Recorder("in.bag")
    bag.image("/cam/depth/image_rect_raw", "depth", 0, np.full((6, 8), 1000, np.uint16), "16UC1")
    bag.image("/cam/color/image_raw", "color", 0, np.zeros((6, 8, 3), np.uint8), "rgb8")
    bag.info("/cam/depth/camera_info", "depth")
    bag.info("/cam/color/camera_info", "color")
    bag.link("color", "depth", (0.2, 0, 0))
    process(source=bag.save(), output="out")
    assert process.frames[0].depth[0].tolist() == [0, 0, 1, 1, 1, 1, 1, 1]


def test_a_truncated_bag_is_refused(process):
    path = Path(lidar_rig("in.bag").save())
    path.write_bytes(path.read_bytes()[:6000])
    with pytest.raises(InputError, match="truncated"):
        process(source="in.bag", output="out")


def test_priors_pair_with_a_bag_by_stamp(process):
    bag = lidar_rig("in.bag").save()
    Path("maps").mkdir()
    for ms in (0, 100, 200):
        np.save(f"maps/{START + ms * MS}.npy", np.full((6, 8), ms))
    process(source=bag, prior="maps", output="out")
    assert [frame.prior[0, 0] for frame in process.frames] == [0, 100, 200]
    with pytest.raises(InputError, match="the input has 3"):
        process(source=bag, prior=f"maps/{START}.npy", output="out")
