"""The statements that give a plan's aggregates, in as few passes as suit the engine."""

from collections.abc import Iterator
from typing import Any

from sqlalchemy import (
    CTE,
    Double,
    Select,
    case,
    cast,
    column,
    func,
    null,
    select,
    tuple_,
    union_all,
)
from sqlalchemy.sql.expression import SelectBase

from monitor.sources.dialects import DuckDB
from monitor.sources.expressions import Condition, Value, whole
from monitor.sources.plan import Aggregate, Plan

_MOST_KEYS = 32  # under SQL Server's grouping sets


def statements(
    plan: Plan, only: list[Aggregate] | None = None
) -> Iterator[tuple[list[Aggregate], SelectBase]]:
    for batch in [only] if only else _batches(plan):
        yield batch, _statement(plan, batch)


def _batches(plan: Plan) -> Iterator[list[Aggregate]]:
    """The aggregates that share a pass over the source."""
    main = [*plan.tallies, *plan.days]
    planned = [[*main, *plan.survival, *plan.table_one, *plan.panels]]
    if isinstance(plan.reader.sql, DuckDB):  # apart, the large ones need less memory
        planned = [main, plan.table_one, *([one] for one in plan.survival + plan.panels)]
    for batch in filter(None, planned):
        keys = {key for one in batch for key in one.keys}
        has_too_many = plan.reader.sql.one_pass == "grouping sets" and len(keys) > _MOST_KEYS
        if has_too_many or plan.reader.relation.scans_in_parallel:
            yield from ([one] for one in batch)
        else:
            yield batch


def _statement(plan: Plan, batch: list[Aggregate]) -> SelectBase:
    """Its first column, `part`, numbers the aggregate to which a row belongs."""
    sql = plan.reader.sql
    keys = list(dict.fromkeys(key for one in batch for key in one.keys))
    measures = list(dict.fromkeys(measure for one in batch for measure in one.measures))
    needed = {name: plan.columns[name] for name in keys + measures if name != "n"}
    rows = plan.reader.steps.select(needed).cte("tm_decisions")
    if len(batch) == 1:
        return _branch(plan, rows, 0, batch[0], keys + measures)
    if sql.one_pass == "union":
        rows = rows.prefix_with(sql.materialized) if sql.materialized else rows
        return union_all(*(_branch(plan, rows, *one, keys + measures) for one in enumerate(batch)))

    def is_grouped_by(one: Aggregate) -> Condition:
        return sum((func.grouping(column(key)) for key in one.keys), whole(0)) == whole(0)

    most_keys_first = sorted(enumerate(batch), key=lambda pair: -len(pair[1].keys))
    part = case(*((is_grouped_by(one), whole(number)) for number, one in most_keys_first))
    results = [*map(column, keys), *(_measure(plan, name).label(name) for name in measures)]
    sets = func.grouping_sets(*(tuple_(*map(column, one.keys)) for one in batch))
    return select(part.label("part"), *results).select_from(rows).group_by(sets)


def _branch(plan: Plan, rows: CTE, number: int, one: Aggregate, names: list[str]) -> Select[Any]:
    def result(name: str) -> Value:
        if name in one.keys:
            return column(name)
        if name in one.measures:
            return _measure(plan, name)
        return plan.reader.sql.text(null()) if name in plan.texts else cast(null(), Double)

    grouped = select(whole(number).label("part"), *(result(name).label(name) for name in names))
    return grouped.select_from(rows).group_by(*map(column, one.keys))


def _measure(plan: Plan, name: str) -> Value:
    if name == "n":
        return func.count()
    if name == "smallest":
        return func.min(column(name))
    return func.sum(plan.reader.sql.double(column(name)))
