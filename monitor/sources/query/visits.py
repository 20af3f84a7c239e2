"""Patients who are scored more than once, of whose scores one counts."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import FunctionElement, and_, case, func

from monitor.sources.cleaning.context import CleaningContext
from monitor.sources.cleaning.timestamps import ParsedTime
from monitor.sources.engines.expressions import Condition, Value, divide, floor, int_literal, one_if

GAP_STEP = 30  # days
NO_EARLIER_SCORE = -1


class Visits:
    """Among a patient's usable scores; those after treatment are already out."""

    def __init__(
        self,
        context: CleaningContext,
        patient: Value,
        time: ParsedTime | None,
        score: Value,
        *,
        reason: Value,
        place: Value,
        ties: Sequence[Value],
        is_other_version: Condition | None,
    ) -> None:
        keep = context.study.reading.repeats
        if time is None and keep != "highest":
            raise context.errors.error(
                "columns.patient",
                f"A patient's {keep} score cannot be told without a time column. Name one, or set "
                f"{context.errors.setting('reading.repeats', 'highest')}.",
            )
        by_time: list[Value] = [] if time is None else [time.earliest]
        orders: dict[str, list[Value]] = {
            "first": [*by_time, score.desc()],
            "last": [*(one.desc() for one in by_time), score.desc()],
            "highest": [score.desc(), *by_time],
        }
        order = [*orders[keep], *ties]
        if is_other_version is not None and time is not None:
            # Side by side, the version on trial may score a patient moments before the one in use.
            order = [*([time.day] if keep == "first" else []), one_if(is_other_version), *order]
        partition = [patient, reason] if keep == "first" else [patient, place, reason]

        def over(function: FunctionElement[Any]) -> Value:
            return context.let(function.over(partition_by=partition, order_by=order))

        is_usable = and_(reason == int_literal(0), patient.is_not(None))
        # The keys of a count that shows how soon patients are scored again.
        self.returns: dict[str, Value] = {}
        if time is None or keep != "first":
            self.is_repeat = and_(is_usable, over(func.row_number()) > int_literal(1))
            return
        # Each window function costs about half as much as the sort, so one serves for both.
        gap = time.day - over(func.lag(time.day))
        self.is_repeat = and_(is_usable, gap.is_not(None))
        steps = floor(divide(gap + int_literal(GAP_STEP - 1), GAP_STEP))
        is_soon = and_(is_usable, gap <= int_literal(1))
        self.returns = {
            "return_day": case((is_usable, time.day)),
            "return_gap": case((is_usable, func.coalesce(steps, int_literal(NO_EARLIER_SCORE)))),
            "is_soon": one_if(is_soon),
        }
        before, first = over(func.lag(time.earliest)), over(func.min(time.earliest))
        is_second = and_(before == first, time.earliest > before) | and_(
            over(func.row_number()) == int_literal(2),
            before == time.earliest,
            over(func.lag(score)) != score,
        )
        if is_other_version is not None:
            is_second &= ~is_other_version
        # A patient's second score, not a copy of the first, within a day of it.
        self.is_soon_second = one_if(and_(is_soon, is_second))
