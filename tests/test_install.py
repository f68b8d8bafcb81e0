import runpy
import sys
import venv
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
        ({"numpy", "pip"}, True, "opencv-python-headless"),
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

    assert not any("opencv" in each for each in required("none"))
    assert required("opencv-contrib-python") == ["numpy", "opencv-contrib-python>=4.9"]
    with pytest.raises(ValueError, match="choose from"):
        required("opencv")


@pytest.mark.parametrize(("version", "expected"), [("1.21.5", ["numpy<2"]), ("2.2.4", [])])
def test_a_systems_opencv_keeps_the_numpy_that_it_was_built_for(hook, tmp_path, monkeypatch, version, expected):
    venv.create(tmp_path)
    (packages,) = tmp_path.glob("lib/*/site-packages")
    (packages / "cv2.py").touch()
    (packages / f"numpy-{version}.dist-info").mkdir()
    (packages / f"numpy-{version}.dist-info/METADATA").write_text(f"Name: numpy\nVersion: {version}\n")
    monkeypatch.setattr(sys, "executable", str(tmp_path / "bin/python"))
    monkeypatch.delenv("DEPTHLOOM_OPENCV", raising=False)
    metadata = {}
    hook["ChooseOpenCV"](str(ROOT), {"dependencies": []}).update(metadata)
    assert metadata["dependencies"] == expected
