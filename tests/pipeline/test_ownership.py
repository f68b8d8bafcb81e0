"""A run replaces nothing that it did not write, and takes nothing else for its own."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from trees import save

from depthloom import InputError, read_points
from depthloom.io.atomic import atomic_path
from depthloom.io.depth import read_depth

# As format 1 has it.
RECORD = {
    "format": 1,
    "claims": [
        {
            "output": "--output",
            "source": ["/moved/ds/depth", "../ds/depth"],
            "settings": {"command": "complete"},
            "files": ["0.png", "1.png"],
            "since": 0,
        }
    ],
}


@pytest.fixture(autouse=True)
def frames(process):
    for n in range(2):
        for folder in ("ds/depth", "ds/truth", "other"):
            save(Path(f"{folder}/{n}.png"), np.full((6, 8), 1000 + n, np.uint16))
        save(Path(f"ds/image/{n}.png"), np.full((6, 8, 3), (200, 90, n), np.uint8))
    Path("K.txt").write_text("10 0 3.5\n0 10 2.5\n0 0 1")


def snapshot():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def refused(process, cause, **settings):
    before = snapshot()
    with pytest.raises(InputError, match=cause):
        process(**{"source": "ds/depth"} | settings)
    assert snapshot() == before


@pytest.mark.parametrize(
    "settings",
    [
        {"output": "out", "preview": "ds/image"},
        {"output": "ds/image"},
        {"output": "out", "uncertainty": "ds/truth"},
        {"source": "ds/depth/0.png", "output": "o.png", "preview": "ds/image/1.png"},
        {"source": "ds/depth/0.png", "output": "ds/image/1.png"},
        {"source": "ds/depth/0.png", "output": "o.png", "cloud": "scan.ply", "unit": 0.001, "fov": 60},
    ],
    ids=str,
)
def test_a_users_files_are_replaced_only_with_overwrite(process, settings):
    Path("scan.ply").write_text("ply\nformat ascii 1.0\nelement vertex 0\nend_header\n")
    refused(process, "--overwrite", **settings)
    assert process(**{"source": "ds/depth"} | settings, overwrite=True).written


@pytest.mark.parametrize(("preview", "cloud"), [("p.png", "c.ply"), ("p.jpg", "c.pcd")])
def test_one_frames_outputs_are_written_again(process, preview, cloud):
    for unit in (0.001, 0.002):
        process(source="ds/depth/0.png", output="o.png", preview=preview, cloud=cloud, unit=unit, fov=60)
    assert read_points(cloud)[0, 2] == 2


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"job": "upsample"}, "command was complete, and is now upsample"),
        ({"out_unit": 1 / 256}, "--out-unit was not given"),
        ({"image": "ds/image"}, "--image was not given"),
        ({"size": (12, 16)}, "--size was not given, and is now 16x12"),
        ({"source": "other"}, "a run on .*depth"),
        ({"output": "new", "uncertainty": "out"}, "is the --output of a run"),
    ],
)
def test_other_settings_are_refused(process, settings, cause):
    process(source="ds/depth", output="out", unit=0.001)
    Path("out/1.png").unlink()
    refused(process, cause, **{"output": "out", "unit": 0.001} | settings)


def test_a_mended_calibration_is_another_setting_until_the_files_are_gone(process):
    process(source="ds/depth", output="out", calib="K.txt")
    Path("K.txt").write_text("11 0 3.5\n0 11 2.5\n0 0 1")
    refused(process, "--calib was", output="out", calib="K.txt")
    for path in Path("out").glob("*.png"):
        path.unlink()
    assert process(source="ds/depth", output="out", calib="K.txt").written == 2


def test_an_empty_file_is_unfinished_and_a_foreign_one_is_kept(process):
    process(source="ds/depth", output="out")
    Path("out/1.png").write_bytes(b"")
    assert process(source="ds/depth", output="out").written == 1
    for folder in ("ds/depth", "out"):
        shutil.copy("other/0.png", f"{folder}/2.png")
    refused(process, "2.png, which depthloom did not write", output="out")
    Path("out/2.png").unlink()
    assert [process(source="ds/depth", output="out").skipped for _ in range(2)] == [2, 3]


def test_inputs_with_other_names_share_a_folder_but_not_with_two_units(process):
    process(source="ds/depth", output="out", unit=0.001)
    for n in range(2):
        Path(f"other/{n}.png").rename(f"other/b{n}.png")
    refused(process, "--out-unit", source="other", output="out", unit=0.001, out_unit=0.01)
    assert process(source="other", output="out", unit=0.001, fov=50).written == 2
    assert process(source="ds/depth", output="out", unit=0.001).skipped == 2


def test_an_overwriting_run_that_stopped_does_not_keep_the_earlier_frames(process):
    process(source="ds/depth", output="out", unit=0.001)
    settings = {"source": "ds/depth", "output": "out", "unit": 0.001, "out_unit": 0.01}
    Path("ds/depth/1.png").write_bytes(b"damaged")
    assert process(**settings, overwrite=True).failed == ["1"]
    shutil.copy("other/1.png", "ds/depth")
    assert process(**settings).written == 1
    assert [read_depth(f"out/{n}.png").values.max() for n in range(2)] == [100, 100]


def test_a_folder_without_a_record_resumes_with_a_warning_and_loses_nothing(process):
    process(source="ds/depth", output="out", preview="pictures")
    for path in (*Path().glob("*/.depthloom.json"), Path("pictures/1.png")):
        path.unlink()
    save(Path("out/1.png"), np.full((6, 8), 7, np.uint16))
    with pytest.warns(UserWarning, match="no record"):
        report = process(source="ds/depth", output="out", preview="pictures")
    assert (report.skipped, report.written, read_depth("out/1.png").values.max()) == (1, 1, 7)
    assert Path("pictures/1.png").exists()
    with pytest.warns(UserWarning, match="no record"):
        assert process(source="ds/depth", output="out", uncertainty="errors").written == 2
    assert read_depth("out/1.png").values.max() == 7


def test_a_stored_record_still_holds_after_a_move(process):
    shutil.copytree("other", "out")
    Path("out/.depthloom.json").write_text(json.dumps(RECORD))
    assert process(source="ds/depth", output="out").skipped == 2
    Path("out/.depthloom.json").write_text("{")
    refused(process, "damaged", output="out")


def test_a_second_run_leaves_the_firsts_partial_files_and_clears_a_dead_ones(process):
    Path("out/.depthloom.partial-dead").mkdir(parents=True)
    with atomic_path("out/0.png") as partial:
        shutil.copy("other/1.png", partial)
        process(source="ds/depth", output="out")
    assert sorted(path.name for path in Path("out").iterdir()) == [".depthloom.json", "0.png", "1.png"]
    assert read_depth("out/0.png").values.max() == 1001


@pytest.mark.parametrize("name", ["x" * 250, os.fsdecode(b"caf\xe9")], ids=["long", "Latin-1"])
def test_any_name_that_the_system_takes(process, name):
    Path("ds/depth/0.png").rename(f"ds/depth/{name}.png")
    assert [process(source="ds/depth", output="out").written for _ in range(2)] == [2, 0]


def test_a_cloud_in_the_world_needs_poses(process):
    settings = {"source": "ds/depth/0.png", "output": "o.png", "cloud": "c.ply", "unit": 0.001, "calib": "K.txt"}
    refused(process, "give --poses", **settings, cloud_frame="world")
    Path("pose.txt").write_text("0 0 1 5\n0 1 0 0\n-1 0 0 0\n0 0 0 1")
    process(**settings, cloud_frame="world", poses="pose.txt")
    np.testing.assert_allclose(read_points("c.ply")[0], (6, -0.25, 0.35), atol=1e-6)
