"""--history: a frame's files depend on the capture alone, and not on ranks or interruptions."""

from pathlib import Path

import numpy as np
import pytest
from recorder import Recorder
from walk import write_walk

import depthloom
from depthloom.captures.capture import Capture, Entry
from depthloom.cli import main
from depthloom.io.depth import write_depth
from depthloom.pipeline import predict

COMPLETE = "complete walk --unit mm --model dcga-nano --format npy"


@pytest.fixture(autouse=True)
def short_stretches(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(predict, "STRETCH", 4)
    monkeypatch.setattr(predict, "LEAD_IN", 2)


def status(command):
    with pytest.raises(SystemExit) as stop:
        main(command.split())
    return stop.value.code


def files(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def streamed(frames, job="complete", model="dcga-nano", **options):
    stream = depthloom.Stream(frames[0].calibration, model)
    call = getattr(stream, job)
    return [call(f.depth, f.image, world_from_camera=f.world_from_camera, stamp=f.stamp, **options) for f in frames]


def test_each_stretch_is_a_stream_that_begins_a_little_earlier():
    write_walk("walk", 6)
    assert status(f"{COMPLETE} --history -o out") == 0
    frames = list(depthloom.open_capture("walk", unit="mm"))
    expected = streamed(frames[:4]) + streamed(frames[2:])[2:]
    for frame, result in zip(frames, expected, strict=True):
        np.testing.assert_array_equal(np.load(f"out/{frame.name}.npy"), result.depth)
    alone = depthloom.complete(frames[4].depth, frames[4].image, model="dcga-nano")
    assert not np.allclose(alone.depth, expected[4].depth)


@pytest.mark.parametrize(("job", "options"), [("denoise", {}), ("upsample", {"scale": 2})])
def test_the_other_commands_take_history(job, options):
    write_walk("walk", 2, share=1)
    flags = "".join(f" --{name} {value}" for name, value in options.items())
    assert status(f"{job} walk --unit mm --format npy --history -o out{flags}") == 0
    expected = streamed(list(depthloom.open_capture("walk", unit="mm")), job, None, **options)
    np.testing.assert_array_equal(np.load("out/0001.npy"), expected[1].depth)


def test_resumed_runs_and_ranks_give_the_files_of_an_unbroken_run(monkeypatch):
    write_walk("walk", 10)
    Path("walk/depth/0003.png").write_text("damaged")  # in one stretch, and in the next one's lead-in
    assert status(f"{COMPLETE} --history -o out") == 1
    unbroken = files("out")
    assert len(unbroken.keys() - {".depthloom.json"}) == 9

    for name in ("0001", "0006", "0008", "0009"):
        Path(f"out/{name}.npy").unlink()
    assert status(f"{COMPLETE} --history -o out") == 1
    assert files("out") == unbroken

    monkeypatch.setenv("WORLD_SIZE", "3")
    for rank, code, share in ((2, 0, [6, 7, 8, 9]), (1, 1, [4, 5]), (0, 0, [0, 1, 2])):
        monkeypatch.setenv("RANK", str(rank))
        before = set(Path().glob("shared/*.npy"))
        assert status(f"{COMPLETE} --history -o shared") == code
        assert sorted(int(path.stem) for path in set(Path().glob("shared/*.npy")) - before) == share
    assert files("shared") == unbroken


def test_a_bag_starts_afresh_after_a_gap(capsys):
    bag, random = Recorder("camera.bag"), np.random.default_rng(0)
    for ms in (0, 100, 5000):
        bag.image("/depth/image_raw", "optical", ms, random.normal(2000, 10, (24, 32)).astype(np.uint16), "16UC1")
    assert status(f"complete {bag.save()} --model dcga-nano --format npy --history -o out") == 0
    frames = list(depthloom.open_capture("camera.bag"))
    assert f"starts afresh at frame {frames[2].name}" in capsys.readouterr().err
    alone = [depthloom.complete(frame.depth, model="dcga-nano").depth for frame in frames]
    are_alone = [np.allclose(np.load(f"out/{f.name}.npy"), each) for f, each in zip(frames, alone, strict=True)]
    assert are_alone == [True, False, True]


def test_a_change_of_size_starts_afresh(capsys):
    Path("walk").mkdir()
    for index, size in enumerate([(24, 32), (16, 32), (16, 32)]):
        write_depth(f"walk/{index}.png", np.full(size, 2000, np.uint16))
    assert status(f"{COMPLETE} --history -o out") == 0
    assert "starts afresh at frame 1" in capsys.readouterr().err


@pytest.mark.parametrize(("name", "sequence"), [("camera_{0}/{1}", ""), ("drive_{1:010d}_image_0{0}", "drive_{0}")])
def test_each_camera_has_its_own_history(name, sequence):
    entries = [Entry(name.format(n, index), sequence=sequence.format(n)) for index in range(3) for n in (2, 3)]
    found = predict.sequences(Capture("plain", entries))
    assert found == [[name.format(camera, index) for index in range(3)] for camera in (2, 3)]


def test_unrelated_pictures_have_no_history():
    with pytest.raises(depthloom.InputError, match="consecutive frames"):
        predict.sequences(Capture("COLMAP", [Entry("a"), Entry("b")], is_sequence=False))


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("complete walk/depth/0000.png --history -o one.png", "needs earlier frames"),
        ("complete walk --model dcga-nano --history -o other", "--unit"),
        (f"{COMPLETE} --history -o out", "--history was not given"),
    ],
)
def test_what_history_cannot_do_is_refused(command, words, capsys):
    write_walk("walk", 2)
    assert status(f"{COMPLETE} -o out") == 0
    assert status(command) == 2 and words in capsys.readouterr().err
