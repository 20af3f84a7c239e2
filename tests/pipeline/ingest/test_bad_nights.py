from datetime import timedelta

import pandas as pd
import pytest

from monitor.errors import ConfigError
from tests.support.bad_nights import BAD_LOADS, HEADLINE, Warehouse, practice
from tests.support.reports import Page

ALERTS_ONLY = {"report": {"cadence": "alerts"}}
OUTCOMES = {
    "columns": {"time": "day", "score": "score", "treated": "treated", "outcome": "event"},
    "outcome_follow_up": "30d",
}


@pytest.fixture(scope="module")
def steady():
    return practice()


@pytest.fixture(scope="module")
def changing():
    return practice(change="2021-06-01")


@pytest.fixture
def purged(tmp_path, changing):
    """Drift is open, and the source has just lost the baseline."""
    site = Warehouse(tmp_path, changing, **ALERTS_ONLY)
    site.cycle("2021-10-01")
    site.purged_before = pd.Timestamp("2021-05-17")
    site.reload("2021-10-02")
    return site


def test_a_source_that_keeps_60_days_restates_nothing(tmp_path, steady):
    site = Warehouse(
        tmp_path,
        steady.assign(day=steady.day + (steady.index % 66) * timedelta(minutes=20)),
        **ALERTS_ONLY,
    )
    site.cycle("2021-05-29")
    for day in pd.date_range("2021-05-30", "2021-07-05", freq="3D"):
        site.purged_before = day - timedelta(days=60, hours=-6) + timedelta(days=2)
        assert site.cycle(day).restated == []
    assert site.counts() == site.true_counts() and site.counts()["2021-04-01"][0] == 1980
    assert site.alerts() == []


@pytest.mark.parametrize("fault", BAD_LOADS)
def test_a_bad_load_on_the_day_a_window_closes_leaves_no_trace(tmp_path, steady, fault):
    site = Warehouse(tmp_path, steady, **ALERTS_ONLY)
    site.cycle("2021-06-30")
    site.cycle("2021-07-01", BAD_LOADS[fault])
    if fault != "a few rows missing":
        assert site.counts().items() <= site.true_counts().items()
    site.cycle()
    site.cycle()
    assert site.counts() == site.true_counts()
    assert site.alerts() == [] and site.subjects() == []


@pytest.mark.parametrize("fault", ["tripled", "half the flags"])
def test_a_bad_load_that_lasts_is_undone_by_its_repair(tmp_path, steady, fault):
    site = Warehouse(tmp_path, steady, **ALERTS_ONLY)
    site.cycle("2021-06-14")
    for _ in range(3):
        site.cycle(fault=BAD_LOADS[fault])
    site.cycle()
    site.cycle()
    assert site.counts() == site.true_counts() and site.alerts() == []


def test_a_first_backfill_from_a_bad_load_is_undone_by_its_repair(tmp_path, steady):
    site = Warehouse(tmp_path, steady, **ALERTS_ONLY)
    site.cycle("2021-06-14", BAD_LOADS["half the flags"])
    site.cycle()
    site.cycle()
    assert site.counts() == site.true_counts() and site.alerts() == []


def test_a_real_change_is_held_back_for_one_cycle_and_says_so(tmp_path, changing):
    site = Warehouse(tmp_path, changing, **ALERTS_ONLY)
    site.cycle("2021-06-30")
    (notice,) = site.cycle("2021-07-01").notices
    assert "between 2021-06-01 and 2021-06-30 are held back" in notice
    assert "Held back" in site.do("status") and site.alerts() == []
    site.do("report", "-o", tmp_path / "report.html")
    assert "Jun 2021 are held back" in Page((tmp_path / "report.html").read_text()).text
    site.cycle()
    assert site.alerts() == [("drift", True)] and len(site.subjects()) == 1
    assert "Held back" not in site.do("status")


def test_a_quiet_window_closes_at_once(tmp_path, steady):
    site = Warehouse(tmp_path, steady)
    site.cycle("2021-06-30")
    assert len(site.cycle("2021-07-01").newly_closed) == 1


def test_a_bad_load_does_not_resolve_a_real_alert(tmp_path, steady, changing):
    site = Warehouse(tmp_path, changing, **ALERTS_ONLY)
    site.cycle("2021-07-31")
    site.cycle(fault=lambda rows: steady[steady.day < site.day])
    site.cycle()
    assert site.alerts() == [("drift", True)] and len(site.subjects()) == 1


def test_a_correction_to_an_old_window_gets_in_by_itself(tmp_path, steady):
    site = Warehouse(tmp_path, steady)
    site.cycle("2021-06-10")
    site.truth = steady[~steady.day.between("2020-03-01", "2020-03-10")]
    assert site.cycle("2021-06-16").restated == []
    assert [len(site.cycle().restated) for _ in range(3)] == [0, 1, 0]
    assert site.counts() == site.true_counts()


def test_deleting_the_first_days_of_a_recent_window_is_no_purge(tmp_path, steady):
    site = Warehouse(tmp_path, steady)
    site.cycle("2021-06-10")
    site.truth = steady[~steady.day.between("2021-04-01", "2021-04-02")]
    site.cycle()
    assert site.counts() == site.true_counts()


def test_a_purge_that_leaves_stragglers_is_a_purge(tmp_path, steady):
    site = Warehouse(tmp_path, steady)
    site.cycle("2021-06-10")
    for _ in range(2):
        site.cycle(fault=lambda r: r[(r.day >= "2021-05-12") | (r.index % 30 == 0)])
    assert site.counts() == site.true_counts()


@pytest.mark.parametrize(
    "setting",
    [
        {"groups": ["sex"]},
        {"characteristics": ["sex"]},
        {"operating_point": [{"value": "7.5%"}, {"from": "2021-08-01", "value": "5.03%"}]},
        OUTCOMES,
    ],
    ids=lambda setting: next(iter(setting)),
)
def test_a_new_setting_after_a_purge_costs_no_history(purged, setting):
    purged.configure(**setting)
    assert "stored counts were kept" in purged.cycle().notices[0]
    purged.cycle()
    assert purged.counts() == purged.true_counts()
    assert purged.alerts() == [("drift", True)] and len(purged.subjects()) == 1
    purged.do("report", "-o", purged.folder / "report.html")
    text = Page((purged.folder / "report.html").read_text()).text
    assert "May 2021 were made under earlier settings" in text


def test_a_new_group_applies_where_it_can_be_counted(purged):
    purged.configure(groups=["sex"])
    purged.cycle()
    women = {row["start"]: row["n"] for row in purged.history(level="female", form="log")}
    assert min(women) == "2021-06-01"
    june = purged.truth[purged.truth.day.dt.strftime("%Y-%m") == "2021-06"]
    assert women["2021-06-01"] == (june.sex == "female").sum()


def test_a_group_that_is_dropped_and_put_back_has_its_history_again(tmp_path, steady):
    site = Warehouse(tmp_path, steady, groups=["sex"])
    site.cycle("2021-10-01")
    before = site.history(level="female", form="log")
    site.purged_before = pd.Timestamp("2021-07-01")
    site.configure(groups=[])
    site.cycle()
    assert site.history(group="sex") == []
    site.configure(groups=["sex"], guidelines="5%")
    site.cycle()
    after = site.history(level="female", form="log")
    assert [row["n"] for row in after] == [row["n"] for row in before]


def test_a_renamed_column_keeps_the_history(purged):
    purged.truth = purged.truth.rename(columns={"score": "risk"})
    purged.configure(columns={"time": "day", "score": "risk", "treated": "treated"})
    purged.cycle()
    assert purged.counts() == purged.true_counts()


@pytest.mark.parametrize(
    "setting",
    [{"columns": {"time": "day", "score": "score", "treated": "event"}}, {"window": "quarter"}],
    ids=["treatment", "window"],
)
def test_a_new_definition_that_would_lose_history_is_refused(purged, setting):
    purged.configure(data_through="2021-10-02", owners=[])
    before, original = purged.counts(), dict(purged.model)
    purged.configure(**setting)
    with pytest.raises(ConfigError, match=r"no longer has its rows from 2020-01-01.*Nothing was"):
        purged.cycle()
    assert purged.counts() == before
    purged.do("recount", "--discard-purged")
    assert purged.counts()["2020-01-01"] == (0, 0)
    purged.configure(**{"window": "month", **original})
    purged.do("run")
    assert purged.counts() == before


def test_a_recount_after_a_purge_keeps_what_is_gone_unless_told(purged):
    purged.configure(data_through="2021-10-02", owners=[])
    assert "--discard-purged" in purged.attempt("recount").err
    assert purged.counts() == purged.true_counts()
    purged.do("recount", "--until", "2020-02-01", "--discard-purged")
    assert purged.counts() == purged.true_counts() | {"2020-01-01": (0, 0)}


def observed_over_expected(cycle):
    tally = cycle.findings.outcomes.tally()
    return tally.outcomes.sum() / (tally.score @ tally.outcome_known)


def test_outcomes_that_arrive_late_are_picked_up_and_then_waited_for(tmp_path, steady):
    site = Warehouse(tmp_path, steady, **OUTCOMES, **ALERTS_ONLY)

    def late(rows):
        has_arrived = (rows.index % 2 == 0) | (rows.day < site.day - timedelta(days=90))
        return rows.assign(event=rows.event.where(has_arrived, 0))

    site.cycle("2021-04-01", late)
    days = pd.date_range("2021-04-08", "2021-07-08", freq="7D")
    cycles = [site.cycle(day, late) for day in days]
    assert "restated" in site.do("log")
    assert any("wait that much longer" in notice for c in cycles for notice in c.notices)
    for cycle in cycles[-6:]:
        span = cycle.findings.outcomes.span
        rows = steady[steady.day.between(str(span.start), str(span.last_day))]
        truth = rows.event.sum() / rows.score.sum()
        assert observed_over_expected(cycle) == pytest.approx(truth, rel=0.01)
        assert cycle.alerts == []


def test_a_new_models_late_outcomes_raise_no_alert_and_add_up_day_by_day(tmp_path, steady):
    site = Warehouse(tmp_path, steady, recount=6, **OUTCOMES, **ALERTS_ONLY)

    def late(rows):
        has_arrived = (rows.index % 2 == 0) | (rows.day < site.day - timedelta(days=150))
        return rows.assign(event=rows.event.where(has_arrived, 0))

    first = site.cycle("2021-12-02", late)
    assert first.findings.signals.cannot_judge["calibration_drift"] == "outcomes_may_be_late"
    *_, last = (site.cycle(fault=late) for _ in range(5))
    assert last.findings.outcomes.span.end.isoformat() == "2021-08-01"
    assert site.alerts() == []


def test_a_new_models_fall_in_outcomes_is_raised_once_none_have_come_late(tmp_path, steady):
    is_spared = (steady.index % 2 == 1) & (steady.day >= "2021-06-01")
    site = Warehouse(tmp_path, steady.assign(event=steady.event * ~is_spared), **OUTCOMES)
    assert site.cycle("2021-11-02").alerts == []
    site.cycle("2021-12-07")
    assert [alert.kind for alert in site.cycle().alerts] == ["calibration_drift"]


def test_a_backlog_of_outcomes_is_a_restatement(tmp_path, steady):
    site = Warehouse(tmp_path, steady, **OUTCOMES)
    site.cycle("2021-06-10", lambda rows: rows.assign(event=rows.event * (rows.index % 2)))
    site.cycle()
    cycle = site.cycle()
    assert len(cycle.restated) == 16 and cycle.notices == []
    assert observed_over_expected(cycle) == pytest.approx(1, abs=0.05)
    assert site.history(**HEADLINE)[0]["n"] == 31 * 66
