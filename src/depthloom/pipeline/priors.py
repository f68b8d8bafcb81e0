"""What --prior names, and giving each frame its map."""

import re
from collections.abc import Callable, Collection
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

from depthloom.errors import InputError
from depthloom.io.depth import PRIOR_SUFFIXES, read_prior
from depthloom.io.image import IMAGE_SUFFIXES
from depthloom.pipeline.files import partners
from depthloom.pipeline.frame import Frame, Loaders, Source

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


def with_priors(source: Source, prior: str | None) -> Source:
    if prior is None:
        return source
    maps = None if names_estimator(prior) else _maps(source, Path(prior))

    def load(name: str, loader: Callable[[], Frame]) -> Frame:
        frame = loader()
        if maps is None:
            if frame.image is None:
                raise InputError(f"--prior {prior} estimates depth from the image, and there is none; give one.")
            return frame
        if name not in maps:
            raise InputError(f"no prior has the name or the number of {name}; add one, or remove the frame.")
        return replace(frame, prior=read_prior(maps[name]))

    def read(names: Collection[str]) -> Loaders:
        with closing(source.read(names)) as loaders:
            yield from ((name, partial(load, name, loader)) for name, loader in loaders)

    return replace(source, read=read, paths=[*source.paths, Path(prior), *(maps or {}).values()])


def _maps(source: Source, path: Path) -> dict[str, Path]:
    if path.is_dir():
        names = {
            Path(name if source.kind == "file" else name + suffix): name for name, suffix in source.suffixes.items()
        }
        return {names[frame]: partner for frame, partner in partners(list(names), path, PRIOR_SUFFIXES).items()}
    if source.kind != "file":
        raise InputError(
            f"--prior {path} is one frame's map, and the input is a {source.kind}; give a folder of maps named as the "
            "frames are, or a depth estimator."
        )
    return dict.fromkeys(source.suffixes, path)
