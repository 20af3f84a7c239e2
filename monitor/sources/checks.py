"""Tells a few stray values, which are rejected rows, from a column that is being misread."""

from dataclasses import replace

from monitor.counts import WindowCounts, added
from monitor.sources import decisions as why
from monitor.sources.decisions import Decisions
from monitor.sources.ledger import Ledger
from monitor.stats.scale import Scale

_STRAY_SHARE = 0.05
_ENOUGH_TO_TELL = 30  # scores, all of 1% or less, to call a window's scale wrong


def check_columns(decisions: Decisions, ledger: Ledger, windows: list[WindowCounts]) -> None:
    reader, roles = decisions.reader, decisions.wishes.roles
    places = reader.places

    def is_common(phrase: str, share: float = _STRAY_SHARE) -> bool:
        return ledger.rows(phrase) > max(share * ledger.total, min(5, ledger.total / 2))

    def percentage(phrase: str) -> str:
        return f"{ledger.rows(phrase) / ledger.total:.0%}"

    for role, phrase in (("time", why.TIME_UNREADABLE), ("treated_at", why.TREATMENT_UNREADABLE)):
        if is_common(phrase):
            raise places.error(
                f"columns.{role}",
                f'{percentage(phrase)} of the rows have something in "{roles[role].name}" that is '
                "not a date or time. Check the column, or export it like 2022-03-05 14:10.",
            )
    if is_common(why.SCORE_UNREADABLE, 0.5):
        raise places.error(
            "columns.score",
            f'{percentage(why.SCORE_UNREADABLE)} of the values in "{roles["score"].name}" are not '
            f"numbers on the `scale` of {decisions.study.scale}. Check the column and the scale.",
        )
    if is_common(why.OFF_SCALE):
        points = f"if they are points, {places.setting('scale', 'points')}."
        advice = f"are not between 0 and 100. Check the column, or set the scale: {points}"
        if decisions.study.scale is Scale.PROBABILITY:
            percent = places.setting("scale", "percent")
            advice = f"are not between 0 and 1. If they are percentages, set {percent}; {points}"
        raise places.error(
            "columns.score",
            f'{percentage(why.OFF_SCALE)} of the values in "{roles["score"].name}" {advice}',
        )
    if is_common(why.TREATMENT_PLACEHOLDER):
        raise places.error(
            "columns.treated_at",
            f"{percentage(why.TREATMENT_PLACEHOLDER)} of the rows have a placeholder such as "
            f'1900-01-01 or 9999-12-31 in "{roles["treated_at"].name}". If it means not treated, '
            f"set {places.setting('reading.placeholder_treatment', 'untreated')}.",
        )
    _check_flags(decisions, ledger, windows, is_common)


def _check_flags(
    decisions: Decisions, ledger: Ledger, windows: list[WindowCounts], is_common
) -> None:  # type: ignore[no-untyped-def]
    tallies = [counts.tally() for counts in windows]
    treated = sum(tally.total_treated for tally in tallies)
    outcomes = sum(tally.outcomes.sum() for tally in tallies)
    known = sum(tally.outcome_known.sum() for tally in tallies)
    found = {
        "treated": (treated, ledger.counted - treated, why.FLAG_MISSING, why.FLAG_UNREADABLE),
        "outcome": (outcomes, known - outcomes, why.OUTCOME_MISSING, why.OUTCOME_UNREADABLE),
    }
    reader = decisions.reader
    for role, flag in decisions.flags.items():
        yes, no, missing, unreadable = found[role]
        # Rejecting every other value would leave one arm empty.
        if is_common(unreadable) or (
            ledger.rows(unreadable) > min(yes, no) and yes + no > 0 and ledger.rows(unreadable) > 5
        ):
            raise flag.unclear(reader)
        if (
            not no
            and (ledger.rows(unreadable) or (yes and ledger.rows(missing)))
            and not flag.ever_says_no(reader)
        ):
            raise flag.unclear(reader) if ledger.rows(unreadable) else flag.never_no(reader)


def without_fractions(decisions: Decisions, windows: list[WindowCounts]) -> list[WindowCounts]:
    """Catches probabilities in a column declared to hold percentages, in all windows or some."""
    reader, study, wanted = decisions.reader, decisions.study, decisions.wishes.roles.get("score")
    if decisions.bins.scale is not Scale.PERCENT or study.reading.small_percentages or not wanted:
        return windows

    def is_small(counts: WindowCounts) -> bool:
        return bool((counts.tally().score <= 0.01 + 1e-12).all())

    total = sum(counts.tally().total for counts in windows)
    if not any(map(is_small, windows)) or any(
        "%" in text for text in reader.relation.sample(wanted)
    ):
        return windows
    if all(map(is_small, windows)) and total >= 5:
        raise reader.places.error(
            wanted.key,
            f'No value in "{wanted.name}" is above 1. If they are probabilities, set '
            f"{reader.places.setting('scale', 'probability')}; if every risk is really 1% or "
            f"less, {reader.places.setting('reading.small_percentages', 'true')}.",
        )

    def rejected(counts: WindowCounts) -> WindowCounts:
        reasons = added([counts.rejected, {why.OFF_SCALE: counts.tally().total}])
        return replace(WindowCounts(counts.window), rejected=reasons, excluded=counts.excluded)

    return [
        rejected(counts) if counts.tally().total >= _ENOUGH_TO_TELL and is_small(counts) else counts
        for counts in windows
    ]
