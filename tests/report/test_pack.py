"""The committee pack: as a file, on the pages, and in the mail."""

import json
import re
from datetime import UTC, datetime, timedelta
from threading import Event
from unittest.mock import Mock

import numpy as np
import pytest

from monitor.config.load import load_config
from monitor.daemon import workers
from monitor.daemon.pack_mailer import queue_due_pack
from monitor.daemon.status_cache import StatusCache
from monitor.errors import MonitorError
from monitor.pipeline.answers import answer, preview_acceptance
from monitor.pipeline.history import stored_report
from monitor.pipeline.packs.build import make_pack, queue_pack
from monitor.pipeline.packs.schedule import due_period
from monitor.report.filters import percent
from monitor.report.pages import render_index
from monitor.views.visit import Reply
from monitor.windows import Window
from tests.support import wards
from tests.support.daemon import Daemon
from tests.support.deployment import MODEL, OWNERS, Deployment, decisions, month
from tests.support.reports import Page
from tests.support.site import Site

HOUR = timedelta(hours=1)
MARKUP = "<script>alert(1)</script> & co"
COMMITTEE = "committee@example.org"


@pytest.fixture(scope="module")
def deployment(tmp_path_factory):
    """Practice changes in January 2021, and no treatment arrives in May."""
    folder = tmp_path_factory.mktemp("pack")
    frame = decisions(months=24)
    frame.loc[frame["at"].between("2021-05-01", "2021-05-31"), "treated"] = 0
    frame.to_csv(folder / "decisions.csv", index=False)
    models = {MODEL: {}, "ignored": {}, "broken": {"source": {"file": "absent.csv"}}, "new": {}}
    deployment = Deployment(folder, {"file": str(folder / "decisions.csv")}, models=models)
    deployment.advance(12)
    for name in (MODEL, "ignored", "broken"):
        deployment.command("run", "-m", name)
    deployment.command("acknowledge", "-m", MODEL, "--by", "Dr Okafor", "--comment", MARKUP)
    deployment.command("accept", "-m", MODEL, "--by", "Dr Lind", "--comment", "New guideline")
    return deployment


def pack(deployment, *period):
    file = deployment.path.with_name("pack.html")
    assert deployment.command("pack", "-o", file, *period).exit_code == 0
    return file.read_text()


def section(html, name):
    return Page(html.split(f"<h2>{name} ")[1].split("</section>")[0]).text


def test_it_says_what_needs_doing_and_what_was_done(deployment):
    html = pack(deployment)
    cover = Page(html.split("<section")[0]).text
    assert "1 alert needs an answer" in cover
    assert f"ignored Action needed {' or '.join(OWNERS)} should answer “Practice has" in cover
    assert cover.index("ignored") < cover.index("broken Checks failing") < cover.index(MODEL)
    own = section(html, MODEL)
    assert "Acknowledged by Dr Okafor" in own and MARKUP in own and "<script" not in html
    assert "2021 accepted as the new baseline by Dr Lind New guideline" in own
    assert "are still failing" in section(html, "broken")
    assert "has never been checked" in section(html, "new")
    assert "these are the latest figures before its end" in own


def test_figures_are_the_periods_own_against_the_baseline_of_the_time(deployment):
    text = section(pack(deployment, "--from", month(18), "--until", month(24)), MODEL)
    rows = deployment.command("history", "-m", MODEL, "--split", month(18), "--format", "json")
    (after,) = (
        row
        for row in json.loads(rows.stdout)
        if (row["period"], row["level"], row["selected"]) == ("after", "all", True)
    )
    assert "Jul 2021 to Dec 2021, against the baseline of 2020" in text.replace(" ,", ",")
    assert f"treated at {percent(after['majority_threshold'])} risk" in text
    assert "May 2021" not in text and "The monitor found practice changed" in text


def test_a_data_fault_in_the_period_is_a_gap(deployment):
    html = pack(deployment, "--from", month(12), "--until", month(18))
    text, cover = section(html, "ignored"), Page(html.split("<section")[0]).text
    assert "Faulty data was left out." in cover and "Not clearly." in cover
    assert html.split("<h2>ignored ")[1].split("</section>")[0].count("<img") == 2
    assert "May 2021 was left out" in text and "Practice has changed Needs an answer" in text


def test_a_period_before_any_alert_or_window_says_so(deployment):
    text = section(pack(deployment, "--from", "2019-01-01", "--until", "2019-07-01"), MODEL)
    assert "No alert was raised or open" in text and "there are no figures" in text


def test_a_period_that_ends_before_it_begins_is_refused(deployment):
    assert deployment.command("pack", "--from", month(9), "--until", month(3)).exit_code == 2


def test_answers_reach_the_mail_report_and_pack_in_the_models_zone(
    tmp_path, source, smtp, store_url
):
    """On each kind of store. Late evening in UTC is the next day in Tokyo."""
    own = {MODEL: {"timezone": "Asia/Tokyo", "groups": [], "owners": [COMMITTEE]}}
    deployment = Deployment(tmp_path, source, smtp, store=store_url, models=own)
    deployment.advance(6)
    model, now = load_config(deployment.path).models[MODEL], datetime(2021, 7, 1, 22, tzinfo=UTC)
    deployment.run(now)
    assert "Raised on 2 Jul 2021" in smtp.to(COMMITTEE)[0].get_body(["plain"]).get_content()
    with deployment.opened() as store:
        number = store.health([MODEL])[0].alerts[0].id
        answer(store, model, number, Reply("acknowledge", MARKUP), "Dr Okafor", now + HOUR)
        report = Page(stored_report(store, model, now)).text
        assert "acknowledged on 2 Jul 2021" in report and "2 Jul 2021, 07:00 JST" in report
        plan = preview_acceptance(store, model, number, None, now)
        reply = Reply("accept", "New guideline", previewed=plan.new)
        answer(store, model, number, reply, "Dr Lind", now + 2 * HOUR)
        text = section(make_pack(store, [model], Window(month(18), month(19)), now).html, MODEL)
    assert f"2 Jul 2021, 08:00 JST Acknowledged by Dr Okafor {MARKUP}" in text
    assert "09:00 JST Jan 2021 to Jun 2021 accepted as the new baseline by Dr Lind" in text


def test_a_pack_that_cannot_be_made_shows_until_it_is(tmp_path, source, smtp, monkeypatch):
    deployment = Deployment(tmp_path, source, smtp, pack={"to": COMMITTEE})
    config, now = load_config(deployment.path), datetime.now(UTC)
    monkeypatch.setattr(workers, "call", Mock(side_effect=MonitorError("Out of memory.")))
    with deployment.opened() as store:
        store.record_failure(MODEL, now, "The source is gone.")
        cache = StatusCache(store, config)
        cache.refresh()
        assert not queue_due_pack(cache, Event())
        cache.refresh()
        assert "Out of memory." in render_index([], pack=cache.pack_health())
        assert b'mail_failed{model=""} 1' in b"".join(cache.metrics())
        queue_pack(store, config, now)
        cache.refresh()
        assert cache.pack_health().error is None


def test_it_is_due_once_for_each_whole_period(tmp_path, source, smtp):
    deployment = Deployment(tmp_path, source, smtp, pack={"to": COMMITTEE})
    config = load_config(deployment.path)
    with deployment.opened() as store:
        due = []
        for when in [(2024, 1, 1), (2024, 3, 31), (2024, 4, 1), (2024, 4, 2), (2024, 11, 5)]:
            now = datetime(*when, tzinfo=UTC)
            period = due_period(store, config, now)
            due.append(period and (str(period.start), str(period.end)))
            queue_pack(store, config, now)
    first, second = ("2023-10-01", "2024-01-01"), ("2024-01-01", "2024-04-01")
    assert due == [first, None, second, None, ("2024-07-01", "2024-10-01")]


def test_the_daemon_serves_it_and_mails_it(tmp_path, source, smtp, browser):
    smtp.replies["left@example.org"] = "550 No such user"
    schedule = {"to": [COMMITTEE, "left@example.org"], "every": "month"}
    deployment = Deployment(tmp_path, source, smtp, pack=schedule)
    deployment.advance(4)
    deployment.run()
    with Daemon(deployment.path) as daemon:
        (mail,) = daemon.until(lambda: smtp.to(COMMITTEE))
        daemon.shows("mail_failed", 1, model="")
        assert "has not been sent its latest pack" in daemon.get("/")[1]
        assert "0 waiting, 1 refused" in deployment.command("status").stdout
        page = browser.new_page(viewport={"width": 360, "height": 740})
        page.goto(daemon.url)
        page.get_by_role("link", name="Committee pack").click()
        page.get_by_label("From").fill("2021-01-01")
        page.get_by_label("up to").fill("2021-04-01")
        with page.expect_navigation():
            page.get_by_role("button", name="Show this period").click()
        assert "Jan 2021 to Mar 2021, against" in page.inner_text("main")
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        assert daemon.get("/pack?from=soon")[0] == 400
    (attached,) = mail.iter_attachments()
    assert "1 alert needs an answer" in mail.get_body(["plain"]).get_content()
    assert "Gaps in monitoring" in attached.get_content()


def test_a_stream_has_its_alerts_and_a_rescale_both_readings(tmp_path):
    frame = wards.with_orders(*wards.eras((6, {}), monthly=600, every=720)[:2])
    frame["score"] *= np.where(frame.groupby("stay").time.transform("min") < "2020-05-01", 1, 0.6)
    settings = wards.SETTINGS | {
        "columns": wards.SETTINGS["columns"] | {"treated_at": "ordered"},
        "baseline": {"start": "2020-01-01", "end": "2020-05-01"},
        "data_through": "2020-07-20",
    }
    site = Site(tmp_path, frame, **settings)
    site.do("run")
    site.do("pack", "--from", "2020-05-01", "--until", "2020-07-01", "-o", tmp_path / "pack.html")
    text = section((tmp_path / "pack.html").read_text(), "statin")
    assert re.search(r"How often does it alert\? In \d+% of stays", text)
    assert "State now Either the score or practice has changed" in text
    assert "two readings" in text and "found practice changed" not in text
