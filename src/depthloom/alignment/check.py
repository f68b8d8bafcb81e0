"""A quick test of a run's first frames, which warns when scan and picture disagree."""

from typing import NamedTuple
from warnings import warn

import numpy as np

from depthloom.alignment.cues import find_cues
from depthloom.alignment.measurements import scan_of
from depthloom.alignment.search import search_rotations
from depthloom.alignment.tiles import Tiles, joined, score_tiles
from depthloom.camera.calibration import Calibration
from depthloom.camera.scan import Scan
from depthloom.captures.frame import Frame, size_of

_FRAMES = 6
_STEP, _REACH = np.radians(0.15), 16


class Verdict(NamedTuple):
    complaint: str | None = None
    is_settled: bool = False  # whether more frames would be a waste


class AlignmentCheck:
    """Show it every frame, then call `finish`. It warns at most once a camera, and each call returns what it warned."""

    def __init__(self) -> None:
        self._tiles: dict[str, list[Tiles]] = {}
        self._seen: dict[str, int] = {}
        self._complaints: dict[str, str | None] = {}

    def see(self, frame: Frame) -> str | None:
        camera = frame.name.rpartition("/")[0]
        if frame.image is None or frame.calibration is None or self._seen.get(camera, 0) >= _FRAMES:
            return None
        scan = scan_of(frame)
        return None if scan is None else self.add(scan, frame.image, frame.calibration, camera)

    def add(self, scan: Scan, image: np.ndarray, calibration: Calibration, camera: str = "") -> str | None:
        if self._seen.get(camera, 0) >= _FRAMES:
            return None
        self._seen[camera] = self._seen.get(camera, 0) + 1
        calibration = calibration.resized(size_of(image)) if calibration.size else calibration.fitted(size_of(image))
        if cues := find_cues(scan, calibration, 0):
            tiles = self._tiles.setdefault(camera, [])
            tiles.append(score_tiles(cues, image, calibration, _STEP, _REACH).pooled(by_range=True))
            self._complaints[camera], is_settled = judge(tiles)
            if is_settled:
                self._seen[camera] = _FRAMES
        return self._conclude(camera) if self._seen[camera] == _FRAMES else None

    def finish(self) -> str | None:
        return " ".join(filter(None, map(self._conclude, list(self._complaints)))) or None

    def _conclude(self, camera: str) -> str | None:
        self._tiles.pop(camera, None)
        if (complaint := self._complaints.pop(camera, None)) is None:
            return None
        message = f"scan and picture disagree{f' for {camera}' * bool(camera)}: {complaint}"
        warn(message, stacklevel=1)
        return message


def judge(frames: list[Tiles]) -> Verdict:
    found = search_rotations(joined(frames))
    best, angle = found.scores.max(), np.degrees(np.linalg.norm(found.best))
    if best > 6 and angle > 0.65 and best - found.within(np.radians(0.5)) > 0.8:
        return Verdict(f"they fit better with the rig turned by about {angle:.1f}°. `depthloom calibrate` refines it.")
    return Verdict(is_settled=best > 7 and angle < 0.35)
