"""Trainings that look alike stay apart, and what each of them brought stays its own."""

import json
import random

import pytest

from tests.support.files import evaluation, manifest, state, summary, training
from tests.support.jobs import FakeJob, trainer_job
from tests.support.producers import events, lines, table


def one_seed(number, last=40):
    """Such trainings agree for their first 20 steps."""
    return [*training(1, min(last, 20)), *training(21, last, shift=number / 64)]


def as_events(entries, start=1e9, dropout=None):
    config = [("model_config/text_summary", 0, json.dumps({"dropout": dropout}))] if dropout else []
    values = [one for e in entries for one in (("train/loss", e["step"], e["loss"]), ("train/epoch", e["step"], 1))]
    return events([*config, *values], start)


def as_llama_factory(entries):
    return lines(*({"current_steps": one["step"], "total_steps": 40, "loss": one["loss"]} for one in entries))


def config(dropout):
    return "out/config.json", {"model_type": "bert", "dropout": dropout}


def curves(board):
    """The losses of all runs, the oldest first. None may have a tail."""
    runs = [board.run(run) for run in reversed(board.read("/api/runs")["runs"])]
    assert [run["tails"] for run in runs] == [[]] * len(runs)
    return [board.series(run, "loss")["values"] for run in runs]


def losses(*trainings):
    return [pytest.approx([entry["loss"] for entry in entries]) for entries in trainings]


def test_three_tables_of_one_seed_in_one_folder(board):
    files = [(f"out/{number}.csv", table(one_seed(number))) for number in (1, 2, 3)]
    for _ in range(2):
        board.upload_all(*files, origin="here")
    assert curves(board) == losses(*map(one_seed, (1, 2, 3)))


@pytest.mark.parametrize("write", [table, as_llama_factory, lambda entries: lines(*entries)])
@pytest.mark.parametrize("watched", [False, True])
def test_a_rerun_that_overwrites_its_log(board, write, watched):
    for entries in (one_seed(1), *[one_seed(2, 10), one_seed(2, 30)] * watched, one_seed(2)):
        board.upload(("out/log", write(entries)), origin="here")
    assert curves(board) == losses(one_seed(1), one_seed(2))


@pytest.mark.parametrize("write", [table, as_llama_factory, lambda entries: lines(*entries), as_events])
def test_a_rerun_that_appends_to_its_log(board, write):
    board.upload(("out/log", write(one_seed(1))), origin="here")
    board.upload_all(("out/log", write(one_seed(1) + one_seed(2))), origin="here")
    assert curves(board) == losses(one_seed(1), one_seed(2))


@pytest.mark.parametrize("together", [True, False])
@pytest.mark.parametrize("last", [10, 40])
def test_two_event_files_from_the_first_step(board, together, last):
    files = [
        (f"out/runs/{n}/events.out.tfevents.{n}", as_events(one_seed(n, end), n * 1e9))
        for n, end in ((1, 40), (2, last))
    ]
    for request in [files] if together else [files[:1], files[1:], files]:
        board.upload_all(*request, origin="here")
    assert curves(board) == losses(one_seed(1), one_seed(2, last))


def test_a_loose_state_and_a_table_of_one_seed(board):
    board.upload_all(state(one_seed(1)), ("metrics.csv", table(one_seed(2))))
    assert curves(board) == losses(one_seed(1), one_seed(2))


FINISHED = ("out/trainer_state.json", state([*one_seed(1), summary(40)], max_steps=40))
OLD_EVENTS = ("out/runs/1/events.out.tfevents.1", as_events(one_seed(1), 1e9, dropout=0.1))
NEW_EVENTS = ("out/runs/2/events.out.tfevents.2", as_events(one_seed(2, 10), 2e9, dropout=0.5))
NEW_LOG = ("out/trainer_log.jsonl", as_llama_factory(training(1, 5, shift=1)))


@pytest.mark.parametrize(
    ("first", "rerun", "has_own_run"),
    [
        ([OLD_EVENTS], [FINISHED, config(0.1), OLD_EVENTS, NEW_EVENTS], True),
        ([OLD_EVENTS], [FINISHED, config(0.5), OLD_EVENTS, NEW_EVENTS], True),
        ([OLD_EVENTS], [NEW_EVENTS], True),
        ([], [FINISHED, config(0.1), NEW_EVENTS], True),
        ([], [FINISHED, config(0.5), NEW_LOG], True),
        ([], [config(0.5), ("out/metrics.csv", table(one_seed(2, 10)))], True),
        ([], [config(0.5)], True),
        ([], [FINISHED, config(0.5)], False),
    ],
)
def test_a_rerun_before_its_first_checkpoint_leaves_the_finished_run_untouched(board, first, rerun, has_own_run):
    old = board.stored(FINISHED, config(0.1), *first, origin="here")
    for _ in range(2):
        reply = board.post_files(*rerun, origin="here").json()
    assert board.run(old) == old
    assert [run["config"]["model.dropout"] for run in board.read("/api/runs")["runs"]] == [0.5] * has_own_run + [0.1]
    assert [one["file"] for one in reply["skipped"]] == ["out/config.json"] * (not has_own_run)


def test_an_earlier_trainings_results_and_weights_do_not_go_to_the_rerun(board):
    left = [
        ("out/all_results.json", {"eval_cer": 0.5}),
        ("out/manifest.json", manifest(40) | {"place": "abcd", "present": []}),
    ]
    old = board.stored(("out/metrics.csv", table(one_seed(1))), *left, origin="here")
    new = board.stored(("out/metrics.csv", table(one_seed(2, 30))), *left, origin="here")
    assert (board.run(old)["summary"], len(board.ledger(old)["checkpoints"])) == ({"eval_cer": 0.5}, 1)
    assert (new["summary"], board.ledger(new)["checkpoints"]) == ({}, [])


@pytest.mark.parametrize("order", ["base a b", "a b base", "a base b"])
@pytest.mark.parametrize("together", [True, False])
@pytest.mark.parametrize("closing", [[], [summary(20)]])
@pytest.mark.parametrize("past", [training(1, 20), [*training(1, 20), evaluation(20)]], ids=["plain", "evaluated"])
def test_folders_that_go_on_from_a_finished_one_are_its_forks(board, order, together, closing, past):
    states = {"base": state(past + closing, max_steps=20)}
    states |= {name: state(past + training(21, 40, shift), max_steps=40) for name, shift in (("a", 1), ("b", 2))}
    files = [(f"{name}/trainer_state.json", states[name]) for name in order.split()]
    for _ in range(2):
        for request in [files] if together else [[file] for file in files]:
            board.upload_all(*request, origin="" if together else request[0][0])
    runs = {run["name"]: run for run in board.read("/api/runs")["runs"]}
    fork = {"id": runs["base"]["id"], "step": 20}
    assert (board.total(), {name: (run["max_steps"], run["forked_from"]) for name, run in runs.items()}) == (
        3,
        {"base": (20, None), "a": (40, fork), "b": (40, fork)},
    )


def test_a_table_whose_steps_go_back_to_the_middle_is_a_resume(board):
    run = board.stored(table(training(1, 300) + training(101, 400, shift=0.001)))
    assert (run["tails"], run["metrics"]["loss"]["count"]) == (
        [{"tail": 1, "resumed_at_step": 100, "entries": 200}],
        400,
    )
    assert "spike" not in run["findings"]


def test_tensorboard_downloads_add_up(board):
    def download(tag, shift):
        rows = "".join(f"{1e9 + 60 * step},{step},{step + shift}\n" for step in (1, 2))
        return f"run-a-tag-{tag}.csv", "Wall time,Step,Value,\n" + rows

    run = board.upload(download("train_loss", 0))
    for tag, shift in (("eval_loss", 5), ("eval_cer", 5), ("eval_cer", 5)):
        board.upload(download(tag, shift), run=run["id"])
    stored = board.run(run)
    assert {name: board.series(run, name)["values"] for name in stored["metrics"]} == {
        "loss": [1, 2],
        "eval_loss": [6, 7],
        "eval_cer": [6, 7],
    }
    assert (stored["name"], len(stored["sources"]), stored["sources"][0]["logged_names"]) == (
        "a",
        3,
        {"loss": "train_loss"},
    )


@pytest.mark.parametrize(
    ("before", "after", "is_same"),
    [
        ({"model_checkpoint": "bert"}, {"model_checkpoint": "roberta"}, False),
        ({"model_checkpoint": "t5-3b"}, {"model_checkpoint": "t5-11b"}, False),
        ({"checkpoint": "bert"}, {"checkpoint": "roberta"}, False),
        ({"checkpoint": "facebook/opt-125m"}, {"checkpoint": "facebook/opt-350m"}, False),
        ({"encoder": "resnet50"}, {"encoder": "vit_b16"}, False),
        ({"num_layers": 6}, {"num_layers": 12}, False),
        ({"checkpoint": "out/epoch=3.ckpt"}, {"checkpoint": "out/epoch=4.ckpt"}, True),
        ({"dataset": "iam"}, {"dataset": "rimes"}, False),
        ({"seed": 1}, {"seed": 2}, False),
        ({"ckpt_path": None}, {"ckpt_path": "out/last.ckpt"}, True),
        ({"model_checkpoint": "bert"}, {"model_checkpoint": "out/checkpoint-40"}, True),
        ({"batch_size": 8}, {"batch_size": 16}, True),
    ],
    ids=str,
)
def test_a_job_resumes_no_run_that_trains_something_else(board, before, after, is_same):
    labels = {"name": "mine", "origin": "here"}
    run = FakeJob(board, labels=labels, config=before).send(training(1, 50))
    assert (FakeJob(board, labels=labels, config=after, resume_step=40).send()["id"] == run["id"]) == is_same
    assert board.run(run)["step"] == (40 if is_same else 50)


def test_a_job_takes_over_only_its_own_users_run(team):
    mine, theirs = (team.member(name, "editor") for name in ("one", "other"))
    past = [*training(1, 5), evaluation(5)]
    loop = FakeJob(mine, labels={"name": "same"}).send(training(1, 50))
    trainer = trainer_job(mine, place="there").send([*past, *training(6, 9)], is_alive=False)
    assert FakeJob(theirs, labels={"name": "same"}, resume_step=40).send()["outcome"] == "created"
    assert theirs.run(trainer_job(theirs, past, place="there").send())["forked_from"] == {
        "id": trainer["id"],
        "step": 5,
    }
    assert (mine.run(loop)["step"], mine.run(trainer)["step"]) == (50, 9)


@pytest.mark.parametrize("file", [state(training(1, 8)), as_events(training(1, 8))], ids=["state", "events"])
def test_one_users_path_is_one_folder_from_any_host(team, file):
    mine, theirs = (team.member(name, "editor") for name in ("one", "other"))
    run = trainer_job(mine, place="path", labels={"origin": "node 1"}).send(training(1, 5))
    assert theirs.change(theirs.upload(file, origin="node 3", place="path"), trashed=True)["id"] != run["id"]
    theirs.delete("/api/trash")
    assert mine.upload(file, origin="node 2", place="path")["id"] == run["id"]


def test_a_folder_with_no_project_joins_its_private_run_and_publishes_nothing(team):
    owner, viewer = team.member("owner", "editor"), team.member("viewer")
    owner.post("/projects", data={"name": "covert", "private": True})
    run = trainer_job(owner, labels={"project": "covert", "origin": "here"}).send(one_seed(1, 10))
    assert owner.upload(OLD_EVENTS, config(0.1), origin="here")["id"] == run["id"]
    assert len(owner.upload_all(OLD_EVENTS, NEW_EVENTS, origin="here")) == 2
    assert viewer.total() == 0


def test_one_resume_leaves_one_tail_whatever_was_pushed_in_between(board):
    past = training(1, 20)
    first = [*past, *training(21, 30), evaluation(30) | {"eval_runtime": 1.5}, *training(31, 34)]
    second = [*training(21, 30), evaluation(30) | {"eval_runtime": 2.5}, *training(31, 60)]
    run = trainer_job(board, labels={"origin": "here"}).send(first, is_alive=False)
    board.upload(("out/checkpoint-20/trainer_state.json", state(past)), origin="here")
    trainer_job(board, past, labels={"origin": "here"}).send(second)
    assert board.upload(("out/trainer_state.json", state(past + second)), origin="here")["outcome"] != "resumed"
    assert board.run(run)["tails"] == [{"tail": 1, "resumed_at_step": 20, "entries": 15}]


@pytest.mark.parametrize("write", [table, as_llama_factory, as_events])
@pytest.mark.parametrize("with_state", [False, True])
def test_a_rerun_that_logs_less_often_displaces_nothing_with_its_first_point(board, write, with_state):
    old, new = one_seed(1), training(1, 40, shift=1)[9::10]
    beside = [FINISHED] if with_state else []
    board.upload(*beside, ("out/log", write(old)), origin="here")
    assert "second point" in board.post_files(*beside, ("out/log", write(new[:1])), origin="here").text
    assert curves(board) == losses(old)
    board.upload_all(*beside, ("out/log", write(new)), origin="here")
    assert curves(board) == losses(old, new)


@pytest.mark.parametrize("resumed_at", [10, 30])
def test_a_resume_that_is_seen_at_its_first_point_stays_one_run(board, resumed_at):
    run = board.upload(("out/log", table(one_seed(1))), origin="here")
    for last in (resumed_at + 1, 50):
        board.post_files(("out/log", table(training(resumed_at + 1, last, shift=1))), origin="here")
    assert (board.total(), board.run(run)["step"], board.run(run)["tails"][0]["resumed_at_step"]) == (1, 50, resumed_at)


@pytest.mark.parametrize("file", [table, as_events])
def test_a_log_below_the_folder_of_a_private_job_publishes_nothing(team, file):
    owner, viewer = team.member("owner", "editor"), team.member("viewer")
    owner.post("/projects", data={"name": "covert", "private": True})
    run = trainer_job(owner, place="out", labels={"project": "covert", "origin": "here"}).send(one_seed(1))
    where = {"origin": "below", "place": "logs", "within": "out,home"}
    assert owner.upload(("logs/a", file(one_seed(1, 30))), **where)["id"] == run["id"]
    assert owner.upload(("logs/b", file(one_seed(2))), **where)["id"] != run["id"]
    assert viewer.total() == 0


def test_logs_that_share_no_step_are_not_woven_into_one_curve(board):
    first, second = training(1, 400)[46::47], training(1, 400, shift=1)[30::31]
    board.upload_all(("out/bs32.csv", table(first)), ("out/bs48.jsonl", lines(*second)), origin="here")
    assert curves(board) == losses(second, first)


@pytest.mark.parametrize("shift", [0, 1])
def test_a_table_that_counts_from_zero_doubles_no_point(board, shift):
    entries = training(1, 300)[9::10]
    from_zero = [one | {"step": one["step"] - 1, "loss": one["loss"] + shift} for one in entries]
    board.upload_all(("out/trainer_state.json", state(entries)), ("out/metrics.csv", table(from_zero)))
    assert curves(board) == (losses(entries, from_zero) if shift else losses(entries))


@pytest.mark.parametrize(
    "log", [("out/metrics.csv", table(one_seed(1))), ("out/trainer_state.json", state(one_seed(1)))]
)
def test_new_settings_beside_an_unfinished_log_do_not_copy_its_curve(board, log):
    old = board.stored(log, config(0.1), origin="here")
    reply = board.post_files(log, config(0.5), origin="here").json()
    assert (board.total(), board.run(old), [one["file"] for one in reply["skipped"]]) == (1, old, ["out/config.json"])


def flat(seed):
    generator = random.Random(seed)
    return [round(generator.gauss(1.2, 0.1), 4) for _ in range(30)]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ([2.8, 2.0, 1.5, 1.2, 2.9, 2.9, 2.9], [2.88, 2.0, 1.5]),
        ([2.8, 2.7, 2.71, 2.6, 2.65, 2.62], [2.66, 2.7, 2.5]),
        *((flat(seed), flat(seed + 10)) for seed in range(6)),
    ],
)
def test_a_restart_is_not_numbered_on_unless_the_loss_had_clearly_fallen(board, first, second):
    board.upload_all(table([{"step": n, "loss": loss} for part in (first, second) for n, loss in enumerate(part, 1)]))
    assert curves(board) == [first, second]


def test_a_table_takes_back_the_curve_that_a_mistaken_resume_cut(board):
    run = board.upload(table(training(1, 400)))
    FakeJob(board, labels={"run": run["id"]}, resume_step=100).send(training(101, 120, shift=1))
    assert board.upload(table(training(1, 400)), run=run["id"])["outcome"] == "resumed"
    assert board.series(run, "loss")["values"] == losses(training(1, 400))[0]
