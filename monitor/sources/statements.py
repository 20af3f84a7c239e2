"""The statements that give a plan's aggregates, in as few passes as suit the engine."""

from collections.abc import Iterator
from itertools import count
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
Layout = dict[str, str]  # the result's column for each key and measure of an aggregate


def statements(
    plan: Plan, only: list[Aggregate] | None = None
) -> Iterator[tuple[dict[Aggregate, Layout], SelectBase]]:
    for batch in [only] if only else _batches(plan):
        yield _statement(plan, batch)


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


def _statement(plan: Plan, batch: list[Aggregate]) -> tuple[dict[Aggregate, Layout], SelectBase]:
    """Its first column, `part`, numbers the aggregate to which a row belongs."""
    sql = plan.reader.sql
    keys = list(dict.fromkeys(key for one in batch for key in one.keys))
    measures = list(dict.fromkeys(measure for one in batch for measure in one.measures))
    needed = {name: plan.columns[name] for name in keys + measures if name != "n"}
    rows = plan.reader.steps.select(needed).cte("tm_decisions")
    if len(batch) == 1 or sql.one_pass == "union":
        layouts = {one: _packed(plan, one) for one in batch}
        if len(batch) > 1 and sql.materialized:
            rows = rows.prefix_with(sql.materialized)
        branches = [_branch(plan, rows, *one, layouts) for one in enumerate(batch)]
        return layouts, union_all(*branches) if len(batch) > 1 else branches[0]

    def is_grouped_by(one: Aggregate) -> Condition:
        return sum((func.grouping(column(key)) for key in one.keys), whole(0)) == whole(0)

    most_keys_first = sorted(enumerate(batch), key=lambda pair: -len(pair[1].keys))
    part = case(*((is_grouped_by(one), whole(number)) for number, one in most_keys_first))
    results = [*map(column, keys), *(_measure(plan, name).label(name) for name in measures)]
    sets = func.grouping_sets(*(tuple_(*map(column, one.keys)) for one in batch))
    layouts = {one: {name: name for name in one.keys + one.measures} for one in batch}
    return layouts, select(part.label("part"), *results).select_from(rows).group_by(sets)


def _packed(plan: Plan, one: Aggregate) -> Layout:
    """A union's branches share columns, since a NULL costs nearly as much to fetch as a value."""
    texts, numbers = count(), count()
    return {
        name: f"text{next(texts)}" if name in plan.texts else f"number{next(numbers)}"
        for name in one.keys + one.measures
    }


def _branch(
    plan: Plan, rows: CTE, number: int, one: Aggregate, layouts: dict[Aggregate, Layout]
) -> Select[Any]:
    results = {
        place: plan.reader.sql.text(null()) if name in plan.texts else cast(null(), Double)
        for layout in layouts.values()
        for name, place in layout.items()
    }
    for name, place in layouts[one].items():
        results[place] = column(name) if name in one.keys else _measure(plan, name)
    labelled = (value.label(place) for place, value in results.items())
    grouped = select(whole(number).label("part"), *labelled).select_from(rows)
    return grouped.group_by(*map(column, one.keys))


def _measure(plan: Plan, name: str) -> Value:
    if name == "n":
        return func.count()
    if name == "smallest":
        return func.min(column(name))
    return func.sum(plan.reader.sql.double(column(name)))
