import numpy as np
import pytest
import statsmodels.api as sm
from scipy.special import expit

from monitor.stats.scale import Scale
from monitor.stats.spline import fit_curve
from monitor.stats.tally import EMPTY, Tally
from tests.support.hospital import bent
from tests.support.tallies import tally_of

RISKS = np.array([0.005, 0.02, 0.05, 0.074, 0.076, 0.15, 0.3])


def risks(rng, n):
    return expit(rng.normal(-3.2, 1.2, n))


def exact(scores, treated):
    """A bin for each distinct score."""
    scores = np.asarray(scores, float)
    sums = {"score_sum": scores, "treated_score_sum": scores * treated}
    return Tally.of(scores, scores, n=1, treated=treated, **sums)


def test_it_follows_a_curve_of_neither_form_with_a_step():
    def truth(scores):
        return expit(bent(scores) + 0.5 * (scores >= 0.075))

    rng = np.random.default_rng(0)
    scores = risks(rng, 200_000)
    tally = tally_of(scores, rng.random(len(scores)) < truth(scores), [0.075])
    curve = fit_curve(tally, Scale.PROBABILITY, [0.075])
    assert curve.probability(RISKS) == pytest.approx(truth(RISKS), abs=0.015)


def test_it_matches_a_fit_to_the_rows():
    rng = np.random.default_rng(1)
    scores = risks(rng, 20_000)
    treated = rng.random(len(scores)) < expit(bent(scores))
    curve = fit_curve(tally_of(scores, treated), Scale.PROBABILITY)
    rows = sm.Logit(treated.astype(float), curve.design(scores)).fit(disp=0)
    assert curve.probability(RISKS) == pytest.approx(rows.predict(curve.design(RISKS)), abs=0.002)
    assert np.sqrt(np.diag(curve.covariance)) == pytest.approx(rows.bse, rel=0.03)


@pytest.mark.parametrize("cutoffs", [[0.075], []])
def test_a_hard_protocol_gives_a_finite_curve(cutoffs):
    scores = risks(np.random.default_rng(2), 20_000)
    curve = fit_curve(tally_of(scores, scores >= 0.075, cutoffs), Scale.PROBABILITY, cutoffs)
    assert np.isfinite(curve.log_odds(np.array([0.0, 1.0]))).all()
    assert curve.probability(np.array([0.01, 0.05, 0.11, 0.3])) == pytest.approx(
        [0, 0, 1, 1], abs=0.01
    )


@pytest.mark.parametrize("unit", [1e-6, 1, 1e9])
def test_points_of_any_sign_and_size_give_one_curve(unit):
    rng = np.random.default_rng(3)
    points = rng.normal(0, 5, 30_000).round()
    treated = rng.random(len(points)) < expit(points / 4 - 1)
    at = np.array([-8.0, 0, 8])
    curve = fit_curve(exact(points * unit, treated), Scale.POINTS)
    assert curve.probability(at * unit) == pytest.approx(expit(at / 4 - 1), abs=0.02)


@pytest.mark.parametrize("values", [[0.2], [0.0, 1.0], [0.0, 0.3, 1.0]])
def test_few_distinct_scores_give_back_their_own_rates(values):
    rates = np.array([0.2, 0.7, 0.4])[: len(values)]
    treated = (np.arange(1000) < 1000 * rates[:, None]).ravel()
    curve = fit_curve(exact(np.repeat(values, 1000), treated), Scale.PROBABILITY, [0.3, 0.5])
    assert curve.probability(np.array(values)) == pytest.approx(rates, abs=0.002)


def test_there_is_no_curve_without_both_arms():
    assert fit_curve(EMPTY, Scale.PROBABILITY) is None
    assert fit_curve(tally_of([0.1, 0.2], [1, 1]), Scale.PROBABILITY) is None
