"""The rows behind possible omissions and commissions, for chart review."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import and_, case, false, or_, select

from monitor.counts import MISSING
from monitor.sources.cleaning import levels
from monitor.sources.columns import GroupColumn
from monitor.sources.counting import count_in
from monitor.sources.engines.expressions import Value, float_literal, int_literal
from monitor.sources.open_source import opened
from monitor.sources.query.plan import Plan
from monitor.sources.request import Request

MAX_ROWS = 1_000_000


@dataclass(frozen=True)
class Review:
    """Patient-level: for the owner's file alone. Scores are as the tallies hold them."""

    header: list[str]
    rows: list[tuple[Any, ...]]


def review_rows(
    request: Request, *, treated_below: float | None, untreated_from: float | None
) -> Review:
    """The counted rows that were treated below one score, or untreated from another up."""
    with opened(request) as (relation, required):
        # Counting first puts the columns through the same checks, and settles how they are read.
        counted, plan = count_in(relation, required, request)
        shown = _shown_columns(plan, _finding(plan, treated_below, untreated_from))
        keys = [plan.key(part) for parts in required.groups.values() for part in parts]
        named = {f"shown_{name}": value for name, value in shown.items()}
        rows = plan.context.steps.select(named | {key: plan.columns[key] for key in keys})
        listed = rows.cte("tm_listed")
        statement = select(listed).where(listed.c.shown_finding.is_not(None))
        order = [
            listed.c[f"shown_{name}"] for name in ("time", "patient", "score") if name in shown
        ]
        found = relation.rows(statement.order_by(*order).limit(MAX_ROWS + 1))
    if len(found) > MAX_ROWS:
        raise plan.context.errors.error(
            "source", f"There are more than {MAX_ROWS:,} rows to review. Choose a shorter period."
        )
    spelt = {
        (level.group, level.name.casefold()): level.name
        for counts in counted.windows
        for level in counts.tallies
    }

    def readable(values: tuple[Any, ...]) -> tuple[Any, ...]:
        row = dict(zip(listed.c.keys(), values, strict=True))
        cells = [_READABLE[name](row[f"shown_{name}"]) for name in shown]
        for group, parts in required.groups.items():
            name = levels.combined([_word(part, row[plan.key(part)]) for part in parts])
            cells.append(spelt.get((group, name.casefold()), name))
        return tuple(cells)

    return Review([*shown, *required.groups], [readable(values) for values in found])


def _finding(plan: Plan, treated_below: float | None, untreated_from: float | None) -> Value:
    decisions = plan.decisions
    score, least = decisions.score, decisions.bins.least
    low = false() if treated_below is None else score < float_literal(least(treated_below))
    high = false() if untreated_from is None else score >= float_literal(least(untreated_from))
    is_treated = decisions.treated == int_literal(1)
    is_listed = or_(and_(is_treated, low), and_(~is_treated, high))
    return case((and_(decisions.window.is_not(None), is_listed), decisions.treated))


def _shown_columns(plan: Plan, finding: Value) -> dict[str, Value]:
    decisions, required = plan.decisions, plan.decisions.required
    patient, clinician = required.person, required.roles.get("clinician")
    columns = {
        "patient": None if patient is None else plan.context.text(patient),
        "time": None if decisions.time is None else decisions.time.local,
        "score": decisions.score,
        "finding": finding,
        "clinician": None if clinician is None else plan.context.text(clinician),
    }
    return {name: value for name, value in columns.items() if value is not None}


def _word(part: GroupColumn, value: Any) -> str:
    if not part.cuts:
        return levels.tidy(value)
    return MISSING if value is None else levels.band_names(part.cuts)[int(value)]


def _time(seconds: float) -> str:
    moment = datetime(1970, 1, 1) + timedelta(seconds=round(seconds))
    return moment.isoformat(" ").removesuffix(" 00:00:00")


_READABLE: dict[str, Callable[[Any], object]] = {
    "patient": lambda text: (text or "").strip(),
    "time": _time,
    "score": float,
    "finding": lambda treated: "possible commission" if treated else "possible omission",
    "clinician": levels.tidy,
}
