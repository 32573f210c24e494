"""Record what made a run: its jobs' machines, their files, and marks on its checkpoints"""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"

ROW_ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "attachment",
        sa.Column("id", ROW_ID, nullable=False),
        sa.Column("run_id", ROW_ID, nullable=False),
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("step", sa.BigInteger(), nullable=True),
        sa.Column("size", sa.BigInteger(), nullable=False),
        sa.Column("sha256", sa.String(), nullable=False),
        sa.Column("media_type", sa.String(), nullable=True),
        sa.Column("added_at", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(["run_id"], ["run.id"], name=op.f("fk_attachment_run_id"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_attachment")),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_attachment_run_id", "attachment", ["run_id"])
    op.create_index("ix_attachment_sha256", "attachment", ["sha256"])

    op.create_table(
        "mark",
        sa.Column("id", ROW_ID, nullable=False),
        sa.Column("run_id", ROW_ID, nullable=False),
        sa.Column("step", sa.BigInteger(), nullable=False),
        sa.Column("checkpoint_id", ROW_ID, nullable=True),
        sa.Column("scores", sa.Text(), server_default="{}", nullable=False),
        sa.Column("path", sa.String(), nullable=True),
        sa.ForeignKeyConstraint(
            ["checkpoint_id"], ["checkpoint.id"], name=op.f("fk_mark_checkpoint_id"), ondelete="SET NULL"
        ),
        sa.ForeignKeyConstraint(["run_id"], ["run.id"], name=op.f("fk_mark_run_id"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_mark")),
    )
    op.create_index("ix_mark_checkpoint_id", "mark", ["checkpoint_id"])
    op.create_index("ix_mark_run_id", "mark", ["run_id"])

    op.create_table(
        "alias",
        sa.Column("id", ROW_ID, nullable=False),
        sa.Column("mark_id", ROW_ID, nullable=False),
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("given_by_id", ROW_ID, nullable=True),
        sa.Column("given_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("ended_at", sa.DateTime(timezone=True), nullable=True),
        sa.ForeignKeyConstraint(
            ["given_by_id"], ["account.id"], name=op.f("fk_alias_given_by_id"), ondelete="SET NULL"
        ),
        sa.ForeignKeyConstraint(["mark_id"], ["mark.id"], name=op.f("fk_alias_mark_id"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_alias")),
    )
    op.create_index("ix_alias_mark_id", "alias", ["mark_id"])
    op.create_index("ix_alias_name", "alias", ["name"])

    op.create_table(
        "machine",
        sa.Column("source_id", ROW_ID, nullable=False),
        sa.Column("environment", sa.Text(), nullable=True),
        sa.Column("track_id", ROW_ID, nullable=True),
        sa.ForeignKeyConstraint(["source_id"], ["source.id"], name=op.f("fk_machine_source_id"), ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["track_id"], ["track.id"], name=op.f("fk_machine_track_id"), ondelete="SET NULL"),
        sa.PrimaryKeyConstraint("source_id", name=op.f("pk_machine")),
    )
    op.create_index("ix_machine_track_id", "machine", ["track_id"])

    op.create_table(
        "staged_part",
        sa.Column("source_id", ROW_ID, nullable=False),
        sa.Column("offset", sa.BigInteger(), nullable=False),
        sa.Column("data", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(
            ["source_id"], ["source.id"], name=op.f("fk_staged_part_source_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("source_id", "offset", name=op.f("pk_staged_part")),
    )
    op.add_column("source", sa.Column("saved_paths", sa.Text(), server_default="{}", nullable=False))
    op.add_column("source", sa.Column("family", sa.String(), nullable=True))
    op.add_column("source", sa.Column("seconds", sa.Double(), nullable=True))
    op.add_column("source", sa.Column("failure", sa.Text(), nullable=True))
    op.add_column("source", sa.Column("kept_status", sa.String(), nullable=True))
    op.create_index("ix_source_family", "source", ["family"])
