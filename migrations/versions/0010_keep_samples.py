"""Keep samples"""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"

ROW_ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "medium",
        sa.Column("run_id", ROW_ID, nullable=False),
        sa.Column("sha256", sa.String(), nullable=False),
        sa.Column("size", sa.Integer(), nullable=False),
        sa.Column("media_type", sa.String(), nullable=False),
        sa.ForeignKeyConstraint(["run_id"], ["run.id"], name=op.f("fk_medium_run_id"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("run_id", "sha256", name=op.f("pk_medium")),
    )
    op.create_index("ix_medium_sha256", "medium", ["sha256"])

    op.create_table(
        "sample_column",
        sa.Column("run_id", ROW_ID, nullable=False),
        sa.Column("sha256", sa.String(), nullable=False),
        sa.Column("data", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(["run_id"], ["run.id"], name=op.f("fk_sample_column_run_id"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("run_id", "sha256", name=op.f("pk_sample_column")),
    )
    op.create_table(
        "sample_set",
        sa.Column("id", ROW_ID, nullable=False),
        sa.Column("run_id", ROW_ID, nullable=False),
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("step", sa.BigInteger(), nullable=False),
        sa.Column("source_id", ROW_ID, nullable=True),
        sa.Column("count", sa.Integer(), nullable=False),
        sa.Column("cer", sa.Double(), nullable=True),
        sa.Column("accuracy", sa.Double(), nullable=True),
        sa.Column("columns", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["run_id"], ["run.id"], name=op.f("fk_sample_set_run_id"), ondelete="CASCADE"),
        sa.ForeignKeyConstraint(
            ["source_id"], ["source.id"], name=op.f("fk_sample_set_source_id"), ondelete="SET NULL"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_sample_set")),
    )
    op.create_index("ix_sample_set_run_id_name_step", "sample_set", ["run_id", "name", "step"])
    op.create_index("ix_sample_set_source_id", "sample_set", ["source_id"])

    op.add_column("share_link", sa.Column("with_samples", sa.Boolean(), server_default=sa.false(), nullable=False))
