"""Numbers as they are typed and exported: 0.075, 0,075, 7.5%, 7.5e-2, 1,234.5."""

import re

from sqlalchemy import and_, case, func, or_, select

from monitor.config.source import DecimalMark
from monitor.sources.cleaning.context import MISSING_WORDS, CleaningContext
from monitor.sources.columns import ColumnRef
from monitor.sources.engines.column_types import ColumnType
from monitor.sources.engines.expressions import (
    Condition,
    Value,
    divide,
    float_literal,
    int_literal,
    one_if,
)
from monitor.stats.scale import Scale

LARGEST = 1e100  # its square still fits a double


def read_number(context: CleaningContext, ref: ColumnRef, scale: Scale = Scale.POINTS) -> Value:
    """A double, which may be NaN or infinite; a risk as a fraction; NULL where there is none."""
    kind = context.kind(ref)
    if kind.is_number:
        number = context.sql.double(context.raw(ref))
    else:
        text = context.raw(ref) if kind is ColumnType.TEXT else context.let(context.text(ref))
        number = _from_text(context, ref, text, scale)
    number = divide(number, 100) if scale is Scale.PERCENT else number
    return (
        number
        if kind in (ColumnType.INTEGER, ColumnType.REAL, ColumnType.DOUBLE)
        else context.let(number)
    )


def is_finite(number: Value) -> Condition:
    """False for NaN too, whether the engine sorts it above every number or with none."""
    return number.between(float_literal(-LARGEST), float_literal(LARGEST))


def looks_like_a_number(text: str) -> bool:
    return bool(re.fullmatch(r"[-+\u2212]?[.,]?\d[\d.,'\s]*([eE][-+]?\d+)?", text))


def read_finite(context: CleaningContext, ref: ColumnRef) -> Value:
    kind = context.kind(ref)
    seen = [] if kind.is_number else context.common_values(ref)
    values = [text for text in seen if text.lower() not in MISSING_WORDS]
    if kind.is_time or (values and not any(map(looks_like_a_number, values))):
        raise context.errors.error(
            ref.key, f'"{ref.name}" does not hold numbers. Name a column that does.'
        )
    number = read_number(context, ref)
    return context.let(case((is_finite(number), number)))


def _from_text(context: CleaningContext, ref: ColumnRef, raw: Value, scale: Scale) -> Value:
    sql = context.sql
    text = _replaced(sql.trim(context.unless_blank(sql.text(raw))), {"\u2212": "-"})
    if scale.is_risk:  # no risk has thousands, so a comma is the decimal mark
        # As an exponent, 7.3% becomes exactly the same double as 0.073.
        percent = "e-2" if scale is Scale.PROBABILITY else ""
        spelling = {"\u00a0": " ", "\u202f": " ", " %": "%", "%": percent, ",": "."}
        seen = "".join(context.common_values(ref))
        usual = {old: new for old, new in spelling.items() if old in seen}
        quick = _replaced(sql.text(raw), usual) if usual else raw
        return func.coalesce(sql.try_number(quick), sql.try_number(_replaced(text, spelling)))
    mark = context.study.reading.decimal_mark
    if mark is None and (context.full_scan or "," in "".join(context.common_values(ref))):
        mark = _infer_decimal_mark(context, ref)
    if mark is None:
        context.unparsed_rows.append(sql.text(raw).like("%,%"))
        return func.coalesce(sql.try_number(raw), sql.try_number(text))
    text = context.let(_replaced(text, {"\u00a0": "", "\u202f": "", " ": "", "'": ""}))
    if mark == "point":
        is_grouped = or_(text.like("%,___"), text.like("%,___.%"))
        plain: Value = case((is_grouped, _replaced(text, {",": ""})), else_=text)
    else:
        is_grouped = or_(_is_thousands(text, "."), text.like("%.___,%"), text.like("%.___.___"))
        plain = _replaced(case((is_grouped, _replaced(text, {".": ""})), else_=text), {",": "."})
    return sql.try_number(context.let(plain))


def _replaced(text: Value, spelling: dict[str, str]) -> Value:
    for old, new in spelling.items():
        text = func.replace(text, old, new)
    return text


def _is_thousands(text: Value, mark: str) -> Condition:
    """Like 1,234, where the mark may separate thousands or decimals."""
    digits = func.replace(text, "-", "")
    shapes = (digits.like(f"{'_' * width}{mark}___") for width in (1, 2, 3))
    return and_(or_(*shapes), ~digits.like("0%"))


def _infer_decimal_mark(context: CleaningContext, ref: ColumnRef) -> DecimalMark:
    """Uses the whole column, so that every cycle reads it the same way."""
    relation, sql = context.relation, context.sql
    texts = select(sql.trim(relation.text(relation.fields[ref])).label("t"))
    text = texts.select_from(relation.table).subquery("tm_texts").c.t
    is_number = sql.try_number(_replaced(text, {",": "", ".": ""})).is_not(None)

    def proves(mark: str, other: str) -> Condition:
        is_last = text.like(f"%{mark}%") & ~text.like(f"%{mark}%{other}%")
        is_single = ~text.like(f"%{mark}%{mark}%")
        return (is_last & is_single & ~_is_thousands(text, mark)) | text.like(f"%{other}%{other}%")

    signs = (_is_thousands(text, ","), proves(",", "."), proves(".", ","))
    statement = select(*(func.coalesce(func.max(one_if(sign)), int_literal(0)) for sign in signs))
    [(ambiguous, comma, point)] = relation.rows(statement.where(is_number))
    if ambiguous and comma == point:
        choices = (context.errors.setting("reading.decimal_mark", m) for m in ("point", "comma"))
        raise context.errors.error(
            ref.key,
            f'In "{ref.name}", a value like 1,234 could be about a thousand or about one. '
            f"Name the decimal mark with {' or '.join(choices)}.",
        )
    return "comma" if comma else "point"
