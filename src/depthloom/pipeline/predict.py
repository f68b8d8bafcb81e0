"""The model's step. PyTorch is imported only here, once a frame has been read and found sound."""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal
from warnings import warn

from depthloom.captures.frame import Frame
from depthloom.pipeline import ranks
from depthloom.pipeline.priors import names_estimator
from depthloom.pipeline.settings import DEFAULT_MODELS, Runtime
from depthloom.result import Result

Predictor = Callable[[Frame], Result]

_UNUSED_PRIOR = (
    "a frame's points bore the prior out nowhere, so it had next to no effect there. It may show another view, or "
    "the model may do better alone with this many points."
)


def load_predictor(
    job: Literal["complete", "denoise", "upsample"], runtime: Runtime, prior: str | None, **options: Any
) -> Predictor:
    """`prior` is --prior, and `options` go to the call of that name."""
    import torch

    from depthloom.inference.completion import complete_and_judge
    from depthloom.inference.denoising import denoise
    from depthloom.inference.running import find_network
    from depthloom.inference.upsampling import upsample
    from depthloom.pipeline.monocular import load_estimator

    if runtime.threads is not None:
        torch.set_num_threads(runtime.threads)
    device = runtime.device
    if ranks.world_size() > 1 and device == "cuda" and torch.cuda.is_available():
        device = f"cuda:{ranks.local_rank() % torch.cuda.device_count()}"
    find = partial(find_network, device=device or "cpu", depth=torch.empty(0))
    model = find(runtime.model or DEFAULT_MODELS[job], job)
    if job == "denoise":
        options["filler"] = find(options["filler"], "complete")
    options |= {"model": model, "device": None, "precision": runtime.precision}
    estimate = load_estimator(prior, torch.device(device or "cpu")) if prior and names_estimator(prior) else None

    def predict(frame: Frame) -> Result:
        if job != "complete":
            result = (denoise if job == "denoise" else upsample)(frame.depth, frame.image, **options)
        else:
            relative = frame.prior if estimate is None or frame.image is None else estimate(frame.image)
            # A turned frame was brought to --size before its turn.
            own: dict[str, Any] = options if frame.orientation == 1 else {**options, "size": None}
            result, believed = complete_and_judge(frame.depth, frame.image, prior=relative, **own)
            if not all(believed):
                warn(_UNUSED_PRIOR, stacklevel=1)
        return result

    return predict
