"""What --prior names, and giving each frame its map."""

import re
from dataclasses import replace
from functools import partial
from pathlib import Path

from depthloom.captures.capture import Capture, Source
from depthloom.captures.frame import Frame
from depthloom.captures.pairing import pair_with_folder
from depthloom.errors import InputError
from depthloom.io.depth import PRIOR_SUFFIXES, read_prior
from depthloom.io.image import IMAGE_SUFFIXES

_FILE_SUFFIXES = (*PRIOR_SUFFIXES, *IMAGE_SUFFIXES, ".safetensors", ".onnx", ".pt", ".pth", ".bin", ".json")


def names_estimator(prior: str) -> bool:
    """Whether it is a model's folder or hub name, and not maps. What looks like a mistyped path is an error."""
    path = Path(prior)
    if prior and path.exists():
        return (path / "config.json").is_file()
    is_name = re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", prior, re.ASCII) and path.suffix.lower() not in _FILE_SUFFIXES
    if not is_name or path.parent.exists():
        raise InputError(f"--prior {prior} does not exist; check the path, or give a hub name as OWNER/MODEL.")
    return True


def with_priors(capture: Capture, prior: str | None) -> Capture:
    if prior is None:
        return capture
    maps = None if names_estimator(prior) else _maps(capture, Path(prior))

    def load(source: Source) -> Frame:
        frame = source.load()
        if maps is None:
            if frame.image is None:
                raise InputError(f"--prior {prior} estimates depth from the image, and there is none; give one.")
            return frame
        if source.name not in maps:
            raise InputError(f"no prior has the name or the number of {source.name}; add one, or remove the frame.")
        return replace(frame, prior=read_prior(maps[source.name]))

    sources = [replace(source, load=partial(load, source)) for source in capture.sources]
    return replace(capture, sources=sources, paths=[*capture.paths, Path(prior), *(maps or {}).values()])


def _maps(capture: Capture, path: Path) -> dict[str, Path]:
    frames = {source.name: source.nanoseconds for source in capture.sources}
    if path.is_dir():
        return pair_with_folder(frames, path, PRIOR_SUFFIXES).partners
    if len(frames) > 1:
        raise InputError(
            f"--prior {path} is one frame's map, and the input has {len(frames)}; give a folder of maps named as the "
            "frames are, or a depth estimator."
        )
    return dict.fromkeys(frames, path)
