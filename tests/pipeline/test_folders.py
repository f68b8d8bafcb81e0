import weakref
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from depthloom import InputError, Result
from depthloom.captures.inputs import Inputs
from depthloom.io.depth import read_depth, write_depth
from depthloom.pipeline.run import run
from depthloom.pipeline.settings import Outputs


@pytest.fixture
def frames(process):
    Path("in/image").mkdir(parents=True)
    for index in range(8):
        write_depth(f"in/depth/{index:06d}.png", np.full((6, 8), 1000 + index, np.uint16))
        Image.new("RGB", (8, 6), (index, 0, 0)).save(f"in/image/rgb_{index}.PNG")


def written(folder="out"):
    return {path.stem: read_depth(path).values[-1, -1] for path in Path(folder).glob("*.png")}


def test_bad_frames_are_reported_and_a_rerun_does_only_them(process, frames, capsys):
    Path("in/depth/000002.png").write_bytes(b"not a picture")
    Path("in/image/rgb_5.PNG").unlink()
    Path("in/depth/timestamps.txt").write_text("1\n")
    assert process(source="in", output="out").failed == ["000002", "000005"]
    assert "frame 000005: no image" in capsys.readouterr().err
    assert [frame.image[0, 0, 0] for frame in process.frames] == [frame.depth[0, 0] - 1000 for frame in process.frames]
    assert written() == {f"{index:06d}": 1000 + index for index in (0, 1, 3, 4, 6, 7)}

    Image.new("RGB", (8, 6)).save("in/image/rgb_5.PNG")
    (abandoned := Path("out/.depthloom.partial-00c0ffee")).mkdir()
    (abandoned / "000005.png").write_bytes(b"half")
    report = process(source="in", output="out")
    assert (report.written, report.skipped, len(written()), abandoned.exists()) == (1, 6, 7, False)
    assert process(source="in", output="out", uncertainty="errors").written == 7
    assert process(source="in", output="out", overwrite=True).written == 7


def test_ranks_share_the_frames_whenever_they_start(process, frames, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "3")
    counts = []
    for rank in "201":
        monkeypatch.setenv("RANK", rank)
        counts.append(process(source="in", output="out").written)
    assert (counts, len(written())) == ([2, 3, 3], 8)


def test_only_a_few_frames_are_held_at_once(frames):
    seen, alive = [], []

    def predict(frame):
        seen.append(weakref.ref(frame))
        alive.append(sum(reference() is not None for reference in seen))
        return Result(frame.depth)

    run("complete", Inputs(Path("in")), Outputs(Path("out")), lambda: predict)
    assert len(alive) == 8
    assert max(alive) <= 3


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"output": "in/depth"}, "also an input"),
        ({"output": "out", "preview": "in/image"}, "also an input"),
        ({"output": "out", "preview": "out"}, "both write"),
        ({"output": "out.png"}, "must name a folder"),
        ({"output": "out", "format": "npy"}, "--unit"),
        ({"output": "out", "image": "."}, "nothing in .* pairs"),
    ],
)
def test_mistakes_that_concern_every_frame_stop_the_run(process, frames, settings, cause):
    with pytest.raises(InputError, match=cause):
        process(source="in", **settings)
    assert not process.frames


def test_a_format_that_contradicts_the_file_name_is_refused(process, frames):
    with pytest.raises(InputError, match="contradicts"):
        process(source="in/depth/000000.png", output="out.png", format="tiff")
    assert process(source="in/depth/000000.png", output="out.png", format="PNG").written == 1


@pytest.mark.parametrize(("camera", "index"), [(None, 2), ("3", 3)])
def test_a_kitti_folder_brings_the_chosen_cameras_images_and_calibration(process, camera, index):
    for name in ("velodyne", "calib", "image_2", "image_3"):
        Path("in", name).mkdir(parents=True)
    np.array([[5, 0, 0, 1]], np.float32).tofile("in/velodyne/0.bin")
    rows = [f"P{each}: 10 0 {each + 1} 0 0 10 3 0 0 0 1 0" for each in (2, 3)]
    rows += ["R0_rect: 1 0 0 0 1 0 0 0 1", "Tr_velo_to_cam: 0 -1 0 0 0 0 -1 0 1 0 0 0"]
    Path("in/calib/0.txt").write_text("\n".join(rows))
    for each in (2, 3):
        Image.new("RGB", (8, 6), (each, 0, 0)).save(f"in/image_{each}/0.png")
    process(source="in", output="out", camera=camera)
    assert (process.frames[0].image[0, 0, 0], process.frames[0].depth[3, index + 1]) == (index, 5)
