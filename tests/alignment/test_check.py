import warnings
from dataclasses import replace

import numpy as np
import pytest
from yards import RIG, changed, picture, scan

import depthloom
from depthloom.alignment import check
from depthloom.alignment.check import AlignmentCheck
from depthloom.captures.frame import Frame
from depthloom.geometry.scan import Scan

pytestmark = pytest.mark.filterwarnings("error")


def frame(seed=0, **changes):
    return replace(Frame(picture(seed), scan=scan(seed), calibration=RIG, name=str(seed)), **changes)


def complaints(frames):
    alignment = AlignmentCheck()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        returned = [*map(alignment.see, frames), alignment.finish()]
    messages = [str(each.message) for each in caught]
    assert " ".join(filter(None, returned)) == " ".join(messages)
    return messages


@pytest.fixture
def looks(monkeypatch):
    """The scans that were searched for edges."""
    seen, find = [], check.find_features
    monkeypatch.setattr(check, "find_features", lambda scan, *rest: seen.append(scan) or find(scan, *rest))
    return seen


def test_a_true_rig_passes_at_the_first_frame(looks):
    assert complaints([frame(seed) for seed in range(3)]) == []
    assert len(looks) == 1


@pytest.mark.parametrize("degrees", [(1, 0, 0), (0, -1, 0), (0, 0, 1)])
def test_one_degree_is_told_once(degrees):
    (message,) = complaints([frame(seed, calibration=changed(RIG, degrees)) for seed in range(2)])
    assert float(message.split("turned by about ")[1].split("°")[0]) == pytest.approx(1, abs=0.25)


def test_another_scene_is_told():
    (message,) = complaints([frame(image=picture(1))])
    assert "edges do not match" in message


def test_the_other_camera_of_a_stereo_pair_is_told():
    (message,) = complaints([frame(image=picture(0, (0.5, 0, 0)))])
    assert float(message.split("the camera about ")[1].split(" m ")[0]) == pytest.approx(0.5, abs=0.11)


def test_each_camera_is_judged_apart_and_a_long_run_is_not_read_through(looks):
    wrong = frame(name="left/0", calibration=changed(RIG, (0, 1.5, 0)))
    (message,) = complaints([wrong, frame(name="right/0")] * 20)
    assert "for left:" in message
    assert len(looks) == 6 + 1


def test_a_folder_for_each_frame_is_not_read_through(looks):
    complaints([frame(name=f"{folder}/0", scan=scan(0)[:10]) for folder in range(100)])
    assert len(looks) == 12


def _wall():
    across, up = np.meshgrid(np.linspace(-5, 5, 300), np.linspace(-2, 1, 40))
    return Scan(np.column_stack([np.full(across.size, 8), across.ravel(), up.ravel()]))


@pytest.mark.parametrize(
    "changes",
    [
        lambda: {"image": np.zeros_like(picture(0))},
        lambda: {"image": picture(0)[::100, ::100]},
        lambda: {"image": None},
        lambda: {"scan": _wall()},
        lambda: {"scan": scan(0)[:0]},
        lambda: {"scan": scan(0)[7200:7560]},
        lambda: {"scan": Scan(np.tile(np.float32([5, 0, 0]), (500, 1)), np.ones(500, np.float32))},
        lambda: {"scan": replace(scan(0), intensity=np.full(len(scan(0)), np.nan, np.float32))},
        lambda: {"scan": replace(scan(0), intensity=np.where(np.arange(len(scan(0))) % 9, scan(0).intensity, np.inf))},
        lambda: {"image": picture(1), "scale": "the model's own units"},
    ],
    ids=["dark", "tiny", "blind", "wall", "empty", "one line", "one point", "NaN", "infinity", "reconstruction"],
)
def test_what_shows_no_disagreement_is_passed_in_silence(changes):
    assert complaints([frame(**changes())]) == []


def test_kitti_passes_as_it_is_and_not_when_turned(real_data):
    frames = [entry.load() for entry in depthloom.open_capture(real_data / "kitti/raw").entries[:2]]
    assert complaints(frames) == []
    assert complaints([replace(each, calibration=changed(each.calibration, (0, 1, 0))) for each in frames])
