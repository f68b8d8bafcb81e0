"""The node's topics: its inputs by their names before remapping, and where its outputs go."""

import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

from depthloom.errors import InputError
from depthloom.ros.messages import COMPRESSED, IMAGE, INFO, POINTS, TRANSFORMS

SENSORS = ("points", "depth", "image")
_INFOS = {"camera_info": "image", "depth_camera_info": "depth"}
_TRANSPORT = r"/(compressed|compressedDepth)$"


class Input(NamedTuple):
    topic: str
    kind: str
    is_remapped: bool = False


class Publishers:
    """Outputs go by their names in `composing.TOPICS`. This base class sends them nowhere, for the warm-up."""

    def has_subscribers(self, name: str) -> bool:
        return True

    def publish(self, messages: Mapping[str, bytes]) -> None:
        pass

    def now(self) -> int:
        """Nanoseconds, on the clock of the stamps."""
        return 0


def find_inputs(remap: Callable[[str], str | None], namespace: str = "") -> dict[str, Input]:
    """`remap` gives the topic that the user put in a name's place, if any.

    As in image_transport, a CameraInfo is looked for beside its image, and a name's last part says if it is compressed.
    """
    topics = {name: remap(name) or f"{namespace.rstrip('/')}/{name}" for name in (*SENSORS, *_INFOS)}
    kinds = {"points": POINTS, "camera_info": INFO, "depth_camera_info": INFO}
    for info, image in _INFOS.items():
        if re.search(r"/(theora|ffmpeg|zstd|foxglove)$", topics[image]):
            raise InputError(f"{topics[image]} is not read live; remap {image} to the raw or the compressed topic.")
        kinds[image] = COMPRESSED if re.search(_TRANSPORT, topics[image]) else IMAGE
        if remap(image) and not remap(info):
            topics[info] = re.sub(_TRANSPORT, "", topics[image]).rpartition("/")[0] + "/camera_info"
    if remap("points") and remap("depth"):
        raise InputError("both points and depth are remapped, and a node takes one sensor; start a node for each.")
    unused = ("depth", "depth_camera_info") if remap("points") else ("points",) if remap("depth") else ()
    inputs = {
        name: Input(topic, kinds[name], bool(remap(name))) for name, topic in topics.items() if name not in unused
    }
    return inputs | {name: Input(remap(f"/{name}") or f"/{name}", TRANSFORMS) for name in ("tf", "tf_static")}
