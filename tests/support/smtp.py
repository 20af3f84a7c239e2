"""A real SMTP server on loopback, whose replies a test can choose."""

import asyncio
import logging
import ssl
from email import message_from_bytes, policy

import trustme
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from tests.support.programs import free_port

# It logs every refusal that a test asks for.
logging.getLogger("mail.log").disabled = True


class Smtp:
    """`replies` maps "MAIL", "DATA", "QUIT" or a recipient to the line to answer with."""

    def __init__(self, folder, security="starttls", password="smtp-password"):
        self.security, self.password = security, password
        self.port, self.ca_file = free_port(), folder / "smtp-ca.pem"
        self.authority = trustme.CA()
        self.authority.cert_pem.write_to_path(self.ca_file)
        self.replies, self.accepted = {}, []
        self.on_accept = None  # called once a message is kept, before the sender hears so
        self._controller = None

    @property
    def settings(self):
        """The config's `email` section."""
        return {
            "host": "127.0.0.1",
            "port": self.port,
            "security": self.security,
            "sender": "monitor@example.org",
            "username": "monitor",
            "password": self.password,
            "ca_file": str(self.ca_file),
        }

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self, certificate=None):
        self.stop()
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        (certificate or self.authority.issue_cert("127.0.0.1")).configure_cert(context)
        self._controller = Controller(
            self,
            hostname="127.0.0.1",
            port=self.port,
            ready_timeout=60,
            ssl_context=context if self.security == "tls" else None,
            tls_context=context if self.security == "starttls" else None,
            authenticator=self._authenticate,
            auth_require_tls=self.security == "starttls",
        )
        self._controller.start()

    def stop(self):
        if self._controller:
            self._controller.stop()
        self._controller = None

    def to(self, recipient):
        return [message for to, message in self.accepted if to == [recipient]]

    def _authenticate(self, server, session, envelope, mechanism, login):
        return AuthResult(success=login.password == self.password.encode(), handled=False)

    async def handle_MAIL(self, server, session, envelope, address, options):
        if "MAIL" not in self.replies:
            envelope.mail_from = address
        return self.replies.get("MAIL", "250 OK")

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address not in self.replies:
            envelope.rcpt_tos.append(address)
        return self.replies.get(address, "250 OK")

    async def handle_DATA(self, server, session, envelope):
        if "DATA" not in self.replies:
            message = message_from_bytes(envelope.content, policy=policy.default)
            self.accepted.append((envelope.rcpt_tos, message))
            if self.on_accept:
                await asyncio.to_thread(self.on_accept)
        return self.replies.get("DATA", "250 OK")

    async def handle_QUIT(self, server, session, envelope):
        return self.replies.get("QUIT", "221 Bye")
