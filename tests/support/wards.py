"""Simulated stays, and what the tally query should make of them, worked out by pandas."""

from dataclasses import replace
from datetime import UTC, date, datetime

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.stats import logistic

from monitor.config.load import validated
from monitor.config.model import Model
from monitor.counts import Period
from monitor.demo.stays import Ward
from monitor.evaluate.findings import evaluate
from monitor.evaluate.form_selection import Forms
from monitor.evaluate.model_history import ModelHistory
from monitor.evaluate.practice import PeriodFits
from monitor.sources import Request, count
from monitor.windows import Unit

START = date(2020, 1, 1)
SETTINGS = {
    "columns": {"time": "time", "score": "score", "patient": "stay"},
    "reading": {"repeats": "stream"},
    "follow_up": "6h",
    "operating_point": 0.1,
}


def month(number):
    return date(START.year + number // 12, number % 12 + 1, 1)


def eras(*spans, seed=0, **common):
    """Each span is a number of months and its changes to the ward. Gives the three tables."""
    rng, parts, done = np.random.default_rng(seed), [], 0
    for number, (months, changes) in enumerate(spans):
        ward = replace(Ward(**common), **changes)
        parts.append(ward.simulate(month(done), month(done + months), rng, number * 10**6))
        done += months
    return [pd.concat(tables, ignore_index=True) for tables in zip(*parts, strict=True)]


def with_orders(scores, orders):
    return scores.assign(ordered=scores.stay.map(orders.set_index("stay").time))


def model_of(baseline=12, columns=(), **settings):
    columns = SETTINGS["columns"] | {"treated_at": "ordered"} | dict(columns)
    baseline = {"start": START, "end": month(baseline)}
    given = {"name": "m", "source": {"file": "unused"}, "baseline": baseline, "columns": columns}
    return validated(Model, SETTINGS | given | {"alarms": {"stalled_after": 0}} | settings)


def by_month(frame, model, months):
    windows = list(Unit.MONTH.windows(START, month(months - 1)))
    return count(Request(model, windows, datetime.now(UTC), frame)).windows


def findings_of(model, windows):
    end = windows[-1].window.end
    return evaluate(
        ModelHistory(model, windows, datetime(end.year, end.month, 20, tzinfo=UTC), end)
    )


def practice_of(model, windows):
    """The windows as one period, with no alarm."""
    period = Period(windows)
    return PeriodFits(period, model, Forms(model, period))


def first_drift(findings):
    """The number of the first month at whose end drift was active, or None."""
    active = (findings.drift_was_active(one.period.span) for one in findings.windows)
    return next((number for number, is_active in enumerate(active) if is_active), None)


def intervals(frame):
    """For each stay: its record high before the last, its peak, and whether it was treated."""
    start = frame.groupby("stay").time.transform("min")
    end = start + pd.Timedelta("14D")
    rows = frame[(frame.time <= end) & ~(frame.time > frame.ordered)].assign(end=end)
    rows["before"] = rows.groupby("stay").score.cummax().groupby(rows.stay).shift()
    stays = rows[~(rows.score <= rows.before)].groupby("stay").tail(1).set_index("stay")
    at_peak = rows[~(rows.score < rows.before)].groupby("stay").time.max()
    in_time = (stays.ordered - at_peak <= pd.Timedelta("6h")) & (stays.ordered <= stays.end)
    return stays.assign(treated=in_time)


def row_level_majority(stays):
    """The log form, by a general optimiser on the likelihood as it is usually written."""
    from_, to = np.log(stays.before.fillna(1e-300)), np.log(stays.score)

    def deviance(at):
        low, high = (logistic.cdf(x, at[0], np.exp(at[1])) for x in (from_, to))
        return -np.log(np.where(stays.treated, high - low, 1 - high)).sum()

    return np.exp(minimize(deviance, [-1.5, -1], method="Nelder-Mead", tol=1e-8).x[0])
