"""Streams, return visits and versions, on simulated stays and panels.

python -m benchmarks.repeats {streams,habits,panels,versions,stream_versions} [SERIES]
"""

import sys
from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np
import pandas as pd

from monitor.counts import EVERYONE, WindowCounts
from monitor.evaluate.signals.types import SignalKind
from monitor.windows import Unit
from tests.support import panels, versions, wards
from tests.support.tallies import tally_of

FIRST_SEED = 5000
MONTHS = list(Unit.MONTH.windows(wards.START, wards.month(60)))


class Figures:
    """Collects each case's thresholds and alarms over the series."""

    def __init__(self):
        self.thresholds, self.alarms = defaultdict(list), defaultdict(Counter)

    def add_alarms(self, case, model, windows, change, looks=()):
        """The month of the first drift, from the change on, and the other signals at the end.

        Ranks are matched afresh as a new version's windows close, so those are `looks` too.
        """
        windows = [replace(c, window=w) for c, w in zip(windows, MONTHS, strict=False)]
        for end in (*(change + look for look in looks), len(windows)):
            findings = wards.findings_of(model, windows[:end])
            if (first := wards.first_drift(findings)) is not None:
                break
        self.alarms[case]["no drift" if first is None else f"month {first - change + 1}"] += 1
        expected = SignalKind.DRIFT, SignalKind.NEW_VERSION
        self.alarms[case].update(
            {str(s.kind) for s in findings.signals.active if s.kind not in expected}
        )
        return findings

    def show(self, planted=0.2):
        for case, found in self.thresholds.items():
            values = np.array([one.value for one in found])
            truth = planted[case] if isinstance(planted, dict) else planted
            print(
                f"{case}: mean {values.mean():.2%}, {values.min():.2%} to {values.max():.2%}; of "
                f"{len(found)}, {np.sum(abs(values - truth) <= 0.01)} within a point and "
                f"{sum(one.low <= truth <= one.high for one in found)} covered"
            )
        for case, counts in self.alarms.items():
            print(f"{case}: {dict(sorted(counts.items()))}")


def record_highs(scores, orders):
    """No other score bears on a stream's threshold or alarm, and counting them takes the time."""
    lifted = scores.score + scores.stay.diff().ne(0).cumsum()
    return wards.with_orders(scores[lifted >= lifted.cummax()], orders)


def streams(seeds):
    """A year at each frequency, and three months in which some teams follow an alert."""
    model, figures, gaps = wards.model_of(), Figures(), []
    frequencies = {"4 hours": 240, "hour": 60, "20 minutes": 20}
    eras = [(12, {"every": every}) for every in frequencies.values()]
    for seed in seeds:
        frame = record_highs(*wards.eras(*eras, (3, {"followed": 0.3}), every=240, seed=seed)[:2])
        windows, stays = wards.by_month(frame, model, 39), wards.intervals(frame)
        years = [windows[start : start + 12] for start in (0, 12, 24)]
        for number, (name, year) in enumerate(zip(frequencies, years, strict=True)):
            practice = wards.practice_of(model, year)
            figures.thresholds[f"every {name}"].append(practice.fit().majority)
            if number == seed % 3:
                rows = wards.row_level_majority(stays[stays.index // 10**6 == number])
                log_fit = practice.fit(form=practice.forms.both[0])
                gaps.append(abs(log_fit.majority.value / rows - 1))
        figures.add_alarms("more often", model, windows[:36], 12)
        figures.add_alarms("less often", model, [*years[2], *years[1], *years[0]], 12)
        figures.add_alarms("30% follow", model, [*years[0], *windows[36:]], 12)
    figures.show()
    print(f"{len(gaps)} log fits are within {max(gaps):.4%} of the rows'")


def habits(seeds):
    """Hourly scores, and orders that are late or that no score prompted."""
    model, figures = wards.model_of(), Figures()
    for seed in seeds:
        for case in ({"delay": 180}, {"unprompted": 0.05}):
            frame = record_highs(*wards.eras((12, case), seed=seed)[:2])
            practice = wards.practice_of(model, wards.by_month(frame, model, 12))
            figures.thresholds[str(case)].append(practice.fit().majority)
    figures.show()


def return_visits(seeds):
    """Two years of baseline, from the start of the data. Then three steady years, or a fall."""
    columns = versions.COLUMNS | {"version": None, "patient": "patient"}
    model = versions.model_of(columns, baseline={"start": wards.START, "end": wards.month(24)})
    figures, fall = Figures(), (pd.Timestamp(wards.month(36)), 0.13)
    for seed in seeds:
        for case, months, later in (("steady", 60, None), ("fall", 48, fall))[: 2 - seed % 2]:
            frame = panels.visits(wards.START, wards.month(months), later=later, seed=seed)
            findings = figures.add_alarms(case, model, wards.by_month(frame, model, months), 36)
            figures.thresholds[case].append(findings.current.fit().majority)
    figures.show({"steady": 0.23, "fall": 0.13})


def tallied(frame):
    """As the tally query would, in a tenth of the time."""
    months = frame.groupby(frame.time.to_numpy().astype("datetime64[M]"))
    return [
        WindowCounts(
            window,
            {EVERYONE: tally_of(rows.score, rows.treated)},
            rows.score.min(),
            version=rows.version.iloc[0],
        )
        for window, (_, rows) in zip(MONTHS, months, strict=False)
    ]


def new_versions(seeds):
    """A year of baseline, three of monitoring, and a new version after three months of them."""
    model, figures = versions.model_of(), Figures()
    cases = {"alone": {}, "reordered": {"noise": 0.4}, "much reordered": {"noise": 1.0}}
    cases |= {"then a fall": {"falls_from": 21}, "both": {"noise": 0.4, "falls_from": 21}}
    for seed in seeds:
        for name, case in cases.items():
            months = 25 if "falls_from" in case else 48
            frame = versions.decisions(months, new_from=wards.month(15), seed=seed, **case)
            looks = () if "falls_from" in case else (1, 2)
            figures.add_alarms(name, model, tallied(frame), case.get("falls_from", 15), looks)
    figures.show()


def stream_versions(seeds):
    """A year of baseline, and a year under a new version."""
    model, figures = wards.model_of(columns={"version": "version"}, operating_point=()), Figures()
    for seed in seeds:
        frame = record_highs(*wards.eras((12, {}), (12, {}), every=240, seed=seed)[:2])
        is_new = frame.stay >= 10**6
        frame = frame.assign(score=frame.score * np.where(is_new, 0.6, 1), version=is_new + 1)
        figures.add_alarms("stream", model, wards.by_month(frame, model, 24), 12, range(1, 8))
    figures.show()


if __name__ == "__main__":
    runs = {"panels": return_visits, "versions": new_versions}
    name, given = sys.argv[1], (sys.argv[2:] or ["100"])[0]
    (runs.get(name) or globals()[name])(range(FIRST_SEED, FIRST_SEED + int(given)))
