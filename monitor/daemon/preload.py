"""Imported once by the process that workers are forked from, so that each starts at once."""

import gc
from importlib import import_module

for _name in (
    "monitor.daemon.jobs",
    "monitor.pipeline.cycle",
    "monitor.pipeline.reports",
    "monitor.report.document",
    "monitor.report.message",
    "monitor.report.plots.canvas",
    "monitor.sources.database",
    "monitor.sources.one_select",
    "duckdb",
    "psycopg",
    "typer",  # each worker imports the main program again
):
    import_module(_name)

# Otherwise each worker's first collection would touch, and so copy, all of this memory.
gc.freeze()
