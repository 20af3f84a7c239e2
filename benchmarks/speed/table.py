"""The rows of the benchmark's table, and the run that most of them time."""

import sys
from pathlib import Path

from benchmarks.speed import data
from benchmarks.speed.timing import COMMAND, median, process

HERE = Path(__file__).parent
NANNYML = (HERE.parents[1] / ".venv-peers/bin/python", HERE / "peer_nannyml.py")
SEISMOMETER = (HERE.parents[1] / ".venv-seismometer/bin/python", HERE / "peer_seismometer.py")
STATSMODELS = (sys.executable, HERE / "peer_statsmodels.py")
MILLION = 1_000_000


def row(job, ours, against="", ratio="", target="", met=None):
    verdict = {True: "met", False: "missed", None: ""}[met]
    print(f"| {job} | {ours} | {against} | {ratio} | {target} | {verdict} |", flush=True)


def faster(job, ours, peer, theirs, factor, megabytes=None):
    ratio = theirs.seconds / ours.seconds
    target = f"{factor:g}x" + (f", under {megabytes} MB" if megabytes else "")
    met = ratio >= factor and (not megabytes or ours.megabytes < megabytes)
    row(job, ours, f"{peer}: {theirs}", f"{ratio:.1f}x faster", target, met)


def at_most(job, ours, other, theirs, times, megabytes=None):
    ratio = ours.seconds / theirs.seconds
    target = f"{times:g} times" + (f", under {megabytes:,} MB" if megabytes else "")
    met = ratio <= times and (not megabytes or ours.megabytes < megabytes)
    row(job, ours, f"{other}: {theirs}", f"{ratio:.1f} times as long", target, met)


def within(job, ours, seconds):
    row(job, ours, target=f"{seconds:g} s", met=ours.seconds <= seconds)


def first_run(sources, repeats=3, **settings):
    """It leaves its store, beside `data.CONFIG`."""

    def once():
        config = data.config_of(sources, **settings)
        return process(COMMAND, "run", "-c", config, "--as-of", "2025-01-01")

    return median(once, repeats)
