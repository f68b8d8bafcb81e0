"""`depthloom calibrate` and the alignment warning on KITTI, against KITTI's own calibration.

    python benchmarks/calibration.py recover DRIVE     # rigs that are 1.5° off, through the command
    python benchmarks/calibration.py warn DRIVE        # runs of a drive's frames
    python benchmarks/calibration.py warn-single DATA  # each frame alone

DRIVE is a raw drive. DATA is one too, or a folder of the object set with velodyne/, image_2/ and calib/.
"""

import sys
import tempfile
import time
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

import depthloom
from depthloom.alignment.calibrating import calibrate_capture
from depthloom.alignment.check import AlignmentCheck
from depthloom.captures.inputs import Inputs
from depthloom.io.calibration import encode_rig

AXES = np.r_[np.eye(3), -np.eye(3), np.array([(1, 1, 1), (-1, 1, -1), (1, -1, -1), (-1, -1, 1)]) / np.sqrt(3)]
NAMES = [*(["pitch", "yaw", "roll"] * 2), *["mixed"] * 4]
BASELINE = 0.54  # metres between KITTI's colour cameras


def changed(rig, degrees=(0, 0, 0), metres=(0, 0, 0)):
    change = np.eye(4)
    change[:3, :3], change[:3, 3] = Rotation.from_rotvec(degrees, degrees=True).as_matrix(), metres
    return replace(rig, camera_from_lidar=change @ rig.camera_from_lidar)


def recover(drive):
    true = next(iter(depthloom.open_capture(drive))).calibration
    print("| turned about | left, in degrees | CPU seconds |\n|---|---:|---:|")
    with tempfile.TemporaryDirectory() as folder:
        given, written = Path(folder, "given.yaml"), Path(folder, "written.yaml")
        for axis in AXES:
            given.write_bytes(encode_rig(changed(true, 1.5 * axis)))
            start = time.process_time()
            calibrate_capture(Inputs(drive, calib=given), written, None, 12, overwrite=False)
            seconds = time.process_time() - start
            left = depthloom.read_calibration(written).camera_from_lidar @ np.linalg.inv(true.camera_from_lidar)
            degrees = np.degrees(Rotation.from_matrix(left[:3, :3]).magnitude())
            print(f"| {axis.round(2) + 0} | {degrees:.3f} | {seconds:.1f} |", flush=True)


def warns(frames):
    check = AlignmentCheck()
    return any([*map(check.see, frames), check.finish()])


def cases(frames, axes):
    def moved(**change):
        return [replace(frame, calibration=changed(frame.calibration, **change)) for frame in frames]

    yield "the true rig", frames
    for axis in axes:
        yield f"1° of {NAMES[axis]}", moved(degrees=AXES[axis])
    yield "the rig of the stereo pair's other camera", moved(metres=(-BASELINE, 0, 0))
    yield "a mirrored picture", [replace(frame, image=frame.image[:, ::-1]) for frame in frames]


def warn(data, single):
    parts = {"image": data / "image_2", "calib": data / "calib"} if (data / "velodyne").is_dir() else {}
    frames = list(depthloom.open_capture(data / "velodyne" if parts else data, **parts))
    table = {}
    for start in range(0, len(frames), 1 if single else 6):
        run = frames[start : start + (1 if single else 6)]
        for name, case in cases(run, [start % len(AXES)] if single else range(len(AXES))):
            begun = time.process_time()
            table.setdefault(name, []).append((warns(case), time.process_time() - begun))
    print("| case | warned | CPU seconds a run |\n|---|---:|---:|")
    for name, rows in table.items():
        warned, seconds = np.transpose(rows)
        print(f"| {name} | {warned.sum():.0f} of {len(rows)} | {seconds.mean():.2f} |")


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "scan and picture disagree")
    mode, path = sys.argv[1], Path(sys.argv[2])
    if mode == "recover":
        recover(path)
    else:
        warn(path, single={"warn": False, "warn-single": True}[mode])
