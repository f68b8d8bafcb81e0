"""What CameraInfo means for the pictures beside it."""

import json
from pathlib import Path

import numpy as np
import pytest
from recorder import TO_OPTICAL, K, Recorder, lidar_rig
from scipy.spatial.transform import Rotation

from depthloom import InputError, open_capture

WIDE = np.array([[526.4, 0, 478.2], [0, 526.4, 270], [0, 0, 1]])
RIGHT = np.column_stack([WIDE, (-526.4 * 0.12, 0, 0)])
TURN = Rotation.from_euler("y", 0.02).as_matrix()


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def one_point(point, topic="/cam/image_raw", frame="optical", shape=(540, 960), **info):
    """The LiDAR stands in the frame "optical"."""
    bag = Recorder("in.bag")
    bag.cloud("/points", 0, point, "optical")
    bag.image(topic, frame, 0, np.zeros(shape, np.uint8), "mono8")
    bag.info("/cam/camera_info", frame, **{"k": WIDE, "size": (540, 960)} | info)
    return bag


def landing(path, **options):
    (frame,) = open_capture(path, **options)
    ((row, column),) = np.argwhere(frame.depth)
    return column, row


@pytest.mark.parametrize(
    ("name", "column"), [("image_unrectified", 725), ("direct", 725), ("image_rect_raw", 741), ("Rectified", 741)]
)
def test_only_a_whole_word_says_rectified(name, column):
    bag = one_point((1, 0, 2), f"/cam/{name}", d=(-0.25, 0, 0, 0, 0), model="rational_polynomial").save()
    assert landing(bag) == (column, 270)
    assert ("--rectified" if column == 725 else "--raw") in open_capture(bag).summary


def test_rectified_pictures_under_a_raw_name_with_tf_to_the_rectified_camera():
    raw = {"k": [[700, 0, 540], [0, 700, 330], [0, 0, 1]], "d": (-0.37, 0.2, 0, 0, 0), "r": TURN, "p": RIGHT}
    bag = one_point((1, 0, 2), frame="camera", **raw)
    bag.link("optical", "camera", (0.12, 0, 0))
    with pytest.warns(UserWarning, match="taken as rectified; --rectified or --raw"):
        assert landing(bag.save()) == (710, 270)
    assert landing("in.bag", rectified=True) == (710, 270)


@pytest.mark.parametrize("topic", ["/cam/image_rect", "/cam/image_raw"])
@pytest.mark.parametrize("frame", ["optical", "second"])
def test_a_baseline_counts_once(frame, topic):
    bag = one_point((0, 0, 2), topic, frame, p=RIGHT, d=(1e-3, 0, 0, 0, 0))
    bag.link("optical", "second", (0.12, 0, 0))
    assert landing(bag.save()) == (447, 270)


def test_a_shared_frame_is_turned_by_the_first_cameras_rectification():
    bag = one_point((0, 0, 2), "/cam/image_rect", p=RIGHT, r=TURN.T)
    bag.info("/left/camera_info", "optical", WIDE, (540, 960), r=TURN)
    assert landing(bag.save()) == (457, 270)


def test_a_baseline_that_nothing_places_is_added_with_a_warning():
    with pytest.warns(UserWarning, match="baseline of 0.12 m"):
        assert landing(one_point((0, 0, 2), p=RIGHT).save()) == (447, 270)


def test_a_stereo_cameras_file_still_takes_the_transform_from_tf():
    bag = Recorder("in.bag")
    bag.cloud("/points", 0, (2, 0, 0))
    bag.image("/cam/image", "right", 0, np.zeros((540, 960), np.uint8), "mono8")
    bag.link("lidar", "right", (0, -0.12, 0), TO_OPTICAL)
    rig = {"camera_matrix": WIDE.tolist(), "distortion": [0.1, 0, 0, 0, 0], "projection_matrix": RIGHT.tolist()}
    Path("right.json").write_text(json.dumps(rig))
    assert landing(bag.save(), calib="right.json", rectified=True) == (447, 270)


@pytest.mark.parametrize(
    ("shape", "window", "pixel"),
    [
        ((540, 480), {"binning": (2, 1)}, (370, 270)),
        ((540, 960), {"binning": (2, 1)}, (741, 270)),
        ((400, 400), {"binning": (2, 1), "roi": (100, 50, 400, 800)}, (320, 220)),
        ((540, 960), {"k": np.zeros((3, 3)), "p": np.pad(WIDE, ((0, 0), (0, 1))), "r": np.zeros(9)}, (741, 270)),
    ],
)
def test_binning_a_region_and_a_lone_p(shape, window, pixel):
    assert landing(one_point((1, 0, 2), shape=shape, **window).save()) == pixel


@pytest.mark.parametrize("rectified", [False, True])
def test_a_k_that_is_binned_already_is_not_binned_again(rectified):
    k = np.array([[100.0, 0, 120], [0, 100, 67], [0, 0, 1]])
    bag = one_point((1, 0.4, 2), shape=(135, 240), k=k, binning=(4, 4))
    assert landing(bag.save(), rectified=rectified) == (170, 87)


def test_a_baseline_in_millimetres_is_refused_by_its_field():
    with pytest.raises(InputError, match="/cam/camera_info: P's last column gives a baseline of 120 m"):
        open_capture(one_point((0, 0, 2), p=RIGHT * [1, 1, 1, 1000]).save())


@pytest.mark.parametrize("topic", ["/cam/rgb/image_raw", "/cam/rgb/image_rect_color"])
def test_an_astras_extrinsics_in_r_and_p_do_not_move_its_registered_depth(topic):
    bag = Recorder("in.bag")
    bag.image("/cam/depth/image_raw", "optical", 0, np.full((6, 8), 2000, np.uint16), "16UC1")
    bag.image(topic, "optical", 0, np.zeros((6, 8), np.uint8), "mono8")
    bag.info("/cam/depth/camera_info", "optical")
    bag.info("/cam/rgb/camera_info", "optical", r=TURN, p=np.column_stack([K, (-25.2, -0.11, 0.93)]))
    (frame,) = open_capture(bag.save())
    assert (frame.depth == 2).all() and (frame.camera_from_frame == np.eye(4)).all()


@pytest.mark.parametrize("sent", ["before each picture", "after each picture", "on change, unstamped"])
def test_each_frame_has_the_camera_info_of_its_time(sent):
    bag = Recorder("mcap")
    for ms, fx in ((0, 400), (100, 400), (200, 800), (300, 800)):
        bag.cloud("/points", ms, (3, 0, 10), "optical")
        bag.image("/cam/image_raw", "optical", ms, np.zeros((4, 640), np.uint8), "mono8")
        if "each" in sent or ms % 200 == 0:
            bag.info(
                "/cam/camera_info", "optical", [[fx, 0, 320], [0, fx, 2], [0, 0, 1]], (4, 640), ms=ms * ("each" in sent)
            )
            if "after" not in sent:
                bag.messages[-2:] = bag.messages[:-3:-1]
    assert [np.argwhere(frame.depth)[0, 1] for frame in open_capture(bag.save())] == [440, 440, 560, 560]


@pytest.mark.parametrize("shown_by", ["tf", "odometry", "optical child"])
def test_a_camera_frame_with_a_bodys_axes_looks_along_its_x(shown_by):
    bag = Recorder("in.bag")
    for ms in (0, 100):
        bag.image("/cam/depth", "camera_link", ms, np.full((6, 8), 2, np.float32), "32FC1")
        bag.pose("/odom", "odom", ms, (ms / 100, 0, 0), "camera_link" if shown_by == "odometry" else "base_link")
    bag.info("/cam/camera_info", "camera_link")
    if shown_by != "odometry":
        bag.link("base_link", "camera_link", (0, 0, 0), Rotation.from_euler("x", 2 * (shown_by != "tf")).as_quat())
    if shown_by == "optical child":
        bag.link("camera_link", "camera_optical", (0, 0, 0), TO_OPTICAL)
    with pytest.warns(UserWarning, match="'camera_link' has z up.* optical frame"):
        _, frame = open_capture(bag.save())
    assert frame.world_from_camera @ (0, 0, 2, 1) == pytest.approx([3, 0, 0, 1])


def test_a_camera_that_may_look_up_is_only_doubted():
    bag = Recorder("in.bag")
    bag.cloud("/points", 0, (0, 0, 2), "base_link")
    bag.image("/cam/image_raw", "ceiling", 0, np.zeros((6, 8), np.uint8), "mono8")
    bag.info("/cam/camera_info", "ceiling")
    bag.link("base_link", "ceiling", (0, 0, 1))
    with pytest.warns(UserWarning, match="Unless the camera looks up"):
        assert landing(bag.save()) == (4, 3)


def test_another_cameras_info_on_the_same_topic_is_not_a_change():
    bag = one_point((1, 0, 2))
    bag.info("/cam/camera_info", "other", WIDE * [[2], [1], [1]], (540, 960))
    bag.messages[1:] = [*bag.messages[2:], bag.messages[1]]
    assert landing(bag.save()) == (741, 270)


def test_a_damaged_camera_info_leaves_the_last_in_force():
    bag = one_point((1, 0, 2))
    bag.info("/cam/camera_info", "optical", WIDE * [[1], [0], [0]], (540, 960))
    bag.messages[1:] = [*bag.messages[2:], bag.messages[1]]
    with pytest.warns(UserWarning, match="1 of the 2 messages on /cam/camera_info are damaged"):
        assert landing(bag.save()) == (741, 270)


def test_an_unusable_camera_info_does_not_stop_a_depth_image():
    bag = Recorder("in.bag")
    bag.image("/cam/depth", "optical", 0, np.ones((6, 8), np.float32), "32FC1")
    bag.info("/cam/camera_info", "optical", K * np.nan)
    with pytest.warns(UserWarning, match="/cam/camera_info: the intrinsics"):
        (frame,) = open_capture(bag.save())
    assert frame.calibration is None and frame.depth.all()


def test_a_blank_camera_info_is_refused_only_where_it_is_needed():
    bag = one_point((0, 0, 2), k=np.zeros((3, 3)), r=np.zeros(9), size=(0, 0), d=(), model="")
    bag.image("/cam/depth", "optical", 0, np.ones((540, 960), np.float32), "32FC1")
    with pytest.raises(InputError, match="/cam/camera_info: it is all zeros"):
        open_capture(bag.save(), depth_topic="/points")
    (frame,) = open_capture("in.bag", depth_topic="/cam/depth")
    assert frame.calibration is None and frame.depth.all()


def depth_camera(depth, frame, k, colour_k=K, shape=(6, 8)):
    bag = Recorder("in.bag")
    bag.image("/cam/depth/image_rect_raw", frame, 0, depth.astype(np.uint16), "16UC1")
    bag.image("/cam/color/image_raw", "color", 0, np.zeros((*shape, 3), np.uint8), "rgb8")
    bag.image("/cam/infra1/image_rect_raw", frame, 0, np.zeros(shape, np.uint8), "mono8")
    bag.info("/cam/depth/camera_info", frame, k, depth.shape)
    bag.info("/cam/color/camera_info", "color", colour_k, shape)
    return bag


@pytest.mark.parametrize("options", [{}, {"fov": 43.6}])
def test_a_depth_camera_in_another_frame_is_registered(options):
    bag = depth_camera(np.full((6, 8), 1000), "depth", K - [[0, 0, 0.5 * len(options)]] * np.c_[[1, 1, 0]])
    bag.link("color", "depth", (0.2, 0, 0))
    assert next(iter(open_capture(bag.save(), **options))).depth[0].tolist() == [0, 0, 1, 1, 1, 1, 1, 1]


def test_a_lidars_transform_in_a_file_is_not_the_depth_cameras():
    bag = depth_camera(np.full((6, 8), 1000), "depth", K)
    bag.link("color", "depth", (0.2, 0, 0))
    Path("rig.json").write_text(json.dumps({"intrinsics": K.tolist(), "camera_from_lidar": np.eye(4).tolist()}))
    assert next(iter(open_capture(bag.save(), calib="rig.json"))).depth[0].tolist() == [0, 0, 1, 1, 1, 1, 1, 1]


def test_an_aligned_topic_beside_the_depth_cameras_own_info_is_left_as_it_is():
    bag = depth_camera(np.zeros((6, 8)), "depth", K * [[2], [2], [1]])
    bag.image("/cam/depth/image_registered", "color", 0, np.full((6, 8), 1000, np.uint16), "16UC1")
    (frame,) = open_capture(bag.save(), depth_topic="/cam/depth/image_registered")
    assert frame.depth.all() and frame.calibration.depth_camera is None


def test_equal_frame_ids_are_no_alignment_where_the_cameras_differ():
    depth = np.zeros((6, 8))
    depth[3, 5] = 1000
    with pytest.warns(UserWarning, match="differ, though they name one frame"):
        assert landing(depth_camera(depth, "color", [[5, 0, 4], [0, 5, 3], [0, 0, 1]]).save()) == (6, 3)


@pytest.mark.filterwarnings("ignore:.*one frame")
@pytest.mark.parametrize(("factor", "width", "shape"), [(3, 216, (480, 640)), (2, 320, (240, 320))])
def test_decimated_depth_is_moved_only_if_it_is_padded(factor, width, shape):
    k = np.array([[600.0, 0, 320], [0, 600, 240], [0, 0, 1]])
    depth = np.zeros((480 // factor, width))
    depth[:, : 640 // factor] = 1000 + 1000 * (np.arange(640 // factor) * factor >= 576)
    (frame,) = open_capture(depth_camera(depth, "color", k / [[factor], [factor], [1]], k, (480, 640)).save())
    assert frame.depth.shape == shape and np.argwhere(frame.depth == 2)[:, 1].min() * 640 / shape[1] == 576


def test_a_field_of_view_keeps_the_bags_transform():
    assert depths(open_capture(lidar_rig("in.bag").save(), fov=60)) == [5, 6, 7]


def depths(capture):
    return [frame.depth.max() for frame in capture]


def test_each_image_topic_takes_its_own_camera_of_a_file():
    bag = lidar_rig("in.bag")
    bag.image("/far/image_raw", "far", 100, np.zeros((6, 8), np.uint8), "mono8")
    bag.link("base", "far", (-1, 0, 0), TO_OPTICAL)
    Path("rig.json").write_text(json.dumps({name: {"intrinsics": K.tolist()} for name in "ab"}))
    options = {"image_topic": ["/cam/image_raw", "/far/image_raw"], "calib": "rig.json", "tolerance": 1}
    capture = open_capture(bag.save(), camera=["b", "a"], **options)
    assert [frame.name[:2] for frame in capture] == ["b/", "a/"] * 3 and depths(capture) == [5, 6, 6, 7, 7, 8]
    for cameras in (None, "a"):
        with pytest.raises(InputError, match="--camera for each --image-topic"):
            open_capture("in.bag", camera=cameras, **options)
