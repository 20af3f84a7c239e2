"""Whether leaving out the rejected rows moves the result, because they differ from the rest."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from sqlalchemy import case

from monitor.errors import SourceError
from monitor.sources.engines.expressions import int_literal, one_if
from monitor.sources.query import reasons as reason
from monitor.sources.query.events import EventRows
from monitor.sources.query.plan import WINDOW, WINDOW_INDEX, Aggregate, Plan
from monitor.sources.query.rejected_stays import stays_by_rejection
from monitor.sources.tallies.event_counts import unreadable_events_error
from monitor.sources.tallies.fetch import QueryResult
from monitor.sources.tallies.offending_values import (
    codes_among,
    described,
    missing_setting,
    values_where,
)
from monitor.sources.tallies.row_counts import STRAY_ROWS, STRAY_SHARE, RowCounts
from monitor.stats.selection_bias import (
    MAX_LOG_ODDS_SHIFT,
    MAX_SHARE_SHIFT,
    Rows,
    difference,
    log_odds_shift,
)
from monitor.stats.tally import Bools, Floats

# The reasons that are checked, with the column at fault. The equations' inputs are not among
# them: a patient without those is outside the cohort.
ROLES = {
    reason.ROW_CUT_SHORT: None,
    reason.EXTRA_FIELDS: None,
    reason.TIME_MISSING: "time",
    reason.TIME_UNREADABLE: "time",
    reason.TIME_PLACEHOLDER: "time",
    reason.OFF_SCALE: "score",
    reason.SCORE_MISSING: "score",
    reason.SCORE_UNREADABLE: "score",
    reason.FLAG_MISSING: "treated",
    reason.FLAG_UNREADABLE: "treated",
    reason.TREATMENT_MISSING: "treated_at",
    reason.TREATMENT_UNREADABLE: "treated_at",
    reason.TREATMENT_PLACEHOLDER: "treated_at",
    reason.EVENT_UNREADABLE: "treated_at",
}
# A time that cannot be read is not blank, so these patients were probably treated.
_PROBABLY_TREATED = (reason.TREATMENT_UNREADABLE, reason.EVENT_UNREADABLE)
_MISSING = (
    reason.TIME_MISSING,
    reason.SCORE_MISSING,
    reason.FLAG_MISSING,
    reason.TREATMENT_MISSING,
)
_NO_TIME = "outcome time missing"
BAD_ROWS_ADVICE = (
    "The usual cause is a delimiter or line break in free text. Export the file with its text in "
    "quotes, or without that column."
)


class Bias(NamedTuple):
    windows: Collection[int] = ()  # those that are biased each by itself
    error: SourceError | None = None
    must_stop: bool = False


def find_bias(plan: Plan, row_counts: RowCounts, treated_share: float) -> Bias:
    """Takes a second query, but only if there are enough rejected rows to matter."""
    rejected = np.sum([row_counts.by_window(phrase) for phrase in ROLES], axis=0)
    harmless = min(MAX_LOG_ODDS_SHIFT * min(treated_share, 1 - treated_share), MAX_SHARE_SHIFT)
    if plan.decisions.stays:  # the totals are of scores, and one score can spoil a stay
        harmless *= row_counts.counted / max(row_counts.total, 1)
    may_matter = (rejected >= STRAY_ROWS) & (rejected > harmless * row_counts.window_totals)
    in_all = sum(map(row_counts.rows, ROLES))
    if not row_counts.counted or not (
        may_matter.any() or in_all >= max(STRAY_ROWS, harmless * row_counts.total)
    ):
        return Bias()
    index, phrases, rows = _fetch(plan, len(rejected))
    is_kept, is_rejected = phrases == "", np.isin(phrases, list(ROLES))

    def differs(cells: Bools, left_out: Bools = is_rejected) -> str | None:
        return difference(rows.where(cells & is_kept), rows.where(cells & left_out))

    biased = [int(w) for w in np.flatnonzero(may_matter) if differs(index == w)]
    is_undeclared = is_rejected & ~np.isin(phrases, _declared(plan))
    if row_counts.are_few(biased):
        # Bad loads are data faults in their own windows. Only a lasting bias stops the count.
        scopes = [~np.isin(index, biased), *(index == window for window in biased)]
        stopping = scopes[:1]
    else:
        scopes = stopping = [np.ones(len(index), bool), *(index == window for window in biased)]
    for cells, left_out, must_stop in [
        *((cells, is_undeclared, True) for cells in stopping),
        *((cells, is_rejected, False) for cells in scopes),
    ]:
        if how := differs(cells, left_out):
            found = sorted(set(phrases[cells & left_out]))
            alone = [p for p in found if differs(cells, phrases == p)]
            phrase = max(alone or found, key=lambda p: rows.n[cells & (phrases == p)].sum())
            return Bias(biased, _error(plan, str(phrase), how), must_stop)
    return Bias()


def _declared(plan: Plan) -> list[str]:
    """The reasons for which the user has said that rows are to be left out."""
    roles, reading = plan.decisions.required.roles, plan.decisions.study.reading
    refs = {phrase: roles.get(ROLES[phrase] or "") for phrase in _MISSING}
    declared = [
        phrase
        for phrase, ref in refs.items()
        if ref and {*plan.context.missing_codes(ref)} - {"none"}
    ]
    if reading.treated_values and reading.untreated_values:
        declared += [reason.FLAG_MISSING, reason.FLAG_UNREADABLE]
    return declared


def _fetch(plan: Plan, windows: int) -> tuple[Floats, np.ndarray, Rows]:
    """Each cell's window, its reason for rejection if any, and its rows."""
    decisions = plan.decisions
    index, reasons, band, treated, n = _stay_cells(plan) if decisions.stays else _row_cells(plan)
    # Excluded rows count as kept, since some of the rejected ones would have been excluded too.
    names = ["", *(one.phrase if one.kind == "rejected" else "" for one in decisions.reasons)]
    phrases = np.array(names)[reasons.astype(int)]
    treated = np.where(treated >= 0, treated, np.nan)
    if "treated" not in decisions.required.roles:
        treated[np.isnan(index) | (phrases == reason.TREATMENT_MISSING)] = np.nan
        treated[np.isin(phrases, _PROBABLY_TREATED)] = 1
    keep = ~((index < 0) | (index >= windows))
    return index[keep], phrases[keep], Rows(band, treated, n).where(keep)


def _row_cells(plan: Plan) -> list[Floats]:
    decisions, context = plan.decisions, plan.context
    score_bin = context.let(decisions.bins.number(context.sql, decisions.score))
    keys = {
        "bias_reason": decisions.reason,
        "bias_band": case((decisions.score.is_not(None), decisions.bins.for_survival(score_bin))),
        "bias_treated": decisions.treated,
    }
    plan.columns |= keys
    aggregate = Aggregate((WINDOW_INDEX, *keys), ("n",))
    table = QueryResult(plan, only=[aggregate])[aggregate]
    return [table[name] for name in (*aggregate.keys, "n")]


def _stay_cells(plan: Plan) -> list[Floats]:
    checked = [n for n, one in enumerate(plan.decisions.reasons, 1) if one.phrase in ROLES]
    rows = plan.context.relation.rows(stays_by_rejection(plan.decisions, checked))
    return list(np.array(rows, dtype=float).reshape(-1, 5).T)


def _error(plan: Plan, phrase: str, how: str) -> SourceError:
    decisions, context, role = plan.decisions, plan.context, ROLES[phrase]
    rows = "stays whose last score before any treatment is" if decisions.stays else "rows"
    finding = f'The {rows} rejected as "{phrase}" {how}'
    if phrase in _PROBABLY_TREATED:
        finding = f'The rows rejected as "{phrase}" may be many of the treated'
    finding += ", so leaving them out biases the result."
    if phrase == reason.EVENT_UNREADABLE:
        return unreadable_events_error(EventRows("treatment", decisions.times), finding)
    if role is None:
        return context.errors.error("source.file", f"{finding} {BAD_ROWS_ADVICE}")
    ref = decisions.required.roles[role]
    if phrase in _declared(plan):
        return context.errors.error(
            ref.key,
            f'The rows in which "{ref.name}" is missing {how}. The result describes the rest.',
        )
    values = values_where(
        context, ref, decisions.own_reason == int_literal(decisions.number_of(phrase))
    )
    codes = ["blank"] if phrase in _MISSING else codes_among(values) or ["VALUE"]
    advice = f"or, to leave them out knowingly, set {missing_setting(context, ref, codes)}."
    if role == "treated_at":
        never = context.errors.setting("reading.untreated_values", "VALUE")
        advice += f" For a value that means not treated, set {never}."
    return context.errors.error(
        ref.key, f'{finding} See "{ref.name}". {described(values)} Fix those values {advice}'
    )


def find_outcome_bias(plan: Plan, row_counts: RowCounts, outcomes: int) -> Bias:
    """One unreadable event makes a patient's outcome unknown, though they probably had it."""
    lost = row_counts.rows(reason.OUTCOME_UNREADABLE)
    if not plan.decisions.study.events.outcome or lost <= max(STRAY_ROWS, STRAY_SHARE * outcomes):
        return Bias()
    finding = (
        "Many of the patients with the outcome have an event whose time is blank or cannot be "
        "read, so leaving them out biases the outcome figures."
    )
    events = EventRows("outcome", plan.decisions.times)
    return Bias(error=unreadable_events_error(events, finding), must_stop=True)


def find_survival_bias(plan: Plan, row_counts: RowCounts) -> Bias:
    """Whether the rows without an outcome time differ in their outcomes."""
    decisions, context, outcome = plan.decisions, plan.context, plan.decisions.outcome
    if (
        outcome is None
        or "outcome" not in decisions.flags
        or row_counts.rows(_NO_TIME) < STRAY_ROWS
    ):
        return Bias()
    plan.columns |= {"bias_lost": one_if(decisions.notes[_NO_TIME]), "bias_outcome": outcome}
    aggregate = Aggregate((WINDOW, "bias_lost", "bias_outcome"), ("n",))
    table = QueryResult(plan, only=[aggregate])[aggregate]
    n, has_time, outcomes = table["n"], table["bias_lost"] == 0, table["bias_outcome"]
    kept, lost = (
        np.array([[n[part & (outcomes >= 0)].sum()], [n[part & (outcomes == 1)].sum()]])
        for part in (has_time, ~has_time)
    )
    if not kept[0, 0] or not (shift := log_odds_shift(kept, lost)):
        return Bias()
    ref = decisions.required.roles["outcome_time"]
    is_lost = decisions.window.is_not(None) & decisions.notes[_NO_TIME]
    values = values_where(context, ref, is_lost & ~context.is_missing(ref))
    finding = (
        f'The rows in which "{ref.name}" is missing or below zero had the outcome '
        f"{'more' if shift > 0 else 'less'} often than the rest, so leaving them out biases the "
        "figures that use it."
    )
    if context.missing_codes(ref) and sum(one.rows for one in values) <= STRAY_ROWS:
        return Bias(error=context.errors.error(ref.key, finding))
    advice = (
        f"{described(values)} Export 0 for an outcome on the day of the score, and the time of "
        "follow-up for a patient with none; or, to leave a value out knowingly, set "
        f"{missing_setting(context, ref, ['VALUE' if values else 'blank'])}."
    )
    return Bias(error=context.errors.error(ref.key, f"{finding} {advice}"), must_stop=True)
