"""An open source: its columns, and a way to run a SELECT on it."""

import re
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from types import MappingProxyType
from typing import Any

from numpy.typing import NDArray
from sqlalchemy import BigInteger, FromClause, Select, case, cast, select
from sqlalchemy.sql.expression import SelectBase

from monitor.config.types import suggest
from monitor.sources.columns import ColumnRef
from monitor.sources.engines.base import Engine
from monitor.sources.engines.column_types import ColumnType
from monitor.sources.engines.expressions import Condition, Value, float_literal, floor, int_literal
from monitor.sources.messages import ErrorContext

SAMPLE_ROWS = 2000
IDENTIFIERS = (".patient", ".clinician")  # endings of the keys whose columns no sample holds
MAX_CELLS = 20_000_000
Chunk = Sequence[NDArray[Any]]  # some rows of a result, by column; NULL is None or masked
_LIKE_DATA = re.compile(
    r"""^\s*-?\d{2,}\s*$|\d[.,/:-]\d\d|^[\d.,\s]+[.,]\d+\s*$|[{]|["']?:["'\d]"""
)


@dataclass(frozen=True, eq=False)
class Field:
    name: str
    kind: ColumnType
    column: Value


def folded(name: str) -> str:
    """A column's name, without the case, spacing and punctuation that exports vary."""
    plain = unicodedata.normalize("NFKC", name).casefold()
    return re.sub(r"[\s_.\-\"\ufeff]+", "", plain)


def find(
    ref: ColumnRef, names: Sequence[str], errors: ErrorContext, where: str = "The source"
) -> int:
    """The position of a column. An exact match wins over one in another case or spacing."""
    for spelling in (str, str.strip, folded):
        found = [n for n, name in enumerate(names) if spelling(name) == spelling(ref.name)]
        if len(found) == 1:
            return found[0]
        if found:
            raise errors.error(
                ref.key,
                f'{where} has {len(found)} columns named "{ref.name}". Rename all but one.',
            )
    if any(_LIKE_DATA.search(name) for name in names):  # a patient's row, and never to be shown
        hint = "It seems to have no header row. Export it as a table with one."
    else:
        hint = suggest(ref.name, [name.strip() for name in names if name.strip()])
    raise errors.error(ref.key, f'{where} has no column "{ref.name}". {hint}')


def as_text(sql: Engine, value: Value, kind: ColumnType) -> Value:
    """A whole number reads the same whether or not its column holds fractions or NULLs."""
    if not kind.is_number or kind is ColumnType.INTEGER:
        return sql.text(value)
    is_whole = value.between(float_literal(-9e18), float_literal(9e18)) & (value == floor(value))
    return case((is_whole, sql.text(cast(value, BigInteger))), else_=sql.text(value))


class Relation(ABC):
    sql: Engine
    table: FromClause
    fields: Mapping[ColumnRef, Field]
    # A user's query or view may take minutes. Unless its plan is cheap, it is seldom run twice.
    is_costly = False
    # PostgreSQL runs a plain GROUP BY on all cores, but not grouping sets or a shared CTE.
    scans_in_parallel = False
    # Each shard of the people gives cells of its own, so the same keys may come this many times.
    max_shards = 1
    # Only in text files: 1 for a row with too few fields, 2 for one with too many.
    malformed: Value | None = None
    # The tables of treatments and outcomes that go with it.
    events: Mapping[str, Relation] = MappingProxyType({})

    @abstractmethod
    def rows(self, statement: SelectBase) -> list[tuple[Any, ...]]: ...

    @abstractmethod
    def chunks(self, statement: SelectBase) -> Generator[Chunk]: ...

    def text(self, field: Field) -> Value:
        return as_text(self.sql, field.column, field.kind)

    def has_row(self, *conditions: Condition) -> bool:
        found = select(int_literal(1).label("found")).select_from(self.table).where(*conditions)
        return bool(self.rows(found.limit(1)))

    def is_in(self, value: Value, values: Select[Any]) -> Condition:
        """A filter on a column that an index can serve, if there is one."""
        return value.in_(values)

    def sample(self, ref: ColumnRef) -> list[str]:
        """A column's values in the first rows, as text; those that are not blank."""
        return self._head[ref]

    def sparse_sample(self, ref: ColumnRef) -> list[str]:
        """The same, looking further if the first rows have none."""
        if found := self.sample(ref):
            return found
        text = self.sql.trim(self.text(self.fields[ref]))
        present = select(text.label("t")).select_from(self.table).where(text != "")
        return [value for (value,) in self.rows(present.limit(SAMPLE_ROWS))]

    @cached_property
    def _head(self) -> dict[ColumnRef, list[str]]:
        shown = [w for w in self.fields if not w.key.endswith(IDENTIFIERS)]
        columns = [self.text(self.fields[w]).label(f"c{n}") for n, w in enumerate(shown)]
        rows = self.rows(select(*columns).select_from(self.table).limit(SAMPLE_ROWS))
        return {
            ref: [text for row in rows if row[n] and (text := row[n].strip())]
            for n, ref in enumerate(shown)
        }
