"""ROS bags: `topics` chooses, `recording` indexes and reads, `views` and `world` place, and `entries` pairs."""

from collections.abc import Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

from depthloom.captures import additions
from depthloom.captures.formats.bag import realsense
from depthloom.captures.formats.bag.entries import list_entries
from depthloom.captures.formats.bag.merging import Clouds
from depthloom.captures.formats.bag.recording import Recording
from depthloom.captures.formats.bag.topics import (
    Topic,
    Topics,
    choose_info,
    choose_measurements,
    choose_pictures,
    short_names,
    survey,
)
from depthloom.captures.formats.bag.views import Request, Rig, calibrated
from depthloom.captures.formats.bag.world import find_world
from depthloom.captures.inputs import MAP_JOBS, TOLERANCE, Job
from depthloom.captures.listing import Listing
from depthloom.errors import InputError
from depthloom.io.reading import decoding
from depthloom.io.units import PRESETS
from depthloom.ros.reader import Bag, is_bag
from depthloom.ros.wire import Decoder, is_livox

LAYOUT = "ROS bag"


def recognises(path: Path, job: Job) -> bool:
    return is_bag(path)


def list_capture(
    path: Path,
    *,
    job: Job,
    image: Sequence[Path] = (),
    calib: Path | None = None,
    camera: Sequence[str] = (),
    rectified: bool | None = None,
    fov: float | None = None,
    poses: Path | None = None,
    depth_topic: Sequence[str] = (),
    image_topic: Sequence[str] = (),
    info_topic: Sequence[str] = (),
    tolerance: float = TOLERANCE,
) -> Listing:
    """All the cameras at once, so that the bag is indexed once."""
    if image:
        raise InputError("a bag's images come from the bag; choose them with --image-topic, not --image.")
    is_replaced = calib is not None or fov is not None
    with closing(Bag(path)) as bag:
        with decoding(path, "a ROS bag"):
            decoder = Decoder(bag.ros1, bag.definitions)
        topics = realsense.with_stream_frames(survey(bag, decoder))
        sensors = choose_measurements(topics, depth_topic, ("depth",) if job in MAP_JOBS else ("cloud", "depth"))
        sensor, pictures = sensors[0], choose_pictures(topics, image_topic, sensors)
        requests = _requests(topics, sensor, pictures, None if is_replaced else info_topic, camera if calib else ())
        if calib is not None:
            requests = calibrated(requests, calib, camera, rectified)
        if poses is not None and len(requests) > 1:
            raise InputError("--poses holds one camera's poses; run each camera by itself, or use the bag's poses.")
        recording = Recording(bag, decoder, [*sensors, *pictures])
        realsense.add_extrinsics(bag, decoder, recording.tree)
        step = realsense.depth_unit(bag, decoder, sensor) or PRESETS["mm"]

    rig, stamps = Rig(recording, topics, sensor, rectified, fov, tolerance), recording.stamps[sensor.name]
    with closing(recording):
        views = [rig.view(request) for request in requests]
    frames = [views[0].camera.frame, views[0].sensor_frame]
    world = find_world(recording, frames, stamps, tolerance) if poses is None or sensors[1:] else None
    clouds = Clouds(recording, sensors, world, tolerance)
    read = (
        partial(recording.scan, sensor.name)
        if sensor.role == "cloud"
        else partial(recording.depth, sensor.name, unit=step)
    )
    entries = [
        each
        for pair in zip(requests, views, strict=True)
        for each in list_entries(rig, *pair, world, read, clouds.sweep)
    ]

    origins = {
        "image": ", ".join(topic.name for topic in pictures),
        "calibration": calib.name if calib else " and ".join(view.origin for view in views if view.origin),
        "poses": world.origin if world else "",
    }
    by_stamp = pictures or sensors[1:] or world or poses or recording.tree.moves(frames[0], sensor.frame)
    uses = {
        "camera": calib,
        "info_topic": not is_replaced,
        "rectified": calib or origins["calibration"],
        "tolerance": by_stamp,
    }
    listing = Listing(
        LAYOUT,
        sorted(entries, key=lambda entry: entry.nanoseconds or 0),
        [each for each in (path, calib) if each],
        origins,
        step,
        unused=[option for option, use in uses.items() if not use],
        may_have_lines=len(sensors) == 1 and not is_livox(sensor.kind),
        close=recording.close,
    )
    return listing if poses is None else additions.with_poses(listing, poses, tolerance)


def _requests(
    topics: Topics, sensor: Topic, pictures: Sequence[Topic], infos: Sequence[str] | None, cameras: Sequence[str]
) -> list[Request]:
    """`infos` is None where no CameraInfo is wanted."""
    count = max(len(pictures), len(infos or ()), len(cameras), 1)
    for flag, values in (("--info-topic", infos), ("--camera", cameras)):
        if values and (len(values) < count or 0 < len(pictures) < count):
            raise InputError(f"with several cameras, give {flag} for each --image-topic, in the same order.")
    if count > 1 and not pictures and sensor.role != "cloud":
        raise InputError("a depth image is moved to other cameras only with their pictures; give each --image-topic.")
    names = short_names(cameras or [topic.name for topic in pictures] or infos or ()) if count > 1 else [""]
    requests = []
    for index, name in enumerate(names):
        own, info = pictures[index] if pictures else None, None
        if infos is not None:
            seen = own or (None if sensor.role == "cloud" else sensor)
            info = choose_info(topics, seen, infos[index] if infos else None)
            if info is None and sensor.role == "cloud":
                raise InputError("no CameraInfo in the bag goes with the image; give --info-topic, or --calib.")
        requests.append(Request(name, own, info))
    return requests
