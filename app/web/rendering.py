"""Jinja, with a declared context for each page."""

import json
from datetime import UTC, datetime
from functools import cache
from importlib.resources import files
from typing import Any, ClassVar

from fastapi import Request, Response
from fastapi.responses import HTMLResponse
from jinja2 import Environment, FileSystemLoader, StrictUndefined, pass_context
from jinja2.runtime import Context

from ..charts.chart import MARGIN
from ..charts.numbers import format_number, title_of
from ..charts.preview import SIDE
from .assets import asset_path
from .replies import link

# What the Trainer puts in `num_train_epochs` for data without a length.
_ENDLESS = 2**63 - 1


class Page:
    """Each page is a dataclass, whose fields are all that its template may use."""

    template: ClassVar[str]


def render(request: Request, page: Page, status: int = 200) -> Response:
    """Beside the page's own fields, each template gets `me`, the caller, and `base`, which starts every link."""
    context = vars(page) | {"me": request.state.caller, "base": link(request, "")}
    return HTMLResponse(_environment().get_template(page.template).render(context), status)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(str(files("trainboard.templates"))),
        autoescape=True,
        undefined=StrictUndefined,
        auto_reload=False,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {"asset": _asset, "chart_margin": MARGIN, "svg_side": SIDE}
    environment.filters |= {
        "number": format_number,
        "exact": json.dumps,
        "grouped": lambda value: f"{value:,}",
        "metric_title": title_of,
        "setting": _setting,
        "utc": _utc,
    }
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return environment


@pass_context
def _asset(context: Context, name: str) -> str:
    return f"{context['base']}{asset_path(name)}"


def _setting(value: Any) -> str:
    if value == _ENDLESS:
        return "no fixed length"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _utc(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M} UTC"
