"""Outcome figures under censoring and treatment, through the real source."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from pytest import approx
from scipy.special import logit
from sklearn import metrics

import monitor
from monitor.errors import ConfigError
from monitor.stats.subgroups import Direction, Verdict
from monitor.views.model import View
from tests.support.cohorts import (
    POINT,
    analyzed,
    by_kaplan_meier,
    by_level,
    by_weighting,
    documented_bands,
    followed,
    kaplan_meier,
    of_known,
)
from tests.support.exposure import readable
from tests.support.programs import shared_data

LOSS = (0.07, 0.15)


def cohort(n=20_000, seed=0, **settings):
    return followed(np.random.default_rng(seed), n, **settings)


def figures(row, like):
    return {name: getattr(row, name) for name in like}


@pytest.fixture(scope="module")
def large():
    rows = cohort(80_000, loss=LOSS, effect=0.5, shift=-0.6)
    return rows, analyzed(rows)


@pytest.mark.parametrize("level", ["a", "b"])
def test_figures_as_treated_are_those_of_kaplan_meier(large, level):
    rows, results = large
    expected = by_kaplan_meier(rows[rows.group == level])
    assert figures(by_level(results)[level, "as_treated"], expected) == approx(expected, abs=0.01)


@pytest.mark.parametrize("basis", ["as_treated", "without_treatment"])
def test_figures_are_those_of_weighting_each_row(large, basis):
    rows, results = large
    expected = by_weighting(rows, without_treatment=basis == "without_treatment")
    assert figures(by_level(results)["all", basis], expected) == approx(expected, abs=0.01)


def test_in_merged_bands_each_score_keeps_its_own_outcome_times():
    rows = cohort(3_000, loss=(0.2, 0.2), share=0.5, sicker=3.5)
    expected = by_weighting(rows, bands=documented_bands(rows))
    found = by_level(analyzed(rows, groups=()))["all", "as_treated"]
    assert figures(found, expected) == approx(expected, abs=0.005)


def test_a_subgroups_outcomes_allow_for_its_clinicians_as_a_clustered_regression_does():
    rows = cohort(clinicians=0.4).assign(group=lambda r: np.where(r.clinician < 20, "b", "a"))
    design = sm.add_constant(np.column_stack([rows.group == "b", logit(rows.score), rows.treated]))
    model = sm.Logit(rows.by_horizon.to_numpy(), design)
    clustered = model.fit(disp=0, cov_type="cluster", cov_kwds={"groups": rows.clinician})

    def margin(**settings):
        row = analyzed(rows, **settings).subgroups[1]
        return row.outcomes_per_1000_high - row.outcomes_per_1000

    widening = clustered.bse[1] / model.fit(disp=0).bse[1]
    assert widening > 1.5
    assert margin(clinician="clinician") / margin() == approx(widening, rel=0.15)


def test_a_right_score_reads_right_without_treatment_and_that_basis_leads(large):
    rows = by_level(large[1])
    assert rows["all", "as_treated"].observed_over_expected_high < 0.85
    assert rows["all", "without_treatment"].observed_over_expected == approx(1, abs=0.05)
    assert [row.leading for row in rows.values()] == [False, True] * 3
    assert large[1].performance.leading is large[1].performance.without_treatment


def test_undertreatment_is_not_explained_away_by_shorter_follow_up_or_by_treatment(large):
    found = large[1].subgroups[1]
    assert (found.direction, found.verdict) == (Direction.FEWER, Verdict.DIFFERENT_STANDARD)
    assert found.outcomes_per_1000_low < 0 < found.outcomes_per_1000_high


def test_whole_times_give_kaplan_meier_exactly_with_greenwoods_interval():
    rows = cohort(loss=(0.1, 0.1)).assign(score=0.1, treated=lambda rows: rows.index % 2)
    rows = pd.concat([rows.assign(treated=0), rows.assign(treated=1)])
    rows["years"] = np.ceil(rows.years)
    found = analyzed(rows, groups=(), outcome_horizon=7).performance.outcome_share
    risk = kaplan_meier(rows, 7)
    assert found.value == approx(risk, rel=1e-9)
    table = [((rows.years >= t).sum(), rows.event[rows.years == t].sum()) for t in range(1, 8)]
    error = (1 - risk) * np.sqrt(sum(d / (n * (n - d)) for n, d in table))
    assert found.high - found.low == approx(2 * 1.96 * error, rel=0.03)


def test_mortality_in_nhanes_is_that_of_lifelines():
    rows = pd.read_csv(shared_data("nhanes_statins.csv")).dropna(subset="died")
    rows = rows.rename(columns={"pce": "score", "died": "event", "followup_months": "years"})
    found = by_level(analyzed(rows, groups=(), outcome_horizon=120, operating_point=0.075))
    expected = by_kaplan_meier(rows, 120, 0.075, bands=5)
    assert figures(found["all", "as_treated"], expected) == approx(expected, abs=0.005)


def test_without_censoring_every_measure_is_that_of_the_rows():
    rows = cohort()
    row = by_level(analyzed(rows))["all", "as_treated"]
    had, flagged = rows.by_horizon == 1, rows.score >= POINT
    expected = of_known(rows.score, had) | {
        "flagged_share": flagged.mean(),
        "accuracy": metrics.accuracy_score(had, flagged),
        "f1": metrics.f1_score(had, flagged),
        "f05": metrics.fbeta_score(had, flagged, beta=0.5),
        "f2": metrics.fbeta_score(had, flagged, beta=2),
        "likelihood_ratio": metrics.class_likelihood_ratios(had, flagged)[0],
        "number_needed_to_evaluate": 1 / metrics.precision_score(had, flagged),
    }
    assert figures(row, expected) == approx(expected, abs=0.002)
    for name in expected:
        assert getattr(row, f"{name}_low") < getattr(row, name) < getattr(row, f"{name}_high")
    # Neither follow-up times nor a horizon change anything then.
    plain = rows.assign(event=rows.by_horizon, years=rows.years.clip(upper=10))
    for settings in ({"outcome_time": None}, {}):
        same = by_level(analyzed(plain, outcome_horizon=None, **settings))["all", "as_treated"]
        assert figures(same, expected) == approx(figures(row, expected), rel=1e-9)


def test_intervals_widen_as_a_bootstrap_of_clinicians_does():
    rows = cohort(clinicians=0.4)
    row = by_level(analyzed(rows, clinician="clinician", groups=()))["all", "as_treated"]
    flagged = rows.score >= POINT
    sums = rows.assign(caught=flagged * rows.by_horizon, flagged=flagged, n=1)
    sums = sums.groupby("clinician")[["by_horizon", "score", "caught", "flagged", "n"]].sum()
    drawn = sums.to_numpy()[np.random.default_rng(0).integers(60, size=(4000, 60))].sum(axis=1)
    had, expected, caught, flagged, n = drawn.T
    for name, values in {
        "observed_over_expected": had / expected,
        "sensitivity": caught / had,
        "ppv": caught / flagged,
        "flagged_share": flagged / n,
    }.items():
        width = getattr(row, f"{name}_high") - getattr(row, f"{name}_low")
        assert width == approx(2 * 1.96 * values.std(), rel=0.2), name


def test_figures_without_treatment_are_withheld_where_nearly_all_are_treated():
    results = analyzed(cohort(effect=0.5, jump=5))
    row = by_level(results)["all", "without_treatment"]
    assert (row.status, row.auc, row.leading) == ("nearly_all_treated", None, False)
    assert results.performance.without_treatment is None


def test_figures_as_treated_lead_where_the_treated_fare_worse():
    results = analyzed(cohort(hidden=1.0))
    assert results.performance.treated_fare_worse
    assert results.performance.leading.observed_over_expected.value == approx(1, abs=0.05)


def test_censored_follow_up_without_a_horizon_gives_harrells_c_and_asks_for_one():
    results = analyzed(cohort(5_000, loss=LOSS), outcome_horizon=None)
    assert results.performance.harrell_c.value > 0.6
    assert results.performance.observed_over_expected is results.performance.at(POINT) is None
    assert {row.status for row in results.performance_table} == {"no_horizon"}
    assert {row.observed_over_expected for row in results.subgroups} == {None}
    assert "Set outcome_horizon" in readable(results.report())


def test_a_level_or_a_cohort_that_nobody_follows_to_the_horizon_says_so():
    rows = cohort(5_000, loss=(0.05, 0.8))
    found = by_level(analyzed(rows))
    assert [found[level, "as_treated"].status for level in "ab"] == ["ok", "short_follow_up"]
    assert analyzed(rows, outcome_horizon=13).performance.unavailable == "short_follow_up"


@pytest.mark.parametrize(
    ("column", "follow_up", "horizon"),
    [
        ("years_followed", "5y", 5),
        ("FollowUpMonths", "5y", 60),
        ("days_to_event", "30d", 30),
        ("hours", "2d", 48),
        ("years_followed", "0", None),
        ("time_to_death_30_days", "30d", None),
        ("followed", "5y", None),
    ],
)
def test_the_horizon_is_the_outcome_follow_up_where_the_column_names_its_unit(
    column, follow_up, horizon
):
    rows = cohort(500).rename(columns={"years": column})
    given = {"outcome_time": column, "outcome_follow_up": follow_up, "outcome_horizon": None}
    assert analyzed(rows, **given).performance.horizon == horizon


def test_a_horizon_needs_follow_up_times():
    with pytest.raises(ConfigError, match=r"needs `columns\.outcome_time`"):
        monitor.analyze(cohort(100), "score", "treated", outcome="event", outcome_horizon=10)


def test_a_split_gives_everyone_and_the_subgroups_for_one_period():
    eras = [cohort(5_000, understated=1.0, share=0.9), cohort(5_000, seed=1)]
    rows = pd.concat(era.assign(day=f"{2010 + i}-06-01") for i, era in enumerate(eras))
    results = analyzed(rows, time="day", split="2011-01-01")
    after = [row.observed_over_expected for row in results.subgroups if row.period == "after"]
    assert min(after) < results.performance.observed_over_expected.value < max(after)
    assert results.performance.span.start.year == 2011


@pytest.mark.parametrize("seed", range(3))
def test_no_step_of_a_weighted_curve_rests_on_a_few_patients(seed):
    rows = cohort(3_000, seed, loss=LOSS, effect=0.5)
    seen = View(analyzed(rows)._findings).performance
    had = (rows.event == 1) & (rows.years <= 10)
    for own, used in ((seen, rows.treated >= 0), (seen.without_treatment, rows.treated == 0)):
        bins = own.bins()
        assert len(bins.n) > 3
        assert not (np.array([bins.outcomes, bins.outcome_known]) % 5).any()
        for patients in (had, rows.years >= 10):
            counts, _ = np.histogram(rows.score[used & patients], [*bins.low, 1])
            assert all(count == 0 or count >= 15 for count in counts)


def test_a_perfect_score_has_an_auc_of_one_under_censoring():
    rows = cohort(3_000, loss=LOSS)
    rows = rows.assign(event=rows.score > POINT, years=rows.years.mask(rows.score > POINT, 1))
    for row in analyzed(rows, groups=()).performance_table:
        assert (row.auc_low, row.auc, row.auc_high) == (1, 1, 1)
