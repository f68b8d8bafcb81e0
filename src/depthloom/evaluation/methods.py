"""The methods that `evaluate` runs itself: models, and the classical ways to fill or enlarge depth."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import cv2
import numpy as np
from scipy import ndimage
from scipy.interpolate import LinearNDInterpolator
from scipy.spatial import QhullError

from depthloom.captures.capture import UNKNOWN_STEPS
from depthloom.errors import InputError
from depthloom.evaluation.protocols import Case
from depthloom.geometry.maps import Size
from depthloom.jit import cached_jit
from depthloom.models import load_model, weights_path
from depthloom.models.stored import find_architecture, read_card
from depthloom.pipeline.settings import Runtime
from depthloom.result import Result

if TYPE_CHECKING:
    from depthloom.models.base import Network

# A classical method takes (depth, image or None, output size) and returns dense depth.
Classical = Callable[[np.ndarray, np.ndarray | None, Size], np.ndarray]
_ABLATIONS = ("no-solver", "untrained-solver")


@dataclass(frozen=True)
class Method:
    name: str
    run: Callable[[np.ndarray, np.ndarray | None, Size], Result]
    is_model: bool = False

    @property
    def label(self) -> str:
        return self.name

    def estimate(self, case: Case) -> Result:
        return self.run(case.depth, case.image, case.size)


def classical_methods(job: str) -> list[Method]:
    return [Method(name, lambda *given, run=run: Result(run(*given))) for name, run in CLASSICAL[job].items()]


def load_method(name: str, job: str, unit: str, runtime: Runtime) -> Method:
    """`name` is a shipped model or a weights file. An upsampler's may end in `:no-solver` or `:untrained-solver`."""
    from depthloom.inference.predictor import Predictor

    source, _, ablation = name.rpartition(":")
    source = source if ablation in _ABLATIONS else name
    card = read_card(path := weights_path(source, job))
    if (own := find_architecture(card["architecture"]).job) != job and (own, job) != ("complete", "denoise"):
        raise InputError(f"{name} is a model to {own} depth, and this protocol needs one to {job} it.")
    check_unit(card["architecture"], unit)
    model = ablated(load_model(path), ablation) if ablation in _ABLATIONS else path
    return Method(name, Predictor(own, model, runtime.device, threads=runtime.threads).predict, is_model=True)


def ablated(model: "Network", ablation: str) -> "Network":
    """A copy of `model` whose solver is removed ("no-solver") or reset to its initial weights ("untrained-solver")."""
    from torch import Tensor, nn

    class NoSolver(nn.Module):
        def forward(self, estimate: Tensor, *_: object) -> Tensor:
            return estimate

    if not hasattr(model, "solver"):
        raise InputError(f"{model.architecture} has no solver to take out; name the model without a suffix.")
    copy = deepcopy(model)
    copy.solver = NoSolver() if ablation == "no-solver" else type(model)(model.config).solver
    return copy.to(next(model.parameters()).device).train(model.training)


def check_unit(architecture: str, unit: str) -> None:
    if architecture == "dcga" and unit == UNKNOWN_STEPS:
        raise InputError("dcga works in metres, and these files are integers of an unknown unit; give --unit.")


def nearest_fill(depth: np.ndarray, image: np.ndarray | None, size: Size) -> np.ndarray:
    rows, columns = ndimage.distance_transform_edt(depth == 0, return_distances=False, return_indices=True)
    return depth[rows, columns]


def linear_fill(depth: np.ndarray, image: np.ndarray | None, size: Size) -> np.ndarray:
    """Interpolate inverse depth linearly over Delaunay triangles. Pixels outside them copy the nearest measurement."""
    dense, missing = nearest_fill(depth, image, size), depth == 0
    corners = ndimage.binary_dilation(missing, np.ones((3, 3))) & ~missing
    if not corners.any():
        return dense
    try:
        inverse = LinearNDInterpolator(np.argwhere(corners), 1 / depth[corners])(np.argwhere(missing))
    except QhullError:  # there are fewer than three points, or they are collinear
        return dense
    dense[missing] = np.where(np.isnan(inverse), dense[missing], 1 / inverse)
    return dense


def foreground_fill(depth: np.ndarray, image: np.ndarray | None, size: Size) -> np.ndarray:
    """Take the smallest depth in each 5×5 window, fill the remaining gaps from the nearest pixel, and blur."""
    front = ndimage.grey_erosion(np.where(depth > 0, depth, np.inf), (5, 5))
    front[np.isinf(front)] = 0
    return cv2.GaussianBlur(cv2.medianBlur(nearest_fill(front, image, size), 5), (5, 5), 0)


def smoother_fill(depth: np.ndarray, image: np.ndarray | None, size: Size) -> np.ndarray:
    """Normalised filtering with the fast global smoother, guided by the image if there is one."""
    guide = np.zeros(size, np.uint8) if image is None else image
    smooth = _smoother(guide, 100, 8)
    total, weight = smooth(depth), smooth((depth > 0).astype(np.float32))
    return np.divide(total, weight, out=nearest_fill(depth, image, size), where=weight > 1e-12)


def median_filter(depth: np.ndarray, image: np.ndarray | None, size: Size) -> np.ndarray:
    return cv2.medianBlur(nearest_fill(depth, image, size), 5)


def bilateral_filter(depth: np.ndarray, image: np.ndarray | None, size: Size) -> np.ndarray:
    """On log depth, so that it keeps steps of over about 2 % in any unit."""
    return np.exp(cv2.bilateralFilter(np.log(nearest_fill(depth, image, size)), 9, 0.02, 3))


def plain_resize(depth: np.ndarray, image: np.ndarray | None, size: Size, how: int = cv2.INTER_LINEAR) -> np.ndarray:
    return cv2.resize(nearest_fill(depth, None, size), size[::-1], interpolation=how)


def smoother_resize(depth: np.ndarray, image: np.ndarray | None, size: Size) -> np.ndarray:
    """Resize bilinearly, then apply the fast global smoother, guided by the image or else by the blurred depth."""
    factor = size[0] / depth.shape[0]
    large = plain_resize(depth, image, size)
    if image is None:
        blurred = cv2.GaussianBlur(large, (0, 0), 2)
        guide = cv2.normalize(blurred, np.empty(size, np.uint8), 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
        return _smoother(guide, 25 * factor, 1.5)(large)
    return _smoother(image, 5 * factor**2, 3)(large)


def _smoother(guide: np.ndarray, strength: float, contrast: float) -> Callable[[np.ndarray], np.ndarray]:
    """The fast global smoother (Min et al. 2014). It keeps edges where the 8-bit `guide` changes by over `contrast`.

    Uses OpenCV's implementation if the contrib modules are installed, and otherwise an equivalent one in Numba.
    """
    create = getattr(getattr(cv2, "ximgproc", None), "createFastGlobalSmootherFilter", None)
    if create is not None:
        return create(guide, strength, contrast).filter
    colours = np.atleast_3d(guide).astype(np.float32)
    down, across = (np.exp(-np.linalg.norm(np.diff(colours, axis=axis), axis=2) / contrast) for axis in (0, 1))
    across = across.T.copy()

    def smooth(values: np.ndarray) -> np.ndarray:
        for attenuation in (1, 1 / 4, 1 / 16):  # three passes, each a quarter as strong as the last, as in OpenCV
            for links in (across, down):
                values = np.array(values.T, np.float32, order="C")
                _solve_columns(values, links * np.float32(strength * attenuation))
        return values

    return smooth


@cached_jit
def _solve_columns(values: np.ndarray, links: np.ndarray) -> None:
    """Overwrite each column with the u that minimises Σ (uᵢ − valuesᵢ)² + linksᵢ (uᵢ₊₁ − uᵢ)² (Thomas algorithm)."""
    height, width = values.shape
    share = np.zeros_like(values)
    for y in range(height):
        for x in range(width):
            above, below = links[y - 1, x] if y else 0.0, links[y, x] if y < height - 1 else 0.0
            pivot = 1 + above * (1 - share[y - 1, x]) + below
            share[y, x], values[y, x] = below / pivot, (values[y, x] + above * values[y - 1, x]) / pivot
    for y in range(height - 2, -1, -1):
        for x in range(width):
            values[y, x] += share[y, x] * values[y + 1, x]


CLASSICAL: dict[str, dict[str, Classical]] = {
    "complete": {
        "nearest": nearest_fill,
        "linear": linear_fill,
        "foreground": foreground_fill,
        "smoother": smoother_fill,
    },
    "upsample": {
        "nearest": partial(plain_resize, how=cv2.INTER_NEAREST_EXACT),
        "bilinear": plain_resize,
        "bicubic": partial(plain_resize, how=cv2.INTER_CUBIC),
        "smoother": smoother_resize,
    },
}
CLASSICAL["denoise"] = CLASSICAL["complete"] | {"median": median_filter, "bilateral": bilateral_filter}
