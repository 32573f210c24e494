"""Single sign-on, quotas and a bucket"""

import sqlalchemy as sa
from alembic import op

revision = "0014"
down_revision = "0013"

ROW_ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "bucket_hold",
        sa.Column("id", ROW_ID, nullable=False),
        sa.Column("until", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_bucket_hold")),
    )
    op.create_table(
        "loose_object",
        sa.Column("key", sa.String(), nullable=False),
        sa.Column("since", sa.DateTime(timezone=True), nullable=False),
        sa.Column("is_doomed", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("key", name=op.f("pk_loose_object")),
    )
    op.create_table(
        "activity",
        sa.Column("id", ROW_ID, nullable=False),
        sa.Column("at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("account_id", ROW_ID, nullable=True),
        sa.Column("text", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["account_id"], ["account.id"], name=op.f("fk_activity_account_id"), ondelete="SET NULL"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_activity")),
    )
    op.create_table(
        "former_project_name",
        sa.Column("key", sa.String(), nullable=False),
        sa.Column("project_id", ROW_ID, nullable=True),
        sa.ForeignKeyConstraint(
            ["project_id"], ["project.id"], name=op.f("fk_former_project_name_project_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("key", name=op.f("pk_former_project_name")),
    )
    op.create_index("ix_former_project_name_project_id", "former_project_name", ["project_id"])

    op.add_column("account", sa.Column("issuer", sa.String(), nullable=True))
    op.add_column("account", sa.Column("subject", sa.String(), nullable=True))
    op.add_column("account", sa.Column("is_by_rule", sa.Boolean(), server_default=sa.false(), nullable=False))
    op.add_column("account", sa.Column("is_sign_on_suspended", sa.Boolean(), server_default=sa.false(), nullable=False))

    op.create_index("ix_account_issuer_subject", "account", ["issuer", "subject"], unique=True)

    with op.batch_alter_table("api_token", table_kwargs={"sqlite_autoincrement": True}) as batch_op:
        batch_op.add_column(sa.Column("expires_at", sa.DateTime(timezone=True), nullable=True))
        batch_op.add_column(sa.Column("project_id", ROW_ID, nullable=True))
        batch_op.create_foreign_key(
            batch_op.f("fk_api_token_project_id"), "project", ["project_id"], ["id"], ondelete="CASCADE"
        )

    op.add_column("comment", sa.Column("edited_at", sa.DateTime(timezone=True), nullable=True))

    op.add_column("file_piece", sa.Column("object_key", sa.String(), nullable=True))
    op.create_index("ix_file_piece_object_key", "file_piece", ["object_key"])

    op.add_column("invitation", sa.Column("label", sa.String(), server_default="", nullable=False))
    op.add_column("invitation", sa.Column("logs_in", sa.Boolean(), server_default=sa.false(), nullable=False))

    op.add_column("project", sa.Column("quota_bytes", sa.BigInteger(), nullable=True))

    op.add_column("run", sa.Column("stored_bytes", sa.BigInteger(), server_default="0", nullable=False))

    op.add_column("share_link", sa.Column("label", sa.String(), server_default="", nullable=False))

    op.add_column("source", sa.Column("labels", sa.Text(), server_default="{}", nullable=False))
    op.add_column("source", sa.Column("is_beyond_its_file", sa.Boolean(), server_default=sa.false(), nullable=False))
    op.add_column("waiting_points", sa.Column("job_key", sa.String(), nullable=True))
    op.add_column("webhook", sa.Column("last_called_at", sa.DateTime(timezone=True), nullable=True))
