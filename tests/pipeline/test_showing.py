"""--view and --rrd, with a stand-in model. Recordings are read back with Rerun's own reader."""

import os
import sys
from collections import defaultdict
from importlib.util import find_spec
from pathlib import Path

import cv2
import numpy as np
import pytest
from recorder import START, lidar_rig
from walk import write_walk

from depthloom import InputError, Result
from depthloom.captures.capture import Entry
from depthloom.captures.frame import Frame
from depthloom.captures.inputs import Inputs
from depthloom.cli import main
from depthloom.pipeline.run import run
from depthloom.pipeline.settings import Outputs, UncertaintyLimit

if not find_spec("rerun"):
    pytest.skip("needs rerun", allow_module_level=True)

from depthloom.view import entities, recording, runtime
from depthloom.view.layout import Timeline
from depthloom.view.runtime import chunk, rr, without_statistics

RRD = Path("seen.rrd")


@pytest.fixture(autouse=True)
def poses(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # Rerun's statistics are off whether or not the code under test sees to it.
    monkeypatch.setenv("CI", "these tests")
    monkeypatch.delenv("FORCE_RERUN_ANALYTICS", raising=False)
    return write_walk("walk", 4, share=0.9)


def fill(frame):
    depth = np.where(frame.depth > 0, frame.depth, np.median(frame.depth))
    return Result(depth, depth * np.where(frame.depth > 0, 0.002, 0.5).astype(np.float32))


def show(output=None, predict=fill, unit=0.001, **outputs):
    return run("complete", Inputs(Path("walk"), unit=unit), Outputs(output, **outputs), lambda: predict)


def read(path=RRD):
    """Each entity's rows, by step."""
    rows = defaultdict(dict)
    for part in chunk.RrdReader(path).stream():
        for row in part.to_record_batch().to_pylist() if "frame" in part.timeline_names else ():
            values = {key.rpartition(":")[2]: value for key, value in row.items() if value is not None}
            rows[part.entity_path].setdefault(row["frame"], {}).update(values)
    return rows


def here():
    return sorted(path.name for path in Path().iterdir())


def metres(row):
    return cv2.imdecode(np.array(row["blob"][0], np.uint8), cv2.IMREAD_UNCHANGED) / row["meter"][0]


def test_a_recording_reads_back_with_every_frame(poses):
    report = show(Path("dense"), rrd=RRD, format="npy", uncertainty=Path("doubt"))
    rows = read()
    assert report.written == report.shown == 4
    for part in ("picture", "input", "depth", "uncertainty", "cloud", "pose", "name"):
        assert sorted(rows[f"/camera/{part}"]) == [0, 1, 2, 3]
    for step, pose in enumerate(poses):
        measured = cv2.imread(f"walk/depth/{step:04d}.png", cv2.IMREAD_UNCHANGED) / 1000
        np.testing.assert_allclose(metres(rows["/camera/input"][step]), measured, atol=1e-3)
        np.testing.assert_allclose(metres(rows["/camera/depth"][step]), np.load(f"dense/{step:04d}.npy"), atol=1e-3)
        doubt = np.load(f"doubt/{step:04d}.npy")
        np.testing.assert_allclose(metres(rows["/camera/uncertainty"][step]), doubt, atol=1e-3)
        np.testing.assert_allclose(rows["/camera/pose"][step]["translation"][0], pose[:3, 3], atol=1e-6)
        # The wall is at z = 4 in the world, and the floor at y = 1.
        points = np.array(rows["/camera/cloud"][step]["positions"])
        assert len(points) > 400 and np.abs(np.maximum(points[:, 2] / 4, points[:, 1]) - 1).max() < 0.05
    path = [rows["/camera/path"][step]["strips"][0] for step in (1, 2, 3)]
    np.testing.assert_allclose(path, np.stack((poses[:-1, :3, 3], poses[1:, :3, 3]), axis=1), atol=1e-6)
    assert len(chunk.RrdReader(RRD).blueprints()) == 1


def test_a_bag_is_recorded_with_its_stamps_and_no_other_output(capsys):
    with pytest.raises(SystemExit) as stop:
        main(["project", lidar_rig("drive.bag").save(), "--rrd", "seen.rrd"])
    assert stop.value.code == 0 and "3 recorded in seen.rrd" in capsys.readouterr().out
    stamps = {step: np.datetime64(row["time"], "ns").astype(int) for step, row in read()["/camera/overlay"].items()}
    assert stamps == {step: START + step * 10**8 for step in range(3)}
    assert here() == ["drive.bag", "seen.rrd", "walk"]


def test_a_resumed_run_records_the_finished_frames_and_leaves_their_files():
    show(Path("dense"))
    Path("dense/0002.png").unlink()
    before = Path("dense/0001.png").stat().st_mtime_ns
    report = show(Path("dense"), rrd=RRD)
    assert (report.written, report.skipped, len(read()["/camera/depth"])) == (1, 3, 4)
    assert Path("dense/0001.png").stat().st_mtime_ns == before


def test_bad_frames_are_left_out_and_the_limit_blanks_what_is_shown():
    cv2.imwrite("walk/depth/0001.png", np.zeros((24, 32), np.uint16))
    report = show(rrd=RRD, max_uncertainty=UncertaintyLimit(0.1, is_relative=True))
    rows = read()
    assert report.failed == ["0001"] and sorted(rows["/camera/depth"]) == [0, 2, 3]
    np.testing.assert_array_equal(metres(rows["/camera/depth"][2]) > 0, metres(rows["/camera/input"][2]) > 0)


def test_the_depth_panel_leaves_out_the_sky_and_its_rim(monkeypatch):
    monkeypatch.setattr(entities, "_png", lambda values, *_: values)
    depth, sky = np.ones((2, 3), np.float32), np.float32([[0.9, 0.5, 0.4]] * 2)
    panels = entities.CameraMaps().of(Frame(depth=depth), Result(depth, sky=sky))
    assert panels["depth"].tolist() == [[0, 0, 1]] * 2


def test_poses_are_not_mixed_with_depth_of_an_unknown_unit():
    with pytest.warns(UserWarning, match="give --unit"):
        show(rrd=RRD, unit=None)
    assert "/camera/path" not in read() and len(read()["/camera/cloud"]) == 4


def test_poses_on_a_map_grid_keep_their_precision(poses):
    poses[:, :3, 3] += (5e5, 5e6, 0)
    np.savetxt("walk/poses.txt", poses.reshape(-1, 16))
    show(rrd=RRD)
    np.testing.assert_allclose(read()["/camera/pose"][3]["translation"][0], (0.09, 0, 0), atol=1e-6)


def test_cameras_share_a_step_and_drives_do_not():
    stamps = {"a/0": 0, "b/0": 1, "a/1": 100, "b/1": 101, "b/2": 201, "later/0": 9000}
    timeline = Timeline([Entry(name, nanoseconds=ms * 10**6) for name, ms in stamps.items()])
    assert list(timeline.steps.values()) == [0, 0, 1, 1, 2, 3]


@pytest.mark.filterwarnings("ignore:RRD file has no footer")
def test_an_interrupted_run_leaves_the_earlier_recording():
    def interrupted(frame):
        if frame.name == "0002":
            raise KeyboardInterrupt
        return fill(frame)

    show(rrd=RRD)
    before = RRD.read_bytes()
    with pytest.raises(KeyboardInterrupt):
        show(rrd=RRD, predict=interrupted)
    assert RRD.read_bytes() == before and here() == ["seen.rrd", "walk"]
    with pytest.raises(OSError, match="cut short"), recording.whole_file(RRD) as partial:
        partial.write_bytes(before[: len(before) // 2])
    assert RRD.read_bytes() == before


@pytest.mark.parametrize("is_recording", [False, True])
def test_a_file_that_is_not_ours_stays_until_overwrite(is_recording):
    RRD.write_text("a round-robin database")
    if is_recording:
        stream = rr.RecordingStream("another_program")
        stream.save(RRD)
        stream.log("note", rr.TextDocument("mine"))
        stream.disconnect()
    before = RRD.read_bytes()
    with pytest.raises(InputError, match="did not write it"):
        show(rrd=RRD)
    assert RRD.read_bytes() == before
    show(rrd=RRD, overwrite=True)
    assert len(read()["/camera/depth"]) == 4


@pytest.mark.parametrize(
    ("outputs", "variables", "words"),
    [
        ({}, {}, "nowhere to put"),
        ({"rrd": Path("seen.png")}, {}, "ends in .rrd"),
        ({"rrd": RRD, "output": RRD / "dense"}, {}, "both write"),
        ({"rrd": RRD, "cloud": Path("clouds")}, {}, "--cloud goes with"),
        ({"rrd": RRD, "out_unit": 0.001}, {}, "--out-unit goes with"),
        ({"view": True, "overwrite": True}, {}, "writes none"),
        ({"rrd": RRD}, {"WORLD_SIZE": "2"}, "several ranks"),
        pytest.param(
            {"view": True},
            dict.fromkeys(("DISPLAY", "WAYLAND_DISPLAY", "WAYLAND_SOCKET"), ""),
            "needs a screen",
            marks=pytest.mark.skipif(sys.platform != "linux", reason="there is always a screen"),
        ),
    ],
)
def test_what_does_not_apply_is_refused(outputs, variables, words, monkeypatch):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(InputError, match=words):
        show(**outputs)
    assert here() == ["walk"]


def test_statistics_are_off_while_rerun_runs_and_the_environment_comes_back(monkeypatch):
    seen, create = [], rr.RecordingStream
    monkeypatch.setattr(rr, "RecordingStream", lambda *a, **k: seen.append(os.environ["CI"]) or create(*a, **k))
    show(rrd=RRD)
    assert seen == ["1"] and os.environ["CI"] == "these tests"
    monkeypatch.setattr(os, "environ", {"FORCE_RERUN_ANALYTICS": "1"})  # a copy, which Rerun does not see
    with without_statistics():
        assert "FORCE_RERUN_ANALYTICS" not in os.environ and "CI" in os.environ
    assert os.environ == {"FORCE_RERUN_ANALYTICS": "1"}


@pytest.fixture
def viewer(tmp_path, monkeypatch):
    """Put a shell script in the viewer's place."""
    if sys.platform == "win32":
        pytest.skip("needs a shell")

    def install(script):
        Path("viewer").write_text(f"#!/bin/sh\ncd '{tmp_path}'\n{script}\n")
        Path("viewer").chmod(0o755)
        monkeypatch.setenv("RERUN_CLI_PATH", str(tmp_path / "viewer"))
        monkeypatch.setenv("DISPLAY", "unused")

    return install


def test_a_viewer_that_cannot_start_says_why_before_anything_is_written(viewer):
    viewer('echo "$CI $*" > started; echo no graphics driver; exit 1')
    with pytest.raises(InputError, match=r"did not start \(no graphics driver\)"):
        show(Path("dense"), view=True)
    assert Path("started").read_text().startswith("1 --bind 127.0.0.1 ") and not Path("dense").exists()


@pytest.mark.parametrize("output", [None, Path("dense")])
def test_closing_the_viewer_ends_only_a_run_that_has_no_files(output, viewer, monkeypatch):
    viewer("while [ ! -e close ]; do sleep 0.02; done")
    started, start = [], runtime.subprocess.Popen
    monkeypatch.setattr(runtime.subprocess, "Popen", lambda *a, **k: started.append(start(*a, **k)) or started[-1])
    monkeypatch.setattr(runtime, "_answers", lambda url: True)
    monkeypatch.setattr(rr, "GrpcSink", lambda url: rr.FileSink("sent.rrd"))

    def closing(frame):
        if frame.name == "0002":
            Path("close").touch()
            started[-1].wait()
        return fill(frame)

    try:
        report = show(output, closing, view=True)
    finally:
        Path("close").touch()
    assert (report.shown, report.written) == (2, 4 if output else 0)
    assert sorted(read("sent.rrd")["/camera/depth"]) == [0, 1]
