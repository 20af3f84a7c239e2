"""Alerts to Teams, Slack, PagerDuty and other webhooks, through Apprise."""

import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from email.message import EmailMessage
from html import escape
from typing import ClassVar, Self

lazy import apprise

from monitor.config.model import Model
from monitor.config.service import Service
from monitor.links import Links
from monitor.notify.base import OPEN_ALERTS_HEADER, Refused


@dataclass(frozen=True)
class WebhookNotifier:
    channel: ClassVar[str] = "webhook"
    carries_reports: ClassVar[bool] = False
    public_url: str | None

    @classmethod
    def configured(cls, service: Service) -> Self:
        return cls(service.public_url)

    def recipients(self, model: Model) -> Sequence[str]:
        return list(_urls(model))

    def links(self, model: Model, recipient: str, key: bytes) -> Links | None:
        # Never signed: everyone in a channel could then answer under one name.
        return Links(f"{self.public_url}/") if self.public_url else None

    def payload(self, message: EmailMessage, recipient: str, now: datetime) -> bytes:
        text = message.get_body(["plain"])
        content = {
            "title": str(message["Subject"]),
            "body": text.get_content().strip() if text else "",
            # Never "success", which is green: an alert also ends when its test cannot judge.
            "type": "info" if message[OPEN_ALERTS_HEADER] == "0" else "warning",
        }
        return json.dumps(content).encode()

    def send(self, model: Model, recipient: str, payload: bytes) -> None:
        content = json.loads(payload)
        asset = apprise.AppriseAsset(
            app_id="threshold-monitor", image_url_mask="", async_mode=False
        )
        target = apprise.Apprise.instantiate(_urls(model)[recipient], asset)
        assert target is not None  # the config has checked it
        # PagerDuty would refuse a long message every time. The links come first.
        if target.overflow_mode == "upstream":
            target.overflow_mode = apprise.OverflowMode.TRUNCATE
        title, body, form = content["title"], content["body"], "text"
        if target.resolve_format(form) != form:
            # Apprise escapes a body but not a title, and makes a link only from HTML.
            title, body, form = "", self._as_html(f"{title}\n{body}"), "html"
        if not apprise.Apprise(target).notify(body, title, content["type"], form):
            # Apprise does not say whether a failure will last, and its log may quote the URL.
            raise Refused(
                f"notify: {recipient} did not take the message. Check that its URL is still valid, "
                "and that this machine can reach the service.",
                is_permanent=False,
            )

    def _as_html(self, text: str) -> str:
        own = rf"{re.escape(self.public_url)}/\S+" if self.public_url else "(?!)"
        return "".join(
            f'<p><a href="{line}">Open in the monitor</a></p>'
            if re.fullmatch(own, line)
            else f"<p>{line}</p>"
            for line in map(escape, filter(None, text.splitlines()))
        )


def _urls(model: Model) -> dict[str, str]:
    """By a name that holds no secret, like slack-3fa91c07."""
    urls = [url.get_secret_value() for url in model.notify]
    return {
        f"{url.partition(':')[0].lower()}-{hashlib.sha256(url.encode()).hexdigest()[:8]}": url
        for url in urls
    }
