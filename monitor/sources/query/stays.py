"""A stream of scores: each row gets the facts of its stay, and the first stands for it."""

from datetime import timedelta
from typing import Any

from sqlalchemy import FunctionElement, and_, case, func, or_

from monitor.sources.cleaning.context import CleaningContext
from monitor.sources.engines.expressions import Condition, Value, float_literal, int_literal, one_if


def seconds(length: timedelta) -> Value:
    return float_literal(length.total_seconds())


class Stays:
    """Two rounds of window functions: one along each stay's scores, and one over all of them."""

    def __init__(
        self,
        context: CleaningContext,
        partition: list[Value],
        time: Value,
        score: Value,
        *,
        place: Value,
        treatment: Value,
        outcome: Value | None,
    ) -> None:
        self._let, self._partition, study = context.let, partition, context.study
        self._order: list[Value] = [time, score.desc()]
        self.time, self.score, self.outcome_time = time, score, outcome

        self.is_first = self._along(func.row_number()) == int_literal(1)
        self.place = self._along(func.min(place), (None, 0))
        start = self._along(func.min(time), (None, 0))
        self.highest_before = self._along(func.max(score), (None, -1))
        self.score_before = self._along(func.lag(score))
        time_before = self._along(func.lag(time))
        self.treatment_time = treated_at = self._along(func.min(treatment), (None, None))

        # A long stay is cut short, so that its window can close.
        end = start + seconds(study.reading.max_stay)
        self.is_followed = time <= end
        self.since_last = func.coalesce(time - time_before, float_literal(0))
        self.was_treated_before = treated_at < start
        self.is_record = or_(self.highest_before.is_(None), score > self.highest_before)
        is_untreated = self._until(treated_at)
        self.is_move = and_(is_untreated, self.is_record)

        self.peak = self._highest(is_untreated, score)
        self.previous = self._highest(self.is_move, self.highest_before)
        at_peak = and_(is_untreated, score >= func.coalesce(self.highest_before, score))
        waited = treated_at - self._highest(at_peak, time)
        # A later treatment was not prompted by that score. It ends the stay as a discharge does.
        is_in_time = waited <= seconds(study.follow_up)
        self.treated = self._let(one_if(and_(treated_at <= end, is_in_time)))
        self.was_treated_late = and_(treated_at <= end, ~is_in_time)
        self.is_treated_in_stay = treated_at <= end
        self.outcome_peak = func.coalesce(self._highest(self._until(outcome), score), score)
        self.last_time = self._highest(self.is_followed, time)

    def of_stay(self, value: Value) -> Value:
        """As it is on the stay's first row."""
        return self._along(func.first_value(self._let(value)), (None, 0))

    def highest_in_stay(self, value: Value) -> Value:
        return self._highest(self.is_followed, value)

    def _until(self, event: Value | None) -> Condition:
        if event is None:
            return self.is_followed
        return and_(self.is_followed, or_(event.is_(None), self.time <= event))

    def _along(
        self, function: FunctionElement[Any], rows: tuple[int | None, int | None] | None = None
    ) -> Value:
        return self._let(
            function.over(partition_by=self._partition, order_by=self._order, rows=rows)
        )

    def _highest(self, where: Condition, value: Value) -> Value:
        return self._let(func.max(case((where, value))).over(partition_by=self._partition))
