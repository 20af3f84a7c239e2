"""Tells a few stray values, which are rejected rows, from a column that is being misread."""

import re

import numpy as np

from monitor.counts import Period, WindowCounts, added
from monitor.errors import SourceError
from monitor.sources.cleaning.context import MISSING_WORDS
from monitor.sources.cleaning.patients import ROUNDED_ADVICE, are_padded_with_zeros
from monitor.sources.engines.expressions import int_literal
from monitor.sources.pce import reads_black
from monitor.sources.query import reasons as reason
from monitor.sources.query.decisions import Decisions
from monitor.sources.request import Request
from monitor.sources.tallies.offending_values import (
    ValueCount,
    codes_among,
    described,
    missing_setting,
    values_where,
)
from monitor.sources.tallies.rejection_bias import BAD_ROWS_ADVICE
from monitor.sources.tallies.row_counts import STRAY_ROWS, STRAY_SHARE, RowCounts
from monitor.sources.tallies.treatment_codes import EPOCH_ADVICE, treatment_codes_advice
from monitor.stats.scale import Scale

_BOUND = re.compile(
    r"[<>\u2264\u2265]|.*\d%? ?\+$|(less|more|under|over|above|below)\b", re.IGNORECASE
)
_CAPPED_ADVICE = (
    "Leaving out the lowest or highest scores would bias the result. Export the exact scores."
)
# Words that are known not to mean Black. Numeric codes are rejected row by row.
_NOT_BLACK = re.compile(
    r"white|caucasian|asian|hispanic|latin|native|indian|pacific|other|unknown|declined"
    r"|no[nt].?(black|african)|^\d",
    re.IGNORECASE,
)
_STRAY_LARGE_SHARE = 0.01  # of values above 1, in a column that really holds probabilities


def check_columns(
    decisions: Decisions, row_counts: RowCounts, windows: list[WindowCounts], request: Request
) -> None:
    errors, scale = decisions.context.errors, decisions.study.scale
    not_a_time = "is not a date or time. Check the column, or export it like 2022-03-05 14:10."
    if_points = f"they are points, set {errors.setting('scale', 'points')}."
    off_scale = f"is not between 0 and 100. If {if_points}"
    if scale is Scale.PROBABILITY:
        percent = errors.setting("scale", "percent")
        off_scale = (
            f"is not between 0 and 1. If they are percentages, set {percent}; if {if_points}"
        )
    not_a_number = f"is not a number on the `scale` of {scale}. Check the column and the scale."
    placeholder = (
        "is a placeholder such as 1900-01-01 or 9999-12-31. If that means not treated, "
        f"set {errors.setting('reading.placeholder_treatment', 'untreated')}."
    )
    # It takes more to stop a running model than a first count.
    share_or_most = 0.5 if request.has_history else STRAY_SHARE
    faults = (
        ("time", reason.TIME_UNREADABLE, STRAY_SHARE, not_a_time),
        ("score", reason.SCORE_UNREADABLE, share_or_most, not_a_number),
        ("score", reason.OFF_SCALE, STRAY_SHARE, off_scale),
        ("treated_at", reason.TREATMENT_UNREADABLE, STRAY_SHARE, not_a_time),
        ("treated_at", reason.TREATMENT_PLACEHOLDER, STRAY_SHARE, placeholder),
        ("patient", reason.PATIENT_ROUNDED, share_or_most, ROUNDED_ADVICE),
    )

    def is_lasting(phrase: str, share: float = STRAY_SHARE) -> bool:
        return _is_lasting(row_counts, phrase, share, request)

    _check_row_lengths(decisions, row_counts, share_or_most, request)
    _check_epoch(decisions, "time", reason.TIME_PLACEHOLDER, is_lasting(reason.TIME_PLACEHOLDER))
    for role, phrase, share, cause in faults:
        if is_lasting(phrase, share):
            _check_epoch(decisions, role, phrase, phrase == reason.TREATMENT_PLACEHOLDER)
            ref, found = decisions.required.roles[role], row_counts.rows(phrase) / row_counts.total
            values = "" if role == "patient" else _values_and_advice(decisions, role, phrase)
            raise errors.error(ref.key, f'In {found:.0%} of the rows, "{ref.name}" {cause}{values}')
    for role in decisions.flags:
        if error := _flag_error(role, decisions, row_counts, windows, request):
            raise error
    _check_equation_inputs(decisions, row_counts)
    if not request.has_history and is_lasting(reason.SCORE_UNREADABLE, _STRAY_LARGE_SHARE):
        _check_capped_scores(decisions, row_counts)


def _is_lasting(row_counts: RowCounts, phrase: str, share: float, request: Request) -> bool:
    """Whether the column is misread. A bad load is instead a data fault in its own windows."""
    if not _is_common(row_counts.rows(phrase), row_counts.total, share):
        return False
    rows, totals = row_counts.by_window(phrase), row_counts.window_totals
    if request.has_history:
        # Rows with no date stay in the source for ever, so they count only if no new ones come.
        if phrase in row_counts.undated and not rows.any():
            return not totals[-2:].any()
        return bool((rows > share * totals)[totals > 0].all())
    is_bad = rows > np.maximum(share * totals, STRAY_ROWS)
    return not row_counts.are_few(np.flatnonzero(is_bad)) or _is_common(
        row_counts.rows(phrase) - rows[is_bad].sum(), row_counts.total - totals[is_bad].sum(), share
    )


def _check_row_lengths(
    decisions: Decisions, row_counts: RowCounts, share: float, request: Request
) -> None:
    for phrase, count in ((reason.EXTRA_FIELDS, "more"), (reason.ROW_CUT_SHORT, "fewer")):
        if _is_lasting(row_counts, phrase, share, request):
            found = row_counts.rows(phrase) / row_counts.total
            message = f"{found:.0%} of the rows have {count} fields than the header."
            raise decisions.context.errors.error("source.file", f"{message} {BAD_ROWS_ADVICE}")


def _rejected_values(decisions: Decisions, role: str, phrase: str) -> list[ValueCount]:
    is_rejected = decisions.reason == int_literal(decisions.number_of(phrase))
    return values_where(decisions.context, decisions.required.roles[role], is_rejected)


def _values_and_advice(decisions: Decisions, role: str, phrase: str) -> str:
    context, ref = decisions.context, decisions.required.roles[role]
    values = _rejected_values(decisions, role, phrase)
    if not (codes := codes_among(values)):
        return "" if phrase == reason.OFF_SCALE else f" {described(values)}"
    if role == "treated_at":
        return f" {described(values)} {treatment_codes_advice(context, ref)}"
    if all(map(_BOUND.match, codes)):
        return f" {described(values)} {_CAPPED_ADVICE}"
    return (
        f" {described(values)} If that means missing, set {missing_setting(context, ref, codes)}."
    )


def _check_epoch(decisions: Decisions, role: str, phrase: str, has_placeholders: bool) -> None:
    if has_placeholders:
        values = _rejected_values(decisions, role, phrase)
        if sum("1970" in one.text for one in values) > STRAY_ROWS:
            ref = decisions.required.roles[role]
            raise decisions.context.errors.error(ref.key, f'"{ref.name}" {EPOCH_ADVICE}')


def _check_capped_scores(decisions: Decisions, row_counts: RowCounts) -> None:
    """These rows are the ends of the curve, so fewer of them matter than of other strays."""
    ref = decisions.required.roles["score"]
    values = _rejected_values(decisions, "score", reason.SCORE_UNREADABLE)
    bounds = [one for one in values if _BOUND.match(one.text)]
    if _is_common(sum(one.rows for one in bounds), row_counts.total, _STRAY_LARGE_SHARE):
        raise decisions.context.errors.error(
            ref.key,
            f'In some rows, "{ref.name}" is a limit and not a number. {described(bounds)} '
            + _CAPPED_ADVICE,
        )


def check_patient_ids(decisions: Decisions, row_counts: RowCounts, request: Request) -> None:
    """Ids that were rounded and saved again show only as patients who repeat."""
    context, ref = decisions.context, decisions.required.roles.get("patient")
    may_have_repeats = not request.has_history and any(row_counts.excluded)
    if (
        ref
        and may_have_repeats
        and not context.relation.is_costly
        and are_padded_with_zeros(context, ref)
    ):
        raise context.errors.error(ref.key, f'"{ref.name}" {ROUNDED_ADVICE}')


def _check_equation_inputs(decisions: Decisions, row_counts: RowCounts) -> None:
    context, spec = decisions.context, decisions.study.pce
    for name, flag in decisions.input_flags.items():
        if _is_common(row_counts.rows(f"{name} unreadable"), row_counts.total):
            raise flag.unknown_values_error(context)
        if _is_common(
            row_counts.rows(f"{name} missing"), row_counts.total
        ) and not flag.ever_says_no(context):
            raise flag.never_no_error(context)
    if spec is None or spec.black_values or not row_counts.counted:
        return
    # Abbreviations that we cannot read would put every Black patient on the white equations.
    ref, relation = decisions.required.inputs[spec.race], context.relation
    if any(
        not _NOT_BLACK.search(word)
        for word in relation.sample(ref)
        if word.lower() not in MISSING_WORDS
    ):
        is_black = reads_black(context.word(relation.text(relation.fields[ref])))
        if not relation.has_row(is_black):
            raise context.errors.error(
                ref.key,
                f'No value of "{ref.name}" reads as Black. Say which does with '
                f"{context.errors.setting('pce.black_values', 'VALUE')}, or any word if none.",
            )


def _is_common(rows: float, total: float, share: float = STRAY_SHARE) -> bool:
    return rows > max(share * total, min(STRAY_ROWS, total / 2))


def _flag_error(
    role: str,
    decisions: Decisions,
    row_counts: RowCounts,
    windows: list[WindowCounts],
    request: Request,
) -> SourceError | None:
    tallies = [counts.tally() for counts in windows]
    if role == "treated":
        yes, known = sum(tally.total_treated for tally in tallies), row_counts.counted
        blank, unknown = (
            row_counts.rows(reason.FLAG_MISSING),
            row_counts.rows(reason.FLAG_UNREADABLE),
        )
    else:
        yes = sum(int(tally.outcomes.sum()) for tally in tallies)
        known = sum(int(tally.outcome_known.sum()) for tally in tallies)
        if decisions.study.risk_horizon and (survival := Period(windows).survival):
            # The tallies hold only the outcomes that are known at the horizon.
            yes, known = int(survival.events.sum()), int(survival.n.sum())
        blank, unknown = (
            row_counts.rows(reason.OUTCOME_MISSING),
            row_counts.rows(reason.OUTCOME_UNREADABLE),
        )
    flag, context, no = decisions.flags[role], decisions.context, known - yes
    # The unknown words may all belong to the smaller arm, unless the user has listed both.
    is_listed = all(getattr(decisions.study.reading, key) for key in (flag.yes_key, flag.no_key))
    skews = not is_listed and unknown > max(STRAY_SHARE * min(yes, no), STRAY_ROWS)
    phrase = reason.FLAG_UNREADABLE if role == "treated" else reason.OUTCOME_UNREADABLE
    # With both lists set, only a mistyped list is an error: it leaves most rows or one arm unread.
    share = 0.5 if is_listed and yes and no else STRAY_SHARE
    if skews:
        share = min(share, STRAY_SHARE * min(yes, no) / row_counts.total)
    if _is_lasting(row_counts, phrase, share, request):
        return flag.unknown_values_error(context)
    if not no and (unknown or (yes and blank)) and not flag.ever_says_no(context):
        return flag.unknown_values_error(context) if unknown else flag.never_no_error(context)
    return None


def without_fractions(decisions: Decisions, windows: list[WindowCounts]) -> list[WindowCounts]:
    """Catches probabilities in a column declared to hold percentages, in all windows or some."""
    context, study, ref = decisions.context, decisions.study, decisions.required.roles.get("score")
    if decisions.bins.scale is not Scale.PERCENT or study.reading.small_percentages or not ref:
        return windows

    large = [counts.tally().n[counts.tally().score > 0.01 + 1e-12].sum() for counts in windows]
    totals = [counts.tally().total for counts in windows]
    usual = sum(large) / max(sum(totals), 1)
    # Far fewer scores above 1% than the other windows would lead one to expect.
    suspect = [n * usual > 10 * (found + 1) for n, found in zip(totals, large, strict=True)]
    is_whole_column = usual < _STRAY_LARGE_SHARE and sum(totals) >= STRAY_ROWS
    if not (is_whole_column or any(suspect)) or "%" in "".join(context.relation.sample(ref)):
        return windows
    if is_whole_column:
        raise context.errors.error(
            ref.key,
            f'Hardly any value in "{ref.name}" is above 1. If they are probabilities, set '
            f"{context.errors.setting('scale', 'probability')}; if the risks are really 1% or "
            f"less, {context.errors.setting('reading.small_percentages', 'true')}.",
        )

    def rejected(counts: WindowCounts) -> WindowCounts:
        by_reason = added([counts.rejected, {reason.OFF_SCALE: counts.tally().total}])
        return WindowCounts(counts.window, rejected=by_reason, excluded=counts.excluded)

    return [rejected(one) if bad else one for one, bad in zip(windows, suspect, strict=True)]
