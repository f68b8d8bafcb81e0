"""Build the shipped recipes' data folder from `training_data.yaml`: `python scripts/make_data.py DATA --local FOLDER`.

It needs git, pandas (PandaSet's scans are its pickles) and the hub extra (to label skies). Run again, it carries on.
"""

import argparse
import io
import json
import subprocess
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import cv2
import numpy as np
import pandas
import yaml
from scipy.spatial.transform import Rotation

from depthloom.geometry.calibration import Calibration
from depthloom.geometry.projection import project
from depthloom.io.depth import write_depth

PANDASET_WIDTH = 960
# The rest of a photograph shows the car that took it.
ABOVE_BONNET = 0.8


@dataclass
class Tree:
    """A folder of a repository at one commit."""

    clone: Path
    commit: str
    folder: PurePosixPath

    def git(self, *arguments: str) -> bytes:
        return subprocess.run(["git", "-C", self.clone, *arguments], check=True, stdout=subprocess.PIPE).stdout

    def files(self, pattern: str) -> list[PurePosixPath]:
        names = self.git("ls-tree", "-r", "--name-only", self.commit, str(self.folder)).decode().splitlines()
        paths = (PurePosixPath(name).relative_to(self.folder) for name in names)
        return sorted(path for path in paths if path.match(pattern) and not path.name.startswith("."))

    def read(self, path: PurePosixPath | str) -> bytes:
        return self.git("show", f"{self.commit}:{self.folder / path}")

    def image(self, path: PurePosixPath) -> np.ndarray:
        return cv2.imdecode(np.frombuffer(self.read(path), np.uint8), cv2.IMREAD_COLOR)


def pandaset(tree: Tree, out: Path, moments: list[int]) -> None:
    for moment in moments:
        table = pandas.read_pickle(io.BytesIO(tree.read(f"lidar/{moment:02}.pkl.gz")), "gzip")
        points = table[table["d"] == 0][["x", "y", "z"]].to_numpy()  # the spinning sensor's, in the world's frame
        for picture in tree.files(f"camera/*/{moment:02}.jpg"):
            lens, poses = (json.loads(tree.read(picture.parent / f"{name}.json")) for name in ("intrinsics", "poses"))
            world_from_camera = np.eye(4)
            world_from_camera[:3, :3] = Rotation.from_quat([poses[moment]["heading"][k] for k in "xyzw"]).as_matrix()
            world_from_camera[:3, 3] = [poses[moment]["position"][k] for k in "xyz"]
            image = tree.image(picture)
            intrinsics = np.array([[lens["fx"], 0, lens["cx"]], [0, lens["fy"], lens["cy"]], [0, 0, 1]])
            calibration = Calibration(intrinsics, np.linalg.inv(world_from_camera), image.shape[:2])
            size = (round(PANDASET_WIDTH * image.shape[0] / image.shape[1]), PANDASET_WIDTH)
            depth = project(points, calibration, size)
            name = out / f"{tree.folder.name}_{moment:02}_{picture.parent.name}"
            write_depth(name.with_suffix(".png"), np.rint(256 * depth * (depth < 255)).astype(np.uint16))
            cv2.imwrite(str(name.with_suffix(".jpg")), cv2.resize(image, size[::-1], interpolation=cv2.INTER_AREA))


def photos(tree: Tree, out: Path) -> None:
    from label_sky import label

    for picture in tree.files("*/*.jpg"):
        image = tree.image(picture)
        cv2.imwrite(str(out / f"{picture.parent.name}_{picture.name}"), image[: int(ABOVE_BONNET * len(image))])
    label(out)


def tartanair(tree: Tree, out: Path) -> None:
    for picture in tree.files("image_left/*.png"):
        (out / picture.name).write_bytes(tree.read(picture))
        (out / f"{picture.stem}.npy").write_bytes(tree.read(f"depth_left/{picture.stem}_depth.npy"))


def link(source: Path, out: Path, without: list[str]) -> None:
    for path in source.rglob("*"):
        if path.is_file() and path.stem not in without and not (target := out / path.relative_to(source)).exists():
            target.parent.mkdir(parents=True, exist_ok=True)
            target.symlink_to(path.resolve())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--local", type=Path, required=True, help="holds nyu/train and the other local folders")
    arguments = parser.parse_args()
    manifest = yaml.safe_load(Path(__file__).with_name("training_data.yaml").read_bytes())
    for name, entry in manifest["local"].items():
        link(arguments.local / name, arguments.data / name, entry.get("without", []))
        print(name, "linked" if (arguments.local / name).is_dir() else "is absent", flush=True)
    for entry in manifest["fetched"]:
        clone = arguments.data / "clones" / entry["repository"]
        if (done := clone.with_name(f"{clone.name}.{entry['commit']}")).exists():
            continue
        if not clone.exists():
            subprocess.run(["git", "clone", "--bare", f"https://github.com/{entry['repository']}", clone], check=True)
        (out := arguments.data / entry["kind"] / "train").mkdir(parents=True, exist_ok=True)
        convert = {"pandaset": pandaset, "photos": photos, "tartanair": tartanair}[entry["kind"]]
        convert(Tree(clone, entry["commit"], PurePosixPath(entry["folder"])), out, **entry.get("options", {}))
        done.touch()
        print(entry["repository"], "converted", flush=True)


if __name__ == "__main__":
    main()
