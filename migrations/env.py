"""Alembic's entry point. The caller supplies the connection and owns the transaction."""

from typing import Any, Literal

from alembic import context
from sqlalchemy import TypeDecorator


def render_item(kind: str, item: Any, _context: object) -> str | Literal[False]:
    """Drafts name plain SQL types only, so that a migration outlives the application's own."""
    if kind == "type" and isinstance(item, TypeDecorator):
        return f"sa.{item.impl_instance!r}"
    return False


context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=context.config.attributes["metadata"],
    render_as_batch=True,
    render_item=render_item,
)
context.run_migrations()
