from datetime import date
from itertools import pairwise
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit, logit

import monitor
from monitor.counts import Period
from monitor.evaluate import form_selection
from monitor.evaluate.findings import evaluate
from monitor.evaluate.form_selection import Forms
from monitor.evaluate.variation import clinicians
from monitor.views.model import View
from monitor.views.summarize import history_rows
from tests.support.alerted import LIVE, Practice, falling, flat, go_live, habit, nudged, s_shaped
from tests.support.clinics import Patients
from tests.support.hospital import after

PROTOCOL = Practice(flat(0.05, 0.7, 0.14), 0.14)


def frame_of(practice, seed=0, n=24_000):
    scores, treated = practice.rows(np.random.default_rng(seed), n)
    return pd.DataFrame({"score": scores, "treated": treated.astype(int)})


def analyzed(practice, frame=None, **settings):
    point = {"operating_point": practice.cutoff} if practice.cutoff else {}
    frame = frame_of(practice) if frame is None else frame
    return monitor.analyze(frame, "score", "treated", **point | settings)


def selected(results):
    (row,) = (row for row in results.fits if row.selected and row.group == "all")
    return row


@pytest.mark.parametrize(
    ("practice", "form"),
    [
        (Practice(habit, 0.1), "log"),
        (PROTOCOL, "step"),
        (Practice(flat(0, 0.6, 0.12), 0.12), "step"),
        (Practice(nudged(1, 0.1), 0.1), "step"),
        (Practice(nudged(0.5, 0.1), 0.1), "step"),
        (Practice(falling(0.35)), "monotone"),
        (Practice(s_shaped(0.1), 0.1), "monotone"),
        (Practice(flat(0.05, 0.7, 0.14)), "monotone"),
    ],
)
def test_the_headline_covers_the_true_threshold_and_the_papers_forms_stay_reported(practice, form):
    results = analyzed(practice)
    row = selected(results)
    assert [row.form for row in results.fits] == list(dict.fromkeys(["log", "linear", form]))
    assert row.form == form
    assert row.majority_threshold_low <= practice.threshold() <= row.majority_threshold_high
    assert row.majority_threshold_high / row.majority_threshold_low < 1.8


@pytest.mark.parametrize("cutoff", [0.075, None])
def test_a_jump_that_stops_short_of_half_is_not_reached(cutoff):
    row = selected(results := analyzed(Practice(flat(0.05, 0.38, 0.075), cutoff)))
    assert "stays below half at every risk seen." in results.report()
    assert (row.majority_threshold_status, row.majority_threshold) == ("not_reached", None)
    assert row.rate_threshold == pytest.approx(0.075, rel=0.03)


def test_the_step_form_is_the_logistic_regression_on_the_rows():
    practice = Practice(nudged(0.5, 0.1), 0.1)
    frame = frame_of(practice)
    design = sm.add_constant(np.column_stack([np.log(frame.score), frame.score >= 0.1]))
    intercept, slope, jump = sm.Logit(frame.treated, design).fit(disp=0).params
    row = selected(analyzed(practice, frame))
    assert (row.intercept, row.slope) == pytest.approx((intercept, slope), rel=1e-3)
    assert row.majority_threshold == pytest.approx(np.exp(-(intercept + jump) / slope), rel=1e-3)


def test_every_figure_follows_the_selected_curve():
    frame = frame_of(PROTOCOL).assign(sex=lambda f: np.where(f.index % 2, "f", "m"))
    frame["doctor"] = frame.index % 15
    results = analyzed(PROTOCOL, frame, groups=["sex"], clinician="doctor")
    chosen = [row for row in results.fits if row.selected]
    assert [(row.form, row.majority_threshold) for row in chosen] == [("step", 0.14)] * 3
    (at,) = results.cutoffs
    assert (at.majority_gap, at.rate_gap) == (0, 0)
    assert at.chance_low < 0.7 < at.chance_high
    assert results.threshold_at(0.25).value == 0.14
    flagged = frame[frame.score >= 0.14]
    assert results.zones.above.untreated == (1 - flagged.treated).sum()
    assert {row.majority_threshold for row in results.clinicians} == {0.14}
    assert "jumps past half at the operating point, 14.0% risk" in results.report()


def test_a_fall_in_the_very_sickest_is_said_and_does_not_hide_the_first_crossing():
    practice = Practice(falling(0.2, 1.5, s_shaped(0.08, 1.5)))
    results = analyzed(practice)
    assert selected(results).majority_threshold == pytest.approx(practice.threshold(), rel=0.15)
    page = results.report()
    assert "Treatment falls again at the highest scores" in page and "rises to a peak" in page


def test_whole_points_give_a_whole_threshold():
    rng = np.random.default_rng(0)
    scores = rng.poisson(3, 20_000)
    chance = np.array([0.02, 0.02, 0.03, 0.2, 0.22, 0.6, 0.62, 0.9])[scores.clip(max=7)]
    frame = pd.DataFrame({"score": scores, "treated": (rng.random(20_000) < chance) * 1})
    row = selected(monitor.analyze(frame, "score", "treated", scale="points"))
    assert (row.form, row.majority_threshold) == ("monotone", 5)


def test_a_misfit_too_small_to_matter_keeps_the_papers_form_at_any_size():
    practice = Practice(nudged(0.03, 0.1), 0.1)
    history = go_live(np.random.default_rng(0), lambda day: practice, 2_000_000, months=24)
    assert {fits.form.name for fits in evaluate(history).windows} == {"log"}


def test_clinicians_who_differ_get_their_own_thresholds_under_a_step():
    rng, practice = np.random.default_rng(0), Practice(nudged(0.5, 0.1), 0.1)
    scores, _ = practice.rows(rng, 60_000)
    who, tendencies = rng.integers(20, size=60_000), np.linspace(-0.6, 0.6, 20)
    treated = rng.random(60_000) < expit(logit(practice.curve(scores)) + tendencies[who])
    fits = Patients(scores, treated, clinician=who).practice(operating_point=0.1)
    found = clinicians(fits).clinicians
    truths = [practice.threshold(expit(-tendency)) for tendency in tendencies]
    pairs = zip((one.majority for one in found), truths, strict=True)
    assert fits.form.name == "step"
    assert sum(t.low <= truth <= t.high for t, truth in pairs) >= 17


def test_a_small_count_beside_the_jump_hides_the_line_but_not_the_threshold():
    frame = frame_of(Practice(flat(0, 0.7, 0.14)))
    frame.loc[frame.index[frame.score < 0.14][:3], "treated"] = 1
    results = analyzed(PROTOCOL, frame)
    row = selected(results)
    assert (row.form, row.majority_threshold) == ("step", 0.14)
    assert row.slope is row.intercept is row.brier is None


def test_a_backfill_gives_the_forms_and_figures_of_a_history_built_cycle_by_cycle():
    # A jump on the edge of detection, where a choice made afresh would flap.
    practice = Practice(nudged(0.25, 0.1), 0.1)
    history, rows, headlines = go_live(np.random.default_rng(3), lambda day: practice), {}, []
    for closed in range(12, 37):
        findings = evaluate(after(history, closed))
        rows = {row["window_start"]: row for row in history_rows(findings, rows, ())}
        headlines.append(findings.form)
    assert list(rows.values()) == history_rows(evaluate(history), {}, ())
    assert [pair for pair in pairwise(headlines) if pair[0] != pair[1]] == [("log", "step")]
    assert {row["form"] for start, row in rows.items() if start < LIVE} == {"log"}


@pytest.mark.parametrize(
    ("curve", "form"), [(habit, "log"), (nudged(1, 0.1), "step"), (falling(0.35), "monotone")]
)
def test_the_headlines_form_is_chosen_without_testing_ten_years_of_months(curve, form):
    history = go_live(np.random.default_rng(0), lambda day: Practice(curve, 0.1), months=120)
    forms = Forms.of(history, history.baselines[-1], ())
    with mock.patch.object(form_selection, "misfit", wraps=form_selection.misfit) as tested:
        assert forms.select(Period(history.closed[-12:])).name == form
    assert tested.call_count < 60


def test_a_change_of_form_alone_raises_no_alarm():
    """Practice never changes, but the hospital grows until the data shows the jump."""
    practice, rng = Practice(nudged(0.3, 0.1), 0.1), np.random.default_rng(0)
    history = go_live(rng, lambda day: practice, operating_point=0.1)
    for number, counts in enumerate(history.closed):
        counts.tallies[next(iter(counts.tallies))] = practice.tally(rng, int(250 * 1.1**number))
    findings = evaluate(history)
    assert (findings.baseline.form.name, findings.form) == ("log", "step")
    assert not findings.signals.active and not any(findings.signals.drift.values())
    assert not View(findings).contrasts["baseline"].differs


def test_the_gap_signal_reads_the_selected_curve():
    settings = {"operating_point": {"from": LIVE, "value": 0.14}, "alarms": {"tolerance": "2%"}}
    findings = evaluate(go_live(np.random.default_rng(0), lambda day: PROTOCOL, **settings))
    papers = findings.current.fit(form=findings.forms.better).majority
    assert papers.low > 0.16 and findings.current.period.span.end == date(2023, 1, 1)
    assert "operating_point_gap" not in [signal.kind for signal in findings.signals.active]
