"""ROS bags. Each cloud or depth message makes a frame, with the image whose header stamp is nearest."""

from collections import Counter, defaultdict
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import compress
from pathlib import Path
from warnings import warn

import numpy as np

from depthloom.captures.formats import Capture, Entry, Query
from depthloom.errors import InputError
from depthloom.geometry.poses import invert, is_known, nearest_stamps
from depthloom.geometry.sweep import Partner, Sweep, period_of
from depthloom.io.calibration import calibration_files
from depthloom.ros import realsense
from depthloom.ros.messages import LIVOX
from depthloom.ros.reader import Bag, is_bag
from depthloom.ros.recording import Recording, World
from depthloom.ros.rig import CameraOptions, Rig, require_joined
from depthloom.ros.tf import TransformBuffer
from depthloom.ros.topics import Topic, choose_cameras, choose_measurements, choose_pictures, survey

LAYOUT = "ROS bag"
PRIORITY = 10
LISTS_ALL_CAMERAS = True  # so that the bag is indexed once


def recognises(path: Path, query: Query) -> bool:
    return is_bag(path)


def list_capture(path: Path, query: Query) -> Capture:
    if query.image:
        raise InputError("a bag's images come from the bag; choose them with --image-topic, not --image.")
    reader = _BagReader(path, query)
    with closing(reader.recording):
        return reader.capture()


class _BagReader:
    def __init__(self, path: Path, query: Query) -> None:
        self._query, tf = query, TransformBuffer(query.max_gap, query.max_gap)
        with closing(Bag(path)) as bag:
            topics = survey(bag)
            if not bag.tf_topics:
                realsense.add_frames(bag, topics, tf)
            self._sensors = choose_measurements(topics, query.depth_topic or (), query.needs_maps)
            self._pictures = choose_pictures(topics, query.image_topic or (), self._sensors)
            infos = None if query.is_calibrated else query.info_topic or ()
            in_file = (query.camera or ()) if query.calib else None
            self._cameras = choose_cameras(topics, self._sensors[0], self._pictures, infos, in_file)
            if len(self._cameras) > 1 and query.poses is not None:
                raise InputError("--poses holds one camera's poses; run each camera by itself, or use the bag's poses.")
            names = in_file or [""] * len(self._cameras)
            self._options = [CameraOptions(query.calib, name, query.rectified, query.fov) for name in names]
            used = [topics[each.info.topic] for pair in self._cameras.values() for each in pair if each.info]
            self.recording = Recording(bag, [*self._sensors, *self._pictures, *used], tf)
            step, self._units = realsense.depth_units(bag, self._sensors[0].name)
        self._paths = [path, *bag.files, *(calibration_files(query.calib) if query.calib else ())]
        self._step, self._infos = step or 0.001, [topic.info for topic in topics.values() if topic.info]
        sensor, pictures = next(iter(self._cameras.values()))
        self._frames = pictures.camera_frame or sensor.frame, sensor.frame
        self._worlds = list(self.recording.worlds(self._frames if query.poses is None or self._sensors[1:] else ()))
        self._stamps = self.recording.times[sensor.name].stamps
        self._origins: dict[str, str] = {}  # camera name -> where its calibration comes from
        self._sweeps = {topic.name: self._sweep(topic) for topic in self._sensors}
        self._merged = {topic: self._pair(topic, "go without") for topic in self._sensors[1:]}
        for topic in self._merged:
            require_joined(tf, sensor.frame, topic.frame, "Record the transform, or give --depth-topic once.")

    def capture(self) -> Capture:
        """Frames are named and ordered by header stamp, within each stretch between restarts of the bag's clock."""
        query, names, repeats = self._query, {}, Counter[int]()
        for item in np.concatenate(self.recording.stretches).tolist():
            stamp = int(self._stamps[item])
            names[item] = f"{stamp:019d}" + (f"-{repeats[stamp]}" if repeats[stamp] else "")
            repeats[stamp] += 1
        cameras = [self._entries(*each, names) for each in zip(self._cameras, self._options, strict=True)]
        origins = {
            "image": ", ".join(topic.name for topic in self._pictures),
            "calibration": query.calib.name if query.calib else " and ".join(filter(None, self._origins.values())),
            "poses": " and ".join({world.origin: None for world in self._worlds if world.origin}),
        }
        uses = {"camera": query.calib, "info_topic": not query.is_calibrated, "rectified": origins["calibration"]}
        moves = any(world.frame or world.tf.moves(*self._frames) for world in self._worlds)
        uses["tolerance"] = bool(self._pictures or self._merged or moves)
        return Capture(
            LAYOUT,
            [entries[item] for item in names for entries in cameras if item in entries],
            self._paths,
            origins,
            query,
            used={"depth_topic", "image_topic", "calib", "fov", *(option for option, use in uses.items() if use)},
            losses=self.recording.losses,
            step=self._step,
            may_have_lines=not self._merged and self._sensors[0].kind != LIVOX,
            close=self.recording.close,
        )

    def _entries(self, camera: str, options: CameraOptions, names: dict[int, str]) -> dict[int, Entry]:
        """One camera's entries, keyed by the index of the cloud or depth message."""
        (sensor, pictures), recording = self._cameras[camera], self.recording
        has_pictures = pictures.name not in ("", sensor.name)
        image_of = self._pair(pictures, "are left out") if has_pictures else list(range(len(names)))
        read = recording.scan if sensor.is_cloud else partial(recording.depth, step=self._step, units=self._units)
        own, seen = recording.over_time(sensor), recording.over_time(pictures)
        groups = defaultdict(list)  # frames share a Rig until the clock restarts or a CameraInfo changes
        for number, stretch in enumerate(recording.stretches):
            for item in filter(lambda item: image_of[item] >= 0, stretch.tolist()):
                groups[number, own[item], seen[image_of[item]]].append(item)
        entries, motions = {}, {}
        for (number, *topics), items in groups.items():
            world = self._worlds[number]
            rig = Rig(world.tf, world.frame, self._stamps[items], topics[0], topics[1], options, self._infos)
            self._origins.setdefault(camera, rig.camera.origin)
            if (key := (number, rig.camera.from_frame.tobytes())) not in motions:  # reuse across rigs, as when zooming
                motions[key] = rig.trajectories(self._stamps[recording.stretches[number]])
            trajectory, sweep = motions[key][0], replace(self._sweeps[sensor.name], trajectory=motions[key][1])
            for index, item in compress(enumerate(items), rig.is_placed):
                entries[item] = Entry(
                    f"{camera}/{names[item]}".lstrip("/"),
                    partial(read, sensor.name, item),
                    partial(recording.picture, pictures.name, image_of[item]) if has_pictures else None,
                    partial(rig.calibration, index) if rig.has_calibration else None,
                    suffix=".png" if sensor.form in ("16UC1", "mono16") else ".npy",
                    picture_nanoseconds=recording.stamp(pictures.name, image_of[item]) if has_pictures else None,
                    trajectory=trajectory,
                    sweep=replace(sweep, partners=partial(self._partners, world, item)) if self._merged else sweep,
                    **rig.placement(index),
                )
        if not entries:
            raise rig.unplaced_error()
        if unplaced := sum(map(len, groups.values())) - len(entries):
            link = f"transform from {sensor.frame!r} to {rig.camera.frame!r}"
            warn(f"{unplaced} of {len(names)} frames have no {link} on /tf, and are left out.", stacklevel=1)
        return entries

    def _pair(self, other: Topic, consequence: str) -> list[int]:
        """For each measurement, the index of `other`'s nearest message, or -1 and a warning with `consequence`."""
        times, tolerance = self.recording.times[other.name], self._query.max_gap
        items, gaps = np.zeros(len(self._stamps), int), np.full(len(self._stamps), np.inf)
        for stretch, offered in zip(self.recording.stretches, times.indices_during(self.recording.spans), strict=True):
            if len(offered):
                nearest, gaps[stretch] = nearest_stamps(self._stamps[stretch], times.stamps[offered])
                items[stretch] = offered[nearest]
        partner = f"{'scan' if other.is_cloud else 'image'} on {other.name}"
        if gaps.min() > tolerance:
            raise InputError(
                f"no {partner} is within {tolerance:g} s of a message on {self._sensors[0].name}; the nearest is "
                f"{gaps.min():.3g} s away. Raise --tolerance, or check that the sensors share a clock."
            )
        if lacking := (gaps > tolerance).sum():
            message = f"{lacking} of {len(gaps)} frames have no {partner} within --tolerance {tolerance:g} s"
            warn(f"{message}, and {consequence}.", stacklevel=1)
        return list(np.where(gaps <= tolerance, items, -1).tolist())

    def _sweep(self, topic: Topic) -> Sweep:
        stamps, logged = self.recording.times[topic.name]
        period, lag = period_of(stamps.tolist()), np.median(logged - stamps) / 1e9
        # A sweep is logged after it ends. If the stamp is under one period before the log time, it must mark the end.
        return Sweep(topic.is_deskewed, period=period, is_stamped_last=bool(0 < lag < 0.9 * (period or 0)))

    def _partners(self, world: World, item: int) -> list[Partner]:
        """The other LiDARs' scans nearest in time to measurement `item`, with their transforms to the first LiDAR."""
        partners, frame, now, between = [], self._sensors[0].frame, int(self._stamps[item]), world.tf.between
        for topic, other in ((topic, items[item]) for topic, items in self._merged.items() if items[item] >= 0):
            then = self.recording.stamp(topic.name, other)
            (mount,) = between(frame, topic.frame, [then])
            (placed,) = invert(between(world.frame, frame, [now])) @ between(world.frame, topic.frame, [then])
            if is_known(mount):
                scan, placed = self.recording.scan(topic.name, other), placed if is_known(placed) else mount
                partners.append(Partner(scan, self._sweeps[topic.name], (then - now) / 1e9, mount, placed))
            else:
                warn(f"some scans on {topic.name} have no transform on /tf, and are not merged.", stacklevel=1)
        return partners
