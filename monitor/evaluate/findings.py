"""A model's findings, from the stored history or from one analysis."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cache

from monitor.config.model import Study
from monitor.counts import EVERYONE, Level, Period, WindowCounts
from monitor.evaluate.baseline.baseline_test import same_months
from monitor.evaluate.form_selection import Forms
from monitor.evaluate.model_history import ModelHistory
from monitor.evaluate.outcomes import latest_outcomes, one_period_with_outcomes
from monitor.evaluate.practice import Contrast, PeriodFits
from monitor.evaluate.signals.run import signals
from monitor.evaluate.signals.types import Signals
from monitor.evaluate.versions import VersionChange, last_version, may_be_rescaled, on_one_scale
from monitor.windows import Window


@dataclass(frozen=True, eq=False)
class Findings:
    """Exact, and so private: whatever leaves the program passes through `disclosure` first."""

    study: Study
    forms: Forms
    # The headline: the trailing windows since the last change; in an analysis, its last period.
    current: PeriodFits | None
    baseline: PeriodFits | None = None  # None in an analysis
    # Keyed "baseline", "previous", "year_earlier" and "split"; the middle two may be one object.
    contrasts: Mapping[str, Contrast] = field(default_factory=dict)
    windows: Sequence[PeriodFits] = ()  # each closed window alone, for the trend
    outcomes: Period | None = None  # what the outcome figures use; None without outcomes
    outcomes_assumed_settled: bool = False  # no outcome follow-up was given
    signals: Signals | None = None  # None in an analysis, which raises no alarm
    form_is_provisional: bool = False  # the baseline has not closed
    operating_point: float | None = None  # in force now
    horizon: date | None = None
    baselines: Sequence[Window] = ()  # the configured one, then those accepted
    # After a change of version, `windows` keep their own scales. Every other period is on the
    # latest version's, and so are the windows here.
    version_changes: Sequence[VersionChange] = ()
    matched: Mapping[Window, WindowCounts] = field(default_factory=dict)

    @property
    def form(self) -> str:
        """The name of the headline's form."""
        return (self.current.form if self.current else self.forms.better).name

    @property
    def may_be_rescaled(self) -> bool:
        """Whether a change in the score itself could explain the headline's change in practice."""
        pair = self.contrasts.get("baseline" if self.signals else "split")
        if not (pair and pair.at_equal_risk):
            return False
        practice = pair.at_equal_risk.practice_per_1000.value
        return may_be_rescaled(pair.earlier.period, pair.later.period, practice)

    def on_one_scale(self, period: Period) -> Period:
        if not self.version_changes:
            return period
        return Period([self.matched.get(counts.window, counts) for counts in period.windows])

    def in_baseline(self, window: Window) -> bool:
        return any(baseline.holds(window) for baseline in self.baselines)

    def drift_was_active(self, window: Window, level: Level = EVERYONE) -> bool:
        return self.signals is not None and window in self.signals.drift.get(level, ())


def evaluate(history: ModelHistory) -> Findings:
    model, own_scale = history.model, history.closed
    matched, version_changes = on_one_scale(own_scale)
    early = [c for c in history.early if not matched or c.version == matched[-1].version]
    history = replace(history, closed=matched, early=early)
    verdicts, baseline = signals(history), history.baselines[-1]
    forms = Forms.of(history, baseline, verdicts.faults)

    def practice(windows: Sequence[WindowCounts]) -> PeriodFits | None:
        usable = [c for c in windows if c.window not in verdicts.faults and c.tally().total]
        return PeriodFits(Period(last_version(usable)), model, forms) if usable else None

    # The trailing windows end at the last usable one, so a gap does not blank the headline.
    everything = practice(history.closed)
    end = history.closed.index(everything.period.windows[-1]) + 1 if everything else 0
    trailing = min(model.trailing_windows, end)
    # Windows from before the last change would blend the old practice with the new.
    changed = sum(counts.window.start < verdicts.steady_since for counts in history.closed)
    start = max(end - trailing, min(changed, end - 1))
    current, reference = practice(history.closed[start:end]), practice(history.within(baseline))

    # Periods compared never overlap, so the trailing windows give up those of the baseline.
    after_baseline = sum(counts.window.end <= baseline.end for counts in history.closed)
    first = max(start, after_baseline) if after_baseline < end else start
    recent = current if first == start else practice(history.closed[first:end])

    @cache
    def against(windows_back: int) -> Contrast | None:
        if not end - first <= windows_back <= first:
            return None
        earlier = practice(history.closed[first - windows_back : end - windows_back])
        return _contrast(earlier, recent)

    like = reference
    if verdicts.has_seasons and reference and recent:
        like = practice(same_months(reference.period.windows, recent.period.windows))
    contrasts = {
        "baseline": _contrast(like, recent) if after_baseline < end else None,
        "previous": against(end - first),
        "year_earlier": against(model.window.per_year),
    }
    if model.split:
        sides = (Window(date.min, model.split), Window(model.split, date.max))
        contrasts["split"] = _contrast(*(practice(history.within(side)) for side in sides))
    return Findings(
        model,
        forms,
        current,
        reference,
        {name: contrast for name, contrast in contrasts.items() if contrast},
        [PeriodFits(Period([counts]), model, forms) for counts in own_scale],
        latest_outcomes(everything.period.windows, model, trailing) if everything else None,
        model.outcome_follow_up is None,
        verdicts,
        not history.has_closed(baseline),
        model.operating_point_on(history.now.astimezone(model.timezone).date()),
        history.horizon,
        history.baselines,
        version_changes=version_changes,
        matched={counts.window: counts for counts in matched},
    )


def evaluate_periods(study: Study, periods: Sequence[WindowCounts]) -> Findings:
    """One period, or before and after a split. The first with decisions ranks the forms."""
    periods, version_changes = on_one_scale(periods)
    first = next((counts for counts in periods if counts.tally().total), periods[0])
    forms = Forms(study, Period([first]))
    practices = [PeriodFits(Period([counts]), study, forms) for counts in periods]
    return Findings(
        study,
        forms,
        practices[-1],
        contrasts={"split": Contrast(*practices)} if len(practices) > 1 else {},
        outcomes=one_period_with_outcomes(periods, study),
        outcomes_assumed_settled=True,
        operating_point=practices[-1].operating_point,
        version_changes=version_changes,
    )


def with_trend(findings: Findings, windows: Sequence[WindowCounts]) -> Findings:
    forms = findings.forms.over(windows)
    trend = [PeriodFits(Period([counts]), findings.study, forms) for counts in windows]
    matched, changes = on_one_scale(windows)
    by_window = {counts.window: counts for counts in matched}
    return replace(findings, windows=trend, version_changes=changes, matched=by_window)


def _contrast(earlier: PeriodFits | None, later: PeriodFits | None) -> Contrast | None:
    return Contrast(earlier, later) if earlier and later else None
