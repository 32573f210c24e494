"""Reading and handling a plotly chart as a person would."""

import json

from playwright.sync_api import expect


def drawn(page, metric):
    plot = page.locator(f"[data-metric={json.dumps(metric, ensure_ascii=False)}]")
    plot.scroll_into_view_if_needed()
    expect(plot.locator(".scatterlayer .trace").first).to_be_attached()
    return plot


def place_of(plot, step, value):
    return plot.evaluate(
        """(plot, [step, value]) => {
            const { xaxis, yaxis } = plot._fullLayout, box = plot.getBoundingClientRect();
            return [box.left + xaxis._offset + xaxis.l2p(step), box.top + yaxis._offset + yaxis.c2p(value)];
        }""",
        [step, value],
    )


def hover(plot, step, value):
    plot.page.mouse.move(*place_of(plot, step, value), steps=3)
    return plot.locator(".hovertext")


def drag_zoom(plot, start, end, at_value):
    mouse = plot.page.mouse
    mouse.move(*place_of(plot, start, at_value))
    mouse.down()
    mouse.move(*place_of(plot, end, at_value), steps=4)
    mouse.up()


def wait_until(plot, condition):
    """`condition` is JavaScript about `plot`. The pages' policy forbids the eval that Playwright's own waiting uses."""
    for _ in range(400):
        if plot.evaluate(f"plot => {condition}"):
            return
        plot.page.wait_for_timeout(50)
    raise AssertionError(f"never came true: {condition}")
