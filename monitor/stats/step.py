"""The `step` form: the equation plus a jump at each operating point."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
lazy from scipy.special import logit

from monitor.stats.aggregates import Panels
from monitor.stats.equation import Equation, Fit, fit_design, obstacle
from monitor.stats.forms import Form, reaches
from monitor.stats.scale import Scale
from monitor.stats.tally import Cells, Floats, Ints, Tally, pool
from monitor.stats.threshold import Estimate, Status, Threshold

GRID = 200  # points along each piece at which the confidence band is read


@dataclass(frozen=True, eq=False)
class StepEquation:
    """Parallel lines in log-odds, one for each stretch of the score between the jumps.

    A threshold is the lowest score at which the curve reaches a probability. Its interval runs
    from where the upper confidence band does to where the lower one does. That is Fieller's
    interval on a line, and the cut-off alone when the probability lies well inside a jump.
    """

    form: Form
    pieces: Sequence[Equation]  # each one's `observed` is its stretch
    jumps_up: bool  # all the jumps together, beyond chance

    @classmethod
    def of(cls, line: Equation, jumps: Floats) -> Self:
        """`line` is the lowest piece, with the uncertainty of intercept, slope, each jump and
        logit(share), in that order."""
        steps, pieces = line.form.steps, []
        ends = (line.observed[0], *steps, line.observed[1])
        for passed in range(len(steps) + 1):
            mapping = np.eye(len(steps) + 3)[[0, 1, -1]]
            mapping[0, 2 : 2 + passed] = 1
            piece = replace(
                line,
                intercept=line.intercept + float(jumps[:passed].sum()),
                observed=(ends[passed], ends[passed + 1]),
                uncertainty=line.uncertainty.of(mapping),
            )
            pieces.append(piece)
        total = np.array([0, 0, *np.ones(len(steps)), 0])
        return cls(line.form, pieces, bool(jumps.sum() > line.uncertainty.margin(total)))

    @property
    def scale(self) -> Scale:
        return self.pieces[0].scale

    @property
    def intercept(self) -> float:
        return self.pieces[0].intercept

    @property
    def slope(self) -> float:
        return self.pieces[0].slope

    @property
    def brier(self) -> float:
        return self.pieces[0].brier

    @cached_property
    def rises(self) -> bool:
        return self.jumps_up or self._line_rises

    @cached_property
    def _line_rises(self) -> bool:
        return self.pieces[0].rises

    def probability(self, scores: Floats) -> Floats:
        return np.choose(self._piece(scores), [piece.probability(scores) for piece in self.pieces])

    def probability_at(self, score: float) -> Estimate | None:
        return self.pieces[int(self._piece(np.array(score)))].probability_at(score)

    def crossing(self, chance: float) -> float | None:
        return self._first(float(logit(chance)), side=0)

    def threshold_at(self, chance: float) -> Threshold:
        return self._solve(float(logit(chance)), is_estimated=False)

    def rate_threshold(self, share: float | None = None) -> Threshold:
        return self._solve(float(logit(share or self.pieces[0].share)), is_estimated=True)

    def _piece(self, scores: Floats) -> Ints:
        return np.asarray(np.sum([reaches(scores, s) for s in (-np.inf, *self.form.steps)], 0) - 1)

    def _solve(self, target: float, *, is_estimated: bool) -> Threshold:
        if not self.rises:
            return Threshold(Status.NO_TREND)
        value, low, high = (self._first(target, side, is_estimated) for side in (0, 1, -1))
        if value is None:
            return Threshold(Status.NOT_REACHED)
        inside = self.pieces[0].observed[0] <= value <= self.pieces[-1].observed[1]
        return Threshold(Status.OK if inside else Status.EXTRAPOLATED, value, low, high)

    def _first(self, target: float, side: int, is_estimated: bool = False) -> float | None:
        """Where the curve (side 0), its upper band (1) or its lower (-1) first reaches a target."""

        def beyond_the_scores(piece: Equation) -> float | None:
            # A line that may be flat is not carried past the scores seen.
            found = piece.solve(target, is_estimated=is_estimated)
            return (found.value, found.low, found.high)[side]

        for piece in self.pieces:
            start, end = self.form.transform(np.array(piece.observed))
            x = np.linspace(start, end, GRID)
            excess = piece.intercept + piece.slope * x - target
            if side:
                rows = np.column_stack([np.ones(GRID), x, np.full(GRID, -float(is_estimated))])
                variances = np.sum(rows @ piece.uncertainty.covariance * rows, axis=1)
                critical = piece.uncertainty.critical(rows[np.abs(excess).argmin()])
                excess += side * critical * np.sqrt(np.maximum(variances, 0))
            if excess[0] >= 0:
                return beyond_the_scores(piece) if piece is self.pieces[0] else piece.observed[0]
            if after := int(np.argmax(excess >= 0)):
                around = slice(after - 1, after + 1)
                crossing = np.interp(0, excess[around], x[around])
                return float(self.form.invert(np.array(crossing)))
        return beyond_the_scores(self.pieces[-1])


def fit_step(
    windows: Sequence[Tally], form: Form, scale: Scale, panels: Panels | None = None
) -> Fit:
    tally = pool(windows)
    if blocked := obstacle(tally, form):
        return Fit(form.name, tally.total, tally.total_treated, blocked, blocked)
    form = estimable(form, tally)
    split = panels.split(tally, form.steps) if panels else None
    equation = StepEquation.of(
        *fit_design(windows, with_overlap(tally, form.steps), form, scale, split)
    )
    return Fit(
        form.name,
        tally.total,
        tally.total_treated,
        equation.threshold_at(0.5),
        equation.rate_threshold(),
        equation,
        [(part.total, part.total_treated) for part in _stretches(tally, form.steps)],
    )


def estimable(form: Form, tally: Tally) -> Form:
    """Without the jumps that have nobody on one side, or too few distinct scores to tell them
    from the slope."""
    places = {int((~tally.flagged(step)).sum()): step for step in form.steps}
    steps = [step for place, step in places.items() if 0 < place < len(tally.n)]
    return replace(form, steps=tuple(steps[: max(len(tally.n) - 2, 0)]))


def with_overlap(tally: Tally, steps: Sequence[float]) -> Cells:
    """Where nobody between two jumps is treated, or everybody, half a patient of each kind keeps
    the jump finite."""
    cells = [tally.cells()]
    for part in _stretches(tally, steps):
        if part.total_treated in (0, part.total):
            middle = part.score_sum.sum() / part.total
            cells.append(Cells(np.full(2, middle), np.array([0.0, 1.0]), np.full(2, 0.5)))
    return Cells.joined(cells)


def _stretches(tally: Tally, steps: Sequence[float]) -> list[Tally]:
    passed = sum((tally.flagged(step) for step in steps), np.zeros(len(tally.n), int))
    return [tally.where(passed == number) for number in range(len(steps) + 1)]
