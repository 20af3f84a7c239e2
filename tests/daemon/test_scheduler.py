from datetime import UTC, datetime, timedelta

import pytest

from monitor.daemon.dispatcher import Running, has_room
from monitor.daemon.scheduler import is_due
from tests.support.hospital import model_of


def model(schedule):
    return model_of(schedule=schedule, timezone="America/New_York")


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


@pytest.mark.parametrize(
    ("schedule", "after", "expected"),
    [
        pytest.param("0 6 * * 1", "2024-05-01", "2024-05-06 10:00", id="1 is Monday"),
        pytest.param("0 6 * * 7", "2024-05-01", "2024-05-05 10:00", id="7 is Sunday"),
        pytest.param("0 6 15 * 1", "2024-05-01", "2024-05-06 10:00", id="day or weekday"),
        pytest.param("30 1 * * *", "2024-11-03 05:30", "2024-11-04 06:30", id="once in autumn"),
        pytest.param("30 1 * * *", "2024-11-03 06:10", "2024-11-04 06:30", id="the second 1:10"),
        pytest.param("30 2 * * *", "2024-03-10 05:00", "2024-03-10 07:00", id="kept in spring"),
    ],
)
def test_schedules_are_standard_cron_in_the_models_zone(schedule, after, expected):
    assert model(schedule).next_firing(utc(after)) == utc(expected)


@pytest.mark.parametrize(("hours", "due"), [(0, False), (23, False), (24, True), (-1, True)])
def test_a_cycle_is_due_after_a_firing_or_when_the_clock_was_put_back(hours, due):
    success = utc("2024-05-01 10:00:01")
    assert is_due(model("0 6 * * *"), success, success + timedelta(hours=hours)) is due


@pytest.mark.parametrize(
    ("sources", "seconds", "room"),
    [
        pytest.param("ab", 1, False, id="both workers are busy"),
        pytest.param("aa", 60, True, id="hung cycles give up their places"),
        pytest.param("a" * 6, 60, False, id="its own warehouse has enough"),
        pytest.param("b" * 6, 60, True, id="another warehouse hangs"),
        pytest.param(range(32), 60, False, id="the store's connections are limited"),
    ],
)
def test_a_cycle_starts_when_there_is_room(sources, seconds, room):
    running = [Running(source, 0, None) for source in sources]
    assert has_room("a", running, workers=2, now=seconds) is room
