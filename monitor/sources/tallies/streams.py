"""A stream's own aggregates, from the query's cells."""

import numpy as np

from monitor.sources.query.bins import Bins
from monitor.sources.query.stream_columns import MOVE_MEASURES
from monitor.sources.tallies.fetch import ColumnArrays
from monitor.stats.aggregates import PASSED
from monitor.stats.alert_burden import AlertCounts, Counted, with_candidates
from monitor.stats.tally import Floats, sum_by


def move_rows(table: ColumnArrays, bins: Bins) -> Floats:
    """As `Moves` holds them."""
    low, high, rank = bins.edges(table["move_bin"])
    rose = ~np.isnan(table["previous_bin"])
    lows, _, previous_rank = bins.edges(table["previous_bin"][rose])
    previous_low = np.full(len(rose), -np.inf)
    previous_low[rose] = lows[previous_rank]
    measures = (np.nan_to_num(table[name]) for name in MOVE_MEASURES)
    return np.column_stack([previous_low, low[rank], high[rank], *measures])


def alert_counts(table: ColumnArrays, bins: Bins) -> AlertCounts:
    """From one window's cells."""
    cutoffs, untimed = with_candidates(bins.cutoffs, bins.scale), np.zeros(len(table["n"]))
    found = [np.array([[cutoff, Counted.STAYS, 0, 0]]) for cutoff in cutoffs]
    for number, cutoff in enumerate(cutoffs):
        is_flagged = table["reached"] > number
        is_first = is_flagged & (table["most_reached"] <= number)
        for what, rows, times in (
            (Counted.STAYS, is_first, untimed),
            (Counted.ALERTS, is_flagged & (table["reached_before"] <= number), untimed),
            (Counted.TO_TREATMENT, is_first, table["wait"]),
            (Counted.TO_OUTCOME, is_first, table["lead_time"]),
        ):
            keep = rows & ~np.isnan(times)
            first, n = sum_by([times[keep]], table["n"][keep, None])
            found.append(
                np.column_stack([np.tile([cutoff, what], (len(n), 1)), times[keep][first], n])
            )
    return AlertCounts(round(float(table["seconds"].sum()) / 86_400, 3), np.concatenate(found))


def with_passed_records(table: ColumnArrays) -> ColumnArrays:
    """Clinicians' cells, with one more for each treated stay's record high before its last."""
    rose = ~np.isnan(table["earlier_bin"])
    passed = table | {
        "panel_bin": table["earlier_bin"],
        "score_sum": table["earlier_sum"],
        "was_treated": np.full(len(rose), float(PASSED)),
    }
    passed |= dict.fromkeys(("outcome_known", "outcomes"), table["n"] * 0)
    return {name: np.concatenate([table[name], passed[name][rose]]) for name in table}
