import socket
import ssl
from base64 import b64encode
from contextlib import ExitStack, contextmanager
from datetime import UTC
from threading import Semaphore, Thread
from types import SimpleNamespace
from urllib.parse import quote

import pytest
import trustme

from monitor.config.load import validated
from monitor.config.service import Service
from monitor.errors import ConfigError
from monitor.report.pages import render_message
from monitor.web.server import MAX_CONNECTIONS, Server
from tests.support.daemon import get
from tests.support.deployment import Deployment

NAMES = ["statin", "ICU / sepsis <v2> 50% ü?"]
MODELS = {
    name: SimpleNamespace(name=name, owners=["ada@example.org"], scale=None, timezone=UTC)
    for name in NAMES
}
KEY = b"a key"
ACCESS = {"username": "reader", "password": "pässword-marker"}
PRIVATE = ["/", "/metrics", "/models/statin/", "/models/statin/report", "/models/absent/"]


class Site:
    def __init__(self, service):
        self.service, self.link_key = lambda: service, lambda name: KEY
        self.is_alive, self.is_ready = lambda: True, lambda: False
        self.metrics, self.models, self.index_page = list, lambda: MODELS, lambda visit: "index"
        self.model_page = lambda model, visit: model.name
        self.report_page = lambda model, n, visit: None if n == 9 else f"{model.name} {n}"
        self.message_page = render_message


@contextmanager
def serving(**settings):
    service = validated(Service, {"listen": "127.0.0.1:0", **settings})
    with Server(service.listen, service.tls) as server:
        server.start(Site(service))
        yield server


def signed(username, password):
    return {"Authorization": "Basic " + b64encode(f"{username}:{password}".encode()).decode()}


def certified(folder):
    authority, context = trustme.CA(), ssl.create_default_context()
    authority.configure_trust(context)
    certificate = authority.issue_cert("127.0.0.1")
    certificate.cert_chain_pems[0].write_to_path(folder / "cert.pem")
    certificate.private_key_pem.write_to_path(folder / "key.pem")
    return {"certificate": folder / "cert.pem", "key": folder / "key.pem"}, context


@pytest.fixture(scope="module")
def url():
    with serving() as server:
        yield server.url


@pytest.mark.parametrize("name", NAMES)
def test_a_model_of_any_name_has_its_pages(url, name):
    page = f"{url}/models/{quote(name, safe='')}/"
    assert get(page) == get(page[:-1]) == (200, name)
    assert get(page + "report") == (200, f"{name} None")
    assert get(page + "reports/3") == (200, f"{name} 3")
    assert get(page + "reports/9")[0] == get(f"{url}/models/absent/")[0] == 404


def test_readiness_is_apart_from_liveness(url):
    assert (get(url + "/healthz")[0], get(url + "/readyz")[0]) == (200, 503)


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("localhost:9742", 200),
        ("LOCALHOST", 200),
        ("[::1]:9742", 200),
        ("[::1]", 200),
        ("monitor.example.org", 403),
        ("127.0.0.1.example.org:9742", 403),
        ("localhost.example.org", 403),
    ],
)
def test_a_foreign_host_is_refused_by_default(url, host, status):
    assert {get(url + path, {"Host": host})[0] for path in ("/", "/metrics")} == {status}


def test_with_access_set_only_the_health_checks_stay_open():
    wrong = [{}, signed("reader", "wrong"), signed("", ""), {"Authorization": "Bearer x"}]
    with serving(access=ACCESS) as server:
        assert {get(server.url + path, given)[0] for path in PRIVATE for given in wrong} == {401}
        right = signed(**ACCESS) | {"Host": "monitor.example.org"}
        assert [get(server.url + path, right)[0] for path in PRIVATE] == [200] * 4 + [404]
        assert [get(server.url + path)[0] for path in ("/healthz", "/readyz")] == [200, 503]


@pytest.mark.parametrize("listen", ["0.0.0.0:9742", "[::]:9742", "monitor.example.org:80", "0:80"])
def test_listening_wider_needs_credentials(listen):
    with pytest.raises(ConfigError, match="need credentials"):
        validated(Service, {"listen": listen})
    assert str(validated(Service, {"listen": listen, "access": ACCESS}).listen) == listen


def test_loopback_is_the_default_and_what_a_bare_port_means():
    assert str(validated(Service, {}).listen) == "127.0.0.1:9742"
    assert str(validated(Service, {"listen": "8000"}).listen) == "127.0.0.1:8000"


@pytest.mark.parametrize("change", [{"password": ""}, {"password": "short"}, {"username": "a:b"}])
def test_weak_or_unusable_credentials_are_refused(change):
    with pytest.raises(ConfigError, match="access: Give a"):
        validated(Service, {"access": ACCESS | change})


def test_a_port_in_use_stops_the_daemon_before_it_touches_the_store(url, tmp_path, source):
    listen = url.removeprefix("http://")
    with pytest.raises(ConfigError, match=f"{listen}: Address already in use"):
        Deployment(tmp_path, source, listen=listen).command("serve")
    assert not (tmp_path / "state.db").exists()


def test_tls_outlasts_a_silent_client_and_takes_a_new_certificate(tmp_path):
    files, first = certified(tmp_path)
    with serving(tls=files) as server:
        address = ("127.0.0.1", int(server.url.rpartition(":")[2]))
        with socket.create_connection(address) as silent:
            assert get(server.url + "/", context=first) == (200, "index")
            # It was not waited out: its own handshake still succeeds.
            first.wrap_socket(silent, server_hostname="127.0.0.1").close()
        files, second = certified(tmp_path)
        server.load_certificate(validated(Service, {"tls": files}).tls)
        assert get(server.url + "/models/statin", context=second) == (200, "statin")


@pytest.mark.parametrize("sent", [b"", b"GET /metrics HTTP/1.1\r\nHost: 127."])
def test_slow_or_idle_clients_keep_nobody_out(sent):
    with serving() as server, ExitStack() as stack:
        address = ("127.0.0.1", int(server.url.rpartition(":")[2]))
        clients = []
        for _ in range(MAX_CONNECTIONS + 20):
            clients.append(stack.enter_context(socket.create_connection(address)))
            clients[-1].sendall(sent)
        assert get(server.url + "/healthz")[0] == get(server.url + "/metrics")[0] == 200
        assert clients[0].recv(100) == b""  # the oldest made room
        clients[-1].setblocking(False)
        with pytest.raises(BlockingIOError):  # and the newest was not waited out
            clients[-1].recv(100)


def test_idle_clients_keep_nobody_out_when_the_system_gives_few_threads(monkeypatch):
    allowed = Semaphore(4)

    class Scarce(Thread):
        def start(self):
            if not allowed.acquire(blocking=False):
                raise RuntimeError("can't start new thread")
            super().start()

        def run(self):
            super().run()
            allowed.release()

    with serving() as server, ExitStack() as stack:
        monkeypatch.setattr("monitor.web.server.Thread", Scarce)
        address = ("127.0.0.1", int(server.url.rpartition(":")[2]))
        for _ in range(16):
            stack.enter_context(socket.create_connection(address))
        assert get(server.url + "/healthz")[0] == 200


def test_a_request_that_takes_too_long_is_cut(monkeypatch):
    monkeypatch.setattr("monitor.web.server.REQUEST_SECONDS", 0)
    with serving() as server:
        address = ("127.0.0.1", int(server.url.rpartition(":")[2]))
        with socket.create_connection(address) as slow:
            assert get(server.url + "/healthz")[0] == 200
            assert slow.recv(100) == b""


def test_a_key_that_does_not_fit_its_certificate_is_named(tmp_path):
    files, _ = certified(tmp_path)
    trustme.CA().private_key_pem.write_to_path(files["key"])
    with pytest.raises(ConfigError, match="belong together"):
        serving(tls=files).__enter__()
