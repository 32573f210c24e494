"""A chart as a plotly figure. Plain dicts, because `go.Figure` costs 20 ms a chart; the tests validate them."""

from html import escape
from typing import Any

import numpy as np

from ..domain.series import Points
from .chart import MARGIN, TICKS, Chart, Line, Mark, needs_exponent
from .numbers import format_number

Json = dict[str, Any]

_HOVER_DIGITS = 6
_POINTS_PER_WIDTH = 400
_EDGE_MARKS = (("\N{MULTIPLICATION SIGN} NaN", np.isnan), ("\N{BLACK UP-POINTING TRIANGLE} infinite", np.isinf))
_NON_FINITE = (
    (np.isnan, "x-thin", 0.97),
    (np.isposinf, "triangle-up", 0.97),
    (np.isneginf, "triangle-down", 0.03),
)


def figure_of(chart: Chart) -> Json:
    # Abandoned tails lie beneath the curve that replaced them.
    lines = sorted(chart.lines, key=lambda line: line.tail is None)
    traces = [trace for line in lines for trace in _traces(line, chart.colour_of(line), alone=len(lines) == 1)]
    return {"data": traces, "layout": _layout(chart)}


def _traces(line: Line, colour: str, *, alone: bool) -> list[Json]:
    # plotly reads tags and entities in every label.
    name = escape(line.metric, quote=False) + ("" if line.tail is None else f" (tail {line.tail})")
    common = {"type": "scatter", "name": name, "legendgroup": name, "showlegend": False}
    points = line.points
    finite = np.isfinite(points.values)
    dots = line.dots()
    every_dot = bool((dots == finite).all())
    traces = [
        common
        | _hoverable(points)
        | {
            "showlegend": not alone,
            "legendrank": 1 if line.tail is None else 2,
            "y": [value if keep else None for value, keep in zip(points.values.tolist(), finite.tolist(), strict=True)],
            "mode": "lines+markers" if every_dot else "lines",
            # Simplifying would be free to drop a spike's tip.
            "line": {"color": colour, "width": 1.5, "simplify": False, "dash": "solid" if line.tail is None else "dot"},
            "marker": {"color": colour, "size": 5},
        }
    ]
    if dots.any() and not every_dot:
        lone = points[dots]
        traces.append(common | _markers(lone.steps.tolist(), lone.values.tolist(), {"color": colour, "size": 5}))
    for test, symbol, height in _NON_FINITE:
        if len(found := points[test(points.values)]):
            marker = {"symbol": symbol, "size": 7, "color": colour, "line": {"color": colour, "width": 1.5}}
            traces.append(
                common
                | _hoverable(found)
                | {"y": [height] * len(found), "yaxis": "y2", "mode": "markers", "marker": marker}
            )
    if line.best is not None:
        step, value = line.best
        marker = {"symbol": "star", "size": 14, "color": colour, "line": {"color": "var(--surface)", "width": 1}}
        traces.append(common | _markers([step], [value], marker))
    return traces


def _hoverable(points: Points) -> Json:
    return {
        "x": points.steps.tolist(),
        "text": [format_number(value, _HOVER_DIGITS) for value in points.values.tolist()],
        "hovertemplate": "%{fullData.name}: <b>%{text}</b><br>step %{x:,d}<extra></extra>",
    }


def _markers(steps: list[int], values: list[float], marker: Json) -> Json:
    return {"x": steps, "y": values, "mode": "markers", "marker": marker, "hoverinfo": "skip"}


def _layout(chart: Chart) -> Json:
    y_range = chart.y_range()
    axis = {"gridcolor": "var(--grid)", "zeroline": False, "nticks": TICKS, "automargin": True}
    return {
        "margin": MARGIN,
        "paper_bgcolor": "var(--surface)",
        "plot_bgcolor": "var(--surface)",
        "font": {"family": "system-ui, sans-serif", "size": 11, "color": "var(--muted)"},
        "xaxis": axis | {"range": chart.x_range(), "tickformat": ",~f", "title": {"text": "step", "standoff": 4}},
        "yaxis": axis
        | {"range": y_range, "tickformat": ".6~e" if needs_exponent(y_range) else ",~g", "labelalias": {"0e+0": "0"}},
        # The strip along the edges for values that no axis can place.
        "yaxis2": {"overlaying": "y", "range": [0, 1], "visible": False, "fixedrange": True},
        "showlegend": True,
        "legend": {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom", "traceorder": "normal"},
        # Among more points than pixels, only the nearest point can pick out a spike.
        "hovermode": "closest"
        if any(line.reduced or len(line.points) > _POINTS_PER_WIDTH for line in chart.lines)
        else "x",
        "hoverdistance": -1,
        "hoverlabel": {"bgcolor": "var(--surface)", "bordercolor": "var(--border)", "font": {"color": "var(--text)"}},
        "modebar": {"bgcolor": "var(--surface)", "color": "var(--muted)", "activecolor": "var(--accent)"},
        "shapes": [_shape(mark) for mark in chart.marks],
        "annotations": _annotations(chart),
        "meta": {"reduced": any(line.reduced for line in chart.lines)},
    }


def _annotations(chart: Chart) -> list[Json]:
    """Words for the star, and for the marks along the edges, which could pass for values."""
    notes = []
    for line in chart.lines:
        if line.best is not None:
            step, value = line.best
            notes.append(f"\N{BLACK STAR} best {format_number(value)} at {step:,}")
    values = np.concatenate([line.points.values for line in chart.lines])
    notes += [words for words, test in _EDGE_MARKS if test(values).any()]
    place = {"xref": "paper", "yref": "paper", "x": 1, "y": 0, "xanchor": "right", "yanchor": "top", "yshift": -19}
    return [place | {"text": "   ".join(notes), "showarrow": False}] if notes else []


def _shape(mark: Mark) -> Json:
    return {
        "type": "line",
        "x0": mark.step,
        "x1": mark.step,
        "y0": 0,
        "y1": 1,
        "yref": "paper",
        "line": {"color": "var(--muted)", "width": 1, "dash": "dot"},
        "label": {"text": mark.label, "textposition": "end", "textangle": 0, "xanchor": "left", "yanchor": "top"},
    }
