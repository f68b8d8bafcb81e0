import pytest

from depthloom import InputError
from depthloom.captures.pairing import match_poses
from depthloom.io.poses import read_poses


@pytest.fixture
def matched(tmp_path):
    """The x of each frame's pose, from a table in which x is the row's frame number."""

    def match(names, rows):
        lines = ["frame,x,y,z,qx,qy,qz,qw", *(f"{row},{row},0,0,0,0,0,1" for row in rows)]
        (tmp_path / "poses.csv").write_text("\n".join(lines))
        poses, _ = match_poses(names, [None] * len(names), read_poses(tmp_path / "poses.csv"), 0.05)
        return [None if pose is None else pose[0, 3] for pose in poses]

    return match


def numbered(numbers):
    return [f"frame_{number:04}" for number in numbers]


def test_a_tables_own_index_says_whose_each_pose_is(matched):
    assert matched(numbered(range(3, 7)), range(5, 9)) == [None, None, 5, 6]
    assert matched(numbered([5, 6, 9]), [9, 5, 6]) == [5, 6, 9]


@pytest.mark.parametrize(
    ("names", "rows"),
    [(numbered(range(3)), range(5, 8)), (numbered(range(3)), range(1, 4)), (["a", "b", "c"], range(5, 8))],
    ids=["none in common", "counted from 1", "no numbers"],
)
def test_an_index_that_does_not_fit_the_frames_is_refused_by_name(matched, names, rows):
    with pytest.raises(InputError, match="column of frame numbers"):
        matched(names, rows)
