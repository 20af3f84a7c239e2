"""Finds dates that stand for "never" or "not known" among the times of treatment."""

import re
from collections import Counter
from collections.abc import Sequence

from sqlalchemy import func, select

from monitor.counts import added
from monitor.errors import SourceError
from monitor.sources.cleaning.context import CleaningContext
from monitor.sources.cleaning.timestamps import LAST_EPOCH_DAY
from monitor.sources.columns import ColumnRef
from monitor.sources.engines.expressions import int_literal, one_if
from monitor.sources.query import reasons as reason
from monitor.sources.query.plan import Plan
from monitor.sources.request import Request
from monitor.sources.tallies.missing_codes import TWENTY_YEARS, may_have_codes
from monitor.sources.tallies.offending_values import (
    missing_setting,
    quoted_list,
)
from monitor.sources.tallies.row_counts import STRAY_ROWS, STRAY_SHARE, RowCounts

EPOCH_ADVICE = (
    "has times in January 1970, as when seconds since 1970 are read as milliseconds. Convert the "
    "column with the right unit, and export it again."
)


def treatment_codes_error(
    plan: Plan, row_counts: RowCounts, request: Request
) -> SourceError | None:
    """A code long before the score excludes its rows, and two codes cannot both mean untreated."""
    decisions, context = plan.decisions, plan.context
    score, treatment = decisions.time, decisions.treatment
    if score is None or treatment is None or not may_have_codes(plan, treatment.ref):
        return None
    ref, earlier = treatment.ref, added(row_counts.excluded).get(reason.TREATED_BEFORE, 0)
    is_untreated = decisions.study.reading.placeholder_treatment == "untreated"
    if not (
        is_untreated
        or earlier > max(STRAY_ROWS, STRAY_SHARE * row_counts.total / 2)
        or _repeats_far_years(context.relation.sample(ref), request.now.year)
    ):
        return None
    is_far = ~(treatment.day - score.day).between(
        int_literal(-TWENTY_YEARS), int_literal(TWENTY_YEARS)
    )
    columns = {
        "day": treatment.day,
        "is_placeholder": one_if(treatment.is_placeholder),
        "is_earlier": one_if(treatment.day < score.day),
        "is_far": one_if(is_far),
        "written": context.sql.trim(context.text(ref)),
    }
    rows = context.steps.select(columns).subquery("tm_days").c
    statement = (
        select(rows.day, rows.is_placeholder, rows.is_earlier, func.min(rows.written), func.count())
        .where(rows.is_far == int_literal(1))
        .group_by(rows.day, rows.is_placeholder, rows.is_earlier)
        .order_by(func.count().desc(), rows.day)
    )
    days = context.relation.rows(statement.limit(100))
    if sum(n for day, *_, n in days if 0 < day <= LAST_EPOCH_DAY) > STRAY_ROWS:
        return context.errors.error(ref.key, f'"{ref.name}" {EPOCH_ADVICE}')
    in_all = sum(n for *_, n in days)
    excluding, untreated = [], []
    for _, is_placeholder, is_earlier, written, n in days:
        if n > max(STRAY_ROWS, in_all / 100):
            if is_earlier and not is_placeholder:
                excluding += [written] * (n > earlier / 4)
            elif is_untreated or not is_placeholder:
                untreated.append(written)
    if not excluding and len(untreated) < 2:
        return None
    return context.errors.error(
        ref.key,
        f'"{ref.name}" holds {quoted_list(excluding + untreated)} in place of a date. '
        + treatment_codes_advice(context, ref),
    )


def treatment_codes_advice(context: CleaningContext, ref: ColumnRef) -> str:
    never = context.errors.setting("reading.untreated_values", "VALUE")
    unknown = missing_setting(context, ref, ["VALUE"])
    return f"List what means not treated with {never}, and what means not known with {unknown}."


def _repeats_far_years(sample: Sequence[str], this_year: int) -> bool:
    repeated = (text for text, n in Counter(sample).items() if n > STRAY_ROWS)
    years = (re.search(r"(?<![\d.+])[2-9]\d{3}(?!\d)", text) for text in repeated)
    return sum(int(year[0]) > this_year + 15 for year in years if year) > 1
