"""The scales a score can be declared on."""

import math
from enum import StrEnum


class Scale(StrEnum):
    """How the source writes its scores. Past the source, percentages are held as fractions."""

    PROBABILITY = "probability"
    PERCENT = "percent"
    POINTS = "points"

    @property
    def is_risk(self) -> bool:
        return self is not Scale.POINTS

    def contains(self, score: float) -> bool:
        return 0 <= score <= 1 if self.is_risk else math.isfinite(score)

    def show(self, score: float, digits: int = 3) -> str:
        """A score as people read it."""
        value = float(f"{score * 100 if self.is_risk else score:.{digits}g}")
        return f"{value:.10g}%" if self.is_risk else f"{value:.10g}"
