"""Reading what a cycle has stored: at the terminal, and over HTTP."""

import subprocess
import sys

from benchmarks.speed import data
from benchmarks.speed.table import MILLION, first_run, row, within
from benchmarks.speed.timing import COMMAND, call, median, process
from tests.support.daemon import Daemon

REPORT = ("report", "-o", data.FOLDER / "report.html")


def command(*arguments, repeats=3):
    return median(lambda: process(COMMAND, *arguments, "-c", data.CONFIG), repeats)


def history():
    first_run([{"file": data.file_of(MILLION)}], 1)
    within("`history`, 60 months", command("history"), 1)
    within("`report`, 60 months", command(*REPORT), 2)


def page():
    with Daemon(data.config_of([{"file": data.file_of(MILLION)}])) as daemon:
        daemon.shows("last_cycle_successful", 1)

        def first_visit(path):
            answers = []
            cost = call(lambda: answers.append(daemon.get(path)))
            assert answers[0][0] == 200, answers
            return cost

        within("A model's page, once its cycle has ended", first_visit("/models/model-0"), 0.2)
        row("Its report over HTTP, for the first reader", first_visit("/models/model-0/report"))


def everything():
    """The slowest jobs that were found, at ten times a usual size."""
    file, settings = data.everything_of(1_200_000)
    job = "First `run`, 1.2M rows with 600 clinicians, 18 levels, censoring and two versions"
    row(job, first_run([{"file": file}], 1, **settings))
    row("Its `history --show performance`", command("history", "--show", "performance", repeats=1))
    row("Its `report`", command(*REPORT, repeats=1))
    tables = data.stream_of(MILLION)
    first_run([{"file": tables["scores"]}], 1, **data.stream_settings(tables))
    row("`report` on a stream, 60 months", command(*REPORT, repeats=1))


def start_up():
    process(COMMAND, "run", "-c", data.config_of([{"file": data.file_of(24_000)}]))
    for arguments in (["--help"], ["status", "-c", data.CONFIG]):
        traced = [sys.executable, "-X", "importtime", COMMAND, *arguments]
        lines = subprocess.run(traced, capture_output=True, text=True, check=True).stderr
        imported = {line.split("|")[-1].strip() for line in lines.splitlines()}
        heavy = imported & {"pandas", "statsmodels", "matplotlib"}
        ours = median(lambda a=arguments: process(COMMAND, *a), 5)
        row(f"`{arguments[0]}`", ours, target="no pandas, statsmodels or Matplotlib", met=not heavy)
