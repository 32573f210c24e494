"""Later scores and aliases on checkpoints."""

import json

import pytest

import trainboard
from tests.support.board import detail_of
from tests.support.files import in_folder, manifest, real, training
from tests.support.jobs import FakeJob
from tests.support.servers import run_command


def mark(board, run, step, **changes):
    reply = board.patch(f"/api/runs/{run['id']}/checkpoints/{step}", json=changes)
    assert reply.status_code == 200, reply.text
    return reply.json()


def aliases(board, run):
    return {one["step"]: one["aliases"] for one in board.ledger(run)["checkpoints"] if one["aliases"]}


def test_a_mark_changes_neither_status_nor_curves_nor_advice(board):
    run = board.stored(real("healthy"), manifest(100, 200))
    advice = board.ledger(run)["recommendation"]
    mark(board, run, 200, aliases=["released"], scores={"test_cer": 0.065, "gone": 1})
    record = mark(board, run, 200, add_aliases="best", scores={"test_wer": 0.2, "gone": None}, path="s3://models/v1")
    assert [record[key] for key in ("aliases", "scores", "path")] == [
        ["best", "released"],
        {"test_cer": 0.065, "test_wer": 0.2},
        "s3://models/v1",
    ]
    assert (board.ledger(run)["checkpoints"][1], board.ledger(run)["recommendation"]) == (record, advice)
    assert {name for name, value in board.run(run).items() if value != run[name]} == {"revision", "updated_at"}
    assert all(word in board.page(run["url"]) for word in ("released", "test_wer", "s3://models/v1"))


def test_an_alias_moves_within_its_project_and_its_earlier_holders_stay_on_record(board):
    first, second = (board.upload(real(name), name=name) for name in ("healthy", "overfit"))
    elsewhere = board.upload(real("multi_eval"), name="elsewhere", project="other")
    for run, step in ((elsewhere, 50), (first, 100), (first, 200), (second, 100)):
        mark(board, run, step, aliases=["released"])
    assert (aliases(board, first), aliases(board, second)) == ({}, {100: ["released"]})
    assert [[one["name"] for one in record["former_aliases"]] for record in board.ledger(first)["checkpoints"]] == [
        ["released"]
    ] * 2
    assert (board.names(q="alias:released"), "was released" in board.page(first["url"])) == (
        ["elsewhere", "overfit"],
        True,
    )
    board.change(elsewhere, project="default")
    assert board.names(q="alias:released") == ["overfit"]


def test_other_weights_at_the_same_step_do_not_inherit_a_mark(board):
    run = board.upload(in_folder("healthy"))
    mark(board, run, 100, aliases=["released"])
    described = manifest(100)
    board.upload(described, run=run["id"])
    assert aliases(board, run) == {100: ["released"]}
    described["checkpoints"][0]["sha256"] = "f" * 64
    board.upload(described, run=run["id"])
    assert (aliases(board, run), board.ledger(run)["superseded"][0]["aliases"]) == ({}, ["released"])


@pytest.mark.parametrize(
    ("step", "body", "status", "words"),
    [
        (150, {}, 404, "has checkpoints at steps 100 and 200"),
        (100, {"scores": {"a": "NaN"}}, 422, "valid number"),
        (100, {"alias": "a"}, 422, "alias"),
        (100, {"scores": {str(number): 1 for number in range(101)}}, 413, "100 scores"),
    ],
)
def test_a_bad_mark_is_refused_with_its_cause(board, step, body, status, words):
    run = board.upload(manifest(100, 200))
    assert words in detail_of(board.patch(f"/api/runs/{run['id']}/checkpoints/{step}", json=body), status)


def test_a_hash_leads_to_the_commit_of_the_job_that_saved_it(board):
    for resume_step, commit in ((None, "a" * 40), (100, "b" * 40)):
        entries = training((resume_step or 0) + 1, (resume_step or 0) + 100)
        run = FakeJob(board, resume_step=resume_step).send(entries, environment={"git": {"commit": commit}})
    board.upload(manifest(100, 200), run=run["id"])
    mark(board, run, 100, aliases=["released"], scores={"test_cer": 0.1})
    digests = [one["sha256"] for one in manifest(100, 200)["checkpoints"]]
    hits = [board.read("/api/checkpoints", sha256=digest)["checkpoints"][0] for digest in digests]
    assert [(hit["commit"], hit["aliases"], hit["scores"]) for hit in hits] == [
        ("a" * 40, ["released"], {"test_cer": 0.1}),
        ("b" * 40, [], {}),
    ]
    assert all(word in board.page(f"/?q={digests[0]}") for word in ("a" * 12, "released", "test_cer 0.1"))


def test_the_command_and_the_client_add_to_a_mark(client_board):
    run = client_board.upload(real("healthy"))
    said = run_command({}, "mark", run["url"], "--step", 200, "--alias", "released", "--score", "test_cer=0.065").stdout
    with trainboard.Client() as client:
        client.mark(run["id"], 200, aliases="best", scores={"f1": 0.5})
    record = json.loads(run_command({}, "mark", run["id"], "--step", 200, "--score", "f1=", "--json").stdout)
    assert (said, record["aliases"], record["scores"]) == (
        "Step 200: released, test_cer 0.065\n",
        ["best", "released"],
        {"test_cer": 0.065},
    )
    for score in ("0.5", "a=b", "a=nan"):
        refused = run_command({}, "mark", run["id"], "--step", 200, "--score", score)
        assert (refused.returncode, refused.stderr.count("\n")) == (1, 1)
