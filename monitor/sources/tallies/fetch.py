"""Runs a plan, and holds its results as compact arrays."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.sources.cleaning.levels import MAX_CLINICIANS, MAX_LEVELS, too_many_levels
from monitor.sources.query.plan import WINDOW, Aggregate, Plan
from monitor.sources.query.statements import PACKED, ResultLayout, statements
from monitor.sources.readers.relation import MAX_CELLS
from monitor.stats.tally import Floats, Ints

ColumnArrays = dict[str, Floats]  # by column; NULL is NaN, and text is its number in a vocabulary
_MAX_SPELLINGS_PER_LEVEL = 5
_FINE_BINS = ("bin", "previous_bin", "move_bin", "outcome_bin")


class QueryResult:
    def __init__(self, plan: Plan, only: list[Aggregate] | None = None) -> None:
        self.plan = plan
        self._tables: dict[Aggregate, ColumnArrays] = {}
        self._codes: dict[str, dict[str | None, int]] = {
            key: defaultdict(count().__next__) for key in plan.texts
        }
        self._size = 0
        for batch, query in statements(plan, only):
            names = [column.name for column in query.selected_columns]
            with closing(plan.context.relation.chunks(query)) as chunks:  # a stream holds a lock
                self._gather(batch, (dict(zip(names, chunk, strict=True)) for chunk in chunks))

    def __getitem__(self, aggregate: Aggregate) -> ColumnArrays:
        return self._tables[aggregate]

    def smallest_with(self, aggregates: Iterable[Aggregate], keys: Iterable[str]) -> ColumnArrays:
        """The smallest of the results that have these keys."""
        wanted = set(keys)
        tables = (self[one] for one in aggregates if wanted <= set(one.keys))
        return min(tables, key=lambda table: len(table["n"]))

    def take(self, aggregate: Aggregate) -> ColumnArrays:
        """Removes the result too, so that its memory is freed once the caller is done."""
        return self._tables.pop(aggregate)

    def vocabulary(self, key: str) -> list[str | None]:
        return list(self._codes[key])

    def _gather(
        self, batch: dict[Aggregate, ResultLayout], chunks: Iterable[dict[str, NDArray[Any]]]
    ) -> None:
        pieces: dict[Aggregate, list[ColumnArrays]] = {one: [] for one in batch}
        for chunk in chunks:
            self._count(len(chunk["part"]))
            part = _floats(chunk["part"])
            for number, (one, layout) in enumerate(batch.items()):
                rows = np.flatnonzero(part == number)
                # Unless they were dropped in SQL, as they always are where numbers are packed.
                if isinstance(at := layout.get(WINDOW), str):
                    rows = rows[~np.isnan(_floats(chunk[at][rows]))]
                if not len(rows):
                    continue
                table = {name: self._compact(name, v) for name, v in _read(chunk, rows, layout)}
                # All keys but the fine bins are small whole numbers, exact in half the space.
                table |= {
                    key: table[key].astype(np.float32) for key in one.keys if key not in _FINE_BINS
                }
                pieces[one].append(table)
        for one, tables in pieces.items():
            self._tables[one] = {
                name: np.concatenate(
                    [np.empty(0, np.float32), *(table.pop(name) for table in tables)]
                )
                for name in one.keys + one.measures
            }

    def _count(self, cells: int) -> None:
        self._size += cells
        limit = MAX_CELLS * self.plan.context.relation.max_shards
        if self._size > limit:
            raise self.plan.context.errors.error(
                "groups",
                f"The tallies would pass the limit of {limit:,} cells. "
                "Use longer windows, a later baseline, or fewer groups.",
            )

    def _compact(self, name: str, values: NDArray[Any]) -> Floats:
        if name not in self._codes:
            return _floats(values)
        codes, ref = self._codes[name], self.plan.texts[name]
        coded = np.fromiter(map(codes.__getitem__, values.tolist()), float, len(values))
        limit = MAX_CLINICIANS if ref.key == "columns.clinician" else MAX_LEVELS
        if len(codes) > limit * _MAX_SPELLINGS_PER_LEVEL:
            raise too_many_levels(ref, self.plan.context.errors)
        return coded


def _read(
    chunk: dict[str, NDArray[Any]], rows: Ints, layout: ResultLayout
) -> Iterator[tuple[str, NDArray[Any]]]:
    if PACKED in chunk:
        numbers = np.frombuffer(b"".join(chunk[PACKED][rows]), ">f8").reshape(len(rows), -1)
    for name, at in layout.items():
        yield name, chunk[at][rows] if isinstance(at, str) else numbers[:, at]


def _floats(values: NDArray[Any]) -> Floats:
    return np.asarray(np.ma.filled(values.astype(float), np.nan))
