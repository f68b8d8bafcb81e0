"""The build hook that picks which OpenCV depthloom requires.

OpenCV's four wheels all write the same `cv2` folder, and a requirement cannot say "any of these". Naming one would
overwrite the user's, so the requirement is settled when the package is built.
"""

import ctypes
import os
import subprocess
import sys
from typing import Any

from hatchling.metadata.plugin.interface import MetadataHookInterface

# Where several are installed the fullest counts, as an upgrade of another would overwrite it.
WHEELS = ("opencv-contrib-python", "opencv-python", "opencv-contrib-python-headless", "opencv-python-headless")
LOWEST = "4.9"
# On Linux, the wheels with windows cannot be imported without these.
DESKTOP_LIBRARIES = ("libGL.so.1", "libgthread-2.0.so.0", "libSM.so.6", "libXext.so.6", "libxcb.so.1")
LIST_INSTALLED = """
from importlib import metadata, util
print(*(each.name for each in metadata.distributions()), "cv2" if util.find_spec("cv2") else "")
print(*("numpy1" for each in metadata.distributions(name="numpy") if each.version.startswith("1.")))
"""


class ChooseOpenCV(MetadataHookInterface):
    def update(self, metadata: dict[str, Any]) -> None:
        present = installed()
        wheel = os.environ.get("DEPTHLOOM_OPENCV") or choose(present, has_desktop_libraries())
        if wheel not in (*WHEELS, "none"):
            raise ValueError(f"DEPTHLOOM_OPENCV is {wheel!r}; choose from {', '.join(WHEELS)} or none.")
        metadata["dependencies"] = self.config["dependencies"] + requirements(wheel, present)


def requirements(wheel: str, present: set[str]) -> list[str]:
    if wheel != "none":
        return [f"{wheel}>={LOWEST}"]
    # A system's OpenCV, like ROS's messages, is built against its NumPy 1 and fails to import under NumPy 2.
    return ["numpy<2"] if {"cv2", "numpy1"} <= present else []


def choose(present: set[str], desktop: bool) -> str:
    for wheel in WHEELS:
        if wheel in present:
            return wheel
    if "cv2" in present:  # a system's, or the user's own build
        return "none"
    # uv hides the environment from a build. If it has an OpenCV after all, this choice takes no window away.
    # Under pip, which hides nothing, the headless wheel does, and is over 100 MB smaller.
    return "opencv-python" if desktop and "pip" not in present else "opencv-python-headless"


def installed() -> set[str]:
    """The names of the environment's packages, with "cv2" if that can be found, and "numpy1" if any NumPy is 1.x.

    pip builds with the environment's own Python, and hides its packages by variables that -E ignores.
    """
    listing = subprocess.run([sys.executable, "-E", "-c", LIST_INSTALLED], capture_output=True, text=True, check=True)
    return set(listing.stdout.lower().replace("_", "-").split())


def has_desktop_libraries() -> bool:
    try:
        return sys.platform != "linux" or all(ctypes.CDLL(name) for name in DESKTOP_LIBRARIES)
    except OSError:
        return False
