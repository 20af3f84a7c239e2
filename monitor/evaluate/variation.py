"""Who is treated differently at equal risk: subgroups and clinicians. Exact, and so private."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from itertools import groupby

from monitor.config.model import Study
from monitor.counts import EVERYONE, MISSING, RARE, Level, Period
from monitor.evaluate.outcomes import LevelOutcomes, matured
from monitor.evaluate.practice import PeriodFits
from monitor.stats.clinicians import Variation, variation
from monitor.stats.equal_risk import (
    MIN_ON_A_SIDE,
    Followed,
    compare_at_equal_risk,
    compare_outcomes,
)
from monitor.stats.performance import Measures
from monitor.stats.spline import fit_curve
from monitor.stats.subgroups import (
    Difference,
    Verdict,
    confidence,
    exchange_rate,
    observed_risk_at,
    verdict,
)
from monitor.stats.threshold import Estimate
from monitor.stats.turnover import Turnover, turnover
from monitor.windows import Window
lazy from monitor.evaluate.findings import Findings


@dataclass(frozen=True)
class Subgroup:
    """The comparisons are None for the reference level, and where patients are too few."""

    level: Level
    reference: Level
    treatment: Difference | None
    outcomes: Difference | None  # more than the reference level has, at equal score and treatment
    observed_risk: Estimate | None  # at the level's majority-vote threshold
    verdict: Verdict | None


def references(period: Period, study: Study) -> dict[Level, Level]:
    """For each level, the one it is compared with: as configured, or else its group's largest."""
    chosen = dict(_configured(period, study))
    found: dict[Level, Level] = {}
    for group, members in groupby(period.levels[1:], key=lambda level: level.group):
        levels = list(members)
        named = [level for level in levels if level.name not in (MISSING, RARE)]
        largest = max(named or levels, key=lambda level: period.tally(level).total)
        found |= dict.fromkeys(levels, chosen.get(group) or largest)
    return found


def reference_notices(practice: PeriodFits) -> list[str]:
    return [
        f"groups.{group}.reference: too few decisions have that level in this period, "
        "so the largest level is the reference. Check its spelling."
        for group, level in _configured(practice.period, practice.study)
        if level is None
    ]


def differences(practice: PeriodFits) -> dict[Level, Difference]:
    """In treatment at equal risk, for the levels that can be compared with their reference."""
    return in_treatment(practice.period, practice.study)


def subgroups(practice: PeriodFits, outcomes: Period | None = None) -> list[Subgroup]:
    """`outcomes` holds the windows whose outcomes have matured."""
    study, treatment = practice.study, differences(practice)
    against, known = references(practice.period, study), matured(outcomes, study)
    risks = in_outcomes(known, study, against) if known else {}

    def seen(level: Level) -> Measures | None:
        return LevelOutcomes(known, study, level).as_treated if known else None

    @cache
    def rate(reference: Level) -> Estimate | None:
        own = None if study.is_stream else seen(reference)  # a peak is not the score acted on
        return exchange_rate(own.tally, study.scale, own.slope_at_equal_treatment) if own else None

    return [
        Subgroup(
            level,
            reference,
            treatment.get(level),
            risks.get(level),
            observed_risk_at(practice.fit(level).majority, own.outcomes.effective(), study.scale)
            if (own := seen(level))
            else None,
            verdict(
                treatment[level], risks.get(level), rate(reference), study.alarms.smallest_change
            )
            if level in treatment
            else None,
        )
        for level, reference in against.items()
    ]


def clinicians(practice: PeriodFits) -> Variation | None:
    """None without a clinician column, or where no equation can be fitted."""
    panels, equation, study = practice.period.panels(), practice.fit().equation, practice.study
    if panels is None or equation is None:
        return None
    tally = practice.period.tally()
    curve = fit_curve(tally, study.scale, study.cutoffs)
    return (
        variation(panels.split(tally, equation.form.steps), curve, equation, tally.moves)
        if curve
        else None
    )


def who_changed(findings: Findings, span: Window, level: Level = EVERYONE) -> Turnover | None:
    """For a drift alarm's span, against the baseline. None without a clinician column."""
    faults = findings.signals.faults if findings.signals else {}
    windows = [
        counts
        for practice in findings.windows
        for counts in practice.period.windows
        if span.holds(counts.window) and counts.window not in faults
    ]
    if findings.baseline is None:
        return None
    baseline, study = findings.baseline.period, findings.study
    earlier, later = baseline.panels(level), findings.on_one_scale(Period(windows)).panels(level)
    if earlier is None or later is None or not (len(earlier.n) and len(later.n)):
        return None
    curve = fit_curve(baseline.tally(level), study.scale, study.cutoffs)
    return turnover(earlier, later, curve) if curve else None


def _configured(period: Period, study: Study) -> Iterator[tuple[str, Level | None]]:
    for group in study.groups:
        if group.reference is not None:
            named = {level.name: level for level in period.levels if level[0] == group.name}
            any_case = {name.casefold(): level for name, level in named.items()}
            yield group.name, named.get(group.reference) or any_case.get(group.reference.casefold())


def _pairs(period: Period, against: Mapping[Level, Level]) -> dict[Level, Level]:
    return {
        level: reference
        for level, reference in against.items()
        if level != reference and period.tally(level).total >= MIN_ON_A_SIDE
    }


def in_treatment(period: Period, study: Study) -> dict[Level, Difference]:
    pairs, panels, found = _pairs(period, references(period, study)), cache(period.panels), {}
    for level, reference in pairs.items():
        comparison = compare_at_equal_risk(
            period.by_window(reference),
            period.by_window(level),
            study.scale,
            study.cutoffs,
            panels=(panels(reference), panels(level)),
            same_windows=True,
            confidence=confidence(len(pairs)),
        )
        if comparison:
            found[level] = Difference.of(comparison, len(pairs))
    return found


def in_outcomes(
    period: Period, study: Study, against: Mapping[Level, Level]
) -> dict[Level, Difference]:
    """At equal score and equal treatment, allowing for each level's own censoring."""

    @cache
    def followed(level: Level) -> Followed | None:
        seen = LevelOutcomes(period, study, level).as_treated
        return Followed(seen.outcomes, period.by_window(level), seen.panels) if seen else None

    pairs, found = _pairs(period, against), {}
    for level, reference in pairs.items():
        if not ((standard := followed(reference)) and (own := followed(level))):
            continue
        if comparison := compare_outcomes(standard, own, study.cutoffs, confidence(len(pairs))):
            found[level] = Difference.of(comparison, len(pairs))
    return found
