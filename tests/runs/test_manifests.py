from math import nan
from unittest.mock import ANY

from tests.support.files import manifest, state, training


def steps(board, run):
    return [checkpoint["step"] for checkpoint in board.described(run)["checkpoints"]]


def test_a_manifest_alone_creates_a_run_once(board):
    run = board.stored(manifest(1000, 10_000, 900))
    assert (run["step"], run["metrics"]) == (10_000, {})
    assert steps(board, run) == [900, 1000, 10_000]
    assert board.upload(manifest(1000, 10_000, 900))["outcome"] == "unchanged"
    assert board.upload(manifest(1000, salt="b"))["outcome"] == "created"


def test_records_come_back_whole_and_the_latest_config_is_the_runs(board):
    latest = {"step": 2, "mine": [nan, "\0"], "config": {"model_type": "bert", "encoder": {"layers": 2}}}
    final = {"sha256": "f" * 64}
    run = board.stored({"checkpoints": [latest, {"step": 1, "config": {"old": 1}}], "final": final})
    assert board.described(run) == {
        "checkpoints": [{"step": 1, "config": {"old": 1}}, latest | {"mine": ["NaN", "\0"]}],
        "final": final,
        "superseded": [],
        "abandoned": [],
        "recommendation": ANY,
    }
    assert run["config"] == {"model.model_type": "bert", "model.encoder.layers": 2}


def test_it_joins_the_history_that_it_came_with(board):
    run = board.upload(("manifest.json", manifest(5)), state(training(1, 9)))
    assert (steps(board, run), board.run(run)["step"]) == ([5], 9)
    assert board.upload(manifest(5)) == run | {"outcome": "unchanged"}


def test_adding_it_to_a_stored_run_extends_that(board):
    run = board.upload(state(training(1, 9)))
    assert board.upload(manifest(5), run=run["id"])["outcome"] == "extended"
    assert board.upload(manifest(5), run=run["id"])["outcome"] == "unchanged"
    assert board.upload(manifest(9), state(training(1, 9))) == run | {"outcome": "extended"}
    assert steps(board, run) == [5, 9]


def test_a_history_can_follow_its_manifest(board):
    run = board.upload({"checkpoints": [{"step": 5, "config": {"a": 1}}]})
    grown = board.stored(state(training(1, 9)), run=run["id"])
    assert (grown["step"], grown["config"]) == (9, {"max_steps": 10_000, "model.a": 1})
    assert board.upload(state(training(1, 9)))["id"] == run["id"]


def test_one_origin_brings_them_together_in_either_order(board):
    files = [manifest(5), state(training(1, 9))]
    for origin, order in (("a", files), ("b", files[::-1])):
        first, second = (board.upload(file, origin=origin) for file in order)
        assert (first["outcome"], second["outcome"], second["id"]) == ("created", "extended", first["id"])


def test_a_new_hash_supersedes_the_old_one_which_is_kept(board):
    run = board.upload(manifest(5))
    assert board.upload(manifest(5, salt="b"), run=run["id"])["outcome"] == "extended"
    assert board.upload(manifest(5), run=run["id"])["outcome"] == "unchanged"
    ledger = board.described(run)
    assert (ledger["checkpoints"], ledger["superseded"]) == (
        manifest(5, salt="b")["checkpoints"],
        manifest(5)["checkpoints"],
    )


def test_a_fuller_description_fills_in_a_checkpoint(board):
    run = board.upload({"checkpoints": [{"step": 5, "note": "x"}]})
    board.upload(manifest(5), run=run["id"])
    assert board.described(run)["checkpoints"] == [manifest(5)["checkpoints"][0] | {"note": "x"}]


def test_in_a_folder_of_several_runs_each_checkpoint_joins_its_own(board):
    newer, older = board.upload_all(
        ("out/manifest.json", manifest(3, 5, 9)),
        ("out/checkpoint-5/trainer_state.json", state(training(1, 5, shift=1))),
        ("out/checkpoint-9/trainer_state.json", state(training(1, 9))),
        ("out/trainer_state.json", state(training(1, 6, shift=1))),
    )
    assert (steps(board, newer), steps(board, older)) == ([3, 5], [9])


def test_in_a_sweep_each_manifest_stays_in_its_folder(board):
    runs = board.upload_all(
        ("a/trainer_state.json", state(training(1, 5))),
        ("b/trainer_state.json", state(training(1, 6, shift=1))),
        ("b/checkpoints/manifest.json", manifest(2)),
        ("c/manifest.json", manifest(3)),
    )
    assert {run["name"]: steps(board, run) for run in runs} == {"a": [], "b": [2], "c": [3]}


def test_a_manifest_that_could_belong_to_either_run_is_refused(board):
    files = [("a.json", state(training(1, 5))), ("b.json", state(training(1, 6, shift=1))), ("m.json", manifest(2))]
    assert "m.json came with several runs" in board.refusal(422, *files)


def test_a_history_joins_the_run_that_its_manifest_created(board):
    run = board.upload(manifest(5))
    assert board.upload(manifest(5), state(training(1, 9)))["id"] == run["id"]
    assert board.upload(manifest(5), state(training(1, 9, shift=1)))["outcome"] == "created"


def test_the_number_of_checkpoints_is_limited(board):
    assert "TRAINBOARD_MAX_CHECKPOINTS" in board.refusal(413, manifest(*range(10_001)))
