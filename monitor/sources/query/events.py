"""A table of orders or outcomes, reduced to each patient's first and joined to the scores."""

from typing import Any

from sqlalchemy import Select, and_, case, column, false, func, select

from monitor.sources.cleaning.context import CleaningContext
from monitor.sources.cleaning.patients import as_join_text, patient_key
from monitor.sources.cleaning.timestamps import ParsedTime, Times
from monitor.sources.columns import ColumnRef, event_columns
from monitor.sources.engines.column_types import ColumnType
from monitor.sources.engines.expressions import Condition, Value, int_literal, one_if


class EventRows:
    """Expressions over the events' own rows."""

    def __init__(self, kind: str, scores: Times) -> None:
        study, relation = scores.context.study, scores.context.relation.events[kind]
        self.kind, self.scores = kind, scores.context
        self.time_ref, self.patient_ref = event_columns(kind, study)
        # Events are few beside scores, so they get the thorough reading at once.
        self.context = context = CleaningContext(relation, study, True, name=f"tm_{kind}")
        self.times = Times(context, [self.time_ref], scores.rules)
        self.time = self.times.read(self.time_ref)
        self.is_dated = and_(self.time.day.is_not(None), ~self.time.is_placeholder)
        self.is_unreadable = and_(self.time.day.is_(None), ~self._is_declared_missing())
        if relation.malformed is not None:
            is_malformed = func.coalesce(context.let(relation.malformed), 0) > int_literal(0)
            self.is_dated &= ~is_malformed
            self.is_unreadable |= is_malformed

        self._person = ColumnRef("columns.patient", str(study.columns.patient))
        kinds = {context.kind(self.patient_ref), self.scores.kind(self._person)}
        self._are_integers = kinds == {ColumnType.INTEGER}
        self.key = self._key(context, self.patient_ref)
        self.score_key = self._key(self.scores, self._person)

    def _is_declared_missing(self) -> Condition:
        """An event with a blank time happened all the same, unless the user says otherwise."""
        context, codes = self.context, self.context.missing_codes(self.time_ref)
        if not codes:
            return false()
        if "" in codes:
            return context.is_missing(self.time_ref)
        return context.let(one_if(context.is_one_of(self.time_ref, codes))) == int_literal(1)

    def _key(self, context: CleaningContext, ref: ColumnRef) -> Value:
        key = patient_key(context, ref)
        return key if self._are_integers else as_join_text(context, key)

    def join(self) -> tuple[ParsedTime, Value]:
        """On each score's row: the patient's first event, and 1 if any is unreadable."""
        time, steps = self.time, self.scores.steps
        if self._are_integers and steps.filters:  # an index can then find these patients' events
            recent = steps.filtered(self.scores.relation.fields[self._person].column)
            own = self.context.relation.fields[self.patient_ref].column
            self.context.steps.filters.append(own.in_(recent))
        parts = {
            "local": time.local,
            "day": time.day,
            "earliest": time.earliest,
            "latest": time.latest,
        }
        firsts = {name: case((self.is_dated, value)) for name, value in parts.items()}
        firsts["bare"] = case((and_(self.is_dated, self.times.is_bare(time)), time.local))
        firsts["unreadable"] = case((self.is_unreadable, int_literal(1)))
        named = {f"{self.kind}_{name}": value for name, value in firsts.items()}
        rows = self.context.steps.select({"event_key": self.key, **named}).subquery("tm_events")
        key = rows.c.event_key
        table = (
            select(key.label(f"{self.kind}_key"), *(func.min(rows.c[n]).label(n) for n in named))
            .where(key.is_not(None))
            .group_by(key)
            .cte(f"tm_first_{self.kind}")
        )
        local, day, earliest, latest, bare, unreadable = steps.look_up(self.score_key, table)
        return ParsedTime(self.time_ref, local, day, earliest, latest, bare == local), unreadable

    def audit(self, is_wanted: Condition) -> Select[Any]:
        """One row: the events, those unreadable, undated, of no patient, of an unscored one, and
        the patients who have both an event and a score."""
        state = {
            "event_key": self.key,
            "unreadable": one_if(self.is_unreadable),
            "dated": one_if(self.is_dated),
            "wanted": one_if(~self.is_dated | is_wanted),
        }
        rows = self.context.steps.select(state).subquery("tm_events")
        scored = self.scores.steps.only_filtered().select({"score_key": self.score_key}).distinct()
        known = scored.subquery("tm_scored")
        key, is_dated = rows.c.event_key, rows.c.dated == int_literal(1)
        totals = [
            func.count(),
            func.sum(rows.c.unreadable),
            func.sum(int_literal(1) - rows.c.dated - rows.c.unreadable),
            func.sum(one_if(is_dated & key.is_(None))),
            func.sum(one_if(is_dated & key.is_not(None) & known.c.score_key.is_(None))),
            func.count(case((is_dated, known.c.score_key)).distinct()),
        ]
        return (
            select(*(total.label(f"total{n}") for n, total in enumerate(totals)))
            .select_from(rows.outerjoin(known, key == known.c.score_key))
            .where(column("wanted") == int_literal(1))
        )
