"""`Client`: the history, for notebooks and scripts."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import quote

from .connection import Connection, Server

if TYPE_CHECKING:
    import pandas as pd

_PAGE_SIZE = 500


class Record(dict[str, Any]):
    """An object of the HTTP API. `run.name` is `run["name"]`."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(name)
        return self[name]


class Runs(list[Record]):
    def to_pandas(self) -> "pd.DataFrame":
        """A row for each run, by id. A metric stands for its best value, or its last if it has no direction."""
        import pandas as pd

        labels = ("name", "project", "tags", "status", "step", "max_steps", "created_at")
        rows = [
            run.summary
            | {name: found["best" if found["direction"] else "last"] for name, found in run.metrics.items()}
            | {f"config.{name}": value for name, value in run.config.items()}
            | {name: run[name] for name in labels}
            for run in self
        ]
        columns = dict.fromkeys([*labels, *(name for row in rows for name in row)])
        return pd.DataFrame(rows, index=pd.Index([run.id for run in self], name="id"), columns=list(columns))


class Client:
    """Raises `TrainboardError`, with the server's own sentence. A run is given by its id, or as it was returned."""

    def __init__(self, url: str | None = None, token: str | None = None) -> None:
        self._connection = Connection(Server.of(url, token))

    def runs(self, filter: str = "", *, project: str = "", sort: str = "", limit: int | None = None) -> Runs:
        """All that match, newest first unless sorted."""
        found: dict[str, Record] = {}
        offset, total = 0, 1
        while offset < total and (limit is None or len(found) < limit):
            size = _PAGE_SIZE if limit is None else min(limit - len(found), _PAGE_SIZE)
            query = {"q": filter, "project": project, "sort": sort, "limit": size, "offset": offset}
            page = self._connection.json("GET", "/api/runs", params=query)
            # A run that is added meanwhile moves the others on to the next page.
            found |= {run["id"]: _run(run) for run in page["runs"]}
            offset, total = offset + size, page["total"]
        return Runs(found.values())

    def run(self, run: str | Record) -> Record:
        return _run(self._read(run))

    def series(self, run: str | Record, metric: str, **parameters: float) -> Record:
        """Every point, as `steps` and `values`. It takes the API's `start`, `end`, `points`, `smoothing` and `tail`."""
        reply = self._read(run, "/series", metric=metric, **parameters)
        return Record(reply | {name: _floats(reply[name]) for name in ("values", "smoothed") if name in reply})

    def frame(self, run: str | Record, metrics: Iterable[str] | None = None) -> "pd.DataFrame":
        """Every point: a column for each metric, by step. A repeated step takes further rows."""
        import pandas as pd

        if metrics is None:
            curves = self._read(run, "/export.json")["series"]
        else:
            curves = {name: self.series(run, name) for name in ([metrics] if isinstance(metrics, str) else metrics)}
        columns = {}
        for name, curve in curves.items():
            steps = pd.Series(curve["steps"], dtype="int64")
            columns[name] = pd.Series(_floats(curve["values"]), index=[steps, steps.groupby(steps).cumcount()])
        table = pd.concat(columns, axis=1).sort_index().droplevel(1) if columns else pd.DataFrame()
        return table.rename_axis("step")

    def findings(self, run: str | Record) -> list[Record]:
        return list(map(Record, self._read(run, "/findings")["findings"]))

    def checkpoints(self, run: str | Record) -> list[Record]:
        return list(map(Record, self._read(run, "/checkpoints")["checkpoints"]))

    def close(self) -> None:
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _read(self, run: str | Record, part: str = "", /, **query: str | float) -> Any:
        return self._connection.json("GET", path_of(run if isinstance(run, str) else run["id"]) + part, params=query)


def path_of(run: str) -> str:
    """From a run's id or its link."""
    run_id = run.strip().rpartition("/runs/")[2].partition("?")[0].partition("#")[0].rstrip("/")
    return f"/api/runs/{quote(run_id, safe='').replace('.', '%2E') or '-'}"


def _run(fields: dict[str, Any]) -> Record:
    """The API writes non-finite numbers as text."""
    summary = {name: float(value) for name, value in fields["summary"].items()}
    metrics = {name: Record(found, last=float(found["last"])) for name, found in fields["metrics"].items()}
    return Record(fields, summary=summary, metrics=metrics)


def _floats(values: Iterable[float | str]) -> list[float]:
    return list(map(float, values))
