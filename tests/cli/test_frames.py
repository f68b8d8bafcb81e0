"""The complete, upsample and project commands, as a user runs them."""

import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import depthloom
from depthloom.cli import main
from depthloom.io.depth import read_depth, write_depth

RIG = """
width: 32
height: 24
intrinsics: {fx: 40, fy: 40, cx: 15.5, cy: 11.5}
camera_from_lidar: [[0, -1, 0, 0], [0, 0, -1, 0], [1, 0, 0, 0]]
"""


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(0)
    write_depth("d.png", ((2000 + 20 * np.arange(32)) * (random.random((24, 32)) < 0.3)).astype(np.uint16))
    Image.fromarray(random.integers(0, 256, (24, 32, 3), np.uint8)).save("i.png")
    np.save("scan.npy", random.uniform((5, -2, -1.5), (5.05, 2, 1.5), (300, 3)))
    Path("rig.yaml").write_text(RIG)


def status(command):
    with pytest.raises(SystemExit) as stop:
        main(command.split())
    return stop.value.code


def test_complete_keeps_measured_pixels_through_a_change_of_unit():
    assert status("complete d.png --image i.png --unit mm --keep-measured -o o.png --preview p.png") == 0
    sparse, dense = read_depth("d.png").values, read_depth("o.png").values
    np.testing.assert_array_equal(dense[sparse > 0], sparse[sparse > 0])
    assert dense.min() > 1500
    assert Image.open("p.png").mode == "RGB"


def test_a_scan_gives_what_the_library_gives():
    assert status("complete scan.npy --calib rig.yaml -o o.npy --uncertainty u.npy --cloud c.ply") == 0
    sparse = depthloom.project(depthloom.read_points("scan.npy"), depthloom.read_calibration("rig.yaml"))
    result = depthloom.complete(sparse)
    np.testing.assert_allclose(np.load("o.npy"), result.depth, rtol=1e-5)
    np.testing.assert_allclose(np.load("u.npy"), result.uncertainty, rtol=1e-3)
    np.testing.assert_allclose(np.median(depthloom.read_points("c.ply")[:, 2]), 5, rtol=0.05)


def test_denoise_gives_what_the_library_gives_and_shows_normals():
    depth = read_depth("d.png").values
    assert status("denoise d.png --image i.png --unit 1 -o o.npy --preview p.png --filler dcga-lite") == 0
    wanted = depthloom.denoise(depth, np.asarray(Image.open("i.png")), filler="dcga-lite").depth
    np.testing.assert_array_equal(np.load("o.npy"), wanted)
    assert status("complete d.png --image i.png -o o.png --preview without.png") == 0
    assert Image.open("p.png").height > 1.4 * Image.open("without.png").height


@pytest.mark.parametrize("options", ["--scale 4", "--size 32x24", "--image i.png"])
def test_upsample_keeps_eight_bits(options):
    write_depth("small.png", np.full((6, 8), 90, np.uint8))
    assert status(f"upsample small.png {options} -o o.png") == 0
    written = read_depth("o.png")
    assert (written.values.shape, written.encoding) == ((24, 32), np.uint8)
    np.testing.assert_allclose(written.values, 90, atol=2)


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("complete [red]x.png -o o.png", "[red]x.png does not exist"),
        ("complete i.png -o o.png", "--image"),
        ("complete empty.png -o o.png", "no valid point"),
        ("complete d.png --image large.png -o o.png", "50"),
        ("complete d.png -o o.png --unit feet", "'feet' is not a unit"),
        ("complete d.png -o o.png --size 12", "1920x1440"),
        ("complete d.png -o o.png --size 90000x90000", "megapixels"),
        ("complete d.png -o o.png --max-uncertainty low", "5%"),
        ("complete d.png -o o.png --model nothing", "nothing"),
        ("complete d.png -o o.png --device toaster", "toaster"),
        ("complete d.png -o i.png/o.png", "i.png"),
        ("complete d.png -o o.png --preview i.png/p.png", "i.png"),
        ("upsample scan.npy --calib rig.yaml -o o.png", "depthloom complete"),
        ("denoise scan.npy --calib rig.yaml -o o.png", "denoise takes a depth map"),
        ("denoise d.png -o o.png --model dcga-lite", "not denoise"),
        ("project scan.npy --calib rig.yaml -o o.png --unit kitti", "--out-unit"),
    ],
)
def test_a_mistake_exits_2_with_its_cause(command, words, capsys):
    write_depth("empty.png", np.zeros((4, 4), np.uint16))
    Image.new("RGB", (50, 24)).save("large.png")
    assert status(command) == 2
    assert words in capsys.readouterr().err
    assert not Path("o.png").exists()


def test_one_bad_frame_shows_in_the_exit_status(capsys):
    Path("in").mkdir()
    Path("in/a.bin").write_bytes(b"short")
    Path("scan.npy").rename("in/b.npy")
    assert status("project in --calib rig.yaml -o out") == 1
    assert "1 failed (a)" in capsys.readouterr().out
    assert [path.name for path in Path("out").glob("[!.]*")] == ["b.npy"]


@pytest.mark.parametrize(
    ("command", "unwanted"),
    [
        ("--help", {"torch", "numpy"}),
        ("project scan.npy --calib rig.yaml -o o.png --preview p.png", {"torch", "scipy"}),
    ],
)
def test_light_commands_import_nothing_heavy(command, unwanted):
    arguments = [sys.executable, "-X", "importtime", "-m", "depthloom", *command.split()]
    log = subprocess.run(arguments, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "typer" in imported
    assert not imported & unwanted


def test_triton_reports_no_leaks_at_exit():
    pytest.importorskip("triton")
    code = "import triton; from depthloom.cli import main; main(['--help'])"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stderr == ""


def test_a_killed_run_resumes_to_the_same_files():
    Path("in").mkdir()
    for index in range(500):
        np.save(f"in/{index:03d}.npy", np.load("scan.npy") + index / 500)
    command = "project in --calib rig.yaml --format png -o"
    with subprocess.Popen([sys.executable, "-m", "depthloom", *command.split(), "broken"]) as process:
        while process.poll() is None and not Path("broken/050.png").exists():
            time.sleep(0.002)
        process.kill()
    assert 0 < len(list(Path("broken").iterdir())) < 500
    assert status(f"{command} broken") == status(f"{command} whole") == 0
    broken, whole = ({path.name: path.read_bytes() for path in Path(name).iterdir()} for name in ("broken", "whole"))
    assert len(whole.keys() - {".depthloom.json"}) == 500
    assert broken == whole
