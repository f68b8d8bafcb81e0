import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from depthloom import InputError, open_capture
from depthloom.io.depth import write_depth
from depthloom.io.poses import read_poses
from depthloom.io.table import parse_stamp

TURNS = Rotation.from_rotvec(np.random.default_rng(0).normal(size=(4, 3)))
POSES = np.tile(np.eye(4), (4, 1, 1))
POSES[:, :3] = np.dstack([TURNS.as_matrix(), np.random.default_rng(1).normal(size=(4, 3))])
STAMPS = [1403636579763555584 + 50_000_001 * index for index in range(4)]
TUM = "{s} {t} {q}"


def written(template, header="", delimiter=" "):
    lines = []
    for index, (pose, quaternion, stamp) in enumerate(zip(POSES, TURNS.as_quat(), STAMPS, strict=True)):
        parts = {"t": pose[:3, 3], "mm": pose[:3, 3] * 1000, "q": quaternion, "wq": np.roll(quaternion, 1)}
        parts |= {"m12": pose[:3], "m16": pose, "r": pose[:3, :3], "turned": pose.T, "doubled": 2 * pose[:3]}
        parts |= {"mirrored": -pose[:3], **dict(zip("abcd", pose, strict=True))}
        texts = {name: " ".join(f"{value:.8f}" for value in part.ravel()) for name, part in parts.items()}
        seconds, rest = divmod(stamp, 10**9)
        lines.append(template.format(**texts, i=index, s=f"{seconds}.{rest}", ns=stamp, split=f"{seconds} {rest}"))
    return header + "\n".join(lines).replace(" ", delimiter) + "\n"


def read(tmp_path, text):
    (tmp_path / "poses.txt").write_bytes(text.encode())
    return read_poses(tmp_path / "poses.txt")


STAMPED = {
    "tum": written(TUM, "# ground truth trajectory\n# timestamp tx ty tz qx qy qz qw\n"),
    "title": written(TUM, "Run 3 of 5 2024\n# recorded at hh:mm:ss\n"),
    "windows": "\ufeff" + written(TUM + "\n").replace("\n", "\r\n"),
    "decimal commas": written(TUM, delimiter=";").replace(".", ","),
    "prose": written(TUM, "# each line holds timestamp tx ty tz qx qy qz qw\n"),
    "labelled comment": written("{s} {wq} {t}", "# columns: t, qw, qx, qy, qz, x, y, z\n"),
    "euroc": written(
        "{ns} {t} {wq} 1 2 3",
        "#timestamp, p_RS_R_x [m], p_RS_R_y [m], p_RS_R_z [m], q_RS_w [], q_RS_x [], q_RS_y [], q_RS_z [], "
        "v_RS_R_x [m s^-1], v_RS_R_y [m s^-1], v_RS_R_z [m s^-1]\n",
        ",",
    ),
    "stray": written("{s} {i} {t} {q} 9  ", "timestamp, frame, x, y, z, qx, qy, qz, qw, fx, centre_x, k\n", ", "),
    "split time": written("{split} {mm} {q}", "#sec,nsec,x [mm],y [mm],z [mm],qx,qy,qz,qw\n", ","),
    "rostopic": written(
        "7 {ns} map {t} {q}",
        "%time,field.header.stamp,field.header.frame_id,"
        + ",".join([*(f"field.pose.position.{a}" for a in "xyz"), *(f"field.pose.orientation.{a}" for a in "xyzw")])
        + "\n",
        ",",
    ),
    "pandas": written("{i} {s} {t} {q}", ",0,1,2,3,4,5,6,7\n", ","),
    "12": written("{s} {m12}"),
    "16": written("{ns} {m16}"),
}
UNSTAMPED = {
    "kitti": written("{m12}"),
    "16": written("{m16}", delimiter=","),
    "pandas": written("{m12}", ",".join(map(str, range(12))) + "\n", ","),
    "named entries": written("{r} {t}", "r11 r12 r13 r21 r22 r23 r31 r32 r33 tx ty tz\n"),
    "4×4": written("{a} \n{b} \n{c} \n{d} ", delimiter="\t"),
    "3×4": written("{a}\n{b}\n{c}\n"),
    "log": written("{i}\t{i}\t4\n{a}\n{b}\n{c}\n{d}"),
}


@pytest.mark.parametrize("form", STAMPED)
def test_stamped_forms(tmp_path, form):
    poses, stamps, _ = read(tmp_path, STAMPED[form])
    np.testing.assert_allclose(poses, POSES, atol=1e-7)
    assert stamps.tolist() == STAMPS


@pytest.mark.parametrize("form", UNSTAMPED)
def test_unstamped_forms(tmp_path, form):
    poses, stamps, _ = read(tmp_path, UNSTAMPED[form])
    np.testing.assert_allclose(poses, POSES, atol=1e-7)
    assert stamps is None


@pytest.mark.parametrize("mark", ["-inf", "nan", "-1.#INF", "-nan(ind)"])
def test_a_lost_pose_keeps_its_place(tmp_path, mark):
    block = f"{mark} {mark} {mark} {mark}\n" * 4
    assert np.isnan(read(tmp_path, block).world_from_camera).sum(axis=(1, 2)).tolist() == [16]
    for text in (block + UNSTAMPED["4×4"], "1" + f" {mark}" * 7 + "\n" + written(TUM)):
        poses = read(tmp_path, text).world_from_camera
        assert np.isnan(poses[0]).all()
        np.testing.assert_allclose(poses[1:], POSES, atol=1e-7)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (written("{turned}", "# poses\n"), "line 2.*transposed"),
        ("1 0 0 0\n0 1 0 0\n0 0 1 0\n4 5 6 1\n", "line 1.*transposed"),
        (written("{doubled}"), "line 1.*not rigid"),
        (written("{mirrored}"), "line 1.*not rigid"),
        (written("{r} {t}"), "line 1.*not rigid"),
        (written(TUM) + "9 0 0 0 0 0 0 0\n", "line 5.*quaternion"),
        (written(TUM) + "9 0 0 0\n", "line 5"),
        ("9 0 oops 0 0 0 1\n" + written(TUM), "line 1"),
        (written("{t} {q}"), "7 values.*header"),
        (written(TUM, "# t x y z q0 q1 q2 q3\n"), "Name the columns"),
        (written(TUM, "# x y z qw qx qy qz\n"), "names 7 columns"),
        (written("{i} {wq} {t} 1 a.jpg", "# IMAGE_ID, QW, QX, QY, QZ, TX, TY, TZ, CAMERA_ID, NAME\n"), "COLMAP"),
        (UNSTAMPED["4×4"] + "1 0 0 0\n", "line 17.*not whole"),
        ("500 0 320\n0 500 240\n0 0 1\n", "line 2"),
        ("9 0 0 −1 0 0 (0) 1\n", "line 1.*plain numbers"),
        ("# nothing\n", "no pose"),
    ],
    ids=lambda value: value[:20],
)
def test_doubtful_poses_name_their_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, text)


def test_stamps_are_exact_in_every_unit():
    for text in ("1305031102.175", "1305031102175", "1305031102175000", "1305031102175000000.0", "1.305031102175e9"):
        assert parse_stamp(text) == 1305031102_175_000_000
    assert [parse_stamp(text) for text in ("000012", "-0.5", "1e-9")] == [12 * 10**9, -5 * 10**8, 1]
    assert parse_stamp("250", "us") == 250_000
    for text in ("frame", "", "nan", "1e999", "123456789012", "20240131120000"):
        with pytest.raises(InputError, match="seconds"):
            parse_stamp(text)


def test_real_specimens(real_data):
    for path in (real_data / "hololens/poses.txt", *real_data.glob("seven_scenes/*.pose.txt")):
        np.testing.assert_array_equal(read_poses(path).world_from_camera, np.loadtxt(path).reshape(-1, 4, 4))


def numbered(header, start=5, template="{n} {t} {q}"):
    rows = written(template.replace("{n}", "N"), delimiter=",").splitlines()
    return "\n".join([header, *(row.replace("N", str(number)) for number, row in enumerate(rows, start))])


@pytest.mark.parametrize("name", ["frame", "Frame_ID", "image", "index", "id", ""])
def test_a_tables_own_index_is_kept(tmp_path, name):
    assert read(tmp_path, numbered(f"{name},x,y,z,qx,qy,qz,qw")).frames.tolist() == [5, 6, 7, 8]


def test_an_index_that_only_counts_the_rows_is_no_frame_number(tmp_path):
    assert read(tmp_path, numbered(",x,y,z,qx,qy,qz,qw", 0)).frames is None
    assert read(tmp_path, numbered("frame,x,y,z,qx,qy,qz,qw", 0)).frames.tolist() == [0, 1, 2, 3]
    assert read(tmp_path, UNSTAMPED["log"]).frames is None
    assert read(tmp_path, written("1{i} 0 4\n{a}\n{b}\n{c}\n{d}")).frames.tolist() == [10, 11, 12, 13]


@pytest.mark.parametrize(("name", "nanoseconds"), [("GPSTime", 10**9), ("utime", 10**3), ("time_ms", 10**6)])
def test_a_time_is_read_under_other_names(tmp_path, name, nanoseconds):
    stamps = read(tmp_path, numbered(f"{name},x,y,z,qx,qy,qz,qw")).stamps
    assert stamps.tolist() == [number * nanoseconds for number in (5, 6, 7, 8)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (numbered("zeit,x,y,z,qx,qy,qz,qw"), "'zeit'"),
        (numbered("image,x,y,z,qx,qy,qz,qw", template="a{n}.png {t} {q}"), "'image'"),
        (numbered("frame,x,y,z,qx,qy,qz,qw", template="7 {t} {q}"), "'frame'"),
        (numbered("t,gt.x,gt.y,gt.z,x,y,z,qx,qy,qz,qw,q.x,q.y,q.z,q.w", template="{n} {t} {t} {q} {q}"), "line 1"),
        (written("{s} {t} {wq}", "# quaternions are wxyz\n"), "'wxyz'"),
        (written("{s} {t} {wq}", "# order: (w, x, y, z)\n"), "w, x, y, z"),
        (written("{s} {t} {wq}", "# scalar-first quaternions\n"), "scalar-first"),
        (written("{s} {mm} {q}", "# positions in mm\n"), "'in mm'"),
        (written(TUM, "# units: feet\n"), "'units: feet'"),
        (written("{m12}", "# world-to-camera\n"), "world-to-camera"),
    ],
    ids=lambda value: value[:20],
)
def test_a_column_or_a_note_that_is_not_used_is_named(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, text)


def test_frames_get_the_poses_of_their_own_numbers(tmp_path):
    for number in range(9):
        write_depth(tmp_path / f"depth/{number}.npy", np.ones((6, 8), np.float32))
    (tmp_path / "track.csv").write_text(numbered("frame,x,y,z,qx,qy,qz,qw"))
    poses = [frame.world_from_camera for frame in open_capture(tmp_path / "depth", poses=tmp_path / "track.csv")]
    assert all(pose is None for pose in poses[:5])
    np.testing.assert_allclose(poses[5:], POSES, atol=1e-7)


def test_nanoseconds_are_not_added_to_a_time_that_has_them_already(tmp_path):
    text = written("{s} {split} {t} {q}", "timestamp,sec,nanosec,x,y,z,qx,qy,qz,qw\n", ",")
    assert read(tmp_path, text).stamps.tolist() == STAMPS


@pytest.mark.parametrize("note", ["QuatWXYZ", "w comes first", "rw rx ry rz", "world -> camera", "T_cam_world"])
def test_a_note_on_another_convention_is_refused_in_other_words(tmp_path, note):
    with pytest.raises(InputError, match="line 1: it says"):
        read(tmp_path, written(TUM, f"# {note}\n"))
