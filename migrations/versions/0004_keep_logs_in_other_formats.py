"""Keep logs in other formats"""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    with op.batch_alter_table("branch", schema=None) as batch_op:
        batch_op.add_column(sa.Column("log_kind", sa.String(), nullable=True))
        batch_op.add_column(sa.Column("first_fingerprint", sa.BigInteger(), nullable=True))
        batch_op.add_column(sa.Column("may_be_cut", sa.Boolean(), server_default=sa.false(), nullable=False))
        batch_op.add_column(sa.Column("clock", sa.LargeBinary(), nullable=True))
        batch_op.create_index(batch_op.f("ix_branch_first_fingerprint"), ["first_fingerprint"], unique=False)

    with op.batch_alter_table("chunk", schema=None) as batch_op:
        batch_op.drop_column("source_format")
        batch_op.drop_column("wall_times")

    with op.batch_alter_table("run", schema=None) as batch_op:
        batch_op.add_column(sa.Column("results", sa.Text(), server_default="{}", nullable=False))

    with op.batch_alter_table("setting", schema=None) as batch_op:
        batch_op.add_column(sa.Column("source", sa.String(), server_default="trainer_state", nullable=False))
    op.execute("UPDATE setting SET source = 'manifest' WHERE substr(name, 1, 6) = 'model.'")
