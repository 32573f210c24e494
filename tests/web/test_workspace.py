import html
import re
from urllib.parse import unquote

import numpy as np
import pytest

from tests.support.board import detail_of
from tests.support.files import curve, evaluation, real, state


def words(page):
    return " ".join(html.unescape(re.sub(r"<script.*?</script>|<[^>]*>", "", page, flags=re.DOTALL)).split())


def drawn_in(page):
    return re.findall(r'<li data-keys="(\w+)">', page)


def test_the_newest_are_drawn_until_some_are_ticked(board):
    ids = [board.upload(curve([number]))["id"] for number in range(7)]
    assert drawn_in(board.page("/")) == ids[:1:-1]
    page = board.page(f"/?q=nothing&run={ids[0]}&run={ids[1]}")
    assert (drawn_in(page), 'id="verdict"' in page) == (ids[:2], True)
    assert board.get(f"/?compare={ids[0]}&q=a").headers["location"] == f"/?q=a&run={ids[0]}"


def test_only_what_the_page_counted_is_deleted(board):
    runs = [board.upload(curve([number])) for number in range(4)]
    for run in runs[:2]:
        board.change(run, trashed=True)
    address = html.unescape(re.search(r'DELETE (/api/trash[^"]*)', board.page("/?trash=1"))[1])
    for run in runs[2:]:
        board.change(run, trashed=True)
    assert (board.delete(address).json(), len(board.names(trash=True))) == ({"runs": 2}, 2)


def test_the_filter_says_what_was_probably_meant(board):
    board.upload(
        state([{"step": 1, "loss": 1, "learning_rate": 5e-5}], trial_params={"learning_rate": 1e-4, "r": 8}),
        tags="ocr,Éa",
    )
    assert "For the setting of that name, write config.learning_rate." in words(board.page("/?q=learning_rate = 1e-4"))
    assert "No run has a metric named r. For the setting" in words(board.page("/?q=r = 8"))
    assert "No run has a metric named los." in words(board.page("/?col=min(los)"))
    assert [len(board.names(q=f"tag:{tag}")) for tag in ("OCR", "éA", "oc")] == [1, 1, 0]


def test_a_filter_that_stops_short_is_marked_at_its_end(board):
    board.upload(curve([1]))
    response = board.get("/?q=eval_cer <", headers={"Accept": "text/html"})
    assert (response.status_code, "<mark> </mark>" in response.text) == (422, True)


def test_an_order_that_misleads_says_so(board):
    board.upload(state([evaluation(1, eval_cer=0.1)]))
    board.upload(state([evaluation(1, eval_accuracy=0.9)]))
    page = words(board.page("/?sort=eval_cer"))
    assert "The order is by eval_cer. The 1 here without it come last" in page
    assert "Best evaluation eval_cer" in page
    board.upload(state([evaluation(1, eval_cer=8.0)]))
    assert "as a percentage, so this order misleads" in board.page("/?sort=eval_cer")


def test_a_view_is_saved_for_the_team_and_changed_only_by_its_maker(team):
    maker, colleague = team.member("maker", "editor"), team.member("colleague", "editor")
    maker.upload(curve([1]), project="ocr")
    view = {"project": "OCR", "name": "<Mine>", "query": "q=tag:a&col=a&col=b&page=3&project=other&log=1"}
    saved = maker.post("/api/views", json=view).json()
    assert unquote(saved["query"]) == "project=ocr&q=tag:a&col=a&col=b&log=1"
    assert "&lt;Mine&gt;" in colleague.page("/?project=ocr")
    assert "A colleague has saved" in detail_of(colleague.post("/api/views", json=view), 409)
    assert colleague.delete(f"/api/views/{saved['id']}").status_code == 403
    maker.post("/api/views", json=view | {"query": "sort=name"})
    assert colleague.read("/api/views")["views"] == [saved | {"query": "project=ocr&sort=name"}]
    assert maker.delete(f"/api/views/{saved['id']}").status_code == 204
    assert maker.read("/api/views", project="ocr")["views"] == []


@pytest.mark.parametrize(
    ("axis", "name", "values"),
    [
        ("tokens", "num_input_tokens_seen", [100 * (step % 50 + 1) for step in range(100)]),
        ("epoch", "epoch", [(step - 30 * (step > 50)) / 40 for step in range(1, 101)]),
        ("epoch", "epoch", [round(step / 700, 2) for step in range(1, 101)]),
        ("epoch", "epoch", [step // 20 for step in range(1, 101)]),
        ("epoch", "epoch", [step // 20 + 1 for step in range(100)]),
    ],
)
def test_a_line_moves_forward_on_every_axis(board, axis, name, values):
    run = board.upload(state([{"step": step, "loss": 1 / step, name: value} for step, value in enumerate(values, 1)]))
    rises = np.diff(board.read(f"/runs/{run['id']}/figure", metric="loss", x=axis)["data"][0]["x"])
    assert 0 < rises.max() < 2.5 * rises.min()


def test_the_csv_has_no_row_with_only_its_epoch(board):
    run = board.upload(real("healthy"))
    header, *rows = (line.split(",") for line in board.page(f"/api/runs/{run['id']}/export.csv").splitlines())
    assert {sum(map(bool, row)) > 2 for row in rows} == {True}
    assert sum(bool(row[header.index("loss")]) for row in rows) == 30


def test_a_noisy_curve_opens_smoothed_and_says_so(board):
    noisy = board.upload(curve((1 + np.random.default_rng(0).random(400)).tolist()))
    assert "smoothed by 0.9" in words(board.page(noisy["url"]))
    assert "smoothed by" not in words(board.page(f"{noisy['url']}?smooth=0"))
    assert "smoothed by" not in words(board.page(board.upload(curve([1 / step for step in range(1, 400)]))["url"]))


def test_many_charts_start_folded(board):
    entries = [
        {"step": step, "loss": 1 / step} | {f"{group}/{one}": step for group in "abc" for one in range(8)}
        for step in (1, 2)
    ]
    assert re.findall(
        r'<details class="group" id="group-(\w)/" (\w*)', board.page(board.upload(state(entries))["url"])
    ) == [("a", "open"), ("b", "open"), ("c", "")]


@pytest.mark.parametrize(
    ("path", "name"),
    [("ocr/output/version_0", "ocr/output/version_0"), ("all/ocr/checkpoint", "ocr/checkpoint"), ("all/ocr", "ocr")],
)
def test_a_folder_that_says_nothing_takes_in_its_parent(board, path, name):
    assert board.upload((f"{path}/trainer_state.json", curve([1])))["name"] == name
