"""Which of a stream's stays a rejected score has spoilt."""

from collections.abc import Collection
from typing import Any

from sqlalchemy import Select, case, func, or_, select

from monitor.sources.engines.expressions import float_literal, int_literal, one_if
from monitor.sources.query.decisions import Decisions
from monitor.sources.query.stays import seconds


def stays_by_rejection(decisions: Decisions, reasons: Collection[int]) -> Select[Any]:
    """Counts of stays by window, reason, band of the peak, and treatment.

    A stay has one of these reasons if its last score before any treatment does, since that may be
    the score that prompted it. Losing any other score hardly moves the threshold.
    """
    context, bins, waited = decisions.context, decisions.bins, decisions.waited
    assert decisions.stays and decisions.time and decisions.patient is not None
    assert waited is not None
    score = decisions.stays.scores.score
    is_rejected = decisions.own_reason.in_([int_literal(number) for number in reasons])
    columns = {
        "stay": case((or_(waited.is_(None), waited >= float_literal(0)), decisions.patient)),
        "place": decisions.place,
        "reason": case((is_rejected, decisions.own_reason)),
        "rejected_at": case((is_rejected, decisions.time.earliest)),
        "kept_at": case((~is_rejected, decisions.time.earliest)),
        "band": bins.for_survival(context.let(bins.number(context.sql, score))),
        "treated": one_if(waited <= seconds(decisions.study.follow_up)),
    }
    rows = context.steps.select(columns).subquery("tm_scores").c
    kept_at = func.max(rows.kept_at)
    has_lost_its_last = func.max(rows.rejected_at) > kept_at
    is_spoilt = or_(kept_at.is_(None), has_lost_its_last)
    stays = (
        select(
            func.min(rows.place).label("place"),
            func.coalesce(case((is_spoilt, func.max(rows.reason))), int_literal(0)).label("reason"),
            case((one_if(has_lost_its_last) == int_literal(0), func.max(rows.band))).label("band"),
            func.max(rows.treated).label("treated"),
        )
        .where(rows.stay.is_not(None))
        .group_by(rows.stay)
        .subquery("tm_stays")
    )
    return select(*stays.c, func.count()).group_by(*stays.c)
