"""A change inside the baseline, a trend against a step, and what current practice is."""

from dataclasses import replace
from datetime import date

import pytest

from monitor.evaluate.findings import evaluate
from monitor.evaluate.signals.types import SignalKind
from monitor.windows import Window
from tests.support.hospital import (
    CHANGE,
    START,
    Practice,
    active_signal,
    after,
    changing,
    judge,
    model_of,
    seasonal,
    simulate,
    sliding,
)

USUAL = Practice(2_000)


def test_a_step_in_the_baseline_is_dated_and_the_proposed_dates_see_a_later_change():
    stepped = changing(USUAL, on=date(2021, 1, 1), majority=0.08)

    def practice(day):
        return replace(stepped(day), shift=0.3 * (day >= CHANGE))

    facts = active_signal(simulate(1, practice, years=3), SignalKind.UNSTEADY_BASELINE).facts
    assert (facts["shape"], facts["since"], facts["rose"]) == ("step", "2021-01-01", "yes")
    assert (facts["start"], facts["end"], facts["closed"]) == ("2021-01-01", "2022-01-01", "yes")
    model = model_of(baseline={"start": facts["start"], "end": facts["end"]})
    (signal,) = judge(simulate(1, practice, model, years=2.5)).active
    assert (signal.kind, signal.change.span.start) == (SignalKind.DRIFT, CHANGE)


def test_a_trend_in_the_baseline_gets_dates_only_once_it_has_settled():
    record = simulate(1, sliding(2_000, by=1.0, since=START), years=3)
    moving = active_signal(after(record, 24), SignalKind.UNSTEADY_BASELINE).facts
    assert moving["shape"] == "trend"
    assert "start" not in moving
    assert active_signal(record, SignalKind.UNSTEADY_BASELINE).facts["start"] == "2022-01-01"


@pytest.mark.parametrize("peak", range(0, 12, 2))
def test_one_year_of_seasons_is_no_step(peak):
    model = model_of(baseline={"start": START, "end": date(2021, 1, 1)})
    assert judge(simulate(peak, seasonal(2_000, peak=peak), model, years=1)).active == []


@pytest.mark.parametrize("window", ["week", "month"])
def test_a_slide_is_a_trend_whose_interval_holds_its_start(window):
    for seed in range(3):
        record = simulate(seed, sliding(5_000), model_of(window=window))
        onset = active_signal(record, SignalKind.DRIFT).change.onset
        assert onset.shape == "trend"
        assert date(2022, 3, 1) < onset.earliest <= CHANGE <= onset.latest < date(2023, 9, 1)


def test_a_step_is_dated_to_its_month():
    onset = active_signal(
        simulate(1, changing(USUAL, majority=0.12)), SignalKind.DRIFT
    ).change.onset
    assert (onset.shape, onset.earliest, onset.start, onset.latest) == ("step", *[CHANGE] * 3)


def steps(*majorities):
    """From the change on, each threshold for four months, and the last for good."""
    return lambda day: replace(
        USUAL,
        majority=[USUAL.majority, *majorities][
            min(max((day.year - 2023) * 3 + (day.month + 3) // 4, 0), len(majorities))
        ],
    )


@pytest.mark.parametrize(
    ("majorities", "months", "since"),
    [
        ([0.12], 40, CHANGE),
        ([0.12], 60, date(2024, 1, 1)),  # no more than the trailing year
        ([0.12, 0.06], 44, date(2023, 5, 1)),
        ([0.06, 0.12], 44, date(2023, 5, 1)),
        ([0.12, 0.23], 46, date(2023, 5, 1)),  # the alarm is over
    ],
)
def test_current_practice_is_what_has_held_since_the_last_change(majorities, months, since):
    findings = evaluate(after(simulate(1, steps(*majorities)), months))
    assert findings.current.period.span.start == since
    majority = findings.current.fit().majority
    assert majority.low < majorities[-1] < majority.high


def test_current_practice_stays_the_new_one_once_it_is_accepted():
    model = model_of(operating_point=0.15, alarms={"tolerance": 0.01})
    record = after(simulate(1, changing(Practice(5_000), majority=0.12), model), 40)
    findings = evaluate(replace(record, accepted=[Window(CHANGE, date(2023, 5, 1))]))
    assert findings.current.fit().majority.value == pytest.approx(0.12, abs=0.01)
    assert [signal.facts["side"] for signal in findings.signals.active] == ["below"]
