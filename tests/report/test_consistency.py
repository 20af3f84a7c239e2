"""Each sentence of a report agrees with the figures beside it."""

import re

import numpy as np
import pandas as pd
import pytest

import monitor
from tests.support.programs import shared_data
from tests.support.reports import Page
from tests.support.site import decisions


@pytest.fixture(scope="module")
def nhanes():
    rows = pd.read_csv(shared_data("nhanes_statins.csv"))
    options = {"time": "date", "split": "2013-01-01", "operating_point": "7.5%", "outcome": "died"}
    results = monitor.analyze(rows, "pce", "treated", **options)
    return rows, Page(results.report()), results.figures()


@pytest.fixture(scope="module")
def support():
    rows = pd.read_csv(shared_data("support_icu.csv"))
    results = monitor.analyze(rows, "risk", "treated", time="date", operating_point="50%")
    return rows, Page(results.report()), results.figures()


@pytest.fixture(scope="module")
def eighty(support):
    rows = support[0].sample(80, random_state=1).assign(doctor=np.arange(80) % 12)
    results = monitor.analyze(rows, "risk", "treated", outcome="died_30d", clinician="doctor")
    return results, Page(results.report())


def line(figure, label):
    return next(line for line in figure.axes[0].lines if line.get_label().startswith(label))


def test_a_threshold_plot_is_right_wherever_a_line_is_drawn(nhanes):
    rows, _, figures = nhanes
    spared, read = rows[rows.died == 0], 0
    for name, own in zip(
        ("earlier", "later"), (spared.date < "2013", spared.date >= "2013"), strict=True
    ):
        x, y = line(figures[f"threshold_plot_{name}"], "Specificity").get_data()
        assert np.isfinite(y).sum() >= 3
        for cutoff, drawn in zip((x[1:] + x[:-1]) / 2, (y[1:] + y[:-1]) / 2, strict=True):
            if np.isfinite(drawn):
                read += 1
                assert drawn == pytest.approx((spared.pce[own] < cutoff).mean(), abs=0.02)
    assert read > 30


def test_no_line_crosses_a_merged_bin_that_is_partly_without_outcomes(nhanes):
    options = {"outcome": "died", "outcome_time": "followup_months", "outcome_horizon": 60}
    options |= {"time": "date", "split": "2013-01-01", "operating_point": "7.5%"}
    results = monitor.analyze(nhanes[0], "pce", "treated", groups="sex", **options)
    plots = [plot for name, plot in results.figures().items() if name.startswith("threshold_plot")]
    assert len(plots) >= 3
    for plot in plots:
        assert not (np.diff(line(plot, "Specificity").get_ydata()) > 0.15).any()


def test_the_equal_risk_figure_fills_its_axis_and_agrees_with_the_headline(nhanes):
    _, page, figures = nhanes
    figure = figures["trend_equal_risk"]
    assert "38 more patients per 1,000 are treated (23 to 53)" in page.text
    assert line(figure, "Jan 2013 to Aug 2018: +38").get_ydata()[0] == pytest.approx(38, abs=0.5)
    assert np.isfinite(line(figure, "Difference").get_ydata()).all()
    bands = [path.vertices[:, 1] for path in figure.axes[0].collections[0].get_paths()]
    assert len(bands) == 10
    assert all(0 < band.min() < 38 < band.max() for band in bands[-3:])


def test_a_change_that_began_before_the_split_is_not_dated_to_it(nhanes):
    text = nhanes[1].text
    assert "already changing before 1 Jan 2013" in text and "already there in 2012" in text
    assert "changed after" not in text and "changed around" not in text


def test_a_change_at_the_split_is_dated_to_it():
    frame = pd.concat([decisions(end="2021-01-01"), decisions("2021-01-01", majority=0.1, seed=1)])
    text = Page(
        monitor.analyze(frame, "score", "treated", time="day", split="2021-01-01").report()
    ).text
    assert "Practice changed after 1 Jan 2021" in text and "already" not in text


def test_an_extrapolated_threshold_is_marked_wherever_it_stands(nhanes):
    _, page, figures = nhanes
    cells = [cell for row in page.rows for cell in row]
    labels = [text.get_text() for figure in figures.values() for text in figure.legends[0].texts]
    places = [text for text in (*cells, *labels) if text.startswith("67.9%") or " 67.9%" in text]
    assert len(places) >= 6
    assert [text for text in places if "extrapolated" not in text] == []
    assert "Half are treated at" not in page.text


def test_shares_name_their_denominators_and_tables_their_periods(nhanes):
    _, page, _ = nhanes
    assert page.row("Cut-off")[3:5] == ["Untreated, of the flagged", "Treated, of the unflagged"]
    assert "Where to flag Decisions from Jan 2013 to Aug 2018" in page.text
    assert "Decisions from Jan 2013 to Aug 2018 Majority-vote threshold" in page.text


def test_a_threshold_that_is_not_reached_is_not_described_as_if_it_were(support):
    text = support[1].text
    assert "the fitted share treated stays below half" in text
    assert "Half are treated at" not in text and "than half of patients are treated" not in text


def test_the_jump_table_says_why_its_shares_are_not_the_curves(support):
    text = support[1].text
    (fitted,) = re.findall(r"There the curve shows (\d+%) treated", text)
    assert f"The fitted curve, which uses everyone, gives {fitted} there" in text


def test_a_subgroups_reading_agrees_with_the_intervals_beside_it(support):
    groups = ["sex", "race", "insurance", "income", "disease"]
    page = Page(
        monitor.analyze(support[0], "risk", "treated", groups=groups, outcome="died_30d").report()
    )
    compared = [
        row for row in page.rows if len(row) == 8 and row[1].startswith(("Treated", "No clear"))
    ]
    assert len(compared) > 15

    def is_clear(cell):
        low, high = (float(end.replace("\N{MINUS SIGN}", "-")) for end in cell.split()[1::2])
        return low * high > 0

    for _, reading, treated, _, _, _, outcomes, _ in compared:
        if " to " in treated and "some scores" not in reading:
            assert is_clear(treated) == reading.startswith("Treated")
        if "outcomes at equal score" in reading and " to " in outcomes:
            assert is_clear(outcomes)
    assert "in this data whose outcome is known" in page.text


def test_no_band_of_a_risk_runs_above_100_percent(support):
    axes = support[2]["trend_majority"].axes[0]
    assert max(path.vertices[:, 1].max() for path in axes.collections[0].get_paths()) == 1
    assert axes.get_ylim() == (0, 1)


def test_a_small_sample_says_so_and_leaves_out_what_it_cannot_fill(eighty):
    _, page = eighty
    assert "80 decisions are too few to say closely where half" in page.text
    assert "a rough figure, from only 80 decisions with 30 treated" in page.text
    assert "The 12 clinicians each made too few decisions" in page.text
    assert "stands out" not in page.text
    assert not any(set(row[1:]) == {"suppressed"} for row in page.rows)


def test_a_small_sample_has_no_rate_threshold_that_differs_from_the_terminals(eighty):
    results, page = eighty
    assert results.fits[0].rate_threshold == pytest.approx(0.377, abs=0.001)
    assert "too small to give the treatment-rate threshold" in page.text
    assert "33.4%" not in page.text


def test_clinicians_with_too_few_decisions_are_not_counted_as_judged():
    frame = decisions(per_day=5).assign(doctor=lambda rows: rows.index % 10)
    frame.loc[:29, "doctor"] = 100 + frame.index[:30] % 6
    page = Page(monitor.analyze(frame, "score", "treated", clinician="doctor").report())
    assert "None of the 10 clinicians with enough decisions stands out" in page.text
    assert "Another 6 made too few decisions" in page.text
    assert "Above 1, a clinician treats more" in page.text
