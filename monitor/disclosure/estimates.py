"""The rule for small counts, as it applies to what is fitted to them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, replace
from itertools import compress, groupby
from typing import Self

import numpy as np
lazy from scipy.special import logit

from monitor.counts import RARE, Level
from monitor.disclosure import overlapping_groups
from monitor.disclosure.bin_merging import kept_edges, running
from monitor.disclosure.cell_counts import DIGITS, ROUND_TO, CellCountRule
from monitor.disclosure.types import (
    SUPPRESSED,
    DisclosedBins,
    DisclosedChange,
    DisclosedContrast,
    DisclosedCutoff,
    DisclosedFit,
    DisclosedJump,
    DisclosedSignal,
)
from monitor.stats.cutoff import AtCutoff, gap
from monitor.stats.interval_censoring import along_the_curve
from monitor.stats.jump import Jump, JumpStatus
from monitor.stats.tally import Tally
from monitor.stats.threshold import Estimate, Threshold, difference
lazy from monitor.config.model import Study
lazy from monitor.evaluate.practice import Contrast, PeriodFits
lazy from monitor.evaluate.signals.types import Change, Signal
lazy from monitor.stats.curves import fit_form
lazy from monitor.stats.equation import Equation, Fit, TreatmentCurve

# The fitted probability at the rate threshold is the exact treated share, which must stay hidden.
# With fewer than TRUE_RATE_FROM patients in the smaller arm, the threshold is solved at the rounded
# share. With fewer than FULL_DIGITS_FROM, the line loses a digit. With more, one patient moves no
# published digit.
TRUE_RATE_FROM, FULL_DIGITS_FROM = 100, 1000
# A rate threshold that rounding could move by more than this share of itself is suppressed.
MAX_RATE_SHIFT = 0.1


@dataclass(frozen=True)
class Disclosure(CellCountRule):
    # See `overlapping_groups`. A recut group's counts are always suppressed; a crossed group's are
    # all suppressed if any one is.
    recut: frozenset[str] = frozenset()
    crossed: frozenset[str] = frozenset()

    @classmethod
    def of(cls, study: Study, *, published: bool) -> Self:
        return cls(
            study.min_cell_size,
            published,
            overlapping_groups.recut(study),
            overlapping_groups.crossed(study),
        )

    def fit(self, fit: Fit) -> DisclosedFit:
        if not self.allows(fit.n, fit.treated):
            return DisclosedFit(fit.form, self.count(fit.n))
        slope = intercept = brier = None
        if (equation := fit.equation) and self._sides_are_large(fit):
            if equation.slope is not None and equation.intercept is not None:
                slope, intercept = self._on_line(fit, equation.slope, equation.intercept)
            brier = self.digits(equation.brier)
        return DisclosedFit(
            fit.form,
            self.count(fit.n),
            self.count(fit.treated),
            self.share(fit.treated, fit.n),
            slope,
            intercept,
            brier,
            self.threshold(fit.majority),
            self.threshold(self._rate(fit)),
            fit.falls,
        )

    def curve(self, fit: Fit, bins: DisclosedBins) -> TreatmentCurve | None:
        """The fitted curve, as it may be drawn."""
        curve, shown = fit.equation, self.fit(fit)
        if curve is None or shown.treated is None:
            return None
        if not isinstance(curve, Equation):
            # A flat stretch would give its exact share treated, so the bins shown are refitted.
            # Rounding must not carry a bin's mean over a jump.
            bins = DisclosedBins(along_the_curve(bins, fit.stream)) if fit.stream else bins
            score = np.clip(bins.score, bins.low, bins.high - (bins.high - bins.low) / 100)
            sums = {"score_sum": score * bins.n, "treated_score_sum": score * bins.treated}
            inside = Tally.of(bins.low, bins.high, n=bins.n, treated=bins.treated, **sums)
            return fit_form([inside], curve.form, curve.scale).equation
        if shown.slope and shown.treated_share and shown.rate.value is not None:
            # The exact line, read at the rate threshold, would give the exact share treated.
            x = float(curve.form.transform(np.array(shown.rate.value)))
            intercept = float(logit(shown.treated_share)) - shown.slope * x
            return replace(curve, slope=shown.slope, intercept=intercept)
        return curve

    def fits(self, fits: Mapping[Level, Fit]) -> dict[Level, DisclosedFit]:
        """One period's levels, in group order.

        A level whose counts are suppressed only to protect another keeps its curve. Its rate
        threshold and Brier score go, as they give its treated share away.
        """
        sizes = self.levels({level: (fit.n,) for level, fit in fits.items()})
        arms = self.levels({level: self.arms(fit.n, fit.treated) for level, fit in fits.items()})
        shown = {level: self.fit(fit) for level, fit in fits.items()}
        for level, fit in shown.items():
            if level not in sizes & arms:
                n = fit.n if level in sizes else None
                shown[level] = replace(
                    fit, n=n, treated=None, treated_share=None, brier=None, rate=SUPPRESSED
                )
        return shown

    def levels(self, counts: Mapping[Level, Sequence[float]]) -> set[Level]:
        """The levels, given in group order, whose counts may be shown beside everyone's."""
        shown: set[Level] = set()
        for name, members in groupby(counts, key=lambda level: level.group):
            levels = list(members)
            keep = self.shown([counts[level] for level in levels])
            # A rare combination is a small count too, even if the pooled ones add up to many.
            is_whole = all(keep) and not any(counts.get(Level(name, RARE), ()))
            if name not in self.recut and (is_whole or name not in self.crossed):
                shown.update(compress(levels, keep))
        return shown

    def cutoff(self, at: AtCutoff) -> DisclosedCutoff:
        """A cut-off loses its shares if few patients lie between it and one ranked above it."""
        fit, cutoff = at.fit, at.cutoff
        if not self.allows(fit.n, fit.treated):
            return DisclosedCutoff(cutoff)
        curve = fit.equation
        if curve and (curve.slope is None or not self._sides_are_large(fit)):
            curve = self.curve(fit, self.bins(at.tally, [*at.ranked, cutoff]))
        if chance := curve.probability_at(cutoff) if curve else None:
            chance = Estimate(*self._on_line(fit, *astuple(chance)))
        return DisclosedCutoff(
            cutoff,
            self.estimate(gap(fit.majority, cutoff)),
            self.estimate(gap(self._rate(fit), cutoff)),
            chance,
            *self._flagged_shares(at),
        )

    def cutoffs(self, practice: PeriodFits) -> dict[float, DisclosedCutoff]:
        return {cutoff: self.cutoff(practice.at(cutoff)) for cutoff in practice.cutoffs}

    def jump(self, jump: Jump) -> DisclosedJump:
        """It rests on the patients near the cut-off, so neither side of those may be small."""
        if not (jump.size and jump.below and jump.above and jump.scores):
            return DisclosedJump(jump.status)
        if any(self.is_small(events) or self.is_small(n - events) for n, events in jump.sides):
            return DisclosedJump(JumpStatus.SUPPRESSED)
        return DisclosedJump(
            jump.status,
            self.estimate(jump.size),
            self.estimate(jump.below),
            self.estimate(jump.above),
            scores=[self.digits(score) for score in jump.scores],
            lines=[[self.digits(share) for share in line] for line in jump.lines],
        )

    def contrast(self, contrast: Contrast) -> DisclosedContrast:
        spans = contrast.earlier.period.span, contrast.later.period.span
        earlier, later = contrast.earlier.fit(), contrast.later.fit()
        if not (self.allows(earlier.n, earlier.treated) and self.allows(later.n, later.treated)):
            return DisclosedContrast(*spans)
        majority = self.estimate(contrast.majority)
        rate = self.estimate(difference(self._rate(earlier), self._rate(later)))
        if (equal := contrast.at_equal_risk) is None:
            return DisclosedContrast(*spans, majority, rate)
        practice = self.estimate(equal.practice_per_1000)
        mix = self._mix(equal.mix_per_1000, later.n)
        return DisclosedContrast(*spans, majority, rate, practice, self.digits(equal.p_value), mix)

    def signal(self, signal: Signal) -> DisclosedSignal:
        change, facts = signal.change, dict(signal.facts)
        if change:
            facts["more"] = "more" if change.practice_per_1000.value > 0 else "fewer"
        shown = self.change(change) if change else None
        found = DisclosedSignal(signal.kind, signal.raised, signal.level, shown, facts)
        if not (ratio := signal.ratio):
            return found
        is_allowed = all(self.allows(*side) for side in ratio.sides)
        estimate = self.estimate(ratio.estimate) if is_allowed else None
        return replace(found, span=ratio.span, ratio=estimate)

    def change(self, change: Change) -> DisclosedChange | None:
        sides = (change.n, change.treated), (change.baseline_n, change.baseline_treated)
        if not all(self.allows(*side) for side in sides):
            return None
        n, treated, baseline_n, baseline_treated = (self.count(k) or 0 for s in sides for k in s)
        was, now = map(self.fit, change.fits) if change.fits else (None, None)
        return DisclosedChange(
            span=change.span,
            direction=change.direction,
            log_odds=self.digits(change.log_odds),
            n=n,
            treated=treated,
            baseline_n=baseline_n,
            baseline_treated=baseline_treated,
            practice_per_1000=self.estimate(change.practice_per_1000),
            mix_per_1000=self._mix(change.mix_per_1000, change.n),
            majority=(was.majority, now.majority) if was and now else None,
            rate=(was.rate, now.rate) if was and now else None,
            onset=change.onset,
            same_months=change.same_months,
            same_group=change.same_group,
        )

    def _flagged_shares(self, at: AtCutoff) -> list[float | None]:
        tally = at.tally
        places = [int((~tally.flagged(cutoff)).sum()) for cutoff in (*at.ranked, at.cutoff)]
        place, arms = places[-1], (tally.treated, tally.n - tally.treated)
        if place not in kept_edges(running(tally.n), places, self.fewest):
            return []
        if place not in kept_edges(running(*arms), places, self.fewest):
            return [self.share(tally.n[place:].sum(), tally.total)]
        # The same four counts as merged bins give.
        (treated_below, treated_above), (untreated_below, untreated_above) = (
            self.rounded_cumulatively(np.array([arm[:place].sum(), arm[place:].sum()])).tolist()
            for arm in arms
        )
        above, below = treated_above + untreated_above, treated_below + untreated_below
        shares = (above, above + below), (untreated_above, above), (treated_below, below)
        return [self.digits(part / whole) if whole else None for part, whole in shares]

    def _rate(self, fit: Fit) -> Threshold:
        share = self.share(fit.treated, fit.n)
        if not (fit.equation and share and self.published and _smaller_arm(fit) < TRUE_RATE_FROM):
            return fit.rate
        rounded = fit.equation.rate_threshold(share)
        if rounded.value is None:
            return rounded
        # The exact threshold lies between those at the two ends of the rounding.
        step = min(ROUND_TO / 2 / (self.count(fit.n) or 1), share / 2, (1 - share) / 2)
        ends = [fit.equation.rate_threshold(share + side) for side in (-step, step)]
        allowed = MAX_RATE_SHIFT * abs(rounded.value)
        if any(end.value is None or abs(end.value - rounded.value) > allowed for end in ends):
            return SUPPRESSED
        return replace(rounded, low=ends[0].low, high=ends[1].high)

    def _sides_are_large(self, fit: Fit) -> bool:
        """A curve with a jump gives the share treated on each side of it."""
        return all(self.allows(*side) for side in fit.sides)

    def _on_line(self, fit: Fit, *values: float) -> list[float]:
        is_coarse = TRUE_RATE_FROM <= _smaller_arm(fit) < FULL_DIGITS_FROM or any(
            min(treated, n - treated) < FULL_DIGITS_FROM for n, treated in fit.sides
        )
        return [self.digits(value, DIGITS - is_coarse) for value in values]

    def _mix(self, mix: float | None, n: int) -> float | None:
        """Practice and mix add up to the gap between two treated shares, so one is coarse."""
        step = math.ceil(1000 * ROUND_TO / max(self.count(n) or 0, 1))
        return float(step * round(mix / step)) if self.published and mix is not None else mix


def _smaller_arm(fit: Fit) -> int:
    return min(fit.treated, fit.n - fit.treated)
