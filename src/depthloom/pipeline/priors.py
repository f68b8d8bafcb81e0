"""Handles --prior, which names either map files to pair with the frames, or a `transformers` depth estimator."""

import re
from collections.abc import Callable
from dataclasses import replace
from inspect import signature
from pathlib import Path

import numpy as np
from PIL import Image

from depthloom.captures.capture import Capture
from depthloom.captures.frame import Frame
from depthloom.captures.pairing import nothing_pairs_error, pair_in_folder
from depthloom.errors import InputError, require
from depthloom.io.depth import PRIOR_SUFFIXES, read_prior
from depthloom.io.image import IMAGE_SUFFIXES

_FILE_SUFFIXES = (*PRIOR_SUFFIXES, *IMAGE_SUFFIXES, ".safetensors", ".onnx", ".pt", ".pth", ".bin", ".json")
_MODEL_FILES = ["*.json", "*.safetensors"]


def names_estimator(prior: str) -> bool:
    """Whether `prior` is a model's folder or hub name, as opposed to map files. Raises if it seems a mistyped path."""
    path = Path(prior)
    if prior and path.exists():
        return (path / "config.json").is_file()
    is_name = re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", prior, re.ASCII) and path.suffix.lower() not in _FILE_SUFFIXES
    if not is_name or path.parent.exists():
        raise InputError(f"--prior {prior} does not exist; check the path, or give a hub name as OWNER/MODEL.")
    return True


def with_priors(capture: Capture, prior: str) -> Capture:
    maps = {} if (is_estimator := names_estimator(prior)) else _maps(capture, Path(prior))

    def with_prior(frame: Frame) -> Frame:
        if is_estimator:
            if frame.image is None:
                raise InputError(f"--prior {prior} estimates depth from the image, and there is none; give one.")
            return frame
        if frame.name not in maps:
            raise InputError(f"no prior has the name or the number of {frame.name}; add one, or remove the frame.")
        return replace(frame, prior=read_prior(maps[frame.name]))

    capture = capture.with_each(lambda e: replace(e, files=(*e.files, maps[e.name])) if e.name in maps else e)
    weights = [file for pattern in _MODEL_FILES if is_estimator for file in sorted(Path(prior).glob(pattern))]
    return replace(capture, paths=[*capture.paths, Path(prior), *weights]).mapped(with_prior)


def _maps(capture: Capture, path: Path) -> dict[str, Path]:
    frames = {entry.name: entry.nanoseconds for entry in capture.entries}
    if path.is_dir():
        if not (maps := pair_in_folder(frames, path, PRIOR_SUFFIXES, capture.query.max_gap).partners):
            raise nothing_pairs_error(frames, path, PRIOR_SUFFIXES, None)
        return maps
    if len(frames) > 1:
        raise InputError(
            f"--prior {path} is one frame's map, and the input has {len(frames)}; give a folder of maps named as the "
            "frames are, or a depth estimator."
        )
    return dict.fromkeys(frames, path)


def load_estimator(source: str, device: str) -> Callable[[np.ndarray], np.ndarray]:
    """Load a function from a uint8 H×W×3 image to an H×W map. No code or pickle from the model's files is run."""
    torch, transformers = require("torch", "hub"), require("transformers", "hub")
    try:
        folder = source
        if not Path(source).is_dir():  # given a hub name, `transformers` would ask a service to convert pickles
            folder = require("huggingface_hub", "hub").snapshot_download(source, allow_patterns=_MODEL_FILES)
        network = transformers.AutoModelForDepthEstimation.from_pretrained(
            folder, use_safetensors=True, trust_remote_code=False, dtype=torch.float32
        )
        processor = transformers.AutoImageProcessor.from_pretrained(folder, trust_remote_code=False)
    except Exception as error:  # the hub's client, the configuration and safetensors share no error type
        cause = " ".join(str(error).split())[:240]
        raise InputError(
            f"--prior {source} is no prior file, and did not load as a depth estimator ({cause}). Check the path or "
            "the hub name, or give a downloaded model's folder, with its weights as safetensors."
        ) from error
    network.to(device).eval()
    # ZoeDepth pads its input, and needs the image's size to take the padding off.
    finish = processor.post_process_depth_estimation
    sizes_as = "source_sizes" if "source_sizes" in signature(finish).parameters else "target_sizes"

    def estimate(image: np.ndarray) -> np.ndarray:
        with torch.no_grad():
            outputs = network(**processor(images=Image.fromarray(image), return_tensors="pt").to(device))
            (result,) = finish(outputs, **{sizes_as: [image.shape[:2]]})
        return result["predicted_depth"].reshape(image.shape[:2]).cpu().numpy()

    return estimate
