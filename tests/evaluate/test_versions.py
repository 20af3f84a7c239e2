"""Nothing is pooled across versions, and the watch goes on across a change."""

import pandas as pd
import pytest

import monitor
from monitor.evaluate.signals.types import CannotJudge, SignalKind
from monitor.evaluate.trend import trend
from tests.support.versions import COLUMNS, decisions, model_of
from tests.support.wards import by_month, findings_of, first_drift, month


def kinds(findings):
    return [signal.kind for signal in findings.signals.active]


def test_a_new_version_is_news_for_a_while_and_no_drift():
    model = model_of()
    windows = by_month(decisions(22, new_from="2021-03-14"), model, 22)
    assert [counts.version for counts in windows] == ["1.4"] * 15 + ["2.0"] * 7
    assert kinds(findings_of(model, windows[:16])) == [SignalKind.NEW_VERSION]
    found = findings_of(model, windows)
    assert (kinds(found), first_drift(found), found.signals.faults) == ([], None, {})
    assert found.current.period.span.start == found.version_changes[0].day
    for period in (found.current, found.baseline):
        assert period.fit().majority.value == pytest.approx(0.6 * 0.23, rel=0.07)
    points = trend(found)
    assert points[0].practice.fit().majority.value == pytest.approx(0.23, rel=0.15)
    assert all(abs(point.per_1000.value) < 35 for point in points[12:])


def test_a_later_change_in_practice_is_found():
    model = model_of()
    windows = by_month(decisions(24, new_from=month(14), falls_from=20), model, 24)
    assert first_drift(findings_of(model, windows)) in (20, 21)


@pytest.mark.parametrize("patient", [None, "patient"])
def test_a_version_on_trial_is_left_out_until_the_old_one_stops(patient):
    frame = decisions(6, new_from=month(4), monthly=300)
    trial = frame[frame.time.between("2020-03-01", "2020-04-30")]
    both = pd.concat([trial.assign(score=trial.new, version="2.0"), frame])
    model = model_of(COLUMNS | {"patient": patient})
    found, alone = (by_month(rows, model, 6) for rows in (both, frame))
    assert [counts.version for counts in found] == ["1.4"] * 4 + ["2.0"] * 2
    for got, wanted in zip(found, alone, strict=True):
        assert got.tally().measures == pytest.approx(wanted.tally().measures)
    assert found[2].excluded == {"scored by another version": found[2].tally().total}


def test_scores_that_cannot_be_matched_are_not_compared():
    frame = decisions(18, new_from=month(14), monthly=500)
    frame["score"] = (frame.old * frame.version.map({"1.4": 12, "2.0": 31})).round()
    model = model_of(scale="points")
    found = findings_of(model, by_month(frame, model, 18))
    assert not found.version_changes[0].is_matched
    assert found.signals.cannot_judge[SignalKind.DRIFT] is CannotJudge.BASELINE_EMPTY
    assert not found.contrasts


def test_an_analysis_fits_each_version_apart():
    frame = decisions(12, new_from=month(6))
    rows = [fit for fit in monitor.analyze(frame, **COLUMNS).fits if fit.selected]
    assert [row.period for row in rows] == ["version 1.4", "version 2.0"]
    assert [row.majority_threshold for row in rows] == pytest.approx([0.23, 0.138], rel=0.06)
    split = monitor.analyze(frame, **COLUMNS, split=month(6))
    assert split.comparisons[0].p_value > 0.05
    assert "matched" in split.notices[-1]
