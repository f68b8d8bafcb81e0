"""Every example in the manual runs as written, or is listed here with the reason why it cannot.

Each shell block starts in a new folder; a page's Python blocks share one, and their names. `manual_files.py` makes the
files that they read.
"""

import json
import re
import runpy
import shlex
import socket
import sys
from importlib.util import find_spec
from pathlib import Path
from unittest.mock import patch

import manual_files
import numpy as np
import pytest
import trees
import typer
import yaml
from manual import PAGES, ROOT, blocks, yaml_with

import depthloom
from depthloom.captures.inputs import Query
from depthloom.cli import build_app, main
from depthloom.synthetic import spoilers
from depthloom.training.recipe import read_stages

SHELL = blocks("sh", "console")
PYTHON = blocks("python")

# A pattern in a command or a Python block. What is ours must still parse.
NOT_RUN = {
    r"^pip install ": "an install",
    r"^ns-train ": "nerfstudio's program",
    r"--prior Intel/": "a download",
    r"\.cuda\(\)": "needs a GPU",
    r" --view\b": "opens a window",
    r"^depthloom node |^ros2 ": "needs a live ROS",
    r"^depthloom export ": "too slow to run twice, and test_export.py runs it",
    r"^python benchmarks/": "a measurement, on real data",
    r"^python scripts/(make_data|ship)\.py": "a download, and what comes of training on it",
    r"depthloom train (dcga|atgv)-": "hours of training, in batches too large for one step here",
}
# What stands for something else, is shortened through its own options, or runs as one rank.
REWRITTEN = {
    r"-N\b": "-16",
    r"--steps \d+": "--steps 1",
    r"train finetune": "train small-finetune.yaml",
    r"^torchrun .* -m depthloom": "depthloom",
}
# `make test-lowest` goes without these.
NEEDS = {"depthloom fuse": "open3d", "--rrd": "rerun"}


@pytest.fixture(autouse=True)
def offline_in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(socket, "getaddrinfo", lambda host, *_, **__: pytest.fail(f"an example looks for {host}"))


def is_run(text):
    return not any(re.search(pattern, text) for pattern in NOT_RUN)


def rewritten(words):
    line = shlex.join(words)
    for pattern, replacement in REWRITTEN.items():
        line = re.sub(pattern, replacement, line)
    return shlex.split(line)


def parsed(arguments):
    command = typer.main.get_command(build_app()).commands[arguments[0]]
    return command.make_context(arguments[0], arguments[1:], **command.context_settings).params


def check_unrun(words):
    if words[0] == "depthloom":
        options = parsed(words[1:])
        if "recipe" in options:
            read_stages(options["recipe"])
    elif words[0] == "python":
        assert (ROOT / words[1]).is_file()
    elif words[:2] == ["pip", "install"]:
        for extra in re.findall(r"\w+", " ".join(re.findall(r"\[(.*?)]", " ".join(words)))):
            assert re.search(rf"^{extra} = \[", (ROOT / "pyproject.toml").read_text("utf-8"), re.MULTILINE), extra


def run(words, monkeypatch):
    match words:
        case ["depthloom", *arguments]:
            with pytest.raises(SystemExit) as stop:
                main(arguments)
            assert stop.value.code == 0, shlex.join(words)
            if output := parsed(arguments).get("output"):
                assert Path(output).exists()
        case ["python", "-c", code]:
            exec(code, {})
        case ["python", script, *arguments]:
            monkeypatch.setattr(sys, "argv", [script, *arguments])
            runpy.run_path(str(ROOT / script), run_name="__main__")
        case _:
            pytest.fail(f"nothing here runs `{shlex.join(words)}`; add a way to, or a reason to NOT_RUN")


@pytest.mark.parametrize("block", SHELL, ids=str)
def test_shell_examples_run(block, monkeypatch, capsys):
    if missing := [module for words, module in NEEDS.items() if words in block.text and not find_spec(module)]:
        pytest.skip(f"needs {missing[0]}")
    commands = [(rewritten(words), shown) for words, shown in block.commands()]
    if running := [shlex.join(words) for words, _ in commands if is_run(shlex.join(words))]:
        manual_files.make(block.page, "\n".join(running))
    for words, shown in commands:
        if shlex.join(words) not in running:
            check_unrun(words)
            continue
        run(words, monkeypatch)
        if shown:  # made-up files give other numbers
            printed = without_numbers("".join(capsys.readouterr()))
            assert [line for line in shown if without_numbers(line) not in printed] == [], printed


def without_numbers(text):
    return " ".join(re.sub(r"[-+]?\d[\d.,]*", "0", text).split())


@pytest.mark.parametrize("page", dict.fromkeys(block.page for block in PYTHON if block.page != "architecture.md"))
def test_python_examples_run(page):
    examples = blocks("python", page=page)
    names = {"depthloom": depthloom, "np": np} | manual_files.make(page, "".join(block.text for block in examples))
    for block in examples:
        code = compile("\n" * block.line + block.text, PAGES[page], "exec")
        if is_run(block.text):
            exec(code, names)


def test_the_example_of_a_format_lists_its_frames():
    exec(blocks("python", page="architecture.md")[0].text, names := {})
    query = Query(Path())
    assert not names["recognises"](Path(), query)
    trees.scans(Path())
    Path("velodyne").rename("sweeps")
    Path("image_2").rename("pictures")
    Path("rig.yaml").write_text(yaml_with("camera_from_lidar", "formats.md"), "utf-8")
    assert names["recognises"](Path(), query)
    assert [entry.calibration().size for entry in names["list_capture"](Path(), query).entries] == [(720, 1280)] * 2


def test_the_example_of_a_spoiler_is_trained_on():
    page, calls = "architecture.md", []
    with patch.dict(spoilers.SPOILERS):
        watched = blocks("python", page=page)[1].text.replace("    return", "    calls.append(1)\n    return")
        exec(watched, vars(spoilers) | {"calls": calls})
        small = "crop: [64, 64]\nbatch: 8\nvalidation_samples: 8\n"
        Path("mine.yaml").write_text(blocks("text", page=page)[0].text + "\n" + small, "utf-8")
        run(["depthloom", "train", "mine.yaml", "--steps", "1", "-o", "run"], None)
    assert calls


@pytest.mark.parametrize("block", blocks("yaml", "json"), ids=str)
def test_examples_of_files_are_read(block):
    keys = (json.loads if block.language == "json" else yaml.safe_load)(block.text)
    (path := Path(f"example.{block.language}")).write_text(block.text, "utf-8")
    if "extends" in keys:
        assert read_stages(str(path))[0].rate == float(keys["rate"])
    elif "intrinsics" in keys:
        assert depthloom.read_calibration(path).size == (keys["height"], keys["width"])


def test_no_block_escapes_by_its_language():
    """`text` is for what is printed."""
    known = {"sh", "console", "python", "yaml", "json", "text"}
    assert [str(block) for block in blocks() if block.language not in known] == []


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_somewhere(name):
    page = PAGES[name]
    for link, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / link if link else page
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
