"""`where`: the rows of a relation that belong to this model."""

from collections.abc import Sequence

from sqlalchemy import Unicode, false, func, literal, or_, select

from monitor.config.events import Where
from monitor.sources.columns import ColumnRef
from monitor.sources.engines.column_types import ColumnType
from monitor.sources.engines.expressions import Condition, int_literal
from monitor.sources.messages import ErrorContext
from monitor.sources.readers.relation import Field, Relation

_KEY = "source.where"


def where_columns(where: Where) -> list[ColumnRef]:
    return [ColumnRef(_KEY, name) for name in where]


def keep_rows(relation: Relation, where: Where, errors: ErrorContext) -> None:
    """On the relation itself, so that samples and checks never see another model's rows."""
    if not where:
        return
    tests = {
        ref.name: _is_among(relation, relation.fields[ref], where[ref.name])
        for ref in where_columns(where)
    }
    has_row = relation.has_row
    if not has_row(*tests.values()) and has_row():
        unmet = next((name for name, test in tests.items() if not has_row(test)), None)
        cause = f'No row has that value of "{unmet}"' if unmet else "No row has all those values"
        raise errors.error(_KEY, f"{cause}. Check the spelling against the data.")
    columns = {field.column.key: field.column for field in relation.fields.values()}
    malformed = [] if relation.malformed is None else [relation.malformed]
    rows = select(*columns.values(), *malformed).select_from(relation.table)
    relation.table = rows.where(*tests.values()).subquery("tm_source")


def _is_among(relation: Relation, field: Field, values: Sequence[str]) -> Condition:
    """Whatever the case and padding, so that every engine keeps the same rows."""
    sql, words = relation.sql, [value.lower() for value in values]
    if field.kind is ColumnType.BOOLEAN:
        is_true = sql.is_true(field.column)
        meanings = {"true": is_true, "1": is_true, "false": ~is_true, "0": ~is_true}
        return or_(false(), *(meanings[word] for word in words if word in meanings))
    if field.kind is ColumnType.INTEGER:
        numbers = [int(word) for word in words if word.removeprefix("-").isdecimal()]
        return field.column.in_([int_literal(n) for n in numbers]) if numbers else false()
    wanted = [func.lower(literal(value, Unicode)) for value in values]
    return func.lower(sql.trim(relation.text(field))).in_(wanted)
