"""Findings about subgroups, and the calibration alarm under censoring, through whole cycles."""

from email import message_from_bytes, policy

import numpy as np
import pandas as pd
import pytest

import monitor
from monitor.config.model import Study
from monitor.evaluate.findings import evaluate
from monitor.stats.equal_risk import Comparison
from monitor.stats.subgroups import Difference, Direction
from monitor.stats.threshold import Estimate
from monitor.views.model import View
from tests.support.cohorts import analyzed, followed
from tests.support.exposure import Published, parts_of, readable
from tests.support.hospital import Practice, changing, model_of, simulate
from tests.support.site import Site

EMAIL = {"host": "127.0.0.1", "port": 1, "security": "none", "sender": "monitor@example.org"}
USUAL = {"loss": (0.05, 0.1), "effect": 0.5}


def faults(n=20_000, **settings):
    results = analyzed(followed(np.random.default_rng(0), n, **USUAL | settings))
    found = View(results._findings).disparities
    return [(signal.level.name, signal.facts["fault"], signal.facts["more"]) for signal in found]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, []),
        ({"sicker": 1.2}, []),
        ({"shift": -0.7}, [("b", "treatment", "fewer")]),
        ({"understated": 0.9}, [("b", "risk", "more")]),
        ({"noise": True, "share": 0.1}, [("b", "ranking", "fewer")]),
        # The score fails the reference level, which is the largest.
        ({"noise": True, "share": 0.7, "sicker": 0}, [("b", "ranking", "fewer")]),
        # Beyond all doubt, and too small to matter.
        ({"n": 100_000, "shift": -0.2, "understated": 0.2}, []),
    ],
)
def test_only_a_large_and_clear_gap_is_a_finding(settings, expected):
    assert faults(**settings) == expected


def test_a_clear_but_tiny_difference_is_called_slight():
    results = analyzed(followed(np.random.default_rng(0), 80_000, shift=-0.1))
    assert (results.subgroups[1].direction, results.subgroups[1].verdict) == (
        "fewer",
        "slight_difference",
    )


def test_no_reading_contradicts_the_interval_beside_it():
    for p_value in np.geomspace(0.001, 0.9, 40):
        for value in (-30, -101, 99, 130):
            size, flat = Estimate(value, value - 100, value + 100), Estimate(0.0)
            found = Difference.of(Comparison(size, size, 0, 1, flat, p_value), 3)
            is_clear = found.per_1000.low * found.per_1000.high > 0
            assert is_clear == (found.direction is not Direction.NONE)


def site_of(folder, *years, per_year=9_000, **model):
    """One simulated cohort for each year from 2020."""
    rng, frames = np.random.default_rng(0), []
    for year, settings in enumerate(years, 2020):
        days = pd.Timestamp(year, 1, 1) + pd.to_timedelta(rng.integers(365, size=per_year), "D")
        frames.append(followed(rng, per_year, **USUAL | settings).assign(day=days))
    columns = {"time": "day", "score": "score", "treated": "treated", "outcome": "event"}
    settings = {
        "columns": columns | {"outcome_time": "years"},
        "groups": ["group"],
        "window": "quarter",
        "operating_point": "15%",
        "outcome_follow_up": "0",
        "outcome_horizon": 10,
        "data_through": f"{2020 + len(years)}-01-01",
    }
    return Site(folder, pd.concat(frames), **settings | model)


def signals_after_a_cycle(site):
    site.do("run", "--as-of", "2022-01-02")
    return monitor.history(site.config)._findings.signals


def test_what_has_always_been_so_is_on_the_first_screen_in_the_mail_and_acknowledged(tmp_path):
    always = {"shift": -0.8, "noise": True, "share": 0.2}
    site = site_of(tmp_path, always, always, email=EMAIL, owners=["owner@example.org"])
    site.attempt("run", "--as-of", "2022-01-02")
    site.do("acknowledge", "--comment", "Under review")
    (content,) = site.query("SELECT message FROM outbox")[0]
    mail = " ".join(map(readable, parts_of(message_from_bytes(content, policy=policy.default))))
    site.settings["email"] = None
    site.configure(owners=[])
    published = Published.after(site, "2022-01-02")
    first_screen = readable(published.documents["report"].partition("<nav")[0])
    for text in (mail, first_screen):
        assert "The score works far differently for a subgroup: group = b" in text
        assert "A subgroup is treated far differently: group = b" in text
        assert "All clear" not in text
    assert len(published.findings.signals.active) == 2
    assert published.value("alert_acknowledged", kind="subgroup_disparity") == 1

    rows = monitor.history(site.config).performance_table
    (row,) = (r for r in rows if (r.period, r.level) == ("current", "b") and r.leading)
    labels = {"level": "b", "basis": "without_treatment", "measure": "auc"}
    assert published.value("performance", **labels) == row.auc == pytest.approx(0.5, abs=0.06)
    assert published.value("performance_high", **labels) == row.auc_high
    assert published.value("performance_info", basis="without_treatment") == 1


@pytest.mark.parametrize(
    ("later", "expected"),
    [
        ({"loss": (0.18, 0.18)}, []),
        ({"loss": (0.18, 0.18), "understated": 0.7}, ["calibration_drift"]),
    ],
)
def test_the_calibration_alarm_follows_risk_and_not_loss_to_follow_up(tmp_path, later, expected):
    everyone = {"share": 1, "loss": (0.02, 0.02)}
    site = site_of(tmp_path, everyone, everyone | later, groups=[])
    found = signals_after_a_cycle(site)
    assert ([signal.kind for signal in found.active], found.cannot_judge) == (expected, {})


@pytest.mark.parametrize(
    ("horizon", "reason"), [(None, "outcomes_no_horizon"), (13, "outcomes_short_follow_up")]
)
def test_the_calibration_alarm_says_when_censoring_leaves_it_blind(tmp_path, horizon, reason):
    site = site_of(tmp_path, {}, {}, per_year=2_000, outcome_horizon=horizon)
    # Under 170 decisions a month are also too few to rule out drift.
    expected = {"calibration_drift": reason, "drift": "low_power"}
    assert signals_after_a_cycle(site).cannot_judge == expected


def test_windows_counted_before_the_horizon_applied_say_so_until_they_are_recounted(
    tmp_path, monkeypatch
):
    site = site_of(tmp_path, {}, {}, per_year=2_000)
    with monkeypatch.context() as released:
        released.setattr(Study, "risk_horizon", None)
        site.do("run", "--as-of", "2022-01-02")
    stored = monitor.history(site.config)
    assert {row.status for row in stored.performance_table} == {"not_counted"}
    assert stored.performance.harrell_c and stored.fits[0].n
    assert stored._findings.signals.cannot_judge["calibration_drift"] == "outcomes_not_counted"

    site.do("recount", "--from", "2020-01-01", "--comment", "Upgraded")
    ratio = monitor.history(site.config).performance.leading.observed_over_expected
    assert ratio.low < 1 < ratio.high
    assert not monitor.history(site.config).provenance.restated


def test_a_new_horizon_keeps_purged_windows_and_uses_only_those_counted_again(tmp_path):
    site = site_of(tmp_path, {}, {}, per_year=2_000)
    site.do("run", "--as-of", "2022-01-02")
    site.export(site.frame[site.frame.day >= "2020-07-01"])
    site.configure(outcome_horizon=5)
    site.do("run", "--as-of", "2022-01-03")
    stored = monitor.history(site.config)
    rows = [r for r in stored.performance_table if (r.level, r.basis) == ("all", "as_treated")]
    assert [row.status for row in rows[:4]] == ["not_counted", "not_counted", "ok", "ok"]
    assert rows[0].n == (stored.fits[0].n or -1)
    assert (rows[-2].period, str(rows[-2].start)) == ("whole_baseline", "2020-07-01")
    assert rows[-1].observed_over_expected_high < 0.6
    assert not stored.provenance.restated


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [(0, -0.9, ["subgroup_drift"]), (-0.7, -1.6, ["subgroup_drift", "subgroup_disparity"])],
)
def test_a_gap_that_drift_opened_is_one_alert_and_an_older_gap_stays(before, after, expected):
    levels = {"a": Practice(3_000), "b": changing(Practice(400, shift=before), shift=after)}
    found = evaluate(simulate(0, levels, model_of(groups="group"), years=4)).signals.active
    assert [signal.kind for signal in found if signal.level.name == "b"] == expected
