"""The threshold, drift, subgroups and clinicians of a stream of scores."""

import numpy as np
import pytest

import monitor
from monitor.evaluate.signals.types import SignalKind
from monitor.evaluate.variation import clinicians
from monitor.report.text import first_screen
from monitor.views.model import View
from monitor.views.summarize import summarize
from tests.support import wards


def analyzed(frame, **settings):
    given = {"time": "time", "treated_at": "ordered", "patient": "stay", "follow_up": "6h"}
    settings = {"repeats": "stream", "data_through": "2026-01-01"} | given | settings
    return monitor.analyze(frame, "score", **settings)


def log_fit(results):
    return next(fit for fit in results.fits if fit.form == "log")


@pytest.fixture(scope="module")
def frame():
    return wards.with_orders(*wards.eras((8, {}), every=240)[:2])


def test_the_fit_is_the_row_level_interval_censored_one(frame):
    fit = log_fit(analyzed(frame))
    assert fit.selected
    assert fit.majority_threshold_low < 0.2 < fit.majority_threshold_high
    expected = wards.row_level_majority(wards.intervals(frame))
    assert fit.majority_threshold == pytest.approx(expected, rel=0.005)


def test_with_one_score_for_each_stay_it_is_the_papers(frame):
    once = wards.intervals(frame).reset_index()
    stream, visits = (log_fit(analyzed(once, repeats=how)) for how in ("stream", "first"))
    for name in ("slope", "intercept", "brier", "majority_threshold", "majority_threshold_low"):
        assert getattr(stream, name) == pytest.approx(getattr(visits, name), rel=1e-4)


def test_subgroups_and_clinicians_are_compared_on_their_thresholds():
    scores, orders, _ = wards.eras((6, {}), every=240, between_teams=0.3)
    frame = wards.with_orders(scores, orders).assign(
        side=np.where(scores.team < 10, "ready", "slow"), half=scores.stay % 2
    )
    model = wards.model_of(3, {"clinician": "team"}, groups=["side", "half"])
    current = wards.findings_of(model, wards.by_month(frame, model, 6)).current
    found = clinicians(current)
    assert found.typical.low < 0.2 < found.typical.high
    assert found.spread.low < 0.3 / 0.3 < found.spread.high  # the logistic's scale is 0.3
    assert sum(one.n for one in found.clinicians) == current.period.tally().total
    rows = [
        row for row in analyzed(frame, groups=["side", "half"]).subgroups if row.p_value is not None
    ]
    assert {row.group: row.p_value < 0.05 for row in rows} == {"side": True, "half": False}


def test_an_alert_that_some_teams_follow_is_seen_and_more_frequent_scores_are_not():
    model = wards.model_of(6)

    def findings(change):
        frame = wards.with_orders(*wards.eras((6, {}), (3, change), every=240)[:2])
        return wards.findings_of(model, wards.by_month(frame, model, 9))

    assert not findings({"every": 40}).signals.active
    found = findings({"followed": 0.3})
    assert wards.first_drift(found) == 6
    drift = next(signal for signal in found.signals.active if signal.kind is SignalKind.DRIFT)
    assert drift.change.n == pytest.approx(2400, abs=30)
    assert drift.change.practice_per_1000.low > 0


def test_the_report_gives_the_alerts_and_no_jump(frame, tmp_path):
    analyzed(frame, operating_point=0.1).report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "Alerts per 100 patient-days" in page
    assert "What the alert does" not in page


def test_the_rows_the_summary_and_the_first_screen_agree_on_the_alerts(frame):
    rows = frame[frame.time < "2020-04-01"]
    model, peaks = wards.model_of(3), rows.groupby("stay").score.max()
    windows = wards.by_month(rows, model, 3)
    findings = wards.findings_of(model, windows)
    found = {at.cutoff: at for at in summarize(findings).burden}
    assert [at.cutoff for at in found.values() if at.kind != "candidate"] == [0.1]
    assert {0.08, 0.15, 0.2} < found.keys()
    for cutoff, at in found.items():
        assert at.alerted_share == pytest.approx((peaks >= cutoff).mean(), abs=0.004)
    in_rows = {row.cutoff: row for row in analyzed(rows, operating_point=0.1).burden}
    assert in_rows[0.1].alerts_per_100_days == found[0.1].alerts_per_100_days
    said = f"In {found[0.1].alerted_share:.0%} of stays, and {found[0.1].alerts_per_100_days:g} "
    assert said in " ".join(first_screen(View(findings)))

    # A window that was counted before a cut-off was set says nothing of it.
    later = wards.findings_of(wards.model_of(3, operating_point=0.12), windows)
    assert 0.12 not in [at.cutoff for at in summarize(later).burden]


def test_a_few_missing_scores_in_each_stay_are_no_data_fault(frame):
    model = wards.model_of(3)
    gappy = frame.assign(score=frame.score.mask(frame.index % 25 == 0))
    found = wards.findings_of(model, wards.by_month(gappy, model, 5))
    assert not found.signals.faults
    assert found.current.fit().majority.value == pytest.approx(0.2, abs=0.015)


@pytest.mark.parametrize(("stays", "is_fault"), [(2, False), (30, True)])
def test_unreadable_orders_are_weighed_by_the_stay(frame, stays, is_fault):
    model, rows = wards.model_of(3), frame[frame.time < "2020-06-01"]
    treated = rows[rows.ordered.between("2020-05-05", "2020-05-30")].stay.drop_duplicates()
    is_lost = rows.stay.isin(treated.sample(stays, random_state=0))
    ordered = rows.ordered.astype(str).mask(is_lost, "see note")
    found = wards.findings_of(model, wards.by_month(rows.assign(ordered=ordered), model, 5))
    assert [*found.signals.faults.values()] == [SignalKind.REJECTED_ROWS] * is_fault
