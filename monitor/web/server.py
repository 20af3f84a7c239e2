"""The HTTP server, with or without TLS."""

import socket
import time
from contextlib import suppress
from threading import Lock, Thread
from typing import Any, Self

from cheroot import wsgi
from cheroot.server import HTTPConnection
from cheroot.ssl.builtin import BuiltinSSLAdapter
from flask import Flask

from monitor.config.service import Listen, Tls
from monitor.errors import ConfigError
from monitor.web.app import create_app
from monitor.web.backend import Backend

MAX_CONNECTIONS = 256
REQUEST_SECONDS = 900  # longer than the daemon may take to draw a page


class _Tls(BuiltinSSLAdapter):
    def wrap(self, sock: socket.socket) -> tuple[socket.socket, dict[str, Any]]:
        # The handshake is left to the request's thread, so a silent client cannot stall the others.
        wrapped = self.context.wrap_socket(sock, server_side=True, do_handshake_on_connect=False)
        return wrapped, {"wsgi.url_scheme": "https"}


class _ThreadPerRequest(wsgi.Server):
    """Gives each request a thread, since a few slow or idle clients could fill a fixed pool.

    A new request disconnects the oldest ones if they have timed out, or if there is no room for it.
    """

    def __init__(self, address: tuple[str, int], app: Flask, **options: Any) -> None:
        super().__init__(address, app, numthreads=1, **options)
        self._started: dict[HTTPConnection, float] = {}  # the oldest first
        self._lock = Lock()

    def process_conn(self, conn: HTTPConnection) -> None:
        now = time.monotonic()
        with self._lock:
            while self._started and (
                len(self._started) >= MAX_CONNECTIONS
                or min(self._started.values()) < now - REQUEST_SECONDS
            ):
                self._disconnect_oldest()
            self._started[conn] = now
        while not self._start_thread(conn):
            with self._lock:
                self._disconnect_oldest()
                if conn not in self._started:
                    conn.close()
                    return
            time.sleep(0.01)  # for its thread to end

    def stop(self) -> None:
        super().stop()
        with self._lock:
            while self._started:
                self._disconnect_oldest()

    def _start_thread(self, conn: HTTPConnection) -> bool:
        try:
            Thread(target=self._answer, args=[conn], name="web-request", daemon=True).start()
        except RuntimeError:  # the system's limit on threads or memory
            return False
        return True

    def _disconnect_oldest(self) -> None:
        if conn := next(iter(self._started), None):
            del self._started[conn]
            # This bypasses the TLS layer, which is not thread-safe. Its own thread then closes it.
            with suppress(OSError):
                socket.socket.shutdown(conn.socket, socket.SHUT_RDWR)

    def _answer(self, conn: HTTPConnection) -> None:
        keep_open = False
        with suppress(OSError, ValueError):  # the client has disconnected
            keep_open = conn.communicate()  # type: ignore[no-untyped-call]
        with self._lock:
            self._started.pop(conn, None)
        if keep_open:
            self.put_conn(conn)
            return
        # Cheroot leaves the writer open, and unsent data would raise in the garbage collector.
        for close in (conn.wfile.close, conn.close):
            with suppress(OSError):
                close()

    def error_log(self, msg: str = "", level: int = 20, traceback: bool = False) -> None:
        """Broken client connections are not logged. Flask logs the errors in routes."""


class Server:
    """Binds its port when it is entered, and serves requests after `start`."""

    def __init__(self, listen: Listen, tls: Tls | None) -> None:
        self._listen = listen
        self._server = _ThreadPerRequest(
            (listen.host, listen.port),
            Flask(__name__),
            server_name="threshold-monitor",
            request_queue_size=2 * MAX_CONNECTIONS,
            shutdown_timeout=1,
        )
        self._server.max_request_header_size = self._server.max_request_body_size = 65_536
        self.load_certificate(tls)

    def load_certificate(self, tls: Tls | None) -> None:
        """Connections that are already open keep the old one."""
        try:
            # With an empty password an encrypted key fails. With None, OpenSSL would prompt.
            self._server.ssl_adapter = tls and _Tls(
                str(tls.certificate), str(tls.key), private_key_password=""
            )
        except OSError, ValueError:
            raise ConfigError(
                "tls: cannot load the certificate with its key. Give two readable PEM files "
                "that belong together, the key without a passphrase."
            ) from None

    @property
    def url(self) -> str:
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self._listen.host, self._listen.host)
        scheme = "https" if self._server.ssl_adapter else "http"
        return f"{scheme}://{Listen(host=host, port=self._server.bind_addr[1])}"

    def __enter__(self) -> Self:
        try:
            self._server.prepare()
        except OSError as error:
            cause = str(error).rpartition("] ")[2].rstrip(")")
            raise ConfigError(
                f"listen: cannot listen on {self._listen}: {cause}. Stop what is using that "
                "port, or choose another address."
            ) from None
        return self

    def start(self, backend: Backend) -> None:
        self.reload(backend)
        Thread(target=self._server.serve, name="web").start()

    def reload(self, backend: Backend) -> None:
        self._server.wsgi_app = create_app(backend)

    def __exit__(self, *_: object) -> None:
        self._server.stop()
