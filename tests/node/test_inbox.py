import math

import pytest

from depthloom.node.inbox import Inbox, RawMessage

MS = 10**6


def simulate(scans, pictures, work=0.0, max_wait=0.1):
    """Each is (stamp, arrival) in ms. Gives (scan's stamp, picture's stamp, start) for each frame, and the inbox."""
    inbox, taken, free = Inbox(0.05, max_wait), [], 0
    events = [(at, "points", stamp) for stamp, at in scans] + [(at, "image", stamp) for stamp, at in pictures]
    events.sort(key=lambda event: event[0])
    for now in range(events[-1][0] + 1000):
        while events and events[0][0] <= now:
            _, name, stamp = events.pop(0)
            (inbox.add_picture if name == "image" else inbox.add_measurement)(
                RawMessage(name, stamp * MS, now / 1e3, b"")
            )
        if now >= free and (pair := inbox.take(now / 1e3 + 1e-9)):
            taken.append((pair[0].stamp // MS, pair[1] and pair[1].stamp // MS, now))
            free = now + work
    return taken, inbox


def steady(period, count, offset=0, lag=0, start=0):
    return [(offset + period * n, start + period * n + lag) for n in range(count)]


@pytest.mark.parametrize(("scan_lag", "picture_lag"), [(0, 0), (0, 60), (120, 0)])
def test_each_scan_gets_the_nearest_picture_whichever_comes_first(scan_lag, picture_lag):
    pictures = steady(33, 70, lag=picture_lag)
    taken, inbox = simulate(steady(100, 20, 200, scan_lag, 200), pictures)
    assert [each[:2] for each in taken] == [(ms, round(ms / 33) * 33) for ms in range(200, 2200, 100)]
    assert inbox.dropped == 0


def test_a_picture_just_before_the_scan_is_not_waited_on():
    taken, _ = simulate(steady(100, 10, 10, 10), steady(100, 10))
    assert [start - stamp for stamp, _, start in taken[1:]] == [0] * 9


@pytest.mark.parametrize("picture_lag", [0, 70])
def test_a_slow_worker_takes_the_newest_and_falls_no_further_behind(picture_lag):
    taken, inbox = simulate(steady(33, 300), steady(33, 300, lag=picture_lag), work=90)
    assert len(taken) > 105 and len(taken) + inbox.dropped == 300
    assert all(picture == stamp for stamp, picture, _ in taken)
    assert max(start - stamp for stamp, _, start in taken[:-1]) < picture_lag + 33


@pytest.mark.parametrize("picture_lag", [0, 80])
@pytest.mark.parametrize("work", [103, 110, 125, 190])
def test_a_worker_that_just_fails_to_keep_up_starts_on_no_stale_frame(work, picture_lag):
    taken, _ = simulate(steady(100, 200), steady(100, 200, lag=picture_lag), work)
    assert max(start - stamp - picture_lag for stamp, _, start in taken[:-1]) <= 76
    assert len(taken) > 0.93 * 200 * 100 / work


def test_a_frame_that_was_passed_over_is_taken_if_no_other_comes():
    taken, inbox = simulate(steady(100, 2), steady(100, 2), work=190)
    assert taken == [(0, 0, 0), (100, 100, 225)] and inbox.dropped == 0


def test_a_worker_that_waits_for_the_next_frame_sleeps_until_that_is_overdue():
    inbox = Inbox(0.05, 0)
    inbox.add_measurement(RawMessage("points", 0, 0, b""))
    assert inbox.take(0)
    inbox.add_measurement(RawMessage("points", 100 * MS, 0.1, b""))
    assert inbox.take(0.19) is None and inbox.seconds_to_wait(0.19) == pytest.approx(0.035)


def test_stopped_pictures_are_waited_for_only_until_they_are_known_to_have_stopped():
    taken, _ = simulate(steady(100, 40), steady(100, 5) + steady(100, 5, 3500, start=3499), max_wait=0.08)
    assert [picture is not None for _, picture, _ in taken] == [True] * 5 + [False] * 30 + [True] * 5
    waits = [start - stamp for stamp, _, start in taken]
    assert waits[6] == 80 and waits[16:] == [0] * 24


@pytest.mark.parametrize("period", [100, 2000])
def test_a_scan_after_a_silence_waits_for_the_first_picture(period):
    taken, _ = simulate(steady(period, 3), steady(period, 3, lag=30))
    assert taken == [(ms, ms, ms + 30) for ms in range(0, 3 * period, period)]


def test_after_a_restart_no_old_picture_pairs_or_cuts_the_wait_short():
    scans, pictures = (
        steady(100, 5, 9000) + steady(100, 5, start=600),
        steady(100, 5, 9001) + steady(100, 5, 2, 30, 600),
    )
    taken, _ = simulate(scans, pictures)
    assert [each[:2] for each in taken[-5:]] == [(ms, ms + 2) for ms in range(0, 500, 100)]


def test_it_holds_a_bounded_number_of_messages():
    inbox = Inbox(0.05, 10)
    assert inbox.seconds_to_wait(0) == math.inf
    for number in range(1000):
        inbox.add_picture(RawMessage("image", number, 0, b""))
        inbox.add_measurement(RawMessage("points", 10**12 + number, 0, b""))
    assert inbox.take(0) is None and inbox.seconds_to_wait(1) == 9
    assert inbox.dropped >= 1000 - 32 and len(inbox._pictures) <= 32
