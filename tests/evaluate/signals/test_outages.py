"""Faults in the treatment feed that only the days of a window show, from rows to signals."""

from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from benchmarks.drift_cases import FOLLOWED_UP
from monitor.counts import EVERYONE
from monitor.demo.simulation import BEFORE_2013
from monitor.evaluate.signals.types import SignalKind
from monitor.pipeline.cycle import run_cycle
from monitor.store import Store
from tests.support.hospital import model_of


def decisions(per_day=40, later_shift=0.0):
    rng = np.random.default_rng(0)
    time = pd.date_range("2020-01-01", "2023-06-30").repeat(per_day)
    score = BEFORE_2013.scores(rng, len(time))
    chance = expit(BEFORE_2013.log_odds(score) + later_shift * (time.year > 2021))
    rows = pd.DataFrame({"time": time, "score": score, "treated": rng.random(len(time)) < chance})
    is_prompt = rng.random(len(time)) < 0.7
    wait = np.where(is_prompt, rng.integers(0, 15, len(time)), rng.integers(15, 181, len(time)))
    return rows.assign(treated_at=(time + pd.to_timedelta(wait, "D")).where(rows.treated))


@pytest.fixture
def cycle(tmp_path):
    def run(rows, day, **settings):
        rows[rows.time < day].to_csv(tmp_path / "rows.csv", index=False)
        model = model_of(source={"file": tmp_path / "rows.csv"}, **settings)
        now = datetime.fromisoformat(day).replace(tzinfo=UTC)
        return run_cycle(model, store, now).findings.signals

    with Store.open(f"sqlite:///{tmp_path}/state.db") as store:
        yield run


def kinds(signals):
    return [signal.kind for signal in signals.active]


def months(signals):
    return [window.start.month for window in signals.faults]


def test_an_outage_across_a_months_edge_is_a_fault_from_its_first_day(cycle):
    rows = decisions()
    rows["treated"] &= ~rows.time.between("2022-03-10", "2022-04-19")
    (signal,) = cycle(rows, "2022-04-03").active
    assert (signal.kind, signal.facts["since"]) == (SignalKind.TREATMENT_SILENT, "2022-03-10")
    # Counts that would end an alert are used once a second cycle has seen them.
    assert kinds(cycle(rows, "2022-08-02")) == [SignalKind.TREATMENT_SILENT]
    signals = cycle(rows, "2022-08-03")
    assert (kinds(signals), months(signals), signals.drift[EVERYONE]) == ([], [3, 4], set())


def test_six_weeks_of_lost_prescriptions_are_never_drift(cycle):
    rows = decisions()
    rows["treated_at"] = rows.treated_at.mask(rows.treated_at.between("2022-03-10", "2022-04-19"))
    assert kinds(cycle(rows, "2022-04-16", **FOLLOWED_UP)) == []
    assert kinds(cycle(rows, "2022-05-16", **FOLLOWED_UP)) == [SignalKind.TREATMENT_SILENT]
    assert not cycle(rows, "2023-06-01", **FOLLOWED_UP).drift[EVERYONE]


@pytest.mark.parametrize(("lag", "alarms"), [(30, {}), (12, {"treatment_lag": "12d"})])
def test_a_feed_that_lags_raises_nothing(cycle, lag, alarms):
    rows = decisions(200 if alarms else 40)
    for day in ("2022-03-16", "2022-03-28"):
        arrived = rows.treated_at < pd.Timestamp(day) - pd.Timedelta(days=lag)
        export = rows.assign(treated_at=rows.treated_at.where(arrived))
        assert kinds(cycle(export, day, alarms=alarms, **FOLLOWED_UP)) == []


@pytest.mark.parametrize("window", ["day", "week"])
def test_weekends_without_treatment_are_no_outage(cycle, window):
    rows = decisions(100)
    rows["treated"] &= rows.time.dt.day_of_week < 5
    assert not cycle(rows, "2022-03-01", window=window).faults


def test_a_steep_real_fall_in_a_small_clinic_is_drift_and_no_outage(cycle):
    signals = cycle(decisions(13, later_shift=-1.4), "2023-06-01")
    assert (kinds(signals), months(signals)) == ([SignalKind.DRIFT], [])


def test_unreadable_flags_are_weighed_against_the_smaller_arm(cycle):
    rows = decisions()
    is_worded = rows.treated & (rows.time >= "2022-01-01") & (rows.index % 6 == 0)
    rows["treated"] = rows.treated.astype(int).astype(str).mask(is_worded, "Started")
    signals = cycle(rows, "2022-09-01")
    assert (kinds(signals), signals.drift[EVERYONE]) == ([SignalKind.REJECTED_ROWS], set())
