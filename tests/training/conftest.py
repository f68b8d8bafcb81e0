import numpy as np
import pytest

from depthloom.synthetic.textures import make_textures


@pytest.fixture(scope="session")
def textures():
    return make_textures(np.random.default_rng(0))


@pytest.fixture(autouse=True)
def few_samples(monkeypatch):
    monkeypatch.setattr("depthloom.training.reshaping.SAMPLES", 8)
    monkeypatch.setattr("depthloom.training.learner.SAMPLES", 3)


@pytest.fixture(autouse=True)
def textures_drawn_once(textures, monkeypatch):
    """Drawing them takes longer than a short run, and each run draws them twice."""
    monkeypatch.setattr("depthloom.training.samples.sources.make_textures", lambda rng, photographs: textures)
