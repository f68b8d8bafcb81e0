"""No name for an input lets it be written, and nothing else is refused."""

import errno
import os
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from depthloom import InputError
from depthloom.io.atomic import atomic_path
from depthloom.io.guard import Guard

DETOURS = st.lists(st.sampled_from(["symlink", "hard link", "linked folder", "dots"]), max_size=3)
seeded = settings(derandomize=True, deadline=None, max_examples=60, database=None)


def alias(path, detours, root):
    """Another name for the file `path`."""
    for detour in detours:
        place = Path(tempfile.mkdtemp(dir=root))
        if detour == "symlink":
            (place / path.name).symlink_to(path)
        elif detour == "hard link":
            os.link(path.resolve(), place / path.name)
        elif detour == "linked folder":
            (place / "folder").symlink_to(path.parent)
            place /= "folder"
        else:
            place = place / ".." / path.parent.resolve().relative_to(root)
        path = place / path.name
    return path


@seeded
@given(DETOURS, DETOURS, st.booleans(), st.booleans(), st.sampled_from([None, False, True]), st.booleans())
def test_an_output_is_refused_just_if_it_is_an_input(read, written, reads_folder, writes_folder, overwrite, is_same):
    with tempfile.TemporaryDirectory() as name:
        root = Path(name).resolve()
        for folder in ("raw", "copy"):
            (root / folder).mkdir()
            (root / folder / "0.png").write_text("a frame")
        source = alias(root / "raw/0.png", read, root)
        output = alias(root / ("raw" if is_same else "copy") / "0.png", written, root)
        guard = Guard([None, source.parent if reads_folder else source], overwrite)
        try:
            guard.check_folder("-o", output.parent, ["0.png"]) if writes_folder else guard.check("-o", output)
            refusal = ""
        except InputError as error:
            refusal = str(error)
        assert ("also an input" in refusal, bool(refusal), "--overwrite" in refusal) == (is_same, is_same, False)


@seeded
@given(st.lists(st.lists(st.sampled_from("aAb"), min_size=1, max_size=3), min_size=2, max_size=2))
def test_two_outputs_are_refused_just_if_one_is_the_other_or_lies_under_it(parts):
    first, second = (Path("/no-such-folder", *each) for each in parts)
    shorter, longer = sorted((str(path).lower() + "/" for path in (first, second)), key=len)
    guard = Guard([])
    guard.check("-o", first)
    with pytest.raises(InputError, match="both write") if longer.startswith(shorter) else ExitStack():
        guard.check("--sky", second)
    guard.check("-o", first)


@pytest.fixture
def photo(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in").mkdir()
    Path("in/0.png").write_text("a photograph")
    return Path("in/0.png")


def test_another_programs_file_needs_overwrite_and_an_input_is_never_offered_it(photo):
    for inputs, overwrite, ending in (([], False, "replace it"), ([], None, "else"), ([photo], False, "another path")):
        with pytest.raises(InputError, match=f"{ending}.$"):
            Guard(inputs, overwrite).check("-o", photo, [".png"], lambda path: False)
    Guard([], True).check("-o", photo, [".png"], lambda path: False)
    Guard([], False).check("-o", photo, [".png"], lambda path: True)


@pytest.mark.parametrize(
    ("output", "cause"),
    [("new/../in/0.png", "also an input"), ("later.png", "also an input"), ("in/0.png/o.png", "which is a file")],
)
def test_paths_that_do_not_exist_yet(photo, output, cause):
    Path("in/1.png").symlink_to("../later.png")
    with pytest.raises(InputError, match=cause):
        Guard(["in"], True).check("-o", Path(output))


def test_the_work_for_each_frame_is_bounded(photo, monkeypatch):
    names = [f"{n}.png" for n in range(300)]
    for name in names:
        Path("in", name).touch()
    calls, stat = [], os.stat
    monkeypatch.setattr(os, "stat", lambda *arguments, **options: calls.append(1) or stat(*arguments, **options))
    Guard(["in", *(Path("in", name) for name in names)]).check_folder("-o", Path("out"), names)
    assert len(calls) < 10 * len(names)


def test_a_full_disk_names_the_file_that_did_not_fit(photo):
    with pytest.raises(OSError, match=r"No space.*'out/a.png'") as caught, ExitStack() as together:
        first, _ = (together.enter_context(atomic_path(f"out/{name}.png")) for name in "ab")
        with atomic_path(first):
            raise OSError(errno.ENOSPC, "No space left on device")
    assert caught.value.errno == errno.ENOSPC and not list(Path("out").iterdir())
