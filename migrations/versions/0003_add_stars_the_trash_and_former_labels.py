"""Add stars, the trash and former labels"""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

ROW_ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "former_label",
        sa.Column("id", ROW_ID, nullable=False),
        sa.Column("run_id", ROW_ID, nullable=False),
        sa.Column("name", sa.String(), nullable=True),
        sa.Column("project_id", ROW_ID, nullable=True),
        sa.ForeignKeyConstraint(["project_id"], ["project.id"], name="fk_former_label_project_id", ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["run_id"], ["run.id"], name="fk_former_label_run_id", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name="pk_former_label"),
    )
    op.create_index("ix_former_label_project_id", "former_label", ["project_id"])
    op.create_index("ix_former_label_run_id", "former_label", ["run_id"])
    with op.batch_alter_table("run", schema=None) as batch_op:
        batch_op.add_column(sa.Column("is_starred", sa.Boolean(), server_default=sa.false(), nullable=False))
        batch_op.add_column(sa.Column("trashed_at", sa.DateTime(timezone=True), nullable=True))
        batch_op.drop_index("ix_run_project_id_first_fingerprint")
        batch_op.create_index("ix_run_first_fingerprint", ["first_fingerprint"])
        batch_op.create_index("ix_run_listing", ["trashed_at", "id", "project_id", "status"])
    op.drop_index("ix_metric_name", "metric")
    op.create_index("ix_metric_values", "metric", ["name", "run_id", "direction", "best", "last"])
