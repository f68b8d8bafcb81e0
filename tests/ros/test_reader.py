from contextlib import closing

import numpy as np
import pytest
from recorder import MS, START, Recorder

from depthloom import InputError
from depthloom.ros.reader import Bag


def recorded_at(path, milliseconds):
    bag = Recorder(path)
    for ms in milliseconds:
        bag.cloud("/points", ms, (1, 0, 0))
    bag.save(lambda number: START + milliseconds[number] * MS)
    return closing(Bag(path))


@pytest.mark.parametrize("name", ["in.bag", "mcap", "sqlite"])
def test_a_recording_clock_that_starts_again_is_refused(name, tmp_path):
    times = [*range(0, 1000, 100), *range(30, 700, 100)]
    with recorded_at(tmp_path / name, times) as bag, pytest.raises(InputError, match="on /points start again"):
        bag.require_one_pass("/points")


@pytest.mark.parametrize("name", ["in.bag", "mcap", "sqlite"])
@pytest.mark.parametrize(
    "times",
    [[*range(500, 1000, 100), *range(0, 500, 100)], np.random.default_rng(0).permutation(40).tolist()],
    ids=["the later half first", "shuffled"],
)
def test_messages_that_were_only_written_out_of_order_are_sorted(name, times, tmp_path):
    with recorded_at(tmp_path / name, times) as bag:
        bag.require_one_pass("/points")
        assert [(logged - START) // MS for _, logged, _ in bag.messages(["/points"])] == sorted(times)
