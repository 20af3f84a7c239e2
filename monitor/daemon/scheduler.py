"""When each model's cycle falls due, by standard cron in the model's time zone."""

import logging
import time
from collections.abc import Callable, Iterable
from datetime import UTC, datetime

from apscheduler.executors.debug import DebugExecutor
from apscheduler.schedulers.background import BackgroundScheduler
from apscheduler.triggers.base import BaseTrigger

from monitor.config.model import Model

CLOCK_JUMP = 60  # seconds


def is_due(model: Model, last_success: datetime | None, now: datetime) -> bool:
    """Judged from the store, so that a missed or doubled firing does no harm."""
    return last_success is None or not last_success <= now < model.next_firing(last_success)


class _Cron(BaseTrigger):  # type: ignore[misc]
    """APScheduler's own cron numbers the weekdays differently, and fires twice in autumn."""

    def __init__(self, model: Model) -> None:
        self.model = model

    def get_next_fire_time(self, previous: datetime | None, now: datetime) -> datetime:
        # Counting from now, not from the last firing, collapses missed firings into one.
        return self.model.next_firing(now)


class Scheduler:
    """Calls `fire` with a model's name. It must return at once."""

    def __init__(self, fire: Callable[[str], None]) -> None:
        logging.getLogger("apscheduler").setLevel(logging.ERROR)
        self._fire = fire
        self._scheduler = BackgroundScheduler(
            timezone=UTC,
            executors={"default": DebugExecutor()},  # runs jobs on the scheduler's thread
            job_defaults={"misfire_grace_time": None, "coalesce": True},
        )
        self._offset = time.time() - time.monotonic()
        self._scheduler.start()

    def schedule(self, models: Iterable[Model]) -> None:
        self._scheduler.remove_all_jobs()
        for model in models:
            self._scheduler.add_job(self._fire, _Cron(model), [model.name])

    def clock_has_jumped(self) -> bool:
        """Since the last call. APScheduler does not notice a changed clock or a suspended host."""
        before, self._offset = self._offset, time.time() - time.monotonic()
        return abs(self._offset - before) > CLOCK_JUMP

    def stop(self) -> None:
        self._scheduler.shutdown()
