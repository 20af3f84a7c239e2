"""Any sequence of mishaps ends in the true counts."""

import tempfile
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pandas as pd
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule
from sqlalchemy import Engine, event

from monitor.errors import SourceError
from monitor.pipeline import actions
from monitor.pipeline.history import stored_findings, stored_report
from monitor.pipeline.ingest.run import Recount
from monitor.report.text import first_screen
from monitor.store import Store
from monitor.store.state import Action
from monitor.views.model import View
from monitor.windows import ALL_TIME
from tests.support.bad_nights import BAD_LOADS, Warehouse, practice

TRUTH = practice(12, "2020-11-01", end="2022-06-01")
EDITS = [
    {"groups": ["sex"]},
    {"groups": []},
    {"guidelines": ["5%"]},
    {"owners": ["b@example.org"]},
    {"owners": ["a@example.org", "c@example.org"]},
    {"report": {"cadence": "alerts", "chances": ["25%"]}},
]
FAULTS = st.sampled_from(list(BAD_LOADS))


class Killed(BaseException):
    pass


class Mishaps(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.site = Warehouse(
            Path(self.folder.name),
            TRUTH,
            baseline={"start": "2020-01-01", "end": "2020-09-01"},
            report={"cadence": "alerts"},
        )
        self.site.cycle("2020-10-27")
        self.said, self.closed, self.has_seen_a_bad_load = {}, set(), False
        self.first_report = self.report(1)

    def cycle(self, days=1, fault=None, **options):
        self.has_seen_a_bad_load |= fault is not None
        # An empty file may be refused, which fails that cycle alone.
        with suppress(SourceError):
            day = self.site.day + timedelta(days=days)
            cycle = self.site.cycle(day, fault and BAD_LOADS[fault], **options)
            closed = {practice.period.span for practice in cycle.findings.windows}
            assert closed >= self.closed
            self.closed = closed
            for owner in self.site.model["owners"] if cycle.alerts else []:
                assert self.site.query(
                    f"select 1 from outbox where recipient = '{owner}' and queued_at >= "
                    "(select max(raised_at) from alerts where resolved_at is null)"
                )
            ((number,),) = self.site.query("select max(number) from results")
            self.said.setdefault(number, self.said_at(number))

    def opened(self):
        return Store.open(f"sqlite:///{self.folder.name}/state.db")

    def said_at(self, number):
        with self.opened() as store:
            past = stored_findings(store, self.site.load().only(None), datetime.now(UTC), number)
        return (
            first_screen(View(past.findings)),
            past.alerts,
            past.provenance,
            past.findings.study.report,
        )

    def report(self, number):
        with self.opened() as store:
            return stored_report(store, self.site.load().only(None), datetime.now(UTC), number)

    def settle(self):
        """Until the weekly check of older windows has run, and its counts are seen again."""
        for days in (8, 1, 1):
            self.cycle(days)
        self.has_seen_a_bad_load = False

    @rule(days=st.sampled_from([1, 5, 20]))
    def a_good_night(self, days):
        self.cycle(days)

    @rule(fault=FAULTS, nights=st.integers(1, 3), days=st.sampled_from([1, 5, 20]))
    def bad_nights(self, fault, nights, days):
        for night in range(nights):
            self.cycle(1 if night else days, fault)

    @rule(keep=st.sampled_from([45, 100]))
    def purge(self, keep):
        # Nobody can know the true counts of rows that are purged before their repair is seen.
        if self.has_seen_a_bad_load:
            self.settle()
        edge = self.site.day - pd.Timedelta(days=keep)
        last_closed = pd.Timestamp(max(self.closed).end if self.closed else "2020-10-01")
        self.site.purged_before = max(self.site.purged_before, min(edge, last_closed))

    @rule(edit=st.sampled_from(EDITS), fault=st.none() | FAULTS)
    def edit_the_config(self, edit, fault):
        self.site.configure(**edit)
        self.cycle(1, fault)

    @rule(fault=st.none() | FAULTS)
    def recount(self, fault):
        self.cycle(0, fault, recount=Recount(ALL_TIME))

    @rule()
    def acknowledge(self):
        if any(is_open for _, is_open in self.site.alerts()):
            action = Action("statin", datetime.now(UTC), "owner", "acknowledge", "", "")
            with self.opened() as store:
                actions.acknowledge(store, action, None)

    @rule(writes=st.integers(0, 6))
    def kill(self, writes):
        left = iter(range(writes))

        def die(connection, cursor, statement, *_):
            if statement.startswith(("INSERT", "UPDATE", "DELETE")) and next(left, None) is None:
                raise Killed

        event.listen(Engine, "before_cursor_execute", die)
        with suppress(Killed):
            self.cycle(5)
        event.remove(Engine, "before_cursor_execute", die)

    def teardown(self):
        with self.folder:
            self.settle()
            if self.site.day.day <= 2:  # a window that has just closed may be held back
                self.cycle(2)
            assert self.site.counts() == self.site.true_counts()
            assert {number: self.said_at(number) for number in self.said} == self.said
            assert self.report(1) == self.first_report


TestMishaps = Mishaps.TestCase
TestMishaps.settings = settings(max_examples=8, stateful_step_count=12)
