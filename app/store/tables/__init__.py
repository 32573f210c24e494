"""The schema. After a change, `python scripts/migrations.py new "what changed"` drafts its migration."""

from .columns import metadata, now
from .live import Job, Notice, Webhook
from .runs import (
    Branch,
    Checkpoint,
    Chunk,
    Digest,
    FingerprintChunk,
    FormerLabel,
    Metric,
    NameSource,
    Original,
    Project,
    Run,
    Setting,
    StoredFinding,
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
    "Digest",
    "FingerprintChunk",
    "FormerLabel",
    "Invitation",
    "Job",
    "LoginAttempt",
    "LoginSession",
    "Member",
    "Metric",
    "NameSource",
    "Notice",
    "Original",
    "Project",
    "Run",
    "Setting",
    "ShareLink",
    "SharedRun",
    "StoredFinding",
    "Tag",
    "Webhook",
    "metadata",
    "now",
]
