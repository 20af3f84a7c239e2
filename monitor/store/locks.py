"""Named locks that are released when their holder dies."""

import hashlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout
from sqlalchemy import Connection, Engine, func, select, text
from sqlalchemy.exc import SQLAlchemyError

from monitor.errors import MonitorError, StoreError

# The server must notice a holder whose machine vanished, and must not evict one that is counting.
_SESSION = text("""
    SELECT set_config(name, value, false)
    FROM (VALUES ('tcp_keepalives_idle', '30'), ('tcp_keepalives_interval', '10'),
                 ('tcp_keepalives_count', '3'), ('idle_session_timeout', '0')) AS own (name, value)
    WHERE current_setting(name, true) IS NOT NULL
""")


class Busy(MonitorError):
    """Another process holds the lock."""


@contextmanager
def locked(engine: Engine, name: str) -> Iterator[None]:
    """Raises Busy at once if it is held."""
    key = hashlib.sha256(name.encode()).digest()[:8]
    take = _file_lock if engine.dialect.name == "sqlite" else _advisory_lock
    with ExitStack() as held:
        if not take(engine, key, held):
            raise Busy(f"Another process is working on {name}. Try again when it has finished.")
        yield


def _file_lock(engine: Engine, key: bytes, held: ExitStack) -> bool:
    folder = Path(f"{Path(engine.url.database or '').resolve()}.locks")
    try:
        folder.mkdir(mode=0o700, exist_ok=True)
        held.enter_context(FileLock(folder / key.hex(), timeout=0))
    except Timeout:
        return False
    except OSError as error:
        raise StoreError(
            f"store: cannot take a lock in {folder}: {error.strerror}. "
            "Check that this user can write there, and that the disk is not full."
        ) from None
    return True


def _advisory_lock(engine: Engine, key: bytes, held: ExitStack) -> bool:
    try:
        connection = held.enter_context(engine.connect())
        # Back in the pool it would still hold the lock.
        connection.detach()
        connection.execute(_SESSION)
        taken = connection.scalar(
            select(func.pg_try_advisory_lock(int.from_bytes(key, signed=True)))
        )
        connection.commit()
    except SQLAlchemyError:
        raise StoreError(
            "store: cannot take a lock. Check that the database is up and has a connection free."
        ) from None
    held.callback(_release, connection)
    return bool(taken)


def _release(connection: Connection) -> None:
    # Closing releases it too, but a moment later: too late for whoever asks next.
    with suppress(SQLAlchemyError):
        connection.execute(select(func.pg_advisory_unlock_all()))
        connection.commit()
