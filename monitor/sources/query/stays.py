"""A stream of scores: each row gets the facts of its stay, and the first stands for it."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any, NamedTuple

from sqlalchemy import FunctionElement, and_, case, func, or_

from monitor.sources.cleaning.context import CleaningContext
from monitor.sources.engines.expressions import (
    Condition,
    Value,
    edges_reached,
    float_literal,
    int_literal,
    one_if,
)
from monitor.sources.query.bins import Bins
from monitor.stats.alert_burden import with_candidates


def seconds(length: timedelta) -> Value:
    return float_literal(length.total_seconds())


class Scores:
    """One round of window functions along each stay's scores. It is most of a stream's cost."""

    def __init__(
        self,
        context: CleaningContext,
        partition: list[Value],
        time: Value,
        score: Value,
        *,
        place: Value,
        treatment: Value,
    ) -> None:
        self.context, self.partition, self.time, self.score = context, partition, time, score
        self.place = self.lowest(place)
        self.start = self.lowest(time)
        self.treatment_time = self.lowest(treatment)
        self.was_treated_before = self.treatment_time < self.start
        # A long stay is cut short, so that its window can close.
        self.end = self.start + seconds(context.study.reading.max_stay)
        self.is_followed = time <= self.end
        self.highest_before = self._along(func.max(score), (None, -1))
        self.score_before = self._along(func.lag(score))
        next_time = self._along(func.lead(time))
        self.is_last = and_(self.is_followed, or_(next_time.is_(None), next_time > self.end))
        self.is_at_peak = score >= func.coalesce(self.highest_before, score)

    def merge_others(self, *, keeps: Condition, flag: Value | None, by: Sequence[Value]) -> None:
        """Few scores matter to a stay: its highs so far, its last, and where its flag changes."""
        matters = [keeps, self.is_at_peak, self.is_last]
        matters += [] if flag is None else [flag != self._along(func.lag(flag))]
        self.context.steps.merge_rows(unless=or_(*matters), by=by)

    def lowest(self, value: Value) -> Value:
        return self._along(func.min(value), (None, None))

    def _along(
        self, function: FunctionElement[Any], rows: tuple[int | None, int | None] | None = None
    ) -> Value:
        order: list[Value] = [self.time, self.score.desc()]
        return self.context.let(
            function.over(partition_by=self.partition, order_by=order, rows=rows)
        )


class Crossings(NamedTuple):
    """Where a score rises: how many cut-offs it reaches, and how many the one before it did."""

    window: Value  # of the stay; NULL unless it is counted and still followed
    reached: Value
    reached_before: Value

    @classmethod
    def of(cls, scores: Scores, bins: Bins, is_counted: Condition) -> Crossings:
        score, before, let = scores.score, scores.score_before, scores.context.let
        rises = or_(before.is_(None), score > before)
        return cls(
            let(case((and_(is_counted, scores.is_followed), scores.place))),
            *(let(cutoffs_reached(bins, one, rises)) for one in (score, before)),
        )


def cutoffs_reached(bins: Bins, score: Value, where: Condition) -> Value:
    edges = [bins.least(cutoff) for cutoff in with_candidates(bins.cutoffs, bins.scale)]
    reached = edges_reached(score, edges)
    return case((and_(where, score.is_not(None)), reached), else_=int_literal(0))


class Stays:
    """A second round, on the rows left by `Scores.merge_others`."""

    def __init__(self, scores: Scores, outcome: Value | None) -> None:
        context, time, score = scores.context, scores.time, scores.score
        # Waiting for the outcome puts every function into one round.
        self._after = [] if outcome is None else [outcome]
        self.scores, self._steps = scores, context.steps
        highest_before, treated_at = scores.highest_before, scores.treatment_time
        self.is_first = and_(self._steps.after_merge(score).is_not(None), highest_before.is_(None))
        self.is_record = or_(self.is_first, score > highest_before)
        is_untreated = self._until(treated_at)
        self.is_move = and_(is_untreated, self.is_record)

        self.peak = self._highest(is_untreated, score)
        self.previous = self._highest(self.is_move, highest_before)
        waited = treated_at - self._highest(and_(is_untreated, scores.is_at_peak), time)
        # A later treatment was not prompted by that score. It ends the stay as a discharge does.
        is_in_time = waited <= seconds(context.study.follow_up)
        self.is_treated_in_stay = treated_at <= scores.end
        self.treated = context.let(one_if(and_(self.is_treated_in_stay, is_in_time)))
        self.was_treated_late = and_(self.is_treated_in_stay, ~is_in_time)
        self.last_time = self.highest_in_stay(time)

    def of_stay(self, value: Value) -> Value:
        """As it is on the stay's first row."""
        return self._highest(self.is_first, self.scores.context.let(value))

    def highest_in_stay(self, value: Value) -> Value:
        return self._highest(self.scores.is_followed, value)

    def peak_before(self, event: Value | None) -> Value:
        score = self.scores.score
        return func.coalesce(self._highest(self._until(event), score), score)

    def _until(self, event: Value | None) -> Condition:
        if event is None:
            return self.scores.is_followed
        return and_(self.scores.is_followed, or_(event.is_(None), self.scores.time <= event))

    def _highest(self, where: Condition, value: Value) -> Value:
        highest = func.max(case((where, value))).over(partition_by=self.scores.partition)
        return self._steps.after_merge(highest, *self._after)
