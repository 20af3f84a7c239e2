"""Patients who are scored, treated and then followed, as rows; and row-level answers about them."""

import numpy as np
import pandas as pd
import statsmodels.api as sm
from lifelines import KaplanMeierFitter
from scipy.special import expit, logit
from sklearn.metrics import average_precision_score, roc_auc_score

import monitor

HORIZON, POINT = 10, 0.15
AT_POINT = ("sensitivity", "specificity", "ppv", "npv")


def followed(
    rng,
    n=20_000,
    *,
    loss=(0.0, 0.0),
    effect=1.0,
    shift=0.0,
    share=0.3,
    sicker=0.3,
    understated=0.0,
    noise=False,
    jump=0.0,
    hidden=0.0,
    loss_by_score=0.0,
    loss_if_treated=1.0,
    loss_by_hidden=0.0,
    clinicians=0.0,
    shape=1.0,
):
    """The score is the true risk by the horizon without treatment, unless it is made wrong for "b".

    `loss` is each group's yearly rate of leaving, and `effect` multiplies the risk of the treated.
    Group "b" has `shift` more log-odds of treatment. `hidden` is how far clinicians act on a part
    of the risk that the score lacks, and `clinicians` how far their panels' risks differ.
    """
    b, clinician = rng.random(n) < share, rng.integers(60, size=n)
    habit, mix, panel = rng.normal(0, clinicians, (3, 60))[:, clinician]
    x = rng.normal(-2.3, 0.9, n) + sicker * b + mix
    score = expit(x)
    risk = expit(np.where(b & noise, rng.permutation(x), x) + understated * b + panel)
    # Within the score's risk, some are frailer than others; the mean stays as it was.
    frail = rng.choice([-1, 1], n)
    risk = risk + 0.5 * frail * np.minimum(risk, 1 - risk)
    log_odds = 0.8 * (x + 1.4) + shift * b + jump * (score >= POINT) + hidden * frail + habit
    treated = rng.random(n) < expit(log_odds)
    draw = rng.exponential(size=n)
    without, event_at = (
        HORIZON * (draw / -np.log1p(-own)) ** (1 / shape)
        for own in (risk, risk * np.where(treated, effect, 1))
    )
    rate = np.where(b, loss[1], loss[0]) * np.where(treated, loss_if_treated, 1)
    rate = rate * np.exp(loss_by_score * (x + 2.3) + loss_by_hidden * frail)
    left_at = np.minimum(rng.exponential(size=n) / np.maximum(rate, 1e-12), 1.2 * HORIZON)
    return pd.DataFrame(
        {
            "score": score,
            "treated": treated.astype(int),
            "event": (event_at <= left_at).astype(int),
            "years": np.minimum(event_at, left_at),
            "group": np.where(b, "b", "a"),
            "clinician": clinician,
            # What no source shows.
            "by_horizon": (event_at <= HORIZON).astype(int),
            "without_treatment": (without <= HORIZON).astype(int),
        }
    )


def analyzed(rows, **settings):
    given = {"outcome_time": "years", "outcome_horizon": HORIZON, "operating_point": POINT}
    given |= {"groups": "group"} | settings
    return monitor.analyze(rows, "score", "treated", outcome="event", **given)


def by_level(results):
    return {(row.level, str(row.basis)): row for row in results.performance_table}


def kaplan_meier(rows, horizon=HORIZON):
    return 1 - KaplanMeierFitter().fit(rows.years, rows.event).predict(horizon)


def by_kaplan_meier(rows, horizon=HORIZON, point=POINT, bands=1):
    """From lifelines' curves for the flagged and the rest (Heagerty, Lumley and Pepe), or for
    bands of score within each."""

    def risk_in(own):
        parts = own.groupby(pd.qcut(own.score, bands), observed=True)
        return sum(len(part) * kaplan_meier(part, horizon) for _, part in parts) / len(own)

    flagged = rows.score >= point
    share, ppv, missed = flagged.mean(), risk_in(rows[flagged]), risk_in(rows[~flagged])
    risk = share * ppv + (1 - share) * missed
    return {
        "outcome_share": risk,
        "observed_over_expected": risk / rows.score.mean(),
        "sensitivity": share * ppv / risk,
        "specificity": (1 - share) * (1 - missed) / (1 - risk),
        "ppv": ppv,
        "npv": 1 - missed,
        "net_benefit": share * (ppv - (1 - ppv) * point / (1 - point)),
    }


def documented_bands(rows, horizon=HORIZON, point=POINT):
    """Half a log-odds wide and parted at the point, then joined until each has 30 followed."""
    fine = 2 * np.floor(2 * logit(rows.score)) + (rows.score >= point)
    spared = (rows.years > horizon) | ((rows.years == horizon) & (rows.event == 0))
    band = pd.Series(0, rows.index)
    for _, own in spared.groupby(rows.treated):
        counts, held = own.groupby(fine).sum(), 0
        for (start, count), left in zip(counts.items(), counts[::-1].cumsum()[::-1], strict=True):
            if min(held, left) >= 30:
                band[own.index[fine[own.index] >= start]] += 1
                held = 0
            held += count
    return band


def by_weighting(rows, horizon=HORIZON, point=POINT, *, without_treatment=False, bands=5):
    """Each row over lifelines' chance of being followed that long, by arm and band of score.

    `bands` is a number of equal ones, or each row's.
    """
    band = pd.qcut(rows.score, bands) if np.isscalar(bands) else bands
    rows = rows.assign(had=(rows.event == 1) & (rows.years <= horizon), weight=0.0)
    for _, own in rows.groupby(["treated", band], observed=True):
        known = own[own.had | (own.years >= horizon)]
        # At a tie, the event comes first.
        staying = KaplanMeierFitter().fit(own.years - 1e-6 * own.event, 1 - own.event)
        until = np.minimum(known.years, horizon).to_numpy() - 1e-7
        rows.loc[known.index, "weight"] = 1 / staying.survival_function_at_times(until).to_numpy()
    if without_treatment:
        x = logit(rows.score)
        design = np.column_stack([np.ones(len(x)), x, x**2, x**3, rows.score >= point])
        chance = sm.Logit(rows.treated.to_numpy(), design).fit(disp=0).predict()
        rows["weight"] *= (1 - rows.treated) / (1 - chance)
    rows = rows[rows.weight > 0]
    return of_known(rows.score, rows.had, rows.weight, point)


def of_known(score, had, weight=None, point=POINT):
    score, had = np.asarray(score), np.asarray(had, dtype=bool)
    weight = np.ones(len(had)) if weight is None else np.asarray(weight)
    flagged, design = score >= point, sm.add_constant(logit(score))
    fit = sm.GLM(had.astype(float), design, sm.families.Binomial(), freq_weights=weight).fit()
    return {
        "auc": roc_auc_score(had, score, sample_weight=weight),
        "average_precision": average_precision_score(had, score, sample_weight=weight),
        "calibration_slope": fit.params[1],
        "observed_over_expected": weight @ had / (weight @ score),
        "sensitivity": np.average(flagged[had], weights=weight[had]),
        "specificity": np.average(~flagged[~had], weights=weight[~had]),
        "ppv": np.average(had[flagged], weights=weight[flagged]),
        "npv": np.average(~had[~flagged], weights=weight[~flagged]),
    }
