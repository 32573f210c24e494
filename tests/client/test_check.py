"""`trainboard check`."""

import gzip
import json
import zipfile

import pytest
from click.testing import CliRunner

from tests.support.files import manifest, real, state
from tests.support.folders import healthy_folder, safetensors, write
from tests.support.servers import run_command
from trainboard.cli import app


def check(*arguments):
    return CliRunner().invoke(app, ["check", *map(str, arguments)], catch_exceptions=False)


def test_it_gives_the_servers_findings_and_needs_no_history(board, tmp_path):
    nowhere = {"TRAINBOARD_DATA_DIR": str(tmp_path / "data"), "TRAINBOARD_DATABASE_URL": "postgresql://127.0.0.1:1/no"}
    result = run_command(nowhere, "check", real("diverged"), "--json")
    assert result.returncode == 1
    served = board.read(f"/api/runs/{board.upload(real('diverged'))['id']}/findings")
    (run,) = json.loads(result.stdout)["runs"]
    assert {key: run[key] for key in served} == served
    assert not (tmp_path / "data").exists()


def test_a_healthy_folder_passes_and_names_its_best_checkpoint(tmp_path):
    result = check(healthy_folder(tmp_path))
    assert result.exit_code == 0
    assert "healthy: finished, step 300 of 300" in result.stdout
    assert "Use this checkpoint: step 200 (eval_cer 0.03613)" in result.stdout


def test_a_warning_alone_passes_unless_it_is_required_away():
    assert check(real("best_off_grid")).exit_code == 0
    assert check(real("best_off_grid"), "--require", "not finding:warning").exit_code == 1


@pytest.mark.parametrize(
    ("requirement", "code", "said"),
    [
        ("eval_cer < 0.1 and status:finished", 0, "Met"),
        ("eval_cer < 0.01", 1, "eval_cer is 0.0361328"),
        ("eval_wer < 1", 1, "eval_wer is not logged"),
        ("eval_cer <", 2, "The filter is not valid"),
    ],
)
def test_a_requirement_sets_the_exit_code(requirement, code, said):
    result = check(real("healthy"), "--require", requirement)
    assert (result.exit_code, said in result.output) == (code, True)


def test_damaged_and_identical_weights_fail_a_folder(tmp_path):
    folder = healthy_folder(tmp_path)
    write(
        folder,
        {"checkpoint-100/model.safetensors": safetensors(1)[:-1], "checkpoint-300/model.safetensors": safetensors(200)},
    )
    result = check(folder, "--json")
    found = {one["kind"]: one["step"] for one in json.loads(result.stdout)["findings"] if one["severity"] == "error"}
    assert (result.exit_code, found) == (1, {"damaged_checkpoint": 100, "identical_checkpoints": 200})


def test_one_bad_run_fails_a_sweep(tmp_path):
    write(tmp_path, {f"{name}/trainer_state.json": real(name).read_bytes() for name in ("healthy", "diverged")})
    result = check(tmp_path, "--json")
    assert (result.exit_code, [run["name"] for run in json.loads(result.stdout)["runs"]]) == (
        1,
        ["diverged", "healthy"],
    )


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("trainer_state.json", real("healthy").read_bytes()[:900], "cut short"),
        ("trainer_state.json", b"version https://git-lfs.github.com/spec/v1", "Git LFS pointer"),
        ("notes.txt", b"Hello", "holds no training data"),
        ("model.safetensors", safetensors(1), "holds weights"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unreadable_input_exits_with_2(tmp_path, name, content, cause):
    result = check(write(tmp_path, {name: content}) / name)
    assert (result.exit_code, cause in result.stderr, result.stdout) == (2, True, "")


def test_a_missing_path_and_an_empty_folder_exit_with_2(tmp_path):
    assert [check(path).exit_code for path in (tmp_path, tmp_path / "nothing")] == [2, 2]


def test_no_name_steers_the_terminal(tmp_path):
    entries = [{"step": step, "eval_\x1b[2J[red]cer": cer} for step, cer in ((1, 0.9), (2, 0.1))]
    result = check(write(tmp_path, {"s.json": {"log_history": entries, "best_metric": 0.9}}) / "s.json")
    assert "eval_\\x1b[2J[red]cer" in result.stdout


def test_an_unreadable_folder_does_not_hide_the_rest_of_a_sweep(tmp_path):
    whole = real("healthy").read_bytes()
    write(tmp_path, {"a/trainer_state.json": whole[:900], "b/trainer_state.json": whole})
    result = check(tmp_path)
    assert (result.exit_code, "b: finished" in result.stdout, f"{tmp_path / 'a'}: " in result.stderr) == (2, True, True)
    assert "cut short" in result.stderr
    report = json.loads(check(tmp_path, "--json").stdout)
    assert (report["passed"], len(report["runs"]), report["unreadable"][0]["path"]) == (False, 1, str(tmp_path / "a"))


def test_each_run_names_the_file_that_it_came_from(tmp_path):
    write(
        tmp_path,
        {
            "state.json": real("healthy").read_bytes(),
            "state (1).json.gz": gzip.compress(real("diverged").read_bytes()),
        },
    )
    with zipfile.ZipFile(tmp_path / "packed.zip", "w") as archive:
        archive.write(real("best_off_grid"), "inner/trainer_state.json")
    files = sorted(tmp_path.iterdir())
    alone = [json.loads(check(file, "--json").stdout)["runs"][0] for file in files]
    together = json.loads(check(*files, "--json").stdout)["runs"]
    assert [run["path"] for run in alone] == list(map(str, files))
    assert sorted(together, key=lambda run: run["path"]) == alone


def test_an_unreadable_file_is_named_and_hides_no_other(tmp_path):
    whole = real("healthy").read_bytes()
    write(tmp_path, {"a.json": whole, "b.json": whole[:900], "c.json": b"Hello"})
    result = check(*sorted(tmp_path.iterdir()), "--json")
    report = json.loads(result.stdout)
    assert (result.exit_code, [run["path"] for run in report["runs"]]) == (2, [str(tmp_path / "a.json")])
    assert [one["path"] for one in report["unreadable"]] == [str(tmp_path / name) for name in ("b.json", "c.json")]
    assert "b.json is cut short" in report["unreadable"][0]["reason"]


def test_it_prints_all_of_the_checkpoint_advice():
    said = check(real("best_off_grid")).stdout
    assert "The Trainer chose step 100 (eval_cer 0.2119)" in said
    assert "The best evaluation is at step 150" in said
    assert "Look for step" in said
    assert "No checkpoint is known to exist." in check(real("diverged")).stdout


@pytest.mark.parametrize(
    ("last", "kept", "requirement", "said"),
    [
        (0.3, None, "eval_cer < 0.2", "0.3 at the end"),
        (float("nan"), None, "eval_cer < 0.2", "NaN at the end"),
        (0.3, 30, "eval_cer < 0.2", "0.3 at checkpoint 30"),
        (0.3, 25, "eval_cer < 0.2", "not known for checkpoint 25"),
        (0.3, 20, "eval_cer < 0.2 and not eval_cer > 0.15", "Met"),
        (0.3, 30, "best(eval_cer) < 0.2", "Met"),
        (0.3, 20, "last(eval_cer) < 0.2", "is 0.3"),
    ],
)
def test_a_requirement_judges_the_checkpoint_to_use(tmp_path, last, kept, requirement, said):
    entries = [{"step": step, "loss": 1 / step, "eval_cer": cer} for step, cer in ((10, 0.5), (20, 0.1), (30, last))]
    (tmp_path / "trainer_state.json").write_text(json.dumps(state(entries)))
    if kept:
        (tmp_path / "manifest.json").write_text(json.dumps(manifest(kept)))
    result = check(tmp_path, "--require", requirement)
    assert (result.exit_code, said in result.output) == (int(said != "Met"), True)
