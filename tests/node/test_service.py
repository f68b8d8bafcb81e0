import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

import depthloom
from depthloom import InputError
from depthloom.geometry import Calibration
from depthloom.geometry.point_cloud import Cloud
from depthloom.inference.predictor import Predictor
from depthloom.node.framing import find_inputs
from depthloom.node.health import ERROR, OK, WARN
from depthloom.node.service import Service, warm_up
from depthloom.node.settings import Settings
from depthloom.pipeline.settings import UncertaintyLimit
from depthloom.result import Result
from depthloom.ros import messages
from depthloom.ros.composing import COSTMAP_TOPICS, TOPICS, Composer, Origin
from depthloom.ros.messages import COMPRESSED, POINTS, Decoder, Link

MS, SIZE = 10**6, (48, 64)
CAMERA = Calibration.from_fov(60, SIZE)
PICTURE = np.random.default_rng(0).integers(60, 90, (*SIZE, 3), np.uint8)
WALL = np.random.default_rng(0).uniform((-2.5, -2, 4), (2.5, 2, 4), (400, 3)).astype(np.float32)  # 5 m from the camera
LIDAR = {"points": "/lidar/points", "image": "/cam/image_raw"}
RGBD = {"depth": "/depth/image_raw", "image": "/cam/image_raw"}


class Robot:
    """The subscribers and the clocks of a service. Its LiDAR is 1 m ahead of its camera."""

    def __init__(self, remaps=LIDAR, **settings):
        self.ms, self.out, self.composer, self.unheard = 1000, {}, Composer(), COSTMAP_TOPICS
        model = None if "job" in settings else "dcga-nano"
        settings = Settings(model=model, max_wait=0, **settings)
        self.service = Service(settings, find_inputs(remaps.get), self.has_subscribers, self.now, lambda: self.ms / 1e3)

    def has_subscribers(self, name):
        return name not in self.unheard

    def now(self):
        return (self.ms + 40) * MS

    def origin(self, frame, offset=0):
        return Origin((self.ms + offset) * MS, frame)

    def link(self, parent, child, shift, topic="tf_static", offset=0):
        link = Link((self.ms + offset) * MS, parent, child, (*shift, 0, 0, 0, 1))
        self.service.receive(topic, self.composer.transforms([link]))

    def info(self, camera=CAMERA, name="camera_info", frame="optical"):
        self.service.receive(name, self.composer.info(camera, self.origin(frame)))

    def mounted(self):
        self.link("optical", "lidar", (0, 0, 1))
        self.info()
        return self

    def send(self, measured=WALL, picture=PICTURE, frame="lidar"):
        """A frame 100 ms after the last. `measured` is points, a depth image or a message's bytes."""
        self.ms += 100
        self.out = {}
        if picture is not None:
            is_made = isinstance(picture, bytes)
            self.service.receive(
                "image", picture if is_made else self.composer.image(picture, "rgb8", self.origin("optical", 20))
            )
        if isinstance(measured, bytes):
            self.service.receive("points", measured)
        elif measured.shape[1] == 3:
            self.service.receive("points", self.composer.cloud(Cloud(measured, None), self.origin(frame)))
        else:
            encoding = "16UC1" if measured.dtype == np.uint16 else "32FC1"
            self.service.receive("depth", self.composer.image(measured, encoding, self.origin(frame)))
        for name, content in self.service.step(0):
            self.out[name.removeprefix("depth/")] = Decoder().decode(TOPICS.get(name, POINTS), content)
        return self.map("image") if self.out else None

    def map(self, name):
        return self.out[name].data.view("<f4").reshape(self.out[name].height, -1)

    def says(self, level, words):
        status = self.service.status()
        assert status[0] == level and words in status[1], status


def test_a_frame_is_what_the_library_gives_with_the_inputs_stamp():
    robot = Robot(cloud=True, history=False).mounted()
    depth = robot.send()
    result = depthloom.complete(depthloom.project(WALL + np.float32([0, 0, 1]), CAMERA), PICTURE, model="dcga-nano")
    np.testing.assert_array_equal(depth, result.depth)
    np.testing.assert_array_equal(robot.map("uncertainty"), result.uncertainty)
    np.testing.assert_allclose(messages.to_scan(robot.out["points"]).points, depthloom.to_points(result, CAMERA))
    assert {(messages.stamp_of(each), messages.frame_of(each)) for each in robot.out.values()} == {
        (1100 * MS, "optical")
    }
    np.testing.assert_array_equal(robot.out["camera_info"].k, CAMERA.intrinsics.ravel())
    robot.says(OK, "running")
    assert robot.service.status()[2]["age, median (ms)"] == "40"
    robot.unheard = ("depth/uncertainty", "depth/points", *COSTMAP_TOPICS)
    robot.send()
    assert robot.out.keys() == {"image", "camera_info"}


def test_settings_shape_the_output():
    limit = UncertaintyLimit(0.02, is_relative=True)
    robot = Robot(size=(24, 32), picture_stamp=True, max_uncertainty=limit).mounted()
    depth = robot.send(np.concatenate([WALL[:100], WALL[100:200] * 3]))
    assert depth.shape == (24, 32) and 0 < np.isnan(depth).mean() < 1
    assert not (robot.map("uncertainty") > 0.02 * depth).any()
    assert robot.out["camera_info"].k[0] == pytest.approx(CAMERA.intrinsics[0, 0] / 2)
    assert messages.stamp_of(robot.out["image"]) == 1120 * MS


def test_it_says_what_it_waits_for():
    robot = Robot()
    robot.says(WARN, "nothing comes on /lidar/points")
    assert robot.send() is None
    robot.says(ERROR, "CameraInfo has come on /cam/camera_info")
    robot.info()
    assert robot.send() is None
    robot.says(ERROR, "do not join 'lidar' to 'optical'")
    robot.mounted().ms += 2000
    assert robot.send().shape == SIZE
    robot.says(OK, "running")
    assert robot.service.status()[2]["failed"] == "2"


@pytest.mark.parametrize("first", [True, False])
@pytest.mark.parametrize(
    ("points", "level", "words"),
    [(WALL[:0], WARN, "empty"), (WALL * np.nan, WARN, "empty"), (-WALL, ERROR, "no point lands")],
)
def test_a_scan_that_shows_nothing_gives_nan(first, points, level, words):
    robot = Robot(cloud=True).mounted()
    if not first:
        robot.send()
    depth = robot.send(points)
    assert depth.shape == SIZE and np.isnan(depth).all() and np.isnan(robot.map("uncertainty")).all()
    assert robot.out["points"].width == 0 and messages.stamp_of(robot.out["image"]) == robot.ms * MS
    robot.says(level, words)
    assert np.isfinite(robot.send()).all()


def test_a_failed_frames_clouds_have_their_usual_fields():
    robot = Robot(cloud=True, cloud_normals=True, cloud_trust=True).mounted()
    robot.unheard = ()

    def fields(points):
        robot.send(points)
        return {name: [each.name for each in robot.out[name].fields] for name in ("points", *COSTMAP_TOPICS)}

    assert fields(WALL) == fields(-WALL)


def test_damaged_messages_cost_only_themselves():
    robot = Robot().mounted()
    for name in ("tf", "camera_info", "image", "points"):
        robot.service.receive(name, b"\0\1\0")
    cut = robot.composer.image(PICTURE, "rgb8", robot.origin("optical", 100))[:-100]
    assert np.isfinite(robot.send(picture=cut)).all()
    robot.says(WARN, "/cam/image_raw cannot be read")
    assert np.isnan(robot.send(robot.composer.cloud(Cloud(WALL, None), robot.origin("lidar", 100))[:-100])).all()
    robot.says(ERROR, "/lidar/points cannot be read")


def test_the_output_keeps_its_size_and_history_when_the_picture_stops():
    robot = Robot().mounted()
    robot.info(CAMERA.resized((96, 128)))
    for picture in (PICTURE, None, None):
        robot.link("odom", "optical", (0, 0, 0), "tf")
        assert robot.send(picture=picture).shape == SIZE
    values = robot.service.status()[2]
    assert (values["without picture"], values["history"], values["fixed frame"]) == ("2", "3", "odom")
    robot.says(WARN, "late or out of step")
    robot.ms += 2000
    robot.link("odom", "optical", (0, 0, 0), "tf")
    robot.send(picture=None)
    robot.says(WARN, "no picture comes on /cam/image_raw")


def test_frames_go_through_a_stream_with_the_poses_of_tf():
    robot, stream = Robot().mounted(), depthloom.Stream(CAMERA, "dcga-nano")
    for number in range(3):
        pose = np.eye(4)
        pose[2, 3] = 0.25 * number
        robot.link("odom", "optical", pose[:3, 3], "tf", offset=100)
        points = WALL[number::3] - np.float32(pose[:3, 3])
        sparse = depthloom.project(points + np.float32([0, 0, 1]), CAMERA)
        expected = stream.complete(sparse, PICTURE, world_from_camera=pose)
        np.testing.assert_allclose(robot.send(points), expected.depth, rtol=1e-5)
    assert abs(expected.depth - depthloom.complete(sparse, PICTURE, model="dcga-nano").depth).max() > 1e-3


def test_only_valid_depth_is_published_and_only_sure_sky_is_infinite(monkeypatch):
    depth, sky, error = np.full(SIZE, 5, np.float32), np.zeros(SIZE, np.float32), np.zeros(SIZE, np.float32)
    sky[:5], sky[5:10], error[30:] = 0.99, 0.9, 1
    monkeypatch.setattr(Predictor, "__call__", lambda *_: Result(depth, error, sky=sky))
    for settings, column in (({}, (np.inf, np.nan, 5, np.nan)), ({"unmasked": True}, (np.inf, np.inf, 5, 5))):
        expected = np.repeat(column, (5, 5, 20, 18))[:, None] * np.ones(SIZE)
        np.testing.assert_array_equal(Robot(**settings).mounted().send(), expected)


def test_the_costmaps_clouds_mark_a_wall_but_no_dust_and_clear_short_of_both():
    robot, dust = Robot(history=False).mounted(), np.float32([0.5, 0.2, 2])
    robot.unheard = ()
    robot.send(np.vstack([WALL, dust - np.float32([0, 0, 1])]))
    marking, clearing = (messages.to_scan(robot.out[name]).points for name in COSTMAP_TOPICS)
    assert [field.name for field in robot.out["costmap/marking"].fields] == [*"xyz", "measured", "uncertainty"]
    assert len(marking) > 2000 and abs(marking[:, 2] - 5).max() < 0.25
    assert 4.5 < np.median(clearing[:, 2]) < clearing[:, 2].max() < 4.9
    along = (clearing @ dust / np.square(clearing).sum(1)).clip(0, 1)
    assert 0.2 <= np.linalg.norm(clearing * along[:, None] - dust, axis=1).min() + 1e-5 < 0.25
    robot.send(WALL[:0])
    assert [robot.out[name].width for name in COSTMAP_TOPICS] == [0, 0]


def test_a_limit_needs_a_model_with_an_uncertainty(monkeypatch):
    monkeypatch.setattr(Predictor, "__call__", lambda *_: Result(np.full(SIZE, 5, np.float32)))
    robot = Robot(max_uncertainty=UncertaintyLimit(0.02, is_relative=True)).mounted()
    robot.send()
    robot.says(ERROR, "gives no uncertainty")


def test_it_holds_no_more_after_many_frames_than_after_few():
    robot, held = Robot(cloud=True).mounted(), []
    for number in range(1, 86):  # TF is kept for 50
        robot.link("odom", "optical", (0, 0, 0), "tf", offset=100)
        robot.send()
        if number == 55:
            tracemalloc.start()
        if number in (65, 85):
            held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert robot.service.status()[2]["history"] == "85"
    assert (held[1] - held[0]) / 20 < WALL.nbytes  # the least of a frame's arrays


def test_a_fixed_frame_that_tf_lacks_is_reported():
    robot = Robot(fixed_frame="earth", history=False).mounted()
    robot.send()
    robot.says(WARN, "does not place 'optical' in 'earth'")


@pytest.mark.parametrize(("deskew", "expected"), [(True, 4.8), (False, 4.2)])
def test_a_timed_sweep_is_moved_to_the_moment_of_the_picture(deskew, expected):
    """At 10 m/s: the points are measured 80 ms after the stamp, and the picture is taken 20 ms after it."""
    robot = Robot(deskew=deskew, history=False).mounted()
    for _ in range(3):
        robot.ms += 100
        robot.link("odom", "optical", (0, 0, robot.ms / 100), "tf")
    decoder, store = Decoder(), robot.composer.store
    padded = Cloud(WALL - np.float32([0, 0, 0.8]), None, np.zeros((len(WALL), 3), np.uint8))
    message = decoder.decode(TOPICS["depth/points"], robot.composer.cloud(padded, robot.origin("lidar", 100)))
    message.fields[3].name, message.data = "time", message.data.copy()
    message.data.view("<f4")[3::4] = np.linspace(0.0799, 0.0801, len(WALL))
    depth = robot.send(bytes(store.serialize_cdr(message, TOPICS["depth/points"])))
    assert np.median(depth) == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("newest_pose", [200, 60])
def test_a_cloud_in_a_fixed_frame_is_seen_from_where_the_picture_was_taken(newest_pose):
    """At 15 m/s, with the picture 40 ms late. TF may lag behind both."""
    robot = Robot(history=False)
    robot.info()
    for offset in range(-100, newest_pose + 1, 20):
        robot.link("odom", "optical", (0, 0, 0.015 * (offset - 100)), "tf", offset)
        robot.link("map", "odom", (1 + offset / 1e4, 0, 0), "tf", offset)
    picture = robot.composer.image(PICTURE, "rgb8", robot.origin("optical", 140))
    assert np.median(robot.send(WALL * np.float32([2, 2, 2.5]), picture, "odom")) == pytest.approx(9.4, abs=0.02)


def test_a_picture_has_the_camera_info_of_its_own_stamp():
    robot = Robot(history=False).mounted()
    for fov, offset in ((50, 120), (40, 150)):
        info = robot.composer.info(Calibration.from_fov(fov, SIZE), robot.origin("optical", offset))
        robot.service.receive("camera_info", info)
    robot.send()
    assert robot.out["camera_info"].k[0] == pytest.approx(Calibration.from_fov(50, SIZE).intrinsics[0, 0])


@pytest.mark.parametrize(("job", "size"), [("complete", (24, 32)), ("denoise", (24, 32)), ("upsample", SIZE)])
def test_a_depth_image_in_millimetres_goes_through_each_job(job, size):
    robot = Robot(RGBD, job=job)
    robot.info()
    millimetres = np.full((24, 32), 2000, np.uint16)
    millimetres[10:14, 10:14] = 0
    for picture in (PICTURE, None):
        depth = robot.send(millimetres, picture, "optical")
        assert depth.shape == size and abs(depth - 2).max() < 0.05
        assert robot.out["camera_info"].k[0] == pytest.approx(CAMERA.intrinsics[0, 0] * size[0] / SIZE[0])
    assert np.isnan(robot.send(0 * millimetres, None, "optical")).all() and robot.map("image").shape == size


def test_a_depth_camera_is_registered_by_its_own_camera_info():
    robot, plane = Robot(RGBD), np.full((30, 40), 2, np.float32)
    robot.info()
    robot.link("optical", "infrared", (0, 0, 0.5))
    assert robot.send(plane, frame="infrared") is None
    robot.says(ERROR, "/depth/camera_info")
    robot.info(Calibration.from_fov(80, (30, 40)), "depth_camera_info", "infrared")
    depth = robot.send(plane, frame="infrared")
    assert depth.shape == SIZE and abs(depth - 2.5).max() < 0.05 and messages.frame_of(robot.out["image"]) == "optical"


def test_a_depth_camera_needs_no_picture():
    robot = Robot({"depth": "/depth/image_raw"})
    robot.info(name="depth_camera_info", frame="infrared")
    assert abs(robot.send(np.full(SIZE, 2, np.float32), None, "infrared") - 2).max() < 0.05
    assert messages.frame_of(robot.out["image"]) == "infrared"
    robot.says(OK, "running")


def test_a_calibration_file_replaces_camera_info_and_tf(tmp_path):
    (tmp_path / "rig.yaml").write_text(
        f"width: 64\nheight: 48\nintrinsics: {CAMERA.intrinsics.tolist()}\n"
        "camera_from_lidar: [[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 3]]\n"
    )
    robot = Robot(calib=tmp_path / "rig.yaml", cloud=True, history=False)
    assert robot.service.framer.expected_size == SIZE
    for picture, frame, z in ((None, "lidar", 4), (PICTURE, "optical", 7)):
        assert abs(robot.send(picture=picture) - 7).max() < 0.1
        cloud = robot.out["points"]
        assert messages.frame_of(cloud) == frame and abs(messages.to_scan(cloud).points[:, 2] - z).max() < 0.1


def test_one_sensor_is_used_at_a_time():
    robot = Robot({}, history=False).mounted()
    robot.send()
    assert robot.send(np.ones(SIZE, np.float32), frame="optical") is None
    robot.says(WARN, "/depth is not used while /points comes")


def test_camera_info_is_looked_for_beside_the_image():
    inputs = find_inputs({"image": "/a/cam/image_raw/compressed", "points": "/top"}.get, "/robot")
    assert inputs["image"].kind == COMPRESSED and inputs["camera_info"].topic == "/a/cam/camera_info"
    assert "depth" not in inputs and find_inputs({}.get, "/robot")["camera_info"].topic == "/robot/camera_info"
    for remaps, words in (({"image": "/cam/image/ffmpeg"}, "not read live"), (LIDAR | RGBD, "one sensor")):
        with pytest.raises(InputError, match=words):
            find_inputs(remaps.get)


@pytest.mark.parametrize(
    "settings", [{"cloud_voxel": 0.1}, {"camera": "left"}, {"max_wait": float("nan")}, {"job": "denoise", "size": SIZE}]
)
def test_a_setting_that_could_do_nothing_is_refused(settings):
    with pytest.raises(InputError, match=list(settings)[-1]):
        Settings(**settings).check()


def test_the_warm_up_finds_what_would_fail_on_every_frame():
    settings = Settings(model="dcga-nano", cloud=True)
    warm_up(settings, SIZE, takes_scans=True)
    warm_up(replace(settings, job="upsample", model=None), SIZE, takes_scans=False)
    with pytest.raises(InputError, match="precision"):
        warm_up(replace(settings, precision="int4"), SIZE, takes_scans=True)


@pytest.mark.parametrize(
    ("depth", "settings", "words"), [(2000, {}, "unit to mm"), (2, {"drop_hidden": True}, "scans")]
)
def test_a_depth_image_that_does_not_suit_the_settings_is_reported(depth, settings, words):
    robot = Robot(RGBD, **settings)
    robot.info()
    robot.send(np.full(SIZE, depth, np.float32), frame="optical")
    robot.says(WARN, words)
