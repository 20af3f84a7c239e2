"""Publish each window's version of the model"""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("published_history", sa.Column("version", sa.Text()))
