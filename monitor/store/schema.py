"""The store's tables. A change here needs a migration in alembic/versions."""

from datetime import UTC, datetime

from sqlalchemy import (
    Boolean,
    Column,
    Date,
    DateTime,
    Dialect,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    TypeDecorator,
    false,
)

REVISION = "0003"


class UtcDateTime(TypeDecorator[datetime]):
    """An instant, kept in UTC because SQLite drops offsets."""

    impl = DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.replace(tzinfo=value.tzinfo or UTC).astimezone(UTC)


metadata = MetaData(naming_convention={"pk": "pk_%(table_name)s"})

models = Table(
    "models",
    metadata,
    Column("name", Text, primary_key=True),
    Column("pseudonym_key", LargeBinary, nullable=False),
    Column("horizon", Date),
    Column("reported_through", Date),
    Column("silenced_until", UtcDateTime),
    Column("last_success", UtcDateTime),
    Column("last_failure", UtcDateTime),
    Column("error", Text),
    Column("failures", Integer, nullable=False, server_default="0"),
    Column("rechecked_at", UtcDateTime),  # when all of its windows were last counted
    Column("outcome_delay_days", Integer, nullable=False, server_default="0"),
)

# One row whenever a cycle has something new to say. Rows never change.
results = Table(
    "results",
    metadata,
    Column("model", Text, primary_key=True),
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("made_at", UtcDateTime, nullable=False),
    Column("version", Text, nullable=False),
    Column("config", Text, nullable=False),
    Column("source", Text, nullable=False),
    Column("series", Text, nullable=False),
    Column("horizon", Date),
    Column("summary", Text, nullable=False),
    Column("as_of", UtcDateTime),  # the clock that it was judged by
    Column("alerts", Text, nullable=False, server_default="[]"),  # the open ones, as they were
)

# Tallies of one series were counted alike. A recount adds a row and keeps the one it replaces.
tallies = Table(
    "tallies",
    metadata,
    Column("model", Text, primary_key=True),
    Column("series", Text, primary_key=True),
    Column("window_start", Date, primary_key=True),
    Column("first_result", Integer, primary_key=True, autoincrement=False),
    Column("replaced_in", Integer),
    Column("window_end", Date, nullable=False),
    Column("stage", Text, nullable=False),
    Column("restated", Boolean, nullable=False),
    Column("counts", LargeBinary, nullable=False),
    Column("carried", Boolean, nullable=False, server_default=false()),
)

# Windows to count again in the next cycle; with their counts, if those are held back.
unconfirmed = Table(
    "unconfirmed",
    metadata,
    Column("model", Text, primary_key=True),
    Column("window_start", Date, primary_key=True),
    Column("window_end", Date, nullable=False),
    Column("stage", Text),
    Column("counts", LargeBinary),
)

failures = Table(
    "failures",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("model", Text, nullable=False),
    Column("first_at", UtcDateTime, nullable=False),
    Column("last_at", UtcDateTime, nullable=False),
    Column("cycles", Integer, nullable=False),
    Column("error", Text, nullable=False),
    Column("recovered_at", UtcDateTime),
    Index("ix_failures_model", "model", "recovered_at"),
)

alerts = Table(
    "alerts",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("model", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("group_name", Text, nullable=False),
    Column("level", Text, nullable=False),
    Column("since", Date, nullable=False),
    Column("raised_at", UtcDateTime, nullable=False),
    Column("notified_at", UtcDateTime),
    Column("acknowledged_at", UtcDateTime),
    Column("resolved_at", UtcDateTime),
    Column("settled", Boolean, nullable=False),
    Index("ix_alerts_model", "model", "settled"),
)

# The audit trail of what people did.
actions = Table(
    "actions",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("model", Text, nullable=False),
    Column("at", UtcDateTime, nullable=False),
    Column("actor", Text, nullable=False),
    Column("action", Text, nullable=False),
    Column("subject", Text, nullable=False),
    Column("comment", Text, nullable=False),
)

accepted_baselines = Table(
    "accepted_baselines",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("model", Text, nullable=False),
    # Editing the baseline in the config sets aside those accepted under the old one.
    Column("configured", Text, nullable=False),
    Column("first_result", Integer, nullable=False),
    Column("window_start", Date, nullable=False),
    Column("window_end", Date, nullable=False),
)

outbox = Table(
    "outbox",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("model", Text, nullable=False),
    Column("recipient", Text, nullable=False),
    Column("message", LargeBinary, nullable=False),
    Column("queued_at", UtcDateTime, nullable=False),
    Column("attempts", Integer, nullable=False, server_default="0"),
    Column("next_attempt_at", UtcDateTime),
    Column("sent_at", UtcDateTime),
    Column("failed_at", UtcDateTime),
    Column("error", Text),
    Column("channel", Text, nullable=False, server_default="email"),
    Index("ix_outbox_model", "model", "sent_at"),
)

# Disclosure-safe history for Grafana; filled in a PostgreSQL store only.
published_history = Table(
    "published_history",
    metadata,
    Column("model", Text, primary_key=True),
    Column("window_start", Date, primary_key=True),
    Column("window_end", Date, nullable=False),
    Column("scale", Text, nullable=False),
    Column("form", Text, nullable=False),
    Column("in_baseline", Boolean, nullable=False),
    Column("drift", Boolean, nullable=False),
    Column("data_fault", Text),
    Column("operating_point", Double),
    Column("n", Integer),
    Column("treated_share", Double),
    Column("majority_threshold", Double),
    Column("majority_threshold_low", Double),
    Column("majority_threshold_high", Double),
    Column("majority_threshold_status", Text, nullable=False),
    Column("rate_threshold", Double),
    Column("rate_threshold_low", Double),
    Column("rate_threshold_high", Double),
    Column("rate_threshold_status", Text, nullable=False),
    Column("version", Text),
)
