"""The daemon's own settings: where it listens, and how it sends mail."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, SecretStr

from monitor.config.values import AnyCase, Section


def _address(typed: str) -> str:
    if not re.fullmatch(r"[\w.!#$%&'*+/^`{|}~-]+@[\w.-]+", typed.strip(), re.ASCII):
        raise ValueError(f"{typed!r} is not a mail address. Write it like owner@example.org.")
    return typed.strip()


Address = Annotated[str, AfterValidator(_address)]


class Email(Section):
    host: str
    port: int = Field(587, ge=1, le=65535)
    security: AnyCase[Literal["starttls", "tls", "none"]] = "starttls"
    sender: Address
    username: str | None = None
    password: SecretStr | None = None


class Service(Section):
    listen: str = "127.0.0.1:9742"
    email: Email | None = None
