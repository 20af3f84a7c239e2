"""The statements that give a plan's aggregates, in as few passes as suit the engine."""

from collections.abc import Iterator
from functools import reduce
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
    literal_column,
    null,
    select,
    tuple_,
    union_all,
)
from sqlalchemy.sql.expression import SelectBase

from monitor.sources.cleaning.cte_chain import labelled
from monitor.sources.engines.expressions import Condition, Value, int_literal
from monitor.sources.query.plan import WINDOW, Aggregate, Plan

_MAX_KEYS = 32  # under SQL Server's grouping sets
PACKED = "numbers"  # a row's numbers as big-endian doubles, where the engine can send them so
# For each key and measure of an aggregate: its column in the result, or its position in PACKED.
ResultLayout = dict[str, str | int]


def statements(
    plan: Plan, only: list[Aggregate] | None = None
) -> Iterator[tuple[dict[Aggregate, ResultLayout], SelectBase]]:
    for batch in [only] if only else _batches(plan):
        yield _statement(plan, batch)


def _batches(plan: Plan) -> Iterator[list[Aggregate]]:
    """The aggregates that share a pass over the source."""
    main = [
        *plan.tallies,
        *plan.days,
        *plan.returns,
        *plan.moves,
        *plan.outcome_tallies,
        *plan.alerts,
    ]
    # The largest first, so that they are fetched while the server works on the rest.
    planned = [[*plan.panels, *plan.survival, *plan.follow_up, *main, *plan.table_one]]
    # A stream has few cells, and a pass over it is costly.
    if plan.context.sql.splits_large_aggregates and not plan.decisions.stays:
        planned = [
            main,
            plan.table_one,
            *([one] for one in plan.survival + plan.follow_up + plan.panels),
        ]
    for batch in filter(None, planned):
        keys = {key for one in batch for key in one.keys}
        has_too_many = plan.context.sql.one_pass == "grouping sets" and len(keys) > _MAX_KEYS
        if has_too_many or plan.context.relation.scans_in_parallel:
            yield from ([one] for one in batch)
        else:
            yield batch


def _statement(
    plan: Plan, batch: list[Aggregate]
) -> tuple[dict[Aggregate, ResultLayout], SelectBase]:
    """Its first column, `part`, numbers the aggregate to which a row belongs."""
    sql = plan.context.sql
    keys = list(dict.fromkeys(key for one in batch for key in one.keys))
    measures = list(dict.fromkeys(measure for one in batch for measure in one.measures))
    needed = {name: plan.columns[name] for name in keys + measures if name != "n"}
    if (weight := plan.context.steps.weight(needed.values())) is not None:
        needed["n"] = weight
    inputs = plan.context.steps.inputs_of(needed.values())
    if len(batch) == 1 or sql.one_pass == "union":
        layouts = {one: _layout(plan, one) for one in batch}
        if len(batch) > 1 and sql.materialized:  # the inputs are fewer than the columns
            inputs = inputs.prefix_with(sql.materialized)
        branches = [_branch(plan, needed, inputs, *one, layouts) for one in enumerate(batch)]
        return layouts, union_all(*branches) if len(batch) > 1 else branches[0]
    rows = labelled(needed, inputs).cte("tm_decisions")

    def is_grouped_by(one: Aggregate) -> Condition:
        return sum((func.grouping(column(key)) for key in one.keys), int_literal(0)) == int_literal(
            0
        )

    most_keys_first = sorted(enumerate(batch), key=lambda pair: -len(pair[1].keys))
    part = case(*((is_grouped_by(one), int_literal(number)) for number, one in most_keys_first))
    results = [*map(column, keys), *(_measure(plan, needed, name).label(name) for name in measures)]
    sets = func.grouping_sets(*(tuple_(*map(column, one.keys)) for one in batch))
    layouts = {one: {name: name for name in one.keys + one.measures} for one in batch}
    return layouts, select(part.label("part"), *results).select_from(rows).group_by(sets)


def _layout(plan: Plan, one: Aggregate) -> ResultLayout:
    """A union's branches share columns, since a NULL costs nearly as much to fetch as a value."""
    texts = (f"text{n}" for n in count())
    numbers = (n if plan.context.sql.packs_numbers else f"number{n}" for n in count())
    return {
        name: next(texts if name in plan.texts else numbers) for name in one.keys + one.measures
    }


def _branch(
    plan: Plan,
    needed: dict[str, Value],
    inputs: CTE,
    number: int,
    one: Aggregate,
    layouts: dict[Aggregate, ResultLayout],
) -> Select[Any]:
    results = {
        place: plan.context.sql.text(null()) if name in plan.texts else cast(null(), Double)
        for layout in layouts.values()
        for name, place in layout.items()
        if isinstance(place, str)
    }
    packed = []
    for name, place in layouts[one].items():
        value = column(name) if name in one.keys else _measure(plan, needed, name)
        if isinstance(place, str):
            results[place] = value
        else:
            packed.append(value)
    if packed:
        results[PACKED] = _as_bytes(packed)
    own = {name: needed[name] for name in one.keys + one.measures if name in needed}
    rows = labelled(own, inputs).subquery("tm_decisions")
    grouped = labelled({"part": int_literal(number), **results}, rows)
    if WINDOW in one.keys and plan.context.sql.filters_cells:
        grouped = grouped.where(column(WINDOW).is_not(None))
    return grouped.group_by(*map(column, one.keys))


def _as_bytes(numbers: list[Value]) -> Value:
    """With NaN for NULL. The driver's time goes by the column, and this makes many into one."""
    nan: Value = literal_column("'NaN'")
    parts: list[Value] = [func.float8send(func.coalesce(cast(n, Double), nan)) for n in numbers]
    return reduce(lambda left, right: left.op("||")(right), parts)


def _measure(plan: Plan, needed: dict[str, Value], name: str) -> Value:
    if name == "n" and name not in needed:
        return func.count()
    if name == "smallest":
        return func.min(column(name))
    return func.sum(plan.context.sql.double(column(name)))
