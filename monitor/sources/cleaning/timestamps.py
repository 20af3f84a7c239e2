"""Times of any type, as seconds and days since 1970 in the model's time zone."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import cached_property

from sqlalchemy import and_, case, false, func, literal, or_, true

from monitor.config.source import DateOrder
from monitor.sources.cleaning import date_formats
from monitor.sources.cleaning.context import MISSING_WORDS, CleaningContext
from monitor.sources.cleaning.date_order import date_order
from monitor.sources.cleaning.timezones import ZoneRules
from monitor.sources.columns import ColumnRef
from monitor.sources.engines.column_types import ColumnType
from monitor.sources.engines.expressions import (
    DAY,
    Condition,
    Value,
    divide,
    float_literal,
    floor,
    int_literal,
    one_if,
)

EPOCH = date(1970, 1, 1)
# Times outside these days are placeholders, such as 1900-01-01 and 9999-12-31.
FIRST_DAY, END_DAY = date(1901, 1, 2), date(2262, 1, 1)
# Only de-identified dates, shifted ahead on purpose, come after this day.
_SHIFTED_FROM = date(2201, 1, 1)
# Seconds since 1970 that were read as milliseconds fall in its first month.
LAST_EPOCH_DAY = 31
# So are the zeros of SAS and of Unix time (west of Greenwich too), and two favourite far days.
_PLACEHOLDERS = ("1960-01-01", "1969-12-31", "1970-01-01", "2079-06-06", "2099-12-31")
_WEEK = timedelta(days=7)
_ANY_OFFSET = timedelta(days=2)  # from UTC


def day_number(day: date) -> int:
    return (day - EPOCH).days


@dataclass(frozen=True)
class ParsedTime:
    ref: ColumnRef
    local: Value  # seconds by the model's wall clock; NULL if missing or unreadable
    day: Value
    earliest: Value  # seconds in UTC; the two differ in an hour that a clock change repeats
    latest: Value
    is_bare: Condition | None = None  # given for a time from another table
    follows: Value | None = None  # for a treatment, the day of its score

    @property
    def is_placeholder(self) -> Condition:
        named = [int_literal(day_number(date.fromisoformat(day))) for day in _PLACEHOLDERS]
        is_impossible: Condition = ~self.day.between(
            int_literal(day_number(FIRST_DAY)), int_literal(day_number(END_DAY) - 1)
        )
        is_impossible |= self.day.between(int_literal(0), int_literal(LAST_EPOCH_DAY))
        if self.follows is not None:
            is_shifted = self.day >= int_literal(day_number(_SHIFTED_FROM))
            is_impossible |= is_shifted & (self.day - self.follows > int_literal(20 * 365))
        first, last = LAST_EPOCH_DAY + 1, day_number(date(2079, 1, 1))
        is_far = ~self.day.between(int_literal(first), int_literal(last))  # a cheap first test
        return and_(is_far, or_(is_impossible, self.day.in_(named)))


class Times:
    """Reads a source's time columns, which share one order of day and month."""

    def __init__(
        self, context: CleaningContext, columns: Sequence[ColumnRef], rules: ZoneRules
    ) -> None:
        self.context, self.rules = context, rules
        self._compares_times = len(columns) > 1
        self._texts = [ref for ref in columns if not context.kind(ref).is_time]

    def read(self, ref: ColumnRef) -> ParsedTime:
        context, kind = self.context, self.context.kind(ref)
        if not kind.is_time:
            return self._from_text(ref)
        seconds = context.sql.seconds(context.raw(ref), kind)
        return self._moment(
            ref, *((None, seconds) if kind is ColumnType.INSTANT else (seconds, None))
        )

    def between(self, start: ParsedTime, end: ParsedTime) -> Value:
        """In seconds: as elapsed, or by whole calendar days if either is a bare date."""
        elapsed = end.earliest - start.earliest
        if not self.rules.is_fixed:
            # A time that a clock change skips or repeats must not put the two out of order.
            is_skipped = self.rules.local(start.earliest) > start.local + float_literal(1)
            if_negative = case(
                (is_skipped, end.local - start.local), else_=end.latest - start.earliest
            )
            elapsed = case((elapsed < float_literal(0), if_negative), else_=elapsed)
        by_calendar = or_(self.is_bare(start), self.is_bare(end))
        if self.context.study.follow_up >= _WEEK:
            # Midnight on the same day is then a date among times. On a ward it is a dosing time.
            by_calendar = or_(by_calendar, end.local == start.day * int_literal(DAY))
        return case((by_calendar, (end.day - start.day) * int_literal(DAY)), else_=elapsed)

    def is_bare(self, moment: ParsedTime) -> Condition:
        """A date with no time of day, even where it is stored as a time at midnight."""
        context, ref = self.context, moment.ref
        if moment.is_bare is not None:
            return moment.is_bare
        if context.kind(ref) is ColumnType.DATE:
            return true()
        is_midnight = moment.local == moment.day * int_literal(DAY)
        if self.holds_dates(ref):
            return is_midnight
        if context.kind(ref).is_time:
            return false()
        return and_(is_midnight, ~context.text(ref).like("%:%"))

    def holds_dates(self, ref: ColumnRef) -> bool:
        """As far as the first rows show."""
        if self.context.kind(ref) is ColumnType.DATE or self._holds_utc_dates(ref):
            return True
        return not date_formats.shows_time_of_day(self.context.relation.sample(ref))

    def _holds_utc_dates(self, ref: ColumnRef) -> bool:
        """Dates of events stored as midnights in UTC, which a zone would move to the day before."""
        if ref.key == "columns.time" or self.context.kind(ref) is ColumnType.DATE:
            return False
        sample = [t for t in self.context.relation.sample(ref) if t.lower() not in MISSING_WORDS]
        try:
            moments = [datetime.fromisoformat(text) for text in sample]
        except ValueError:
            return False
        return len(moments) > 2 and all(m.tzinfo and not m.timestamp() % DAY for m in moments)

    def skip_before(self, ref: ColumnRef, start: date) -> None:
        """Leave earlier rows unread where an index can find the others, undated ones included."""
        if bounds := self._bounds(ref, start):
            column, (old, recent) = self.context.relation.fields[ref].column, bounds
            self.context.steps.filters.append(or_(column >= recent, column < old, column.is_(None)))

    def has_row_before(self, ref: ColumnRef, day: date) -> bool:
        """Whether `skip_before` would skip any."""
        relation = self.context.relation
        if day <= EPOCH or not (bounds := self._bounds(ref, day)):
            return False
        column, (old, recent) = relation.fields[ref].column, bounds
        return relation.has_row(column >= old, column < recent)

    def _bounds(self, ref: ColumnRef, start: date) -> tuple[Value, Value] | None:
        """Every value of the column from the first up to the second is a time before `start`."""
        context = self.context
        field = context.relation.fields[ref]
        if field.kind not in (ColumnType.DATE, ColumnType.TIMESTAMP):  # perhaps in another zone
            start -= _ANY_OFFSET
        if field.kind.is_time:
            return context.sql.day(EPOCH + _ANY_OFFSET), context.sql.day(start)
        if field.kind is ColumnType.INTEGER:
            return int_literal(19_700_103), int_literal(int(f"{start:%Y%m%d}"))
        if context.sql.has_untyped_columns:
            # Text that sorts between these begins with its year, whatever the column's other forms.
            return literal("2000-"), literal(start.isoformat())
        return None

    @cached_property
    def _order(self) -> DateOrder | None:
        return date_order(self.context, self._texts)

    def _from_text(self, ref: ColumnRef) -> ParsedTime:
        context, let = self.context, self.context.let
        if not context.sql.has_regex:
            raise context.errors.error(
                ref.key,
                f'"{ref.name}" is not a date or time column, and this engine cannot read one '
                "from text safely. Cast it in a `query`.",
            )
        text = let(context.unless_blank(context.text(ref)))
        # A sparse column may be empty in the first rows; another time column is the best guide.
        sample = next(filter(None, map(context.relation.sample, [ref, *self._texts])), [])
        formats = date_formats.quick_formats(sample, self._order)
        quick = context.sql.quick_seconds(text, formats) if formats else None
        if quick is None:
            parsed = date_formats.parse(context, text, self._order)
            if not context.full_scan:  # a later row may need an order, or contradict this one
                needs_order = context.sql.matches(text, f"^ *{date_formats.NUMERIC}")
                context.unparsed_rows.append(parsed.wall.is_(None) & needs_order)
            return self._moment(ref, parsed.wall, parsed.wall - parsed.offset)
        # Placeholders are left in, but a year of two digits must not be taken for the year 22.
        quick = let(quick)
        quick = let(case((quick > float_literal(day_number(date(1000, 1, 1)) * DAY), quick)))
        is_utc = "%z" in formats[0]
        if not context.full_scan:
            # In a CASE, so that only the few rows left over meet the slow pattern.
            left_over = case(
                (quick.is_(None) & text.is_not(None), one_if(date_formats.may_parse(context, text)))
            )
            context.unparsed_rows.append(left_over == int_literal(1))
            return self._moment(ref, *((None, quick) if is_utc else (quick, None)))
        parsed = date_formats.parse(context, case((quick.is_(None), text)), self._order)
        utc = parsed.wall - parsed.offset
        if is_utc:
            return self._moment(ref, parsed.wall, func.coalesce(quick, utc))
        return self._moment(ref, func.coalesce(quick, parsed.wall), utc)

    def _moment(self, ref: ColumnRef, wall: Value | None, utc: Value | None) -> ParsedTime:
        """From a row's time in UTC where it has one, and else from its wall-clock time."""
        let, rules = self.context.let, self.rules
        readings = []
        if utc is not None:
            utc = let(utc)
            local = rules.local(utc)
            if self._holds_utc_dates(ref):
                local = case((utc == floor(divide(utc, DAY)) * int_literal(DAY), utc), else_=local)
            readings.append((local, utc, utc))
        if wall is not None:
            # Each step costs time, and most sources need only the day.
            wall = let(wall) if self._compares_times else wall
            readings.append((wall, rules.utc(wall), rules.utc(wall, later=True)))
        local, earliest, latest = (
            func.coalesce(*forms) if len(forms) > 1 else forms[0]
            for forms in zip(*readings, strict=True)
        )
        day = let(floor(divide(local, DAY)))
        local, earliest, latest = let(local), let(earliest), let(latest)
        return ParsedTime(ref, local, day, earliest, latest)
