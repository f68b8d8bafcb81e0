"""--prior, as a user runs it. The estimator is a tiny Depth Anything with random weights."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from PIL import Image

import depthloom
from depthloom.cli import main
from depthloom.inference.predictor import Predictor
from depthloom.pipeline.priors import with_priors

# As transformers' convert_depth_anything_to_hf.py writes it for the published models.
PREPROCESSOR = {
    "image_processor_type": "DPTImageProcessor",
    "size": {"height": 518, "width": 518},
    "keep_aspect_ratio": True,
    "ensure_multiple_of": 14,
    "image_mean": [0.485, 0.456, 0.406],
    "image_std": [0.229, 0.224, 0.225],
}
ROWS, COLUMNS = np.indices((48, 64), np.float32)
TRUTH = 3 + np.sin(ROWS / 3) * np.cos(COLUMNS / 4)


@pytest.fixture(scope="module")
def estimator(tmp_path_factory):
    folder = tmp_path_factory.mktemp("estimator")
    backbone = transformers.Dinov2Config(
        hidden_size=8, num_hidden_layers=4, num_attention_heads=1, out_indices=[1, 2, 3, 4], reshape_hidden_states=False
    )
    widths = {"reassemble_hidden_size": 8, "neck_hidden_sizes": [4] * 4, "fusion_hidden_size": 4, "head_hidden_size": 4}
    torch.manual_seed(0)
    network = transformers.DepthAnythingForDepthEstimation(
        transformers.DepthAnythingConfig(backbone_config=backbone, initializer_range=0.2, **widths)
    )
    torch.nn.init.ones_(network.head.conv3.bias)  # or its last ReLU may pass nothing
    network.save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text(json.dumps(PREPROCESSOR))
    return folder


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    for folder in ("depth", "image"):
        Path(folder).mkdir()
    for name in "ab":
        np.save(f"depth/{name}.npy", TRUTH * (rng.random(TRUTH.shape) < 0.01))
        Image.fromarray(rng.integers(0, 256, (3, 4, 3), np.uint8)).resize((64, 48)).save(f"image/{name}.png")


def status(command):
    with pytest.raises(SystemExit) as stop:
        main(command.split())
    return stop.value.code


def test_a_file_gives_what_the_library_gives(capsys):
    np.save("p.npy", 5 / TRUTH - 2)
    assert status("complete depth/a.npy --prior p.npy -o o.npy") == 0
    np.testing.assert_array_equal(
        np.load("o.npy"), depthloom.complete(np.load("depth/a.npy"), prior=np.load("p.npy")).depth
    )
    assert np.abs(np.load("o.npy") / TRUTH - 1).mean() < 0.005
    assert len(capsys.readouterr().err.splitlines()) == 1  # what was found, and no warning


@pytest.mark.filterwarnings("default:a frame's points")
def test_a_prior_that_is_not_believed_is_pointed_out(capsys):
    np.save("p.npy", np.ones((48, 64)))
    assert status("complete depth/a.npy --prior p.npy -o o.npy") == 0
    assert "agreed with the prior nowhere" in capsys.readouterr().err


@pytest.mark.filterwarnings("ignore:a frame's points")
def test_an_estimator_loads_once_and_sees_each_image(estimator, monkeypatch):
    loads, priors = [], []
    auto, predict = transformers.AutoModelForDepthEstimation, Predictor.predict
    load = auto.from_pretrained
    monkeypatch.setattr(auto, "from_pretrained", lambda *a, **k: loads.append(a) or load(*a, **k))
    monkeypatch.setattr(Predictor, "predict", lambda *a: priors.append(a[4]) or predict(*a))
    assert status(f"complete . --prior {estimator} -o out") == 0
    assert len(loads) == 1
    for name, prior in zip("ab", priors, strict=True):
        picture = np.float32(Image.open(f"image/{name}.png").resize((518, 392), Image.BICUBIC)) / 255
        pixels = torch.tensor((picture - PREPROCESSOR["image_mean"]) / PREPROCESSOR["image_std"]).float()
        with torch.no_grad():
            large = load(estimator)(pixels.permute(2, 0, 1)[None]).predicted_depth
        expected = torch.nn.functional.interpolate(large[None], (48, 64), mode="bicubic")[0, 0].numpy()
        assert np.abs(prior - expected).mean() < 0.05 * expected.std()


def test_an_estimators_files_count_among_the_inputs(estimator):
    read = with_priors(depthloom.open_capture("."), str(estimator)).paths
    assert {estimator / "config.json", estimator / "model.safetensors"} <= set(read)


@pytest.mark.filterwarnings("ignore:a frame's points")
def test_a_hub_name_fetches_only_settings_and_safetensors(estimator, monkeypatch):
    requests = []
    monkeypatch.setattr("huggingface_hub.snapshot_download", lambda *a, **k: requests.append((a, k)) or str(estimator))
    assert status("complete . --prior owner/model -o out") == 0
    assert requests == [(("owner/model",), {"allow_patterns": ["*.json", "*.safetensors"]})]


@pytest.mark.parametrize("flaw", ["pickle", "code", "damage"])
def test_an_unsafe_or_damaged_estimator_is_refused(estimator, flaw, capsys):
    shutil.copytree(estimator, "model")
    if flaw == "pickle":
        torch.save(
            transformers.AutoModelForDepthEstimation.from_pretrained("model").state_dict(), "model/pytorch_model.bin"
        )
        Path("model/model.safetensors").unlink()
    elif flaw == "code":
        classes = {"AutoConfig": "own.Config", "AutoModelForDepthEstimation": "own.Model"}
        Path("model/config.json").write_text(json.dumps({"model_type": "own", "auto_map": classes}))
        Path("model/own.py").write_text("open('ran', 'w')")
    else:
        Path("model/model.safetensors").write_bytes(b"short")
    assert status("complete . --prior model -o out") == 2
    assert "did not load as a depth estimator" in capsys.readouterr().err
    assert not Path("ran").exists()


@pytest.mark.parametrize("command", ["upsample", "project"])
@pytest.mark.parametrize("option", ["--prior", "--sky"])
def test_only_complete_offers_them(command, option, capsys):
    assert status(f"{command} depth/a.npy {option} depth/b.npy -o o.npy") == 2
    assert re.search(f"No such option:? '?{option}", capsys.readouterr().err)
