"""What worker processes do. The daemon itself never loads the libraries that they need."""

import logging
from collections.abc import Callable, Sequence
from datetime import UTC, date, datetime
from threading import Event

from monitor import logs
from monitor.alerts import Alert
from monitor.config.load import Config
from monitor.config.model import Model
from monitor.daemon.scheduler import is_due
from monitor.notify import notifiers_of
from monitor.report.pages import AlertText
from monitor.store import Store
from monitor.views.record import Acceptance
from monitor.views.visit import Reply
from monitor.windows import Window
lazy from monitor.pipeline import answers
lazy from monitor.pipeline.cycle import run_cycle
lazy from monitor.pipeline.history import stored_report
lazy from monitor.pipeline.packs.build import make_pack, queue_pack


def _opened(config: Config) -> Store:
    logs.configure(config.log_format)
    # If the store has vanished, fail. Creating a new one would backfill and mail everyone again.
    return Store.open(config.store.get_secret_value(), create=False)


def cycle(config: Config, model: Model, forced: bool, cancelled: Event) -> bool:
    """False if another process had already run it."""
    with _opened(config) as store:
        (health,), now = store.health([model.name]), datetime.now(UTC)
        if not (forced or health.error or is_due(model, health.last_success, now)):
            return False
        done = run_cycle(model, store, now, notifiers=notifiers_of(config), cancelled=cancelled)
    for notice in done.notices:
        logs.log("notice", logging.WARNING, model=model.name, text=notice)
    return True


def on_store[T](config: Config, job: Callable[..., T], arguments: Sequence[object], _: Event) -> T:
    with _opened(config) as store:
        return job(store, *arguments)


# The daemon names these without loading what they call.
def report(store: Store, model: Model, number: int | None) -> str | None:
    return stored_report(store, model, datetime.now(UTC), number)


def explain(store: Store, model: Model, alert: Alert, result: int | None) -> AlertText | None:
    return answers.explain(store, model, alert, result, datetime.now(UTC))


def preview(store: Store, model: Model, number: int, start: date | None) -> Acceptance:
    return answers.preview_acceptance(store, model, number, start, datetime.now(UTC))


def answer(store: Store, model: Model, number: int, reply: Reply, person: str) -> None:
    answers.answer(store, model, number, reply, person, datetime.now(UTC))


def pack(store: Store, models: Sequence[Model], period: Window) -> str:
    return make_pack(store, models, period, datetime.now(UTC)).html


def mail_pack(store: Store, config: Config) -> None:
    queue_pack(store, config, datetime.now(UTC))


def without_models(config: Config) -> Config:
    """Without the models, which would be copied to every worker."""
    return config.model_copy(update={"models": {}})
