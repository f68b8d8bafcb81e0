import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from recorder import MS, START, TO_OPTICAL, K, lidar_rig, played
from rosbags.highlevel import AnyReader

from depthloom import InputError, open_capture
from depthloom.captures.capture import Capture
from depthloom.captures.frame import Frame
from depthloom.captures.inputs import Query
from depthloom.geometry import Calibration
from depthloom.pipeline.bag_output import open_bag
from depthloom.ros import messages
from depthloom.ros.messages import to_links


@pytest.mark.parametrize(("name", "output"), [("in.bag", "out.mcap"), ("mcap", "out.db3"), ("sqlite", "out.bag")])
def test_scans_pair_by_stamp_and_leave_as_rep_118_depth(process, name, output):
    process(source=lidar_rig(name).save(), output=output, unmasked=True)
    assert [frame.image[0, 0, 0] for frame in process.frames] == [10, 110, 190]
    assert process.frames[0].depth[3, 6] == 5
    assert {path.name for path in Path().iterdir()} == {name, output}
    topics = played(Path(output))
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


def test_priors_pair_with_a_bag_by_stamp(process):
    bag = lidar_rig("in.bag").save()
    Path("maps").mkdir()
    for ms in (0, 100, 200):
        np.save(f"maps/{START + ms * MS}.npy", np.full((6, 8), ms))
    process(source=bag, prior="maps", output="out")
    assert [frame.prior[0, 0] for frame in process.frames] == [0, 100, 200]
    with pytest.raises(InputError, match="the input has 3"):
        process(source=bag, prior=f"maps/{START}.npy", output="out")


def test_each_camera_has_its_own_folder_and_topics(process):
    bag = lidar_rig("in.bag")
    bag.image("/rear-2/image_raw", "rear", 100, np.zeros((6, 8), np.uint8), "mono8")
    bag.info("/rear-2/camera_info", "rear")
    bag.link("base", "rear", (-1, 0, 0), TO_OPTICAL)
    settings = {"source": bag.save(), "image_topic": ["/cam/image_raw", "/rear-2/image_raw"]}
    with pytest.warns(UserWarning, match="2 of 3 frames have no image on /rear-2"):
        process(output="out", **settings)
        process(output="out.mcap", unmasked=True, **settings)
    assert len(list(Path("out/cam").iterdir())) == 3
    assert np.load(f"out/rear_2/{START + 100 * MS}.npy").max() == 7
    topics = played(Path("out.mcap"))
    assert [image.data.view("<f4")[0] for image in topics["/depthloom/cam/depth/image"]] == [5, 6, 7]
    assert [info.header.frame_id for info in topics["/depthloom/rear_2/depth/camera_info"]] == ["rear"]


@pytest.mark.parametrize(("frame", "kept"), [("optical", -5), ("right", 0)])
def test_a_written_bag_keeps_the_baseline_or_names_the_cameras_own_frame(process, frame, kept):
    bag = lidar_rig("in.bag")
    bag.image("/right/image_rect", frame, 0, np.zeros((6, 8), np.uint8), "mono8")
    bag.info("/right/camera_info", frame, p=np.column_stack([K, (-5, 0, 0)]))
    bag.link("optical", "right", (0.5, 0, 0))
    process(source=bag.save(), image_topic="/right/image_rect", tolerance=1.0, output="out.bag")
    assert process.frames[0].depth[3, 5] == 5
    info = played(Path("out.bag"))["/depthloom/depth/camera_info"][0]
    assert (info.header.frame_id, info.P[3]) == (frame, pytest.approx(kept))


@pytest.mark.parametrize(("name", "output"), [("in.bag", "out.mcap"), ("mcap", "out.db3"), ("sqlite", "out.bag")])
def test_a_bag_has_the_uncertainty_and_the_inputs_tf_and_reads_back(process, name, output):
    bag = lidar_rig(name)
    for ms in (0, 100, 200):
        bag.link("odom", "base", (ms / 100, 0, 0), ms=ms)
    process(source=bag.save(), output=output, unmasked=True)
    topics = played(Path(output))
    errors = topics["/depthloom/depth/uncertainty"]
    assert [each.header for each in errors] == [each.header for each in topics["/depthloom/depth/image"]]
    assert messages.to_depth(errors[0]).values[3, 5:7].tolist() == pytest.approx([2.5, 0.01])
    assert [[link.child for link in to_links(each)] for each in topics["/tf_static"]] == [["lidar", "optical"]]
    assert [to_links(each)[0][1:3] for each in topics["/tf"]] == [("odom", "base")] * 3
    with AnyReader([Path(output)]) as reader:
        (static,) = (each.ext for each in reader.connections if each.topic == "/tf_static")
    assert (
        static.latching if output == "out.bag" else static.offered_qos_profiles[0].durability.name == "TRANSIENT_LOCAL"
    )
    for read, made in zip(open_capture(output), process.frames, strict=True):
        assert (read.depth == made.depth.max()).all()
        np.testing.assert_allclose(read.world_from_camera, made.world_from_camera, atol=1e-9)


@pytest.mark.parametrize(("top", "world"), [("base", "world"), ("world", "depthloom_world")])
def test_poses_from_elsewhere_go_on_top_of_the_tree(process, top, world):
    bag = lidar_rig("in.bag")
    if top != "base":
        bag.link(top, "base", (0, 0, 3))
    Path("poses.txt").write_text("".join(f"0 -1 0 {x} 1 0 0 0 0 0 1 0\n" for x in range(3)))
    process(source=bag.save(), poses="poses.txt", output="out.mcap")
    assert {to_links(each)[0][1:3] for each in played(Path("out.mcap"))["/tf"]} == {(world, top)}
    for read, made in zip(open_capture("out.mcap"), process.frames, strict=True):
        np.testing.assert_allclose(read.world_from_camera, made.world_from_camera, atol=1e-9)


def test_the_cloud_goes_in_the_bag_in_the_frame_that_its_header_names(process):
    bag = lidar_rig("in.bag")
    bag.image("/right/image_rect", "optical", 0, np.tile(np.uint8([10, 20, 30]), (6, 8, 1)), "rgb8")
    bag.info("/right/camera_info", "optical", p=np.column_stack([K, (-5, 0, 0)]))
    bag.link("optical", "right", (0.5, 0, 0))
    settings = {"source": bag.save(), "image_topic": "/right/image_rect", "tolerance": 1.0}
    process(output="out.mcap", cloud="out.mcap", **settings)
    cloud = played(Path("out.mcap"))["/depthloom/depth/points"][0]
    assert cloud.header.frame_id == "optical" and cloud.data[12:15].tolist() == [30, 20, 10]
    np.testing.assert_allclose(messages.to_scan(cloud).points, [[1, 0, 5]], atol=1e-6)
    with pytest.raises(InputError, match="the bag that -o names"):
        process(output="again.mcap", cloud="other.mcap", **settings)


def write(path, depth, uncertainty=None):
    """A bag of one frame."""
    frame = Frame(calibration=Calibration.from_fov(60, depth.shape))
    with open_bag(path, Capture("", [], query=Query(Path("frames")))) as bag:
        bag.write(frame, depth, uncertainty, None, False)


def test_a_db3_knows_its_own_name(tmp_path):
    write(tmp_path / "dense.db3", np.ones((2, 2)))
    with closing(sqlite3.connect(tmp_path / "dense.db3")) as database:
        ((metadata,),) = database.execute("SELECT metadata FROM metadata")
    assert [word for word in metadata.split() if "db3" in word] == ["dense.db3"] * 2


def test_a_bag_holds_only_valid_depth(process):
    process(source=lidar_rig("in.bag").save(), output="out.mcap", cloud="out.mcap", cloud_trust=True)
    topics = played(Path("out.mcap"))
    pixels, cloud = topics["/depthloom/depth/image"][0].data.view("<f4"), topics["/depthloom/depth/points"][0]
    np.testing.assert_array_equal(pixels, np.where(process.frames[0].depth > 0, 5, np.nan).ravel())
    assert [field.name for field in cloud.fields][4:] == ["measured", "uncertainty"]
    assert cloud.data.view("<f4")[5] == pytest.approx(0.01)
    with pytest.raises(InputError, match="--unmasked is for bags"):
        process(source="in.bag", output="folder", unmasked=True)


def test_both_maps_are_infinite_in_the_sky_and_nan_where_blank(tmp_path):
    write(tmp_path / "sky.mcap", np.float32([[np.inf, 0, 2, 0]]), np.ones((1, 4), np.float32))
    topics = played(tmp_path / "sky.mcap")
    for name, value in (("image", 2), ("uncertainty", 1)):
        pixels = topics[f"/depthloom/depth/{name}"][0].data.view("<f4")
        np.testing.assert_array_equal(pixels, [np.inf, np.nan, value, np.nan])


@pytest.mark.parametrize("name", ["flat.mcap", "flat.bag"])
def test_bags_are_compressed(tmp_path, name):
    write(tmp_path / name, np.ones((480, 640)))
    assert (tmp_path / name).stat().st_size < 480 * 640 * 4 / 20
    assert (next(iter(open_capture(tmp_path / name))).depth == 1).all()


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
def test_a_short_write_names_the_bag_and_leaves_nothing(tmp_path):
    script = """
import resource, pathlib, numpy as np
from depthloom.captures.capture import Capture
from depthloom.captures.frame import Frame
from depthloom.captures.inputs import Query
from depthloom.geometry import Calibration
from depthloom.pipeline.bag_output import open_bag
camera, capture = Calibration.from_fov(60, (240, 320)), Capture("", [], query=Query(pathlib.Path("frames")))
resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
for name in ("a.db3", "a.mcap", "a.bag"):
    for frames in (1, 12):  # the first fails on closing
        try:
            with open_bag(pathlib.Path(name), capture) as bag:
                for stamp in range(frames):
                    depth = np.random.rand(240, 320)
                    bag.write(Frame(calibration=camera, nanoseconds=stamp), depth, None, None, False)
        except OSError as error:
            print(name in str(error))
"""
    done = subprocess.run([sys.executable, "-Bc", script], cwd=tmp_path, capture_output=True, text=True)
    assert (done.stdout.split(), done.stderr) == (["True"] * 6, "")
    assert not list(tmp_path.iterdir())
