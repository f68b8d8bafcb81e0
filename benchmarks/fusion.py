"""How near `depthloom fuse` comes to a capture's own measurements, and how its memory grows.

    python benchmarks/fusion.py accuracy CAPTURE [--unit mm] [--points N] [--track] [--picture F.png] [-- FUSE_OPTIONS]
    python benchmarks/fusion.py memory [FRAMES ...] [-- FUSE_OPTIONS]

With --points, `fuse` gets so many random measurements of each frame, and is still scored against them all.
With --track, its poses are withheld; they only place the measurements that the mesh is scored against.
`memory` circles in one simulated room for more and more frames. It needs Linux.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import open3d
from scipy.spatial import KDTree

import depthloom
from depthloom.geometry.projection import unproject
from depthloom.synthetic import indoors, raycast, textures
from depthloom.synthetic.builder import rotation

SAMPLES = 100_000
WITHIN = (0.02, 0.05)
LAP = 25  # frames


def fuse(source, mesh, options):
    """Its peak memory in MB, and its CPU time."""
    process = subprocess.Popen([sys.executable, "-m", "depthloom", "fuse", source, "-o", mesh, *options])
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("fuse failed")
    return usage.ru_maxrss / 1024, usage.ru_utime + usage.ru_stime


def write_capture(folder, intrinsics, frames):
    """Each frame is an image, depth in metres, and a pose."""
    for part in ("depth", "image"):
        (folder / part).mkdir(parents=True)
    poses = []
    for number, (image, depth, pose) in enumerate(frames):
        cv2.imwrite(str(folder / f"image/{number:05}.png"), image[..., ::-1])
        np.save(folder / f"depth/{number:05}.npy", depth.astype(np.float32))
        poses.append(pose.ravel())
    np.savetxt(folder / "poses.txt", poses)
    np.savetxt(folder / "K.txt", intrinsics)
    return folder


def sampled(depth, count, rng):
    kept = np.zeros(depth.shape, bool)
    kept.flat[rng.choice(np.flatnonzero(depth), count, replace=False)] = True
    return depth * kept


def measurements(frame):
    pose = frame.world_from_camera
    return unproject(frame.depth, frame.calibration) @ pose[:3, :3].T + pose[:3, 3]


def row(name, distances):
    cells = [f"{100 * each:.2f}" for each in (distances.mean(), *np.percentile(distances, (50, 95)))]
    print(f"| {name} |", " | ".join(cells + [f"{100 * (distances < each).mean():.1f}" for each in WITHIN]), "|")


def render(scene, mesh, camera, pose):
    """The mesh in its colours, and shaded."""
    size = camera.size
    rays = scene.create_rays_pinhole(camera.intrinsics, np.linalg.inv(pose), size[1], size[0])
    hits = {name: values.numpy() for name, values in scene.cast_rays(rays).items()}
    found = np.isfinite(hits["t_hit"])
    u, v = hits["primitive_uvs"][found].T
    corners = np.asarray(mesh.vertex_colors)[np.asarray(mesh.triangles)[hits["primitive_ids"][found]]]
    coloured, shaded = np.full((2, *size, 3), (0.1, 0.1, 0.25))
    coloured[found] = np.einsum("kn,nkc->nc", np.array([1 - u - v, u, v]), corners)
    shaded[found] = 0.55 + 0.45 * (hits["primitive_normals"][found] @ pose[:3, :3] @ (0.4, -0.65, -0.65))[:, None]
    return np.hstack([coloured, shaded])


def picture(scene, mesh, frames):
    """From the first and the middle frame's places, and from above and behind."""
    middle = frames[len(frames) // 2]
    away = np.eye(4)
    away[:3, :3] = rotation((-0.35, 0, 0)) @ rotation((0, -0.2, 0))
    away[:3, 3] = np.median(middle.depth[middle.depth > 0]) * np.array((0.3, -0.7, -0.8))
    poses = frames[0].world_from_camera, middle.world_from_camera, middle.world_from_camera @ away
    pixels = np.vstack([render(scene, mesh, middle.calibration, pose) for pose in poses])
    return np.rint(255 * pixels[..., ::-1].clip(0, 1)).astype(np.uint8)


def accuracy(arguments, options, scratch):
    frames = list(depthloom.open_capture(arguments.capture, unit=arguments.unit))
    if arguments.track:
        first, options = np.linalg.inv(frames[0].world_from_camera), [*options, "--track"]
        frames = [replace(each, world_from_camera=first @ each.world_from_camera) for each in frames]
    source, rng = arguments.capture, np.random.default_rng(0)
    if arguments.points:
        thinned = ((each.image, sampled(each.depth, arguments.points, rng), each.world_from_camera) for each in frames)
        source = write_capture(scratch / "points", frames[0].calibration.intrinsics, thinned)
    elif arguments.unit:
        options = [*options, "--unit", arguments.unit]
    memory, seconds = fuse(source, scratch / "mesh.ply", options)
    mesh = open3d.io.read_triangle_mesh(str(scratch / "mesh.ply"))
    scene = open3d.t.geometry.RaycastingScene()
    scene.add_triangles(open3d.t.geometry.TriangleMesh.from_legacy(mesh))
    points = np.concatenate([measurements(frame) for frame in frames])
    open3d.utility.random.seed(0)
    surface = np.asarray(mesh.sample_points_uniformly(SAMPLES).points)
    # One measurement for each small cell, so that what many frames saw from close by counts no more than the rest.
    cells = np.unique(np.floor(points / WITHIN[0]).astype(np.int64) @ (1, 2**21, 2**42), return_index=True)[1]
    print(f"{len(frames)} frames, {mesh.get_surface_area():.1f} m², {memory:.0f} MB, {seconds:.1f} s of CPU")
    print("| cm | mean | median | 95th percentile |", *(f"% within {100 * each:g} |" for each in WITHIN))
    print("|---|" + "---:|" * (3 + len(WITHIN)))
    row("mesh to measurements", KDTree(points, balanced_tree=False, compact_nodes=False).query(surface)[0])
    for name, among in (("measurements to mesh", points), ("measured surface to mesh", points[cells])):
        row(name, scene.compute_distance(rng.choice(among, SAMPLES).astype(np.float32)).numpy())
    if arguments.picture:
        cv2.imwrite(str(arguments.picture), picture(scene, mesh, frames))


def lap(camera):
    """A turn about the spot, with a little sway."""
    rng = np.random.default_rng(2)
    patterns = textures.make_textures(rng)
    room = indoors.room(rng, len(patterns))
    for angle in np.linspace(0, 2 * np.pi, LAP, endpoint=False):
        pose, solids = np.eye(4), room.solids.copy()
        pose[:3, :3], pose[:3, 3] = rotation((0, 0.5 * np.sin(angle), 0)), (0.2 * np.sin(angle), 0, 0.2 * np.cos(angle))
        solids["centre"], solids["axes"] = (
            (solids["centre"] - pose[:3, 3]) @ pose[:3, :3],
            solids["axes"] @ pose[:3, :3],
        )
        image, depth = raycast.render(raycast.Scene(solids, room.sun, room.ambient, room.sky), camera, patterns)
        yield np.rint(255 * image.clip(0, 1)).astype(np.uint8), depth, pose


def memory(arguments, options, scratch):
    camera, rng = raycast.Pinhole(240, 320, 290, 159.5, 119.5), np.random.default_rng(0)
    intrinsics = [[camera.focal, 0, camera.centre_x], [0, camera.focal, camera.centre_y], [0, 0, 1]]
    views, peaks = list(lap(camera)), {}
    for count in arguments.frames:
        repeated = (views[number % LAP] for number in range(count))
        noisy = ((image, depth * rng.normal(1, 0.003, depth.shape), pose) for image, depth, pose in repeated)
        peaks[count] = fuse(write_capture(scratch / str(count), intrinsics, noisy), scratch / "mesh.ply", options)
    print("| frames | peak MB | over the first | CPU seconds |\n|---:|---:|---:|---:|")
    for count, (peak, seconds) in peaks.items():
        print(f"| {count} | {peak:.0f} | {peak / peaks[arguments.frames[0]][0]:.2f} | {seconds:.0f} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(required=True)
    (command := commands.add_parser("accuracy")).set_defaults(measure=accuracy)
    command.add_argument("capture", type=Path)
    command.add_argument("--unit")
    command.add_argument("--points", type=int)
    command.add_argument("--track", action="store_true")
    command.add_argument("--picture", type=Path)
    (command := commands.add_parser("memory")).set_defaults(measure=memory)
    command.add_argument("frames", type=int, nargs="*", default=[25, 250])
    split = [*sys.argv, "--"].index("--")
    arguments = parser.parse_args(sys.argv[1:split])
    with tempfile.TemporaryDirectory() as folder:
        arguments.measure(arguments, sys.argv[split + 1 :], Path(folder))
