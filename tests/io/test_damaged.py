import tracemalloc

import numpy as np
import pytest
from mutation import is_read, mutated, samples

from depthloom import InputError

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


@pytest.mark.parametrize(
    ("name", "start"),
    [
        *((name, b"") for name in ("tum.txt", "bare.xyz", "ascii.ply", "ascii.pcd")),
        ("ascii.ply", SAMPLES["ascii.ply"][1].partition(b"1 2 3")[0]),
        ("ascii.pcd", b"FIELDS x y z\nPOINTS 9\nDATA ascii\n"),
    ],
    ids=lambda value: str(value)[:9],
)
def test_a_huge_line_is_refused_without_being_held(tmp_path, name, start):
    (tmp_path / name).write_bytes(start + b"1.5 " * 2_000_000)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="limit of 100,000"):
            SAMPLES[name][0](tmp_path / name)
        assert tracemalloc.get_traced_memory()[1] < 2_000_000
    finally:
        tracemalloc.stop()
