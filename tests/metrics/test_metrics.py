import re
from dataclasses import replace
from datetime import UTC, date, datetime
from zoneinfo import ZoneInfo

import pytest

from monitor.alerts import Alert
from monitor.counts import EVERYONE, Level
from monitor.disclosure.types import (
    DisclosedBurden,
    DisclosedContrast,
    DisclosedCutoff,
    DisclosedFit,
)
from monitor.evaluate.signals.types import SignalKind
from monitor.metrics import exposition, of_results, of_state
from monitor.metrics.catalog import HELP
from monitor.metrics.samples import MAX_LEVELS
from monitor.stats.jump import JumpStatus
from monitor.stats.scale import Scale
from monitor.stats.threshold import Estimate, Status, Threshold
from monitor.views.summary import DisclosedLevel, Health, Summary
from monitor.windows import Window
from tests.support.daemon import value_in
from tests.support.programs import ROOT
from tests.support.prometheus import promtool

NOW, DAY = datetime(2024, 5, 1, tzinfo=UTC), date(2024, 1, 1)
SPAN, CHANGE = Window(date(2023, 1, 1), DAY), Estimate(48, 31, 65)
MAJORITY, RATE = Threshold(Status.OK, 0.23, 0.19, 0.3), Threshold(Status.OK, 0.036, 0.03, 0.04)
FIT = DisclosedFit("log", 4705, 1045, 0.222, 0.68, 0.99, 0.159, MAJORITY, RATE)
AT = DisclosedCutoff(
    0.075, Estimate(0.155, 0.1, 0.2), CHANGE, Estimate(0.32, 0.3, 0.4), 0.2, 0.6, 0.1
)
SUMMARY = Summary(
    Scale.PROBABILITY,
    "log",
    False,
    36,
    closed_through=DAY,
    fit=FIT,
    baseline_fit=FIT,
    at_operating_point=AT,
    operating_point=0.075,
    at_guidelines=[AT, AT],
    levels=[DisclosedLevel("site", 'St "Mary\'s"\n\\', FIT, CHANGE)],
    contrasts={"baseline": DisclosedContrast(SPAN, SPAN, CHANGE, CHANGE, CHANGE)},
    rejected={"no score": 20, "no time": None},
    undated={"time missing": 35},
    jump_status=JumpStatus.OK,
    treatment_jump=Estimate(0.18, 0.13, 0.23),
    outcome_jump=Estimate(-0.01, -0.04, 0.02),
    performance={"auc": 0.75},
    burden=[
        DisclosedBurden("operating_point", 0.075, 0.2, 9.5, 0.5, 0.25, 2, 12, 4, 30),
        DisclosedBurden("candidate", 0.2, 0.04, 1.5, *[None] * 6),
    ],
    cannot_judge={"calibration_drift": "no_outcome_follow_up"},
)
DRIFT = Alert(SignalKind.DRIFT, EVERYONE, DAY, NOW)
HEALTH = Health("statin", SUMMARY, DAY, NOW, NOW, None, 2, [DRIFT], NOW, 1, NOW, 1)


def exported(health=HEALTH, **changes):
    health = replace(health, summary=replace(health.summary, **changes)) if changes else health
    zone = ZoneInfo("America/New_York")
    return (exposition(of_state(health, zone, NOW)) + exposition(of_results(health, zone))).decode()


def test_promtool_accepts_every_metric_and_no_series_comes_twice():
    text = exported()
    promtool("check", "metrics", given=text)
    series = [line.rpartition(" ")[0] for line in text.splitlines() if line[0] != "#"]
    assert len(series) == len(set(series))


def test_a_streams_alerts_are_exported_for_each_cut_off():
    text, point = exported(), {"cutoff": "operating_point"}
    assert value_in(text, "stays_alerted_ratio", **point) == 0.2
    assert value_in(text, "alert_rate", cutoff="0.2") == 1.5
    assert value_in(text, "alert_to_treatment_seconds", quartile="2", **point) == 1800
    assert value_in(text, "alert_to_outcome_seconds", quartile="1", **point) == 4 * 3600
    assert value_in(text, "alert_to_outcome_seconds", cutoff="0.2") is None


def test_the_headline_gauge_has_exactly_its_two_labels():
    line = 'threshold_monitor_learned_threshold{kind="majority_vote",model="statin"} 0.23\n'
    assert line in exported()


@pytest.mark.parametrize(
    ("name", "labels", "value"),
    [
        ("learned_threshold_low", {"kind": "treatment_rate"}, 0.03),
        ("threshold_gap", {"kind": "majority_vote", "cutoff": "operating_point"}, 0.155),
        ("treatment_jump_ratio_low", {}, 0.13),
        ("outcome_jump_ratio", {}, -0.01),
        ("flagged_untreated_ratio", {"cutoff": "0.075"}, 0.6),
        ("practice_change_ratio_high", {"against": "baseline"}, 0.065),
        ("subgroup_difference_ratio", {"level": 'St "Mary\'s"\n\\'}, 0.048),
        ("data_horizon_timestamp_seconds", {}, datetime(2024, 1, 1, 5, tzinfo=UTC).timestamp()),
        ("alert", {"kind": "drift"}, 1),
        ("alert", {"kind": "score_shift"}, 0),
        ("alert_acknowledged", {"kind": "drift"}, 0),
        ("outcome_performance", {"measure": "auc"}, 0.75),
        ("undated_rows", {"reason": "time missing"}, 35),
        ("rejected_rows", {"reason": "no time"}, None),
    ],
)
def test_values_are_in_base_units_under_their_labels(name, labels, value):
    assert value_in(exported(), name, **labels) == value


@pytest.mark.parametrize("status", [Status.NOT_REACHED, Status.SUPPRESSED])
def test_a_threshold_without_a_value_exports_only_its_status(status):
    text = exported(fit=DisclosedFit("log", majority=Threshold(status)))
    assert value_in(text, "learned_threshold_status", kind="majority_vote", status=status) == 1
    assert not re.search(r"^threshold_monitor_(learned_threshold(_low)?|decisions)\{", text, re.M)


def test_a_model_that_never_ran_exports_no_good_news():
    text = exported(Health("statin"))
    assert value_in(text, "last_cycle_successful") is value_in(text, "alert") is None
    assert value_in(text, "cycle_due_timestamp_seconds") == NOW.timestamp()


def test_subgroup_series_are_bounded_and_keep_the_level_with_an_alarm():
    levels = [DisclosedLevel("ward", str(n), replace(FIT, n=100 + 5 * n)) for n in range(500)]
    alarm = Alert(SignalKind.SUBGROUP_DRIFT, Level("ward", "0"), DAY, NOW)
    text = exported(replace(HEALTH, alerts=[alarm]), levels=levels)
    assert len(set(re.findall(r'level="(\d+)"', text))) == MAX_LEVELS
    assert value_in(text, "subgroup_alert", level="0") == 1
    assert value_in(text, "subgroup_alert", level="499") == 0
    assert value_in(text, "subgroup_levels_omitted") == 500 - MAX_LEVELS


def test_the_manual_lists_every_metric():
    rows = re.findall(r"^\| (`.*?) \|", (ROOT / "docs/reference/metrics.md").read_text(), re.M)
    listed = {name for row in rows for name in re.findall(r"`(\w+)`", row)}
    assert listed == {re.sub("_(low|high)$", "", name) for name in HELP}
