"""Other trackers"""

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"

ROW_ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "incoming_content",
        sa.Column("content_key", sa.String(), nullable=False),
        sa.Column("heard_at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("content_key", name=op.f("pk_incoming_content")),
    )
    op.create_table(
        "mlflow_experiment",
        sa.Column("project_id", ROW_ID, nullable=False),
        sa.Column("creation_time", sa.BigInteger(), nullable=True),
        sa.Column("is_deleted", sa.Boolean(), server_default=sa.false(), nullable=False),
        sa.Column("tags", sa.Text(), server_default="{}", nullable=False),
        sa.ForeignKeyConstraint(
            ["project_id"], ["project.id"], name=op.f("fk_mlflow_experiment_project_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("project_id", name=op.f("pk_mlflow_experiment")),
    )
    op.create_table(
        "mlflow_model",
        sa.Column("run_id", ROW_ID, nullable=False),
        sa.Column("key", sa.String(), nullable=False),
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("model_type", sa.String(), nullable=True),
        sa.Column("status", sa.String(), nullable=False),
        sa.Column("creation_time", sa.BigInteger(), nullable=False),
        sa.Column("update_time", sa.BigInteger(), nullable=False),
        sa.Column("params", sa.Text(), nullable=False),
        sa.Column("tags", sa.Text(), nullable=False),
        sa.Column("metrics", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["run_id"], ["run.id"], name=op.f("fk_mlflow_model_run_id"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("run_id", "key", name=op.f("pk_mlflow_model")),
    )
    op.create_index("ix_mlflow_model_key", "mlflow_model", ["key"])

    op.create_table(
        "mlflow_run",
        sa.Column("run_id", ROW_ID, nullable=False),
        sa.Column("key", sa.String(), nullable=False),
        sa.Column("job_key", sa.String(), nullable=True),
        sa.Column("is_reopened", sa.Boolean(), nullable=False),
        sa.Column("user", sa.String(), nullable=False),
        sa.Column("status", sa.String(), nullable=False),
        sa.Column("start_time", sa.BigInteger(), nullable=True),
        sa.Column("end_time", sa.BigInteger(), nullable=True),
        sa.Column("params", sa.Text(), nullable=False),
        sa.Column("tags", sa.Text(), nullable=False),
        sa.Column("links", sa.Text(), nullable=False),
        sa.Column("latest", sa.Text(), nullable=False),
        sa.Column("early_points", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["run_id"], ["run.id"], name=op.f("fk_mlflow_run_run_id"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("run_id", name=op.f("pk_mlflow_run")),
    )
    op.create_index("ix_mlflow_run_key", "mlflow_run", ["key"])

    op.create_table(
        "waiting_points",
        sa.Column("id", ROW_ID, nullable=False),
        sa.Column("run_id", ROW_ID, nullable=False),
        sa.Column("points", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(["run_id"], ["run.id"], name=op.f("fk_waiting_points_run_id"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_waiting_points")),
    )
    op.create_index("ix_waiting_points_run_id", "waiting_points", ["run_id"])

    op.add_column("attachment", sa.Column("content_key", sa.String(), nullable=False, server_default=""))
    op.execute("UPDATE attachment SET content_key = sha256")
    op.drop_index("ix_attachment_run_id", "attachment")
    op.create_index("ix_attachment_content_key", "attachment", ["content_key"])
    op.create_index("ix_attachment_run_id_name", "attachment", ["run_id", "name"])

    op.add_column("run", sa.Column("quiet_until", sa.DateTime(timezone=True), nullable=True))
    op.drop_index("ix_run_listing", "run")
    op.create_index("ix_run_listing", "run", ["trashed_at", "created_at", "id", "project_id", "status"])
