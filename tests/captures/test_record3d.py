import json
import multiprocessing
import struct
import zipfile
from io import BytesIO

import lzfse
import numpy as np
import pytest
from PIL import Image

from depthloom import InputError
from depthloom.captures.opening import open_capture
from depthloom.io.depth import write_depth
from depthloom.io.record3d import decompress_lzfse

COUNT = 11


def depth_of(number, size=(8, 6)):
    depth = np.arange(size[0] * size[1], dtype=np.float32).reshape(size) / 64 + number + 1
    depth[0, 1] = np.nan
    return depth


def members(size=(32, 24), depth_size=(8, 6), confident=True, **changes):
    (height, width), (x, y) = size, (size[1] / 2, size[0] / 2)
    fields = {
        "w": width,
        "h": height,
        "dw": depth_size[1],
        "dh": depth_size[0],
        "fps": 60,
        "K": [30, 0, 0, 0, 31, 0, x, y, 1],
        "perFrameIntrinsicCoeffs": [[40 + number, 41, x, y] for number in range(COUNT)],
        "poses": [[0, 0.6, 0, 0.8, number, 2, 3] for number in range(COUNT)],
        "frameTimestamps": [number / 4 for number in range(COUNT)],
    } | changes
    files = {"metadata": json.dumps({key: value for key, value in fields.items() if value is not None}).encode()}
    for number in range(COUNT):
        Image.new("L", (width, height), 20 * number).save(picture := BytesIO(), "JPEG")
        files[f"rgbd/{number}.jpg"] = picture.getvalue()
        files[f"rgbd/{number}.depth"] = lzfse.compress(depth_of(number, depth_size).tobytes())
        if confident:
            files[f"rgbd/{number}.conf"] = lzfse.compress((1 - np.eye(*depth_size, -1, np.uint8)).tobytes())
    return files


def packed(folder, files, name="scan.R3D", prefix=""):
    with zipfile.ZipFile(folder / name, "w", zipfile.ZIP_DEFLATED) as archive:
        for member in sorted(files):
            archive.writestr(prefix + member, files[member])
    return folder / name


def repacked(folder, files):
    return packed(folder, files, "scan.zip", "scan/")


def unpacked(folder, files):
    (folder / "rgbd").mkdir()
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return folder


def sequence(folder, files):
    (folder / "EXR_RGBD/rgb").mkdir(parents=True)
    (folder / "EXR_RGBD/metadata.json").write_bytes(files["metadata"])
    for number in range(COUNT):
        (folder / f"EXR_RGBD/rgb/{number}.jpg").write_bytes(files[f"rgbd/{number}.jpg"])
        write_depth(folder / f"EXR_RGBD/depth/{number}.exr", depth_of(number) * (1 - np.eye(8, 6, -1, np.float32)))
    return folder


def renamed_sequence(folder, files):
    return (sequence(folder, files) / "EXR_RGBD").rename(folder / "kitchen")


@pytest.mark.parametrize("export", [packed, repacked, unpacked, sequence, renamed_sequence])
def test_every_export_gives_the_same_frames(tmp_path, export):
    capture = open_capture(export(tmp_path, members()))
    frames = list(capture)
    assert (capture.layout, capture.unit, len(frames)) == ("Record3D", "m", COUNT)
    for number, frame in enumerate(frames):
        assert (frame.name, frame.stamp, round(frame.image.mean() / 20)) == (str(number), number / 4, number)
        np.testing.assert_array_equal(frame.depth, np.nan_to_num(depth_of(number)) * (1 - np.eye(8, 6, -1)))
        np.testing.assert_array_equal(frame.calibration.intrinsics, [[40 + number, 0, 12], [0, 41, 16], [0, 0, 1]])
        pose = [[0.28, 0, -0.96, number], [0, -1, 0, 2], [-0.96, 0, -0.28, 3], [0, 0, 0, 1]]
        np.testing.assert_allclose(frame.world_from_camera, pose, atol=1e-12)
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert all({path, path.parent} & {*capture.paths} for path in files)


@pytest.mark.parametrize(
    ("size", "depth_size"), [((96, 72), (32, 24)), ((72, 96), (24, 32)), ((64, 48), (64, 48)), ((128, 72), (64, 36))]
)
def test_old_metadata_and_the_front_camera(tmp_path, size, depth_size):
    absent = dict.fromkeys(["dw", "dh", "perFrameIntrinsicCoeffs", "frameTimestamps"])
    files = members(size, depth_size, confident=False, poses=[[0, 0, 0, 1, 0, 0, 0]] * COUNT, **absent)
    frame = open_capture(packed(tmp_path, files)).entries[2].load()
    np.testing.assert_array_equal(frame.depth, np.nan_to_num(depth_of(2, depth_size)))
    np.testing.assert_array_equal(frame.calibration.intrinsics[:2], [[30, 0, size[1] / 2], [0, 31, size[0] / 2]])
    assert (frame.world_from_camera, frame.stamp) == (None, None)


def test_frames_that_were_removed_leave_the_others_their_own_metadata(tmp_path):
    files = {name: content for name, content in members().items() if "/1." not in name}
    frame = open_capture(packed(tmp_path, files), min_confidence=0, fov=90).entries[1].load()
    assert (frame.name, frame.world_from_camera[0, 3], np.count_nonzero(frame.depth)) == ("2", 2, 47)
    assert frame.calibration.intrinsics[0, 0] == pytest.approx(12)


def test_a_short_list_is_reported(tmp_path):
    with pytest.warns(UserWarning, match="stamps for only 2 of 11 frames"):
        capture = open_capture(packed(tmp_path, members(frameTimestamps=[0, 1])))
    assert [frame.stamp for frame in capture][:3] == [0, 1, None]


def test_another_data_set_with_a_metadata_file_is_left_to_its_layout(tmp_path):
    folder = renamed_sequence(tmp_path, members() | {"metadata": b'{"scene": "kitchen"}'})
    assert open_capture(folder).layout != "Record3D"


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_a_forked_child_reads_beside_its_parent(tmp_path):
    sources, context = open_capture(packed(tmp_path, members())).entries, multiprocessing.get_context("fork")

    def corners():
        return [source.load().depth[0, 0] for source in [*sources] * 5]

    expected, results = corners(), context.Queue()
    context.Process(target=lambda: results.put(corners()), daemon=True).start()
    assert corners() == results.get(timeout=60) == expected


@pytest.mark.parametrize(
    ("changes", "replaced", "cause"),
    [
        ({"K": None}, {}, "lacks K, w or h"),
        ({"dw": 7}, {}, "48 values do not fill 7×8"),
        ({"dw": 5}, {}, "more than the 160 bytes"),
        ({"w": 10**9}, {}, "over the limit"),
        ({"w": 32, "h": 24, "dw": 8, "dh": 6}, {}, "principal point"),
        ({"w": 32, "h": 24, "perFrameIntrinsicCoeffs": [[9, 9, 16, 12]] * COUNT}, {}, "the shape that w and h give"),
        ({"poses": [[1, 2, 3, 0, 0, 0, 1]]}, {}, "quaternion of length 1"),
        ({"poses": [[0] * 16]}, {}, "7 numbers for each frame"),
        ({}, {"metadata": None}, "the file named metadata"),
        ({}, {"rgbd/3.jpg": None}, "lacks rgbd/3.jpg"),
        ({}, {"rgbd/3.depth": b"bvx2"}, "not a whole LZFSE stream"),
        ({}, {"copy/rgbd/3.depth": b"bvx$"}, "one capture at a time"),
    ],
)
def test_damage_is_named(tmp_path, changes, replaced, cause):
    files = {name: content for name, content in (members(**changes) | replaced).items() if content}
    with pytest.raises(InputError, match=cause):
        list(open_capture(packed(tmp_path, files)))


@pytest.mark.parametrize("name", ["scan.mp4", "scan.usdz", "clouds.zip"])
def test_other_exports_name_the_one_to_use(tmp_path, name):
    with pytest.raises(InputError, match=r'export "\.r3d" or "EXR'):
        open_capture(packed(tmp_path, {"0.ply": b"ply"}, name))


@pytest.mark.parametrize("size", [4, 400, 1_200_000])
def test_lzfse_gives_what_was_packed_and_no_more(size):
    content = np.resize(np.random.default_rng(0).integers(0, 16, 200_000, np.uint8), size).tobytes()
    assert decompress_lzfse(lzfse.compress(content), size) == content
    with pytest.raises(ValueError, match="more than"):
        decompress_lzfse(lzfse.compress(content), size - 1)


def test_lzfse_stops_at_a_block_that_understates_its_size():
    stream = lzfse.compress(bytes(10**6))
    with pytest.raises(ValueError, match="stated size"):
        decompress_lzfse(stream[:4] + struct.pack("<I", 100) + stream[8:], 1000)


def test_nan_intrinsics_leave_the_depth_without_a_camera(tmp_path):
    path = packed(tmp_path, members(perFrameIntrinsicCoeffs=[[40, 41, 12, 16], *[[np.nan] * 4] * (COUNT - 1)]))
    with pytest.warns(UserWarning, match="calibration is not used"):
        first, second, *_ = open_capture(path)
    assert (first.calibration.intrinsics[0, 0], second.calibration, second.depth[0, 0]) == (40, None, 2)
