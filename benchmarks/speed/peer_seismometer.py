"""Seismometer: joins orders and transfers to the scores, then judges each stay's peak by both."""

import os
import sys

os.environ["YDATA_PROFILING_NO_ANALYTICS"] = "1"

import pandas as pd
from seismometer.data.pandas_helpers import event_score, merge_windowed_event
from seismometer.data.performance import calculate_bin_stats

scores, orders, transfers = map(pd.read_parquet, sys.argv[1:])
for name, table, hours in (("order", orders, 6), ("transfer", transfers, 48)):
    events = table.rename(columns={"time": "Time"}).assign(Type=name, Value=1.0)
    scores = merge_windowed_event(scores, "time", events, name, ["stay"], window_hrs=hours)
    stays = event_score(scores, ["stay"], "score", ref_event=name)
    print(calculate_bin_stats(stays[f"{name}_Value"].clip(lower=0), stays.score).shape)
