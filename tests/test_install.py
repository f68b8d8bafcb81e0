import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def hook():
    return runpy.run_path(str(ROOT / "scripts" / "choose_opencv.py"))


@pytest.mark.parametrize(
    ("present", "desktop", "expected"),
    [
        ({"cv2", "opencv-python"}, False, "opencv-python"),
        ({"cv2", "opencv-python-headless"}, True, "opencv-python-headless"),
        ({"cv2", "opencv-python-headless", "opencv-contrib-python"}, True, "opencv-contrib-python"),
        ({"cv2"}, True, "none"),
        ({"numpy"}, True, "opencv-python"),
        ({"numpy"}, False, "opencv-python-headless"),
    ],
)
def test_the_users_opencv_is_kept(hook, present, desktop, expected):
    assert hook["choose"](present, desktop) == expected


def test_the_environment_is_seen_through_build_isolation(hook, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.path = [p for p in sys.path if 'packages' not in p]")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert {"cv2", "numpy"} <= hook["installed"]()


def test_the_variable_overrides_the_choice(hook, monkeypatch):
    def required(choice):
        monkeypatch.setenv("DEPTHLOOM_OPENCV", choice)
        metadata = {}
        hook["ChooseOpenCV"](str(ROOT), {"dependencies": ["numpy"]}).update(metadata)
        return metadata["dependencies"]

    assert required("none") == ["numpy"]
    assert required("opencv-contrib-python") == ["numpy", "opencv-contrib-python>=4.9"]
    with pytest.raises(ValueError, match="choose from"):
        required("opencv")
