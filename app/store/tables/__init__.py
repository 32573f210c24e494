"""The schema. After a change, `python scripts/migrations.py new "what changed"` drafts its migration."""

from .columns import metadata, now
from .runs import (
    Branch,
    Checkpoint,
    Chunk,
    FingerprintChunk,
    FormerLabel,
    Metric,
    NameSource,
    Original,
    Project,
    Run,
    Setting,
    Tag,
)
from .team import Account, ApiToken, Comment, Invitation, LoginAttempt, LoginSession, Member, SharedRun, ShareLink

__all__ = [
    "Account",
    "ApiToken",
    "Branch",
    "Checkpoint",
    "Chunk",
    "Comment",
    "FingerprintChunk",
    "FormerLabel",
    "Invitation",
    "LoginAttempt",
    "LoginSession",
    "Member",
    "Metric",
    "NameSource",
    "Original",
    "Project",
    "Run",
    "Setting",
    "ShareLink",
    "SharedRun",
    "Tag",
    "metadata",
    "now",
]
