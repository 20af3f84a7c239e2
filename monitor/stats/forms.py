"""The forms of the decision-making equation: how a score is transformed before the logistic."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from monitor.stats.tally import Floats


@dataclass(frozen=True)
class Form:
    name: str
    transform: Callable[[Floats], Floats]  # rises with the score; NaN where it has no value
    invert: Callable[[Floats], Floats]


LINEAR = Form("linear", lambda score: score, lambda x: x)


def log_form(smallest_positive: float | None) -> Form:
    """An exact zero is taken as half the baseline's smallest positive score."""
    zero = (smallest_positive or 1.0) / 2

    def transform(score: Floats) -> Floats:
        return np.log(np.where(score > 0, score, np.where(score == 0, zero, np.nan)))

    return Form("log", transform, np.exp)
