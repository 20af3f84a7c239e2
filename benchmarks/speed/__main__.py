"""Each interface beside what a user would pick instead. Name jobs to run only those."""

import compileall
import sys
from pathlib import Path

import monitor
from benchmarks.speed import files, results, warehouse

JOBS = {
    job.__name__: job
    for job in (
        *(warehouse.postgres, files.parquet, files.patients, files.stream, warehouse.routine),
        *(results.history, results.page, warehouse.omop, results.everything),
        *(files.hundred_million, files.models, results.start_up, files.analyze),
    )
}

if __name__ == "__main__":
    if unknown := [name for name in sys.argv[1:] if name not in JOBS]:
        sys.exit(f"There is no job {unknown[0]}. Choose from {', '.join(JOBS)}.")
    compileall.compile_dir(Path(monitor.__file__).parent, quiet=1)
    print("| Job | Ours | Against | Ratio | Target | |\n|---|---|---|---|---|---|")
    for name in sys.argv[1:] or JOBS:
        JOBS[name]()
