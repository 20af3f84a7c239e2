"""A small simulated hospital whose practice changes, watched one month at a time."""

import json
from dataclasses import replace
from datetime import UTC, date, datetime
from threading import Event

import numpy as np
import pandas as pd
from typer.testing import CliRunner

from monitor.cli import app
from monitor.config.load import load_config
from monitor.demo.simulation import BEFORE_2013
from monitor.notify import notifiers_of
from monitor.pipeline.cycle import run_cycle
from monitor.pipeline.delivery import deliver
from monitor.pipeline.history import stored_results
from monitor.pipeline.ingest.run import ingest
from monitor.pipeline.stored_model import StoredModel
from monitor.store import Store, state, unconfirmed
from tests.support import postgres

MODEL = "statin"
OWNERS = ("first@example.org", "second@example.org")
PATIENT_MARKER = "MRN77341"
BASELINE_MONTHS = 12
COLUMNS = "at date, score text, treated int, sex text, patient text"


def month(number):
    return date(2020 + number // 12, number % 12 + 1, 1)


def decisions(months=30, a_month=400):
    """The threshold falls from 23% to 6% when the baseline ends."""
    rng, frames = np.random.default_rng(1), []
    for number in range(months):
        cohort = replace(BEFORE_2013, majority=0.23 if number < BASELINE_MONTHS else 0.06)
        scores, treated = cohort.draw(rng, a_month)
        days = pd.date_range(month(number), month(number + 1), inclusive="left")
        frames.append(pd.DataFrame({"at": np.resize(days, a_month), "score": scores.round(6)}))
        frames[-1]["treated"] = treated.astype(int)
    frame = pd.concat(frames, ignore_index=True).astype({"score": str})
    frame["sex"] = rng.choice(["female", "male"], len(frame))
    frame["patient"] = [f"{PATIENT_MARKER}-{row}" for row in range(len(frame))]
    # A shifted column puts an identifier where a database would quote it in an error.
    frame.loc[::500, "score"] = frame["patient"]
    return frame


def table_source(url, **size):
    postgres.load(url, "decisions", COLUMNS, decisions(**size))
    return {"url": url, "table": "decisions"}


def file_source(folder, **size):
    decisions(**size).to_csv(folder / "decisions.csv", index=False)
    return {"file": str(folder / "decisions.csv")}


class Deployment:
    """A config file, and what the store that it names now holds. Its models vary `model`."""

    def __init__(self, folder, source, smtp=None, **settings):
        folder.mkdir(exist_ok=True)
        self.path, self.smtp, self.months = folder / "config.yaml", smtp, BASELINE_MONTHS
        self.model = {
            "source": source,
            "columns": {"time": "at", "score": "score", "treated": "treated", "patient": "patient"},
            "groups": ["sex"],
            "baseline": {"start": month(0), "end": month(BASELINE_MONTHS)},
            "operating_point": "7.5%",
            "owners": OWNERS,
        }
        self.settings = {"listen": "127.0.0.1:0", "models": {MODEL: {}}, **settings}
        if smtp:
            self.settings["email"] = smtp.settings
        self.advance(0)

    def advance(self, months=1):
        self.months += months
        self.model["data_through"] = month(self.months)
        models = {name: self.model | own for name, own in self.settings["models"].items()}
        self.path.write_text(json.dumps(self.settings | {"models": models}, default=str))

    def opened(self):
        return Store.open(load_config(self.path).store.get_secret_value())

    def run(self, now=None):
        """What `run` does."""
        config, now = load_config(self.path), now or datetime.now(UTC)
        with self.opened() as store:
            run_cycle(config.models[MODEL], store, now, notifiers=notifiers_of(config))
            return deliver(store, notifiers_of(config), config.models[MODEL], now)

    def see_once(self):
        """As if a cycle had held the new counts back, so that the next one acts on them."""
        model = load_config(self.path).models[MODEL]
        with self.opened() as store:
            update = ingest(StoredModel.read(store, model), datetime.now(UTC), Event()).update
            with store.writing() as connection:
                unconfirmed.save(connection, MODEL, update.holding_back().unconfirmed)

    def command(self, *arguments):
        words = [str(word) for word in (*arguments, "-c", self.path)]
        return CliRunner().invoke(app, words, catch_exceptions=False)

    def outcome(self):
        """History and alerts, without the times at which they were made."""
        with self.opened() as store:
            fits = stored_results(
                store, load_config(self.path).models[MODEL], datetime.now(UTC)
            ).fits
            with store.reading() as connection:
                alerts = state.alerts_of(connection, MODEL)
        return (
            fits.to_frame().round(9).to_csv(),
            [(a.kind, a.level, a.since, bool(a.notified_at), bool(a.resolved_at)) for a in alerts],
        )

    def subjects(self):
        return {owner: [m["Subject"] for m in self.smtp.to(owner)] for owner in OWNERS}
