"""Counts that are held back are used in the end, however seldom cycles run."""

import pandas as pd

from tests.support.site import Site, decisions


def test_an_early_warning_is_raised_although_every_cycle_closes_a_window(tmp_path):
    rows = pd.concat(
        [decisions(end="2021-09-01"), decisions("2021-09-01", "2021-12-15", majority=0.03, seed=1)]
    )
    columns = {"time": "day", "score": "score", "treated_at": "started"}
    site = Site(tmp_path, rows, columns=columns, follow_up="180d")
    for day in ("2021-09-15", "2021-10-15"):
        site.do("run", "--as-of", day)
    assert site.query("select kind from alerts") == []  # September has been seen only once
    site.do("run", "--as-of", "2021-11-15")
    assert site.query("select kind from alerts") == [("early_drift",)]
