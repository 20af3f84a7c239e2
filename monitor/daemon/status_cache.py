"""The daemon's view of the store, kept fresh in the background so that a scrape never waits."""

import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from importlib.metadata import version
from threading import Lock

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest

from monitor.config.load import Config
from monitor.errors import StoreError, describe
from monitor.logs import log, log_failure
from monitor.metrics import Sample, exposition, of_pack, of_results, of_state
from monitor.notify import notifiers_of
from monitor.pipeline.outage import note_failure
from monitor.pipeline.packs.schedule import PACK
from monitor.store import Store
from monitor.views.summary import Health

STALE_AFTER = 20  # seconds without an answer, after which the store counts as down
# A large body in one piece would leave a buffer of its size with each of the server's threads.
CHUNK_BYTES = 32_768


@dataclass(frozen=True)
class _Snapshot:
    config: Config
    healths: list[Health]
    pack: Health
    state: bytes
    results: list[bytes]
    read_at: float


class StatusCache:
    def __init__(self, store: Store, config: Config) -> None:
        self.store, self.config = store, config
        self.running = 0
        self.reload_succeeded = True
        self._started, self._version = datetime.now(UTC), version("threshold-monitor")
        self._view: _Snapshot | None = None
        self._is_down = False
        self._lock = Lock()
        self._cycles = 0
        self._durations: dict[str, float] = {}
        # Failures that could not be stored, as when the disk is full.
        self._unrecorded: dict[str, tuple[datetime, str]] = {}
        self._unrecorded_counts: Counter[str] = Counter()
        self._process, self._process_text = CollectorRegistry(), b""
        ProcessCollector(registry=self._process)

    def note_cycle(self, name: str, seconds: float, error: Exception | None = None) -> None:
        now, unrecorded = datetime.now(UTC), None
        if error and (model := self.config.models.get(name)):
            try:
                note_failure(self.store, model, notifiers_of(self.config), now, describe(error))
            except StoreError:
                unrecorded = (now, describe(error))
        with self._lock:
            self._cycles += 1
            self._durations[name] = round(seconds, 3)
            self._unrecorded.pop(name, None)
            if unrecorded:
                self._unrecorded[name] = unrecorded
                self._unrecorded_counts[name] += 1

    def refresh(self) -> None:
        config = self.config
        self._process_text = generate_latest(self._process)
        try:
            *healths, pack = map(self._with_unrecorded, self.store.health([*config.models, PACK]))
            state = exposition(self._state(config, healths, pack))
            results = self._results(config, healths)
        except Exception as error:
            if not self._is_down:
                log_failure("store_down", error)
            self._view, self._is_down = None, True
            return
        if self._is_down:
            log("store_up")
        self._view = _Snapshot(config, healths, pack, state, results, time.monotonic())
        self._is_down = False

    def is_fresh(self) -> bool:
        return self._fresh() is not None

    def healths(self) -> list[Health]:
        return self._required().healths

    def pack_health(self) -> Health | None:
        return self._required().pack if self.config.pack else None

    def _required(self) -> _Snapshot:
        if view := self._fresh():
            return view
        raise StoreError("The store does not answer. The daemon's log says why.")

    def metrics(self) -> list[bytes]:
        view = self._fresh()
        own = [
            Sample("store_up", view is not None),
            Sample("config_last_reload_successful", self.reload_succeeded),
            Sample("cycles_total", self._cycles),
            Sample("cycles_running", self.running),
            Sample("build_info", 1, {"version": self._version}),
            *(
                Sample("cycle_duration_seconds", self._durations.get(name), {"model": name})
                for name in self.config.models
            ),
        ]
        return [
            exposition(own) + self._process_text,
            *([view.state, *view.results] if view else []),
        ]

    def _fresh(self) -> _Snapshot | None:
        view = self._view
        return view if view and time.monotonic() - view.read_at < STALE_AFTER else None

    def _with_unrecorded(self, health: Health) -> Health:
        health = replace(health, failures=health.failures + self._unrecorded_counts[health.model])
        if failure := self._unrecorded.get(health.model):
            at, error = failure
            if not (health.last_success and at < health.last_success <= datetime.now(UTC)):
                return replace(health, last_failure=at, error=error)
        return health

    def _results(self, config: Config, healths: list[Health]) -> list[bytes]:
        if (view := self._view) and view.config is config:
            pairs = zip(view.healths, healths, strict=True)
            if all((old.summary, old.alerts) == (new.summary, new.alerts) for old, new in pairs):
                return view.results
        text = exposition(
            sample for h in healths for sample in of_results(h, config.models[h.model].timezone)
        )
        return [text[start : start + CHUNK_BYTES] for start in range(0, len(text), CHUNK_BYTES)]

    def _state(self, config: Config, healths: list[Health], pack: Health) -> Iterator[Sample]:
        if config.pack:
            yield from of_pack(pack)
        for health in healths:
            model, last = config.models[health.model], health.last_success
            # A success in the future means that a clock was wrong. It must not delay a cycle.
            is_past = last and last <= datetime.now(UTC)
            due = model.next_firing(last) if last and is_past else self._started
            yield from of_state(health, model.timezone, due)
