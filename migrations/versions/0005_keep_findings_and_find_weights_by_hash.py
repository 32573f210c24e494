"""Keep findings and find weights by hash"""

import json
import re

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.create_table(
        "finding",
        sa.Column("run_id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("kind", sa.String(), nullable=False),
        sa.Column("severity", sa.String(), nullable=False),
        sa.Column("message", sa.Text(), nullable=False),
        sa.Column("advice", sa.Text(), nullable=False),
        sa.Column("step", sa.BigInteger(), nullable=True),
        sa.Column("evidence", sa.Text(), nullable=False),
        sa.Column("metric", sa.String(), nullable=True),
        sa.Column("span", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(["run_id"], ["run.id"], name=op.f("fk_finding_run_id"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("run_id", "kind", name=op.f("pk_finding")),
    )
    with op.batch_alter_table("finding", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_finding_kind_run_id"), ["kind", "run_id"], unique=False)
        batch_op.create_index(batch_op.f("ix_finding_severity_run_id"), ["severity", "run_id"], unique=False)

    digest = op.create_table(
        "digest",
        sa.Column("checkpoint_id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("sha256", sa.String(), nullable=False),
        sa.Column("path", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(
            ["checkpoint_id"], ["checkpoint.id"], name=op.f("fk_digest_checkpoint_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("checkpoint_id", "sha256", name=op.f("pk_digest")),
    )
    with op.batch_alter_table("digest", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_digest_sha256"), ["sha256"], unique=False)

    with op.batch_alter_table("checkpoint", schema=None) as batch_op:
        batch_op.drop_index(batch_op.f("ix_checkpoint_sha256"))

    with op.batch_alter_table("run", schema=None) as batch_op:
        batch_op.add_column(sa.Column("best_step", sa.BigInteger(), nullable=True))
        batch_op.add_column(sa.Column("best_as_of", sa.BigInteger(), server_default="0", nullable=False))
        batch_op.add_column(sa.Column("saved_steps", sa.Text(), server_default="[]", nullable=False))
        batch_op.add_column(sa.Column("corrected_evaluation", sa.String(), nullable=True))
        batch_op.add_column(sa.Column("corrected_directions", sa.Text(), server_default="{}", nullable=False))
        batch_op.add_column(sa.Column("reviewed_with", sa.String(), nullable=True))
        batch_op.add_column(sa.Column("unchecked", sa.Text(), server_default="{}", nullable=False))
        batch_op.create_index(batch_op.f("ix_run_reviewed_with"), ["reviewed_with"], unique=False)
    op.execute("UPDATE run SET best_as_of = step")
    _index_hashes(digest)


def _index_hashes(digest: sa.Table) -> None:
    rows = {}
    for checkpoint_id, sha256, record in op.get_bind().execute(sa.text("SELECT id, sha256, record FROM checkpoint")):
        files = json.loads(record).get("files")
        listed = [file for file in files if isinstance(file, dict)] if isinstance(files, list) else []
        named = [(file.get("sha256"), json.dumps(file["path"])) for file in listed if isinstance(file.get("path"), str)]
        for text, path in (*named, (sha256, None)):
            if isinstance(text, str) and (found := re.fullmatch(r"(?:sha256:)?([0-9a-f]{4,64})", text.strip().lower())):
                rows[checkpoint_id, found[1]] = {"checkpoint_id": checkpoint_id, "sha256": found[1], "path": path}
    op.bulk_insert(digest, list(rows.values()))
