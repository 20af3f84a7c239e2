"""promtool, and a real Prometheus on loopback."""

import json
import subprocess
from contextlib import contextmanager, suppress
from urllib.parse import urlencode

from tests.support.daemon import eventually, get
from tests.support.programs import free_port, program


def promtool(*arguments, given=None):
    command = [program("promtool"), *arguments]
    done = subprocess.run(command, input=given, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@contextmanager
def prometheus(folder, config):
    """Gives a function from a query to its result."""
    (folder / "prometheus.yml").write_text(json.dumps(config))
    address = f"127.0.0.1:{free_port()}"
    command = [
        program("prometheus"),
        f"--config.file={folder}/prometheus.yml",
        f"--storage.tsdb.path={folder}/tsdb",
        f"--web.listen-address={address}",
    ]

    def is_ready():
        with suppress(OSError):
            return get(f"http://{address}/-/ready")[0] == 200

    def query(expression):
        status, text = get(f"http://{address}/api/v1/query?{urlencode({'query': expression})}")
        assert status == 200, text
        return json.loads(text)["data"]["result"]

    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            eventually(is_ready, "Prometheus")
            yield query
        finally:
            process.kill()
