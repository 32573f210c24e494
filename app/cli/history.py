"""`trainboard ls`, `show` and `export`."""

import shutil
import sys
from datetime import datetime
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from ..domain.errors import NotFoundError
from ..domain.wording import format_duration, format_number, printable
from .remote import RunId, Url, connected
from .sketch import sketch
from .terminal import AsJson, print_findings, print_json, print_table, say

Json = dict[str, Any]

_WIDEST = 110


class Format(StrEnum):
    CSV = "csv"
    JSON = "json"
    HTML = "html"


def ls(
    words: Annotated[list[str] | None, typer.Argument(metavar="FILTER", help="Such as 'eval_cer < 0.1'.")] = None,
    project: Annotated[str, typer.Option(help="Only this project's runs.")] = "",
    sort: Annotated[str, typer.Option(help="A metric or setting; a leading - descends.")] = "",
    limit: Annotated[int, typer.Option(min=1, max=1000, help="How many at most.")] = 50,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """List runs, newest first."""
    query = {"q": " ".join(words or ()), "project": project, "sort": sort, "limit": limit}
    with connected(url) as connection:
        found = connection.json("GET", "/api/runs", params=query)
    if as_json:
        print_json(found)
    elif not found["runs"]:
        say("No run matches." if words or project else "There are no runs yet.", stderr=True)
    else:
        header = ["ID", "Name", "Project", "Status", "Step", "Loss", "Best evaluation", "Findings", "Added"]
        print_table(header, list(map(_row, found["runs"])), expendable=["Added", "Project", "Step", "Loss"])
        if found["total"] > limit:
            say(f"These are {limit:,} of {found['total']:,}; --limit shows more.", "dim", stderr=True)


def show(
    run: RunId,
    metric: Annotated[list[str] | None, typer.Option(help="A curve to draw, instead of the main ones.")] = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Print a run's key figures, its main curves and its findings."""
    from ..client.history import path_of

    path, width = path_of(run), min(shutil.get_terminal_size().columns, _WIDEST)
    with connected(url) as connection:
        found, report = connection.json("GET", path), connection.json("GET", f"{path}/findings")
        report["recommendation"] = connection.json("GET", f"{path}/checkpoints")["recommendation"]
        main = (name for name in (found["main_curve"], found["main_evaluation"]) if name in found["metrics"])
        by_name = {
            name: one
            for own, one in found["metrics"].items()
            for name in (own, one["standard_name"], one["logged_name"])
        }
        if unknown := [name for name in metric or () if name not in by_name]:
            raise NotFoundError(f"That run has no curve {unknown[0]!r}, but {', '.join(list(found['metrics'])[:30])}.")
        names = () if as_json else dict.fromkeys(metric or main)
        curves = [
            connection.json("GET", f"{path}/series", params={"metric": one, "points": 4 * width}) for one in names
        ]
    if as_json:
        print_json(found | report)
        return
    left = "" if found["seconds_left"] is None else f", {format_duration(found['seconds_left'])} left"
    say(f"{found['project']} / {found['name']}: {_status(found)}, step {_progress(found)}{left}", "bold")
    say("  ".join([found["url"], *(f"#{tag}" for tag in found["tags"])]), "dim")
    for curve in (curve for curve in curves if curve["steps"]):
        known = by_name[curve["metric"]]
        best = "" if known["best"] is None else f", best {format_number(known['best'])} at step {known['best_step']:,}"
        if curve["metric"] == found["main_evaluation"] and found["level"] is not None:
            best = f", mean of the last tenth {format_number(found['level'])}"
        typer.echo()
        say(f"{curve['metric']}: last {format_number(float(known['last']))}{best}", "bold")
        drawn = "\n".join(sketch(curve["steps"], list(map(float, curve["values"])), width))
        typer.echo(drawn.encode(sys.stdout.encoding, "replace"))
    typer.echo()
    print_findings(report)


def export(
    run: RunId,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="By default, standard output.")] = None,
    kind: Annotated[Format | None, typer.Option("--format", help="By default the file's ending, else csv.")] = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Write every point of a run as CSV or JSON, or its report as HTML."""
    from ..client.history import path_of

    ending = kind or ("json" if as_json else output.suffix.lower()[1:] if output else "")
    part = {"json": "export.json", "html": "report.html"}.get(ending, "export.csv")
    with connected(url) as connection:
        # All of it first, so that a broken connection leaves no half file.
        with connection.stream("GET", f"{path_of(run)}/{part}") as reply:
            data = reply.read()
        if output is not None:
            output.write_bytes(data)
            return
    typer.echo(
        "\n".join(map(printable, data.decode().splitlines())) if sys.stdout.isatty() else data, nl=sys.stdout.isatty()
    )


def _row(run: Json) -> list[object]:
    curve, name = run["metrics"].get(run["main_curve"]), run["main_evaluation"]
    evaluation = run["metrics"].get(name, {"best": None, "last": run["summary"].get(name)})
    best = next((value for value in (run["level"], evaluation["best"]) if value is not None), evaluation["last"])
    return [
        *(run["id"], run["name"], run["project"], _status(run), _progress(run)),
        f"{format_number(float(curve['last']))} {run['main_curve']}".removesuffix(" loss") if curve else "",
        "" if best is None else f"{format_number(float(best))} {name}{'' if run['level'] is None else ', smoothed'}",
        ", ".join(kind for kind, severity in run["findings"].items() if severity != "info"),
        datetime.fromisoformat(run["created_at"]),
    ]


def _status(run: Json) -> str:
    return str(run["status"]).replace("_", " ")


def _progress(run: Json) -> str:
    return f"{run['step']:,}" + (f"/{run['max_steps']:,}" if run["max_steps"] else "")
