from io import BytesIO

import numpy as np
import trees
from PIL import Image

from depthloom.evaluation.protocols import Case
from depthloom.evaluation.report import frame_picture
from depthloom.preview import error_scale
from depthloom.result import Result


def test_a_frames_figure_shows_the_photograph_and_the_uncertainty():
    image, truth = trees.scene(0)
    image[:] = (1, 200, 3)
    estimate = Result(truth + 0.5, np.zeros_like(truth))
    pixels = np.asarray(Image.open(BytesIO(frame_picture(Case(image, truth, truth), {"model": estimate}))))
    for colour in (image[0, 0], error_scale(truth).colours(0 * truth)[0, 0]):
        assert (pixels[..., :3] == colour).all(axis=-1).mean() > 0.05
