"""From the command's options to a mesh on disk."""

import math
import sys
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from depthloom.captures.capture import Capture
from depthloom.captures.formats import colmap
from depthloom.captures.frame import Frame, is_dense, resize_image, size_of
from depthloom.captures.inputs import Inputs
from depthloom.errors import InputError
from depthloom.fusion.destination import check_apart, check_destination
from depthloom.fusion.jobs import open_for_fusion
from depthloom.fusion.library import load_open3d
from depthloom.fusion.poses import check_poses, with_poses_only
from depthloom.fusion.settings import FusedJob, Meshing
from depthloom.fusion.sizing import Plan, plan_volume, rounded_up
from depthloom.fusion.survey import survey
from depthloom.fusion.volume import BLOCK, MOST_BLOCKS, Volume, VolumeFullError
from depthloom.geometry.clouds import cloud_depth
from depthloom.io.atomic import atomic_path, remove_abandoned
from depthloom.io.mesh import write_mesh
from depthloom.pipeline import ranks
from depthloom.pipeline.predict import Predictor, load_predictor
from depthloom.pipeline.predictions import predictions
from depthloom.pipeline.products import CLOUD_LIMIT, metric_camera, require_uncertainty, trusted
from depthloom.pipeline.report import Report
from depthloom.pipeline.settings import DEFAULT_FILLER, Runtime
from depthloom.result import Result


@dataclass(frozen=True)
class Outcome:
    frames: Report
    triangles: int
    share: float  # of the frames' pixels that went in


def run(inputs: Inputs, meshing: Meshing, runtime: Runtime) -> Outcome:
    if ranks.world_size() > 1:
        raise InputError("several ranks cannot fill one volume; run fuse without torchrun.")
    check_destination(meshing.output, meshing.overwrite)
    capture, job = open_for_fusion(inputs, meshing)
    print(capture.summary, file=sys.stderr)
    check_apart(meshing.output, capture)
    load = _loader(job, inputs, meshing, runtime)
    capture = with_poses_only(capture)
    plan = _plan(capture, meshing)
    print(f"job: {job}; voxel: {plan.voxel:g}{plan.unit}; depth up to {plan.reach:g}{plan.unit}", file=sys.stderr)
    if runtime.threads is not None:
        load_open3d().utility.set_max_threads(runtime.threads)
    volume = Volume(plan.voxel, plan.origin, plan.blocks)
    report = Report([meshing.output], len(capture) == 1)
    remove_abandoned([meshing.output])
    with atomic_path(meshing.output) as partial_path:  # from the start, so that a folder that takes no file says so now
        check = _check_dense if job == "none" else _check_camera
        share = 0.0
        with closing(predictions(capture, capture.sources, load, report, history=meshing.history, check=check)) as each:
            for frame, result in each:
                share += _add(volume, frame, result, plan, meshing, (report.written + 1) / len(capture))
                report.written += 1
        if not report.written:
            raise InputError("every frame failed, so no mesh is written; the causes are above.")
        mesh = volume.mesh()
        if not len(mesh.triangles):
            raise InputError(
                f"no surface came of it, so no mesh is written: {share / report.written:.1%} of the pixels were "
                f"certain enough, no sky, and within {plan.reach:g}{plan.unit}. Raise --max-uncertainty or "
                "--max-depth, or lower --voxel."
            )
        write_mesh(partial_path, mesh, plan.voxel / 200)
        check_destination(meshing.output, meshing.overwrite)  # a long while has passed
    return Outcome(report, len(mesh.triangles), share / report.written)


def _plan(capture: Capture, meshing: Meshing) -> Plan:
    if capture.unit == "disparity":
        raise InputError(f"{capture.root} holds disparity, and a mesh needs depth; convert it first.")
    seen = survey(capture)
    # A reconstruction's poses were found with its points, and its photographs come in any order.
    if not meshing.trust_poses and capture.layout != colmap.LAYOUT:
        check_poses(seen.pairs)
    return plan_volume(capture, seen.sketches, meshing)


def _loader(job: FusedJob, inputs: Inputs, meshing: Meshing, runtime: Runtime) -> Callable[[], Predictor]:
    if job == "none":
        if meshing.history or meshing.max_uncertainty or replace(runtime, threads=None) != Runtime():
            raise InputError(
                "--job none runs no model; leave out --history, --max-uncertainty, --model, --device and --precision."
            )
        return lambda: lambda frame: Result(frame.measured)
    options = {
        "complete": {"keep_measured": False, "size": inputs.size},
        "denoise": {"filler": DEFAULT_FILLER},
        "upsample": {"scale": None, "size": inputs.size},
    }
    return partial(load_predictor, job, runtime, meshing.prior, **options[job])  # type: ignore[arg-type]


def _check_camera(frame: Frame) -> None:
    metric_camera(frame, "A mesh")


def _check_dense(frame: Frame) -> None:
    _check_camera(frame)
    if not is_dense(frame.measured):
        raise InputError("its depth is too sparse to make a surface as it is; leave out --job none.")


def _add(volume: Volume, frame: Frame, result: Result, plan: Plan, meshing: Meshing, done: float) -> float:
    """Returns the share of the pixels that went in. With this frame, the share `done` of the frames is."""
    assert frame.world_from_camera is not None
    size = size_of(result.depth)
    camera = metric_camera(frame, "A mesh").resized(size)
    certain = trusted(result, meshing.max_uncertainty or CLOUD_LIMIT, 1)
    if meshing.max_uncertainty is not None:
        require_uncertainty(result)
    elif result.uncertainty is not None:
        certain &= result.uncertainty <= plan.trusted_error
    depth = cloud_depth(result, camera, math.inf)
    depth = np.where(certain & (depth <= plan.reach), depth, 0)
    try:
        volume.add(
            depth, None if frame.image is None else resize_image(frame.image, size), camera, frame.world_from_camera
        )
    except VolumeFullError:
        raise InputError(
            f"the volume reached its limit of {MOST_BLOCKS * BLOCK**3 / 1e6:.0f} million voxels at frame {frame.name}, "
            f"{done:.0%} of the way. Give --voxel {rounded_up(1.2 * plan.voxel / math.sqrt(done)):g}, lower "
            "--max-depth, or fuse the capture in parts."
        ) from None
    return np.count_nonzero(depth) / depth.size
