from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from depthloom import InputError
from depthloom.captures.names import by_frame_name, stamps_in
from depthloom.captures.pairing import pair, pair_by_stamp

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=40)
numbers = st.lists(st.integers(0, 60), min_size=1, max_size=12, unique=True)


def pairs(frames, partners, **options):
    found = pair(dict.fromkeys(frames) | stamps_in(frames), [Path(name) for name in partners], **options)
    return {frame: partner.name for frame, partner in found.partners.items()}


def test_names_then_numbers_and_never_position():
    found = pairs(["a", "hall_depth", "depth_007", "depth_008"], ["rgb_9.jpg", "rgb_7.jpg", "a.JPG", "hall.rgb.png"])
    assert found == {"a": "a.JPG", "hall_depth": "hall.rgb.png", "depth_007": "rgb_7.jpg"}


def test_two_candidates_are_an_error():
    with pytest.raises(InputError, match=r"left_1\.png or right_1\.png"):
        pairs(["1"], ["left_1.png", "right_1.png"])


def test_stamps_pair_with_the_nearest_within_the_tolerance():
    frames, images = (
        ["1305031102.160407", "1305031102.194330", "1305031102.900000"],
        ["1305031102175.png", "1305031102211.png"],
    )
    assert pairs(frames, images) == dict(zip(frames, images, strict=False))
    assert list(pairs(frames, images, tolerance=0.015)) == frames[:1]


@pytest.mark.parametrize("prefix", ["", "rgb_"])
def test_among_equal_stamps_a_frame_does_not_borrow_its_neighbours_image(prefix):
    frames = [f"1305031102.{ms}000" for ms in (100, 133, 166)]
    assert list(pairs(frames, [f"{prefix}{name}.png" for name in frames[:2]])) == frames[:2]


@pytest.mark.parametrize(
    "name", ["1600000000.5000", "d_1600000000500", "1600000000500.000", "1600000000500000", "1600000000500000000"]
)
def test_a_stamp_in_any_unit(name):
    assert stamps_in([name]) == {name: 1_600_000_000_500_000_000}


@pytest.mark.parametrize("name", ["0000000012", "frame-000850.depth", "1.5", "20240102153000", "0000000000012"])
def test_a_count_or_a_date_is_no_stamp(name):
    assert not stamps_in([name])


@pytest.mark.parametrize("names", [["f2", "f9", "f10"], ["9.9000", "10.050", "10.1000", "10.200"]])
def test_time_order(names):
    assert list(by_frame_name([Path(f"{name}.png") for name in sorted(names)])) == names


@seeded
@given(
    numbers,
    numbers,
    st.sampled_from(["{}", "{:04d}", "depth_{}", "hall.{:03d}.depth"]),
    st.sampled_from(["{}.png", "{:06d}.jpg", "rgb_{}.png", "cam-{:02d}.color.png"]),
)
def test_a_frame_gets_the_file_of_its_own_number_or_none(frames, files, frame_form, file_form):
    found = pairs([frame_form.format(n) for n in frames], [file_form.format(n) for n in files])
    assert found == {frame_form.format(n): file_form.format(n) for n in frames if n in files}


@seeded
@given(numbers, st.data())
def test_a_second_candidate_is_an_error_wherever_it_lies(frames, data):
    files = [f"left_{n}.png" for n in frames] + [f"right_{data.draw(st.sampled_from(frames))}.png"]
    with pytest.raises(InputError, match="could pair"):
        pairs([str(n) for n in frames], data.draw(st.permutations(files)))


@seeded
@given(numbers, numbers, st.integers(1, 9), st.integers(0, 30), st.sampled_from(["{}.png", "rgb_{}000000.png"]))
def test_stamps_that_differ_pair_with_the_nearest_within_the_tolerance(frames, files, lag, tolerance, form):
    """In milliseconds after a date, at which a float of seconds would have lost the nanoseconds."""
    start = 1_600_000_000_000
    frames, files = [start + 20 * n for n in frames], [start + 20 * n + lag for n in files]
    found = pairs(
        [f"{ms // 1000}.{ms % 1000:03d}" for ms in frames], map(form.format, files), tolerance=tolerance / 1e3
    )
    nearest = {ms: min(files, key=lambda file: abs(file - ms)) for ms in frames}
    close = {ms: file for ms, file in nearest.items() if abs(file - ms) <= tolerance}
    assert found == {f"{ms // 1000}.{ms % 1000:03d}": form.format(file) for ms, file in close.items()}


@seeded
@given(numbers, st.data())
def test_where_most_stamps_are_shared_no_frame_takes_anothers_file(stamps, data):
    lost = data.draw(st.lists(st.sampled_from(stamps), max_size=len(stamps) // 2))
    files = {Path(f"{stamp}.png"): stamp for stamp in stamps if stamp not in lost}
    found = pair_by_stamp({str(stamp): stamp for stamp in stamps}, files, tolerance=1)
    assert found.partners == {path.stem: path for path in files}
