"""A setting against a metric, one dot per run."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..domain.wording import format_number, format_setting
from .chart import value_range
from .layout import Json, axis, base_layout, label, value_axis
from .lines import Style

# Settings that span this factor, as learning rates do, get a log axis.
_WIDE = 20
_SYMBOLS = {"solid": "circle", "dash": "square", "dot": "diamond", "dashdot": "triangle-up"}


@dataclass(frozen=True)
class Dot:
    style: Style
    setting: Any
    value: float


def scatter_of(setting: str, metric: str, dots: Sequence[Dot], missing: int) -> Json:
    """`missing` is the number of runs that lack the setting or a finite value."""
    is_numeric = all(type(dot.setting) in (int, float) and abs(dot.setting) < 1e300 for dot in dots)
    if is_numeric:
        xs = [float(dot.setting) for dot in dots]
        is_log = bool(xs) and 0 < _WIDE * min(xs) <= max(xs)
        extent = value_range(np.array([math.log10(x) for x in xs] if is_log else xs), 0.08)
        x_axis = value_axis(extent, is_log=is_log, title=setting)
    else:
        x_axis = axis(setting) | {"type": "category", "categoryorder": "category ascending"}
    traces = [
        {
            "type": "scatter",
            "mode": "markers",
            "name": label(dot.style.label),
            "meta": {"key": dot.style.key},
            "x": [dot.setting if is_numeric else label(format_setting(dot.setting)[:40])],
            "y": [dot.value],
            "text": [label(f"{setting}: {format_setting(dot.setting)[:80]}, {metric}: {format_number(dot.value, 6)}")],
            "hovertemplate": "<b>%{fullData.name}</b><br>%{text}<extra></extra>",
            "marker": {
                "color": dot.style.colour,
                "symbol": _SYMBOLS[dot.style.dash],
                "size": 11,
                "line": {"color": "var(--surface)", "width": 1},
            },
        }
        for dot in dots
    ]
    layout = base_layout() | {
        "xaxis": x_axis,
        "yaxis": value_axis(value_range(np.array([dot.value for dot in dots]), 0.1), is_log=False, title=metric),
        "showlegend": False,
        "hovermode": "closest",
        "meta": {"notes": [f"{missing} with no value left out"] if missing else []},
    }
    return {"data": traces, "layout": layout}
