"""A resumed run never mixes frames from before and after a change in anything that shapes them."""

import json
import os
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from trees import save

from depthloom import InputError
from depthloom.cli import main
from depthloom.models import weights_path
from depthloom.pipeline import record, run

pytestmark = [pytest.mark.usefixtures("process"), pytest.mark.filterwarnings("ignore:frames from before a change")]

CAMERA, AXES = "10 0 3 0 0 10 2 0 0 0 1 0", "0 -1 0 0 0 -1 1 0 0"
DRIVE = "day/day_drive_0001_sync"


def write(path, content):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(content if isinstance(content, bytes) else content.encode())


def scans(folder):
    """Of a wall 10 m ahead."""
    for n in range(3):
        write(f"{folder}/{n:010d}.bin", np.float32([[10, 0, 0, 0.5]]).tobytes())


def maps(size=(6, 8)):
    for n in range(3):
        save(Path(f"in/{n}.npy"), np.full(size, 2, np.float32))


def walls():
    return [np.load(path).max() for path in sorted(Path("out").glob("*.npy"))]


def status(command):
    with pytest.raises(SystemExit) as stop:
        main(command.split())
    return stop.value.code


def test_a_drives_mended_lidar_calibration_is_refused(process):
    scans(f"{DRIVE}/velodyne_points/data")
    write("day/calib_cam_to_cam.txt", f"R_rect_00: 1 0 0 0 1 0 0 0 1\nS_rect_02: 8 6\nP_rect_02: {CAMERA}\n")
    write("day/calib_velo_to_cam.txt", f"R: {AXES}\nT: 0 0 2\n")
    process("project", source=DRIVE, output="out")
    Path("out/0000000002.npy").unlink()
    write("day/calib_velo_to_cam.txt", f"R: {AXES}\nT: 0 0 0\n")
    with pytest.raises(InputError, match=r"calib_velo_to_cam\.txt was"):
        process("project", source=DRIVE, output="out")
    assert walls() == [12, 12]


def test_the_lidar_calibration_beside_a_renamed_camera_file_counts_too(process):
    scans("in")
    write("day/mine.txt", f"R_rect_00: 1 0 0 0 1 0 0 0 1\nS_rect_02: 8 6\nP_rect_02: {CAMERA}\n")
    write("day/calib_velo_to_cam.txt", f"R: {AXES}\nT: 0 0 2\n")
    process("project", source="in", output="out", calib="day/mine.txt")
    write("day/calib_velo_to_cam.txt", f"R: {AXES}\nT: 0 0 0\n")
    with pytest.raises(InputError, match="--overwrite"):
        process("project", source="in", output="out", calib="day/mine.txt")
    assert walls() == [12, 12, 12]


def test_only_the_frame_whose_calibration_was_mended_is_made_again(process):
    def calibrate(n, ahead):
        lidar = f"0 -1 0 0 0 0 -1 0 1 0 0 {ahead}"
        write(f"in/calib/{n:010d}.txt", f"P2: {CAMERA}\nR0_rect: 1 0 0 0 1 0 0 0 1\nTr_velo_to_cam: {lidar}")
        os.utime(f"in/calib/{n:010d}.txt", (1, 1))

    scans("in/velodyne")
    for n in range(3):
        calibrate(n, 2)
    process("project", source="in", output="out", size=(6, 8))
    calibrate(1, 0)
    assert [process("project", source="in", output="out", size=(6, 8)).written for _ in range(2)] == [1, 0]
    assert walls() == [12, 10, 12]


def test_a_mended_pose_moves_its_cloud(process):
    maps()
    options = {"source": "in", "output": "out", "cloud": "clouds", "cloud_format": "bin", "cloud_frame": "world"}
    for ahead in ([0, 0, 0], [0, 0, 1]):
        for n in range(3):
            write(f"poses/{n}.txt", f"1 0 0 0\n0 1 0 0\n0 0 1 {ahead[n]}\n0 0 0 1")
        process(**options, poses="poses", fov=60)
    assert [np.fromfile(f"clouds/{n}.bin", "<f4")[2] for n in range(3)] == [2, 2, 3]


def test_a_large_frame_counts_by_its_size_and_time_and_a_stale_one_stays_stale_until_it_is_made(process):
    maps((80, 80))
    process(source="in", output="out")
    save(Path("in/0.npy"), np.full((80, 80), 3, np.float32))
    save(Path("in/1.npy"), np.zeros((80, 80), np.float32))
    reports = [process(source="in", output="out") for _ in range(2)]
    assert [(each.written, each.failed) for each in reports] == [(1, ["1"]), (0, ["1"])]
    assert walls() == [3, 2, 2]


def test_a_shared_file_too_large_to_read_counts_by_its_time(process, monkeypatch):
    monkeypatch.setattr(record, "_LARGEST_SHARED", 10)
    monkeypatch.setattr(record, "_LARGEST_OWN", 10)
    maps()
    write("K.txt", "10 0 3.5\n0 10 2.5\n0 0 1")
    process(source="in", output="out", calib="K.txt")
    os.utime("K.txt", (1, 1))
    assert process(source="in", output="out", calib="K.txt").written == 3


def test_with_history_a_changed_frame_outdates_the_later_ones(capsys):
    maps((16, 16))
    assert status("complete in -o out --history") == 0
    save(Path("in/1.npy"), np.full((16, 16), 2.01, np.float32))
    assert status("complete in -o out --history") == 0
    assert "2 written to out; 1 skipped" in capsys.readouterr().out


def test_another_version_other_weights_or_another_precision_is_refused(monkeypatch, capsys):
    maps((16, 16))
    command = "denoise in -o out --precision float32"
    assert status(command) == status(command) == 0
    stored = Path("out/.depthloom.json").read_text()
    for key in ("depthloom's version", "atgv-lite-denoise.safetensors", "dcga-nano.safetensors", "the precision"):
        content = json.loads(stored)
        content["claims"][0]["settings"][key] = "older"
        write("out/.depthloom.json", json.dumps(content))
        assert status(command) == 2
        assert f"{key} was older, and is now" in (error := capsys.readouterr().err) and "not given" not in error


@pytest.mark.filterwarnings("ignore:.*earlier depthloom")
def test_a_frame_of_format_1_is_made_again_if_its_input_is_newer(process):
    maps()
    shutil.copytree("in", "out")
    claim = {"output": "--output", "source": ["/moved/in", "../in"], "settings": {"command": "complete"}, "since": 0}
    write("out/.depthloom.json", json.dumps({"format": 1, "claims": [claim | {"files": ["0.npy", "1.npy", "2.npy"]}]}))
    save(Path("in/1.npy"), np.full((6, 8), 3, np.float32))
    os.utime("out/1.npy", (1, 1))
    assert [process(source="in", output="out").written for _ in range(2)] == [1, 0]
    assert walls() == [2, 3, 2]


@pytest.mark.parametrize("overwrite", ["", "--overwrite"])
@pytest.mark.parametrize("link", [Path.symlink_to, Path.hardlink_to], ids=["symbolic", "hard"])
def test_frames_that_a_folder_of_links_points_to_are_never_replaced(link, overwrite, capsys):
    maps()
    Path("links").mkdir()
    for n in range(3):
        link(Path(f"links/{n}.npy"), Path(f"in/{n}.npy").resolve())
    assert status(f"complete links -o in {overwrite}") == 2
    error = capsys.readouterr().err
    assert "in/0.npy is also an input (links/0.npy)" in error and "--overwrite" not in error


def test_weights_are_an_input(capsys):
    maps()
    shutil.copy(weights_path("dcga-nano"), "w.npy")
    assert status("complete in/0.npy --model w.npy -o w.npy --overwrite") == 2
    assert "also an input" in capsys.readouterr().err


def test_frames_that_the_capture_lost_end_every_run_with_1(monkeypatch, capsys):
    scans("in")
    write("rig.txt", f"P2: {CAMERA}\nR0_rect: 1 0 0 0 1 0 0 0 1\nTr_velo_to_cam: 0 -1 0 0 0 0 -1 0 1 0 0 0")
    opened = run.open_inputs
    monkeypatch.setattr(run, "open_inputs", lambda *given: replace(opened(*given), losses=["9 frames are lost."]))
    for _ in range(2):
        assert status("project in --calib rig.txt --size 8x6 -o out") == 1
        assert "error: 9 frames are lost." in capsys.readouterr().err
    assert walls() == [10, 10, 10]


@pytest.mark.parametrize("target", ["unmounted", "out"])
@pytest.mark.parametrize("outputs", ["in -o out", "in/0.npy -o out/0.npy"])
def test_a_folder_that_is_a_link_to_nothing_or_to_itself_is_refused(outputs, target, capsys):
    maps()
    Path("out").symlink_to(target)
    assert status(f"complete {outputs}") == 2
    assert "out, which is a link to nothing" in capsys.readouterr().err
