"""What the web server shows. Anything that needs statistics runs in a worker process."""

import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial
from threading import Event, Lock, Semaphore
from typing import Any

from monitor.config.model import Model
from monitor.config.service import Service
from monitor.daemon import jobs, workers
from monitor.daemon.status_cache import StatusCache
from monitor.errors import MonitorError
from monitor.logs import log
from monitor.report import pages
from monitor.store.record import past_results, read_record
from monitor.store.state import state_of
from monitor.views.overview import Overview
from monitor.views.record import Record
from monitor.views.summary import Health
from monitor.views.visit import Reply, Visit
from monitor.windows import Window

PAGES_KEPT = 16
MAX_WAITING = 24
JOB_LIMIT = timedelta(minutes=10)
HUNG_AFTER = 60  # seconds without a heartbeat


class _Queue:
    """Runs jobs one at a time, and remembers the latest results."""

    def __init__(self, cache: StatusCache, stopping: Event) -> None:
        self._cache, self._stopping = cache, stopping
        self._waiting, self._turn = Semaphore(MAX_WAITING), Lock()
        self._results: dict[str, Any] = {}

    def run[T](self, job: Callable[..., T], *arguments: object, state: object = None) -> T:
        """With a `state`, the result is reused while that and the arguments are the same."""
        key, config = repr((job, arguments, state)), jobs.without_models(self._cache.config)
        if not self._waiting.acquire(blocking=False):
            raise MonitorError("Many pages are being drawn. Try again in a moment.")
        try:
            with self._turn:
                result: T = self._results.pop(key, None) or workers.call(
                    partial(jobs.on_store, config, job, arguments), JOB_LIMIT, self._stopping
                )
                if state:
                    self._results = dict([*self._results.items(), (key, result)][-PAGES_KEPT:])
                return result
        finally:
            self._waiting.release()


class DaemonBackend:
    def __init__(self, cache: StatusCache, stopping: Event) -> None:
        self._cache, self._stopping = cache, stopping
        self.heartbeat = time.monotonic()
        # Apart, so that an answer never waits behind reports.
        self._reports, self._answers = _Queue(cache, stopping), _Queue(cache, stopping)

    def service(self) -> Service:
        return self._cache.config

    def models(self) -> Mapping[str, Model]:
        return self._cache.config.models

    def link_key(self, name: str) -> bytes | None:
        with self._cache.store.reading() as connection:
            return state_of(connection, name).pseudonym_key

    def is_alive(self) -> bool:
        return time.monotonic() - self.heartbeat < HUNG_AFTER

    def is_ready(self) -> bool:
        return self._cache.is_fresh() and not self._stopping.is_set()

    def metrics(self) -> list[bytes]:
        return self._cache.metrics()

    def index_page(self, visit: Visit) -> str:
        models, now = self.models(), datetime.now(UTC)
        overviews = [
            Overview.of(model, health, self._record(model) if health.alerts else Record(), now)
            for health in self._cache.healths()
            if (model := models.get(health.model))
        ]
        return pages.render_index(overviews, visit, self._cache.pack_health())

    def model_page(self, model: Model, visit: Visit) -> str:
        # Not from the cache, which could disagree with the record for a few seconds.
        (health,), record = self._cache.store.health([model.name]), self._record(model)
        cached = self._health(model)
        health = replace(health, error=cached.error, last_failure=cached.last_failure)
        with self._cache.store.reading() as connection:
            results = past_results(connection, model.name, record)
        overview = Overview.of(model, health, record, datetime.now(UTC))
        return pages.render_model(overview, results, visit)

    def report_page(self, model: Model, number: int | None, visit: Visit) -> str | None:
        report = self._reports.run(jobs.report, model, number, state=self._health(model))
        if report is None:
            return None
        older = self._cache.store.results(model.name)[1:] if number else []
        earlier = next((result for result in older if result.result == number), None)
        return pages.with_top_bar(report, model, earlier, visit)

    def alert_page(self, model: Model, number: int, reply: Reply, visit: Visit) -> str | None:
        if (entry := self._record(model).of(number)) is None:
            return None
        results = self._cache.store.results(model.name) if entry.ended_at else []
        last = next((result.result for result in results if entry.was_open_in(result)), None)
        text = None
        with suppress(MonitorError):  # the alert can still be answered by its name
            text = self._answers.run(
                jobs.explain, model, entry.alert, last, state=self._health(model)
            )
        return pages.render_alert(model, entry, text, last, reply, visit, datetime.now(UTC))

    def accept_page(self, model: Model, number: int, reply: Reply, visit: Visit) -> str:
        try:
            plan = self._answers.run(jobs.preview, model, number, reply.start)
        except MonitorError as error:
            plan, reply = None, replace(reply, error=str(error))
        return pages.render_acceptance(model, number, plan, reply, visit)

    def answer(self, model: Model, number: int, reply: Reply, person: str) -> None:
        self._answers.run(jobs.answer, model, number, reply, person)
        log("alert_answered", model=model.name, alert=number, answer=reply.answer, by=person)
        self._cache.refresh()

    def pack_page(self, period: Window, visit: Visit) -> str:
        models, healths = list(self.models().values()), self._cache.healths()
        pack = self._reports.run(jobs.pack, models, period, state=healths)
        return pages.with_pack_controls(pack, period, visit)

    def message_page(self, title: str, text: str, visit: Visit, model: Model | None = None) -> str:
        return pages.render_message(title, text, visit, model)

    def _health(self, model: Model) -> Health:
        return next((h for h in self._cache.healths() if h.model == model.name), Health(model.name))

    def _record(self, model: Model) -> Record:
        with self._cache.store.reading() as connection:
            return read_record(connection, model.name)
