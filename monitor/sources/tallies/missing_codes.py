"""Finds codes for "missing" that would pass as scores, dates or survival times.

A code shows as many rows on one value where the other values give no reason for them. The tallies
are searched first, so a clean source needs no further query.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from sqlalchemy import false, or_

from monitor.counts import Period
from monitor.errors import SourceError
from monitor.sources.cleaning.numbers import read_finite
from monitor.sources.cleaning.timestamps import day_number
from monitor.sources.columns import ColumnRef
from monitor.sources.engines.expressions import Condition, Value, float_literal
from monitor.sources.query.bins import follow_up_edges
from monitor.sources.query.plan import Plan
from monitor.sources.request import Request
from monitor.sources.tallies.fetch import QueryResult
from monitor.sources.tallies.offending_values import (
    missing_setting,
    quoted_list,
    values_where,
)
from monitor.sources.tallies.row_counts import STRAY_ROWS, STRAY_SHARE
from monitor.stats.scale import Scale
from monitor.stats.selection_bias import MIN_EVIDENCE, evidence
from monitor.stats.tally import Floats, Tally, sum_by

_POSITIVE = [9, 97, 98, 99.9, 99.99, 997, 998, 999.9, 999.99, 9997, 9998]
_POSITIVE += [int(digit * width) for digit in "6789" for width in range(2, 10)]
USUAL_CODES = np.array([*_POSITIVE, -7, -8, *(-code for code in _POSITIVE)], float)
_MAX_CODES = 4  # at one end of a column
_MIN_HEAP = 3  # rows
_MIN_ROWS_TO_JUDGE = 100  # fewer may not show the column's range
TWENTY_YEARS = 7305


class Codes(NamedTuple):
    ref: ColumnRef
    values: Sequence[str]


class _Heap(NamedTuple):
    """A bin that may hold a code."""

    bin: int
    must_be_usual: bool  # it is suspect only if its value is one of USUAL_CODES


def find_codes(result: QueryResult, counts: Period, request: Request) -> Codes | None:
    plan, roles = result.plan, result.plan.decisions.required.roles
    searches: dict[str, Callable[[], list[str]]] = {
        "score": lambda: _score_codes(plan, counts.tally()),
        "outcome_time": lambda: _survival_codes(plan, counts),
        "time": lambda: _day_codes(result, request),
    }
    for role, search in searches.items():
        if role in roles and may_have_codes(plan, roles[role]) and (values := search()):
            return Codes(roles[role], values)
    return None


def codes_error(plan: Plan, codes: Codes) -> SourceError:
    context, (ref, values) = plan.context, codes
    return context.errors.error(
        ref.key,
        f'"{ref.name}" holds {quoted_list(values)}, which does not fit its other values and looks '
        f"like a code for missing. If so, set {missing_setting(context, ref, values)}. If every "
        f"value is real, set {missing_setting(context, ref, ['none'])}.",
    )


def may_have_codes(plan: Plan, ref: ColumnRef) -> bool:
    return not plan.decisions.study.is_cohort and "none" not in plan.context.missing_codes(ref)


def _score_codes(plan: Plan, tally: Tally) -> list[str]:
    scale = plan.decisions.bins.scale
    unit = 100 if scale is Scale.PERCENT else 1
    low, high = tally.low * unit, tally.high * unit
    heaps = [*_unscored(tally)]
    if scale is Scale.POINTS:
        heaps += [*_isolated(low, high, tally.n), *_spikes(low, high, tally.n)]
    elif scale is Scale.PERCENT:
        heaps += [
            _Heap(one.bin, True) for one in _isolated(low, high, tally.n) if low[one.bin] > 90
        ]
    stays = plan.decisions.stays
    score = stays.scores.score if stays else plan.decisions.score
    return _confirmed(plan, "score", score, heaps, tally.low, tally.high, tally.n)


def _survival_codes(plan: Plan, counts: Period) -> list[str]:
    if (table := counts.survival) is None:
        return []
    first, sums = sum_by([table.time_bin], np.column_stack([table.n, table.events]))
    (low, high), (n, events) = follow_up_edges(table.time_bin[first]), sums.T
    # Where follow-up ends there is a real heap, but it has no events.
    has_both = np.minimum(events, n - events) >= _MIN_HEAP
    heaps = [
        _Heap(one.bin, one.must_be_usual or not has_both[one.bin])
        for one in (*_isolated(low, high, n), *_spikes(low, high, n))
        if low[one.bin] > 90
    ]
    time = read_finite(plan.context, plan.decisions.required.roles["outcome_time"])
    return _confirmed(plan, "outcome_time", time, heaps, low, high, n)


def _day_codes(result: QueryResult, request: Request) -> list[str]:
    plan, table = result.plan, result[result.plan.days[0]]
    day, start, end = table["day_number"], request.windows[0].start, request.windows[-1].end
    keep = (table["is_counted"] == 1) & (day >= day_number(start)) & (day < day_number(end))
    days, position = np.unique(day[keep].astype(float), return_inverse=True)
    n = np.bincount(position, table["n"][keep]).astype(float)
    # A few rows in the future are rejected anyway.
    needed = np.where(days < day_number(request.tomorrow), STRAY_ROWS, STRAY_SHARE * n.sum())
    heaps = [
        _Heap(one.bin, False)
        for one in _isolated(days, days, n)
        if n[one.bin] > max(needed[one.bin], STRAY_ROWS)
        and abs(days[one.bin] - np.median(days)) > TWENTY_YEARS
    ]
    assert plan.decisions.time is not None
    return _confirmed(plan, "time", plan.decisions.time.day, heaps, days, days, n)


def _isolated(low: Floats, high: Floats, n: Floats) -> Iterator[_Heap]:
    """Bins at either end that lie far from the others, measured by the range of those."""
    for sign in (1, -1):
        bins = np.arange(len(n))[::sign]
        values = sign * low[bins]
        for size in range(1, min(_MAX_CODES, len(n) - 4) + 1):
            # The other end may have codes too, so its last few values are not part of the range.
            spread = values[-size - 1] - values[min(_MAX_CODES, len(n) // 4)]
            gap = (values[-size] - values[-size - 1]) / max(spread, 1e-9)
            for at in bins[-size:].tolist():
                is_heap = bool(n[at] >= _MIN_HEAP and n.sum() >= _MIN_ROWS_TO_JUDGE)
                is_only_negative = at == 0 and high[0] < 0 <= low[1]
                if is_heap and gap > 2:
                    yield _Heap(at, must_be_usual=False)
                elif (is_heap and is_only_negative) or gap > _min_gap(low[at], is_heap):
                    yield _Heap(at, must_be_usual=True)


def _min_gap(value: float, is_heap: bool) -> float:
    """A 999 needs only a heap or a wide gap to be suspect. A 9 needs both."""
    if abs(value) > 90:
        return 0.2 if is_heap else 1
    return 1 if is_heap else math.inf


def _spikes(low: Floats, high: Floats, n: Floats) -> Iterator[_Heap]:
    """Bins among the others with far more rows than their neighbours. A scale may end at 99."""
    for at in np.flatnonzero((n > 10) & (abs(low) > 90)).tolist():
        neighbours = np.concatenate([n[max(at - 3, 0) : at], n[at + 1 : at + 4]])
        may_be_cap = at == len(n) - 1 and high[at] < 101
        if len(neighbours) >= 3 and n[at] > 10 + 5 * neighbours.max() and not may_be_cap:
            yield _Heap(at, must_be_usual=True)


def _unscored(tally: Tally) -> Iterator[_Heap]:
    """A lowest score of 0 or -1 whose patients are treated far more than those just above it."""
    if len(tally.n) < 4 or not np.isclose(tally.score[0], [0, -1]).any():
        return
    n, treated = tally.n[1:], tally.treated[1:]
    near = int(np.searchsorted(np.cumsum(n), 0.2 * n.sum())) + 1
    usual = treated[:near].sum() / n[:near].sum()
    pooled = tally.treated[: near + 1].sum() / tally.n[: near + 1].sum()
    is_rising = usual < treated.sum() / n.sum()
    is_higher = tally.treated[0] > 1.25 * usual * tally.n[0]
    groups = (tally.treated[0], tally.n[0]), (treated[:near].sum(), n[:near].sum())
    is_clear = sum(evidence(events, rows, pooled * rows) for events, rows in groups) > MIN_EVIDENCE
    if is_rising and is_higher and is_clear:
        yield _Heap(0, must_be_usual=False)


def _confirmed(
    plan: Plan, role: str, value: Value, heaps: list[_Heap], low: Floats, high: Floats, n: Floats
) -> list[str]:
    """The values, as written, that fill most of these bins."""
    decisions, codes = plan.decisions, []
    unit = 100 if role == "score" and decisions.bins.scale is Scale.PERCENT else 1
    is_counted: Condition = decisions.window.is_not(None)
    if decisions.stays and role == "score":  # the stay's first row is seldom its peak
        is_counted = decisions.stay_is_counted & decisions.stays.is_move
    for at, must_be_usual in dict(sorted(heaps, reverse=True)).items():
        usual = USUAL_CODES / unit
        usual = usual[(usual >= low[at]) & (usual <= high[at])]
        ranges = [(code, code) for code in usual] if must_be_usual else [(low[at], high[at])]
        if not ranges:
            continue
        where = is_counted & or_(false(), *(_between(value, *r) for r in ranges))
        found = values_where(plan.context, decisions.required.roles[role], where)
        codes += [one.text for one in found[:2] if one.rows > 0.4 * n[at]]
    return codes[::-1]


def _between(value: Value, low: float, high: float) -> Condition:
    """With room for single precision."""
    return value.between(
        float_literal(low - abs(low) * 1e-7), float_literal(high + abs(high) * 1e-7)
    )
