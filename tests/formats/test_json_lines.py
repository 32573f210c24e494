import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.files import as_served, real
from tests.support.producers import lines, llama_factory

ENTRIES = json.loads(real("healthy").read_text())["log_history"]


@pytest.mark.parametrize("bare", [json.dumps(ENTRIES, indent=1), lines(*ENTRIES)], ids=["list", "lines"])
@pytest.mark.parametrize("bare_first", [True, False])
def test_a_bare_history_is_its_state_files(board, bare, bare_first):
    for file in (bare, real("healthy")) if bare_first else (real("healthy"), bare):
        run = board.stored(file)
    assert (board.total(), run["status"], run["max_steps"], run["metrics"]["eval_cer"]["count"]) == (
        1,
        "finished",
        300,
        6,
    )


def test_llama_factory(board):
    closing = {"current_steps": 10, "total_steps": 10, "loss": None, "epoch": 1.0, "elapsed_time": "1 day, 0:00:05"}
    held_out = {"current_steps": 10, "total_steps": 10, "eval_loss": 0.5, "epoch": 1.0}
    run = board.stored(lines(*llama_factory(1, 10), held_out, closing, held_out | {"eval_loss": 0.25}))
    assert (set(run["metrics"]), run["status"]) == ({"loss", "learning_rate", "epoch", "eval_loss"}, "finished")
    assert (board.points(run, "eval_loss"), run["summary"]["eval_loss"], run["summary"]["train_runtime"]) == (
        [(10, 0.5)],
        0.25,
        86_405,
    )
    assert board.figure(run, "loss", x="time")["data"][0]["x"] == list(range(1, 11))


def test_a_growing_log_is_imported_once_and_a_half_written_line_waits(board):
    text = lines(*llama_factory(1, 9))
    outcomes = [board.upload(text[:end])["outcome"] for end in (text.index('"current_steps": 3,') + 30, -20, None, -20)]
    assert outcomes == ["created", "extended", "extended", "unchanged"]
    run = board.stored(text)
    assert (board.series(run, "loss")["steps"], len(run["files"])) == (list(range(1, 10)), 1)


@pytest.mark.parametrize("crash", ["", '{"current_steps": 9, "total_st', '{"current_steps": 9, "total_st\n'])
def test_steps_that_go_back_are_a_resume(board, crash):
    first = lines(*llama_factory(1, 8))
    run = board.upload(first)
    assert board.upload(first + crash + lines(*llama_factory(6, 7, shift=1))) == run | {"outcome": "resumed"}
    assert board.series(run, "loss")["values"] == [1, 1 / 2, 1 / 3, 1 / 4, 1 / 5, 1 / 6 + 1, 1 / 7 + 1]
    assert (board.run(run)["step"], board.run(run)["tails"]) == (7, [{"tail": 1, "resumed_at_step": 5, "entries": 3}])
    assert board.series(run, "loss", tail=1)["steps"] == [6, 7, 8]
    assert board.upload(first)["outcome"] == "unchanged"


def test_a_late_evaluation_is_no_resume(board):
    run = board.stored(lines(*llama_factory(1, 5), {"current_steps": 2, "eval_loss": 1}, *llama_factory(6, 7)))
    assert (run["tails"], run["metrics"]["loss"]["count"]) == ([], 7)


@pytest.mark.parametrize(
    "progress", [lambda step: {"global_step/max_steps": f"{step}/4"}, lambda step: {"global_step": float(step)}]
)
def test_swift_imports_nothing_twice(board, progress):
    steps = [
        {"loss": 1 / step, "token_acc": 0.5, "train_speed(iter/s)": rank, "elapsed_time": f"1h {step}m 0s"}
        | progress(step)
        for step in (1, 2, 3, 4)
        for rank in (0.1, 0.2)
    ]
    report = {"best_model_checkpoint": "out/vl/checkpoint-4", "global_step": 4, "log_history": [{"step": 1, "loss": 1}]}
    run = board.stored(("logging.jsonl", lines(*steps, {"train_loss": 0.5, "total_flos": 1} | progress(4), report)))
    assert (run["name"], board.series(run, "loss")["steps"], run["summary"]["train_loss"]) == ("vl", [1, 2, 3, 4], 0.5)
    assert run["metrics"]["token_acc"]["direction"] == "max"


def test_a_broken_line_in_the_middle_is_named(board):
    assert "line 3" in board.refusal(422, lines(*llama_factory(1, 2)) + "{oops}\n" + lines(*llama_factory(3, 4)))


@given(st.lists(st.tuples(st.integers(2, 9), st.floats()), max_size=15, unique_by=lambda line: repr(line[1])))
def test_the_curve_is_what_a_plain_replay_leaves(board, server, logged):
    server.wipe()
    expected, logged = [], [(1, 0.125), *logged]
    for step, loss in logged:
        if expected and step < expected[-1][0]:
            expected = [point for point in expected if point[0] < step]
        expected.append((step, as_served(loss)))
    run = board.upload(lines(*({"current_steps": step, "loss": loss} for step, loss in logged)))
    assert board.points(run, "loss") == expected


@pytest.mark.parametrize("end", ["\r", "\r\n", "\n\n"])
def test_any_line_ends(board, end):
    assert board.stored(lines(*llama_factory(1, 3)).replace("\n", end))["metrics"]["loss"]["count"] == 3


def test_a_loops_own_lines_get_the_trainers_names_and_their_resume(board):
    run = board.stored(
        lines(*({"step": step, "train_loss": line, "val_loss": 1, "lr": 1} for line, step in enumerate([1, 2, 3, 2])))
    )
    assert (set(run["metrics"]), board.points(run, "loss")) == (
        {"loss", "eval_loss", "learning_rate"},
        [(1, 0), (2, 3)],
    )


def test_a_job_that_only_evaluates_does_not_move_the_progress(board):
    run = board.stored(lines(*llama_factory(1, 10), {"current_steps": 100, "total_steps": 100, "eval_loss": 0.5}))
    assert (run["step"], run["max_steps"]) == (10, 10)


@pytest.mark.parametrize(("last_rate", "status"), [(0.0, "finished"), (5e-5, "stopped_early")])
def test_swift_without_max_steps_has_finished_once_its_rate_is_spent(board, last_rate, status):
    rates = enumerate([1e-4, 8e-5, last_rate], 1)
    steps = [{"loss": 1 / step, "learning_rate": rate, "epoch": step, "global_step": step} for step, rate in rates]
    closing = {"train_runtime": 9.0, "train_loss": 0.5, "epoch": 3.0, "global_step": 3}
    assert board.stored(("logging.jsonl", lines(*steps, closing)))["status"] == status


def test_swift_names_its_best_checkpoint(board):
    steps = [{"loss": 1 / step, "learning_rate": 1e-4, "epoch": step, "global_step": step} for step in (1, 2, 3)]
    report = {"best_model_checkpoint": "output/checkpoint-2", "last_model_checkpoint": "output/checkpoint-3"}
    run = board.upload(("logging.jsonl", lines(*steps, report)))
    assert board.ledger(run)["recommendation"]["trainers_pick"]["step"] == 2
