"""Curves as SVG geometry: the previews that show until plotly has loaded, and the history's sparklines."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..domain.series import Floats, Mask, Points
from .chart import Chart, Range, lone_points, needs_exponent, padded, ticks, value_range

# Paths are drawn in a square of this side, which CSS stretches.
SIDE = 1000


@dataclass(frozen=True)
class Stroke:
    colour: str
    line: str
    dots: str


@dataclass(frozen=True)
class Tick:
    percent: float
    label: str


@dataclass(frozen=True)
class Preview:
    strokes: Sequence[Stroke]
    x_ticks: Sequence[Tick]
    y_ticks: Sequence[Tick]


def preview_of(chart: Chart) -> Preview:
    x_range, y_range = chart.x_range(), chart.y_range()
    return Preview(
        strokes=[_stroke(line.points, line.dots(), chart.colour_of(line), x_range, y_range) for line in chart.lines],
        x_ticks=[Tick(_percent(step, x_range), f"{step:,.16g}") for step in ticks(x_range)],
        y_ticks=[Tick(100 - _percent(value, y_range), _label(value, y_range)) for value in ticks(y_range)],
    )


def sparkline_of(points: Points) -> Stroke:
    x_range = padded(float(points.steps[0]), float(points.steps[-1]), 0.02)
    return _stroke(points, lone_points(points), "var(--line-train)", x_range, value_range(points.values, 0.08))


def _stroke(points: Points, dots: Mask, colour: str, x_range: Range, y_range: Range) -> Stroke:
    finite = np.isfinite(points.values)
    pen_is_down = np.concatenate(([False], finite[:-1]))[finite]
    xs = _scaled(points.steps[finite].astype(np.float64), x_range)
    ys = SIDE - _scaled(points.values[finite], y_range)
    places = [f"{x:.0f} {y:.0f}" for x, y in zip(xs.tolist(), ys.tolist(), strict=True)]
    return Stroke(
        colour,
        line="".join(("L" if down else "M") + place for down, place in zip(pen_is_down.tolist(), places, strict=True)),
        dots="".join(f"M{places[index]}h0" for index in np.flatnonzero(dots[finite])),
    )


def _scaled(values: Floats, axis: Range) -> Floats:
    low, high = axis
    return (np.clip(values, low, high) - low) / (high - low) * SIDE


def _percent(value: float, axis: Range) -> float:
    low, high = axis
    return round((value - low) / (high - low) * 100, 2)


def _label(value: float, axis: Range) -> str:
    if value and needs_exponent(axis):
        return np.format_float_scientific(value, precision=6, trim="-", exp_digits=1, unique=False)
    return f"{value:,g}"
