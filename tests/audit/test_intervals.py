import numpy as np
import pytest
import statsmodels.api as sm

from benchmarks import audit as benchmarks
from monitor.counts import EVERYONE, Level
from monitor.demo.cohort import BEFORE_2013
from monitor.stats.equation import fit_equation
from monitor.stats.scale import Scale
from tests.support.clinics import LOG, clinic
from tests.support.tallies import tally_of


def test_both_thresholds_cover_the_truth_in_93_to_97_percent_of_1000_cohorts():
    covered = np.zeros((2, 2))
    for seed in range(1000):
        scores, treated = BEFORE_2013.draw(np.random.default_rng(seed))
        for row, windows in enumerate((1, 12)):
            tallies = [tally_of(scores[i::windows], treated[i::windows]) for i in range(windows)]
            fit = fit_equation(tallies, LOG, Scale.PROBABILITY)
            covered[row] += list(benchmarks.both_cover(fit, "").values())
    assert ((covered >= 930) & (covered <= 970)).all(), covered


@pytest.mark.parametrize("level", [EVERYONE, Level("group", "a")])
def test_clustered_errors_agree_with_row_level_statsmodels(level):
    rng = np.random.default_rng(1)
    patients = clinic(rng, rng.normal(0, 0.7, 300), 60_000, mix=0.3)
    patients.level = np.full(len(patients.scores), "a")
    design = sm.add_constant(np.log(patients.scores))
    rows = sm.GLM(patients.treated.astype(float), design, sm.families.Binomial())
    clustered = rows.fit(cov_type="cluster", cov_kwds={"groups": patients.clinician})
    at_ten_percent = np.array([1, np.log(0.1)])
    expected = np.sqrt(at_ten_percent @ clustered.cov_params() @ at_ten_percent)

    uncertainty = patients.practice().fit(level).equation.uncertainty
    gradient = np.append(at_ten_percent, 0)
    assert uncertainty.margin(gradient) / 1.96 == pytest.approx(expected, rel=0.06)
    assert expected > 2.5 * np.sqrt(gradient @ uncertainty.covariance @ gradient)


@pytest.mark.parametrize("level", [EVERYONE, Level("group", "a")])
def test_identical_clinicians_hardly_widen_an_interval(level):
    patients = clinic(np.random.default_rng(2), np.zeros(400), 40_000, mix=0.3)
    patients.level = np.full(len(patients.scores), "a")
    uncertainty = patients.practice().fit(level).equation.uncertainty
    for gradient in ([0, 1, 0], [1, np.log(0.23), 0]):
        assert uncertainty.critical(np.array(gradient)) < 2.15


def test_intervals_cover_the_truth_when_clinicians_differ():
    found = benchmarks.measure(benchmarks.clustered_levels, 60)
    assert found.pop("called different") <= 0.1
    assert min(found.values()) >= 0.88
    assert benchmarks.measure(benchmarks.clustered_periods, 40)["difference covered"] >= 0.88
