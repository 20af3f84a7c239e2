"""Which form of the curve a period's figures follow: the simplest that its data allows."""

from bisect import bisect_right
from collections.abc import Container, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from enum import IntEnum
from functools import cached_property

import numpy as np

from monitor.config.model import Study
from monitor.counts import Period, WindowCounts
from monitor.evaluate.model_history import ModelHistory
from monitor.stats.curves import fit_form
from monitor.stats.equation import better_fit, obstacle
from monitor.stats.forms import LINEAR, MONOTONE, Form, log_form
from monitor.stats.goodness_of_fit import Misfit, misfit
from monitor.stats.step import estimable
from monitor.windows import Window

# How often a form that is right may be rejected: in a period analysed alone, in each month's
# trailing year, and in a window or other period against the verdict of its trailing year.
ALONE, EACH_MONTH, AGAINST_THE_YEAR = 0.01, 0.002, 1e-4
YEAR = timedelta(days=366)


class Rank(IntEnum):
    """The forms in the order in which they are tried."""

    PAPERS_BETTER = 0
    PAPERS_OTHER = 1
    STEP_ON_BETTER = 2
    STEP_ON_OTHER = 3
    MONOTONE = 4


@dataclass(frozen=True, eq=False)
class Forms:
    """The paper's two forms, ranked on the baseline, and the selection for any period."""

    study: Study
    baseline: Period
    history: Sequence[WindowCounts] = ()  # those with no data fault; none in an analysis
    _ranks: dict[int, Rank] = field(default_factory=dict, init=False, repr=False)
    _years: dict[int, Period] = field(default_factory=dict, init=False, repr=False)
    _misfits: dict[tuple[tuple[WindowCounts, ...], Form], Misfit | None] = field(
        default_factory=dict, init=False, repr=False
    )

    @classmethod
    def of(cls, history: ModelHistory, baseline: Window, faulty: Container[Window]) -> Forms:
        usable = [counts for counts in history.closed if counts.window not in faulty]
        return cls(history.model, Period(history.within(baseline))).over(usable)

    def over(self, history: Sequence[WindowCounts]) -> Forms:
        """With each period's selection steadied by the windows up to its end."""
        occupied = [counts for counts in history if len(counts.tally().low)]
        return replace(self, history=occupied)

    @cached_property
    def both(self) -> tuple[Form, Form]:
        return log_form(self.baseline.smallest_positive), LINEAR

    @property
    def better(self) -> Form:
        """Of the paper's two."""
        return self._ranked[0]

    def select(self, period: Period) -> Form:
        if not self.history:
            return self._first_allowed(period, Rank.PAPERS_BETTER, ALONE)[1]
        months = bisect_right(self._month_ends, period.span.end)
        alpha = AGAINST_THE_YEAR if self._is_tested(period.span) else 0
        return self._first_allowed(period, self._rank_after(months), alpha)[1]

    @cached_property
    def _ranked(self) -> list[Form]:
        return self._by_brier(self.both)

    @cached_property
    def _ranked_with_steps(self) -> list[Form]:
        """A jump can make the wrong one of the two look better."""
        points = self._points(self.baseline)
        return self._by_brier([form.with_steps(points) for form in self.both])

    def _by_brier(self, forms: Sequence[Form]) -> list[Form]:
        fits = [fit_form([self.baseline.tally()], form, self.study.scale) for form in forms]
        return list(forms if better_fit(fits) is fits[0] else forms[::-1])

    def _points(self, period: Period) -> list[float]:
        return self.study.operating_points_in(period.span) if period.windows else []

    def _is_tested(self, span: Window) -> bool:
        """A day or a week follows its trailing year, unless that has yet to see a new alert."""
        recent = (span.end - point.since for point in self.study.operating_point)
        return span.days >= 28 or any(0 < age.days < 62 for age in recent)

    def _form(self, rank: Rank, period: Period) -> Form | None:
        """None where it does not apply: a step with no operating point, or a negative's log."""
        if rank is Rank.MONOTONE:
            return MONOTONE
        if rank is Rank.PAPERS_BETTER:
            return self.better
        tally = period.tally()
        if rank is Rank.PAPERS_OTHER:
            form = self._ranked[1]
        elif points := self._points(period):
            form = self._ranked_with_steps[rank - Rank.STEP_ON_BETTER].with_steps(points)
            if not estimable(form, tally).steps:
                return None
        else:
            return None
        return None if np.isnan(form.transform(tally.score[:1])).any() else form

    def _misfit(self, period: Period, form: Form) -> Misfit | None:
        """None where the form has no equation."""
        if (key := (tuple(period.windows), form)) not in self._misfits:
            tally, points = period.tally(), self._points(period)
            self._misfits[key] = None if obstacle(tally, form) else misfit(tally, form, points)
        return self._misfits[key]

    def _first_allowed(self, period: Period, start: Rank, alpha: float) -> tuple[Rank, Form]:
        if (form := self._form(start, period)) is None:
            return self._first_allowed(period, Rank.PAPERS_BETTER, alpha)
        if form is MONOTONE or not alpha:
            return start, form
        # A form with no equation says why in its status, which no other form would improve on.
        if not ((found := self._misfit(period, form)) and found.rejects(alpha)):
            return start, form
        for rank in list(Rank)[start + 1 : Rank.MONOTONE]:
            form = self._form(rank, period)
            # One misfit is known by now, so the next form gets no benefit of the doubt.
            if form and (found := self._misfit(period, form)) and not found.rejects(ALONE):
                return rank, form
        return Rank.MONOTONE, MONOTONE

    @cached_property
    def _month_ends(self) -> list[date]:
        """The ends of the windows that close a month."""
        windows = (counts.window for counts in self.history)
        return [window.end for window in windows if window.start < window.end.replace(day=1)]

    def _rank_after(self, months: int) -> Rank:
        """Hysteresis: a form is left when its trailing year rejects it, and a simpler one is taken
        up again only once there is no sign of misfit. Nothing later plays a part."""
        # Searching back for a year that settles it alone spares the fits for every earlier month.
        known = months
        while known and known not in self._ranks:
            if (settled := self._settled_by(self._year(known))) is None:
                known -= 1
            else:
                self._ranks[known] = settled
        rank = self._ranks.get(known, Rank.PAPERS_BETTER)
        for month in range(known + 1, months + 1):
            rank = self._ranks[month] = self._next(rank, self._year(month))
        return rank

    def _next(self, rank: Rank, year: Period) -> Rank:
        for simpler in list(Rank)[:rank]:
            form = self._form(simpler, year)
            if form and (found := self._misfit(year, form)) and found.is_absent:
                return simpler
        return self._first_allowed(year, rank, EACH_MONTH)[0]

    def _settled_by(self, year: Period) -> Rank | None:
        """The rank after this year whichever came before, if the year leaves no doubt."""
        for rank in list(Rank)[: Rank.MONOTONE]:
            if form := self._form(rank, year):
                found = self._misfit(year, form)
                if not (found and found.rejects(EACH_MONTH)):
                    return rank if found and found.is_absent else None
        return Rank.MONOTONE

    def _year(self, months: int) -> Period:
        """The year up to that month's end, or the part of it under the last operating point."""
        if months in self._years:
            return self._years[months]
        end = self._month_ends[months - 1]
        changes = (point.since for point in self.study.operating_point if point.since < end)
        start = max([end - YEAR, *changes])
        last = bisect_right(self.history, end, key=lambda counts: counts.window.end)
        first = bisect_right(self.history, start - timedelta(1), key=lambda c: c.window.start)
        return self._years.setdefault(months, Period(self.history[min(first, last - 1) : last]))
