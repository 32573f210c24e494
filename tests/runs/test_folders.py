"""Output folders and archives, and one run in several formats."""

import gzip
import io
import json
import tarfile
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.files import curve, logged_curves, real, state, training
from tests.support.producers import events, folder, lines, llama_factory, session, tarred, zipped

HEALTHY = folder("healthy")
SWEEP = {f"sweep/{name}": data for name, data in (HEALTHY | folder("diverged")).items()}


@pytest.mark.parametrize(
    "archive",
    [
        zipped(SWEEP),
        tarred(SWEEP),
        tarred(SWEEP, "w:gz"),
        zipped({"inner.tgz": tarred(SWEEP, "w:gz"), "__MACOSX/._a": b"\0"}),
    ],
    ids=["zip", "tar", "tar.gz", "nested"],
)
def test_a_sweep_gives_one_run_for_each_training(board, archive):
    runs = {run["name"]: board.run(run) for run in board.upload_all(("download", archive))}
    assert {name: run["config"].get("learning_rate") for name, run in runs.items()} == {
        "healthy": 0.005,
        "diverged": None,
    }
    assert {run["outcome"] for run in board.upload_all(*SWEEP.items())} == {"unchanged"}


def test_an_archive_with_no_folder_inside_names_its_run(board):
    assert board.upload(("trocr.zip", zipped({"trainer_state.json": real("healthy").read_bytes()})))["name"] == "trocr"
    assert board.upload(("whisper.json.gz", gzip.compress(real("diverged").read_bytes())))["name"] == "whisper"


def test_names_and_links_in_an_archive_reach_no_disk(board, tmp_path):
    buffer = io.BytesIO(tarred({f"../../..{tmp_path}/escaped/trainer_state.json": real("healthy").read_bytes()}))
    with tarfile.open(fileobj=buffer, mode="a") as archive:
        link = tarfile.TarInfo("linked/trainer_state.json")
        link.type, link.linkname = tarfile.SYMTYPE, str(real("diverged"))
        archive.addfile(link)
    assert board.upload(buffer.getvalue())["name"] == "escaped"
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (zipped(HEALTHY)[:-300], "damaged or cut short"),
        (tarred(HEALTHY)[:3000], "damaged or cut short"),
        (tarred(HEALTHY, "w:gz")[:-300], "damaged or cut short"),
        (zipped(HEALTHY, zipfile.ZIP_BZIP2), "another compression"),
        (zipped({}), "no file in it"),
        (zipped({"xl/workbook.xml": ""}), "save the sheet as CSV"),
        (
            zipped({"a/README.md": "hi", "a/trainer_state.json": "version https://git-lfs.github.com"}),
            "Git LFS pointer",
        ),
        ({"files": {"best.pth": "399b"}}, "manifest of another shape"),
        ({"checkpoints": {"100": {}}}, "manifest of another shape"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_message_names_the_very_cause(board, content, cause):
    assert cause in board.refusal(422, content)


def test_the_limits_hold_after_unpacking(board_with):
    board = board_with(max_unpacked_mb=1, max_files=3)
    half = json.dumps(curve([1])).encode() + b" " * 600_000
    assert board.upload(gzip.compress(half))
    for files in (
        [gzip.compress(half * 2)],
        [zipped({"a": half, "b": half})],
        [zipped({"a": half}), gzip.compress(half)],
    ):
        assert "TRAINBOARD_MAX_UNPACKED_MB" in board.refusal(413, *files)
    three = dict.fromkeys("abc", half[:200])
    for pack in (zipped, tarred):
        assert board.upload(pack(three))
        assert "TRAINBOARD_MAX_FILES" in board.refusal(413, pack(three), curve([1]))
    assert "inside each other" in board.refusal(
        413, gzip.compress(zipped({"a": zipped({"b": tarred({"c": zipped(three)})})}))
    )


def test_the_limit_on_metrics_holds_for_every_format_and_for_their_sum(board_with):
    board = board_with(max_metrics=2)
    for files in (
        ["step,a,b,c\n1,1,1,1\n"],
        [events([(tag, 1, 1) for tag in "abc"])],
        [curve([1]), {"eval_a": 1, "eval_b": 2}],
    ):
        assert "TRAINBOARD_MAX_METRICS" in board.refusal(413, *files)


@given(st.permutations(list(HEALTHY)), st.integers(1, 5))
def test_a_folders_files_give_one_run_in_any_order_and_the_state_file_supplies_the_points(
    board, server, names, per_request
):
    server.wipe()
    files = [(name, HEALTHY[name]) for name in names]
    for first in range(0, len(files), per_request):
        run = board.stored(*files[first : first + per_request], origin="here")
    assert (board.total(), run["name"], run["status"], run["tails"]) == (1, "healthy", "finished", [])
    assert {name: board.points(run, name) for name in run["metrics"]} == logged_curves(
        json.loads(real("healthy").read_text())
    )
    assert (run["summary"]["train_loss"], run["config"]["seed"], run["config"]["model.hidden_size"]) == (
        1.197687733968099,
        42,
        16,
    )
    assert board.figure(run, "loss", x="time")["layout"]["xaxis"]["title"]["text"].startswith("wall time")


def test_a_log_supplies_the_metrics_and_the_later_steps_that_the_state_file_lacks(board):
    log = ("out/trainer_log.jsonl", lines(*(line | {"loss": round(line["loss"], 4)} for line in llama_factory(1, 8))))
    run = board.stored(("out/checkpoint-3/trainer_state.json", state(training(1, 3))), log)
    assert board.series(run, "loss")["values"] == [1, 1 / 2, 1 / 3, 0.25, 0.2, 0.1667, 0.1429, 0.125]
    assert (run["step"], run["metrics"]["learning_rate"]["count"]) == (8, 8)
    grown = board.stored(("out/checkpoint-6/trainer_state.json", state(training(1, 6))))
    assert (grown["id"], grown["step"], board.series(run, "loss")["values"][5:]) == (
        run["id"],
        8,
        [1 / 6, 0.1429, 0.125],
    )


def test_a_log_of_an_abandoned_branch_adds_nothing_beyond_the_join(board):
    run = board.upload(state(training(1, 6)), events(session(1, 20)))
    resumed = board.stored(state(training(1, 6) + training(7, 9, shift=1)))
    assert (resumed["id"], resumed["step"], resumed["metrics"]["loss"]["count"]) == (run["id"], 9, 9)


def test_a_log_of_another_training_stays_apart_or_conflicts(board):
    other = lines(*llama_factory(1, 5, shift=1))
    run, _ = board.upload_all(state(training(1, 5)), other, origin="here")
    board.refusal(409, other, run=run["id"])


def test_the_empty_checkpoints_of_a_paddlenlp_folder_are_one_run(board):
    files = [(f"out/checkpoint-{step}/trainer_state.json", state([], global_step=step)) for step in (20, 5, 100)]
    assert board.stored(*files)["step"] == 100


def test_a_subfolders_config_is_not_the_runs(board):
    reply = board.post_files(
        ("out/trainer_state.json", curve([1])), ("out/tokenizer/config.json", {"model_type": "x"})
    ).json()
    assert [skipped["file"] for skipped in reply["skipped"]] == ["out/tokenizer/config.json"]


TRAINERS = {
    "SFT": ("loss", None, {"loss": "min", "mean_token_accuracy": "max", "entropy": None, "aux_loss": None}),
    "DPO": (
        "loss",
        "eval_rewards/accuracies",
        {"loss": "min", "eval_loss": "min", "eval_rewards/accuracies": "max", "eval_rewards/margins": "max"}
        | {"rewards/chosen": None, "logps/rejected": None, "log_odds_chosen": "max", "nll_loss": "min"},
    ),
    "GRPO": (
        "reward",
        "reward",
        {"loss": None, "reward": "max", "kl": None, "rewards/error_count/mean": "max", "rewards/format/std": None}
        | {"frac_reward_zero_std": None, "completions/mean_length": None},
    ),
    "PPO": (
        "objective/rlhf_reward",
        "objective/rlhf_reward",
        {"objective/rlhf_reward": "max", "objective/scores": "max", "loss/value_avg": "min", "loss/policy_avg": None}
        | {"val/ratio": None, "objective/non_score_reward": None, "lr": None},
    ),
    "SetFit": ("embedding_loss", "eval_embedding_loss", {"embedding_loss": "min", "eval_embedding_loss": "min"}),
    "PaddleNLP PPO": (
        "train_reward",
        "eval_reward",
        {
            "train_policy_loss": None,
            "train_pure_policy_loss": None,
            "train_value_loss": "min",
            "train_reward": "max",
            "eval_reward": "max",
        },
    ),
}


@pytest.mark.parametrize("trainer", TRAINERS)
def test_each_trainer_has_its_main_curve_and_directions(board, trainer):
    run = board.stored(state([{"step": 1} | dict.fromkeys(TRAINERS[trainer][2], 0.5)]))
    directions = {name: found["direction"] for name, found in run["metrics"].items()}
    assert (run["main_curve"], run["main_evaluation"], directions) == TRAINERS[trainer]


def test_the_other_files_of_a_folder_neither_fail_it_nor_become_runs(board):
    others = {
        "completions.jsonl": lines({"step": ["1", "1"]}, {"step": ["2", "2"]}),
        "samples.jsonl": lines({"step": 1, "prompt": "a"}, {"step": 2, "prompt": "b"}),
        "eval/results.csv": "epoch,steps,cosine\n0,-1,0.5\n",
        "eval/scores.csv": "epoch,steps,cosine\n0,10,0.5\n",
        "train.py": "def f(a, step, b):\n    return g(1, 2, 3, 4, 5)\n",
        "README.md": "# Model\n\n## Results\n\n| Training Loss | Step |\n|:-:|:-:|\n| 9.9 | 10 |\n",
        "model.safetensors": b"\x02\0\0\0\0\0\0\0{}\xff",
    }
    copies = dict.fromkeys(
        (".ipynb_checkpoints/trainer_state-checkpoint.json", "best_model/trainer_state.json"), curve([1])
    )
    files = (others | copies | {"trainer_state.json": curve([1, 2])}).items()
    reply = board.post_files(*((f"trocr/{name}", content) for name, content in files)).json()
    assert [run["name"] for run in reply["runs"]] == ["trocr"]
    reasons = {skipped["file"].removeprefix("trocr/"): skipped["reason"] for skipped in reply["skipped"]}
    assert (reasons.keys(), "holds weights" in reasons["model.safetensors"]) == (others.keys(), True)
