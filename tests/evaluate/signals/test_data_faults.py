from dataclasses import replace
from datetime import date, timedelta

import pytest

from benchmarks.drift_cases import FOLLOWED_UP
from monitor.counts import EVERYONE
from monitor.evaluate.signals.types import SignalKind
from monitor.windows import Window
from tests.support.hospital import CHANGE, Practice, after, changing, judge, model_of, simulate

USUAL = Practice(2_000, rejected=0.01)
MENDED = date(2023, 4, 1)


def kinds(record):
    return [signal.kind for signal in judge(record).active]


def in_turn(spells):
    """From each day on, these changes to the usual practice."""
    return lambda day: replace(USUAL, **next((spells[d] for d in reversed(spells) if d <= day), {}))


@pytest.mark.parametrize("window", ["month", "week"])
@pytest.mark.parametrize(
    ("fault", "kind"),
    [
        ({"monthly": 300, "shift": 1}, SignalKind.VOLUME_COLLAPSE),
        ({"monthly": 0}, SignalKind.VOLUME_COLLAPSE),
        ({"shift": -30}, SignalKind.TREATMENT_SILENT),
        ({"shift": -3.5}, SignalKind.TREATMENT_SILENT),
        ({"rejected": 0.25, "shift": -0.6}, SignalKind.REJECTED_ROWS),
    ],
)
def test_a_fault_stands_while_it_lasts_and_is_never_drift(fault, kind, window):
    model = model_of(window=window)
    record = simulate(1, changing(USUAL, until=MENDED, **fault), model, years=3.5)
    spoilt = [counts.window for counts in record.closed if CHANGE <= counts.window.start < MENDED]
    (signal,) = judge(after(record, round(3.2 * model.window.per_year))).active
    assert (signal.kind, signal.raised) == (kind, spoilt[0].end)
    signals = judge(record)
    assert not signals.active
    assert not signals.drift[EVERYONE]
    assert signals.faults.items() >= dict.fromkeys(spoilt, kind).items()
    assert len(signals.faults) <= len(spoilt) + 2


def test_an_alarm_raised_as_the_feed_failed_is_withdrawn_when_that_shows():
    spells = {CHANGE: {"shift": -0.9}, date(2023, 2, 1): {"shift": -30}}
    record = simulate(2, in_turn(spells | {MENDED: {"shift": -0.9}, date(2023, 5, 1): {}}))
    assert kinds(after(record, 37)) == [SignalKind.DRIFT]
    assert kinds(after(record, 38)) == [SignalKind.TREATMENT_SILENT]
    assert judge(record).drift[EVERYONE] == {Window(CHANGE, date(2023, 2, 1))}
    assert len(judge(record).faults) == 4


def test_patients_in_follow_up_when_the_feed_stopped_are_no_drift():
    # Their prompt treatments were seen, and their later ones were lost.
    spells = {date(2022, 10, 1): {"shift": -0.4, "prompt": 0.97}, CHANGE: {"shift": -30}}
    record = simulate(3, in_turn(spells), model_of(**FOLLOWED_UP), years=4)
    assert all(kinds(after(record, n)) == [SignalKind.TREATMENT_SILENT] for n in range(37, 49))
    assert not judge(record).drift[EVERYONE]


def test_a_standing_alarm_outlasts_a_fault():
    spells = {CHANGE: {"shift": 0.5}, MENDED: {"shift": -30}, date(2023, 7, 1): {"shift": 0.5}}
    signals = judge(simulate(4, in_turn(spells), years=4))
    assert len(signals.drift[EVERYONE]) == 12
    assert signals.active[0].change.log_odds == pytest.approx(0.5, abs=0.06)


def test_a_fault_in_the_baseline_is_left_out_of_it():
    signals = judge(simulate(5, in_turn({date.min: {"shift": -30}, date(2020, 5, 1): {}})))
    assert len(signals.faults) == 4
    assert not signals.drift[EVERYONE]


def test_a_silent_feed_shows_in_small_daily_windows():
    record = simulate(6, changing(Practice(400), shift=-30), model_of(window="day"), years=3.03)
    assert kinds(record) == [SignalKind.TREATMENT_SILENT]


@pytest.mark.parametrize(
    ("window", "monthly"),
    [
        ("day", lambda day: 0 if day.weekday() > 4 or day.day == 25 else 2_000),
        ("month", lambda day: 2_000 if day.month == 1 else 0),
        ("year", lambda day: 2_000 * (day.year % 2 == 0)),
        (
            "month",
            lambda day: (
                0
                if day < date(2020, 3, 1)
                else 100
                if day.year == 2020 and day.month == 3
                else 2_000
            ),
        ),
        ("week", lambda day: 5),
    ],
    ids=["weekends and holidays", "yearly survey", "every other year", "late start", "trickle"],
)
def test_windows_that_are_usually_empty_are_no_collapse(window, monthly):
    model = model_of(window=window)
    assert not judge(simulate(7, lambda day: Practice(monthly(day)), model, years=4)).faults


def test_a_lasting_fall_in_volume_is_usual_once_accepted():
    record = simulate(8, changing(USUAL, monthly=300))
    assert kinds(record) == [SignalKind.VOLUME_COLLAPSE]
    signals = judge(replace(record, accepted=[Window(CHANGE, date(2024, 1, 1))]))
    assert (signals.active, signals.faults, signals.cannot_judge) == ([], {}, {})


def test_steadily_rejected_rows_are_a_fault_only_past_the_limit():
    practice = Practice(400, rejected=0.25)
    assert kinds(simulate(9, practice)) == []
    (signal,) = judge(simulate(9, practice, model_of(alarms={"rejected_limit": "10%"}))).active
    assert (signal.kind, signal.facts["usual_share"]) == (SignalKind.REJECTED_ROWS, 0.2)


@pytest.mark.parametrize(
    ("days", "settings", "is_stalled"),
    [
        (45, {}, False),
        (46, {}, True),
        (11, {"window": "week"}, True),
        (4, {"alarms": {"stalled_after": "3d"}}, True),
        (900, {"alarms": {"stalled_after": "0"}}, False),
        (900, {"data_through": "2020-07-01"}, False),
    ],
)
def test_a_source_is_stalled_when_its_horizon_falls_behind(days, settings, is_stalled):
    record = simulate(10, USUAL, model_of(**settings), years=0.5)
    late = replace(record, now=record.now + timedelta(days=days))
    assert kinds(late) == [SignalKind.STALLED_SOURCE] * is_stalled


def test_a_source_that_never_had_decisions_is_stalled():
    record = replace(simulate(11, USUAL, years=1), closed=[], horizon=None)
    assert kinds(record) == [SignalKind.STALLED_SOURCE]


@pytest.mark.parametrize(("before", "is_fault"), [(0.01, True), (0.04, False)])
def test_a_small_rise_in_rejected_rows_is_a_fault_if_they_bias_the_window(before, is_fault):
    record = simulate(1, changing(replace(USUAL, rejected=before), rejected=0.04), years=3.5)
    assert SignalKind.REJECTED_ROWS not in kinds(record)
    marked = [replace(counts, has_biased_rejections=True) for counts in record.closed]
    assert (SignalKind.REJECTED_ROWS in kinds(replace(record, closed=marked))) is is_fault
