"""Patient identifiers, as keys that group one table's rows or join two tables."""

from sqlalchemy import BigInteger, and_, case, cast, func, or_, select

from monitor.sources.cleaning.context import CleaningContext
from monitor.sources.columns import ColumnRef
from monitor.sources.engines.column_types import ColumnType
from monitor.sources.engines.expressions import (
    Condition,
    Value,
    float_literal,
    floor,
    int_literal,
    one_if,
)
from monitor.sources.readers.relation import SAMPLE_ROWS

_EXACT_IN_A_DOUBLE = 9e15
ROUNDED_ADVICE = (
    "holds ids that a spreadsheet or a floating-point type has rounded, like 1.23457E+11, so "
    "different people look the same. Use the original export, and keep the column as text."
)
_EXACT_UP_TO = {ColumnType.REAL: 2**24, ColumnType.DOUBLE: 2**53}


def patient_key(context: CleaningContext, ref: ColumnRef) -> Value:
    """NULL where it is missing."""
    if context.kind(ref) is ColumnType.INTEGER:
        return context.raw(ref)
    return context.let(case((~context.is_missing(ref), context.sql.trim(context.text(ref)))))


def as_join_text(context: CleaningContext, key: Value) -> Value:
    """The same text for 123, "00123" and "123.0", and for "a7" and "A7"."""
    sql = context.sql
    text = context.let(func.lower(sql.text(key)))
    number = context.let(sql.try_number(case((~text.like("%e%"), text))))
    is_whole = number.between(float_literal(0), float_literal(_EXACT_IN_A_DOUBLE)) & (
        number == floor(number)
    )
    return context.let(case((is_whole, sql.text(cast(number, BigInteger))), else_=text))


def is_rounded_id(context: CleaningContext, ref: ColumnRef) -> Condition | None:
    """None for a type that cannot be rounded."""
    kind, raw = context.kind(ref), context.raw(ref)
    if kind in _EXACT_UP_TO:
        return raw.between(float_literal(_EXACT_UP_TO[kind] + 1), float_literal(1e100))
    if kind is not ColumnType.TEXT:
        return None
    text = context.text(ref)
    # More digits than these would be the whole id, only written with an exponent.
    is_short = ~context.sql.trim(text).like("_" * 13 + "%")
    has_exponent = and_(is_short, or_(*(func.lower(text).like(f"_{m}%e+%") for m in ".,")))
    return case((text.like("%+%"), one_if(has_exponent)), else_=int_literal(0)) == int_literal(1)


def are_padded_with_zeros(context: CleaningContext, ref: ColumnRef) -> bool:
    """Whether most of the first ids are like 123457000000: rounded, then written out again."""
    relation = context.relation
    texts = select(relation.text(relation.fields[ref]).label("t")).select_from(relation.table)
    text = texts.limit(SAMPLE_ROWS).subquery("tm_ids").c.t
    is_padded = text.like("______%000000") & ~text.like("0%")
    [(padded, total)] = relation.rows(select(func.sum(one_if(is_padded)), func.count(text)))
    return bool(total) and padded > total / 2
