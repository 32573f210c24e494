"""`start_run`, for any training loop."""

import os
from collections.abc import Callable, Iterable, Mapping
from types import TracebackType
from typing import Any, Self

from ..domain.limits import MAX_KEY_LENGTH
from .connection import Server
from .job import Job
from .process import CrashWatch, Messages, is_failure, is_rank_zero
from .values import Flattener, as_config, as_step, start_of


class LiveRun:
    """No method raises, and `log` never waits. On every rank but zero it does nothing."""

    def __init__(self, job: Job | None, messages: Messages, note_progress: Callable[[], None] = lambda: None) -> None:
        self._job, self._messages, self._note_progress = job, messages, note_progress
        self._flattener = Flattener(messages)

    @property
    def id(self) -> str | None:
        """None while the server has not answered."""
        return self._job.reply().get("id") if self._job else None

    @property
    def url(self) -> str | None:
        return self._job.reply().get("url") if self._job else None

    def log(self, values: Mapping[str, Any], step: int | None = None) -> None:
        """Without a step, it is `values["step"]`, else the one after the highest so far."""
        if (job := self._job) is None:
            return
        try:
            if job.is_ended or job.pid != os.getpid():
                self._messages.once("late", "What is logged after the run's end, or in another process, is left out.")
                return
            entry, highest = self._flattener.numbers(values), job.step or 0
            given = entry.pop("global_step", highest + 1)
            entry["step"] = step = as_step(entry.get("step", given) if step is None else step)
            job.add_entry(entry)
            job.step = max(step, highest)
            self._note_progress()
        except Exception as error:
            self._messages.about(error)

    def define_metric(self, name: str, direction: str | None = None, main: bool = False) -> None:
        """Says that `min` or `max` is better for a metric, and whether the run is to be judged by it."""
        if self._job is None or self._job.is_ended:
            return
        direction = {"minimize": "min", "maximize": "max"}.get(str(direction), direction)
        is_a_name = isinstance(name, str) and 0 < len(name) <= MAX_KEY_LENGTH and name.isprintable()
        if not is_a_name or direction not in (None, "min", "max"):
            self._messages.once("defined", "define_metric takes a metric's name, and 'min' or 'max' as its direction.")
            return
        self._job.add_fields(main_metric=name if main else None, directions={name: direction} if direction else {})

    def finish(self, *, failed: bool = False) -> None:
        """Waits for the server to take the rest, but only a few seconds if it is silent."""
        if self._job is not None:
            with self._messages.guard():
                self._job.end("failed" if failed else "ended")
                self._job.close()

    def __reduce__(self) -> tuple[Any, ...]:
        """A data set that holds the run can be sent to a worker, where the copy logs nothing."""
        return LiveRun, (None, Messages())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self.finish(failed=is_failure(error))


def start_run(
    name: str | None = None,
    *,
    project: str | None = None,
    config: Any = None,
    tags: str | Iterable[str] = (),
    notes: str = "",
    max_steps: int | None = None,
    output_dir: str | os.PathLike[str] | None = None,
    resume_step: int | None = None,
    run: str | None = None,
    url: str | None = None,
    token: str | None = None,
) -> LiveRun:
    """Starts a new run. With `resume_step` it continues the last one of this folder, and with `run` that one."""
    messages, job, watch = Messages(), None, CrashWatch()
    settings: dict[str, Any] = {}
    # A setting that can't be read is no reason to lose the curves.
    with messages.guard():
        settings["config"] = as_config(config)
    with messages.guard():
        settings["resume_step"] = as_step(resume_step) if resume_step else None
    with messages.guard():
        settings["max_steps"] = as_step(max_steps) if max_steps and max_steps > 0 else None
    with messages.guard():
        if is_rank_zero():
            start = start_of(output_dir, name, project, tags, notes, run) | settings
            job = Job(Server.of(url, token), start, messages, lambda: "failed" if watch.has_crashed() else "ended")
            job.step = settings.get("resume_step")
    return LiveRun(job, messages, watch.note_progress)
