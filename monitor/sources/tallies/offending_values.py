"""Names the values behind a problem in a message, without showing any patient's own."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import func, select

from monitor.sources.cleaning.context import CleaningContext
from monitor.sources.columns import ColumnRef
from monitor.sources.engines.expressions import Condition, int_literal, one_if

_MIN_ROWS_TO_SHOW = 5
_MAX_SHOWN, _MAX_FETCHED = 5, 500


class ValueCount(NamedTuple):
    text: str
    rows: int


def values_where(context: CleaningContext, ref: ColumnRef, where: Condition) -> list[ValueCount]:
    """The column's most common values in those rows, as written. Blanks are left out."""
    columns = {"written": context.sql.trim(context.text(ref)), "is_wanted": one_if(where)}
    weight = context.steps.weight(columns.values())
    columns["n"] = int_literal(1) if weight is None else weight
    rows = context.steps.select(columns).subquery("tm_values").c
    statement = (
        select(rows.written, func.sum(rows.n))
        .where(rows.is_wanted == int_literal(1), rows.written != "")
        .group_by(rows.written)
        .order_by(func.sum(rows.n).desc(), rows.written)
    )
    found = context.relation.rows(statement.limit(_MAX_FETCHED))
    return [ValueCount(text, int(n)) for text, n in found]


def codes_among(values: Sequence[ValueCount]) -> list[str]:
    """A few values that many rows share are codes. Any others could identify a patient."""
    shared = [one for one in values[:_MAX_SHOWN] if one.rows >= _MIN_ROWS_TO_SHOW]
    are_most = 2 * sum(one.rows for one in shared) > sum(one.rows for one in values)
    return [one.text for one in shared if not _may_identify(one.text)] if are_most else []


def _may_identify(text: str) -> bool:
    """Free text, or a long number that is not like 99999: one patient can have many rows."""
    return len(text) > 40 or any(len(set(digits)) > 2 for digits in re.findall(r"\d{5,}", text))


def described(values: Sequence[ValueCount]) -> str:
    """A sentence that gives the codes, or else the usual shape of the values."""
    if codes := codes_among(values):
        return f"It holds {quoted_list(codes)} there."
    shapes = Counter(re.sub(r"[^\W\d]+", "x", re.sub(r"\d", "9", one.text))[:40] for one in values)
    if not shapes:
        return "It is blank there."
    shape = shapes.most_common(1)[0][0]
    return f'The values there look like "{shape}", with 9 for a digit and x for a word.'


def quoted_list(texts: Sequence[str]) -> str:
    *others, last = (f'"{text}"' for text in texts)
    return f"{', '.join(others)} and {last}" if others else last


def missing_entries(ref: ColumnRef, codes: Sequence[str]) -> list[str]:
    return [f"{ref.name}={code}" for code in codes]


def missing_setting(context: CleaningContext, ref: ColumnRef, codes: Sequence[str]) -> str:
    """The setting that declares these codes as missing, as this user would type it."""
    value = ",".join(missing_entries(ref, codes))
    if not context.errors.is_call and re.search(r"[^\w=./-]", value):
        value = f'"{value}"'
    return context.errors.setting("reading.missing_values", value)
