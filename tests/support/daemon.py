"""`threshold-monitor serve` in a process of its own, seen as an operator sees it."""

import json
import os
import signal
import subprocess
import sys
import time
import urllib.error
import urllib.request
from threading import Thread

import psutil
from prometheus_client.parser import text_string_to_metric_families

from tests.support.programs import ROOT


def eventually(condition, what="a condition", seconds=180):
    """The condition's first true value. The limit only ends a test that has hung."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, (
            f"gave up waiting for {what() if callable(what) else what}"
        )
        time.sleep(0.05)
    return value


def get(url, headers=None, context=None):
    """The status and the text."""
    handlers = (urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=context))
    request = urllib.request.Request(url, headers=headers or {})
    try:
        with urllib.request.build_opener(*handlers).open(request, timeout=180) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        with error:
            return error.code, error.read().decode()


def value_in(text, name, **labels):
    """The one matching sample's value, or None."""
    found = [
        sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
        if sample.name == f"threshold_monitor_{name}" and labels.items() <= sample.labels.items()
    ]
    assert len(found) <= 1, (name, found)
    return found[0] if found else None


class Daemon:
    def __init__(self, config, environment=None):
        self.config, self.environment = config, environment or {}
        self.clock_file = config.with_name("clock")
        self.lines, self.headers = [], {}

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        if self.process.poll() is None:
            self.stop()

    def start(self):
        self._first_line = len(self.lines)
        self.process = subprocess.Popen(
            [sys.executable, "-m", "tests.support.launcher", "serve", "-c", self.config],
            cwd=ROOT,
            env={**os.environ, **self.environment, "CLOCK_FILE": str(self.clock_file)},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        self._reader = Thread(target=self._read, args=(self.process.stdout,), daemon=True)
        self._reader.start()
        self.url = self.logged("listening")["url"]

    def stop(self, number=signal.SIGTERM):
        """The exit code, once every worker has ended too."""
        self.process.send_signal(number)
        try:
            return self.process.wait(90)
        finally:
            self.process.kill()
            # Workers share the pipe, which closes when the last of them ends.
            self._reader.join(90)
            assert not self._reader.is_alive(), "a worker outlived the daemon"

    def reload(self):
        before = len(self.events("reloaded", "reload_refused"))
        self.process.send_signal(signal.SIGHUP)
        return self.until(lambda: self.events("reloaded", "reload_refused")[before:])[0]

    def shift_clock(self, seconds):
        self.clock_file.with_suffix(".new").write_text(str(seconds))
        self.clock_file.with_suffix(".new").replace(self.clock_file)

    def family(self):
        own = psutil.Process(self.process.pid)
        return [own, *own.children(recursive=True)]

    def get(self, path):
        return get(self.url + path, self.headers)

    def metric(self, name, **labels):
        return value_in(self.get("/metrics")[1], name, **labels)

    def shows(self, name, value, **labels):
        self.until(lambda: self.metric(name, **labels) == value, f"{name} {labels} = {value}")

    def events(self, *names, **fields):
        lines = (json.loads(line) for line in self.lines[self._first_line :] if line[0] == "{")
        return [e for e in lines if e["event"] in names and fields.items() <= e.items()]

    def logged(self, name, **fields):
        return self.until(lambda: self.events(name, **fields), f"{name} {fields}")[0]

    def until(self, condition, what="a condition"):
        def checked():
            assert self._reader.is_alive(), "".join(self.lines)
            return condition()

        return eventually(checked, lambda: f"{what}, after\n{''.join(self.lines[-20:])}")

    def _read(self, output):
        with output:
            for line in output:
                self.lines.append(line)
