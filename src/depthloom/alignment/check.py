"""A quick test of a run's first frames, which warns when scan and picture disagree."""

from dataclasses import dataclass, field
from typing import NamedTuple
from warnings import warn

import numpy as np

from depthloom.alignment.cues import find_cues
from depthloom.alignment.measurements import scan_of
from depthloom.alignment.search import search_rotations, search_translations
from depthloom.alignment.tiles import AMPLE, Tiles, joined, promise_of, score_tiles
from depthloom.captures.frame import Frame, size_of
from depthloom.geometry.calibration import Calibration
from depthloom.geometry.scan import Scan

_FRAMES, _CAMERAS = 6, 12  # the most that are looked at
_GOOD_ANGLE, _GOOD_LENGTH = np.radians(0.5), 0.3  # a good rig may seem so far off, as when its sweeps are skewed
_PROMISES, _LEAST_MATCHES = (40, 130, 400), (3.5, 4.2, 5)  # what a scan and its own picture hardly ever fall below


class Verdict(NamedTuple):
    complaint: str | None = None
    is_settled: bool = False  # whether more frames would be a waste


@dataclass
class _Evidence:
    frames_left: int = _FRAMES
    tiles: list[Tiles] = field(default_factory=list)
    complaint: str | None = None


class AlignmentCheck:
    """Show it every frame, then call `finish`. It warns at most once a camera, and each call returns what it warned."""

    def __init__(self) -> None:
        self._cameras: dict[str, _Evidence] = {}

    def see(self, frame: Frame) -> str | None:
        camera = frame.name.rpartition("/")[0]
        if frame.image is None or frame.calibration is None or not self._wants(camera):
            return None
        scan = scan_of(frame)
        return None if scan is None else self.add(scan, frame.image, frame.calibration, camera)

    def add(self, scan: Scan, image: np.ndarray, calibration: Calibration, camera: str = "") -> str | None:
        if not self._wants(camera):
            return None
        evidence, is_settled = self._cameras.setdefault(camera, _Evidence()), False
        evidence.frames_left -= 1
        calibration = calibration.resized(size_of(image)) if calibration.size else calibration.fitted(size_of(image))
        if cues := find_cues(scan, calibration, 0):
            evidence.tiles.append(score_tiles(cues, image, calibration).pooled(by_range=True))
            evidence.complaint, is_settled = judge(evidence.tiles)
        return self._conclude(camera) if is_settled or not evidence.frames_left else None

    def finish(self) -> str | None:
        return " ".join(filter(None, map(self._conclude, self._cameras))) or None

    def _wants(self, camera: str) -> bool:
        return self._cameras[camera].frames_left > 0 if camera in self._cameras else len(self._cameras) < _CAMERAS

    def _conclude(self, camera: str) -> str | None:
        complaint, self._cameras[camera] = self._cameras[camera].complaint, _Evidence(frames_left=0)
        if complaint is None:
            return None
        message = f"scan and picture disagree{f' for {camera}' * bool(camera)}: {complaint}"
        warn(message, stacklevel=1)
        return message


def judge(frames: list[Tiles]) -> Verdict:
    """Scores are in standard deviations of chance. Among all the changes tried, chance alone reaches about 5."""
    tiles, promise = joined(frames), promise_of(frames)
    turns = search_rotations(tiles)
    shifts = search_translations(tiles, turns.chance)
    unturned = turns.within(_GOOD_ANGLE)
    as_given = max(unturned, shifts.within(np.inf, _GOOD_LENGTH))
    angle, length = np.degrees(np.linalg.norm(turns.best)), np.linalg.norm(shifts.best[3:])
    # With few tiles, one lucky fit goes further.
    convincing = max(6.5, unturned + 1.2) if promise > AMPLE else max(7.5, unturned + 2)
    is_turned = turns.top > max(convincing, as_given, shifts.top - 1) and angle > 0.6
    if shifts.top > max(convincing, as_given + 1.6, turns.top + is_turned) and length > 1.3 * _GOOD_LENGTH:
        return Verdict(
            f"they fit better with the camera about {length:.1f} m from where the rig has it. The picture may be "
            "another camera's or another moment's; check --camera, the pairing of the frames, and the translation."
        )
    if is_turned:
        return Verdict(f"they fit better with the rig turned by about {angle:.1f}°. `depthloom calibrate` refines it.")
    if promise > _PROMISES[0] and unturned < np.interp(promise, _PROMISES, _LEAST_MATCHES):
        return Verdict(
            "their edges do not match. The picture may be another camera's or another moment's, or the rig may be "
            "far off. See `depthloom project --preview`; `depthloom calibrate` mends a rotation of a few degrees."
        )
    return Verdict(is_settled=bool(turns.top > max(8, shifts.top - 1) and angle < 0.35))
