"""A ScanNet scene as its exporter writes it: depth/, larger pictures in color/, pose/ and intrinsic/."""

from dataclasses import replace
from pathlib import Path

from depthloom.captures.formats import DEPTH_CAMERA, Capture, Query, additions, from_folder
from depthloom.captures.formats.subfolders import has_own_folders

PRIORITY = 70


def recognises(path: Path, query: Query) -> bool:
    return bool(_intrinsics(path)) and (path / "depth").is_dir() and not has_own_folders(path, "image_2")


def list_capture(path: Path, query: Query) -> Capture:
    capture = from_folder("ScanNet", path / "depth", query, **DEPTH_CAMERA, is_sampled_by_name=True)
    capture = additions.with_usual(replace(capture, shrinks_images=True), path, "poses", "image")
    return additions.with_found(capture, "calibration", _intrinsics(path)[:1])


def _intrinsics(scene: Path) -> list[Path]:
    """The intrinsics file, as ScanNet's exporter names it or as the `scannet_frames_25k` download does."""
    return list(filter(Path.is_file, (scene / "intrinsic/intrinsic_depth.txt", scene / "intrinsics_depth.txt")))
