"""Whether a change came from the same clinicians, or from different ones seeing the patients."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from monitor.stats.aggregates import Panels
from monitor.stats.spline import Curve
from monitor.stats.tally import Floats, Ints
from monitor.stats.threshold import Estimate, Z

MIN_TO_COMPARE = 10  # earlier patients, for a clinician to count as having been there
MIN_PART = 0.25  # of the larger part, for the smaller to be named as a cause


class Cause(StrEnum):
    SAME = "same_clinicians"
    DIFFERENT = "different_clinicians"
    BOTH = "both"
    UNCLEAR = "unclear"


@dataclass(frozen=True)
class Turnover:
    """More patients treated per 1,000 at equal risk, in two parts."""

    cause: Cause
    same_per_1000: Estimate  # clinicians against their own earlier practice
    different_per_1000: Estimate  # arrivals, departures and shifts in caseload
    sides: Sequence[tuple[float, float]]  # patients and treated, earlier and later
    newcomers_n: int  # the later patients of clinicians who had few or none before


def turnover(earlier: Panels, later: Panels, curve: Curve) -> Turnover:
    """`curve` is the earlier period's."""
    everyone = np.union1d(earlier.clinician, later.clinician)
    n, excess, variance = np.stack([_rates(side, everyone, curve) for side in (earlier, later)], 1)
    caseload = n / n.sum(axis=1, keepdims=True)
    stayed = n[0] >= MIN_TO_COMPARE
    # Each part is a weighted sum of the clinicians' excess rates in the two periods.
    own = np.outer([-1, 1], caseload[1] * stayed)
    rest = caseload * np.array([[-1], [1]]) - own

    def part(weights: Floats) -> Estimate:
        value = 1e3 * float(np.sum(weights * excess))
        margin = 1e3 * Z * float(np.sqrt(np.sum(weights**2 * variance)))
        return Estimate(value, value - margin, value + margin)

    same, different = part(own), part(rest)
    least = MIN_PART * max(abs(same.value), abs(different.value))
    causes = [
        cause
        for cause, found in ((Cause.SAME, same), (Cause.DIFFERENT, different))
        if (found.low or 0) * (found.high or 0) > 0 and abs(found.value) >= least
    ]
    cause = Cause.BOTH if len(causes) > 1 else causes[0] if causes else Cause.UNCLEAR
    sides = [
        (float(side.patients.sum()), float(side.n @ (side.treated == 1)))
        for side in (earlier, later)
    ]
    return Turnover(cause, same, different, sides, int(n[1, ~stayed].sum()))


def _rates(panels: Panels, everyone: Ints, curve: Curve) -> Floats:
    """For each clinician: patients, the share treated beyond the curve's, and its variance."""
    cells, number = panels.cells(), np.searchsorted(everyone, panels.clinician)
    residual = cells.treated - curve.probability(cells.score)
    n = np.bincount(number, panels.patients, len(everyone))
    first, second = (np.bincount(number, cells.n * residual**k, len(everyone)) for k in (1, 2))
    size = np.maximum(n, 1)
    return np.array([n, first / size, second / size**2])
