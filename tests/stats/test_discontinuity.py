import numpy as np
import pytest
import statsmodels.api as sm
from scipy.special import expit, logit

from monitor.stats.discontinuity import jump_at
from monitor.stats.scale import Scale
from tests.support.alerted import Practice, falling, flat, habit, nudged, points_tally, s_shaped
from tests.support.tallies import tally_of

NUDGE = Practice(nudged(0.5, 0.1), 0.1)


def of_rows(scores, treated, others=()):
    return jump_at([tally_of(scores, treated, [0.1, *others])], 0.1, Scale.PROBABILITY, others)


def test_the_jump_is_that_of_a_kernel_weighted_logistic_fit_to_the_rows():
    scores, treated = NUDGE.rows(np.random.default_rng(0), 24_000)
    jump, x = of_rows(scores, treated), logit(scores) - logit(0.1)
    kernel = 1 - np.abs(x) / (logit(jump.scores[1]) - logit(0.1))

    def at_cutoff(side):
        rows = side & (kernel > 0)
        design, family = sm.add_constant(x[rows]), sm.families.Binomial()
        fit = sm.GLM(treated[rows] * 1.0, design, family, var_weights=kernel[rows]).fit()
        return expit(fit.params[0])

    assert jump.size.value == pytest.approx(at_cutoff(x >= 0) - at_cutoff(x < 0), abs=1e-3)


def test_under_a_steep_s_the_lines_share_a_cubic_term():
    scores, treated = Practice(s_shaped(0.1, 4), 0.1).rows(np.random.default_rng(0), 24_000)
    jump, x = of_rows(scores, treated), logit(scores) - logit(0.1)
    kernel = 1 - np.abs(x) / (logit(jump.scores[1]) - logit(0.1))
    design, near = np.column_stack([x < 0, x >= 0, x.clip(max=0), x.clip(0), x**3]), kernel > 0
    model = sm.GLM(
        treated[near] * 1.0, design[near], sm.families.Binomial(), var_weights=kernel[near]
    )
    below, above = expit(model.fit().params[:2])
    assert jump.size.value == pytest.approx(above - below, abs=1e-3)
    assert jump.size.high - jump.size.low < 0.9 * 0.15  # rdrobust's mean width


@pytest.mark.parametrize(
    ("practice", "n"),
    [
        (Practice(habit, 0.1), 24_000),
        (Practice(s_shaped(0.1), 0.1), 24_000),
        (Practice(s_shaped(0.1), 0.1), 2_400_000),
        (Practice(flat(0, 1, 0.1), 0.1), 24_000),
        (Practice(falling(0.083, 1.0), 0.1), 24_000),
    ],
)
def test_the_interval_covers_the_true_jump(practice, n):
    rng = np.random.default_rng(0)
    sizes = [jump_at([practice.tally(rng, n)], 0.1, Scale.PROBABILITY).size for _ in range(60)]
    assert sum(size.low <= practice.jump <= size.high for size in sizes) >= 53


def test_a_guideline_nearby_is_not_read_as_part_of_the_jump():
    practice = Practice(nudged(1, 0.075), 0.1)
    rows = practice.rows(np.random.default_rng(0), 200_000)
    size = of_rows(*rows, others=[0.075]).size
    assert size.low < 0 < size.high < 0.05


def test_a_jump_that_varies_between_windows_has_a_wider_interval():
    def width(jumps):
        rng = np.random.default_rng(0)
        windows = [Practice(nudged(jump, 0.1), 0.1).tally(rng, 20_000) for jump in jumps]
        size = jump_at(windows, 0.1, Scale.PROBABILITY).size
        return size.high - size.low

    assert width([0, 1] * 6) > 2 * width([0.5] * 12)


@pytest.mark.parametrize(
    ("mean", "spread", "cutoff", "status"), [(35, 15, 55, "ok"), (3, 2.2, 5, "coarse")]
)
def test_whole_points_need_several_values_on_each_side(mean, spread, cutoff, status):
    rng = np.random.default_rng(0)
    scores = rng.normal(mean, spread, 24_000).round().clip(0)
    treated = rng.random(24_000) < expit((scores - cutoff) / spread - 0.7)
    jump = jump_at([points_tally(scores, treated)], cutoff, Scale.POINTS)
    assert jump.status == status
    assert jump.size.low < 0 < jump.size.high if status == "ok" else jump.size is None


def test_scores_that_default_to_the_cutoff_are_refused():
    scores, treated = NUDGE.rows(np.random.default_rng(0), 24_000)
    scores[:100] = 0.1
    assert of_rows(scores, treated).status == "heaped"


def test_scores_that_are_pushed_over_the_cutoff_are_refused():
    rng = np.random.default_rng(0)
    scores, treated = NUDGE.rows(rng, 24_000)
    pushed = treated & (scores > 0.08) & (scores < 0.1)
    scores[pushed] = rng.uniform(0.1, 0.11, pushed.sum())
    assert of_rows(scores, treated).status == "heaped"


@pytest.mark.parametrize("cutoff", [0, 1e-4, 0.7, 1])
def test_a_side_with_few_patients_or_none_is_refused(cutoff):
    tally = NUDGE.tally(np.random.default_rng(0), 24_000)
    assert jump_at([tally], cutoff, Scale.PROBABILITY).status == "too_few"
