"""Priors from the depth estimators of `transformers`, by hub name or from a folder."""

from collections.abc import Callable
from inspect import signature
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from depthloom.errors import InputError, require


def load_estimator(source: str, device: torch.device) -> Callable[[np.ndarray], np.ndarray]:
    """A function from a uint8 H×W×3 image to the estimator's H×W map. No code or pickle of the model's is run."""
    transformers = require("transformers", "hub")
    try:
        folder = source if Path(source).is_dir() else _download(source)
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


def _download(name: str) -> str:
    """Given the name itself, `transformers` would ask a service to convert a model that has only pickles."""
    return require("huggingface_hub", "hub").snapshot_download(name, allow_patterns=["*.json", "*.safetensors"])
