"""The simulated cohort over 60 months, with outcomes, in files and in PostgreSQL."""

import json
import tempfile
from functools import cache, partial
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import psycopg

from monitor.demo.simulation import BEFORE_2013
from monitor.demo.stays import Ward

FOLDER = Path(tempfile.gettempdir()) / "threshold-monitor-bench"
START, END = np.datetime64("2020-01-01T00:00:00"), np.datetime64("2025-01-01T00:00:00")
CHUNK = 5_000_000
RACES = ["White", "Asian", "Other", "Black"]
SCORES_A_STAY = 72
COLUMNS = "scored_at timestamp, score float8, treated int, outcome int, sex text, race text"
ROLES = {"time": "scored_at", "score": "score", "treated": "treated", "outcome": "outcome"}
WITH_PATIENT = ROLES | {"patient": "patient"}
CONFIG = FOLDER / "config.yaml"


def chunks(rows, seed):
    """In time order, as a warehouse fills."""
    rng = np.random.default_rng(seed)
    seconds = (END - START).astype(int)
    for first in range(0, rows, CHUNK):
        n = min(CHUNK, rows - first)
        score, treated = BEFORE_2013.draw(rng, n)
        offsets = np.sort(rng.integers(first * seconds // rows, (first + n) * seconds // rows, n))
        yield pd.DataFrame(
            {
                "scored_at": START + offsets.astype("timedelta64[s]"),
                "score": score,
                "treated": treated.astype("int32"),
                "outcome": (rng.random(n) < score).astype("int32"),
                "sex": pd.Categorical.from_codes(rng.integers(2, size=n), ["female", "male"]),
                "race": pd.Categorical.from_codes(
                    rng.choice(4, n, p=[0.6, 0.2, 0.15, 0.05]), RACES
                ),
            }
        )


def file_of(rows, suffix="parquet", seed=0):
    return _cached(f"{rows}-{seed}.{suffix}", lambda: chunks(rows, seed))


def visits_of(rows, suffix="parquet"):
    """The same rows with a patient's number. One in five is a return within a year."""

    def with_patients():
        rng = np.random.default_rng(1)
        earlier = np.arange(rows) - rng.integers(rows // 60, rows // 5, rows)
        person = np.where(rng.random(rows) < 0.2, earlier, np.arange(rows))
        patient = rng.permutation(rows + rows // 5)[person]
        for number, chunk in enumerate(chunks(rows, 0)):
            yield chunk.assign(patient=patient[number * CHUNK :][:CHUNK])

    return _cached(f"visits-{rows}.{suffix}", with_patients)


def stream_of(rows, suffix="parquet"):
    """About that many hourly scores, in time order, with their orders and transfers."""

    @cache
    def tables():
        ward = Ward(monthly=round(rows / 60 / SCORES_A_STAY))
        return ward.simulate(START.item().date(), END.item().date(), np.random.default_rng(0))

    def table(number):
        frame = tables()[number].sort_values("time", kind="stable")
        return [frame[frame.time < END]]

    return {
        name: _cached(f"{name}-{rows}.{suffix}", partial(table, number))
        for number, name in enumerate(("scores", "orders", "transfers"))
    }


def everything_of(rows):
    """A file and its settings: a live alert, clinicians, sites, censoring and a new version."""

    def frames():
        rng = np.random.default_rng(2)
        for chunk in chunks(rows, 3):
            n = len(chunk)
            event = rng.exponential(10 / -np.log1p(-chunk.score))
            left, clinician = rng.exponential(12, n), rng.integers(rows // 2000, size=n)
            is_prompted = (chunk.score >= 0.075) & (rng.random(n) < 0.3)
            yield chunk.assign(
                treated=np.where(is_prompted, 1, chunk.treated),
                outcome=(event < left).astype(int),
                years=np.minimum(event, left),
                clinician=clinician,
                site=clinician % 12,
                version=np.where(chunk.scored_at < "2023-03-01", "v1", "v2"),
            )

    roles = {"clinician": "clinician", "outcome_time": "years", "version": "version"}
    settings = {"columns": ROLES | roles, "outcome_horizon": 10, "groups": ["sex", "race", "site"]}
    return _cached(f"everything-{rows}.parquet", frames), settings


def _cached(name, frames):
    path = FOLDER / name
    if not path.exists():
        FOLDER.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=FOLDER) as parts, duckdb.connect() as duck:
            for number, frame in enumerate(frames()):
                duck.from_df(frame).write_parquet(f"{parts}/{number:04}.parquet")
            duck.execute(f"COPY (FROM '{parts}/*.parquet') TO '{parts}/whole{path.suffix}'")
            Path(f"{parts}/whole{path.suffix}").rename(path)
    return path


def load(url, table, columns, csv, indexes):
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(f"CREATE TABLE {table} ({columns})")
        with (
            connection.cursor().copy(f"COPY {table} FROM STDIN (FORMAT csv, HEADER)") as copy,
            csv.open("rb") as file,
        ):
            while block := file.read(1 << 22):
                copy.write(block)
        for column in indexes:
            connection.execute(f"CREATE INDEX ON {table} ({column})")
        connection.execute(f"VACUUM ANALYZE {table}")
    return {"url": url, "table": table}


def decisions_in(url, rows):
    return load(url, "decisions", COLUMNS, file_of(rows, "csv"), ["scored_at"])


def visits_in(url, rows):
    columns, csv = f"{COLUMNS}, patient bigint", visits_of(rows, "csv")
    return load(url, "visits", columns, csv, ["scored_at", "patient"])


def stream_in(url, rows):
    for name, csv in stream_of(rows, "csv").items():
        more = ", score float8, team int" if name == "scores" else ""
        load(url, name, f"stay bigint, time timestamp{more}", csv, ["time", "stay"])
    return {"url": url, "table": "scores"}


def stream_settings(files=None):
    """For `config_of`. The events are in these files, or else in tables."""
    names = {"treatment": "orders", "outcome": "transfers"}
    places = {k: {"file": files[n]} if files else {"table": n} for k, n in names.items()}
    return {
        "columns": {"time": "time", "score": "score", "patient": "stay"},
        "events": {kind: {**place, "time": "time"} for kind, place in places.items()},
        "reading": {"repeats": "stream"},
        "follow_up": "6h",
        "outcome_follow_up": "48h",
        "operating_point": 0.1,
    }


def config_of(sources, **settings):
    """A config with one model for each source, and no store yet."""
    model = {
        "columns": ROLES,
        "baseline": {"start": "2020-01-01", "end": "2022-01-01"},
        "operating_point": 0.075,
        "outcome_follow_up": 0,
        **settings,
    }
    models = {f"model-{number}": {"source": s, **model} for number, s in enumerate(sources)}
    (FOLDER / "state.db").unlink(missing_ok=True)
    service = {"listen": "127.0.0.1:0", "models": models}
    CONFIG.write_text(json.dumps(service, default=str))
    return CONFIG
