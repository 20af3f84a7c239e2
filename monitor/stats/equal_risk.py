"""Whether two sets of patients are treated alike at equal risk."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
lazy from scipy.special import chdtrc, ndtri, stdtr

from monitor.stats.aggregates import Panels
from monitor.stats.cluster_variance import Spread, Uncertainty
from monitor.stats.move_strata import treatment_strata, trials_per_patient
from monitor.stats.outcomes import Outcomes, outcome_table
from monitor.stats.scale import Scale
from monitor.stats.spline import fit_curve
from monitor.stats.strata import (
    Excess,
    Strata,
    StratifiedCounts,
    extra_share,
    mantel_haenszel,
    ratio,
    tilt,
)
from monitor.stats.tally import Floats, Ints, Tally, pool
from monitor.stats.threshold import Estimate

MIN_ON_A_SIDE = 20
MIN_INFORMATION = 2.5  # the variance of the excess; below it the normal curve is a poor guide
LEVEL, SLOPE, PRACTICE = np.eye(3)

# For some cells: one patient's influence on each statistic, a count and a cluster number.
Clustered = tuple[Floats, Floats, Ints]


@dataclass(frozen=True)
class Comparison:
    """The other side minus the reference. Practice and mix add up to the gap in treated share."""

    shift: Estimate  # in the log-odds of treatment
    practice_per_1000: Estimate  # more of the other side's patients treated at equal risk
    mix_per_1000: float | None  # more treated because their scores differ
    p_value: float  # against a difference in level or in slope
    slope: Estimate  # the shift's rise over one standard deviation of score
    shift_p_value: float  # against a difference in level alone

    def per_stay(self, other: Sequence[Tally]) -> Comparison:
        """From a comparison of a stream's moves. Treatment cuts a stay's scores short, so what
        the patient mix adds cannot be told."""
        each, found = trials_per_patient(other), astuple(self.practice_per_1000)
        practice = Estimate(*(end and end * each for end in found))
        return replace(self, practice_per_1000=practice, mix_per_1000=None)


def compare_at_equal_risk(
    reference: Sequence[Tally],
    other: Sequence[Tally],
    scale: Scale,
    cutoffs: Sequence[float] = (),
    *,
    panels: tuple[Panels | None, Panels | None] = (None, None),
    same_windows: bool = False,
    confidence: float = 0.95,
) -> Comparison | None:
    """Each side has one tally a window. None where too few patients are at equal risk to judge.

    `same_windows` says that the sides are subgroups over one run of windows, so that whatever
    moves both in a window cancels. The same goes for a clinician who is in both `panels`.
    """
    pooled = pool(reference)
    if pooled.total < MIN_ON_A_SIDE:
        return None
    strata = treatment_strata(pooled, cutoffs)
    tables = strata.table(reference), strata.table(other)
    first, second = tables[0].pooled(), tables[1].pooled()
    information = Excess.of(first, second).variance.sum()
    if second.n.sum() < MIN_ON_A_SIDE or information < MIN_INFORMATION:
        return None

    weights = _weights(first, second, strata.position)
    spreads = _between_windows(tables, weights, same_windows)
    if panels[0] is not None and panels[1] is not None:
        sides = zip((pooled, pool(other)), (panels[0], panels[1]), weights, strict=True)
        cells = [_by_clinician(*side, strata, scale, cutoffs) for side in sides]
        spreads.append(_spread(cells))
    found = _estimates(first, second, strata.position, spreads, confidence)
    return found.per_stay(other) if pooled.moves else found


def compare_tables(
    reference: StratifiedCounts, other: StratifiedCounts, position: Floats
) -> Comparison:
    """The same for any event, in two periods counted by window and stratum that overlap in risk."""
    first, second = reference.pooled(), other.pooled()
    weights = _weights(first, second, position)
    spreads = _between_windows((reference, other), weights, same_windows=False)
    return _estimates(first, second, position, spreads, confidence=0.95)


class Followed(NamedTuple):
    """One subgroup's outcomes, and the same patients by window and by clinician."""

    outcomes: Outcomes
    windows: Sequence[Tally]
    panels: Panels | None


def compare_outcomes(
    reference: Followed, other: Followed, cutoffs: Sequence[float], confidence: float
) -> Comparison | None:
    """Two subgroups' outcomes over one run of windows, at equal score and equal treatment."""
    sides = reference, other
    if min(side.outcomes.counted.total for side in sides) < MIN_ON_A_SIDE:
        return None
    strata = Strata.of(reference.outcomes.counted, cutoffs)
    tables = [
        outcome_table(strata, [side.outcomes.effective(window) for window in side.windows])
        for side in sides
    ]
    first, second = tables[0].pooled(), tables[1].pooled()
    if Excess.of(first, second).variance.sum() < MIN_INFORMATION:
        return None
    position = np.tile(strata.position, 2)
    weights = _weights(first, second, position)
    spreads = _between_windows(tables, weights, same_windows=True)
    one, another = map(partial(_outcomes_by_clinician, strata), sides, weights, strict=True)
    if one and another:
        spreads.append(_spread([one, another]))
    return _estimates(first, second, position, spreads, confidence)


def _estimates(
    reference: StratifiedCounts,
    other: StratifiedCounts,
    position: Floats,
    spreads: list[Spread],
    confidence: float,
) -> Comparison:
    excess = Excess.of(reference, other)
    slope_weights = tilt(position, excess.variance)
    shift, shift_variance = mantel_haenszel(reference, other)
    practice, practice_variance = extra_share(reference, other)
    slope_information = float(slope_weights**2 @ excess.variance)
    variances = [excess.variance.sum(), slope_information, practice_variance]
    uncertainty = Uncertainty(np.diag(variances), spreads)

    def estimate(value: float, variance: float, which: Floats) -> Estimate:
        margin = uncertainty.critical(which, confidence) * variance**0.5
        return Estimate(value, value - margin, value + margin)

    def p_value(events: float, which: Floats) -> float:
        multiple, degrees = uncertainty.widening(which)
        return float(2 * stdtr(degrees, -abs(events) / np.sqrt(multiple * (which @ variances))))

    p_values, slope = [p_value(excess.events.sum(), LEVEL)], Estimate(0.0)
    if slope_information > 1e-6:
        events = float(slope_weights @ excess.events)
        p_values.append(p_value(events, SLOPE))
        slope = estimate(events / slope_information, 1 / slope_information, SLOPE)
    gap = other.pooled().rate - reference.pooled().rate
    return Comparison(
        shift=estimate(shift, shift_variance, LEVEL),
        practice_per_1000=estimate(1e3 * practice, 1e6 * practice_variance, PRACTICE),
        mix_per_1000=1e3 * float(gap - practice),
        p_value=float(chdtrc(len(p_values), np.sum(ndtri(np.array(p_values) / 2) ** 2))),
        slope=slope,
        shift_p_value=p_values[0],
    )


def _weights(
    reference: StratifiedCounts, other: StratifiedCounts, position: Floats
) -> tuple[Floats, Floats]:
    """For each side, by stratum: what one more treated patient adds to each statistic."""
    slope_weights = tilt(position, Excess.of(reference, other).variance)
    part = ratio(other.n, reference.n + other.n)
    each = (reference.n > 0) / other.n.sum()
    return (
        -np.column_stack([part, part * slope_weights, each * ratio(other.n, reference.n)]),
        np.column_stack([1 - part, (1 - part) * slope_weights, each]),
    )


def _between_windows(
    tables: Sequence[StratifiedCounts], weights: Sequence[Floats], same_windows: bool
) -> list[Spread]:
    sides = [_by_window(*side) for side in zip(tables, weights, strict=True)]
    if same_windows:
        return [_spread(sides)]
    # Both sides tell how much windows vary; a side of one window can only borrow from the other.
    spreads = [Spread.of(*side) for side in sides]
    degrees = sum(spread.degrees for spread in spreads)
    if degrees < 0.5:
        return []
    concentration = sum(1 / (spread.degrees + 1) for spread in spreads)
    scales = [s.degrees / degrees * (s.degrees + 1) * concentration for s in spreads]
    between = np.tensordot(scales, [spread.between for spread in spreads], 1)
    by_chance = np.tensordot(scales, [spread.by_chance for spread in spreads], 1)
    return [Spread(between, by_chance, degrees)]


def _by_window(table: StratifiedCounts, weights: Floats) -> Clustered:
    counts = np.stack([table.n - table.events, table.events])
    treated, window, stratum = np.nonzero(counts)
    residual = treated - table.pooled().rate[stratum]
    return weights[stratum] * residual[:, None], counts[treated, window, stratum], window


def _by_clinician(
    tally: Tally,
    panels: Panels,
    weights: Floats,
    strata: Strata,
    scale: Scale,
    cutoffs: Sequence[float],
) -> Clustered:
    # Panels' bins are wider than strata, so a smooth curve says what to expect of them.
    cells = panels.cells()
    curve = fit_curve(tally, scale, cutoffs)
    residual = cells.treated - (curve.probability(cells.score) if curve else cells.treated)
    residual -= np.average(residual, weights=cells.n)
    if tally.moves and curve:
        # A shift in log-odds moves the excess over a stream's moves more than that over its cells.
        chance, after = curve.probability(cells.score), curve.probability(tally.moves.score)
        before = np.nan_to_num(curve.probability(tally.moves.previous))
        by_moves = tally.moves.n @ ((after - before) * ratio(1 - after, 1 - before)) / tally.total
        residual *= by_moves * panels.patients.sum() / (cells.n @ (chance * (1 - chance)))
    return weights[strata.locate(cells.score)] * residual[:, None], cells.n, panels.clinician


def _outcomes_by_clinician(strata: Strata, side: Followed, weights: Floats) -> Clustered | None:
    if (cells := side.outcomes.by_clinician(side.panels)) is None:
        return None
    # Each patient is set against the others with the same band of score and treatment.
    _, alike = np.unique(2 * cells.band + cells.treated, return_inverse=True)
    weighted = cells.n * cells.weight
    expected = ratio(np.bincount(alike, weighted * cells.outcome), np.bincount(alike, weighted))
    residual = (cells.outcome - expected[alike]) * cells.weight / side.outcomes.design_effect
    stratum = strata.locate(side.outcomes.counted.score[cells.bin])
    by_arm = weights.reshape(2, len(strata.position), -1)
    return by_arm[cells.treated, stratum] * residual[:, None], cells.n, cells.clinician


def _spread(sides: Sequence[Clustered]) -> Spread:
    return Spread.of(*(np.concatenate(column) for column in zip(*sides, strict=True)))
