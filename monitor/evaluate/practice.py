"""What one period says about practice, and how two periods differ. Fits are made on first use."""

from dataclasses import dataclass, field, replace
from functools import cached_property

from monitor.config.model import Study
from monitor.counts import EVERYONE, Level, Period
from monitor.evaluate.form_selection import Forms
from monitor.stats.curves import fit_form
from monitor.stats.cutoff import AtCutoff
from monitor.stats.equal_risk import Comparison, compare_at_equal_risk
from monitor.stats.equation import Fit
from monitor.stats.forms import Form
from monitor.stats.threshold import Estimate, difference


@dataclass(frozen=True, eq=False)
class PeriodFits:
    period: Period
    study: Study
    forms: Forms
    _fits: dict[tuple[Level, Form], Fit] = field(default_factory=dict, repr=False)

    @cached_property
    def form(self) -> Form:
        """The selected one, which every level shares so that their figures can be compared."""
        return self.forms.select(self.period)

    @property
    def reported_forms(self) -> list[Form]:
        """The paper's two always, and the selected one if it is neither."""
        return list(dict.fromkeys([*self.forms.both, self.form]))

    def fit(self, level: Level = EVERYONE, form: Form | None = None) -> Fit:
        """Under the selected form, unless another is given."""
        form = form or self.form
        if (level, form) not in self._fits:
            self._fits[level, form] = fit_form(
                self.period.by_window(level), form, self.study.scale, self.period.panels(level)
            )
        return self._fits[level, form]

    def fits(self, form: Form | None = None) -> dict[Level, Fit]:
        return {level: self.fit(level, form) for level in self.period.levels}

    @property
    def operating_point(self) -> float | None:
        """The one in force on the period's last day."""
        return self.study.operating_point_on(self.period.span.last_day)

    @property
    def cutoffs(self) -> list[float]:
        """The operating point, then the others: the order in which they keep their counts."""
        return sorted(self.study.cutoffs, key=lambda cutoff: cutoff != self.operating_point)

    def at(self, cutoff: float) -> AtCutoff:
        return AtCutoff(cutoff, self.period.tally(), self.fit(), self.cutoffs)


@dataclass(frozen=True, eq=False)
class Contrast:
    """Two periods that do not overlap. Differences are later minus earlier."""

    earlier: PeriodFits
    later: PeriodFits

    @property
    def majority(self) -> Estimate | None:
        return difference(self.earlier.fit().majority, self.later.fit().majority)

    @property
    def rate(self) -> Estimate | None:
        return difference(self.earlier.fit().rate, self.later.fit().rate)

    @cached_property
    def at_equal_risk(self) -> Comparison | None:
        """Thresholds follow the patient mix, so only this may be read as a change in practice."""
        earlier, later, study = self.earlier.period, self.later.period, self.later.study
        found = compare_at_equal_risk(
            earlier.by_window(),
            later.by_window(),
            study.scale,
            study.cutoffs,
            panels=(earlier.panels(), later.panels()),
        )
        if found and earlier.windows[-1].version != later.windows[-1].version:
            return replace(found, p_value=found.shift_p_value)  # as in the drift test
        return found
