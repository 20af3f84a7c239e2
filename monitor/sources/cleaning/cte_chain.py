"""Builds a query as a chain of steps, so that a value computed once is used by name."""

from collections.abc import Iterable, Mapping
from copy import copy
from typing import Any, NamedTuple

from sqlalchemy import (
    CTE,
    ColumnClause,
    FromClause,
    Select,
    and_,
    case,
    column,
    func,
    literal_column,
    select,
    union_all,
)
from sqlalchemy.sql.visitors import iterate

from monitor.sources.engines.base import Engine
from monitor.sources.engines.expressions import Condition, Value, int_literal, one_if


class _Named(NamedTuple):
    value: Value
    uses: set[str]
    step: int
    join: tuple[CTE, Condition] | None = None
    follows_merge: bool = False


class _Merge(NamedTuple):
    weight: str
    is_kept: Value
    by: set[str]


class CteChain:
    def __init__(self, sql: Engine, table: FromClause, name: str = "tm") -> None:
        self.sql = sql
        self.filters: list[Condition] = []  # on the source's own columns, where an index can serve
        self.also_reads: Condition | None = None  # rows that the filters would leave out
        self._table, self._name = table, name
        self._named: dict[str, _Named] = {}
        self._merge: _Merge | None = None

    def let(self, value: Value) -> Value:
        """Name a value, made either of the source's columns or of values named before."""
        if isinstance(value, ColumnClause) and value.name in self._named:
            return value
        return self._add(value, self._used_by([value]))

    def look_up(self, key: Value, table: CTE) -> list[Value]:
        """Name the other columns of the row whose first column is the key. NULL if none is."""
        first, *others = table.c
        join = table, key == first
        return [self._add(value, self._used_by([key]) | self._weight, join) for value in others]

    def merge_rows(self, *, unless: Condition, by: Iterable[Value]) -> None:
        """From here on, rows that agree in these named values are one, with NULL for all others.

        A row that meets the condition keeps its values.
        """
        is_kept = self.let(one_if(unless))
        name, keys = f"tm_{len(self._named)}", self._used_by(by)
        step = 1 + max(one.step for one in self._named.values())
        self._named[name] = _Named(func.count(), keys | self._used_by([is_kept]), step, None, True)
        self._merge = _Merge(name, is_kept, keys)

    def after_merge(self, value: Value, *others: Value) -> Value:
        """Like `let`, on the merged rows, and in a later step than those other values."""
        return self._add(value, self._used_by([value, *others]) | self._weight)

    def weight(self, values: Iterable[Value]) -> Value | None:
        """How many of the source's rows a row of these values stands for. None if it is one."""
        is_merged = any(self._named[name].follows_merge for name in self._used_by(values))
        return literal_column(self._merge.weight) if self._merge and is_merged else None

    def only_filtered(self) -> CteChain:
        """The same steps, without `also_reads`."""
        narrower = copy(self)
        narrower.also_reads = None
        return narrower

    def filtered(self, source_column: Value) -> Select[Any]:
        """The values of a column of the source, in the rows that the filters keep."""
        values = select(source_column).distinct().select_from(self._table)
        return values.where(*self.filters).correlate(None)

    @property
    def _weight(self) -> set[str]:
        return {self._merge.weight} if self._merge else set()

    def _add(
        self, value: Value, uses: set[str], join: tuple[CTE, Condition] | None = None
    ) -> Value:
        name, used = f"tm_{len(self._named)}", [self._named[one] for one in uses]
        step = 1 + max((one.step for one in used), default=-1)
        self._named[name] = _Named(value, uses, step, join, any(one.follows_merge for one in used))
        return literal_column(name, value.type)

    def select(self, columns: Mapping[str, Value]) -> Select[Any]:
        """These columns, with one row for each row of the source, or for each merged row."""
        return labelled(columns, self.inputs_of(columns.values()))

    def inputs_of(self, values: Iterable[Value]) -> CTE:
        """A CTE with the named values that these use. Steps that they do not need are left out."""
        live = self._used_by(values)
        steps: list[dict[str, Value]] = []
        joins: dict[int, dict[CTE, Condition]] = {}
        merged_at = None
        for number in range(max(self._named[name].step for name in live), -1, -1):
            made = {
                name: self._named[name] for name in sorted(live) if self._named[name].step == number
            }
            passed: dict[str, Value] = {name: column(name) for name in sorted(live - made.keys())}
            steps.insert(0, passed | {name: one.value for name, one in made.items()})
            joins[number] = dict(one.join for one in made.values() if one.join)
            merged_at = number if made.keys() & self._weight else merged_at
            live = set(passed).union(*(one.uses for one in made.values()))
        # Chained CTEs, since SQLite's parser overflows on nested subqueries.
        rows = self._first_step(steps[0])
        for number, step in enumerate(steps[1:], 1):
            joined: FromClause = rows
            for table, condition in joins[number].items():
                joined = joined.outerjoin(table, condition)
            made_here = (self._merged if number == merged_at else labelled)(step, joined)
            rows = made_here.suffix_with(self.sql.step_fence).cte(f"{self._name}_step{number}")
        return rows

    def _first_step(self, columns: Mapping[str, Value]) -> CTE:
        rows, name = labelled(columns, self._table), f"{self._name}_step0"
        if self.also_reads is None:
            return rows.where(*self.filters).cte(name)
        # Two branches, since an OR between them would keep any index from serving.
        earlier = rows.where(~and_(*self.filters), self.also_reads)
        return union_all(rows.where(*self.filters), earlier).cte(name)

    def _merged(self, columns: Mapping[str, Value], rows: FromClause) -> Select[Any]:
        assert self._merge is not None
        weight, is_kept, by = self._merge
        keys = {
            name: value if name in by else case((is_kept == int_literal(1), value))
            for name, value in columns.items()
            if name != weight
        }
        blanked = labelled(keys, rows).subquery(f"{self._name}_blanked")
        return select(*blanked.c, func.count().label(weight)).group_by(*blanked.c)

    def _used_by(self, values: Iterable[Value]) -> set[str]:
        parts = (part for value in values for part in iterate(value))
        return {p.name for p in parts if isinstance(p, ColumnClause) and p.name in self._named}


def labelled(columns: Mapping[str, Value], rows: FromClause) -> Select[Any]:
    return select(*(value.label(name) for name, value in columns.items())).select_from(rows)
