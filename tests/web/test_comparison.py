import json
import re

import plotly.graph_objects as go
import pytest

from tests.support.board import detail_of
from tests.support.files import curve, evaluation, real, state


def scored(cers, **settings):
    entries = [
        entry
        for step, cer in zip(range(10, 1000, 10), cers, strict=False)
        for entry in ({"step": step - 1, "loss": step / 10}, evaluation(step, eval_cer=cer))
    ]
    return state(entries, trial_params=settings)


def compare(board, runs, **params):
    return board.page(
        f"/compare?{'&'.join([*(f'run={run_id}' for run_id in ids(runs)), *map('='.join, params.items())])}"
    )


def ids(runs):
    return [run["id"] for run in runs]


def table(page, name):
    html = page.partition(f'id="{name}"')[2].partition("</section>")[0]
    cells = (re.findall(r"<t[hd][ >].*?</t[hd]>", row, re.DOTALL) for row in html.split("<tr")[1:])
    return [
        [" ".join(re.sub(r"<[^>]*>", " ", cell).replace("\N{MINUS SIGN}", "-").split()) for cell in row]
        for row in cells
    ]


def scatter(page):
    return json.loads(re.search(r'id="scatter".*?application/json">(.*?)</script>', page, re.DOTALL)[1])


@pytest.fixture
def runs(board):
    return [
        board.upload(scored([0.5, 0.25, 0.75], learning_rate=1e-5, seed=1, optim="adam"), name="a"),
        board.upload(scored([0.125, 0.5], learning_rate=1e-3, seed=1.0, optim="<sgd>", extra=2), name="b"),
    ]


def test_best_and_last_values_with_the_difference_to_the_baseline(board, runs):
    head, b, a = table(compare(board, runs), "results")
    assert head[3:5] == ["eval_cer best", "eval_cer last"]
    assert (a[0], a[3:5], b[3:5]) == ("a baseline", ["0.25", "0.75"], ["0.125 -0.125 ★", "0.5 -0.25 ★"])
    page = compare(board, runs, baseline=runs[1]["id"])
    assert table(page, "results")[2][3] == "0.25 +0.125"
    assert 'class="worse"' in page


def test_every_metric_as_it_stood_at_each_runs_best_step(board, runs):
    head, b, a = table(compare(board, runs), "at-best")
    assert head == ["Run", "Step", "eval_cer", "loss", "eval_loss", "eval_runtime"]
    assert (a[1:4], b[1:4]) == (["20", "0.25", "2"], ["10", "0.125 -0.125 ★", "1 -1 ★"])


def test_the_value_at_the_best_step_is_found_in_any_chunk(board):
    losses = [{"step": step, "loss": step} for step in range(1, 20_001)]
    runs = [
        board.upload(state([*losses, evaluation(best, eval_cer=0.1)]), name=str(best)) for best in (8192, 8193, 20_000)
    ]
    assert [row[3].split()[0] for row in table(compare(board, runs), "at-best")[1:]] == ["8,192", "8,193", "20,000"]


def test_only_the_settings_that_differ(board, runs):
    assert table(compare(board, runs), "settings") == [
        ["Run", "learning_rate", "optim", "extra"],
        ["b", "0.001", "&lt;sgd&gt;", "2"],
        ["a baseline", "1e-05", "adam", "\N{EN DASH}"],
    ]


def test_any_setting_against_any_metric(board, runs):
    default = scatter(compare(board, runs))
    assert [(trace["x"], trace["y"]) for trace in default["data"]] == [([1e-5], [0.25]), ([1e-3], [0.125])]
    assert go.Figure(default).layout.xaxis.type == "log"
    chosen = scatter(compare(board, runs, setting="optim", against="last(loss)"))
    assert [(trace["x"], trace["y"]) for trace in go.Figure(chosen).data] == [
        (("adam",), (3,)),
        (("&lt;sgd&gt;",), (2,)),
    ]
    assert scatter(compare(board, runs, setting="extra"))["layout"]["meta"]["notes"] == ["1 with no value left out"]


def colours(board, runs):
    figure = board.read("/compare/figure", run=ids(runs), metric="loss")
    return {trace["meta"]["key"]: trace["line"]["color"] for trace in figure["data"]}


def test_colours_stay_with_their_run_and_a_few_runs_never_share_one(board):
    runs = [board.upload(curve([number])) for number in range(12)]
    together = colours(board, runs)
    assert colours(board, runs[7:2:-2]).items() <= together.items()
    assert len(set(colours(board, [runs[0], runs[10], runs[1], runs[11]]).values())) == 4


@pytest.mark.parametrize("group", ["config.kind", "tag"])
def test_a_group_is_a_mean_with_a_band_also_when_steps_differ(board, group):
    def upload(kind, points):
        entries = [{"step": step, "loss": loss} for step, loss in points]
        return board.upload(state(entries, trial_params={"kind": kind}), tags=f"all,{kind}")

    runs = [upload("x", [(0, 0), (10, 10)]), upload("x", [(5, 1), (20, 4)]), upload("y", [(1, 7)])]
    band, _, x, y = board.read("/compare/figure", run=ids(runs), metric="loss", group=group)["data"]
    assert (x["x"], x["y"], x["customdata"]) == ([0, 5, 10, 20], [0, 3, 6, 4], [1, 2, 2, 1])
    assert band["y"] == [0, 5, 10, 4, 4, 2, 1, 0]
    assert (y["name"], y["y"]) == ("kind = y" if group != "tag" else "y", [7])


def test_a_groups_band_keeps_a_one_step_spike(board):
    runs = [board.upload(curve([first, *[1] * 7000, spike, *[1] * 7000])) for first, spike in ((1, 1), (2, 50))]
    band, _ = board.read("/compare/figure", run=ids(runs), metric="loss", group="tag")["data"]
    assert (max(band["y"]), len(band["y"])) == (50, 1000)


@pytest.mark.parametrize(("other", "warns"), [([40.0, 12.0], True), ([3.0, 0.4], False)])
def test_values_stay_as_logged_and_mixed_scales_get_a_warning(board, other, warns):
    page = compare(board, [board.upload(scored([0.9, 0.12])), board.upload(scored(other))])
    assert ("The scales of eval_cer differ" in page) == warns
    assert [row[3].split()[0] for row in table(page, "results")[1:]] == ["0.12", f"{other[1]:g}"]


def test_runs_with_nothing_in_common_can_be_compared(board):
    runs = [board.upload({"checkpoints": [{"step": 1}]}), board.upload(state([{"step": 1, "loss": 1, "epoch": 1}]))]
    runs.append(board.upload(curve([2])))
    assert "1 with no epoch left out" in compare(board, runs, x="epoch")


def test_it_takes_2_to_200_runs(board):
    runs = board.upload_all(*((f"r{number}.json", curve([number, 1])) for number in range(201)))
    assert len(table(compare(board, runs[:200]), "results")) == 201
    for wrong in (runs, runs[:1] * 2, []):
        assert "2 to 200" in detail_of(board.get("/compare", params={"run": ids(wrong)}), 422)


def test_a_shared_comparison_shows_its_own_runs_whatever_the_address_says(team):
    board = team.member("editor")
    *shared, other = (board.upload(curve([number]), name=f"run-{number}") for number in range(3))
    link, guest = board.share(*shared)["url"], team.stranger()
    for path in ("", "/figure", "/report.html"):
        response = guest.get(link + path, params={"run": ids([*shared, other]), "metric": "loss"})
        assert set(re.findall(r"run-\d", response.text)) == {"run-0", "run-1"}
    assert [share["run_count"] for share in board.read("/api/shares", run=shared[0]["id"])["shares"]] == [2]


def test_the_page_says_which_run_was_best_and_with_what(board, runs):
    verdict = re.search(r'<p class="verdict".*?</p>', compare(board, runs), re.DOTALL)[0]
    assert " ".join(re.sub(r"<[^>]*>", "", verdict).split()).startswith(
        "Best eval_cer: b, 0.125 at step 10, with learning_rate 0.001, optim"
    )


def test_unlike_things_get_no_verdict(board):
    page = compare(board, [board.upload(scored([0.12])), board.upload(scored([12.0]))])
    assert ('class="verdict"' in page, 'class="worse"' in page) == (False, False)


def test_seeds_are_grouped_by_all_their_other_settings(board):
    runs = [
        board.upload(scored([cer], lr=lr, seed=seed), name=f"{lr} {seed}")
        for lr, seed, cer in ((1, 1, 0.2), (1, 2, 0.4), (2, 1, 0.5))
    ]
    legend = re.sub(r"<[^>]*>", "", compare(board, runs, group="seeds"))
    assert "lr = 1 (2 runs; best eval_cer 0.3 ± 0.14)" in legend
    assert "lr = 2 (1 run; best eval_cer 0.5)" in legend


def test_a_diverged_run_does_not_improve_its_groups_mean(board):
    healthy, diverged = board.upload(real("healthy")), board.upload(real("diverged"))
    figure = board.read("/compare/figure", run=ids([healthy, diverged]), metric="loss", group="tag")
    mean = figure["data"][1]
    assert mean["y"][mean["x"].index(200)] == dict(board.points(healthy, "loss"))[200]
    assert figure["layout"]["meta"]["notes"] == ["1 of 2 ended in NaN, and left the mean there"]
