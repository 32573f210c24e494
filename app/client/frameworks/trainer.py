"""`TrainboardCallback`. It sends the Trainer's own `log_history`, so the run equals the state file entry by entry."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from transformers import TrainerCallback

from ..domain.checkpoints import step_in_path
from ..domain.config import MODEL_PREFIX, flatten_config
from ..formats.arguments import settings_in
from .connection import Server
from .job import Job, Json
from .process import Messages, watch_for_leaving
from .values import as_config, as_json, start_of


class TrainboardCallback(TrainerCallback):  # type: ignore[misc]
    """Each `train()` is one job. One that resumes from a checkpoint continues that checkpoint's run."""

    def __init__(
        self,
        project: str | None = None,
        *,
        name: str | None = None,
        tags: str | Iterable[str] = (),
        notes: str = "",
        config: Any = None,
        run: str | None = None,
        url: str | None = None,
        token: str | None = None,
    ) -> None:
        self._project, self._name, self._notes, self._config, self._run = project, name, notes, config, run
        self._tags = tags if isinstance(tags, str) else list(tags or ())
        self._url, self._token = url, token
        self._messages = Messages()
        self._job: Job | None = None
        self._sent = 0

    @property
    def url(self) -> str | None:
        """The run's page. None while the server has not answered."""
        return self._job.reply().get("url") if self._job else None

    def on_train_begin(self, args: Any, state: Any, control: Any, model: Any = None, **_: Any) -> None:
        with self._messages.guard():
            self._close_earlier_job()
            if not state.is_world_process_zero:
                return
            config: Json = {}
            with self._messages.guard():
                config |= settings_in(as_config(args.to_dict()))
                config |= _model_config(model)
            with self._messages.guard():
                config |= as_config(self._config)
            # Older Trainers fill in the folder as the run's name.
            name = self._name or (args.run_name if args.run_name != args.output_dir else None)
            start = start_of(args.output_dir, name, self._project, self._tags, self._notes, self._run)
            restored = state.log_history if state.global_step else []
            start |= {"is_trainer": True, "history": as_json(restored)}
            start |= {"config": config, "resume_step": state.global_step or None}
            server, first = Server.of(self._url, self._token), {"state": _snapshot(state)}
            self._job = Job(server, start, self._messages, lambda: "failed", watch_for_leaving("train"), first)
            self._sent, self._job.step = len(restored), state.global_step

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if self._job is not None:
            self._job.step = state.global_step

    def on_log(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if self._job is not None:
            try:
                new, self._sent = state.log_history[self._sent :], len(state.log_history)
                for entry in new:
                    # Some scripts add entries of their own, and leave the step out.
                    self._job.add_entry({"step": state.global_step} | as_json(entry))
            except Exception as error:
                self._messages.about(error)

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if self._job is not None:
            with self._messages.guard():
                self._job.add_fields(state=_snapshot(state), saved_steps=_saved_steps(args.output_dir, state))

    def on_train_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        """The job stays open, for the evaluations that often follow."""
        self.on_log(args, state, control)
        self.on_save(args, state, control)
        if self._job is not None:
            with self._messages.guard():
                self._job.end("ended")
                self._job.flush()

    def __getstate__(self) -> dict[str, Any]:
        """Tuning libraries copy the Trainer. Threads stay behind."""
        return vars(self) | {"_job": None}

    def _close_earlier_job(self) -> None:
        job, self._job = self._job, None
        if job is not None:
            job.end("failed")
            job.close()


def _snapshot(state: Any) -> Json:
    return {
        name: as_json(value) for name, value in vars(state).items() if name not in ("log_history", "stateful_callbacks")
    }


def _model_config(model: Any) -> Json:
    """What `config.json` would hold."""
    config = getattr(model, "config", None)
    return flatten_config(as_config(config.to_diff_dict()), MODEL_PREFIX) if hasattr(config, "to_diff_dict") else {}  # type: ignore[union-attr]


def _saved_steps(output_dir: str, state: Any) -> list[int]:
    """Those beyond the present step are an earlier training's."""
    steps = (step_in_path(path.name) for path in Path(output_dir).glob("checkpoint-*"))
    return sorted(step for step in steps if step is not None and step <= state.global_step)
