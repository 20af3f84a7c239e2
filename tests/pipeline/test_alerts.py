import re
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from email import message_from_bytes, policy

import pandas as pd
import pytest

from monitor.alerts import advance
from monitor.evaluate.signals.types import Signal, SignalKind, Signals
from monitor.notify import notifiers_of
from monitor.pipeline.cycle import run_cycle
from monitor.store import Store
from tests.support.site import Site, decisions

EMAIL = {"host": "127.0.0.1", "port": 1, "security": "none", "sender": "monitor@example.org"}
KINDS = {"D": SignalKind.DRIFT, "E": SignalKind.EARLY_DRIFT}


@pytest.mark.parametrize(
    ("days", "told"),
    [
        # One entry for every ten days: what stands; "z" is a silence and "a" an acknowledgement.
        (["D", "D", "D", "D", "D"], ["raised", "", "", "reminder", ""]),
        (["D", "Da", "D", "D", ""], ["raised", "", "", "", "resolved"]),
        (["D", "", "", "D"], ["raised", "resolved", "", "raised"]),
        (["Dz", "Dz", "D"], ["", "", "raised"]),
        (["Dz", "z", ""], ["", "", ""]),
        (["D", "z", "", ""], ["raised", "", "resolved", ""]),
        (["E", "D", "D"], ["raised", "confirmed", ""]),
        (["E", "", ""], ["raised", "withdrawn", ""]),
        (["Ez", "D"], ["", "raised"]),
    ],
)
def test_an_alerts_life(days, told):
    alerts, heard = [], []
    for step, state in enumerate(days):
        now = datetime(2022, 1, 1, tzinfo=UTC) + timedelta(days=10 * step)
        if "a" in state:
            alerts = [replace(alert, acknowledged_at=now) for alert in alerts]
        active = [Signal(kind, date(2022, 1, 1)) for key, kind in KINDS.items() if key in state]
        unsettled = [alert for alert in alerts if not alert.settled]
        alerts, notices = advance(
            unsettled, Signals(active), now, timedelta(days=30), can_notify="z" not in state
        )
        heard.append(" ".join(notice.event for notice in notices))
    assert heard == told


def drifting(folder, **model):
    eras = [decisions(end="2021-03-01"), decisions("2021-03-01", "2023-01-01", 20, 0.1, 1)]
    owners = ["a@example.org", "b@example.org", "A@example.org"]
    return Site(folder, pd.concat(eras), email=EMAIL, owners=owners, **model)


def cycle(site, day):
    config = site.load()
    now = datetime.fromisoformat(day).replace(tzinfo=UTC)
    with Store.open(config.store.get_secret_value()) as store:
        return run_cycle(config.only(None), store, now, notifiers=notifiers_of(config))


def test_a_backfill_queues_one_mail_for_each_owner_and_a_rerun_none(tmp_path):
    site = drifting(tmp_path)
    first = cycle(site, "2022-01-01")
    assert [alert.kind for alert in first.alerts] == [SignalKind.DRIFT]
    assert (first.mails_queued, cycle(site, "2022-01-02").mails_queued) == (2, 0)
    assert len(site.query("select * from outbox")) == 2


def test_a_backfill_tells_nothing_of_an_alarm_that_has_passed(tmp_path):
    eras = [
        decisions(end="2021-03-01"),
        decisions("2021-03-01", "2021-07-01", 20, 0.07, 1),
        decisions("2021-07-01", "2024-01-01", seed=2),
    ]
    site = Site(
        tmp_path, pd.concat(eras), email=EMAIL, owners="a@example.org", report={"cadence": "alerts"}
    )
    assert cycle(site, "2024-01-01").mails_queued == 0
    assert site.history(drift=True)


@pytest.mark.parametrize(
    ("cadence", "mails"), [("window", [1, 1, 1, 1]), ("quarter", [1, 0, 1, 0])]
)
def test_owners_choose_how_often_a_report_comes(tmp_path, cadence, mails):
    site = Site(tmp_path, email=EMAIL, owners="a@example.org", report={"cadence": cadence})
    assert [cycle(site, f"2021-0{month}-01").mails_queued for month in (2, 3, 4, 5)] == mails


def test_acknowledging_stops_reminders_and_is_on_record(tmp_path):
    site = drifting(tmp_path, report={"cadence": "alerts"})
    assert [cycle(site, day).mails_queued for day in ("2022-01-01", "2022-02-01")] == [2, 2]
    assert "Open alerts: drift" in site.attempt("acknowledge", "--comment", "x", "--kind", "y").err
    site.do("acknowledge", "--comment", "new guideline", "--by", "owner")
    assert cycle(site, "2022-04-01").mails_queued == 0
    assert "by owner: new guideline" in site.do("log")


def test_a_silence_holds_an_alert_until_it_ends(tmp_path):
    site = drifting(tmp_path, report={"cadence": "alerts"}, data_through="2023-01-01")
    cycle(site, "2021-02-01")
    assert "has passed" in site.attempt("silence", "--until", "2022-02-01").err
    site.do("silence", "--until", "2122-02-01")
    assert [cycle(site, day).mails_queued for day in ("2122-01-31", "2122-02-01")] == [0, 2]
    assert "until 2122-02-01" in site.do("log")


def test_a_baseline_too_short_to_judge_by_is_not_accepted(tmp_path):
    site = drifting(tmp_path)
    cycle(site, "2021-04-01")
    assert (
        "too short or thin" in site.attempt("accept", "--comment", "x", "--from", "2021-03-01").err
    )
    assert site.query("select * from accepted_baselines") == []


def test_accepting_new_practice_ends_the_alarm_and_keeps_its_history(tmp_path):
    site = drifting(tmp_path)
    cycle(site, "2022-03-01")
    stood = site.history(drift=True, selected=True)
    assert "2021-03-01 to 2022-02-28" in site.do("accept", "--comment", "agreed")
    later = cycle(site, "2023-01-01")
    assert (later.alerts, later.summary.cannot_judge) == ([], {})
    assert [row["start"] for row in site.history(drift=True, selected=True)] == [
        row["start"] for row in stood
    ]
    assert later.summary.baseline_fit.majority.value == pytest.approx(0.1, rel=0.15)
    assert "agreed" in site.do("log")


def last_mail(site):
    (message,) = site.query("select message from outbox order by id desc")[0]
    return message_from_bytes(message, policy=policy.default)


def test_an_empty_source_does_not_resolve_an_alarm(tmp_path):
    site = drifting(tmp_path)
    cycle(site, "2022-01-01")
    site.frame.query("day < '2020-01-02'").assign(day="2019-01-01").to_csv(tmp_path / "old.csv")
    for file in ("old.csv", "decisions.csv"):
        site.configure(source={"file": file})
        assert SignalKind.DRIFT in [alert.kind for alert in cycle(site, "2022-01-02").alerts]
    assert site.query("select resolved_at from alerts where kind = 'drift'") == [(None,)]


def test_owners_hear_why_an_alarm_ended(tmp_path):
    accepted, lapsed = drifting(tmp_path / "a"), drifting(tmp_path / "b")
    for site in (accepted, lapsed):
        cycle(site, "2022-03-01")
    accepted.do("accept", "--comment", "agreed")
    lapsed.configure(baseline={"start": "2020-01-01", "end": "2025-01-01"})
    for site, words in ((accepted, "accepted as the baseline"), (lapsed, "no longer be judged")):
        cycle(site, "2022-03-02")
        assert words in " ".join(last_mail(site).get_body(["plain"]).get_content().split())


def test_a_hard_protocol_that_moves_is_told_with_both_its_cuts(tmp_path):
    frame = decisions()
    cut = frame.day.lt("2021-06-01").map({True: 0.075, False: 0.05})
    site = Site(tmp_path, frame.assign(treated=(frame.score >= cut).astype(int)), guidelines="5%")
    out = site.do("run", "--as-of", "2022-01-01")
    assert re.search(r"a hard rule, at [45].*in the baseline it was a hard rule, at 7\.", out)


def test_a_fresh_alarm_sets_the_new_practice_beside_the_operating_point(tmp_path):
    eras = [decisions(per_day=40), decisions("2022-01-01", "2022-03-01", 40, 0.05, 1)]
    out = Site(tmp_path, pd.concat(eras)).do("run", "--as-of", "2022-03-01")
    assert re.search(r"above the majority-vote threshold. There the curve shows 5\d% treated", out)


def test_an_alarm_whose_figures_are_suppressed_still_gives_its_direction(tmp_path):
    frame = decisions()
    frame.loc[frame.day >= "2021-07-01", "treated"] = 1
    out = Site(tmp_path, frame).do("run", "--as-of", "2022-01-01")
    assert "more patients are treated than in the baseline" in out
