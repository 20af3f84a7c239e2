"""The first screen, the alerts and the mail, for each state that a model can be in."""

import email
import email.policy
import re
import subprocess
import sys
from dataclasses import replace
from datetime import date, timedelta
from functools import cache

import numpy as np
import pytest
from scipy.special import expit

from monitor.alerts import Alert, Event, Notice
from monitor.counts import EVERYONE, Level, WindowCounts
from monitor.evaluate.findings import evaluate, evaluate_periods
from monitor.evaluate.signals.types import Signal, SignalKind
from monitor.report import filters
from monitor.report.mail import render_mail
from monitor.report.text import first_screen
from monitor.views.model import View
from monitor.windows import Window
from tests.support.clinics import study_of
from tests.support.hospital import Practice, after, changing, model_of, simulate
from tests.support.programs import ROOT
from tests.support.reports import NOW, PROVENANCE, Page, drawn, findings_of
from tests.support.tallies import tally_of


@cache
def record(**changes):
    return simulate(1, changing(Practice(2000), **changes), years=3.5)


@cache
def hospital(**changes):
    return evaluate(record(**changes))


def said(findings):
    return " ".join(first_screen(View(findings)))


def with_signals(findings, *signals):
    return replace(findings, signals=replace(findings.signals, active=signals))


def notice(event, kind):
    return Notice(event, Alert(kind, EVERYONE, date(2023, 2, 1), NOW))


def mail(findings, *notices):
    sent = render_mail(View(findings), PROVENANCE, [], notices).as_bytes()
    return email.message_from_bytes(sent, policy=email.policy.default)


def test_a_drift_alarm_says_which_way_by_how_much_since_when_and_what_to_do():
    headline, changed, size, point, _, action = first_screen(View(hospital(majority=0.15)))
    assert headline == "Practice has changed: more patients are treated at equal risk."
    assert "Yes. The change began around January 2023." in changed
    now, before = map(float, re.search(r"at ([\d.]+)% risk .* down from ([\d.]+)%", size).groups())
    assert (now, before) == pytest.approx((15, 23), rel=0.1)
    assert re.search(r"[45]\d more patients per 1,000 are treated", size)
    assert "from 7.5% risk, below the majority-vote threshold" in point
    assert "accept the new practice" in action


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"majority": 0.4}, "fewer patients are treated at equal risk"),
        ({"above": 0.8}, "more flagged patients are treated"),
        ({"slope": 1.1, "majority": 0.125}, "treatment follows the score more closely"),
    ],
)
def test_the_headline_names_the_kind_of_change(changes, words):
    assert words in first_screen(View(hospital(**changes)))[0]


def test_sicker_patients_are_never_called_a_change_in_practice():
    text = said(hospital(mu=-2.9))
    assert first_screen(View(hospital(mu=-2.9)))[0].endswith("scores have shifted.")
    assert "No change has been detected" in text
    assert "a change in patient mix adds" in text
    assert "down from" not in text and "up from" not in text


def test_an_open_baseline_is_not_an_all_clear():
    findings = evaluate(after(record(), 6))
    assert first_screen(View(findings))[0] == "Cannot judge yet: the baseline has not closed."
    assert "All clear" not in mail(findings)["Subject"]
    assert "provisionally" in Page.of(findings).text


def test_a_model_with_no_closed_window_still_has_a_report_and_a_mail():
    findings = evaluate(replace(record(), closed=[]))
    page = Page.of(findings)
    assert "No window with decisions has closed yet" in page.text and not page.images
    assert "too early" in mail(findings).get_body(("plain",)).get_content()


STATUSES = {
    "Half of patients are treated at 30": lambda s: expit(3 * np.log(s / 0.303)),
    "which lies outside the scores seen": lambda s: expit(8 * (s - 0.97)),
    "the fitted share treated stays below half": lambda s: expit(0.5 * np.log(s) - 1),
    "the fitted share treated stays above half": lambda s: expit(1 + 6 * s),
    "does not clearly rise": lambda s: 0.6 - s / 2,
    "hard rule, set somewhere from 19.": lambda s: 1.0 * (s >= 0.2),
    "thresholds are suppressed": lambda s: 0.001 + 0 * s,
}


@pytest.mark.parametrize("words", STATUSES)
def test_every_status_is_put_in_words_and_the_whole_report_renders(words):
    options = {"chances": ["25%"], "forms": ["monotone"]}
    scores, treated, _ = drawn(STATUSES[words])
    page = Page.of(findings_of(scores, treated, operating_point=0.2, report=options))
    assert words in page.text
    assert not re.search(r"\b(None|nan|inf)\b(?! (of|is))| [,.;]\s", page.text)
    assert page.text.count("does not say what they should do") == 1
    assert "outcome" not in page.text.lower()


@pytest.mark.parametrize(
    ("later", "words"),
    [
        ("Half of patients are treated at 30", r"down from 9[\d.]+% [^.]* \(extrapolated\)\."),
        (
            "the fitted share treated stays below half",
            r"would have been treated at [^;]* \(extrapolated\);",
        ),
    ],
)
def test_an_extrapolated_earlier_threshold_is_not_told_as_seen(later, words):
    split = date(2013, 1, 1)
    windows = Window(date(2010, 1, 1), split), Window(split, date(2016, 1, 1))
    periods = []
    for window, status in zip(windows, ("which lies outside the scores seen", later), strict=True):
        scores, treated, _ = drawn(STATUSES[status])
        periods.append(WindowCounts(window, {EVERYONE: tally_of(scores, treated)}, min(scores)))
    assert re.search(words, said(evaluate_periods(study_of(split=split), periods)))


def test_nobody_treated_is_said_where_counts_need_no_protection():
    findings = findings_of(*drawn(lambda s: 0 * s), min_cell_size=1)
    assert "Nobody was treated" in Page.of(findings).text


def test_points_are_never_written_as_percentages_or_called_a_risk():
    model = model_of(scale="points", operating_point=3)
    findings = evaluate(simulate(0, changing(Practice(2000, points=True), shift=0.5), model, 3.5))
    text = said(findings)
    assert re.search(r"treated at [\d.]+ points \(95% interval [\d.]+ to [\d.]+\)", text)
    assert "from 3 points" in text and "risk" not in text


FACTS = {
    SignalKind.STALLED_SOURCE: ({"last_day": "2023-06-30", "days": 45}, "30 Jun 2023, 45 days ago"),
    SignalKind.TREATMENT_SILENT: ({"since": "2023-05-01"}, "Since 1 May 2023 scores have arrived"),
    SignalKind.VOLUME_COLLAPSE: (
        {"since": "2023-05-01", "share_of_usual": 0.2},
        "about 20% of its",
    ),
    SignalKind.REJECTED_ROWS: (
        {"since": "2023-05-01", "share": 0.4, "usual_share": 0},
        "40% of rows",
    ),
    SignalKind.SUBGROUP_DRIFT: ({}, "Practice has changed for sex = female. In this group more"),
    SignalKind.EARLY_DRIFT: ({"horizon_days": 14}, "are treated within 14 days"),
    SignalKind.CALIBRATION_DRIFT: ({}, "per 1,000 have the outcome"),
    SignalKind.OPERATING_POINT_GAP: (
        {
            "threshold": "majority_vote",
            "side": "above",
            "operating_point": 0.075,
            "tolerance": 0.05,
        },
        "above the operating point of 7.5% by more than the tolerance of 5.0 percentage points",
    ),
    SignalKind.SCORE_SHIFT: (
        {"since": "2023-05-01", "direction": "higher", "median": 0.05, "baseline_median": 0.03},
        "The median is 5.0%, against 3.0%",
    ),
}


@pytest.mark.parametrize("kind", FACTS)
def test_every_other_alert_is_explained(kind):
    change = hospital(majority=0.15).signals.active[0].change
    facts, words = FACTS[kind]
    signal = Signal(kind, date(2023, 6, 1), Level("sex", "female"), change, facts)
    paragraphs = first_screen(View(with_signals(hospital(), signal)))
    assert words in " ".join(paragraphs[:2])
    assert " ".join(paragraphs).count(paragraphs[0]) == 1
    drifting = hospital(majority=0.15)
    assert words in first_screen(View(with_signals(drifting, signal, *drifting.signals.active)))[-1]


def test_an_alarm_that_rests_on_few_patients_gives_no_size():
    change = replace(hospital(majority=0.15).signals.active[0].change, treated=7)
    signal = Signal(SignalKind.SUBGROUP_DRIFT, date(2023, 6, 1), Level("sex", "female"), change)
    assert "The figures are suppressed" in first_screen(View(with_signals(hospital(), signal)))[1]


def test_faults_their_reasons_and_restatements_are_in_the_report():
    findings = hospital(rejected=0.9)
    restated = replace(
        PROVENANCE,
        undated={"time missing": 35, "time unreadable": None},
        restated=[Window(date(2022, 11, 1), date(2022, 12, 1))],
    )
    alert = Alert(SignalKind.REJECTED_ROWS, EVERYONE, date(2023, 2, 1), NOW, acknowledged_at=NOW)
    page = Page.of(findings, [alert], restated)
    assert "Jan 2023 to Jun 2023: many rows are being rejected." in page.text
    assert "A fault in the data may hide a later one." in page.text
    assert int(page.row("no score")[-1].replace(",", "")) > 1000
    assert "Time missing: 35. Time unreadable: suppressed." in page.text
    assert "acknowledged on 2 Jan 2025" in page.text
    assert "changed the counts of Nov 2022 since" in page.text


def test_a_quiet_month_gets_a_short_all_clear_with_its_picture_by_content_id():
    message = mail(hospital())
    assert message["Subject"] == "[simulated] All clear to 30 Jun 2023"
    assert not {"From", "To", "Date", "Message-ID"} & set(message)
    assert len(message.get_body(("plain",)).get_content().split()) < 200
    html = Page(message.get_body(("html",)).get_content())
    pngs = {p["Content-ID"]: p.get_content() for p in message.walk() if p["Content-ID"]}
    assert [f"<{image['src'].removeprefix('cid:')}>" for image in html.images] == list(pngs) != []
    assert all(png.startswith(b"\x89PNG") for png in pngs.values())
    assert all(image["alt"] for image in html.images) and len(html.html) < 20_000


@pytest.mark.parametrize(
    ("changes", "events", "subject", "body"),
    [
        (
            {"majority": 0.15},
            [(Event.RAISED, SignalKind.DRIFT)],
            "Practice has changed",
            "January 2023",
        ),
        (
            {"majority": 0.15},
            [(Event.CONFIRMED, SignalKind.DRIFT)],
            "Confirmed: Practice",
            "confirm the",
        ),
        (
            {"majority": 0.15},
            [(Event.RESOLVED, SignalKind.SCORE_SHIFT)],
            "Still open",
            "no longer stands",
        ),
        (
            {},
            [(Event.WITHDRAWN, SignalKind.EARLY_DRIFT)],
            "Withdrawn: Early",
            "did not bear it out",
        ),
    ],
)
def test_the_subject_leads_with_the_worst_news(changes, events, subject, body):
    message = mail(hospital(**changes), *(notice(*event) for event in events))
    assert message["Subject"].startswith(f"[simulated] {subject}")
    assert body in message.get_body(("plain",)).get_content()
    assert body in Page(message.get_body(("html",)).get_content()).text


@pytest.mark.parametrize(
    ("show", "value", "text"),
    [
        (filters.percent, 0.00086, "0.086%"),
        (filters.percent, 0.23, "23.0%"),
        (filters.roughly, 0.997, "99.7%"),
        (filters.number, 1.2e-7, "0.00000012"),
        (filters.number, -123456, "\N{MINUS SIGN}123,000"),
        (filters.change, -0.3, "0"),
        (filters.count, None, "suppressed"),
        (filters.duration, timedelta(hours=6), "6 hours"),
        (filters.span, Window(date(2020, 1, 1), date(2022, 1, 1)), "2020 to 2021"),
        (filters.span, Window(date(2020, 3, 1), date(2020, 4, 1)), "Mar 2020"),
        (filters.span, Window(date(2020, 3, 2), date(2020, 3, 9)), "2 Mar 2020 to 8 Mar 2020"),
    ],
)
def test_values_are_written_as_people_read_them(show, value, text):
    assert show(value) == text


def test_pages_load_no_statistics_and_sentences_no_matplotlib():
    script = (
        "import sys, monitor.report.pages; assert not {'pandas', 'scipy'} & set(sys.modules);"
        "from tests.support.reports import *; from monitor.report.text import first_screen;"
        "from monitor.views.model import View;"
        "first_screen(View(findings_of(*drawn(lambda s: s))));"
        "assert 'matplotlib' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True, cwd=ROOT)
