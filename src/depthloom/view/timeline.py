"""Where each frame stands in a recording: under which camera, and at which step."""

import re
from collections import Counter
from collections.abc import Sequence

from depthloom.captures.capture import Source

FRAME, TIME = "frame", "time"
PAUSE = 10**9  # nanoseconds without a frame, after which another moment or drive has begun


class Timeline:
    """Frames of one moment share a step. Without stamps, each camera counts its own."""

    def __init__(self, sources: Sequence[Source]) -> None:
        folders = dict.fromkeys(source.name.rpartition("/")[0] for source in sources)
        self._cameras: dict[str, str] = {}
        for folder in folders:
            plain = re.sub(r"[^\w-]", "_", folder).strip("_") or "camera"
            while plain in self._cameras.values():
                plain += "_"
            self._cameras[folder] = plain
        self.cameras = list(self._cameras.values())
        stamps = [source.nanoseconds for source in sources if source.nanoseconds is not None]
        self.has_stamps = len(stamps) == len(sources)
        self.steps: dict[str, int] = {}
        self.ends: dict[str, int] = {}  # each camera's last stamp
        counts: Counter[str] = Counter()
        step, present = 0, dict[str, int]()
        for source in sources:
            camera, stamp = self.camera(source.name), source.nanoseconds or 0
            if camera in present or stamp > min(present.values(), default=stamp) + PAUSE:
                step, present = step + 1, {}
            present[camera] = self.ends[camera] = stamp
            self.steps[source.name] = step if self.has_stamps else counts[camera]
            counts[camera] += 1

    def camera(self, name: str) -> str:
        return self._cameras[name.rpartition("/")[0]]
