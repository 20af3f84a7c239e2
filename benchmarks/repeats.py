"""Streams, return visits and versions, on simulated stays and panels, through the tally query.

python -m benchmarks.repeats {thresholds,streams,panels,versions,memory} [SERIES]
"""

import resource
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd

import monitor
from tests.support import panels, versions, wards

FIRST_SEED = 1000


def thresholds(series):
    cases = [{"every": 20}, {"every": 60}, {"every": 240}]
    cases += [{"every": 60, "delay": 180}, {"every": 60, "unprompted": 0.05}]
    for case in cases:
        found, gaps, covered = [], [], 0
        for seed in range(FIRST_SEED, FIRST_SEED + series):
            frame = wards.with_orders(*wards.eras((12, case), seed=seed)[:2])
            model = wards.model_of()
            fit = wards.findings_of(model, wards.by_month(frame, model, 12)).current.fit()
            found.append(fit.majority.value)
            covered += fit.majority.low < 0.2 < fit.majority.high
            if fit.form == "log":
                gaps.append(abs(found[-1] / wards.row_level_majority(wards.intervals(frame)) - 1))
        print(
            f"{case}: {min(found):.1%} to {max(found):.1%}; covered {covered} of {series}; "
            f"{len(gaps)} log fits within {max(gaps, default=np.nan):.3%} of the rows'"
        )


def streams(series):
    """Each change follows the same baseline year of four-hourly scores."""
    model, results = wards.model_of(), {}
    changes = {"hourly": (12, {"every": 60}), "20 minutes": (6, {"every": 20})}
    changes["30% follow"] = (3, {"followed": 0.3})
    for seed in range(FIRST_SEED, FIRST_SEED + series):
        for name, change in changes.items():
            frame = wards.with_orders(*wards.eras((12, {}), change, every=240, seed=seed)[:2])
            found = wards.findings_of(model, wards.by_month(frame, model, 12 + change[0]))
            first = wards.first_drift(found)
            kinds = tuple(str(signal.kind) for signal in found.signals.active)
            results.setdefault(name, Counter())[first and first - 11, kinds] += 1
    for name, counts in results.items():
        print(f"{name}: (month of the first drift, signals at the end) {dict(counts)}")


def return_visits(series):
    """Two years of baseline, from the start of the data, and three of monitoring."""
    columns = versions.COLUMNS | {"version": None, "patient": "patient"}
    model = versions.model_of(columns, baseline={"start": wards.START, "end": wards.month(24)})
    for name, later in (("steady", None), ("falls to 13%", (pd.Timestamp(wards.month(36)), 0.13))):
        found, firsts, others = [], [], Counter()
        for seed in range(FIRST_SEED, FIRST_SEED + series):
            frame = panels.visits(wards.START, wards.month(60), later=later, seed=seed)
            findings = wards.findings_of(model, wards.by_month(frame, model, 60))
            found.append(findings.current.fit().majority.value)
            firsts.append((first := wards.first_drift(findings)) and first - 35)
            others.update(str(signal.kind) for signal in findings.signals.active)
        print(
            f"{name}: {min(found):.1%} to {max(found):.1%}, mean {np.mean(found):.1%}; first "
            f"drift by month of year 4 {dict(Counter(firsts))}; signals at the end {dict(others)}"
        )


def new_versions(series):
    """A year of baseline, three of monitoring, and a new version after three months of them."""
    model = versions.model_of()
    cases = {"alone": {}, "reordered": {"noise": 0.4}, "then a fall": {"falls_from": 21}}
    for name, case in cases.items():
        firsts, months = Counter(), 27 if "falls_from" in case else 48
        for seed in range(FIRST_SEED, FIRST_SEED + series):
            frame = versions.decisions(months, new_from=wards.month(15), seed=seed, **case)
            first = wards.first_drift(
                wards.findings_of(model, wards.by_month(frame, model, months))
            )
            firsts[first and first - 14] += 1
        print(f"{name}: first drift by month of the new version {dict(firsts)}")


def memory(_):
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([sys.executable, "-m", __spec__.name, "write", folder], check=True)
        events = {
            kind: {"file": f"{folder}/{kind}.parquet", "time": "time"}
            for kind in ("treatment", "outcome")
        }
        settings = {"follow_up": "6h", "outcome_follow_up": "48h", "data_through": "2024-01-01"}
        results = monitor.analyze(
            f"{folder}/scores.parquet",
            **wards.SETTINGS["columns"],
            repeats="stream",
            events=events,
            operating_point=0.1,
            **settings,
        )
        fit, usage = results.fits[0], resource.getrusage(resource.RUSAGE_SELF)
        print(
            f"{fit.n:,} stays, {fit.majority_threshold:.1%}; peak {usage.ru_maxrss / 1024:.0f} MB"
        )
        print(f"{usage.ru_utime + usage.ru_stime:.0f} CPU seconds")


def write(folder):
    tables = wards.eras((12, {}), monthly=11_600, seed=FIRST_SEED)
    print(f"{len(tables[0]):,} scores")
    for name, frame in zip(("scores", "treatment", "outcome"), tables, strict=True):
        duckdb.from_df(frame).order("time").write_parquet(str(Path(folder) / f"{name}.parquet"))


if __name__ == "__main__":
    runs = {"panels": return_visits, "versions": new_versions}
    name, given = sys.argv[1], (sys.argv[2:] or ["20"])[0]
    (runs.get(name) or globals()[name])(given if name == "write" else int(given))
