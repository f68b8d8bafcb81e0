import sqlite3
from contextlib import closing

import numpy as np

from depthloom.geometry import Calibration
from depthloom.ros.composing import Origin
from depthloom.ros.writer import create_bag


def test_a_db3_knows_its_own_name(tmp_path):
    with create_bag(tmp_path / "dense.db3") as bag:
        bag.write(np.ones((2, 2)), Calibration.from_fov(60, (2, 2)), Origin(0, "camera"))
    with closing(sqlite3.connect(tmp_path / "dense.db3")) as database:
        ((metadata,),) = database.execute("SELECT metadata FROM metadata")
    assert [word for word in metadata.split() if "db3" in word] == ["dense.db3"] * 2
