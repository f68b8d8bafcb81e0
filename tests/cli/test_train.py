from dataclasses import replace
from pathlib import Path

import pytest
import torch
import trees
from safetensors.torch import save_file

from depthloom import load_model
from depthloom.cli import main
from depthloom.models.stored import read_card
from depthloom.training import loop
from depthloom.training.recipe import read_stages

NARROW_DCGA = """
extends: dcga-kitti-64
config: {stem_width: 16, widths: [8, 8, 8, 8, 10, 16], depths: [1, 1, 1, 1, 1, 1], decoder_widths: [8, 8, 8, 8, 8]}
crop: [32, 32]
top_crop: 0
batch: 1
rate: 1e-9
"""


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    trees.plain(Path("data"))
    Path("small.yaml").write_text("extends: finetune\ncrop: [32, 32]\nbatch: 1\nvalidation_samples: 1\n")
    Path("dcga.yaml").write_text(NARROW_DCGA)


def status(command):
    with pytest.raises(SystemExit) as stop:
        main(command.split())
    return stop.value.code


def test_finetuned_weights_go_straight_into_complete(capsys):
    trees.scans(Path("scans"))
    assert status("train small.yaml --data scans --from dcga-lite --steps 2 -o run --cpu") == 0
    assert "before training" in capsys.readouterr().out
    card = read_card(Path("run/model.safetensors"))
    assert card["recipe"]["steps"] == 2 and card["training_data"].endswith("after those of dcga-lite")
    assert status("complete data/depth/0.png --model run/model.safetensors -o dense.png") == 0


def test_dcga_starts_from_resnet_and_finetunes_in_turn():
    assert status("train dcga.yaml --data data --unit mm --steps 1 --seed 1 -o first --cpu") == 0
    backbone = load_model("first/model.safetensors").backbone
    save_file({name: value for name, value in backbone.state_dict().items() if "layer" in name}, "resnet.safetensors")
    assert status("train dcga.yaml --data data --unit mm --steps 1 --resnet resnet.safetensors -o second --cpu") == 0
    assert (
        status("train small.yaml --data data --unit mm --steps 1 --from second/model.safetensors -o third --cpu") == 0
    )
    second, third = (load_model(f"{run}/model.safetensors").backbone.layer1[0] for run in ("second", "third"))
    torch.testing.assert_close(second.conv1.weight, backbone.layer1[0].conv1.weight)
    assert torch.equal(second.bn1.running_mean, third.bn1.running_mean)
    assert not torch.equal(second.conv1.weight, third.conv1.weight)


def test_atgv_trains_its_network_and_then_its_solver_on_the_given_threads(monkeypatch):
    threads = []
    monkeypatch.setattr(torch, "set_num_threads", threads.append)
    small = {"crop": (16, 16), "batch": 1, "validation_samples": 1, "config": {"layers": 3, "width": 8}}
    monkeypatch.setattr(loop, "read_stages", lambda name: [replace(each, **small) for each in read_stages(name)])
    assert status("train atgv --steps 4 --threads 1 -o run --cpu") == 0
    runs = read_card(Path("run/model.safetensors"))["runs"]
    assert [(run["recipe"]["solver_from"], run["start"]) for run in runs] == [(1, None), (0, "model.safetensors")]
    assert threads == [1]


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("finetune --data data", "--from"),
        ("finetune --from dcga-lite", "--data"),
        ("finetune --from dcga-lite --data empty", "no frames"),
        ("finetune --from dcga-lite --data unpaired", "1.png has no partner"),
        ("finetune --from dcga-lite --data single", "another to validate on"),
        ("finetune --from atgv-lite --data data", "not atgv-lite"),
        ("finetune --from data/depth/0.png --data data", "is damaged or is not"),
        ("finetune --from dcga-lite --data data --pvt small.yaml", "a new dcga"),
        ("dcga-nyu --from dcga-lite --data data", "the recipe is for dcga"),
        ("dcga.yaml --data data", "give --unit"),
        ("dcga-lite --data data", "nyu/train"),
    ],
)
def test_mistakes_exit_2_with_their_cause_and_leave_no_run(command, cause, capsys):
    Path("empty").mkdir()
    (trees.plain(Path("unpaired")) / "image/1.png").unlink()
    trees.plain(Path("single"), frames=1)
    assert status(f"train {command} -o run --cpu") == 2
    assert cause in capsys.readouterr().err
    assert not Path("run").exists()
