"""Simulated decisions with small counts planted in them, and every output made of them."""

import base64
import csv
import io
import json
import re
from dataclasses import dataclass
from datetime import UTC, datetime
from html import unescape

import numpy as np
import pandas as pd
import sqlalchemy
from prometheus_client.parser import text_string_to_metric_families

from monitor.cli.options import Show
from monitor.metrics import exposition, of_results, of_state
from monitor.pipeline.history import stored_findings, stored_report
from monitor.pipeline.packs.build import make_pack
from monitor.report.charts import figures
from monitor.report.pages import render_index, render_model
from monitor.store import Store
from monitor.store.record import past_results, read_record
from monitor.views.model import View
from monitor.views.overview import Overview
from monitor.windows import Window
from tests.support.site import Site, command, decisions

NOW = datetime(2021, 1, 1, tzinfo=UTC)
CUTOFFS = [0.075, 0.0749, 0.2, 0.6]
GROUPS = [
    "sex",
    "race",
    "unit",
    {"name": "both", "combine": ["sex", "race"]},
    {"name": "age", "column": "age", "cuts": [65]},
    {"name": "older", "column": "age", "cuts": [66]},
]
CHARACTERISTICS = ["race", "age", "transplant"]
WHOLE = r"\d{1,3}(?:,\d{3})*"
NOUNS = "patients?|decisions?|rows?|outcomes?|treated|untreated"
TABLES = [show.value for show in Show]


def planted(seed, per_day=20):
    """Seven months. Practice changes in May, and in March only a few are treated."""
    rng = np.random.default_rng(seed)
    frame = pd.concat(
        [
            decisions("2020-01-01", "2020-05-01", per_day, seed=seed),
            decisions("2020-05-01", "2020-08-02", per_day, majority=0.05, seed=seed + 1000),
        ],
        ignore_index=True,
    ).drop(columns="started")
    n = len(frame)

    def few(among=None):
        rows = frame.index if among is None else frame.index[among]
        return rng.choice(rows, min(rng.integers(1, 11), len(rows)), replace=False)

    frame["race"] = rng.choice(["a", "b", "c", "d"], n, p=[0.6, 0.3, 0.08, 0.02])
    frame["age"] = rng.integers(40, 80, n)
    frame["transplant"] = 0
    frame["doctor"] = rng.choice(list("pqrstu"), n, p=[0.4, 0.3, 0.2, 0.06, 0.03, 0.01])
    frame["event"] = (rng.random(n) < 0.05 + 2 * frame.score).astype(int)
    for column, value in [("sex", None), ("race", "rare"), ("transplant", 1), ("doctor", None)]:
        frame.loc[few(), column] = value
    frame.loc[few(), "doctor"] = "locum"
    frame["unit"] = np.where((frame.day < "2020-03-01") & (rng.random(n) < 0.3), "closing", "main")
    frame.loc[few(frame.day.dt.month == 7), "unit"] = "closing"
    march = frame.day.dt.month == 3
    frame.loc[march, "treated"] = 0
    frame.loc[few(march), "treated"] = 1
    frame.loc[few(frame.day.dt.month == 7), "score"] = np.nan
    frame.loc[few(), "score"] = 1.5
    frame.loc[few(), "day"] = pd.NaT
    return frame


def site_of(folder, frame, groups=GROUPS, **settings):
    columns = {"time": "day", "score": "score", "treated": "treated"}
    return Site(
        folder,
        frame,
        columns=columns | {"outcome": "event", "clinician": "doctor"},
        baseline={"start": "2020-01-01", "end": "2020-03-01"},
        guidelines=CUTOFFS[1:],
        groups=groups,
        characteristics=CHARACTERISTICS,
        outcome_follow_up="0d",
        **settings,
    )


def analyze(site, *arguments):
    options = ["--score", "score", "--treated", "treated", "--time", "day", "--outcome", "event"]
    options += ["--clinician", "doctor", "--split", "2020-05-01", "--operating-point", "0.075"]
    for key in ("groups", "guidelines", "characteristics", "min_cell_size", "report"):
        if key in site.model:
            options += ["--set", f"{key}={json.dumps(site.model[key])}"]
    finished = command("analyze", site.folder / "decisions.csv", *options, *arguments)
    assert finished.code == 0, finished.err
    return finished.out + (finished.err if "--format" not in arguments else "")


def rows_in(text, form):
    if form == "json":
        return json.loads(text)
    return [{k: v or None for k, v in row.items()} for row in csv.DictReader(io.StringIO(text))]


@dataclass
class Published:
    """What one cycle lets out."""

    findings: object
    samples: list
    documents: dict  # HTML or plain text, by name
    history: list  # the table for dashboards; empty in a SQLite store

    @classmethod
    def after(cls, site, day):
        said = site.do("run", "--as-of", day)
        config = site.load()
        model, url = config.only(None), config.store.get_secret_value()
        with Store.open(url, create=False) as store:
            health = store.health([model.name])[0]
            with store.reading() as connection:
                record = read_record(connection, model.name)
                results = past_results(connection, model.name, record)
            overview = Overview(health, NOW, model.timezone, record)
            documents = {
                "run": said,
                "status": site.do("status"),
                "log": site.do("log"),
                "report": stored_report(store, model, NOW),
                "index": render_index([overview]),
                "page": render_model(overview, results),
                "pack": make_pack(
                    store, [model], Window(model.baseline.start, NOW.date()), NOW
                ).html,
            }
            findings = stored_findings(store, model, NOW).findings
            with store.reading() as connection:
                table = connection.execute(sqlalchemy.text("SELECT * FROM published_history"))
                history = [dict(row) for row in table.mappings()]
        samples = [*of_state(health, UTC, NOW), *of_results(health, UTC)]
        families = text_string_to_metric_families(exposition(samples).decode())
        return cls(findings, [s for family in families for s in family.samples], documents, history)

    def value(self, name, **labels):
        name = f"threshold_monitor_{name}"
        found = (s for s in self.samples if s.name == name and labels.items() <= s.labels.items())
        return next((sample.value for sample in found), None)

    def drawn(self):
        """The coordinates of every line, band and dot, by figure."""
        found = {}
        for name, figure in figures(View(self.findings)).items():
            axes = figure.axes[0]
            found[name] = {line.get_label(): line.get_xydata() for line in axes.lines}
            found[name] |= {dots.get_label(): dots.get_offsets() for dots in axes.collections}
        return found


def parts_of(message):
    """A mail's subject, and its text, HTML and attached documents."""
    parts = [part for part in message.walk() if part.get_content_maintype() == "text"]
    return [str(message["Subject"]), *(part.get_content() for part in parts)]


def readable(document):
    """The words of a page, with " | " between cells and blocks, and those inside its pictures."""
    pictures = re.findall(r"image/svg\+xml;base64,([\w+/=]+)", document)
    document += "".join(base64.b64decode(picture).decode() for picture in pictures)
    document = re.sub(r"(?s)<(style|metadata).*?</\1>", "", document)
    document += " | ".join(re.findall(r'alt="([^"]*)"', document))
    document = re.sub(r"</?(td|th|p|li|dd|dt|div|small|text|h\d)\b[^>]*>", " | ", document)
    return " ".join(unescape(re.sub(r"</?[a-zA-Z!?][^>]*>", "", document)).split())


def counts_in(document):
    """The whole numbers that stand for patients: in sentences, and in the cells of HTML tables."""
    text = readable(document)
    found = re.findall(rf"(?<![\d,.+\u2212-])({WHOLE}) (?:{NOUNS})\b(?! per 1,000)", text)
    found += re.findall(rf"({WHOLE})(?: had it| \(rounded\)|; [\d.]+% treated| in the last)", text)
    for table in re.findall(r"(?s)<table.*?</table>", document):
        cells = (readable(cell).strip("| ") for cell in re.findall(r"(?s)<td.*?</td>", table))
        if "Alerts per 1,000" not in table and "Slope" not in table:
            found += [m[1] for cell in cells if (m := re.match(rf"({WHOLE})($| \(| \|)", cell))]
    return [int(number.replace(",", "")) for number in found]


def small_counts_in(text):
    """In plain text: 1 to 10 before a word for patients, or alone in a column other than p."""
    found = [count for count in counts_in(text) if 0 < count < 11]
    for table in text.split("\n\n"):
        if not re.search(r"(?m)  p(  |$)", table):
            found += re.findall(r"(?m)(?:  |: )([1-9]|10)(?=  | *$)", table)
    return found
