import shutil

import pytest
from playwright.sync_api import expect

from tests.support.files import DATA


@pytest.mark.parametrize("how", ["dropped", "chosen"])
def test_a_sweep_folder_gives_its_runs_and_its_weights_stay_behind(board, server, open_page, tmp_path, how):
    sweep = tmp_path / "sweep"
    for name in ("healthy", "diverged"):
        shutil.copytree(DATA / name, sweep / name)
        # Past the request's limit, so the upload would fail if they were sent.
        with (sweep / name / "model.safetensors").open("wb") as weights:
            weights.truncate(300 * 2**20)
    page = open_page(server.url)
    if how == "chosen":
        page.get_by_label("Or a whole folder").set_input_files(sweep)
        page.get_by_role("button", name="Upload").click()
    else:
        browser = page.context.new_cdp_session(page)
        drag = {"x": 200, "y": 200, "data": {"items": [], "files": [str(sweep)], "dragOperationsMask": 1}}
        for kind in ("dragEnter", "dragOver", "drop"):
            browser.send("Input.dispatchDragEvent", drag | {"type": kind})
    expect(page.locator(".history .run a")).to_have_text(["diverged", "healthy"])
    assert board.names(q="config.learning_rate = 0.005 and config.model.model_type = bert") == ["healthy"]
