"""A folder with simulated decisions and a config, and the command run in this process."""

import contextlib
import io
import json
import sqlite3
import sys
from dataclasses import replace
from typing import NamedTuple
from unittest import mock

import numpy as np
import pandas as pd

from monitor.cli import run_command
from monitor.config.load import load_config
from monitor.demo.simulation import BEFORE_2013


class Finished(NamedTuple):
    code: int
    out: str
    err: str


def command(*arguments):
    out, err = io.StringIO(), io.StringIO()
    with (
        mock.patch.object(sys, "argv", ["threshold-monitor", *map(str, arguments)]),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
    ):
        try:
            run_command()
        except SystemExit as exit:
            return Finished(exit.code or 0, out.getvalue(), err.getvalue())
    return Finished(0, out.getvalue(), err.getvalue())


def decisions(start="2020-01-01", end="2022-01-01", per_day=20, majority=0.23, seed=0):
    rng = np.random.default_rng(seed)
    days = pd.date_range(start, end, inclusive="left").repeat(per_day)
    score, treated = replace(BEFORE_2013, majority=majority).draw(rng, len(days))
    wait = np.where(rng.random(len(days)) < 0.7, 3, 100)
    return pd.DataFrame(
        {
            "day": days,
            "score": score,
            "treated": treated.astype(int),
            "started": (days + pd.to_timedelta(wait, "D")).where(treated),
            "event": (rng.random(len(days)) < score).astype(int),
            "sex": rng.choice(["female", "male"], len(days)),
        }
    )


class Site:
    def __init__(self, folder, frame=None, *, store="sqlite:///state.db", email=None, **model):
        self.folder, self.config = folder, folder / "config.yaml"
        self.settings = {"store": store, "email": email}
        self.model = {
            "source": {"file": "decisions.csv"},
            "columns": {"time": "day", "score": "score", "treated": "treated"},
            "baseline": {"start": "2020-01-01", "end": "2021-01-01"},
            "operating_point": "7.5%",
        }
        folder.mkdir(exist_ok=True)
        self.configure(**model)
        self.export(decisions() if frame is None else frame)

    def configure(self, **model):
        self.model |= model
        self.config.write_text(json.dumps({**self.settings, "models": {"statin": self.model}}))

    def export(self, frame):
        self.frame = frame
        frame.to_csv(self.folder / "decisions.csv", index=False)

    def load(self):
        return load_config(self.config)

    def attempt(self, name, *arguments):
        return command(name, "-c", self.config, *arguments)

    def do(self, name, *arguments):
        finished = self.attempt(name, *arguments)
        assert finished.code == 0, finished.err
        return finished.out

    def history(self, *arguments, **equal):
        rows = json.loads(self.do("history", "--format", "json", *arguments))
        return [row for row in rows if equal.items() <= row.items()]

    def query(self, sql):
        with contextlib.closing(sqlite3.connect(self.folder / "state.db")) as connection:
            return connection.execute(sql).fetchall()
