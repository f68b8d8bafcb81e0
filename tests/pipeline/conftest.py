import dataclasses

import cv2
import numpy as np
import pytest

from depthloom import Result
from depthloom.captures.inputs import Inputs
from depthloom.pipeline.run import run
from depthloom.pipeline.settings import Outputs


@pytest.fixture
def process(tmp_path, monkeypatch):
    """Run in a scratch folder with a stand-in model: holes get the median, and a high uncertainty."""
    monkeypatch.chdir(tmp_path)

    def process(job="complete", **settings):
        def predict(frame):
            process.frames.append(frame)
            measured = frame.depth > 0
            depth = np.where(measured, frame.depth, np.median(frame.depth[measured]))
            if job == "upsample":
                return Result(cv2.resize(depth, frame.image.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT))
            return Result(depth, depth * np.where(measured, 0.002, 0.5))

        def typed(field):
            value = settings[field.name]
            values = [tmp_path / each if "Path" in str(field.type) else each for each in np.ravel(value).tolist()]
            return values if "list" in str(field.type) else values[0] if "Path" in str(field.type) else value

        def pick(kind):
            return kind(**{field.name: typed(field) for field in dataclasses.fields(kind) if field.name in settings})

        process.frames = []
        return run(job, pick(Inputs), pick(Outputs), lambda: predict, prior=settings.get("prior"))

    return process
