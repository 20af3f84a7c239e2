"""What a released version stored opens whole in this one. `released/make.py` wrote the archive."""

import json
import re
import shutil
import sqlite3
import tarfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
import time_machine

from monitor.evaluate.findings import evaluate
from monitor.evaluate.signals.types import CannotJudge, SignalKind
from monitor.report.text import render_view
from monitor.store import Store
from monitor.views.model import View
from tests.support.hospital import Practice, model_of, simulate
from tests.support.reports import PROVENANCE, Page
from tests.support.site import command

ARCHIVE = Path(__file__).with_name("released") / "0001.tar.zst"


def do(name, *arguments):
    finished = command(name, "-c", "config.yaml", *arguments)
    assert finished.code == 0, finished.err
    return finished.out


def report(*arguments):
    do("report", "-o", "report.html", *arguments)
    return Page(Path("report.html").read_text()).text


@pytest.fixture
def unpacked(tmp_path, monkeypatch):
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(tmp_path)
    monkeypatch.chdir(tmp_path)


@pytest.fixture(params=["store", "backup", "backup in PostgreSQL"])
def released(request, unpacked):
    if request.param == "store":
        return
    Path("state.db").unlink()
    if request.param == "backup in PostgreSQL":
        config = json.loads(Path("config.yaml").read_text())
        config["store"] = request.getfixturevalue("postgres_url")
        Path("config.yaml").write_text(json.dumps(config))
    backup = Path("backup.db").read_bytes()
    do("restore", "backup.db")
    assert Path("backup.db").read_bytes() == backup


def assert_history_is(file, *arguments):
    """Later versions may add rows and columns."""

    def keyed(text):
        return {(r["start"], r["group"], r["level"], r["form"]): r for r in json.loads(text)}

    rows = keyed(do("history", "--format", "json", *arguments))
    for key, expected in keyed(Path(file).read_text()).items():
        for name, value in expected.items():
            is_float = isinstance(value, float)
            assert rows[key][name] == (pytest.approx(value, rel=1e-4) if is_float else value), name


def test_its_history_log_alert_and_reports_are_whole(released):
    assert_history_is("history.json")
    assert_history_is("history-1.json", "--result", "1")
    log = " ".join(do("log").split())
    for line in Path("log.txt").read_text().splitlines()[3:]:
        assert " ".join(line.split()) in log
    assert "drift since 2021-05-01, acknowledged" in do("status")
    assert "For the committee: 4370 decisions" in report("--result", "1")
    # Current practice starts at the change: 12 a day for the 214 days from April to October.
    assert "For the committee: 2570 decisions" in report()


def test_a_rare_level_that_it_stored_for_metrics_is_dropped(unpacked):
    note = {"group": "sex", "level": "a note", "fit": {"form": "log", "n": None}}
    plant = "UPDATE results SET summary = json_insert(summary, '$.levels[#]', json(?))"
    with closing(sqlite3.connect("state.db", autocommit=True)) as connection:
        connection.execute(plant, [json.dumps(note)])
    with Store.open("sqlite:///state.db", create=False) as store:
        (health,) = store.health(["statin"])
    assert [shown.level for shown in health.summary.levels] == ["female", "male"]


def test_the_next_cycle_carries_on_without_a_backfill(released):
    with time_machine.travel("2021-12-01 06:00Z"):
        assert "1 window closed;" in do("run")
    assert_history_is("history.json")
    assert_history_is("history-1.json", "--result", "1")
    assert "drift since 2021-05-01, acknowledged" in do("status")


@pytest.mark.parametrize("copied", ["*", "brief.j2", "alerts.j2", "words.j2", "report.html.j2"])
def test_an_owners_copies_of_its_templates_still_render(unpacked, copied):
    for template in Path("copied-templates").glob(copied):
        shutil.copy(template, "templates")
    assert "Has practice changed?" in report()


@pytest.mark.parametrize("copied", ["*", "brief.j2"])
def test_an_owners_copies_say_all_clear_only_when_every_test_has_run(unpacked, copied):
    for template in Path("copied-templates").glob(copied):
        shutil.copy(template, "templates")
    brief = Path("templates/brief.j2")
    brief.write_text(brief.read_text().replace("Nothing now.", "Carry on."))
    model = model_of(report={"templates": Path("templates").absolute()})
    steady = evaluate(simulate(1, Practice(2_000), model, years=2.5))
    unjudged = {SignalKind.CALIBRATION_DRIFT: CannotJudge.OUTCOMES_SILENT}
    partly = replace(steady, signals=replace(steady.signals, cannot_judge=unjudged))

    def said(findings):
        context = {"provenance": PROVENANCE, "alerts": [], "notices": [], "endings": ()}
        names = ("subject.txt.j2", "mail.txt.j2", "mail.html.j2")
        view = View(findings)
        return [render_view(name, view, **context, charts={}, picture=str) for name in names]

    subject, _, html = said(steady)
    assert "All clear" in subject and "All clear" in html and "Carry on." in html
    assert "Partly judged" in said(partly)[-1] and "next to no outcomes" in said(partly)[-1]
    assert not re.search("All clear|Carry on|#00694d", "".join(said(partly)))
