import re

import pytest

from depthloom.cli import main


def run(*arguments):
    with pytest.raises(SystemExit, match="0"):
        main(arguments)


def test_the_demo_beats_interpolation_and_leaves_inputs_for_the_readme(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run("demo")
    plain, ours, bilinear, upsampled = map(int, re.findall(r"(\d+) mm", capsys.readouterr().out))
    assert ours < 0.8 * plain
    assert upsampled < 0.8 * bilinear
    run("complete", "demo/sparse.png", "--image", "demo/image.png", "-o", "dense.png")
    run("upsample", "demo/small.png", "--image", "demo/image.png", "-o", "large.png")
    assert {"complete.png", "upsample.png", "dense.png", "large.png"} <= {path.name for path in tmp_path.rglob("*")}


def test_the_demo_leaves_a_users_picture_alone(tmp_path):
    (tmp_path / "image.png").write_bytes(b"mine")
    with pytest.raises(SystemExit, match="2"):
        main(["demo", "-o", str(tmp_path)])
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"mine"]


def test_models_lists_the_defaults_first(capsys):
    run("models")
    lines = capsys.readouterr().out.splitlines()
    assert [line.split(",")[0] for line in lines[:8:2]] == [
        "dcga-lite: complete (default)",
        "atgv-lite-denoise: denoise (default)",
        "atgv-lite: upsample (default)",
        "dcga-nano: complete",
    ]
    run("models", "--data")
    assert "CC BY 4.0" in capsys.readouterr().out
