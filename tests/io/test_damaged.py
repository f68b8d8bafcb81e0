import numpy as np
import pytest
from mutation import is_read, mutated, samples

SAMPLES = samples()


@pytest.mark.parametrize("name", SAMPLES)
def test_a_damaged_file_is_read_or_refused(tmp_path, name):
    (reader, content), path, random = SAMPLES[name], tmp_path / name, np.random.default_rng(0)
    path.write_bytes(content)
    assert is_read(reader, path)
    refusals = 0
    for _ in range(60):
        path.write_bytes(mutated(content, random))
        refusals += not is_read(reader, path)
    assert refusals > 10
