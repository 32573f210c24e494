"""Calls the projects' webhooks. A notice is taken before it is sent, so no second server or try can double it."""

import threading
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from html import escape

from sqlmodel import Session

from ..analysis.facts import failure_of
from ..domain.access import OWNER
from ..domain.errors import UnavailableError
from ..domain.wording import format_number
from ..store.database import Database
from ..store.runs import metrics, sources
from ..store.tables import Notice, Project, Run, Webhook, now
from ..store.team import notices

_TIMEOUT_SECONDS = 10
_MOST_ATTEMPTS = 6
_LONGEST_ERROR = 300
_FIRST_RETRY = timedelta(seconds=5)


@dataclass(frozen=True)
class _Call:
    notice_id: int
    project_id: int
    address: str
    text: str


class Announcer:
    """One call at a time for each project, in a thread of its own, so that a dead receiver holds up no other."""

    def __init__(self, database: Database, public_base: str | None) -> None:
        self._database, self._public_base = database, public_base
        self._busy: set[int] = set()

    def __call__(self) -> bool:
        with self._database.reading(OWNER) as session:
            if notices.next_due(session, [*self._busy]) is None:
                return False
        with self._database.writing(OWNER) as session:
            found = notices.next_due(session, [*self._busy])
            call = None if found is None else self._take(session, *found)
        if call is not None:
            self._busy.add(call.project_id)
            threading.Thread(target=self._send, args=(call,), daemon=True).start()
        return True

    def _take(self, session: Session, notice: Notice, run: Run) -> _Call | None:
        notice.due_at, notice.attempts = None, notice.attempts + 1
        if (webhook := session.get(Webhook, run.project_id)) is None:
            return None
        link = f"{self._public_base or webhook.link_base}/runs/{run.public_id}"
        return _Call(notice.id, run.project_id, webhook.address, f"{announcement(session, notice, run)} {link}")

    def _send(self, call: _Call) -> None:
        try:
            result, may_retry = _post(call)
            with suppress(UnavailableError), self._database.writing(OWNER) as session:
                if webhook := session.get(Webhook, call.project_id):
                    webhook.last_result = result
                if may_retry and (notice := session.get(Notice, call.notice_id)) and notice.attempts < _MOST_ATTEMPTS:
                    notice.due_at = now() + _FIRST_RETRY * 3 ** (notice.attempts - 1)
        finally:
            self._busy.discard(call.project_id)


def _post(call: _Call) -> tuple[str, bool]:
    """How it went, and whether the receiver has surely not taken it."""
    import httpx

    try:
        with httpx.stream("POST", call.address, json={"text": call.text}, timeout=_TIMEOUT_SECONDS) as reply:
            status = reply.status_code
    except (httpx.ConnectError, httpx.ConnectTimeout):
        return "could not connect", True
    except (httpx.HTTPError, httpx.InvalidURL, UnicodeError):
        return "got no answer", False
    return ("was delivered" if reply.is_success else f"got status {status}"), status == httpx.codes.TOO_MANY_REQUESTS


def announcement(session: Session, notice: Notice, run: Run) -> str:
    """Escaped, since Slack reads <...> as links and mentions."""
    project = session.get_one(Project, run.project_id).name
    return escape(f"{project} / {run.name} {_news(session, notice, run)}", quote=False)


def _news(session: Session, notice: Notice, run: Run) -> str:
    step = f"step {run.step:,}" + (f" of {run.max_steps:,}" if run.max_steps else "")
    if notice.event == "lost":
        return f"is lost: its job went silent at {step}."
    if notice.event == "failed":
        failure = failure_of(sources.of_run(session, run).values(), run.status)
        return (
            f"failed at {step}: {' '.join(failure.error.split())[:_LONGEST_ERROR]}" if failure else f"failed at {step}."
        )
    if notice.event != "ended":
        return f"has an error: {notice.detail}"
    name = run.main_evaluation or ""
    found = metrics.named(session, [run], [name])[run.id].get(name)
    best = f" Best {name}: {format_number(found.best)}." if found and found.best is not None else ""
    if run.level is not None:
        best = f" Smoothed {name}: {format_number(run.level)}."
    return f"{'stopped early' if run.max_steps and run.step < run.max_steps else 'finished'} at {step}.{best}"
