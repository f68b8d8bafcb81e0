"""A quick test of a run's first frames, which warns when scan and image disagree."""

from dataclasses import replace
from warnings import warn

import numpy as np

from depthloom.alignment import search
from depthloom.alignment.features import find_features
from depthloom.alignment.tiles import MIN_EDGE_SCORE, Tiles, joined, score_tiles, total_edge_score
from depthloom.captures.frame import Frame
from depthloom.geometry.maps import size_of
from depthloom.geometry.projection import unproject
from depthloom.geometry.scan import Scan

_MAX_FRAMES, _MAX_CAMERAS = 6, 12
_GOOD_ANGLE, _GOOD_LENGTH = np.radians(0.5), 0.3  # radians and metres by which even a good rig may seem off
# The least match score of a correct rig, interpolated by edge score: a scan with more edges matches more strongly.
_EDGE_SCORES, _MIN_MATCHES = (40, 130, 400), (3.5, 4.2, 5)


class AlignmentCheck:
    """Call `see` on each frame, then `finish`. Each returns the warning that it issued; a camera gets at most one."""

    def __init__(self) -> None:
        self._frames_left: dict[str, int] = {}  # all three dicts are keyed by camera name
        self._tiles: dict[str, list[Tiles]] = {}
        self._complaints: dict[str, str | None] = {}

    def see(self, frame: Frame) -> str | None:
        name, image, rig = frame.name.rpartition("/")[0], frame.image, frame.calibration
        left = self._frames_left.get(name, _MAX_FRAMES if len(self._frames_left) < _MAX_CAMERAS else 0)
        if not left or image is None or rig is None or (scan := scan_of(frame)) is None:
            return None
        self._frames_left[name], is_settled = left - 1, False
        rig = rig.resized(size_of(image)) if rig.size else rig.fitted(size_of(image))
        if features := find_features(scan, rig, 0):
            self._tiles.setdefault(name, []).append(score_tiles(features, image, rig).pooled())
            self._complaints[name], is_settled = _judge(self._tiles[name])
        return self._conclude(name) if is_settled or left == 1 else None

    def finish(self) -> str | None:
        return " ".join(filter(None, map(self._conclude, self._frames_left))) or None

    def _conclude(self, camera: str) -> str | None:
        self._frames_left[camera], self._tiles[camera] = 0, []
        if (complaint := self._complaints.pop(camera, None)) is None:
            return None
        message = f"scan and picture disagree{f' for {camera}' * bool(camera)}: {complaint}"
        warn(message, stacklevel=1)
        return message


def scan_of(frame: Frame) -> Scan | None:
    """The frame's points in the depth sensor's own axes, or None if no rig transform applies, as with COLMAP."""
    rig = frame.calibration
    if rig is None or frame.scale is not None:
        return None
    if frame.scan is not None:
        return frame.scan
    if rig.depth_camera is None or rig.camera_from_lidar is None or frame.depth is None:
        return None
    seen = Scan(unproject(frame.depth, rig.resized(size_of(frame.depth)))).returns()
    return replace(seen.moved(np.linalg.inv(rig.camera_from_lidar)), origins=None)


def _judge(frames: list[Tiles]) -> tuple[str | None, bool]:
    """Return a description of the misalignment or None, and whether alignment is so clear that checking can stop."""
    tiles, edge_score = joined(frames), total_edge_score(frames)
    turns = search.rotations(tiles)
    shifts = search.translations(tiles, turns.chance)
    unturned = turns.within(_GOOD_ANGLE)
    as_given = max(unturned, shifts.within(np.inf, _GOOD_LENGTH))
    angle, length = np.degrees(np.linalg.norm(turns.best)), np.linalg.norm(shifts.best[3:])
    # With few edges a wrong fit can score high by chance, so demand a higher score.
    # Scores are z-scores, and the best of all the changes tried reaches about 5 by chance alone.
    convincing = max(6.5, unturned + 1.2) if edge_score > MIN_EDGE_SCORE else max(7.5, unturned + 2)
    is_turned = turns.top > max(convincing, as_given, shifts.top - 1) and angle > 0.6
    if shifts.top > max(convincing, as_given + 1.6, turns.top + is_turned) and length > 1.3 * _GOOD_LENGTH:
        return (
            f"they fit better with the camera about {length:.1f} m from where the rig has it. The picture may be "
            "another camera's or another moment's; check --camera, the pairing of the frames, and the translation."
        ), False
    if is_turned:
        return f"they fit better with the rig turned by about {angle:.1f}°. `depthloom calibrate` refines it.", False
    if edge_score > _EDGE_SCORES[0] and unturned < np.interp(edge_score, _EDGE_SCORES, _MIN_MATCHES):
        return (
            "their edges do not match. The picture may be another camera's or another moment's, or the rig may be "
            "far off. See `depthloom project --preview`; `depthloom calibrate` mends a rotation of a few degrees."
        ), False
    return None, bool(turns.top > max(8, shifts.top - 1) and angle < 0.35)
