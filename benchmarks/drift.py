"""False alarms and delays of the drift alarm, as a Markdown table.

    python -m benchmarks.drift pipeline    rows in Parquet, through `run_cycle` and a store
    python -m benchmarks.drift tallies     those cases and more, from tallies drawn bin by bin

With --cache, a run that was stopped goes on where it left off.
"""

import argparse
import json
import tempfile
from collections import Counter, defaultdict
from datetime import UTC, date, timedelta
from pathlib import Path
from unittest import mock

import duckdb
import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.drift_cases import FROM_TALLIES, THROUGH_THE_PIPELINE
from monitor.counts import EVERYONE
from monitor.evaluate.baseline.baseline_test import BaselineTest
from monitor.evaluate.evidence import Evidence
from monitor.evaluate.signals.drift import active_windows
from monitor.evaluate.signals.types import CannotJudge, SignalKind
from monitor.pipeline.cycle import run_cycle
from monitor.store import Store
from monitor.windows import Unit, Window, midnight
from tests.support.hospital import CHANGE, START, model_of, simulate

END = date(2025, 1, 1)
DAY = np.timedelta64(1, "D")
NEVER = 99_999  # a delay


def decisions(case, seed):
    """One row a decision, with exactly so many in each month."""
    rng, practice = np.random.default_rng(seed), case.practice_for(seed)
    if not isinstance(practice, dict):
        return _rows(case, practice, rng)
    return pd.concat(_rows(case, own, rng).assign(group=name) for name, own in practice.items())


def _rows(case, practice, rng):
    days, scores, treated = [], [], []
    for month in Unit.MONTH.windows(START, END - timedelta(days=1)):
        now = practice(month.start)
        n = round(now.monthly)
        days.append(np.datetime64(month.start) + rng.integers(month.days, size=n) * DAY)
        scores.append(expit(rng.normal(now.mu, now.sigma, n)))
        chance = expit(now.log_odds(scores[-1]) + now.noise * rng.normal())
        treated.append(rng.random(n) < chance)
    day, treated = np.concatenate(days), np.concatenate(treated)
    rows = {"time": day.astype("datetime64[us]"), "score": np.concatenate(scores)}
    if case.kind is not SignalKind.EARLY_DRIFT:
        return pd.DataFrame(rows | {"treated": treated})
    is_prompt = rng.random(len(day)) < now.prompt
    wait = np.where(is_prompt, rng.integers(0, 15, len(day)), rng.integers(15, 181, len(day)))
    treated_at = np.where(treated, day + wait * DAY, np.datetime64("NaT", "D"))
    return pd.DataFrame(rows | {"treated_at": treated_at.astype("datetime64[us]")})


def through_the_pipeline(case, seed, database):
    """The days on which the first warning and the first drift alarm could be read."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "decisions.parquet")
        rows = database.from_df(decisions(case, seed))
        rows.select("* replace (time::date as time)").to_parquet(
            str(file), compression="uncompressed"
        )
        today = END + timedelta(days=181 if "follow_up" in case.settings else 0)
        model = model_of(source={"file": file}, data_through=today, **case.settings)
        with Store.open(f"sqlite:///{folder}/state.db") as store:

            def signals_on(day):
                cycle = run_cycle(model, store, midnight(day, UTC))
                if cycle.summary.held_back:  # until the next day's cycle
                    cycle = run_cycle(model, store, midnight(day + timedelta(days=1), UTC))
                return cycle.findings.signals

            warned = None
            if case.kind is SignalKind.EARLY_DRIFT:
                months = Unit.MONTH.windows(CHANGE, END - timedelta(days=1))
                days = (month.end + model.early_look for month in months)
                warned = next((day for day in days if _is_active(signals_on(day), case.kind)), END)
            signals = signals_on(today)
    assert signals.sensitivity  # the test ran
    active, last = signals.drift[EVERYONE], Window(date(2024, 12, 1), END)
    result = _result(model, active, last) | {"kinds": [signal.kind for signal in signals.active]}
    if warned and active:
        result["sooner"] = (min(active).end + model.follow_up - warned).days * 12 / 365
    return result


def from_tallies(case, seed, database):
    """Runs only the test in question, which takes a tenth of the time of a whole cycle."""
    model = model_of(**case.settings)
    years = (END - model.baseline.start).days / 365.3
    evidence = Evidence(simulate(seed, case.practice_for(seed), model, years), model.baseline.span)
    if case.kind not in (SignalKind.DRIFT, SignalKind.SUBGROUP_DRIFT):
        return {"delay": _delay(model, _first_raised(evidence, case.kind))}
    assert evidence.timelines  # the test ran
    active, watched = active_windows(evidence), [case.level]
    if case.kind is SignalKind.SUBGROUP_DRIFT and not case.changes:
        watched = active.keys() - {EVERYONE}
    if any(windows for level, windows in active.items() if level not in (*watched, EVERYONE)):
        return {"delay": NEVER}  # not pinned on this level alone
    return _result(model, set().union(*map(active.get, watched)), evidence.closed[-1].window)


def _first_raised(evidence, kind):
    """These kinds report only what is active now, so their timelines are read as they are made."""
    raised, timeline_of = [], BaselineTest.timeline

    def noted(test, looks, rule):
        timeline = timeline_of(test, looks, rule)
        raised.extend(test.later[alarm.raised].window.end for alarm in timeline.at_close if alarm)
        return timeline

    with mock.patch.object(BaselineTest, "timeline", noted):
        assert not isinstance(kind.module.check(evidence), CannotJudge)
    return min(raised, default=None)


def _result(model, active, last):
    """From the windows at whose close the alarm was active."""
    if not active:
        return {"delay": NEVER}
    since = model.window.windows(min(active).start, last.start)
    return {"delay": _delay(model, min(active).end), "resolved": not active.issuperset(since)}


def _is_active(signals, kind):
    return any(signal.kind is kind for signal in signals.active)


def _delay(model, alarm):
    """Windows closed from the change to the first alarm; 0 if the alarm came before it."""
    return len(list(model.window.windows(CHANGE, alarm - timedelta(days=1)))) if alarm else NEVER


def print_tables(cases, results):
    print("| Case | Decisions a month | Series with a false alarm |\n|---|--:|--:|")
    quiet = [(case, results[_key(case)]) for case in cases if not case.changes]
    for case, runs in quiet:
        print(f"| {case.name} | {case.monthly:,} | {_alarms(runs)} of {len(runs)} |")
    every = [run for _, runs in quiet for run in runs]
    if every:
        print(f"| All | | {_alarms(every)} of {len(every):,} ({_alarms(every) / len(every):.1%}) |")
    print("\n| Case | Decisions a month | Median delay, windows | Quartiles | Within a year |")
    print("|---|--:|--:|--:|--:|")
    for case in (case for case in cases if case.changes):
        runs = [run for run in results[_key(case)] if run["delay"]]
        delays = np.array([run["delay"] for run in runs])
        low, median, high = np.quantile(delays, [0.25, 0.5, 0.75], method="higher")
        found = np.sum(delays <= model_of(**case.settings).window.per_year)
        sooner = [run["sooner"] for run in runs if "sooner" in run]
        note = f"; the early look warns {np.median(sooner):.1f} months sooner" if sooner else ""
        if resolved := sum(run.get("resolved", 0) for run in runs):
            note += f"; wrongly resolved in {resolved}"
        cells = case.name + note, f"{case.monthly:,}", median, f"{low} to {high}"
        print("|", " | ".join(map(str, cells)), f"| {found} of {len(runs)} |")
    kinds = Counter(kind for run in every for kind in run.get("kinds", ()))
    for kind, count in kinds.most_common():
        print(f"\nQuiet series that end with {kind}: {count} of {len(every):,}")


def _alarms(runs):
    return sum(run["delay"] != NEVER for run in runs)


def _key(case):
    return f"{case.name} at {case.monthly}"


def main():
    ways = {
        "pipeline": (through_the_pipeline, THROUGH_THE_PIPELINE),
        "tallies": (from_tallies, [*FROM_TALLIES, *THROUGH_THE_PIPELINE]),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("way", choices=ways)
    parser.add_argument("--seeds", type=int, default=200)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--only", default="", help="the cases whose name holds this")
    parser.add_argument("--cache", type=Path, help="a file of results so far")
    options = parser.parse_args()
    run, cases = ways[options.way]
    chosen = {number: case for number, case in enumerate(cases) if options.only in _key(case)}
    done = {}
    if options.cache and options.cache.exists():
        lines = map(json.loads, options.cache.read_text().splitlines())
        done = {(key, seed): result for key, seed, result in lines}
    results, database = defaultdict(list), duckdb.connect(config={"threads": 1})
    for index in range(options.first_seed, options.first_seed + options.seeds):
        for number, case in chosen.items():
            key, seed = _key(case), 100 * index + number
            if (key, seed) not in done:
                done[key, seed] = run(case, seed, database)
                if options.cache:
                    with options.cache.open("a") as cache:
                        print(json.dumps([key, seed, done[key, seed]]), file=cache)
            results[key].append(done[key, seed])
    print_tables(list(chosen.values()), results)


if __name__ == "__main__":
    main()
