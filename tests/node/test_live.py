"""The command itself, against Fast DDS in a network that has only `lo`."""

import subprocess
import sys
from pathlib import Path

import pytest

from depthloom.cli import main

ROOT = Path(__file__).parents[2]
ROS, SUPPORT = ROOT / ".venv/ros", ROOT / "tests/support/ros"


@pytest.fixture(scope="module")
def in_ros():
    if not (ROS / "lib/python{}.{}/site-packages/rclpy".format(*sys.version_info)).is_dir():
        pytest.skip(f"no ROS for this Python in {ROS}; `make test` installs one for Python 3.11 on x86-64 Linux")
    tried = subprocess.run([SUPPORT / "loopback.sh", ROS, "true"], capture_output=True, text=True)
    if tried.returncode:
        pytest.skip(f"ROS cannot be held to loopback here: {tried.stderr.strip()}")
    return lambda *arguments: subprocess.run(
        [SUPPORT / "loopback.sh", ROS, sys.executable, *arguments], capture_output=True, text=True, timeout=900
    )


def test_it_serves_through_bursts_failing_sensors_and_a_restart(in_ros):
    done = in_ros(SUPPORT / "scenario.py")
    assert (done.returncode, done.stdout) == (0, "all is well\n"), done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--modle dcga-nano", "--modle is no option"),
        ("--ros-args -r points", "check what follows --ros-args"),
        ("--ros-args -p qos_overrides./diagnostics.publisher.reliability:=sure", "`sure`"),
        ("--ros-args -p modle:=x -p threads:=many", "modle is not known"),
    ],
)
def test_a_mistake_is_named(in_ros, arguments, words):
    done = in_ros("-m", "depthloom", "node", *arguments.split())
    assert done.returncode == 2 and words in done.stderr and "Traceback" not in done.stderr, done.stderr


def test_without_ros_one_line_says_so(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "rclpy", None)
    with pytest.raises(SystemExit, match="2"):
        main(["node", "--ros-args", "-r", "points:=/lidar"])
    (line,) = capsys.readouterr().err.splitlines()
    assert "needs ROS 2" in line and "setup.bash" in line


def test_the_launch_file_is_where_the_command_says(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["node", "--launch-file"])
    assert "def generate_launch_description" in Path(capsys.readouterr().out.strip()).read_text()
