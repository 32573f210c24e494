"""Keep what metrics mean

The server's next review of each run fills the new columns.
"""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.add_column("project", sa.Column("main_evaluation", sa.String(), nullable=True))
    op.add_column("source", sa.Column("main_metric", sa.String(), nullable=True))
    for table in ("project", "source"):
        op.add_column(table, sa.Column("directions", sa.Text(), server_default="{}", nullable=False))
    op.add_column("run", sa.Column("judged_on", sa.String(), server_default="name", nullable=False))
    op.add_column("run", sa.Column("level", sa.Double(), nullable=True))
    for name in ("masked_from", "masked_to"):
        op.add_column("metric", sa.Column(name, sa.BigInteger(), nullable=True))
    for name in ("standard_name", "logged_name", "stands_for"):
        op.add_column("metric", sa.Column(name, sa.String(), nullable=True))
