"""Open3D, whose wheels link system libraries that a server or a container often lacks."""

import re
from typing import Any

from depthloom.errors import InputError, require

_PACKAGES = "libegl1 libgl1 libidn2-0 libudev1 libusb-1.0-0 libx11-6"


def load_open3d() -> Any:
    try:
        return require("open3d", "mesh")
    except (ImportError, OSError) as error:
        if missing := re.search(r"(lib[\w.+-]+): cannot open shared object", str(error)):
            raise InputError(
                f"Open3D needs the system library {missing[1]}, though no screen. On Debian or Ubuntu: "
                f"apt-get install {_PACKAGES}"
            ) from error
        raise InputError(f"Open3D is installed and does not load ({error}); install the 'mesh' extra again.") from error
