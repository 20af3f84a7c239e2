"""Owners hear when monitoring has stopped, and nothing says "All clear" meanwhile."""

from datetime import datetime, timedelta

import time_machine

from tests.support.daemon import Daemon
from tests.support.reports import Page
from tests.support.site import Site, decisions

OWNER = "owner@example.org"


def test_run_tells_once_then_reminds_and_says_when_it_is_back(tmp_path, smtp):
    site = Site(tmp_path / "site", email=smtp.settings, owners=[OWNER], alarms={"stalled_after": 0})

    def heard_on(day):
        before = len(smtp.to(OWNER))
        site.attempt("run", "--as-of", day)
        return [message["Subject"] for message in smtp.to(OWNER)[before:]]

    def report():
        site.do("report", "-o", tmp_path / "report.html")
        return Page((tmp_path / "report.html").read_text()).text

    assert heard_on("2022-01-02") == ["[statin] All clear to 31 Dec 2021"]
    (site.folder / "decisions.csv").unlink()
    assert heard_on("2022-01-03") == []  # it may be a passing fault
    assert "Checks failing" in site.do("status").splitlines()[1]
    assert heard_on("2022-01-04") == ["[statin] Monitoring has stopped"]
    assert "decisions.csv" in smtp.to(OWNER)[-1].get_body(["plain"]).get_content()
    assert heard_on("2022-01-05") == []
    text = report()
    assert "Monitoring has stopped Every check of this model has failed since 3 Jan 2022" in text
    assert "All clear" not in text
    assert heard_on("2022-02-04") == ["[statin] Still open: Monitoring has stopped"]
    site.export(site.frame)
    assert heard_on("2022-02-05") == ["[statin] Resolved: Monitoring has stopped"]
    assert "All clear" in site.do("status")
    assert "missed" not in site.do("log")  # the days between replays are no outage


def test_serve_tells_them_too_in_the_models_zone(tmp_path, smtp):
    alarms = {"stopped_after": 0, "stalled_after": 0}
    site = Site(
        tmp_path / "site", email=smtp.settings, owners=[OWNER], alarms=alarms, timezone="Asia/Tokyo"
    )
    site.settings["listen"] = "127.0.0.1:0"
    site.configure(data_through="2022-01-01", report={"cadence": "alerts"})
    (site.folder / "decisions.csv").unlink()
    with Daemon(site.config) as daemon:
        daemon.until(lambda: smtp.to(OWNER))
        daemon.shows("state", 1, state="failing")
        daemon.shows("alert", 1, kind="monitoring_stopped")
        site.export(site.frame)
        daemon.reload()  # tries again at once
        daemon.until(lambda: smtp.to(OWNER)[1:])
        daemon.shows("state", 1, state="all_clear")
        per_1000 = 1000 * daemon.metric("detectable_change_ratio")
    stopped, back = smtp.to(OWNER)
    assert stopped["Subject"] == "[statin] Monitoring has stopped"
    assert back["Subject"] == "[statin] Resolved: Monitoring has stopped"
    ((first_at,),) = site.query("select min(first_at) from failures")
    local = datetime.fromisoformat(first_at) + timedelta(hours=9)
    assert f"{local:%b %Y, %H:%M} JST" in stopped.get_body(["plain"]).get_content()
    assert f"change of {per_1000:.0f} patients per 1,000" in back.get_body(["plain"]).get_content()


def test_a_monitor_that_is_not_running_leaves_a_gap_and_no_all_clear(tmp_path):
    site = Site(tmp_path / "site", decisions(end="2021-04-01", per_day=60))

    def on(when, *arguments):
        with time_machine.travel(f"{when} 06:00Z"):
            return site.do(*arguments)

    def written_on(day, *arguments):
        on(day, *arguments, "-o", tmp_path / "page.html")
        return Page((tmp_path / "page.html").read_text()).text

    for day in ("2021-04-01", "2021-04-02", "2021-04-12"):
        on(day, "run")
    assert "All clear" in on("2021-04-20", "status")
    assert site.do("log").count("missed") == 1
    assert "All clear" in written_on("2021-04-20", "report")
    assert "All clear" in written_on("2021-07-01", "report", "--result", 1)  # as it was said then
    later = on("2021-07-01", "status"), *(written_on("2021-07-01", c) for c in ("pack", "report"))
    assert all("Not judged" in text and "ll clear" not in text for text in later)
    assert "did not run from 3 Apr 2021, 06:00 UTC to 12 Apr 2021, 06:00 UTC." in later[1]
    assert "Unchecked for 88 days." in later[1]
    assert "from 13 Apr 2021, 06:00 UTC, and has not run since." in later[1]
    assert "No check has run lately, so these figures may be out of date" in later[2]
