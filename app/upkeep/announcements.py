"""What a webhook is told."""

from html import escape

from sqlmodel import Session

from ..domain.wording import format_number
from ..store import metrics
from ..store.tables import Notice, Project, Run


def announcement(session: Session, notice: Notice, run: Run) -> str:
    """Escaped, since Slack reads <...> as links and mentions."""
    project = session.get_one(Project, run.project_id).name
    return escape(f"{project} / {run.name} {_news(session, notice, run)}", quote=False)


def _news(session: Session, notice: Notice, run: Run) -> str:
    step = f"step {run.step:,}" + (f" of {run.max_steps:,}" if run.max_steps else "")
    if notice.event == "lost":
        return f"is lost: its job went silent at {step}."
    if notice.event == "failed":
        return f"failed at {step}."
    if notice.event != "ended":
        return f"has an error: {notice.detail}"
    name = run.main_evaluation or ""
    found = metrics.named(session, [run], [name])[run.id].get(name)
    best = f" Best {name}: {format_number(found.best)}." if found and found.best is not None else ""
    return f"{'stopped early' if run.max_steps and run.step < run.max_steps else 'finished'} at {step}.{best}"
