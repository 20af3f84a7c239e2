"""The state and helpers shared by the cleaning of numbers, flags and times."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from sqlalchemy import case, func, or_

from monitor.config.model import Study
from monitor.sources.cleaning.cte_chain import CteChain
from monitor.sources.columns import ColumnRef
from monitor.sources.engines.base import Engine
from monitor.sources.engines.column_types import ColumnType
from monitor.sources.engines.expressions import Condition, Value, int_literal, one_if
from monitor.sources.messages import ErrorContext
from monitor.sources.readers.relation import Relation, as_text, folded

MISSING_WORDS: tuple[str, ...] = (
    "",
    "null",
    "nan",
    "na",
    "n/a",
    "#n/a",
    "none",
    "nat",
    "<na>",
    "\\n",
    ".",
    "-",
)
MISSING_WORDS += ("#null!", "(null)", "<null>", "[null]")  # from SPSS and from query tools
# A code for missing that names no column applies to these.
_CODED_ROLES = ("time", "score", "treated", "treated_at", "outcome", "outcome_time")
_COMMON_BLANKS = ("", "NULL", "NA")
_LIST = re.compile(r"[^,]+(,(?!00$)[^,]{2,})+")
_DATE = re.compile(r"\d+[-/.]\w+[-/.]\d+")


@dataclass
class CleaningContext:
    """Turns a relation's columns into clean values.

    The first pass parses only the formats seen in a sample, and marks the rows that may need
    another (`unparsed_rows`). If there are any, a second pass (`full_scan`) tries every format.
    """

    relation: Relation
    study: Study
    full_scan: bool = False
    unparsed_rows: list[Condition] = field(default_factory=list)
    name: str = "tm"  # begins the names of its steps, which differ for each table in a statement

    def __post_init__(self) -> None:
        self.sql: Engine = self.relation.sql
        self.errors = ErrorContext.of(self.study)
        self.steps = CteChain(self.sql, self.relation.table, self.name)
        self.let = self.steps.let
        self._raw: dict[tuple[Value, tuple[str, ...]], Value] = {}

    def any_unparsed(self) -> Value:
        """Puts the tests so far into one value, which can outlive the text that they look at."""
        if not self.unparsed_rows:
            return int_literal(0)
        marked = self.let(one_if(or_(*self.unparsed_rows)))
        self.unparsed_rows[:] = [marked == int_literal(1)]
        return marked

    def kind(self, ref: ColumnRef) -> ColumnType:
        return self.relation.fields[ref].kind

    def raw(self, ref: ColumnRef, *, with_codes: bool = False) -> Value:
        """The column, with NULL for the codes that the user has declared, unless asked for."""
        column = self.relation.fields[ref].column
        codes = () if with_codes else self.missing_codes(ref)
        if ref.key == "columns.treated_at" and not with_codes:
            codes += self.study.reading.untreated_values
        if (column, codes) not in self._raw:
            value = case((~self.is_one_of(ref, codes), column)) if codes else column
            self._raw[column, codes] = self.let(value)
        return self._raw[column, codes]

    def missing_codes(self, ref: ColumnRef) -> tuple[str, ...]:
        """The entries of `missing_values` for this column."""
        codes = []
        for entry in self.study.reading.missing_values:
            name, equals, code = entry.partition("=")
            if equals and folded(name) == folded(ref.name):
                codes.append("" if code.strip() == "blank" else code.strip())
            elif ref.key.removeprefix("columns.") in _CODED_ROLES and not (
                equals and name[-1:].isalnum()
            ):
                codes.append(entry)
        return tuple(codes)

    def is_one_of(self, ref: ColumnRef, codes: Sequence[str]) -> Condition:
        """On the source's own column. A date stands for any time on that day."""
        word = self.word(self.relation.text(self.relation.fields[ref]))
        # The config keeps "998,999" whole, since the comma could be a decimal mark.
        lists = (code.split(",") for code in codes if _LIST.fullmatch(code))
        codes = [*codes, *(code for parts in lists for code in parts)]
        times = (f"{code}{gap}%" for code in codes if _DATE.fullmatch(code) for gap in " t")
        return or_(word.in_(spellings(codes)), *map(word.like, times))

    def text(self, ref: ColumnRef) -> Value:
        return as_text(self.sql, self.raw(ref), self.kind(ref))

    def word(self, text: Value) -> Value:
        """Trimmed and in lower case; blank for NULL."""
        return func.lower(self.sql.trim(func.coalesce(text, "")))

    def is_missing(self, ref: ColumnRef) -> Condition:
        raw = self.raw(ref)
        if self.kind(ref) in (ColumnType.INTEGER, ColumnType.BOOLEAN) or self.kind(ref).is_time:
            return raw.is_(None)
        text = self.sql.text(raw)
        is_common_blank = raw.is_(None) | text.in_(_COMMON_BLANKS)
        return case((is_common_blank, 1), (self.word(text).in_(MISSING_WORDS), 1), else_=0) == 1

    def unless_blank(self, text: Value) -> Value:
        """NULL for the most common blanks, since a failed cast is slow."""
        return case((text.not_in(_COMMON_BLANKS), text))

    def common_values(self, ref: ColumnRef) -> list[str]:
        """Sampled values, the most common first. They pick fast paths, and change no result."""
        sample = [] if self.relation.is_costly else self.relation.sample(ref)
        return [text for text, _ in Counter(sample).most_common()]


def whole_number(word: str) -> int | None:
    with suppress(ValueError, OverflowError):
        if float(word) == int(float(word)):
            return int(float(word))
    return None


def spellings(words: Collection[str]) -> list[str]:
    """A spreadsheet may write 1 as 1.0 or 1,00."""
    numbers = [n for word in words if (n := whole_number(word)) is not None]
    endings = ("", ".0", ".00", ",0", ",00")
    return [*words, *(f"{number}{ending}" for number in numbers for ending in endings)]
