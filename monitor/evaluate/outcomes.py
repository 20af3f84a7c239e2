"""Which patients' outcomes are set side by side."""

from monitor.config.values import suggest
from monitor.counts import EVERYONE, Level, Period
from monitor.errors import ConfigError
from monitor.evaluate.findings import Findings


def periods_side_by_side(findings: Findings) -> list[Period]:
    """The baseline and the latest matured outcomes, or else either side of a split; or none."""
    pairs = []
    if findings.baseline and findings.outcomes:
        pairs.append([findings.baseline.period, findings.outcomes])
    if split := findings.contrasts.get("split"):
        pairs.append([split.earlier.period, split.later.period])
    for pair in pairs:
        matured = [Period([c for c in p.windows if c.tally().outcome_known.any()]) for p in pair]
        if all(p.windows for p in matured) and matured[0].span.end <= matured[1].span.start:
            return matured
    return []


def levels_side_by_side(findings: Findings) -> list[Level]:
    """The two largest levels of the chosen group, or else of the first; or none."""
    period, chosen = findings.outcomes, findings.study.report.side_by_side
    if period is None:
        return []
    counted = [level.group for level in period.levels if level != EVERYONE]
    groups = list(dict.fromkeys([*(group.name for group in findings.study.groups), *counted]))
    if chosen and chosen not in groups:
        raise ConfigError(f'report.side_by_side: "{chosen}" is no group. {suggest(chosen, groups)}')
    levels = [
        level for level in period.levels if level.group in ([chosen] if chosen else groups[:1])
    ]
    levels.sort(key=lambda level: -period.tally(level).outcome_known.sum())
    return sorted(levels[:2]) if len(levels) > 1 else []
