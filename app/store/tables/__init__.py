"""The schema. After a change, `python scripts/migrations.py new "what changed"` drafts its migration."""

from .columns import metadata, now
from .notices import Notice, Webhook
from .runs import (
    OUTDATED,
    Checkpoint,
    Curve,
    Digest,
    FormerLabel,
    Metric,
    NameSource,
    Project,
    Run,
    Setting,
    StoredFinding,
    Tag,
    Tail,
)
from .sources import Chunk, EntryChunk, FilePiece, Job, Original, StoredSource, Tombstone, Track
from .team import Account, ApiToken, Comment, Invitation, LoginAttempt, LoginSession, Member, SharedRun, ShareLink

__all__ = [
    "OUTDATED",
    "Account",
    "ApiToken",
    "Checkpoint",
    "Chunk",
    "Comment",
    "Curve",
    "Digest",
    "EntryChunk",
    "FilePiece",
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
    "StoredSource",
    "Tag",
    "Tail",
    "Tombstone",
    "Track",
    "Webhook",
    "metadata",
    "now",
]
