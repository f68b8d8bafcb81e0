"""What the cloud options ask for, checked before any work, and which frames share a cloud."""

from pathlib import Path
from warnings import warn

from depthloom.captures.capture import Capture, Source
from depthloom.captures.inputs import flag
from depthloom.errors import InputError
from depthloom.geometry.cloud_arguments import check_voxel
from depthloom.pipeline.settings import Outputs


def check_cloud_options(outputs: Outputs) -> None:
    if outputs.cloud is None:
        if given := outputs.cloud_options():
            raise InputError(f"{flag(given[0])} describes a cloud; give --cloud, or leave it out.")
        return
    check_voxel(outputs.cloud_voxel, "--cloud-voxel")
    if "cloud_format" in outputs.cloud_options() and outputs.cloud_suffix != f".{outputs.cloud_format}":
        raise InputError(f"--cloud-format {outputs.cloud_format} contradicts {outputs.cloud.name}; change or drop one.")
    if outputs.cloud_normals and outputs.cloud_suffix == ".bin":
        raise InputError("KITTI's .bin has no place for normals; write ply or pcd, or drop --cloud-normals.")


def moments_of(outputs: Outputs, capture: Capture) -> list[list[Source]]:
    """The frames of each cloud, in order: one alone, or when merging, each camera's view of one measurement."""
    alone = [[source] for source in capture.sources]
    if outputs.cloud is None:
        return alone
    moments: dict[tuple[str, Path | None], list[Source]] = {}
    for source in capture.sources:
        moments.setdefault((moment_name(source.name), source.path), []).append(source)
    # One file for the cameras of a single moment can mean nothing else.
    names_a_file = outputs.cloud.suffix.lower() == outputs.cloud_suffix and not outputs.cloud.is_dir()
    if not (outputs.cloud_merge or (names_a_file and len(moments) == 1 < len(capture))):
        return alone
    if len(moments) == len(capture) or len({name for name, _ in moments}) < len(moments):
        raise InputError(
            "--cloud-merge joins several cameras' views of one scan, and this run has no such cameras; repeat --camera "
            "or --image-topic, or leave it out."
        )
    if outputs.cloud_frame == "camera":
        raise InputError("a cloud from several cameras needs axes that they share; give --cloud-frame lidar or world.")
    cameras = len({source.name.partition("/")[0] for source in capture.sources})
    if lacking := [name for (name, _), moment in moments.items() if len(moment) < cameras]:
        warn(
            f"{len(lacking)} of {len(moments)} merged clouds lack a camera, which has no frame then, so they show "
            f"free space where nobody looked; one is {lacking[0]}.",
            stacklevel=1,
        )
    return list(moments.values())


def moment_name(name: str) -> str:
    """A frame's name without its camera's."""
    return name.split("/", 1)[-1]
