"""Run `depthloom fuse`: open the capture, find any missing poses, predict and integrate each frame's depth."""

import math
import sys
from contextlib import closing
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np

from depthloom.captures.capture import Capture
from depthloom.captures.frame import Frame
from depthloom.captures.inputs import Inputs
from depthloom.captures.opening import open_recorded
from depthloom.errors import InputError
from depthloom.fusion.frames import default_job, mesh_camera, sized_for_mesh
from depthloom.fusion.poses import posed_frames
from depthloom.fusion.settings import FusedJob, Meshing
from depthloom.fusion.sizing import VolumePlan, plan_volume, rounded_up
from depthloom.fusion.thin import thin_pixels
from depthloom.fusion.tracking import track, with_tracked_poses
from depthloom.fusion.trajectory import is_own_trajectory, write_trajectory
from depthloom.fusion.volume import BLOCK, MOST_BLOCKS, Volume, load_open3d
from depthloom.geometry.maps import is_dense, resize_image, size_of
from depthloom.inference import DEFAULT_FILLER
from depthloom.io.atomic import atomic_path, remove_abandoned
from depthloom.io.guard import Guard
from depthloom.io.mesh_writer import MESH_SUFFIXES, is_own_mesh, write_mesh
from depthloom.pipeline import ranks
from depthloom.pipeline.predict import Predict, load_predictor, predictions
from depthloom.pipeline.priors import with_priors
from depthloom.pipeline.products import valid_mask
from depthloom.pipeline.report import Report
from depthloom.pipeline.settings import Runtime
from depthloom.result import Result


def run(inputs: Inputs, output: Path, meshing: Meshing, runtime: Runtime) -> int:
    recorded, job = _open(inputs, meshing, runtime)
    capture = _prepared(recorded, job, meshing)
    guard = Guard([*capture.files_read(), runtime.model, meshing.filler], meshing.overwrite)
    guard.check("-o", output, MESH_SUFFIXES, is_own_mesh)
    guard.check_folder("-o", output.parent)  # in an input folder, a later run would read the mesh as a LiDAR scan
    if meshing.poses_out:
        guard.check("--poses-out", meshing.poses_out, [".txt"], is_own_trajectory)
    open3d = load_open3d()
    if runtime.threads is not None:
        open3d.utility.set_max_threads(runtime.threads)

    @cache
    def load() -> Predict:
        options = {"size": inputs.size, "filler": meshing.filler or DEFAULT_FILLER}
        return _as_measured if job == "none" else load_predictor(job, runtime, meshing.prior, **options)

    report = Report([output], len(capture) == 1, capture.losses)
    has_poses = inputs.poses or any(entry.world_from_camera is not None for entry in recorded.entries)
    if is_tracked := meshing.track or not has_poses:
        print("tracking the camera; the world is the first camera's frame", file=sys.stderr)
        # The tracking pass has no motion to deskew by.
        unposed = replace(with_tracked_poses(recorded, {}), query=replace(recorded.query, deskew=None))
        poses = track(_prepared(unposed, job, meshing), load, report)
        recorded = with_tracked_poses(recorded, poses)
        capture = _prepared(recorded, job, meshing).only(poses)
    if meshing.poses_out:  # saved now, so that the tracking is not lost if the fusion fails
        write_trajectory(meshing.poses_out, recorded.sequences()[0])
    capture, survey = posed_frames(capture, meshing.trust_poses or is_tracked)
    plan = plan_volume(capture, survey, meshing)
    print(f"job: {job}; voxel: {plan.voxel:g}{plan.unit}; depth up to {plan.reach:g}{plan.unit}", file=sys.stderr)
    volume, shares = Volume(plan.voxel, plan.origin, plan.blocks), 0.0
    results = predictions(capture, capture.entries, load, report, history=meshing.history, check=mesh_camera)
    remove_abandoned([output])
    with atomic_path(output) as partial_path:  # opened before fusing, so that an unwritable folder fails early
        with closing(results):
            for frame, result in results:
                report.written += 1
                shares += _add(volume, frame, result, plan, meshing, report.written / len(capture))
        if not report.written:
            raise InputError("every frame failed, so no mesh is written; the causes are above.")
        mesh, share = volume.mesh(), shares / report.written
        if not len(mesh.triangles):
            raise InputError(
                f"no surface came of it, so no mesh is written: {share:.1%} of the pixels were certain enough, no sky, "
                f"and within {plan.reach:g}{plan.unit}. Raise --max-uncertainty or --max-depth, or lower --voxel."
            )
        write_mesh(partial_path, mesh, plan.voxel / 200)
        guard.check("-o", output, is_ours=is_own_mesh)  # check again, as a file may have appeared during the run
    frames = f"{report.written} frame{'s' * (report.written != 1)}"
    failed = f"; {len(report.failed)} failed" if report.failed else ""
    print(f"wrote {output}: {len(mesh.triangles):,} triangles, from {share:.0%} of the pixels of {frames}{failed}")
    return report.exit_status


def _open(inputs: Inputs, meshing: Meshing, runtime: Runtime) -> tuple[Capture, FusedJob]:
    if ranks.world_size() > 1:
        raise InputError("several ranks cannot fill one volume; run fuse without torchrun.")
    uses_model = meshing.history or meshing.max_uncertainty or replace(runtime, threads=None) != Runtime()
    if meshing.job == "none" and uses_model:
        raise InputError(
            "--job none runs no model; leave out --history, --max-uncertainty, --model, --device and --precision."
        )
    if meshing.track and inputs.poses:
        raise InputError("--track finds the poses, and --poses gives them; leave one of them out.")
    recorded = open_recorded(inputs, needs_maps=meshing.job not in (None, "complete") or bool(meshing.filler))
    print(recorded.summary, *(f"error: {loss}" for loss in recorded.losses), sep="\n", file=sys.stderr)
    if recorded.unit == "disparity":
        raise InputError(f"{recorded.root} holds disparity, and a mesh needs depth; convert it first.")
    job = meshing.job or ("denoise" if meshing.filler else "complete" if meshing.prior else default_job(recorded))
    if meshing.filler and job != "denoise":
        raise InputError(f"--filler fills the holes for denoise, and --job is {job}; leave one of them out.")
    if inputs.size and job in ("denoise", "none"):
        raise InputError(f"--size does not apply to the job {job}; leave it out, or give --job complete or upsample.")
    return recorded, job


def _prepared(recorded: Capture, job: FusedJob, meshing: Meshing) -> Capture:
    capture = recorded.prepared("denoise" if job == "none" else job)
    capture = with_priors(capture, meshing.prior) if meshing.prior else capture
    return capture if capture.query.size else capture.mapped(partial(sized_for_mesh, job=job))


def _as_measured(frame: Frame) -> Result:
    if not is_dense(frame.measured):
        raise InputError("its depth is too sparse to make a surface as it is; leave out --job none.")
    return Result(frame.measured)


def _add(volume: Volume, frame: Frame, result: Result, plan: VolumePlan, meshing: Meshing, done: float) -> float:
    """Integrate one frame, and return the fraction of its pixels used. `done` is the fraction of frames processed."""
    assert frame.world_from_camera is not None
    size = size_of(result.depth)
    camera = mesh_camera(frame).resized(size)
    used = valid_mask(result, meshing.max_uncertainty) & (result.depth <= plan.reach)
    if meshing.max_uncertainty is None and result.uncertainty is not None:
        used &= result.uncertainty <= plan.trusted_error  # a valid pixel may still be too coarse for these voxels
    depth = np.where(used, result.depth, 0)
    if frame.measured.shape == size and is_dense(frame.measured):  # denoising smooths a pale cable into its wall
        depth = np.where(thin_pixels(frame.measured) & (frame.measured <= plan.reach), frame.measured, depth)
    image = None if frame.image is None else resize_image(frame.image, size)
    if not volume.add(depth, image, camera, frame.world_from_camera):
        raise InputError(
            f"the volume reached its limit of {MOST_BLOCKS * BLOCK**3 / 1e6:.0f} million voxels at frame {frame.name}, "
            f"{done:.0%} of the way. Give --voxel {rounded_up(1.2 * plan.voxel / math.sqrt(done)):g}, lower "
            "--max-depth, or fuse the capture in parts."
        )
    return np.count_nonzero(depth) / depth.size
