"""The plain install: an environment with every package of this one, except PyTorch's, ONNX's and Matplotlib."""

import os
import subprocess
import sysconfig
import venv
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import depthloom
from depthloom.models.checkpoint import save_model

LEFT_OUT = ("torch", "functorch", "triton", "accelerate", "transformers", "onnx", "ml_dtypes", "matplotlib")
CALLS = """
import importlib.util, multiprocessing, numpy as np, depthloom

assert importlib.util.find_spec("torch") is None
depth, image = np.load("depth.npy"), np.load("image.npy")
stream = depthloom.Stream(None)
results = {
    "complete": depthloom.complete(depth, image),
    "int8": depthloom.complete(depth, image, precision="int8"),
    "tuned": depthloom.complete(depth, image, model="tuned.safetensors"),
    "denoise": depthloom.denoise(depth, image),
    "upsample": depthloom.upsample(depth[::4, ::4], image),
    "stream": [stream.complete(depth, image) for _ in range(2)][1],
}
assert all(result.valid.mean() > 0.5 for result in results.values())
for rows in range(8, 16):  # OpenVINO keeps the threads of the models that these push out of the cache
    depthloom.complete(depth[:rows], model="dcga-nano")
if "fork" in multiprocessing.get_all_start_methods():
    with multiprocessing.get_context("fork").Pool(1) as pool:
        results["forked"] = pool.apply_async(depthloom.complete, (depth, image), {"precision": "int8"}).get(120)
np.savez("results.npz", **{name: result.depth for name, result in results.items()})
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plain")
    venv.create(folder / "env", symlinks=os.name != "nt")
    packages = Path(sysconfig.get_path("purelib", vars={"base": folder / "env", "platbase": folder / "env"}))
    for entry in Path(sysconfig.get_path("purelib")).iterdir():
        if not entry.name.startswith(LEFT_OUT):
            (packages / entry.name).symlink_to(entry)
    y, x = np.indices((96, 128))
    depth = np.where(abs(x - 60) < 20, 1.5, 2 + y / 100) * (np.hypot(x - 100, y - 40) > 9)
    image = np.dstack([(abs(x - 60) < 20) * 120 + 50, x, y]).astype(np.uint8)
    np.save(folder / "depth.npy", depth.astype(np.float32))
    np.save(folder / "image.npy", image)
    (folder / "frames" / "depth").mkdir(parents=True)
    (folder / "frames" / "rgb").mkdir()
    for name in ("0.png", "1.png"):
        Image.fromarray((1000 * depth).astype(np.uint16)).save(folder / "frames" / "depth" / name)
        Image.fromarray(image).save(folder / "frames" / "rgb" / name)
    (folder / "poses.txt").write_text("1 0 0 0 0 1 0 0 0 0 1 0\n" * 2)
    tuned = depthloom.load_model("dcga-nano")
    tuned.trunk.blend_head.bias.data += 0.5
    save_model(tuned, folder / "tuned.safetensors")
    return folder


def python(folder, *arguments):
    program = folder / "env" / ("Scripts" if os.name == "nt" else "bin") / "python"
    return subprocess.run([program, *arguments], cwd=folder, capture_output=True, text=True, check=False)


def test_the_calls_give_what_they_give_with_pytorch(folder):
    run = python(folder, "-c", CALLS)
    assert run.returncode == 0, run.stderr
    found, depth, image = (np.load(folder / name) for name in ("results.npz", "depth.npy", "image.npy"))
    for name, job, given, model in (
        ("complete", depthloom.complete, depth, "dcga-lite"),
        ("tuned", depthloom.complete, depth, folder / "tuned.safetensors"),
        ("denoise", depthloom.denoise, depth, "atgv-lite-denoise"),
        ("upsample", depthloom.upsample, depth[::4, ::4], "atgv-lite"),
    ):
        np.testing.assert_allclose(found[name], job(given, image, model=depthloom.load_model(model)).depth, rtol=5e-4)
    for name in {"int8", "stream", "forked"} & found.keys():
        assert abs(found[name] / found["complete"] - 1).mean() < 1e-3


@pytest.mark.parametrize(
    "command",
    [
        "models",
        "complete frames -o completed --history --valid masks --preview previews",
        "denoise frames -o denoised --strength 2 --unit mm --fov 60 --cloud clouds",
        "upsample depth.npy --scale 2 -o large.npy",
        "evaluate frames --unit mm --protocol holes --report report.html",
        "fuse frames --unit mm --fov 60 --poses poses.txt -o mesh.ply",
    ],
)
def test_the_commands_run(folder, command):
    if command.startswith("fuse"):
        pytest.importorskip("open3d")
    run = python(folder, "-m", "depthloom", *command.split())
    assert run.returncode == 0, run.stderr


def test_the_node_serves_frames_and_calibrate_loads(folder):
    imports = "from depthloom.alignment import calibrating; from depthloom.node import service, settings"
    run = python(folder, "-c", f"{imports}; service.warm_up(settings.Settings(cloud=True), (48, 64), True)")
    assert run.returncode == 0, run.stderr


@pytest.mark.parametrize(
    ("command", "extra"),
    [
        ("train finetune -o run", "train"),
        ("export dcga-nano -o model.onnx", "export"),
        ("complete depth.npy -o out.npy --model dcga-vit", "hub"),
        ("complete depth.npy -o out.npy --device cuda", "torch"),
        ("upsample depth.npy -o out.npy --scale 4 --model atgv", "torch"),
    ],
)
def test_what_needs_pytorch_names_its_extra(folder, command, extra):
    run = python(folder, "-m", "depthloom", *command.split())
    assert run.returncode == 2 and "needs torch" in run.stderr and f"'{extra}' extra" in run.stderr, run.stderr
