"""Made-up frames that go the whole way, so that all is imported and compiled before a real one comes."""

import warnings
from dataclasses import replace

import numpy as np

from depthloom.errors import InputError
from depthloom.geometry.calibration import Calibration, Size
from depthloom.geometry.point_cloud import Cloud
from depthloom.geometry.projection import unproject
from depthloom.node.health import ERROR
from depthloom.node.service import Service
from depthloom.node.settings import Settings
from depthloom.node.topics import Publishers, find_inputs
from depthloom.ros.composing import Composer, Link, Origin

USUAL_SIZE = 480, 640
_FRAMES, _PERIOD = 4, 10**8


def warm_up(settings: Settings, size: Size, takes_scans: bool) -> None:
    """The engine compiles for each frame size, so `size` should be the output's."""
    settings = replace(settings, calib=None, camera=None, fixed_frame=None, size=None, unit=None, max_wait=0)
    service, composer = Service(settings, find_inputs(lambda _: None), Publishers()), Composer()
    camera, generator = Calibration.from_fov(70, size), np.random.default_rng(0)
    floor = np.linspace(8, 2, size[0], dtype=np.float32)[:, None].repeat(size[1], axis=1)
    service.receive("tf_static", composer.transforms([Link(0, "camera", "lidar", (0, 0, 0, 0, 0, 0, 1))]))
    for number in range(1, _FRAMES + 1):
        origin = Origin(number * _PERIOD, "camera")
        pose = Link(origin.nanoseconds, "odom", "camera", (0.01 * number, 0, 0, 0, 0, 0, 1))
        if number > 2:  # until then, the motion comes from the scans
            service.receive("tf", composer.transforms([pose]))
        service.receive("camera_info", composer.info(camera, origin))
        if number < _FRAMES:
            service.receive("image", composer.image(generator.integers(0, 256, (*size, 3), np.uint8), "rgb8", origin))
        depth = floor * (generator.random(size) < (0.05 if takes_scans else 0.9))
        if takes_scans:
            points = unproject(depth, camera)
            scan = Cloud(points, np.ones(len(points), bool))
            service.receive("points", composer.cloud(scan, origin._replace(frame_id="lidar")))
        else:
            step = 2 if settings.job == "upsample" else 1
            service.receive("depth", composer.image(depth[::step, ::step], "32FC1", origin))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            service.step(0)
        level, text, _ = service.status()
        if level == ERROR:
            raise InputError(f"the model cannot run with these settings: {text}")
