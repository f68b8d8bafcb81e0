"""Frames from a bag: each scan or depth image, with the image whose header stamp is nearest."""

from collections import Counter
from collections.abc import Generator
from functools import partial
from pathlib import Path

import numpy as np

from depthloom.captures.cursor import Cursor
from depthloom.captures.formats.bag_topics import Choices, wire
from depthloom.captures.inputs import TOLERANCE, Job
from depthloom.captures.listing import Entry, Listing
from depthloom.captures.pairing import nearest_stamps, warn_of_unpaired
from depthloom.errors import InputError
from depthloom.io.bag import messages
from depthloom.io.bag.reader import is_bag, open_bag
from depthloom.io.calibration import read_calibration
from depthloom.io.depth import DepthMap
from depthloom.io.reading import decoding
from depthloom.io.units import PRESETS

LAYOUT = "ROS bag"


def recognises(path: Path, job: Job) -> bool:
    return is_bag(path)


def list_capture(
    path: Path,
    *,
    job: Job,
    image: Path | None = None,
    calib: Path | None = None,
    camera: str | None = None,
    rectified: bool | None = None,
    fov: float | None = None,
    depth_topic: list[str] | None = None,
    image_topic: list[str] | None = None,
    info_topic: list[str] | None = None,
    tolerance: float = TOLERANCE,
) -> Listing:
    if image is not None:
        raise InputError("a bag's images come from the bag; choose them with --image-topic, not --image.")
    given = read_calibration(calib, camera, rectified=rectified) if calib else None
    named = (names[-1] if names else None for names in (depth_topic, image_topic, info_topic))
    with open_bag(path) as bag:
        topics = bag.sensor_topics()
        wiring = wire(bag, topics, Choices(given, fov, rectified, *named), job)
        stamps: dict[str, list[int]] = {topic: [] for topic in (wiring.depth_topic, wiring.image_topic) if topic}
        for topic, content in bag.raw_messages(*stamps):
            stamps[topic].append(bag.stamp(content))

    def stream(topic: str, first: int) -> Generator[tuple[int, object], None, None]:
        with open_bag(path) as bag:
            for index, message in enumerate(bag.raw_messages(topic)):
                if index >= first:
                    yield index, bag.decode(*message)

    cursors = {topic: Cursor(partial(stream, topic)) for topic in stamps}

    def measured(index: int) -> DepthMap | np.ndarray:
        message = cursors[wiring.depth_topic].get(index)
        with decoding(f"a message on {wiring.depth_topic}", "points" if wiring.is_cloud else "depth"):
            return messages.to_points(message) if wiring.is_cloud else messages.to_depth(message)

    def picture(topic: str, index: int, _: object) -> np.ndarray:
        with decoding(f"a message on {topic}", "an image"):
            return messages.to_image(cursors[topic].get(index))

    def close() -> None:
        for cursor in cursors.values():
            cursor.close()

    wanted, pictures = stamps[wiring.depth_topic], {}
    if topic := wiring.image_topic or "":
        if len(stamps[topic]) > 1 and not np.ptp(stamps[topic]):
            raise InputError(f"every header on {topic} has one stamp, so none pairs; use --image-topic none.")
        nearest, gaps = nearest_stamps(wanted, stamps[topic])
        if gaps.min() > tolerance:
            raise InputError(
                f"no image on {topic} is within {tolerance:g} s of a message on {wiring.depth_topic}; the "
                f"nearest is {gaps.min():.3g} s away. Raise --tolerance, or check that the sensors share a clock."
            )
        warn_of_unpaired(int((gaps > tolerance).sum()), len(gaps), "image", tolerance)
        pictures = {i: partial(picture, topic, int(nearest[i])) for i in np.flatnonzero(gaps <= tolerance).tolist()}
    is_integer = not wiring.is_cloud and messages.encoding_of(topics[wiring.depth_topic][1]) in ("16UC1", "mono16")
    entries, repeats, calibration = [], Counter[int](), wiring.calibration
    for index, stamp in sorted(enumerate(wanted), key=lambda item: item[1]):
        name = f"{stamp:019d}" + (f"-{repeats[stamp]}" if repeats[stamp] else "")
        repeats[stamp] += 1
        if not topic or index in pictures:
            entry = Entry(
                name,
                partial(measured, index),
                pictures.get(index),
                (lambda: calibration) if calibration else None,
                nanoseconds=stamp,
                suffix=".png" if is_integer else ".npy",
                frame_id=wiring.frame_id,
            )
            entries.append(entry)
    paths = [each for each in (path, calib) if each]
    return Listing(
        LAYOUT, entries, paths, {"image": topic}, PRESETS["mm"], unused=() if calib else ("camera",), close=close
    )
