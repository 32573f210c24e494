"""Retakes the screenshots in `docs/` from a real server."""

from pathlib import Path
from tempfile import TemporaryDirectory

from playwright.sync_api import expect, sync_playwright

from benchmarks.server import running_server
from tests.support import chromium

ROOT = Path(__file__).parents[1]


def main() -> None:
    with TemporaryDirectory() as folder, running_server(Path(folder)) as client, sync_playwright() as playwright:
        example = {"file": ("trainer_state.json", (ROOT / "examples/trainer_state.json").read_bytes())}
        url = client.post("/runs", files=example).raise_for_status().json()["runs"][0]["url"]
        page = chromium.launch(playwright).new_page(viewport={"width": 1440, "height": 900})
        page.goto(url)
        expect(page.locator(".js-plotly-plot:has(.js-line)")).to_have_count(4, timeout=20_000)
        page.screenshot(path=ROOT / "docs/run.png", clip={"x": 0, "y": 0, "width": 1440, "height": 646})


if __name__ == "__main__":
    main()
