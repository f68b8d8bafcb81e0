"""The made-up files that the manual's examples read.

A page's function fills the current folder. It is given the example's text, and may return names for Python examples.
"""

import json
import shutil
from pathlib import Path

import box_room
import colmap_models
import numpy as np
import recordings
import torch
import trees
import yards
from manual import yaml_with
from trees import CAMERA, save, scene, sparse

from depthloom.io.calibration import encode_rig
from depthloom.models import load_model, weights_path
from depthloom.models.checkpoint import save_model
from depthloom.models.stored import read_card

MAKERS = {}
IMAGE, DEPTH = scene(0)
ARRAYS = {"image": IMAGE, "depth": sparse(DEPTH)}


def page(*names):
    def register(maker):
        MAKERS.update(dict.fromkeys(names, maker))
        return maker

    return register


def make(name, text):
    return ARRAYS | ((MAKERS[name](text) if name in MAKERS else None) or {})


def copy(source, *targets):
    for target in targets:
        Path(target).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, target)


def weights(*targets):
    copy(weights_path("dcga-nano"), *targets)


def rig(size=trees.SIZE, intrinsics=CAMERA, lidar=((0, -1, 0, 0), (0, 0, -1, 0), (1, 0, 0, 0))):
    return {"width": size[1], "height": size[0], "intrinsics": intrinsics.tolist(), "camera_from_lidar": lidar}


def lidar_frames():
    """KITTI's object layout here, and its first frame under plain names."""
    trees.scans(Path())
    for source, plain in (("velodyne/{}.bin", "scan"), ("image_2/{}.png", "image"), ("calib/{}.txt", "calib")):
        copy(source.format("000000"), source.format("000008"), plain + source[-4:])
    Path("rig.yaml").write_text(json.dumps(rig()))
    return np.fromfile("scan.bin", "<f4").reshape(-1, 4)


def posed_frames(folder):
    """In millimetres."""
    box_room.write_capture(folder, box_room.walk(2), sensor=lambda depth: np.rint(1000 * depth).astype(np.uint16))


@page("README.md")
def readme(text):
    if "Image.open" in text:
        save(Path("demo/sparse.png"), sparse(DEPTH), 1000)
        save(Path("demo/image.png"), IMAGE)
    if "scan.bin" in text:
        for maker in (lidar, depth_cameras, colmap, evaluation):
            maker(text)


@page("calibration.md")
def calibration(text):
    Path("scans").mkdir()
    for seed in range(2):
        sweep = yards.scan(seed)
        np.column_stack([sweep.points, sweep.intensity]).astype("<f4").tofile(f"scans/{seed}.bin")
        save(Path(f"images/{seed}.png"), yards.picture(seed))
    Path("rig.yaml").write_bytes(encode_rig(yards.changed(yards.RIG, (1, 0, 0))))


@page("captures.md", "clouds.md", "streams.md")
def captures(text):
    recordings.kitti_drive(Path("2011_09_26/2011_09_26_drive_0048_sync"))
    np.pad(lidar_frames(), ((0, 0), (0, 1))).tofile("sweep.pcd.bin")
    back = rig(lidar=((0, 1, 0, 0), (0, 0, -1, 0), (-1, 0, 0, 0)))
    Path("rig.json").write_text(json.dumps({"CAM_FRONT": rig(), "CAM_BACK": back}))
    for name in ("front.jpg", "back.jpg"):
        save(Path(name), IMAGE)


@page("colmap.md")
def colmap(text):
    colmap_models.write_project(Path("scene"))


@page("depth-cameras.md")
def depth_cameras(text):
    is_unaligned = "rig.yaml" in text  # and so of the sizes that the page's rig states
    save(Path("depth.png"), scene(0, (480, 848))[1] if is_unaligned else DEPTH, 1000)
    save(Path("rgb.png"), scene(0, (720, 1280))[0] if is_unaligned else IMAGE)
    save(Path("photo.jpg"), scene(0, (96, 128))[0])
    np.savetxt("intrinsics.txt", CAMERA)
    Path("rig.yaml").write_text(yaml_with("depth_camera", "depth-cameras.md"), "utf-8")
    recordings.stray_scanner(Path("71de12f9"))
    recordings.record3d(Path("kitchen.r3d"))


@page("evaluation.md")
def evaluation(text):
    trees.plain(Path("my_frames"), 1)
    weights("run/model.safetensors")
    save(Path("results/mine/0.npy"), 1.01 * DEPTH)
    save(Path("masks/0.png"), np.uint8(255) * (DEPTH < 3))
    if "nyu" in text:
        trees.nyu(Path("nyu"))


@page("lidar.md")
def lidar(text):
    recordings.pcd(Path("scan.pcd"), lidar_frames()[:, :3])


@page("meshes.md")
def meshes(text):
    posed_frames("room")


@page("priors.md")
def priors(text):
    for name, values in (("sparse.npy", sparse(DEPTH)), ("image.png", IMAGE), ("relative.npy", 1 / DEPTH)):
        save(Path(name), values)
    return {"relative": 1 / DEPTH}


@page("reproducing.md")
def reproducing(text):
    torch.save({"pos_embed1": torch.zeros(2)}, "pvt_small.pth")
    weights("kitti-16/model.safetensors", "nyu/model.safetensors")
    makers = {"kitti": trees.kitti, "nyudepthv2": trees.nyu}
    for name, maker in (makers | dict.fromkeys(("middlebury/noisy", "middlebury/clean"), trees.middlebury)).items():
        if name in text.split():
            maker(Path(name))


@page("ros.md")
def ros(text):
    several = "--depth-topic" in text
    lidars, cameras = (("/top", "/front"), ("/left", "/right")) if several else (("",), ("/camera",))
    recordings.mcap(Path("drive.mcap"), lidars, cameras)


@page("runs.md", "viewer.md")
def runs(text):
    lidar_frames()
    posed_frames("walk")


@page("streams.md")
def streams(text):
    recordings.kitti_drive(Path("2011_09_26/2011_09_26_drive_0048_sync"))


@page("training.md", "trust.md")
def training(text):
    trees.scans(Path("my_frames"))
    trees.scans(Path("other_frames"), 1)
    save(Path("depth.png"), sparse(DEPTH), 1000)
    save(Path("image.png"), IMAGE)
    Path("small-finetune.yaml").write_text("extends: finetune\ncrop: [32, 32]\nbatch: 1\nvalidation_samples: 1\n")
    if "ship.py" in text:
        trees.sources(Path("data"))
        card = read_card(weights_path("dcga-nano"))
        about = {key: card[key] for key in ("training_data", "scores", "runs", "terms")}
        recipe = card["recipe"] | {"crop": (32, 32), "sources": {"nyu": 1}}
        save_model(load_model("dcga-nano"), "lite/model.safetensors", recipe=recipe, **about)
