from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit

from monitor.counts import EVERYONE, Level
from monitor.demo.simulation import BEFORE_2013
from monitor.disclosure import Disclosure, has_edge
from monitor.disclosure.types import SUPPRESSED
from monitor.stats.aggregates import Moments
from monitor.stats.equation import Fit
from monitor.stats.threshold import Status, Threshold
from tests.support.clinics import Patients, study_of
from tests.support.tallies import tally_of

EXACT, PUBLISHED = Disclosure(11, published=False), Disclosure(11, published=True)
either_rule = pytest.mark.parametrize("rule", [EXACT, PUBLISHED], ids=["exact", "published"])
seeded = settings(derandomize=True, deadline=None, max_examples=100, database=None)
counts = st.one_of(st.integers(0, 20), st.integers(0, 500))


def small(count):
    return 0 < count < 11


def fit_of(n, treated):
    return Fit("log", n, treated, Threshold(Status.OK, 0.2), Threshold(Status.OK, 0.04))


def test_counts_are_withheld_exact_or_rounded():
    given = [0, 1, 10, 11, 14, 15, 17, 18, 1002]
    assert list(map(EXACT.count, given)) == [0, None, None, 11, 14, 15, 17, 18, 1002]
    assert list(map(PUBLISHED.count, given)) == [0, None, None, None, None, 15, 15, 20, 1000]


def test_a_minimum_of_one_withholds_nothing():
    rule = Disclosure(1, published=True)
    assert (rule.count(2), rule.allows(40, 0), rule.parts([1, 50])) == (5, True, [5, 50])


@either_rule
@seeded
@given(st.lists(st.tuples(counts, counts), min_size=1, max_size=6))
def test_no_small_cell_is_left_over_from_a_tables_totals(rule, rows):
    shown = rule.table(rows)
    for column in (0, 1):
        total = sum(row[column] for row in rows)
        hidden = sum(row[column] for row, seen in zip(rows, shown, strict=True) if None in seen)
        assert not small(hidden) or small(total)
        assert not any(small(row[column] or 0) for row in shown)


@seeded
@given(counts, counts)
def test_published_counts_leave_no_small_remainder(treated, untreated):
    shown = PUBLISHED.fit(fit_of(treated + untreated, treated))
    if shown.treated:
        assert shown.n - shown.treated > 10
        assert shown.treated_share == pytest.approx(shown.treated / shown.n, rel=5e-3)


def test_no_withheld_month_is_pinned_down_by_the_rounded_months_and_their_total():
    def published(months):
        return tuple(PUBLISHED.fit(fit_of(900, k)).treated for k in (*months, sum(months)))

    candidates = {}
    for first, second, third in np.ndindex(15, 15, 20):
        seen = published((30 + first, 50 + second, third))
        candidates.setdefault(seen, set()).add(third)
    assert not [found for found in candidates.values() if len(found) == 1 and small(*found)]


@either_rule
@pytest.mark.parametrize("n", [60, 150, 400, 5_000])
def test_no_two_points_of_any_curves_differ_by_a_small_count(rule, n):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        scores, treated = BEFORE_2013.draw(rng, n)
        outcomes, cutoffs = rng.random(n) < 3 * scores, [0.075, 0.07, 0.5, 0.02]
        tally = tally_of(scores, treated, cutoffs, outcomes)
        curves = [
            rule.bins(tally, [*cutoffs, 0.0333], outcomes=of_outcomes, most=most)
            for of_outcomes in (False, True)
            for most in (None, 4, 10)
        ]
        edges = np.unique(np.concatenate([curve.low for curve in curves] + [[2.0]]))
        for arm in (True, False):
            between = np.histogram(scores[treated == arm], edges)[0] if len(edges) > 1 else []
            assert not any(map(small, between))
        for bins in curves:
            cells = (bins.treated, bins.n - bins.treated, bins.outcome_known - bins.outcomes)
            assert not any(map(small, np.concatenate([*cells, bins.outcomes])))
            assert not rule.published or not (bins.n % 5).any()


def test_merged_bins_keep_cutoffs_and_running_totals():
    scores, treated = BEFORE_2013.draw(np.random.default_rng(0))
    cutoffs = [0.075, 0.0755, 0.2, 0.1234]
    tally = tally_of(scores, treated, cutoffs[:3])
    for rule, error in ((EXACT, 0), (PUBLISHED, 2)):
        bins = rule.bins(tally, cutoffs, most=10)
        assert [has_edge(bins, cutoff) for cutoff in cutoffs] == [True, False, True, True]
        flagged = bins.treated[bins.flagged(0.075)].sum()
        assert abs(flagged - treated[scores >= 0.075].sum()) <= error
        assert abs(bins.total_treated - treated.sum()) <= error


@either_rule
def test_of_two_near_cutoffs_the_operating_point_keeps_its_shares(rule):
    patients = Patients(*BEFORE_2013.draw(np.random.default_rng(0)))
    assert small(((patients.scores >= 0.0747) & (patients.scores < 0.075)).sum())
    practice = patients.practice(operating_point=0.075, guidelines=[0.0747, 0.2])
    point, near, far = (rule.cutoff(practice.at(cutoff)) for cutoff in (0.075, 0.0747, 0.2))
    flagged = patients.scores >= 0.075
    assert point.flagged_share == pytest.approx(flagged.mean(), abs=1e-3)
    assert point.unflagged_treated_share == pytest.approx(
        patients.treated[~flagged].mean(), abs=2e-3
    )
    assert near.flagged_share is near.flagged_untreated_share is None
    assert near.chance and far.flagged_untreated_share


def test_a_small_published_equation_gives_back_only_the_rounded_share():
    checked = 0
    for seed in range(20):
        practice = Patients(*BEFORE_2013.draw(np.random.default_rng(seed), 301)).practice()
        shown = PUBLISHED.fit(practice.fit())
        if shown.rate == SUPPRESSED:
            assert PUBLISHED.cutoff(practice.at(0.01)).rate_gap is None
            continue
        checked += 1
        x = practice.form.transform(np.array(shown.rate.value))
        implied = expit(shown.intercept + shown.slope * x)
        assert implied == pytest.approx(shown.treated / shown.n, abs=1.5e-3)
        gap = PUBLISHED.cutoff(practice.at(0.01)).rate_gap.value
        assert gap + 0.01 == pytest.approx(shown.rate.value, abs=1e-4)
    assert checked >= 10


def test_a_published_rate_threshold_is_near_the_exact_one_or_suppressed():
    statuses = set()
    for n in range(80, 420, 7):
        fit = Patients(*BEFORE_2013.draw(np.random.default_rng(n), n)).practice().fit()
        shown = PUBLISHED.fit(fit).rate
        statuses.add(shown.status)
        if shown.value is not None:
            assert fit.rate.value == pytest.approx(shown.value, rel=0.11)
            assert (shown.low or 0) <= fit.rate.value <= (shown.high or 1)
    assert {"ok", "suppressed"} <= statuses


def test_a_larger_one_has_the_true_rate_threshold_and_a_coarser_line():
    practice = Patients(*BEFORE_2013.draw(np.random.default_rng(0), 601)).practice()
    fit, shown = practice.fit(), PUBLISHED.fit(practice.fit())
    assert shown.rate.value == float(f"{fit.rate.value:.3g}")
    assert shown.slope == float(f"{fit.equation.slope:.2g}")
    chance = fit.equation.probability_at(0.075).value
    assert PUBLISHED.cutoff(practice.at(0.075)).chance.value == float(f"{chance:.2g}")


@either_rule
def test_a_level_withheld_for_anothers_sake_keeps_its_majority_threshold(rule):
    sizes = {"few": (60, 4), "next": (200, 50), "most": (900, 200)}
    few, companion, most = rule.fits({Level("g", k): fit_of(*v) for k, v in sizes.items()}).values()
    assert (few.n, few.treated, few.majority) == (60, None, SUPPRESSED)
    assert (companion.treated, companion.rate, companion.majority.value) == (None, SUPPRESSED, 0.2)
    assert most.treated == 200


def test_a_combination_cannot_be_subtracted_from_its_parts():
    cells = {"F x": 4, "F y": 300, "M x": 400, "M y": 40}
    sizes = {Level("both", name): n for name, n in cells.items()}
    for group, names in (("race", "xy"), ("sex", "FM")):
        sizes |= {Level(group, k): sum(n for c, n in cells.items() if k in c) for k in names}
    groups = ["sex", "race", {"name": "both", "combine": ["sex", "race"]}]
    rule = Disclosure.of(study_of(groups=groups), published=False)
    shown = rule.fits({level: fit_of(2 * n, n) for level, n in sizes.items()})
    assert {level.group for level, fit in shown.items() if fit.n or fit.treated} == {"sex", "race"}


def test_two_bandings_of_one_column_cannot_be_subtracted():
    groups = [{"name": f"at {cut}", "column": "age", "cuts": [cut]} for cut in (65, 66)]
    rule = Disclosure.of(study_of(groups=groups), published=False)
    sizes = {EVERYONE: 200, Level("at 65", "under"): 100, Level("at 65", "over"): 100}
    sizes |= {Level("at 66", "under"): 103, Level("at 66", "over"): 97}
    shown = [fit.n for fit in rule.fits({k: fit_of(n, 40) for k, n in sizes.items()}).values()]
    assert not any(small(abs(a - b)) for a, b in combinations(filter(None, shown), 2))
    assert shown[:3] == [200, 100, 100]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([0] * 997 + [1] * 3, None),
        ([1] * 997 + [0] * 3, None),
        ([1] * 997 + [2] * 3, None),
        ([0] * 997 + [100] * 3, None),
        ([50.5] * 9, None),
        ([0] * 978 + [1] * 22, (0.02, 0.14)),
        (list(range(40, 80)), (59.5, 11.7)),
    ],
)
def test_a_mean_and_deviation_give_away_no_count(values, expected):
    values = np.array(values, dtype=float)
    assert PUBLISHED.moments(Moments(len(values), values.sum(), values @ values)) == expected
