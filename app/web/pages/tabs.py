"""The frame that a run's pages share."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlmodel import Session

from ...store.runs import runs
from ...store.runs.holdings import holdings_of
from ...store.tables import Run
from ..templates import Page


@dataclass(frozen=True)
class Tab:
    title: str
    path: str


@dataclass(frozen=True)
class Frame:
    labels: runs.Labelled
    tabs: Sequence[Tab]


@dataclass(frozen=True)
class TabPage(Page):
    frame: Frame


def frame_of(session: Session, run: Run, *, is_for_outsiders: bool = False) -> Frame:
    """Only the tabs with something on them. Outsiders get none, since those hold paths and host names."""
    labels = runs.labelled(session, [run])[0]
    if is_for_outsiders:
        return Frame(labels, [])
    has = holdings_of(session, run)
    shown = {"System": has.readings, "Code": has.environment, "Files": has.files}
    path = f"/runs/{run.public_id}"
    return Frame(
        labels, [Tab("Overview", path), *(Tab(title, f"{path}/{title.lower()}") for title in shown if shown[title])]
    )
