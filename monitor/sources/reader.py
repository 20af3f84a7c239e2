"""What the readers of numbers, flags and times share."""

from collections import Counter
from dataclasses import dataclass, field

from sqlalchemy import case, func

from monitor.config.model import Study
from monitor.sources.dialects import Kind, Sql
from monitor.sources.expressions import Condition, Value
from monitor.sources.places import Places
from monitor.sources.relation import Relation, Wanted, as_text
from monitor.sources.steps import Steps

MISSING_WORDS = ("", "null", "nan", "na", "n/a", "#n/a", "none", "nat", "<na>", "\\n", ".", "-")
_COMMON_BLANKS = ("", "NULL", "NA")


@dataclass
class Reader:
    """Turns a relation's columns into clean values.

    The first reading is quick, and takes the forms seen in the first rows. It counts the rows
    that it is in doubt of; if there are any, a careful reading looks at whole columns.
    """

    relation: Relation
    study: Study
    is_careful: bool = False
    doubts: list[Condition] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.sql: Sql = self.relation.sql
        self.places = Places.of(self.study)
        self.steps = Steps(self.sql, self.relation.table)
        self.let = self.steps.let
        self._raw: dict[Value, Value] = {}

    def kind(self, wanted: Wanted) -> Kind:
        return self.relation.fields[wanted].kind

    def raw(self, wanted: Wanted) -> Value:
        column = self.relation.fields[wanted].column
        if column not in self._raw:
            self._raw[column] = self.let(column)
        return self._raw[column]

    def text(self, wanted: Wanted) -> Value:
        return as_text(self.sql, self.raw(wanted), self.kind(wanted))

    def word(self, text: Value) -> Value:
        """Trimmed and in lower case; blank for NULL."""
        return func.lower(self.sql.trim(func.coalesce(text, "")))

    def is_missing(self, wanted: Wanted) -> Condition:
        raw = self.raw(wanted)
        if self.kind(wanted) in (Kind.INTEGER, Kind.BOOLEAN) or self.kind(wanted).is_time:
            return raw.is_(None)
        text = self.sql.text(raw)
        is_plainly = raw.is_(None) | text.in_(_COMMON_BLANKS)
        return case((is_plainly, 1), (self.word(text).in_(MISSING_WORDS), 1), else_=0) == 1

    def unless_blank(self, text: Value) -> Value:
        """NULL for the commonest blanks, since a failed cast is slow."""
        return case((text.not_in(_COMMON_BLANKS), text))

    def commonest(self, wanted: Wanted) -> list[str]:
        """Values from the first rows, to try cheap readings on. They never change a result."""
        sample = [] if self.relation.is_costly else self.relation.sample(wanted)
        return [text for text, _ in Counter(sample).most_common()]
