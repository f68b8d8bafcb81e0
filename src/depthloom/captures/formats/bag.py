"""ROS bags. A frame is a measurement, with the picture whose header stamp is nearest."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from warnings import warn

import numpy as np

from depthloom.captures.capture import Capture, Entry
from depthloom.captures.inputs import Query
from depthloom.captures.pairing import nearest_stamps, warn_of_unpaired
from depthloom.errors import InputError
from depthloom.geometry.deskewing import Partner, Sweep, period_of
from depthloom.geometry.maps import size_of
from depthloom.geometry.poses import invert, is_known
from depthloom.io.calibration import calibration_files
from depthloom.ros import realsense
from depthloom.ros.messages import LIVOX
from depthloom.ros.reader import Bag, is_bag
from depthloom.ros.recording import Recording, World
from depthloom.ros.rig import CameraOptions, Rig, require_joined
from depthloom.ros.tf import TransformBuffer
from depthloom.ros.topics import (
    Topic,
    Topics,
    choose_info,
    choose_measurements,
    choose_pictures,
    depth_info,
    short_names,
    survey,
)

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
        entries = reader.entries()
    origins = {
        "image": ", ".join(topic.name for topic in reader.pictures),
        "calibration": query.calib.name if query.calib else " and ".join(filter(None, reader.origins.values())),
        "poses": " and ".join({world.origin: None for world in reader.worlds if world.origin}),
    }
    moves = any(world.frame or world.tf.moves(*reader.frames) for world in reader.worlds)
    uses = {
        "camera": query.calib,
        "info_topic": not query.is_calibrated,
        "rectified": origins["calibration"],
        "tolerance": reader.pictures or reader.sensors[1:] or moves,
    }
    return Capture(
        LAYOUT,
        entries,
        [path, *reader.files, *(calibration_files(query.calib) if query.calib else ())],
        origins,
        query,
        used={"depth_topic", "image_topic", "calib", "fov", *(option for option, use in uses.items() if use)},
        losses=reader.recording.losses,
        step=reader.step,
        may_have_lines=len(reader.sensors) == 1 and reader.sensors[0].kind != LIVOX,
        close=reader.recording.close,
    )


class _BagReader:
    def __init__(self, path: Path, query: Query) -> None:
        self._query, tf = query, TransformBuffer(query.max_gap, query.max_gap)
        with closing(Bag(path)) as bag:
            self.files = bag.files
            is_realsense = any(map(realsense.STREAM.fullmatch, bag.types))
            topics = realsense.as_ros(bag, survey(bag), tf) if is_realsense else survey(bag)
            self.sensors = choose_measurements(topics, query.depth_topic or (), query.needs_maps)
            self.pictures = choose_pictures(topics, query.image_topic or (), self.sensors)
            self._cameras = _cameras(topics, self.sensors[0], self.pictures, query)
            infos = [each.info.topic for camera in self._cameras.values() for each in camera[:2] if each.info]
            self.recording = Recording(bag, [*self.sensors, *self.pictures, *map(topics.__getitem__, infos)], tf)
            step, self._units = realsense.depth_units(bag, self.sensors[0].name) if is_realsense else (None, {})
        self.step, self._infos = step or 0.001, [topic.info for topic in topics.values() if topic.info]
        sensor, pictures, _ = next(iter(self._cameras.values()))
        self.frames = pictures.camera_frame or sensor.frame, sensor.frame
        self.worlds = list(self.recording.worlds(self.frames if query.poses is None or self.sensors[1:] else ()))
        self._stamps = self.recording.times[sensor.name].stamps
        self.origins: dict[str, str] = {}  # of each camera's calibration

    def entries(self) -> list[Entry]:
        """Stretch by stretch, in the order of the measurements' stamps, which name them."""
        sweeps = self._sweeps()
        cameras = {name: self._camera_entries(name, sweeps) for name in self._cameras}
        entries, repeats = [], Counter[int]()
        for item in np.concatenate(self.recording.stretches).tolist():
            stamp = int(self._stamps[item])
            leaf = f"{stamp:019d}" + (f"-{repeats[stamp]}" if repeats[stamp] else "")
            repeats[stamp] += 1
            entries += [own[item](f"{name}/{leaf}".lstrip("/")) for name, own in cameras.items() if item in own]
        return entries

    def _camera_entries(self, name: str, sweeps: list[Sweep]) -> dict[int, partial[Entry]]:
        """By the measurements' items. Each still lacks its name."""
        (sensor, pictures, _), recording, entries = self._cameras[name], self.recording, {}
        shown, is_paired = np.arange(len(self._stamps)), np.ones(len(self._stamps), bool)
        if has_pictures := pictures.name not in ("", sensor.name):
            shown, is_paired = self._pair(pictures)
        if not is_paired.all():
            partner = f"image on {pictures.name}" if name else "image"
            warn_of_unpaired(int((~is_paired).sum()), len(shown), partner, self._query.max_gap)
        depth = partial(recording.depth, step=self.step, units=self._units)
        read, unplaced, motions = recording.scan if sensor.is_cloud else depth, 0, {}
        for number, items, rig in self._rigs(name, shown):
            camera = rig.camera
            self.origins.setdefault(name, camera.origin)
            if (key := (number, camera.from_frame.tobytes())) not in motions:  # a zooming camera has many rigs
                motions[key] = rig.trajectories(self._stamps[recording.stretches[number]])
            for index, item in enumerate(items):
                if rig.mounts is not None and not is_known(rig.mounts[index]):
                    unplaced += 1
                elif is_paired[item]:
                    entries[item] = partial(
                        Entry,
                        measured=partial(read, sensor.name, item),
                        image=partial(recording.picture, pictures.name, int(shown[item])) if has_pictures else None,
                        calibration=partial(rig.calibration, index) if rig.has_calibration else None,
                        nanoseconds=int(self._stamps[item]),
                        picture_nanoseconds=recording.stamp(pictures.name, shown[item]) if has_pictures else None,
                        world_from_camera=rig.poses[index] if is_known(rig.poses[index]) else None,
                        suffix=".png" if sensor.form in ("16UC1", "mono16") else ".npy",
                        frame_id=camera.frame,
                        camera_from_frame=camera.from_frame,
                        trajectory=motions[key][0],
                        sweep=replace(sweeps[item], trajectory=motions[key][1]),
                    )
        link = f"transform from {sensor.frame!r} to {camera.frame!r}"
        if unplaced == len(shown):
            raise InputError(
                f"/tf has no {link} at the stamps of {sensor.name}; check that they share a clock, or give --calib a "
                "file with the transform."
            )
        if unplaced:
            warn(f"{unplaced} of {len(shown)} frames have no {link} on /tf, and are left out.", stacklevel=1)
        return entries

    def _rigs(self, name: str, shown: np.ndarray) -> Iterator[tuple[int, list[int], Rig]]:
        """One for each stretch and each change of CameraInfo, with the stretch's number and the measurements' items."""
        sensor, pictures, options = self._cameras[name]
        own = self._over_time(sensor, sensor.name)
        seen = self._over_time(pictures, pictures.name or sensor.name)
        for number, (stretch, world) in enumerate(zip(self.recording.stretches, self.worlds, strict=True)):
            groups = defaultdict(list)
            for item in stretch.tolist():
                groups[own[item], seen[shown[item]]].append(item)
            for pair, items in groups.items():
                yield number, items, Rig(world.tf, world.frame, self._stamps[items], *pair, options, self._infos)

    def _over_time(self, topic: Topic, paced_by: str) -> list[Topic]:
        """The topic with the CameraInfo in force at each item of `paced_by`."""
        if topic.size is None and topic.role in ("depth", "image"):
            with suppress(InputError):  # which the frame will report
                is_depth, recording = topic.name == self.sensors[0].name, self.recording
                pixels = recording.depth(topic.name, 0).values if is_depth else recording.picture(topic.name, 0)
                topic = replace(topic, size=size_of(pixels))
        infos = self.recording.infos(topic.info, paced_by)
        # The first image's size holds until a CameraInfo states another.
        versions = {
            info: replace(
                topic, info=info, size=info.size if info and infos[0] and info.size != infos[0].size else topic.size
            )
            for info in set(infos)
        }
        return [versions[info] for info in infos]

    def _pair(self, other: Topic) -> tuple[np.ndarray, np.ndarray]:
        """For each measurement, the nearest item of `other` in its stretch, and whether that is near enough."""
        times, tolerance = self.recording.times[other.name], self._query.max_gap
        items, gaps = np.zeros(len(self._stamps), int), np.full(len(self._stamps), np.inf)
        for stretch, share in zip(self.recording.stretches, times.shared_out(self.recording.spans), strict=True):
            if len(share):
                nearest, gaps[stretch] = nearest_stamps(self._stamps[stretch], times.stamps[share])
                items[stretch] = share[nearest]
        if gaps.min() > tolerance:
            raise InputError(
                f"no {'scan' if other.is_cloud else 'image'} on {other.name} is within {tolerance:g} s of a message on "
                f"{self.sensors[0].name}; the nearest is {gaps.min():.3g} s away. Raise --tolerance, or check that the "
                "sensors share a clock."
            )
        return items, gaps <= tolerance

    def _sweeps(self) -> list[Sweep]:
        """Each measurement's, which reads the other LiDARs' nearest scans if there are any."""
        first, *others = (self._sweep(topic) for topic in self.sensors)
        sweeps, pairs = [first] * len(self._stamps), []
        for topic, sweep in zip(self.sensors[1:], others, strict=True):
            remedy = "Record the transform, or give --depth-topic once."
            require_joined(self.worlds[0].tf, self.sensors[0].frame, topic.frame, remedy)
            items, is_paired = self._pair(topic)
            if lacking := int((~is_paired).sum()):
                message = f"{lacking} of {len(items)} scans have no partner on {topic.name}"
                warn(f"{message} within --tolerance {self._query.max_gap:g} s, and go without.", stacklevel=1)
            pairs.append((topic, sweep, items, is_paired))
        for stretch, world in zip(self.recording.stretches, self.worlds, strict=True):
            for item in stretch if pairs else ():
                near = [(topic, sweep, items[item]) for topic, sweep, items, is_paired in pairs if is_paired[item]]
                sweeps[item] = replace(first, partners=partial(self._partners, world, self._stamps[item], near))
        return sweeps

    def _sweep(self, topic: Topic) -> Sweep:
        stamps, logged = self.recording.times[topic.name]
        period, lag = period_of(stamps.tolist()), np.median(logged - stamps) / 1e9
        # A sweep is recorded once it is over, so a stamp under a turn before that is not its start's.
        return Sweep(topic.is_deskewed, period=period, is_stamped_last=bool(0 < lag < 0.9 * (period or 0)))

    def _partners(self, world: World, stamp: int, near: list[tuple[Topic, Sweep, int]]) -> list[Partner]:
        partners, frame, between = [], self.sensors[0].frame, world.tf.between
        for topic, sweep, item in near:
            then = self.recording.stamp(topic.name, item)
            (mount,) = between(frame, topic.frame, [then])
            (placed,) = invert(between(world.frame, frame, [stamp])) @ between(world.frame, topic.frame, [then])
            if is_known(mount):
                scan, placed = self.recording.scan(topic.name, item), placed if is_known(placed) else mount
                partners.append(Partner(scan, sweep, (then - stamp) / 1e9, mount, placed))
            else:
                warn(f"some scans on {topic.name} have no transform on /tf, and are not merged.", stacklevel=1)
        return partners


def _cameras(
    topics: Topics, sensor: Topic, pictures: Sequence[Topic], query: Query
) -> dict[str, tuple[Topic, Topic, CameraOptions]]:
    """By their names, which are empty for a lone one: the first arguments of each camera's `Rig`."""
    infos = () if query.is_calibrated else query.info_topic or ()
    entries = query.camera or () if query.calib else ()  # of the calibration file
    count = max(len(pictures), len(infos), len(entries), 1)
    for flag, values, is_needed in (("--info-topic", infos, infos), ("--camera", entries, query.calib and count > 1)):
        if is_needed and (len(values) < count or 0 < len(pictures) < count):
            raise InputError(f"with several cameras, give {flag} for each --image-topic, in the same order.")
    if count > 1 and not pictures and not sensor.is_cloud:
        raise InputError("a depth image is moved to other cameras only with their pictures; give each --image-topic.")
    if count > 1 and query.poses is not None:
        raise InputError("--poses holds one camera's poses; run each camera by itself, or use the bag's poses.")
    cameras = {}
    for index, name in enumerate(
        short_names(entries or [each.name for each in pictures] or infos) if count > 1 else [""]
    ):
        seen, options = (
            pictures[index] if pictures else Topic() if sensor.is_cloud else sensor,
            CameraOptions(query.rectified, query.fov),
        )
        if query.calib is not None:
            options = options.with_file(query.calib, entries[index] if entries else None)
        elif query.fov is None:
            seen = replace(seen, info=choose_info(topics, seen, infos[index] if infos else None))
            if seen.info is None and sensor.is_cloud:
                raise InputError("no CameraInfo in the bag goes with the image; give --info-topic, or --calib.")
        own = depth_info(topics, sensor, seen) if pictures and not sensor.is_cloud else None
        cameras[name] = replace(sensor, info=own), seen, options
    return cameras
