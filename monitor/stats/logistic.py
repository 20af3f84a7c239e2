"""The one place where a logistic regression is fitted."""

import warnings

import numpy as np
from scipy.special import logit
from statsmodels.genmod.families import Binomial
from statsmodels.genmod.generalized_linear_model import GLM

from monitor.stats.tally import Floats


def fit_logistic(design: Floats, share: Floats, n: Floats, offset: Floats | None = None) -> Floats:
    """Coefficients for cells of `n` patients each. The first column must be the intercept.

    statsmodels reports convergence under separation, so callers check for overlap first.
    """
    start = np.zeros(design.shape[1])
    if offset is None:
        start[0] = logit(np.clip(np.average(share, weights=n), 1e-6, 1 - 1e-6))
    with warnings.catch_warnings(action="ignore"):
        # Logit would ignore the weights.
        model = GLM(share, design, Binomial(), offset=offset, freq_weights=n, hasconst=True)
        return np.asarray(model.fit(start, tol_criterion="params", atol=1e-7, maxiter=50).params)


def information(design: Floats, chance: Floats, n: Floats) -> Floats:
    """The Fisher information of the coefficients."""
    return (design.T * (n * chance * (1 - chance))) @ design
