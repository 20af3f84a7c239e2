import json
import os
import re
import subprocess

import psycopg
import pytest
from ruamel.yaml import YAML

from monitor.demo import hospital, sepsis
from monitor.metrics.catalog import HELP, PREFIX
from monitor.store.schema import metadata
from tests.support.daemon import Daemon, eventually
from tests.support.programs import ROOT
from tests.support.prometheus import prometheus, promtool

DEPLOY = ROOT / "deploy"
DASHBOARDS = sorted(DEPLOY.glob("grafana/dashboards/*.json"))
MODEL = "simulated-statin"


def read_yaml(name):
    return YAML(typ="safe").load(DEPLOY / name)


def filled_in(query, model):
    """As Grafana would send it, with its variables and macros filled in."""
    query = query.replace("${model:doublequote}", f'"{model}"')
    query = query.replace("${model:sqlstring}", f"'{model}'")
    return re.sub(r"\$__timeFilter\((\w+)\)", r"\1 > '2000-01-01T00:00:00Z'", query)


def queries(key):
    for path in DASHBOARDS:
        for panel in json.loads(path.read_text())["panels"]:
            model = sepsis.NAME if "stream" in panel["title"] else MODEL
            yield from (filled_in(one[key], model) for one in panel["targets"] if key in one)


def test_every_rule_passes_its_case_and_has_a_runbook_entry():
    promtool("test", "rules", DEPLOY / "prometheus/alerts.test.yml")
    groups = read_yaml("prometheus/alerts.yml")["groups"]
    rules = {rule["alert"] for group in groups for rule in group["rules"]}
    cases = read_yaml("prometheus/alerts.test.yml")["tests"]
    assert rules == {c["alertname"] for t in cases for c in t["alert_rule_test"] if c["exp_alerts"]}
    assert rules == set(
        re.findall(r"^## (\w+)$", (ROOT / "docs/how-to/runbook.md").read_text(), re.M)
    )


@pytest.mark.parametrize(
    "path", [*DASHBOARDS, DEPLOY / "prometheus/alerts.yml"], ids=lambda p: p.name
)
def test_only_exported_metrics_are_named(path):
    named = set(re.findall(PREFIX + r"(\w+)", path.read_text()))
    assert named and named <= HELP.keys()


def test_every_panel_uses_a_provisioned_data_source():
    sources = read_yaml("grafana/provisioning/datasources/threshold-monitor.yml")["datasources"]
    panels = [panel for path in DASHBOARDS for panel in json.loads(path.read_text())["panels"]]
    used = {(panel["datasource"]["type"], panel["datasource"]["uid"]) for panel in panels}
    assert used == {(source["type"], source["uid"]) for source in sources}


@pytest.fixture(scope="module")
def stack(tmp_path_factory, postgres):
    """The Compose stack's config files, with its paths and hosts moved to this machine."""
    folder, store = tmp_path_factory.mktemp("stack"), postgres.new_database()
    hospital.build(folder / "demo", 0)
    (folder / "monitor_password").write_text("scrape-password")
    config = read_yaml("config.yaml") | {"store": store, "listen": "127.0.0.1:0", "email": None}
    stream = read_yaml(folder / "demo/threshold-monitor.yaml")["models"][sepsis.NAME]
    stream["source"]["url"] = config["models"][MODEL]["source"]["url"]
    config["models"][sepsis.NAME] = stream
    scraping = read_yaml("prometheus/prometheus.yml")

    def moved(settings):
        text = json.dumps(settings, default=str)
        return re.sub("/run/secrets|/var/lib/threshold-monitor", str(folder), text)

    (folder / "config.yaml").write_text(moved(config))
    with Daemon(folder / "config.yaml") as daemon:
        scraping["global"]["scrape_interval"] = "1s"
        scraping["rule_files"] = [str(DEPLOY / "prometheus" / f) for f in scraping["rule_files"]]
        scraping = moved(scraping).replace("monitor:9742", daemon.url.removeprefix("http://"))
        with prometheus(folder, json.loads(scraping)) as query:
            daemon.logged("cycle_done")
            scraped = "increase(threshold_monitor_closed_windows[1h])"
            eventually(lambda: len(query(scraped)) == len(config["models"]), "scrapes")
            yield query, store


@pytest.fixture(scope="module")
def reader(stack, postgres):
    _, store = stack
    for _ in range(2):
        subprocess.run(
            [postgres.bindir / "psql", "--quiet", "--file", DEPLOY / "grafana/role.sql", store],
            env=os.environ | {"GRAFANA_READER_PASSWORD": "it's a password"},
            check=True,
        )
    with psycopg.connect(store, user="threshold_monitor_reader", autocommit=True) as connection:
        yield connection


def test_every_prometheus_query_returns_data(stack):
    query, _ = stack
    expressions = list(queries("expr"))
    assert expressions and [e for e in expressions if not query(e)] == []


def test_every_history_query_returns_data_to_the_reader(reader):
    answers = [reader.execute(sql).fetchall() for sql in queries("rawSql")]
    assert answers and {len(rows) for rows in answers} == {48}
    for rows in answers:
        assert all(any(value is not None for value in column) for column in zip(*rows, strict=True))


def test_the_dashboard_marks_a_change_of_version(reader):
    dashboard = json.loads((DEPLOY / "grafana/dashboards/model.json").read_text())
    (annotation,) = dashboard["annotations"]["list"]
    for model, marks in ((sepsis.NAME, [(sepsis.UPGRADE, "Version 2")]), (MODEL, [])):
        rows = reader.execute(filled_in(annotation["target"]["rawSql"], model))
        assert [(time.date(), text) for time, text in rows] == marks


def test_the_reader_can_see_nothing_else_and_change_nothing(reader):
    reader.execute("SET default_transaction_read_only = off")
    others = [f"SELECT * FROM {name}" for name in metadata.tables if name != "published_history"]
    for statement in [*others, "DELETE FROM published_history"]:
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            reader.execute(statement)
