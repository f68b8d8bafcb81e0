from io import BytesIO

import numpy as np
import trees
from matplotlib import colormaps
from PIL import Image

from depthloom.evaluation.cases import Case
from depthloom.evaluation.figures import frame_figure
from depthloom.result import Result


def test_a_frames_figure_shows_the_photograph_and_the_uncertainty():
    image, truth = trees.scene(0)
    image[:] = (1, 200, 3)
    estimate = Result(truth + 0.5, np.zeros_like(truth))
    pixels = np.asarray(Image.open(BytesIO(frame_figure(Case(image, truth, truth), image, {"model": estimate}))))
    for colour in (image[0, 0], colormaps["magma"](0.0, bytes=True)[:3]):
        assert (pixels[..., :3] == colour).all(axis=-1).mean() > 0.05
