"""Queues the committee pack when its period has ended."""

from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from threading import Event

from monitor.daemon import jobs, workers
from monitor.daemon.status_cache import StatusCache
from monitor.errors import MonitorError, StoreError, describe
from monitor.logs import log, log_failure
from monitor.pipeline.packs.schedule import PACK, due_period
from monitor.store.locks import Busy


def queue_due_pack(cache: StatusCache, stopping: Event) -> bool:
    """Whether one was queued."""
    config = cache.config
    if config.pack is None or not cache.is_fresh():
        return False
    try:
        # At a first start, wait until every model has been tried.
        is_ready = all(health.last_success or health.error for health in cache.healths())
        if not (is_ready and (period := due_period(cache.store, config, datetime.now(UTC)))):
            return False
        job = partial(jobs.on_store, config, jobs.mail_pack, [config])
        workers.call(job, config.cycle_timeout, stopping)
    except Busy, workers.Stopped:
        return False
    except MonitorError as error:
        log_failure("pack_failed", error)
        with suppress(StoreError):
            cache.store.record_failure(PACK, datetime.now(UTC), describe(error))
        return False
    log("pack_queued", start=period.start, end=period.end)
    return True
