"""The pages, as the daemon serves them and a browser shows them."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import date, timedelta
from urllib.parse import quote
from zoneinfo import ZoneInfo

import pytest
from playwright.sync_api import expect

from monitor.alerts import Alert
from monitor.counts import EVERYONE
from monitor.evaluate.signals.types import CannotJudge, SignalKind
from monitor.report.pages import render_index, render_model
from monitor.stats.scale import Scale
from monitor.views.overview import Overview
from monitor.views.summary import Health, Summary
from tests.support.daemon import Daemon, get
from tests.support.deployment import Deployment, file_source
from tests.support.programs import program
from tests.support.reports import NOW, Page

ODD_NAME = "<i>ward 3</i> #1? 50%"


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    program("chromium")
    folder = tmp_path_factory.mktemp("pages")
    models = {ODD_NAME: {}, "broken": {"source": {"file": "absent.csv"}}}
    deployment = Deployment(folder, file_source(folder, months=16), models=models)
    deployment.command("run", "--model", ODD_NAME)
    deployment.advance(4)
    deployment.command("recount", "--model", ODD_NAME)
    with Daemon(deployment.path) as daemon:
        daemon.until(lambda: all(w in daemon.get("/")[1] for w in ("Checks fail", "has changed")))
        yield daemon.url


@pytest.mark.parametrize("width", [1280, 360])
def test_a_reader_gets_from_the_index_to_current_and_past_reports(url, browser, width):
    page, trouble = browser.new_page(viewport={"width": width, "height": 800}), []
    page.on("console", lambda message: trouble.append(message.text))
    page.on("request", lambda sent: sent.url.startswith(url) or trouble.append(sent.url))

    def follow(name):
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        page.get_by_role("link", name=name, exact=True).click()
        page.wait_for_load_state()

    page.goto(url)
    expect(page.get_by_role("heading", level=1)).to_have_text("1 alert needs an answer")
    expect(page.locator("section.state").last).to_contain_text("absent.csv")
    first = page.locator("section.state").first
    expect(first).to_contain_text("has changed: more patients are treated at equal risk")
    expect(first).to_contain_text("Owned by first@example.org")
    follow(ODD_NAME)
    follow("Report 1")
    expect(page.get_by_role("heading", level=1)).not_to_contain_text("Practice has changed")
    expect(page.get_by_text("This is an earlier report")).to_be_in_viewport()
    follow(f"{ODD_NAME}: alerts and reports")
    expect(page.get_by_role("row", name="Report 2")).to_contain_text("Practice has changed")
    expect(page.get_by_role("row", name="Report 1")).to_contain_text("2020 Not judged")
    follow("Current report")
    expect(page.get_by_role("heading", level=1)).to_contain_text("Practice has changed")
    expect(page.locator("header")).to_contain_text(ODD_NAME)
    expect(page.get_by_text("This is an earlier report")).to_have_count(0)
    if width > 1000:
        expect(page.locator(".answers")).to_be_in_viewport(ratio=1)
    widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
    assert len(widths) >= 5 and all(widths)
    follow("Method")
    expect(page.get_by_role("heading", name="Method")).to_be_in_viewport()
    assert trouble == []


def test_the_index_puts_trouble_first_and_calls_nothing_unjudged_clear():
    unjudged = Summary(Scale.POINTS, "log", True, 3, cannot_judge={"drift": "baseline_open"})
    alert = Alert(SignalKind.STALLED_SOURCE, EVERYONE, date(2024, 11, 1), NOW)
    models = [
        Health("new"),
        Health("young", unjudged),
        Health("stuck", unjudged, alerts=[alert], silenced_until=NOW + timedelta(days=1)),
    ]
    text = Page(render_index([Overview(health, NOW) for health in models])).text
    assert text.index("stuck Action needed") < text.index("new Not run yet")
    assert "young Not judged" in text and "All clear" not in text
    assert "The data source has stalled" in text and "silenced until 3 Jan 2025" in text
    assert "There is no report yet" in Page(render_model(Overview(models[0], NOW), [])).text


def test_the_index_orders_models_by_what_they_need():
    clear = Summary(Scale.POINTS, "log", False, 30, contrasts={"baseline": None})
    alert = Alert(SignalKind.DRIFT, EVERYONE, date(2024, 11, 1), NOW)
    minor = replace(alert, kind=SignalKind.SCORE_SHIFT)
    models = [
        Health("fine", clear),
        Health("seen", clear, alerts=[replace(alert, acknowledged_at=NOW)]),
        Health("bounced", clear, mail_failed=1),
        Health("shifted", clear, alerts=[minor]),
        Health("drifted", clear, alerts=[alert]),
    ]
    html = render_index([Overview(health, NOW) for health in models])
    text = Page(html).text
    states = ["drifted Action needed", "shifted Worth a look", "bounced Action needed"]
    places = [text.index(state) for state in [*states, "seen Answered", "fine All clear"]]
    assert text.index("2 alerts need an answer") < places[0] and places == sorted(places)
    assert html.count('class="state alarm"') == 2


def test_times_are_in_the_models_zone():
    late = NOW.replace(hour=23, minute=30)
    alert = Alert(SignalKind.DRIFT, EVERYONE, date(2024, 11, 1), late)
    health = Health("far", last_success=late, alerts=[alert])
    text = Page(render_index([Overview(health, late, ZoneInfo("Asia/Tokyo"))])).text
    assert "Last checked 3 Jan 2025, 08:30 JST" in text and "Raised on 3 Jan 2025" in text


@pytest.mark.parametrize("reason", list(CannotJudge))
def test_a_reason_names_no_setting(reason):
    summary = Summary(Scale.POINTS, "log", True, 3, cannot_judge={"drift": reason})
    assert "_" not in Page(render_index([Overview(Health("m", summary), NOW)])).text


def test_eight_reports_opened_at_once_all_load(url):
    home = f"{url}/models/{quote(ODD_NAME, safe='')}"
    addresses = [f"{home}/report", f"{home}/reports/1", f"{home}/reports/2"] * 3
    with ThreadPoolExecutor(len(addresses)) as pool:
        assert [status for status, _ in pool.map(get, addresses)] == [200] * 9


def test_an_error_page_is_styled_and_links_home(url, browser):
    page = browser.new_page()
    assert page.goto(f"{url}/models/broken/reports/7").status == 404
    expect(page.locator("header")).to_have_css("border-left-width", "6px")
    page.get_by_role("link", name="All models").click()
    expect(page).to_have_url(f"{url}/")
