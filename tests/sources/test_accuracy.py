"""Tallies lose nothing that matters: fits from them match fits to the rows."""

from datetime import date

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from lifelines.utils import concordance_index
from scipy.special import expit

from monitor.counts import EVERYONE
from monitor.stats.concordance import harrell_c
from monitor.stats.equation import fit_equation
from monitor.stats.forms import LINEAR, log_form
from monitor.stats.scale import Scale
from monitor.windows import Window
from tests.support.programs import shared_data
from tests.support.sources import counted, only

NHANES = {"time": "date", "score": "pce", "treated": "treated"}
UNDATED = {"score": "score", "treated": "treated"}


def assert_matches(tally, scale, form, intercept, slope, unit=1):
    equation = fit_equation([tally], LINEAR if form == "linear" else log_form(None), scale).equation
    assert equation.slope == pytest.approx(slope, rel=1e-3)
    for target in (0, np.log(equation.share / (1 - equation.share))):
        solved = [
            (target - a) / b for a, b in ((equation.intercept, equation.slope), (intercept, slope))
        ]
        found, expected = np.exp(solved) if form == "log" else solved
        assert found == pytest.approx(expected, rel=1e-3)


def test_fits_of_the_shared_files_match_the_reference():
    path, split = shared_data("nhanes_statins.csv"), date(2013, 1, 1)
    periods = [Window(date.min, split), Window(split, date.max)]
    before, after = counted(path, periods, columns=NHANES).windows
    tallies = {"before 2013": before.tally(), "after 2013": after.tally()}
    whole = only(path, columns=NHANES, groups=["cycle", "sex", "race_eth"])
    tallies |= {f"{level.group}={level.name}": tally for level, tally in whole.tallies.items()}
    for name, flag, score in (
        ("catheter", "treated", "risk"),
        ("catheter", "treated", "apache"),
        ("dnr", "dnr_day1", "risk"),
    ):
        scale = "points" if score == "apache" else "probability"
        icu = only(
            shared_data("support_icu.csv"), columns={"score": score, "treated": flag}, scale=scale
        )
        tallies[f"{name}~{score}"] = icu.tally()
    reference = pd.read_csv(shared_data("reference_fits.csv"))
    compared = reference[reference.group.isin(tallies)]
    assert len(compared) == len(reference) - 2  # two pool several cycles
    for row in compared.itertuples():
        tally = tallies[row.group]
        assert (tally.total, tally.total_treated) == (row.n, row.treated)
        scale = Scale.POINTS if "apache" in row.group else Scale.PROBABILITY
        assert_matches(tally, scale, row.form, row.intercept, row.slope)


@pytest.mark.parametrize(
    ("scale", "centre", "spread", "form"),
    [
        ("percent", 20, 4, "log"),
        ("probability", 0.001, 0.00024, "log"),
        ("probability", 0.5, 0.08, "linear"),
        ("points", 3, 10, "linear"),
        ("points", 40_000, 7_000, "log"),
        ("points", 38, 1.2, "linear"),
    ],
)
def test_fits_match_the_rows_on_every_scale(scale, centre, spread, form):
    rng = np.random.default_rng(3)
    z = rng.normal(size=20_000)
    frame = pd.DataFrame(
        {"score": centre + spread * z, "treated": rng.random(len(z)) < expit(z - 1)}
    )
    x = frame.score / (100 if scale == "percent" else 1)
    design = sm.add_constant(np.log(x) if form == "log" else x)
    intercept, slope = sm.Logit(frame.treated.astype(int), design).fit(disp=0).params
    tally = only(frame, columns=UNDATED, scale=scale).tally()
    assert_matches(tally, Scale(scale), form, intercept, slope)


def test_survival_bins_give_harrells_c_of_the_rows():
    path = shared_data("nhanes_statins.csv")
    rows = pd.read_csv(path)
    counts = only(path, columns=NHANES | {"outcome": "died", "outcome_time": "followup_months"})
    rows = rows.dropna(subset=["died", "followup_months"])
    expected = concordance_index(rows.followup_months, -rows.pce, rows.died)
    assert harrell_c(counts.survival).value == pytest.approx(expected, abs=0.001)


@settings(max_examples=20)
@given(st.data(), st.sampled_from(["probability", "points"]))
def test_bins_hold_their_scores_and_split_exactly_at_cutoffs(data, scale):
    ends = (0, 1) if scale == "probability" else (-1e6, 1e6)
    numbers = st.one_of(st.floats(*ends, allow_subnormal=False), st.sampled_from([0, 0.5, 1.0]))
    cutoffs = data.draw(st.lists(numbers, max_size=4))
    beside = np.clip([np.nextafter(c, way) for c in cutoffs if c for way in ends], *ends)
    scores = np.array([*data.draw(st.lists(numbers, min_size=1)), *cutoffs, *beside], dtype=float)
    frame = pd.DataFrame({"score": scores, "treated": 0})
    tally = only(frame, columns=UNDATED, scale=scale, guidelines=cutoffs).tally(EVERYONE)
    assert tally.total == len(scores)
    assert (tally.high[:-1] <= tally.low[1:]).all()
    slack = 1e-11 * np.abs(tally.score)
    assert ((tally.low - slack <= tally.score) & (tally.score <= tally.high + slack)).all()
    for cutoff in cutoffs:
        assert tally.n[tally.low >= cutoff].sum() == (scores >= cutoff).sum()
