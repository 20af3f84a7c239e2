from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import log_expit, logsumexp, ndtri
from scipy.stats import binom

from benchmarks import audit as benchmarks
from monitor.counts import Period
from monitor.disclosure import Disclosure
from monitor.evaluate import variation
from monitor.evaluate.findings import evaluate
from monitor.stats.turnover import Cause
from monitor.views.variation import clinician_label, disclosed_clinicians, disclosed_turnover
from tests.support import hospital
from tests.support.clinics import clinic, two_groups

EXACT, PUBLISHED = Disclosure(11, published=False), Disclosure(11, published=True)


def test_shrunken_tendencies_are_nearer_the_truth_and_their_intervals_cover_it():
    found = benchmarks.measure(benchmarks.varied, 30)
    assert found["error, shrunken (log-odds)"] < 0.85 * found["error, separate (log-odds)"]
    assert 0.93 <= found["tendencies covered"] <= 0.97
    assert 0.92 <= found["implied thresholds covered"] <= 0.98


def test_identical_clinicians_with_different_patients_are_seldom_flagged():
    assert max(benchmarks.measure(benchmarks.identical, 20).values()) <= 0.05


def test_the_mixed_model_agrees_with_row_level_quadrature():
    rng = np.random.default_rng(5)
    patients = clinic(rng, rng.normal(0, 0.5, 40), 4_000, mix=0.4)
    nodes, sign = ndtri((np.arange(100) + 0.5) / 100), 2 * patients.treated[:, None] - 1
    member = np.eye(40)[patients.clinician].T

    def by_node(given):
        log_odds = (given[0] + given[1] * np.log(patients.scores))[:, None] + given[2] * nodes
        return member @ log_expit(sign * log_odds)

    best = minimize(
        lambda given: -logsumexp(by_node(given), axis=1).sum(), [1, 0.7, 0.5], tol=1e-2
    ).x
    posterior = np.exp(by_node(best) - logsumexp(by_node(best), axis=1, keepdims=True))

    found = variation.clinicians(patients.practice())
    assert found.spread.value == pytest.approx(best[2], rel=0.04)
    assert found.typical.value == pytest.approx(np.exp(-best[0] / best[1]), rel=0.04)
    tendencies = [one.tendency.value for one in found.clinicians]
    assert tendencies == pytest.approx(posterior @ nodes * best[2], abs=0.06)
    assert found.readiest.value < found.typical.value < found.slowest.value


def outliers():
    tendencies = np.zeros(30)
    tendencies[:2] = 1.2, -1.5
    return clinic(np.random.default_rng(4), tendencies, 12_000)


def test_real_outliers_are_flagged_and_lie_outside_the_funnel():
    shown = disclosed_clinicians(outliers().practice(), EXACT)
    flags = {row.label: row.flag for row in shown.clinicians if row.flag}
    assert flags == {clinician_label(0): "more", clinician_label(1): "fewer"}
    funnel = shown.funnel
    for row in (row for row in shown.clinicians if row.expected):
        low, high = (
            np.interp(row.expected, funnel.expected, limit)
            for limit in (funnel.flag_low, funnel.flag_high)
        )
        assert (low < row.treated_over_expected < high) == (row.flag is None)


def test_funnel_limits_are_the_binomials():
    found = variation.clinicians(outliers().practice())
    share = sum(one.expected for one in found.clinicians) / 12_000
    expected = found.funnel.expected[-1]
    exact = binom.ppf([0.025, 0.975], round(expected / share), share)
    drawn = np.array([found.funnel.low[-1], found.funnel.high[-1]]) * expected
    assert drawn == pytest.approx(exact, abs=1.2)


def test_a_small_panel_is_not_singled_out():
    rng = np.random.default_rng(6)
    patients = clinic(rng, rng.normal(0, 0.3, 60))
    few = np.argsort(patients.scores)[-2_000::500]
    patients.clinician[few], patients.treated[few] = 60, True
    newcomer = variation.clinicians(patients.practice()).clinicians[-1]
    assert (newcomer.n, newcomer.treated, newcomer.flag) == (4, 4, None)
    assert newcomer.tendency.low < 0 < newcomer.tendency.value < 0.4


def test_clinicians_who_always_or_never_treat_give_finite_results():
    patients = clinic(np.random.default_rng(7), np.tile([-40.0, 40.0], 5))
    found = variation.clinicians(patients.practice())
    assert found.spread.value > 4
    assert [one.flag for one in found.clinicians] == ["fewer", "more"] * 5
    assert np.isfinite([one.tendency.high for one in found.clinicians]).all()


def test_there_is_no_audit_of_one_clinician_or_of_none():
    rng = np.random.default_rng(8)
    assert variation.clinicians(clinic(rng, np.zeros(1)).practice()) is None
    assert variation.clinicians(two_groups(rng).practice()) is None


def test_names_are_shown_only_where_they_were_kept():
    practice = outliers().practice()
    named = replace(practice.period.windows[0], clinician_names={0: "North clinic"})
    rows = disclosed_clinicians(replace(practice, period=Period([named])), PUBLISHED).clinicians
    assert [row.label for row in rows if not row.label.startswith("C-")] == ["North clinic"]


@pytest.mark.parametrize("rule", [EXACT, PUBLISHED])
def test_a_clinician_with_few_treated_keeps_a_flag_and_loses_the_figures(rule):
    patients = outliers()
    patients.treated[np.flatnonzero(patients.clinician == 1)[8:]] = False
    patients.treated[np.flatnonzero(patients.clinician == 1)[:2]] = True
    rows = disclosed_clinicians(patients.practice(), rule).clinicians
    assert (rows[1].flag, rows[1].treated, rows[1].tendency) == ("fewer", None, None)
    hidden = [number for number, row in enumerate(rows) if row.treated is None]
    assert patients.treated[np.isin(patients.clinician, hidden)].sum() > 10


@pytest.mark.parametrize(
    ("later", "cause"),
    [
        (dict.fromkeys(range(20), 0.7), Cause.SAME),
        ({k: 1.3 * (k >= 20) for k in range(10, 30)}, Cause.DIFFERENT),
        ({k: 0.7 + 1.0 * (k >= 20) for k in range(10, 30)}, Cause.BOTH),
    ],
)
def test_an_alarm_says_whether_the_same_clinicians_changed_or_others_arrived(later, cause):
    before = hospital.Practice(1_000, clinicians=dict.fromkeys(range(20), 0.0))
    findings = evaluate(hospital.simulate(0, hospital.changing(before, clinicians=later), years=4))
    change = findings.signals.active[0].change
    shown = disclosed_turnover(findings, change.span, PUBLISHED)
    assert shown.cause is cause
    total = shown.same_per_1000.value + shown.different_per_1000.value
    assert total == pytest.approx(change.practice_per_1000.value, rel=0.05)
    assert shown.newcomers_share == pytest.approx(0 if cause is Cause.SAME else 0.5, abs=0.03)
