"""Whether what the report says about a change is true, from tallies drawn bin by bin.

python -m benchmarks.drift_claims [--seeds 100] [--first-seed 0]
"""

import argparse
from collections import Counter
from datetime import date

import numpy as np

from monitor.counts import EVERYONE
from monitor.evaluate.evidence import Evidence
from monitor.evaluate.signals.types import SignalKind
from tests.support.hospital import (
    BASELINE_END,
    CHANGE,
    START,
    Practice,
    after,
    changing,
    judge,
    simulate,
    sliding,
)

MID_BASELINE = date(2021, 1, 1)


def onset(practice, seed, *, when_raised):
    record = simulate(seed, practice)
    signals = judge(record)
    if when_raised and (active := signals.drift[EVERYONE]):
        signals = judge(after(record, [c.window for c in record.closed].index(min(active)) + 1))
    for signal in signals.active:
        if signal.kind is SignalKind.DRIFT:
            found = signal.change.onset
            return [found.shape, f"covers: {found.earliest <= CHANGE <= found.latest}"]
    return ["no alarm"]


def baseline_shift(practice, seed):
    record = simulate(seed, practice, years=2)
    shift = Evidence(record, record.baselines[0]).baseline_shift
    return [shift.shape.value, f"dated: {shift.since == MID_BASELINE}"] if shift else ["none"]


def power(monthly, months, seed):
    """Plants the change that a steady series says would have been seen."""
    steady, years = Practice(monthly), 2 + months / 12
    size = judge(simulate(seed, steady, years=years)).sensitivity.log_odds
    changed = changing(steady, on=BASELINE_END, shift=size * np.sign(seed % 2 - 0.5))
    return [f"seen: {bool(judge(simulate(seed, changed, years=years)).drift[EVERYONE])}"]


STEP = changing(Practice(2_000), majority=0.15)
CLAIMS = {
    "A step, when raised": lambda seed: onset(STEP, seed, when_raised=True),
    "A step, two years on": lambda seed: onset(STEP, seed, when_raised=False),
    "A slide, when raised": lambda seed: onset(sliding(2_000), seed, when_raised=True),
    "A slide, two years on": lambda seed: onset(sliding(2_000), seed, when_raised=False),
    "23% to 8% in the baseline, 400 a month": lambda seed: baseline_shift(
        changing(Practice(400), on=MID_BASELINE, majority=0.08), seed
    ),
    "A slide of 0.5 over the baseline": lambda seed: baseline_shift(
        sliding(2_000, 0.5, START), seed
    ),
    "The detectable change, 30 a month for 12": lambda seed: power(30, 12, seed),
    "The detectable change, 400 a month for 3": lambda seed: power(400, 3, seed),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    for name, claim in CLAIMS.items():
        counts = Counter(word for seed in seeds for word in claim(seed))
        print(f"{name}: {dict(sorted(counts.items()))}", flush=True)


if __name__ == "__main__":
    main()
