"""Each call, command and writer at 320×240 and at 4 megapixels, beside a peer that does the same job.

python benchmarks/features.py [PART ...] [--size WxH ...]. Needs the dev extra.
"""

import argparse
import io
import shutil
import tempfile
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path

import cv2
import numpy as np
import open3d
import pyrealsense2 as rs
import torch
from ip_basic import ip_basic
from timing import holed_frame, milliseconds, small_frame, street_frame

import depthloom
from depthloom import cli
from depthloom.evaluation.methods import CLASSICAL
from depthloom.geometry import Calibration
from depthloom.geometry.point_cloud import Cloud
from depthloom.geometry.projection import unproject
from depthloom.io.calibration import encode_rig
from depthloom.io.cloud_writer import write_cloud
from depthloom.io.depth import Encoding, read_depth, write_depth
from depthloom.io.image import read_image
from depthloom.node.framing import find_inputs
from depthloom.node.service import Service
from depthloom.node.settings import Settings
from depthloom.ros.composing import Composer, Origin
from depthloom.ros.messages import Link
from depthloom.synthetic import streets
from depthloom.synthetic.raycast import Pinhole, cast, render
from depthloom.synthetic.textures import make_textures

FOV, FRAMES, VOXEL = 70, 4, 0.02
NAME = "1700000000.{}00000.png"  # a bag needs stamps
geometry = open3d.t.geometry


def realsense_filters(depth, *, temporal):
    """A call that puts a frame through the filters that librealsense recommends, from its software device."""
    device, stream, intrinsics, queue = rs.software_device(), rs.video_stream(), rs.intrinsics(), rs.frame_queue(1)
    sensor, (height, width) = device.add_sensor("depth"), depth.shape
    intrinsics.width, intrinsics.height, intrinsics.fx, intrinsics.fy = width, height, width, width
    stream.type, stream.fmt, stream.width, stream.height = rs.stream.depth, rs.format.z16, width, height
    stream.bpp, stream.fps, stream.intrinsics = 2, 30, intrinsics
    profile = sensor.add_video_stream(stream)
    sensor.add_read_only_option(rs.option.depth_units, 0.001)
    sensor.add_read_only_option(rs.option.stereo_baseline, 50)
    sensor.open(profile)
    sensor.start(queue)
    smoothers = [rs.spatial_filter(), *[rs.temporal_filter()] * temporal]
    filters = [rs.disparity_transform(True), *smoothers, rs.disparity_transform(False), rs.hole_filling_filter()]

    def run(device=device):  # the device must outlive its sensor
        given = rs.software_video_frame()
        given.pixels, given.bpp, given.stride, given.depth_units = np.uint16(1000 * depth), 2, 2 * width, 0.001
        given.profile = profile.as_video_stream_profile()
        sensor.on_video_frame(given)
        frame = queue.wait_for_frame()
        for each in filters:
            frame = each.process(frame)
        return np.array(frame.get_data())

    return run


def calls(size, _):
    street, holed, small = street_frame(size), holed_frame(size), small_frame(size)
    camera = Calibration.from_fov(FOV, size)
    smoother = partial(CLASSICAL["complete"]["smoother"], size=size)
    for model in ("dcga-lite", "dcga-nano"):
        ours = partial(depthloom.complete, *street, model=model)
        yield f"`complete`, `{model}`", ours, "ip_basic's method", partial(ip_basic, street[0])
    prior = cv2.GaussianBlur(depthloom.complete(*street).depth, (0, 0), 3) ** -1
    alone = partial(depthloom.complete, *street)
    yield "`complete` with a prior", partial(alone, prior=prior), "without", alone
    yield "`denoise`", partial(depthloom.denoise, *holed), "librealsense", realsense_filters(holed[0], temporal=False)
    enlarge = partial(CLASSICAL["upsample"]["smoother"], *small, size)
    yield "`upsample` ×4", partial(depthloom.upsample, *small), "OpenCV's smoother", enlarge
    yield "`complete`, holes", partial(depthloom.complete, *holed), "OpenCV's smoother", partial(smoother, *holed)
    scan, intrinsics = unproject(street[0], camera), open3d.core.Tensor(camera.intrinsics)
    theirs = partial(geometry.PointCloud(scan).project_to_depth_image, *size[::-1], intrinsics, depth_max=1e3)
    yield "`project`", partial(depthloom.project, scan, camera), "Open3D", theirs


def history(size, _):
    camera, street, holed = Calibration.from_fov(FOV, size), street_frame(size), holed_frame(size)

    def streamed(job, frame):
        call, numbers = getattr(depthloom.Stream(camera), job), count()
        return lambda: call(*frame, world_from_camera=np.eye(4) + np.eye(4, k=3) * 0.002 * (next(numbers) % 2))

    for job, frame in (("complete", street), ("denoise", holed), ("upsample", small_frame(size))):
        yield f"`Stream.{job}`", streamed(job, frame), "one frame", partial(getattr(depthloom, job), *frame)
    yield "`Stream.denoise`", streamed("denoise", holed), "librealsense", realsense_filters(holed[0], temporal=True)


def clouds(size, folder):
    camera, (depth, image) = Calibration.from_fov(FOV, size), holed_frame(size)
    result, intrinsics = depthloom.complete(depth, image), open3d.core.Tensor(camera.intrinsics)

    def theirs(**options):
        frame = geometry.RGBDImage(geometry.Image(image), geometry.Image(result.depth))
        return geometry.PointCloud.create_from_rgbd_image(frame, intrinsics, depth_scale=1, depth_max=1e3, **options)

    ours = partial(depthloom.to_cloud, result, camera, image)
    yield "`valid`", partial(result.valid_within, 0.05), "`complete`", partial(depthloom.complete, depth, image)
    yield "`to_cloud`", ours, "Open3D", theirs
    yield "the same, with normals", partial(ours, normals=True), "Open3D", partial(theirs, with_normals=True)
    yield "the same, in 2 cm voxels", partial(ours, voxel=VOXEL), "Open3D", lambda: theirs().voxel_down_sample(VOXEL)
    cloud, path = ours(), str(folder / "cloud.ply")
    copy = geometry.PointCloud({"positions": cloud.points, "colors": cloud.colours})
    save = partial(open3d.t.io.write_point_cloud, path, copy)
    yield "writing PLY", partial(write_cloud, path, cloud), "Open3D", save
    yield "reading PLY", partial(depthloom.read_points, path), "Open3D", partial(open3d.t.io.read_point_cloud, path)


def files(size, folder):
    (depth, image), path = holed_frame(size), str(folder / "depth.png")
    dense, millimetres = depthloom.complete(depth, image).depth, Encoding(np.dtype(np.uint16), 0.001)
    yield (
        "writing a depth PNG",
        lambda: write_depth(path, millimetres.encode(dense)),
        "OpenCV",
        lambda: cv2.imwrite(path, np.rint(1000 * dense).astype(np.uint16)),
    )
    yield "reading it", partial(read_depth, path), "OpenCV", lambda: np.float32(cv2.imread(path, cv2.IMREAD_UNCHANGED))
    for kind in ("PNG", "JPEG"):
        cv2.imwrite(path := str(folder / f"image.{kind.lower()}"), image)
        yield f"reading a {kind} picture", partial(read_image, path), "OpenCV", partial(cv2.imread, path)


def node(size, _):
    """From the bytes of a frame's messages to those of its depth, with the history."""
    (depth, image), camera, composer = street_frame(size), Calibration.from_fov(FOV, size), Composer()
    points = unproject(depth, camera)
    scan = Cloud(points, np.ones(len(points), bool))

    def served(*topics):
        service = Service(Settings(model="dcga-nano", cloud=True), find_inputs(lambda _: None), topics.__contains__)
        service.receive("tf_static", composer.transforms([Link(0, "camera", "lidar", (0, 0, 0, 0, 0, 0, 1))]))
        stamps = count(10**8, 10**8)

        def run():
            origin = Origin(stamp := next(stamps), "camera")
            service.receive(
                "tf", composer.transforms([Link(stamp, "odom", "camera", (0, 0, 1e-11 * stamp, 0, 0, 0, 1))])
            )
            service.receive("camera_info", composer.info(camera, origin))
            service.receive("image", composer.image(image, "rgb8", origin))
            service.receive("points", composer.cloud(scan, origin._replace(frame_id="lidar")))
            assert {"depth/image", *topics} <= dict(service.step(1)).keys()

        return run

    alone = partial(depthloom.complete, depth, image, model="dcga-nano")
    yield "the node", served(), "`complete`", alone
    yield "the same, with its cloud", served("depth/points"), "`complete`", alone


def run_command(folder, *words):
    """Run a command in this process. IN stands for `folder`, and OUT for an empty one inside it."""
    (out := folder / "out").mkdir()
    try:
        with redirect_stdout(io.StringIO()), redirect_stderr(errors := io.StringIO()):
            cli.main([word.replace("OUT", "IN/out").replace("IN/", f"{folder}/") for word in words])
    except SystemExit as end:
        assert not end.code, errors.getvalue()
    shutil.rmtree(out)


def commands(size, folder):
    """A command in a warm process on a folder of `FRAMES`, beside as many calls."""
    (depth, image), small = holed_frame(size), small_frame(size)[0]
    for name, pixels in (("depth", np.uint16(1000 * depth)), ("small", np.uint16(1000 * small)), ("image", image)):
        (folder / name).mkdir()
        for number in range(FRAMES):
            cv2.imwrite(str(folder / name / NAME.format(number)), pixels)
    np.savetxt(folder / "poses.txt", [np.eye(4).ravel()] * FRAMES)

    def command(job, source, *words):
        run_command(folder, job, f"IN/{source}", "--image=IN/image", "--unit=mm", f"--fov={FOV}", *words)

    def repeated(job, frame):
        return lambda: [getattr(depthloom, job)(frame, image).depth.shape for _ in range(FRAMES)]

    for job, source, frame in (("complete", "depth", depth), ("denoise", "depth", depth), ("upsample", "small", small)):
        yield f"`{job}` to PNG", partial(command, job, source, "-oOUT/depth"), "the calls", repeated(job, frame)
    for name, *words in (
        ("`--cloud`", "-oOUT/depth", "--cloud=OUT/clouds"),
        ("`--preview`", "-oOUT/depth", "--preview=OUT/previews"),
        *((f"to `.{suffix}`", f"-oOUT/depth.{suffix}") for suffix in ("mcap", "db3", "bag")),
    ):
        yield (
            f"`complete` {name}",
            partial(command, "complete", "depth", *words),
            "the calls",
            repeated("complete", depth),
        )
    scores = partial(command, "evaluate", "depth", "--protocol=holes")
    yield "`evaluate`, with its classical methods", scores, "the calls", repeated("complete", depth)
    fuse = partial(command, "fuse", "depth", "--poses=IN/poses.txt", "-oOUT/mesh.ply", f"--voxel={VOXEL}")
    yield "`fuse`", fuse, "Open3D, with no model", partial(fused, folder, Calibration.from_fov(FOV, size))
    tracked = partial(command, "fuse", "depth", "--track", "-oOUT/mesh.ply", f"--voxel={VOXEL}")
    yield "`fuse --track`", tracked, "with poses", fuse


def scans(size, folder):
    """The commands that take `FRAMES` 64-line scans and their rig, and `export`."""
    camera_from_lidar = np.array([(0, -1, 0, 0), (0, 0, -1, 0), (1, 0, 0, 0), (0, 0, 0, 1.0)])
    rig = replace(Calibration.from_fov(FOV, size), camera_from_lidar=camera_from_lidar)
    (folder / "rig.yaml").write_bytes(encode_rig(rig))
    textures = make_textures(rng := np.random.default_rng(0))
    up, around = np.radians(np.meshgrid(np.linspace(2, -24, 64), np.arange(-40, 40, 0.18), indexing="ij"))
    rays = np.stack((-np.sin(around) * np.cos(up), -np.sin(up), np.cos(around) * np.cos(up)), -1)
    for name in ("scans", "image"):
        (folder / name).mkdir()
    for number in range(FRAMES):
        scene, camera = streets.street(rng, len(textures)), Pinhole(*size, rig.intrinsics[0, 0], *rig.intrinsics[:2, 2])
        distance, hit = cast(scene, np.zeros(3), rays)
        np.save(
            folder / f"scans/{number}.npy",
            np.float32(rays[hit >= 0] * distance[hit >= 0, None] @ camera_from_lidar[:3, :3]),
        )
        cv2.imwrite(str(folder / f"image/{number}.png"), np.uint8(255 * render(scene, camera, textures)[0]))

    def projected():
        view = open3d.core.Tensor(rig.intrinsics), open3d.core.Tensor(camera_from_lidar), 256.0, 255.0
        for path in folder.glob("scans/*"):
            depth = geometry.PointCloud(np.load(path)).project_to_depth_image(*size[::-1], *view)
            cv2.imwrite(str(folder / "projected.png"), np.uint16(np.asarray(depth)))

    command, given = partial(run_command, folder), ("--image=IN/image", "--calib=IN/rig.yaml")
    yield "`project`", partial(command, "project", "IN/scans", *given, "-oOUT/depth"), "Open3D and OpenCV", projected
    complete = "`complete`", partial(command, "complete", "IN/scans", *given, "-oOUT/depth")
    yield "`calibrate`", partial(command, "calibrate", "IN/scans", *given, "-oOUT/rig.yaml"), *complete
    tuning = "finetune", "--from=dcga-nano", "--steps=10", "--data=IN/scans"
    yield "`train finetune`, 10 steps", partial(command, "train", *tuning, *given, "-oOUT/run"), *complete
    export = partial(command, "export", "dcga-nano", f"--size={size[1]}x{size[0]}", "--precision=int8", "-oOUT/a.onnx")
    frame = torch.ones(1, 1, *size), torch.ones(1, 3, *size)
    theirs = partial(torch.onnx.export, depthloom.load_model("dcga-nano"), frame, folder / "plain.onnx", verbose=False)
    yield "`export`", export, "PyTorch's exporter", theirs


def fused(folder, camera):
    grid = geometry.VoxelBlockGrid(("tsdf", "weight", "color"), [open3d.core.float32] * 3, (1, 1, 3), VOXEL)
    view = open3d.core.Tensor(camera.intrinsics), open3d.core.Tensor(np.eye(4)), 1000.0, 100.0
    for number in range(FRAMES):
        depth, image = (open3d.t.io.read_image(str(folder / name / NAME.format(number))) for name in ("depth", "image"))
        grid.integrate(grid.compute_unique_block_coordinates(depth, *view), depth, image, *view)
    open3d.t.io.write_triangle_mesh(str(folder / "mesh.ply"), grid.extract_triangle_mesh(1.0))


PARTS = {part.__name__: part for part in (calls, history, clouds, files, node, commands, scans)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}; by default, all")
    parser.add_argument("--size", nargs="+", default=["320x240", "2304x1728"])
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()}")
    cli.keep_freed_memory()
    open3d.utility.set_verbosity_level(open3d.utility.VerbosityLevel.Error)
    sizes = [tuple(map(int, each.split("x")))[::-1] for each in arguments.size]
    print("| ms | beside |", *(f"{each} | peer | ratio |" for each in arguments.size))
    print("|---|---|" + "---:|" * 3 * len(sizes))
    for part in arguments.parts or PARTS:
        with tempfile.TemporaryDirectory() as scratch:
            each_size = [PARTS[part](size, Path(tempfile.mkdtemp(dir=scratch))) for size in sizes]
            for rows in zip(*each_size, strict=True):
                cells = []
                for size, (_, ours, _, theirs) in zip(sizes, rows, strict=True):
                    is_large = np.prod(size) > 1e6
                    repeats = 1 if part == "scans" or (part == "commands" and is_large) else 3 if is_large else 15
                    own, other = milliseconds(ours, theirs, repeats=repeats)
                    cells.append(f"{own:.1f} | {other:.1f} | {own / other:.1f} |")
                print(f"| {rows[0][0]} | {rows[0][2]} |", *cells, flush=True)
