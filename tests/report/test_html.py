"""The whole report: its parts, its figures, users' text, small counts and owners' templates."""

import email
import email.policy
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import date
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import monitor
from monitor.counts import Period
from monitor.errors import ConfigError
from monitor.evaluate.findings import evaluate
from monitor.evaluate.signals.types import Signal, SignalKind, Signals
from monitor.evaluate.trend import MAX_POINTS
from monitor.report.charts import figures
from monitor.report.mail import render_mail
from monitor.report.templating import check_templates
from monitor.report.text import first_screen
from monitor.stats.aggregates import Survival
from monitor.stats.forms import FURTHER_FORMS
from monitor.views.model import View, headline_performance
from tests.support.hospital import Practice, changing, model_of, simulate, turning_over
from tests.support.programs import shared_data
from tests.support.reports import PROVENANCE, Page, drawn, findings_of

TRICKY = '<script>x</script> $\\bad{$ {{ 7*7 }} "&amp; =cmd|1 =?utf-8?q?x=0ABcc:_a@example.org?='


def rising(scores):
    return expit(0.9 * np.log(scores / 0.3))


@pytest.fixture(scope="module")
def full():
    """Everything switched on."""
    model = model_of(
        operating_point=[{"value": "10%"}, {"from": "2022-06-01", "value": "7.5%"}],
        guidelines="5%, 20%",
        split="2021-01-01",
        groups=["group"],
        outcome_follow_up=0,
        report={"forms": FURTHER_FORMS, "chances": "25%", "measures": "f1, accuracy, queue_rate"},
    )
    staffed = turning_over(np.random.default_rng(0), 1500, 30, majority=0.08)
    practices = {"a": changing(Practice(500), majority=0.08), "b": staffed}
    return evaluate(simulate(0, practices, model, years=4))


@pytest.fixture(scope="module")
def full_page(full):
    return Page.of(full)


@pytest.fixture(scope="module")
def full_figures(full):
    return figures(View(full))


def test_a_full_report_has_every_figure_each_with_alt_text(full_page, full_figures):
    assert list(full_figures) == [
        *("equation", "overlay_baseline", "overlay_split"),
        *("trend_equal_risk", "trend_majority", "trend_rate", "jump", "jump_over_time", "funnel"),
        *("roc", "calibration", "decision_curve"),
        *(
            f"threshold_plot_{name}{basis}"
            for name in ("earlier", "later", "group=a", "group=b")
            for basis in ("", "_without_treatment")
        ),
        *(f"performance_{n}" for n in ("auc", "observed_over_expected", "ppv", "sensitivity")),
    ]
    assert len(full_page.images) == len(full_figures)
    assert all(len(image["alt"]) > 25 for image in full_page.images)
    assert "It assumes that treatment depends on the score alone" in full_page.text


def test_the_file_is_small_and_needs_nothing_from_outside(full_page):
    assert len(full_page.html.encode()) < 2_000_000
    places = [a[key] for _, a in full_page.tags for key in ("src", "href") if key in a]
    assert all(place.startswith(("data:", "#")) for place in places)
    assert not re.search(r"<script|url\(|@import", full_page.html)
    anchors = {a["id"] for _, a in full_page.tags if "id" in a}
    assert {place[1:] for place in places if place[0] == "#"} == anchors
    assert all(ElementTree.fromstring(drawing) is not None for drawing in full_page.drawings)


def test_figures_mark_the_thresholds_where_the_text_puts_them(full, full_figures):
    def line(figure, label):
        lines = full_figures[figure].axes[0].lines
        return next(line for line in lines if line.get_label().startswith(label))

    fit, at = View(full).current.fit, View(full).performance.leading.at(0.075)
    assert tuple(line("equation", "Majority").get_xydata()[1]) == (fit.majority.value, 0.5)
    assert line("equation", "Rate threshold").get_xdata()[1] == fit.rate.value
    assert line("roc", "Operating point").get_xydata()[0] == pytest.approx(
        (1 - at["specificity"].value, at["sensitivity"].value), abs=0.001
    )
    assert list(line("trend_majority", "Operating point").get_ydata()) == [0.1, 0.075, 0.075]
    assert np.isnan(line("threshold_plot_later", "NPV").get_ydata()[0])


def test_on_whole_points_a_threshold_between_two_is_marked_where_the_higher_is():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"s": rng.poisson(3, 5000)})
    frame["t"], frame["o"] = rng.random((2, 5000)) < expit(0.6 * frame.s.to_numpy() - 3)
    results = monitor.analyze(frame, "s", "t", outcome="o", scale="points")
    marks = {line.get_label()[:16]: line for line in results.figures()["roc"].axes[0].lines}
    # Without treatment, each untreated patient stands for those with the same points.
    weights = (~frame.t & frame.o) / (1 - frame.groupby("s").t.transform("mean").clip(upper=0.99))
    caught = np.average(frame.s >= 4, weights=weights)
    assert marks["Rate threshold 3"].get_ydata()[0] == pytest.approx(caught, abs=0.005)


def test_the_trend_has_a_gap_where_the_data_was_faulty():
    spoiled = changing(Practice(2000), until=date(2023, 4, 1), rejected=0.9)
    axes = figures(View(evaluate(simulate(0, spoiled, years=3.5))))["trend_majority"].axes[0]
    assert list(np.flatnonzero(np.isnan(axes.lines[0].get_ydata()))) == [36]


def test_the_metrics_are_the_figures_in_the_report(full, full_page):
    found = headline_performance(full)
    # The last column is as treated.
    assert full_page.row("AUC")[-1].startswith(f"{found['auc']:.3f}")
    assert full_page.row("PPV at 7.5%")[-1].startswith(f"{found['ppv']:.1%}")
    assert headline_performance(findings_of(*drawn(rising)[:2])) == {}


def test_immature_outcomes_are_left_out():
    record = simulate(0, Practice(2000), model_of(outcome_follow_up="365d"), years=3)
    for counts in record.closed[-12:]:
        counts.tally().measures[:, 5:] = 0
    assert View(evaluate(record)).performance.span.end == date(2022, 1, 1)


def test_with_follow_up_times_alone_harrells_c_is_given_and_nothing_else():
    findings = findings_of(*drawn(rising)[:2])
    counts = findings.current.period.windows[0]

    def with_events(events):
        table = Survival(np.arange(2), np.zeros(2, int), np.array([100.0, 100]), np.array(events))
        period = Period([replace(counts, survival=table)])
        return replace(findings, current=replace(findings.current, period=period), outcomes=period)

    # 30 x 90 pairs are in order and 10 x 70 are not; the other 3,000 of 6,400 tie.
    assert headline_performance(with_events([10.0, 30])) == {"harrell_c": 0.656}
    text = Page.of(with_events([10.0, 30])).text
    assert "only Harrell" in text and "0.656" in text and "Sensitivity" not in text
    assert headline_performance(with_events([1.0, 3])) == {}


def test_a_daily_history_is_pooled_for_the_trend():
    view = View(evaluate(simulate(0, Practice(3000), model_of(window="day"), years=3)))
    assert view.trend_unit == "month" and len(view.trend) == 36 <= MAX_POINTS
    assert all(point.per_1000 for point in view.trend)


def test_nhanes_reads_not_reached_and_has_table_1():
    path = shared_data("nhanes_statins.csv")
    options = {"time": "date", "split": "2013-01-01", "characteristics": ["age", "sex"]}
    page = Page(monitor.analyze(path, "pce", "treated", **options).report())
    assert "before 1 Jan 2013 that threshold was not reached at any risk" in page.text
    assert page.row("Before 1 Jan 2013")[4] == "not reached → 67.9% 67.9% is extrapolated"
    assert "206" not in page.text
    rows = pd.read_csv(path).query("date < '2013'")
    assert page.row("age")[1] == f"{rows.age.mean():.1f} ± {rows.age.std():.1f}"
    assert page.row("female")[1].startswith(f"{5 * round((rows.sex == 'female').sum() / 5):,} (")


def test_reports_drawn_at_once_are_alike_whatever_the_users_own_settings():
    findings = findings_of(*drawn(rising)[:2])
    alone = Page.of(findings).html
    with matplotlib.rc_context({"text.usetex": True, "axes.facecolor": "black"}):
        with ThreadPoolExecutor(3) as threads:
            assert {page.html for page in threads.map(Page.of, [findings] * 3)} == {alone}
        assert matplotlib.rcParams["text.usetex"]


def test_names_stay_text_in_the_report_the_figures_and_the_mail():
    scores, treated, outcomes = drawn(rising)
    frame = pd.DataFrame({"s": scores, "t": treated, "o": outcomes})
    frame[TRICKY] = np.where(np.arange(len(frame)) % 2, TRICKY, "中文")
    name = f"{TRICKY}\r\nBcc: b@example.org"
    options = {"outcome": "o", "groups": [TRICKY], "characteristics": [TRICKY], "name": name}
    results = monitor.analyze(frame, "s", "t", **options)
    page = Page(results.report())
    assert "script" not in dict(page.tags) and "49" not in page.row("<script>")[0]
    assert f"{TRICKY} Bcc: b@example.org" in page.text
    assert any(f"{TRICKY} = {TRICKY}" in image["alt"] for image in page.images)

    findings = results._findings
    signal = Signal(SignalKind.SUBGROUP_DRIFT, date(2023, 1, 1), findings.current.period.levels[1])
    sent = render_mail(
        View(replace(findings, signals=Signals([signal]))), PROVENANCE, [], []
    ).as_bytes()
    message = email.message_from_bytes(sent, policy=email.policy.default)
    assert set(message) == {"Subject", "MIME-Version", "Content-Type"}
    assert "\n" not in message["Subject"] and "=0ABcc" in message["Subject"]
    assert TRICKY in message.get_body(("plain",)).get_content()
    assert "script" not in dict(Page(message.get_body(("html",)).get_content()).tags)


def test_small_counts_read_as_suppressed_and_take_a_neighbour_with_them():
    scores, treated, outcomes = drawn(rising, 3000)
    frame = pd.DataFrame({"s": scores.astype(str), "t": treated, "o": outcomes, "g": "most"})
    frame.loc[:6, "g"], frame.loc[7:400, "g"], frame.loc[1000:1003, "s"] = "rare", "some", "?"
    top = round(float(np.sort(scores)[-6]), 3)
    options = {"outcome": "o", "groups": ["g"], "characteristics": ["g"], "operating_point": top}
    page = Page(monitor.analyze(frame, "s", "t", **options).report())
    in_table_1 = {row[0]: row[1] for row in page.rows if len(row) == 2}
    assert in_table_1["(rare levels)"] == in_table_1["some"] == "suppressed" != in_table_1["most"]
    assert page.rows[page.rows.index(["Rejected as unusable"]) + 1][1] == "suppressed"
    (at_the_point,) = [row for row in page.rows if row[0].endswith("operating point")]
    assert at_the_point[2] == "suppressed" and "Untreated, of the flagged" not in page.text
    assert f"would give a small one away: {100 * top:g}%" in page.text
    assert "It flags" not in page.text


@pytest.mark.parametrize("n", [25, 60, 150, 400, 1500])
def test_no_step_of_a_curve_or_row_of_a_table_holds_a_small_or_exact_count(n):
    for seed in range(6):
        view = View(findings_of(*drawn(rising, n, seed), guidelines="10%, 11%, 50%"))
        bins, table, zones = view.current.bins, view.performance.confusion, view.current.zones
        counts = [bins.treated, bins.n - bins.treated, -np.diff(table.tp), -np.diff(table.fp)]
        shown = [zones.below, zones.between, zones.above, zones.together] if zones else []
        counts += [[zone.treated, zone.untreated] for zone in shown if zone]
        assert all(k == 0 or (k > 10 and k % 5 == 0) for k in np.concatenate(counts))
    assert Page.of(view._findings).text


@pytest.mark.parametrize("n", [300, 1500])
def test_the_drawn_curve_tells_only_the_rounded_share_and_still_meets_the_majority_vote(n):
    period = View(findings_of(*drawn(rising, n))).current
    fit = period.fit
    at_rate, at_majority = period.curve(np.array([fit.rate.value, fit.majority.value])).value
    assert at_rate == fit.treated_share
    assert at_majority == pytest.approx(0.5, abs=0.01)


def test_attrition_is_listed_in_the_order_of_the_rules():
    findings = findings_of(*drawn(rising)[:2])
    findings.current.period.windows[0].excluded.update(
        {"z first": 52, "a second": 0, "m third": 23}
    )
    rows = Page.of(findings).rows
    first = rows.index(["Excluded, in the order of the rules"]) + 1
    assert rows[first : first + 3] == [["z first", "50"], ["a second", "0"], ["m third", "25"]]


def overridden(folder, **files):
    for name, text in files.items():
        (folder / name).write_text(text, encoding="utf-8-sig")
    return findings_of(*drawn(rising)[:2], name="<b>", report={"templates": folder})


def test_an_owners_template_replaces_or_extends_the_built_in_one(tmp_path):
    files = {
        "subject.txt.j2": "Für {{ view.name }}",
        "report.html.j2": '{% extends "default/report.html.j2" %}'
        "{% block body %}Our {{ view.name }}{{ super() }}{% endblock %}",
    }
    findings = overridden(tmp_path, **files)
    check_templates(tmp_path)
    assert "Our <b> Analysis" in Page.of(findings).text
    assert render_mail(View(findings), PROVENANCE, [], [])["Subject"] == "Für <b>"


@pytest.mark.parametrize("text", ["{{ view.nme }}", "{% if %}", "{{ view._findings.current }}"])
def test_a_fault_in_an_owners_template_is_named_with_its_line(tmp_path, text):
    with pytest.raises(ConfigError, match=r"brief\.txt\.j2, line 2: "):
        first_screen(View(overridden(tmp_path, **{"brief.txt.j2": f"fine\n{text}"})))


def test_a_misnamed_template_is_refused_rather_than_ignored(tmp_path):
    overridden(tmp_path, **{"mail.htm.j2": ""})
    with pytest.raises(ConfigError, match=r'Did you mean "mail\.html\.j2"'):
        check_templates(tmp_path)
