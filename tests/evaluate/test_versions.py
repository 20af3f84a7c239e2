"""Nothing is pooled across versions, and the watch goes on across a change."""

from datetime import UTC, date, datetime, timedelta

import pandas as pd
import pytest

import monitor
from monitor.alerts import Event, Notice, advance
from monitor.evaluate.signals.types import CannotJudge, Signal, SignalKind, Signals
from monitor.evaluate.trend import trend
from monitor.evaluate.versions import on_one_scale
from monitor.notify import notifiers_of
from monitor.pipeline.cycle import run_cycle
from monitor.report.text import render_view
from monitor.stats.tally import pool
from monitor.store import Store
from monitor.views.model import View
from tests.support import wards
from tests.support.reports import PROVENANCE
from tests.support.site import Site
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


def test_a_version_that_reorders_patients_is_no_drift():
    frame, model = decisions(20, new_from=month(12), noise=1.0), model_of(operating_point=0.1)
    found = findings_of(model, by_month(frame, model, 20))
    assert (kinds(found), first_drift(found)) == ([], None)
    compared = found.contrasts["baseline"].at_equal_risk
    assert compared.slope.high < -0.15 and compared.p_value > 0.05


@pytest.mark.parametrize("repeats", ["first", "stream"])
def test_matched_levels_add_up_to_everyone_in_every_bin(repeats):
    frame = wards.with_orders(*wards.eras((1, {}), (1, {}), every=720)[:2])
    is_new = frame.stay >= 10**6
    frame = frame.assign(score=frame.score.mask(is_new, frame.score * 0.6), version=is_new)
    reading = {"repeats": repeats, "run_in": 0}
    model = wards.model_of(2, {"version": "version"}, groups=["team"], reading=reading)
    (matched, _), _ = on_one_scale(by_month(frame, model, 2))
    whole = matched.tally()
    levels = pool(tally for level, tally in matched.tallies.items() if level.group == "team")
    assert matched.is_matched and levels.measures == pytest.approx(whole.measures)
    if repeats == "stream":
        assert levels.moves.rows[:, :4] == pytest.approx(whole.moves.rows[:, :4])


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
    assert [row.version for row in rows] == ["1.4", "2.0"]
    assert {row.version for row in (*split.fits, *split.comparisons)} == {"2.0"}
    assert split.fits.columns[-1] == "version"


# The news; a reminder would be due; and its end, which takes two cycles to be believed.
DAYS = (3, 20), (4, 20), (6, 20), (6, 21)


def test_the_owner_is_told_once_and_history_names_each_windows_version(tmp_path):
    frame = decisions(18, new_from=month(13), monthly=1000)
    settings = {"columns": COLUMNS, "operating_point": None, "report": {"cadence": "alerts"}}
    email = {"host": "127.0.0.1", "port": 1, "security": "none", "sender": "m@example.org"}
    site = Site(tmp_path, frame, email=email, owners="a@example.org", **settings)
    config, days = site.load(), [datetime(2021, *day, tzinfo=UTC) for day in DAYS]
    with Store.open(config.store.get_secret_value()) as store:  # a cycle only queues its mail
        notifiers = notifiers_of(config)
        cycles = [run_cycle(config.only(None), store, day, notifiers=notifiers) for day in days]
    assert [one.mails_queued for one in cycles] == [1, 0, 0, 0]
    assert [len(cycles[n].alerts) for n in (1, 3)] == [1, 0]
    [(message,)] = site.query("select message from outbox")
    assert b"Subject: [statin] The model has a new version" in message
    assert [row["version"] for row in site.history(selected=True)] == ["1.4"] * 13 + ["2.0"] * 4
    refused = site.attempt("review", "--from", "2020-06-01", "-o", tmp_path / "review.csv")
    assert "scale of version 1.4" in refused.err


def test_a_second_version_soon_after_the_first_is_told_too():
    alerts, told, now = [], [], datetime(2022, 3, 1, tzinfo=UTC)
    for raised in (date(2022, 2, 1), date(2022, 2, 1), date(2022, 3, 1)):
        news = Signals([Signal(SignalKind.NEW_VERSION, raised)])
        alerts, notices = advance(alerts, news, now, timedelta(days=30), can_notify=True)
        told.append([notice.event for notice in notices])
    assert told == [[Event.RAISED], [], [Event.RAISED]]
    assert [alert.settled for alert in alerts] == [True, False]


UNVERSIONED = COLUMNS | {"version": None}


def mail_of(frame, columns):
    model = model_of(columns)
    found = findings_of(model, by_month(frame, model, 16))
    alerts, _ = advance([], found.signals, PROVENANCE.made_at, timedelta(0), can_notify=False)
    notices = [Notice(Event.RAISED, alert) for alert in alerts]
    given = {"view": View(found), "provenance": PROVENANCE, "notices": notices, "endings": ()}
    parts = (render_view(name, **given) for name in ("subject.txt.j2", "mail.txt.j2"))
    return [" ".join(part.split()) for part in parts]


def test_a_rescale_with_no_version_gets_both_readings_the_scores_first():
    frame = decisions(16, new_from=month(13))
    subject, text = mail_of(frame, UNVERSIONED)
    assert subject == "[m] Either the score or practice has changed"
    assert "Practice has changed" not in text and "Yes." not in text
    assert text.index("the model or its inputs changed") < text.index("practice changed with them")
    assert text.index("developers") < text.index("ask the clinical leads")
    analysis = monitor.analyze(frame, **UNVERSIONED, split=month(13))
    assert View(analysis._findings).may_be_rescaled


@pytest.mark.parametrize(("columns", "new_from"), [(UNVERSIONED, 16), (COLUMNS, 12)])
def test_a_change_in_practice_alone_gets_one_reading(columns, new_from):
    subject, text = mail_of(decisions(16, new_from=month(new_from), falls_from=14), columns)
    assert subject == "[m] Practice has changed"
    assert "two readings" not in text
    assert ("Earlier periods are shown on its scale" in text) == (columns is COLUMNS)
