"""Counting files and DataFrames."""

from functools import cache

import monitor
from benchmarks.speed import data
from benchmarks.speed.peer_statsmodels import fit_both
from benchmarks.speed.table import (
    MILLION,
    NANNYML,
    SEISMOMETER,
    STATSMODELS,
    at_most,
    faster,
    first_run,
)
from benchmarks.speed.timing import COMMAND, call, median, process


@cache
def parquet_run(rows):
    return first_run([{"file": data.file_of(rows)}])


def parquet():
    for millions, factor, limit in ((1, 6, None), (10, 15, 500)):
        ours = parquet_run(millions * MILLION)
        theirs = median(lambda m=millions: process(*NANNYML, data.file_of(m * MILLION)), 3)
        faster(f"First `run`, Parquet, {millions}M rows", ours, "NannyML", theirs, factor, limit)


def patients():
    ours = first_run([{"file": data.visits_of(10 * MILLION)}], columns=data.WITH_PATIENT)
    at_most("The 10M with a `patient` column", ours, "without", parquet_run(10 * MILLION), 2, 500)


def stream():
    tables = data.stream_of(10 * MILLION)
    ours = first_run([{"file": tables["scores"]}], **data.stream_settings(tables))
    theirs = median(lambda: process(*SEISMOMETER, *tables.values()), 3)
    job = "First `run`, 10M hourly scores with orders and transfers"
    faster(job, ours, "Seismometer", theirs, 4, 700)


def hundred_million():
    tenth, ours = parquet_run(10 * MILLION), parquet_run(100 * MILLION)
    at_most("First `run`, Parquet, 100M rows", ours, "10M", tenth, 10, 1000)


def models():
    sources = [{"file": data.file_of(24_000, seed=seed)} for seed in range(200)]
    few, many = first_run(sources[:20], 1), first_run(sources, 1)
    at_most("First `run`, 200 models of 24,000 rows", many, "20 models", few, 10)


def analyze():
    file = data.file_of(5000, "csv")
    columns = ("--score", "score", "--treated", "treated")
    ours = median(lambda: process(COMMAND, "analyze", file, *columns), 7)
    theirs = median(lambda: process(*STATSMODELS, file), 7)
    faster("`analyze`, CSV, 5,000 rows", ours, "a statsmodels script", theirs, 0.8)

    (frame,) = data.chunks(MILLION, seed=0)
    ours = median(lambda: call(lambda: monitor.analyze(frame, "score", "treated").fits), 5)
    theirs = median(lambda: call(lambda: fit_both(frame)), 5)
    exact = fit_both(frame)
    error = max(
        abs(value / expected - 1)
        for fit in monitor.analyze(frame, "score", "treated").fits
        for value, expected in zip(
            (fit.slope, fit.brier, fit.majority_threshold, fit.rate_threshold),
            exact[fit.form],
            strict=True,
        )
    )
    assert error < 1e-3, "the fits must be within 0.1% of those to the rows"
    job = f"`monitor.analyze`, 1M rows (largest error {error:.4%})"
    faster(job, ours, "the same fits on rows", theirs, 2)
