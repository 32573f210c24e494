"""A folder that comes as an archive or from a browser tells which of its checkpoints exist."""

import json

import pytest

from tests.support.files import evaluation, state, training
from tests.support.folders import safetensors, sha256
from tests.support.producers import tarred, zipped

SCORES = {50: 0.5, 100: 0.3, 150: 0.1, 200: 0.2, 250: 0.25}


def state_at(last):
    entries = [
        one
        for step, cer in SCORES.items()
        if step <= last
        for one in (*training(step, step), evaluation(step, eval_cer=cer))
    ]
    best = {"best_metric": 0.1, "best_model_checkpoint": "out/checkpoint-150"} if last >= 150 else {}
    return json.dumps(state(entries, save_steps=50, **best)).encode()


def states(*steps):
    return {f"out/checkpoint-{step}/trainer_state.json": state_at(step) for step in steps}


def weights(*steps):
    return {f"out/checkpoint-{step}/model.safetensors": safetensors(step) for step in steps}


def listing(files):
    return "trainboard-listing.json", {path: len(data) for path, data in files.items()}


WAYS = {
    "zip": lambda *steps: [("out.zip", zipped(states(*steps) | weights(*steps)))],
    "tar without weights": lambda *steps: [("out.tar", tarred(states(*steps)))],
    "browser": lambda *steps: [*states(*steps).items(), listing(states(*steps) | weights(*steps))],
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("was_there", [False, True])
def test_no_checkpoint_is_advised_that_the_folder_lacks(board, way, was_there):
    if was_there:
        assert board.described(board.upload(*WAYS[way](150, 200)))["recommendation"]["use"]["step"] == 150
    run = board.upload(*WAYS[way](200, 250))
    advice = board.described(run)["recommendation"]
    assert (advice["use"], advice["worth_a_look"]) == ({"step": 200, "value": 0.2}, None)
    assert board.upload(*WAYS[way](200, 250))["outcome"] == "unchanged"


def test_weights_that_arrive_are_hashed_and_checked_and_not_kept(board):
    cut = {"out/checkpoint-250/model.safetensors": safetensors(250)[:-8]}
    run = board.stored(("out.zip", zipped(states(200, 250) | weights(200) | cut)))
    whole = board.described(run)["checkpoints"][0]
    assert (whole["sha256"], whole["file_size_bytes"]) == (sha256(safetensors(200)), len(safetensors(200)))
    assert (run["findings"]["damaged_checkpoint"], [file["format"] for file in run["files"]]) == (
        "error",
        ["trainer_state"],
    )


def test_a_listing_gives_sizes(board):
    run = board.upload(*WAYS["browser"](200))
    assert board.described(run)["checkpoints"] == [{"step": 200, "file_size_bytes": len(safetensors(200))}]
    assert "size of each file" in board.refusal(422, *states(200).items(), ("trainboard-listing.json", [1]))


@pytest.mark.parametrize("as_zip", [True, False])
def test_a_folder_with_no_checkpoint_left_has_none_to_use(board, as_zip):
    files = {"out/trainer_state.json": state_at(250)}
    assert board.described(board.upload(state_at(250)))["recommendation"]["use"]["step"] == 150
    run = board.upload(*([("out.zip", zipped(files))] if as_zip else [*files.items(), listing(files)]))
    assert board.described(run)["recommendation"]["use"] is None
