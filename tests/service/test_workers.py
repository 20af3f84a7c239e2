import json
import logging
import os
from datetime import timedelta
from threading import Event

import pytest

from monitor import logs
from monitor.daemon import workers
from monitor.errors import MonitorError
from tests.support import jobs


def call(job, seconds=600):
    workers.prepare()
    return workers.call(job, timedelta(seconds=seconds), Event())


def test_a_worker_that_is_killed_fails_only_its_own_job():
    with pytest.raises(MonitorError, match="was killed"):
        call(jobs.die)
    assert call(jobs.own_id) != os.getpid()


def test_a_job_that_ignores_cancelling_is_ended_all_the_same():
    with pytest.raises(workers.TimedOut):
        call(jobs.hang, seconds=0.1)


def test_a_bug_is_named_without_its_message():
    with pytest.raises(MonitorError, match="Unexpected ValueError") as caught:
        call(jobs.fail)
    assert jobs.SECRET not in str(caught.value)


def test_a_librarys_log_line_keeps_its_place_and_loses_its_words(capsys):
    logs.configure("json")
    try:
        jobs.fail(None)
    except ValueError:
        logging.getLogger("driver").exception(f"row {jobs.SECRET}")
    text = capsys.readouterr().err
    assert "jobs.py" in json.loads(text)["where"] and jobs.SECRET not in text
