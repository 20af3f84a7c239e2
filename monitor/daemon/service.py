"""Starting, reloading and stopping the daemon."""

import gc
import logging
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from threading import Event, Thread, stack_size

from monitor import logs
from monitor.config.load import Config, load_config
from monitor.daemon import workers
from monitor.daemon.dispatcher import Dispatcher
from monitor.daemon.outbox_sender import OutboxSender
from monitor.daemon.pack_mailer import queue_due_pack
from monitor.daemon.scheduler import Scheduler
from monitor.daemon.status_cache import StatusCache
from monitor.daemon.web_backend import DaemonBackend
from monitor.errors import ConfigError
from monitor.logs import log, log_failure
from monitor.report.templating import check_templates, compile_page_templates
from monitor.store import Store
from monitor.web.server import Server

# Seconds.
TICK = 1
REFRESH_EVERY = 5
MAIL_EVERY = 15
PACK_EVERY = 15
MIN_TASK_PAUSE = 0.25
MAIL_GRACE = 20


def serve(config_path: Path, on_listening: Callable[[str], None] | None = None) -> None:
    """Blocks until SIGTERM or SIGINT. Call it from the main thread, under a `__main__` guard."""
    inbox: SimpleQueue[int | None] = SimpleQueue()
    with _signals_to(inbox):
        config = _load_checked_config(config_path)
        logs.configure(config.log_format)
        workers.prepare()
        _tune_interpreter()
        # Bind the port first: if an older daemon is still running, its store must not be migrated.
        with (
            Server(config.listen, config.tls) as server,
            Store.open(config.store.get_secret_value()) as store,
        ):
            _Daemon(config_path, server, StatusCache(store, config), inbox).run(on_listening)
        log("stopped")


def _tune_interpreter() -> None:
    # A scrape takes the GIL several times, and may wait one switch interval each time.
    sys.setswitchinterval(0.001)
    # Each request has a thread, and the usual 8 MB of stack counts against a limit on memory.
    stack_size(1 << 20)
    # The command line delays garbage collection, which a daemon cannot afford. Freezing keeps the
    # libraries' objects out of each collection, so that it does not pause a scrape.
    gc.freeze()
    gc.set_threshold(700)


def _load_checked_config(path: Path) -> Config:
    config = load_config(path)
    # Otherwise a broken template would not be noticed until the next window closed.
    for folder in {model.report.templates for model in config.models.values()}:
        check_templates(folder)
    return config


@contextmanager
def _signals_to(inbox: SimpleQueue[int | None]) -> Iterator[None]:
    with ExitStack() as stack:
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            before = signal.signal(number, lambda received, _: inbox.put(received))
            stack.callback(signal.signal, number, before)
        yield


class _PeriodicTask(Thread):
    """Work that is repeated at an interval, or sooner when it is woken.

    An APScheduler job would pause when the clock is put back, and a stuck one would block exit.
    """

    def __init__(self, work: Callable[[], None], every: float, stopping: Event) -> None:
        super().__init__(name=work.__qualname__, daemon=True)
        self._work, self._every, self._stopping = work, every, stopping
        self.woken = Event()

    def run(self) -> None:
        while not self._stopping.is_set():
            self.woken.clear()
            try:
                self._work()
            except Exception as error:
                log_failure("bug", error)
            self._stopping.wait(MIN_TASK_PAUSE)
            self.woken.wait(self._every)


class _Daemon:
    def __init__(
        self, path: Path, server: Server, cache: StatusCache, inbox: SimpleQueue[int | None]
    ) -> None:
        self.path, self.server, self.cache, self.inbox = path, server, cache, inbox
        self.stopping = Event()
        self.backend = DaemonBackend(cache, self.stopping)
        self.cycles = Dispatcher(cache, self.stopping, self._wake)
        self.sender = OutboxSender(cache, self.stopping)
        self.refresher = _PeriodicTask(cache.refresh, REFRESH_EVERY, self.stopping)
        self.mailer = _PeriodicTask(self._send_mail, MAIL_EVERY, self.stopping)
        self.packer = _PeriodicTask(self._queue_pack, PACK_EVERY, self.stopping)

    def run(self, on_listening: Callable[[str], None] | None) -> None:
        self.cache.refresh()
        compile_page_templates()
        self.server.start(self.backend)
        with ExitStack() as stack:
            log("listening", url=self.server.url, models=len(self.cache.config.models))
            if on_listening:
                on_listening(self.server.url)
            self.refresher.start()
            self.mailer.start()
            self.packer.start()
            stack.callback(self._finish)
            self.scheduler = Scheduler(self._request_cycle)
            stack.callback(self.scheduler.stop)
            self._schedule(before=None)
            while self._step():
                pass
            log("stopping")

    def _step(self) -> bool:
        self.backend.heartbeat = time.monotonic()
        if self.scheduler.clock_has_jumped():
            log("clock_changed", logging.WARNING)
            self._schedule(before=self.cache.config)
        self.cycles.start_due(self.cache.config)
        received = None
        with suppress(Empty):
            received = self.inbox.get(timeout=TICK)
        if received == signal.SIGHUP:
            self._reload()
        return received not in (signal.SIGINT, signal.SIGTERM)

    def _reload(self) -> None:
        before = self.cache.config
        try:
            config = _load_checked_config(self.path)
            for key in ("store", "listen"):
                if getattr(config, key) != getattr(before, key):
                    raise ConfigError(f"{key}: a reload cannot change this. Restart the daemon.")
            if bool(config.tls) != bool(before.tls):
                raise ConfigError("tls: a reload cannot turn this on or off. Restart the daemon.")
            self.server.load_certificate(config.tls)
        except Exception as error:
            self.cache.reload_succeeded = False
            log_failure("reload_refused", error)
            return
        self.cache.config, self.cache.reload_succeeded = config, True
        logs.configure(config.log_format)
        self.server.reload(self.backend)
        self._schedule(before)
        self._wake()
        log("reloaded", models=len(config.models))

    def _schedule(self, before: Config | None) -> None:
        """Schedules every model. Those that are new or changed run at once, others if overdue."""
        models = self.cache.config.models
        self.scheduler.schedule(models.values())
        for name, model in models.items():
            self.cycles.request(name, forced=before is None or before.models.get(name) != model)

    def _request_cycle(self, name: str) -> None:
        self.cycles.request(name)
        self.inbox.put(None)

    def _wake(self) -> None:
        self.refresher.woken.set()
        self.mailer.woken.set()
        self.inbox.put(None)

    def _send_mail(self) -> None:
        self.sender.send_due()
        self.refresher.woken.set()

    def _queue_pack(self) -> None:
        if queue_due_pack(self.cache, self.stopping):
            self.mailer.woken.set()

    def _finish(self) -> None:
        self.stopping.set()
        self._wake()
        self.cycles.join()
        # Wait for a message that is being sent, or it would not be recorded and would go twice.
        self.mailer.join(MAIL_GRACE)
        self.refresher.join(TICK)
