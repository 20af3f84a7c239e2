"""Whether the day or the month comes first. The answer is the same whatever the windows."""

import re
from collections.abc import Iterable, Sequence
from datetime import date
from typing import get_args

from sqlalchemy import func, select

from monitor.config.source import DateOrder
from monitor.sources.cleaning.context import CleaningContext
from monitor.sources.cleaning.date_formats import FIELDS, LAST_SHORT_YEAR, NUMERIC
from monitor.sources.columns import ColumnRef
from monitor.sources.engines.expressions import int_literal

_START = re.compile(NUMERIC + "(?![0-9])")
_MAX_PREFIXES = 1_000_000
DateParts = tuple[str, ...]  # a date's three numbers, in the order written


def date_order(context: CleaningContext, columns: Sequence[ColumnRef]) -> DateOrder | None:
    """None if no value needs one. If a later row does not fit the sample, a full scan follows."""
    if context.study.reading.date_order:
        return context.study.reading.date_order
    if not context.full_scan:
        sampled = _date_parts(text for ref in columns for text in context.relation.sample(ref))
        if not sampled:
            return None
        if len(fitting := _fitting_orders(sampled)) == 1:
            return next(iter(fitting))
    by_column = {ref: _date_parts(_prefixes(context, ref)) for ref in columns}
    if not any(by_column.values()):
        return None
    fitting = _fitting_orders(set().union(*by_column.values()))
    if len(set(fitting.values())) == 1:
        return next(iter(fitting))
    ref = next(ref for ref in columns if by_column[ref])
    choices = [*fitting] or ["day-first", "month-first"]
    cause = (
        f"could be read {' or '.join(choices)}, and no value in the column settles it"
        if fitting
        else "are day-first in some rows and month-first in others. Export them in one form, or "
        "have the rest rejected"
    )
    settings = " or ".join(context.errors.setting("reading.date_order", order) for order in choices)
    raise context.errors.error(ref.key, f'The dates in "{ref.name}" {cause}. Set {settings}.')


def _prefixes(context: CleaningContext, ref: ColumnRef) -> list[str]:
    """The distinct prefixes, long enough to hold a date, in the whole column."""
    relation = context.relation
    start = func.substr(
        func.ltrim(relation.text(relation.fields[ref])), int_literal(1), int_literal(13)
    )
    starts = select(start.label("t")).select_from(relation.table).subquery("tm_starts")
    found = relation.rows(select(starts.c.t).group_by(starts.c.t).limit(_MAX_PREFIXES))
    return [text for (text,) in found if text]


def _date_parts(texts: Iterable[str]) -> set[DateParts]:
    return {match.groups() for text in texts if (match := _START.match(text.strip()))}


def _fitting_orders(written: set[DateParts]) -> dict[DateOrder, tuple[date | None, ...]]:
    """The orders that can read all the readable dates, each with the dates that it gives."""
    readings = {
        order: tuple(_date(parts, order) for parts in written) for order in get_args(DateOrder)
    }
    readable = [any(days) for days in zip(*readings.values(), strict=True)]
    fitting = {order: days for order, days in readings.items() if [*map(bool, days)] == readable}
    if "year-first" not in fitting:
        return fitting
    # Days taken for two-digit years would scatter the dates over three decades.
    compact = {o: days for o, days in fitting.items() if len({d.year for d in days if d}) < 25}
    return compact or fitting


def _date(parts: DateParts, order: DateOrder) -> date | None:
    year, month, day = (parts[FIELDS[order].index(field)] for field in "ymd")
    if len(year) == 1 or len(day) > 2:
        return None
    number = int(year)
    if len(year) == 2:
        number += 2000 if number <= LAST_SHORT_YEAR else 1900
    try:
        # A placeholder may be written in another order than the real dates.
        return date(number, int(month), int(day)) if 1900 < number <= 2200 else None
    except ValueError:
        return None
