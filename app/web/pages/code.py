"""A run's Code tab: the commit, the command and the machine of each of its jobs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from fastapi import APIRouter, Response

from ...domain.environment import Environment
from ...runs.provenance import JobRecord, jobs_of
from ...store.runs import sources
from ..dependencies import Ctx
from ..templates import render
from .tabs import TabPage, frame_of

router = APIRouter(prefix="/runs", include_in_schema=False)

_MOST_JOBS = 50


@dataclass(frozen=True)
class JobCard:
    number: int
    job: JobRecord
    # Against the job before it: by name, the old and the new value.
    changes: Mapping[str, tuple[Any, Any]]


@dataclass(frozen=True)
class CodePage(TabPage):
    template = "code.html"
    # The latest first.
    cards: Sequence[JobCard]


@router.get("/{run_id}/code")
def show_code(ctx: Ctx, run_id: str) -> Response:
    with ctx.reading_run(run_id) as (session, run):
        jobs = jobs_of(session, sources.of_run(session, run).values())
        pairs = pairwise([None, *(job.environment for job in jobs)])
        cards = [
            JobCard(number, job, _changes(*pair)) for number, (job, pair) in enumerate(zip(jobs, pairs, strict=True), 1)
        ]
        return render(ctx.request, CodePage(frame_of(session, run), cards[::-1][:_MOST_JOBS]))


def _changes(before: Environment | None, after: Environment | None) -> dict[str, tuple[Any, Any]]:
    old, new = (before.comparable(), after.comparable()) if before and after else ({}, {})
    return {
        name: (old.get(name), new.get(name))
        for name in old | new
        if old.get(name) != new.get(name) and name != "command"
    }
