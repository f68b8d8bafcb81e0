"""The calibrate command, as a user runs it."""

import re
import shlex
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from yards import RIG, SIZE, changed, depth_map, error, picture, scan

from depthloom import read_calibration
from depthloom.cli import main
from depthloom.geometry.calibration import Calibration
from depthloom.io.calibration import encode_rig

COMMAND = "calibrate scans --image images --calib rig.yaml"
ONE_FRAME = "calibrate scans/0.bin --image images/0.png --calib rig.yaml"


def save_frame(name, sweep, image):
    np.column_stack([sweep.points, sweep.intensity]).astype(np.float32).tofile(f"scans/{name}.bin")
    Image.fromarray(image).save(f"images/{name}.png", compress_level=0)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in ("scans", "images"):
        Path(folder).mkdir()
    for seed in range(2):
        save_frame(seed, scan(seed), picture(seed))
    Path("rig.yaml").write_bytes(encode_rig(changed(RIG, (1, -1, 0.5))))


def status(command):
    with pytest.raises(SystemExit) as stop:
        main(shlex.split(command))
    return stop.value.code


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def test_a_run_warns_until_the_rig_is_refined(capsys):
    said, project = [], "project scans --image images --calib"
    for command in (f"{project} rig.yaml -o before", f"{COMMAND} -o refined.yaml", f"{project} refined.yaml -o after"):
        assert status(command) == 0
        said.append(capsys.readouterr())
    before, calibrating, after = said
    assert "scan and picture disagree" in before.err and "warning" not in after.err
    assert float(re.search(r"turned by ([\d.]+)°", calibrating.out)[1]) == pytest.approx(1.5, abs=0.1)
    assert error(read_calibration("refined.yaml"))[0] < 0.1
    with Image.open("refined-overlay.png") as overlay:
        assert overlay.height > 2 * SIZE[0]


def test_its_own_files_are_replaced_until_they_are_edited(capsys):
    assert status(f"{ONE_FRAME} -o new.yaml") == 0
    assert status(f"{ONE_FRAME} -o new.yaml") == 0
    with Path("new.yaml").open("a") as stream:
        stream.write("# the roof rack\n")
    before = contents()
    assert status(f"{ONE_FRAME} -o new.yaml") == 2
    assert "--overwrite" in capsys.readouterr().err and contents() == before
    assert status(f"{ONE_FRAME} -o new.yaml --overwrite") == 0
    assert "roof rack" not in Path("new.yaml").read_text("utf-8")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("-o rig.yaml --overwrite", "is also an input"),
        ("-o link.yaml --overwrite", "is also an input"),
        ("-o new.yaml --preview images/1.png --overwrite", "is also an input"),
        ("-o new.yaml --preview images/new.png", "is also an input"),
        ("-o mine.yaml", "mine-overlay.png exists"),
        ("-o folder.yaml", "must be a file"),
        ("-o new.json", "ends in .yaml"),
        ("-o new.yaml --preview new.jpg", "ends in .png"),
        ("-o new.yaml --image images", "one camera"),
    ],
)
def test_a_bad_destination_loses_nothing(capsys, options, cause):
    Path("link.yaml").symlink_to("rig.yaml")
    Path("folder.yaml").mkdir()
    Image.new("L", (4, 4)).save("mine-overlay.png")
    before = contents()
    assert status(f"{COMMAND} {options}") == 2
    assert cause in capsys.readouterr().err and contents() == before


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        ("scans/0.bin --image images/1.png --calib rig.yaml", "No rig is written"),
        ("scans/0.bin --calib rig.yaml", "give --image"),
        ("depth.npy --image images/0.png --calib rig.yaml", "lies on its picture already"),
    ],
)
def test_what_cannot_be_refined_writes_nothing(capsys, inputs, cause):
    np.save("depth.npy", depth_map(0, RIG, (0, 0, 0)))
    before = contents()
    assert status(f"calibrate {inputs} -o new.yaml") == 2
    assert cause in capsys.readouterr().err and contents() == before


def test_a_damaged_frame_is_left_out(capsys):
    Path("images/1.png").write_bytes(b"not a picture")
    assert status(f"{COMMAND} -o new.yaml") == 0
    said = capsys.readouterr()
    assert "frame 1 is left out" in said.err and "on 1 frame" in said.out


def test_a_depth_camera_is_refined():
    sensor, place = Calibration.from_fov(66, (120, 320)), (0.05, 0, 0)
    true = changed(replace(RIG, camera_from_lidar=np.eye(4), depth_camera=sensor), metres=place)
    Path("depth").mkdir()
    for seed in range(2):
        np.save(f"depth/{seed}.npy", depth_map(seed, sensor, place))
    Path("rig.yaml").write_bytes(encode_rig(changed(true, (1, 1, -1))))
    assert status("calibrate depth --image images --calib rig.yaml -o new.yaml") == 0
    found = read_calibration("new.yaml")
    assert error(found, true)[0] < 0.15 and found.depth_camera.size == sensor.size


def test_a_time_offset_is_written_with_the_sign_that_mends_it(capsys):
    for path in (*Path("scans").iterdir(), *Path("images").iterdir()):
        path.unlink()
    poses, late = [], 0.04
    for seed, speed in enumerate([0, 12, 1, 10]):
        stamp = 1_700_000_000 + 10 * seed
        save_frame(f"{stamp}.000000", scan(seed), picture(seed, (0, 0, speed * late)))
        poses += [f"{stamp + time:.6f} 0 0 {speed * time} 0 0 0 1" for time in np.arange(-3, 4) / 10]
    Path("poses.txt").write_text("\n".join(poses))
    assert status(f"{COMMAND} --poses poses.txt -o new.yaml") == 0
    assert read_calibration("new.yaml").time_offset == pytest.approx(late, abs=0.004)
    capsys.readouterr()
    assert status("calibrate scans --image images --calib new.yaml --poses poses.txt -o again.yaml") == 0
    assert "time offset: kept" in capsys.readouterr().out
