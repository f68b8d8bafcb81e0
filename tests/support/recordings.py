"""Short recordings of `trees.scene`, as apps and vehicles save them."""

import json
import shutil
import zipfile
from io import BytesIO

import av
import lzfse
import numpy as np
import trees
from PIL import Image
from recorder import TO_OPTICAL, Recorder
from trees import CAMERA, SIZE, save, scene

SMALL = (12, 16)


def stray_scanner(root, frames=2):
    rows = [f"{100 + number / 60}, {number:06}, {number / 100}, 0, 0, 0, 0, 0, 1\n" for number in range(frames)]
    for number in range(frames):
        save(root / f"depth/{number:06}.png", scene(0, SMALL)[1], 1000)
    with av.open(str(root / "rgb.mp4"), "w") as video:
        stream = video.add_stream("mpeg4", rate=60, width=SIZE[1], height=SIZE[0])
        for picture in [*(av.VideoFrame.from_ndarray(scene(0)[0], "rgb24") for _ in rows), None]:
            video.mux(stream.encode(picture))
    np.savetxt(root / "camera_matrix.csv", CAMERA, delimiter=", ")
    (root / "odometry.csv").write_text("timestamp, frame, x, y, z, qx, qy, qz, qw\n" + "".join(rows))


def record3d(path, frames=2):
    sizes = dict(zip(("h", "w", "dh", "dw"), SIZE + SMALL, strict=True))
    poses = [[0, 0, 0, 1, number / 100, 0, 0] for number in range(frames)]
    Image.fromarray(scene(0)[0]).save(picture := BytesIO(), "JPEG")
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("metadata", json.dumps(sizes | {"fps": 60, "K": CAMERA.T.ravel().tolist(), "poses": poses}))
        for number in range(frames):
            archive.writestr(f"rgbd/{number}.jpg", picture.getvalue())
            archive.writestr(f"rgbd/{number}.depth", lzfse.compress(scene(0, SMALL)[1].tobytes()))


def kitti_drive(root, frames=2):
    """Driving east."""
    trees.scans(root, frames)
    for folder in ("velodyne_points", "image_02", "oxts"):
        (root / folder / "data").mkdir(parents=True)
        for name, ms in (("timestamps_start", 0), ("timestamps", 50), ("timestamps_end", 99)):
            times = [f"2011-09-26 14:14:10.{100 * number + ms:03}000000\n" for number in range(frames)]
            (root / folder / f"{name}.txt").write_text("".join(times))
    for number in range(frames):
        (root / f"velodyne/{number:06}.bin").rename(root / f"velodyne_points/data/{number:010}.bin")
        (root / f"image_2/{number:06}.png").rename(root / f"image_02/data/{number:010}.png")
        (root / f"oxts/data/{number:010}.txt").write_text(f"49 {8.4 + 1e-5 * number} 110" + " 0" * 27)
    for folder in ("velodyne", "image_2", "calib"):
        shutil.rmtree(root / folder)
    projection = " ".join(map(str, np.c_[CAMERA, np.zeros(3)].ravel()))
    entries = {"S_rect": f"{SIZE[1]} {SIZE[0]}", "R_rect": "1 0 0 0 1 0 0 0 1", "P_rect": projection}
    texts = {
        "cam_to_cam": "".join(f"{name}_0{camera}: {row}\n" for camera in range(4) for name, row in entries.items()),
        "velo_to_cam": "R: 0 -1 0 0 0 -1 1 0 0\nT: 0 0 0\n",
        "imu_to_velo": "R: 1 0 0 0 1 0 0 0 1\nT: 0 0 0\n",
    }
    for name, text in texts.items():
        (root.parent / f"calib_{name}.txt").write_text("calib_time: 09-Jan-2012 13:57:47\n" + text)


def mcap(path, lidars=("",), cameras=("/camera",), frames=2):
    """A lone file, with PREFIX/points of each LiDAR, and PREFIX/image_raw of each camera."""
    bag = Recorder(path.with_name("mcap"))
    bag.link("base", "lidar", (0, 0, 0))
    bag.link("base", "optical", (0, 0, 0), TO_OPTICAL)
    for number in range(frames):
        image, depth = scene(number)
        rows, columns = np.nonzero(trees.sparse(depth))
        x, y, z = np.linalg.solve(CAMERA, [columns, rows, np.ones_like(rows)]) * depth[rows, columns]
        bag.link("odom", "base", (0, 0, 0), ms=100 * number)
        for prefix in lidars:
            bag.cloud(f"{prefix}/points", 100 * number, np.column_stack([z, -x, -y]))
        for prefix in cameras:
            bag.image(f"{prefix}/image_raw", "optical", 100 * number, image, "rgb8")
            bag.info(f"{prefix}/camera_info", "optical", CAMERA, SIZE)
    bag.save()
    next(path.with_name("mcap").glob("*.mcap")).rename(path)
    shutil.rmtree(bag.name)


def pcd(path, points):
    header = "VERSION 0.7\nFIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nCOUNT 1 1 1\n"
    header += f"WIDTH {len(points)}\nHEIGHT 1\nVIEWPOINT 0 0 0 1 0 0 0\nPOINTS {len(points)}\nDATA binary\n"
    path.write_bytes(header.encode() + points.astype("<f4").tobytes())
