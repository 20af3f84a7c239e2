"""Wall time and peak memory of whole processes, and of calls in this one."""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

COMMAND = Path(sys.executable).with_name("threshold-monitor")
# A child's peak memory starts from its parent's, so a small process stands in between.
LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
code = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
sys.exit(code)
"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float | None = None

    def __str__(self):
        return f"{self.seconds:.2f} s" + (f", {self.megabytes:,.0f} MB" if self.megabytes else "")


def process(*arguments):
    launch = [sys.executable, "-c", LAUNCHER, *map(str, arguments)]
    done = subprocess.run(launch, capture_output=True, text=True, cwd=tempfile.gettempdir())
    if done.returncode:
        sys.exit(done.stderr)
    return Cost(*map(float, done.stdout.split()))


def call(function):
    start = time.perf_counter()
    function()
    return Cost(time.perf_counter() - start)


def median(measure, repeats):
    costs = [measure() for _ in range(repeats)]
    return Cost(statistics.median(cost.seconds for cost in costs), costs[-1].megabytes)
