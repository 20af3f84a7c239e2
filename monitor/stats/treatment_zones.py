"""The three zones of Patel et al.: treatment is rare, debated, or the majority's choice."""

from dataclasses import dataclass

import numpy as np

from monitor.stats.equation import TreatmentCurve
from monitor.stats.tally import Tally
from monitor.stats.threshold import Threshold


@dataclass(frozen=True)
class Zone:
    treated: int
    untreated: int


@dataclass(frozen=True)
class Zones:
    lower: Threshold  # where the fitted probability of treatment is `rare_chance`
    upper: Threshold  # the majority-vote threshold
    below: Zone  # its treated are possible commissions
    between: Zone
    above: Zone  # its untreated are possible omissions


def zones(tally: Tally, equation: TreatmentCurve, rare: float) -> Zones | None:
    """None unless treatment rises with the score."""
    if not equation.rises:
        return None
    # Comparing probabilities works even where a threshold lies off the scale.
    # A zone ends at a first crossing, even if the curve falls again.
    chance = np.maximum.accumulate(equation.probability((tally.low + tally.high) / 2))
    below, above = chance < rare, chance >= 0.5
    parts = map(tally.where, (below, ~below & ~above, above))
    counts = (Zone(part.total_treated, part.total - part.total_treated) for part in parts)
    return Zones(equation.threshold_at(rare), equation.threshold_at(0.5), *counts)
