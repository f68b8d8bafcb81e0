import numpy as np
import pytest
import torch

from depthloom.cli import main


def run_command(work, monkeypatch):
    monkeypatch.setattr("depthloom.cli.build_app", lambda: lambda *_, **__: work())
    main(["demo"])


@pytest.mark.parametrize("library", [np, torch])
def test_running_out_of_memory_is_one_line(library, monkeypatch, capsys):
    with pytest.raises(SystemExit, match="2"):
        run_command(lambda: library.empty(2**55), monkeypatch)
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("error: out of memory")


def test_other_faults_keep_their_traceback(monkeypatch):
    with pytest.raises(RuntimeError, match="negative"):
        run_command(lambda: torch.empty(-1), monkeypatch)
