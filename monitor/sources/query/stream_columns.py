"""The keys and measures that a stream adds to the tally query."""

from sqlalchemy import and_, case, true

from monitor.sources.engines.expressions import (
    Condition,
    Value,
    divide,
    float_literal,
    floor,
    int_literal,
    one_if,
)
from monitor.sources.engines.functions import Ln
from monitor.sources.query.decisions import Decisions
from monitor.sources.query.stays import cutoffs_reached
from monitor.stats.alert_burden import TIME_BIN_WIDTH

MOVE_KEYS = ("move_window", "previous_bin", "move_bin")
MOVE_MEASURES = (
    "n",
    "previous_sum",
    "move_sum",
    "move_treated",
    "treated_previous_sum",
    "treated_move_sum",
)
# `reached` counts the cut-offs at or below a score.
ALERT_KEYS = ("stay_window", "reached", "reached_before", "most_reached", "wait", "lead_time")


def stream_columns(decisions: Decisions) -> dict[str, Value]:
    stays, bins, context = decisions.stays, decisions.bins, decisions.context
    assert stays is not None

    def number(score: Value) -> Value:
        return case((score.is_not(None), context.let(bins.number(context.sql, score))))

    def fine(score: Value) -> Value:
        return bins.split_at_cutoffs(number(score), score)

    def coarse(score: Value) -> Value:
        return bins.split_at_cutoffs(bins.for_panels(number(score)), score)

    scores, crossings = stays.scores, decisions.crossings
    is_move = and_(decisions.stay_is_counted, stays.is_move)
    score, previous = (
        context.let(case((is_move, one))) for one in (scores.score, scores.highest_before)
    )
    treated = one_if(and_(stays.treated == int_literal(1), score == stays.peak))
    is_counted = decisions.reason == int_literal(0)
    earlier = context.let(case((and_(is_counted, stays.treated == int_literal(1)), stays.previous)))
    outcome_peak = stays.peak_before(decisions.outcome_time)
    now, before_record = crossings.reached, cutoffs_reached(bins, scores.highest_before, true())
    most = context.let(case((stays.is_record, before_record), else_=now))

    def wait_bin(until: Value | None, counts: Condition) -> Value:
        if until is None:
            return case((now < int_literal(0), float_literal(0)))
        minutes = divide(until - scores.time, 60)
        size = floor(divide(Ln(minutes + float_literal(1)), TIME_BIN_WIDTH))
        return case((and_(now > most, until >= scores.time, counts), size))

    outcome = int_literal(0) if decisions.outcome is None else decisions.outcome
    return {
        "move_window": case((is_move, scores.place)),
        "previous_bin": fine(previous),
        "move_bin": fine(score),
        "previous_sum": previous,
        "move_sum": score,
        "move_treated": treated,
        "treated_previous_sum": previous * treated,
        "treated_move_sum": score * treated,
        "outcome_bin": fine(context.let(case((is_counted, outcome_peak)))),
        "outcome_peak_sum": outcome_peak,
        "treated_outcome_peak_sum": outcome_peak * stays.treated,
        "panel_bin": coarse(context.let(case((is_counted, stays.peak)))),
        "earlier_bin": coarse(earlier),
        "earlier_sum": earlier,
        "stay_window": crossings.window,
        "reached": now,
        "reached_before": crossings.reached_before,
        "most_reached": most,
        "wait": wait_bin(scores.treatment_time, stays.is_treated_in_stay),
        "lead_time": wait_bin(decisions.outcome_time, outcome == int_literal(1)),
        "seconds": case((stays.is_first, stays.last_time - scores.start), else_=float_literal(0)),
    }
