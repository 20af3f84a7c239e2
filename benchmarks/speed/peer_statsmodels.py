"""A plain script that fits both forms to the rows: of a CSV file, or by month from PostgreSQL."""

import sys

import numpy as np
import pandas as pd
import statsmodels.api as sm


def fit_both(rows):
    """For each form: slope, Brier score, majority-vote and treatment-rate thresholds."""
    found = {}
    for name, forward, back in (("log", np.log, np.exp), ("linear", np.asarray, float)):
        fit = sm.Logit(
            rows.treated.to_numpy(), sm.add_constant(forward(rows.score.to_numpy()))
        ).fit(disp=0)
        intercept, slope = fit.params
        share = rows.treated.mean()
        thresholds = [back((x - intercept) / slope) for x in (0, np.log(share / (1 - share)))]
        found[name] = [slope, np.mean(fit.resid_response**2), *thresholds]
    return found


if __name__ == "__main__":
    if sys.argv[1].endswith(".csv"):
        print(fit_both(pd.read_csv(sys.argv[1])))
    else:
        frame = pd.read_sql("SELECT * FROM decisions", sys.argv[1].replace("://", "+psycopg://"))
        for _, month in frame.groupby(frame.scored_at.dt.to_period("M")):
            levels = [rows for column in ("sex", "race") for _, rows in month.groupby(column)]
            print([fit_both(rows) for rows in [month, *levels]])
