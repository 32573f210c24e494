"""What counts as a secret."""

import json

import pytest

from tests.support.files import curve, state, training
from tests.support.producers import events, lines, session
from trainboard.domain.secrets import withhold

KEY = "made0up1key2for3tests4only5"


@pytest.mark.parametrize(
    ("settings", "withheld"),
    [
        ({"db": {"user": "me", "password": "hush"}}, "db.password"),
        ({"argv": ["train.py", "--wandb_api_key", "hush", "--lr", "1"]}, "argv --wandb_api_key"),
        ({"argv": ["--hub-token=hush"]}, "argv"),
        ({"pairs": [["password", "hush"]]}, "pairs password"),
        ({"command": 'WANDB_API_KEY="hush" python train.py'}, "command"),
        ({"command": "python train.py --hub_token 'hush'"}, "command"),
        ({"command": "['train.py', '--api-key', 'hush']"}, "command"),
        ({"extra": json.dumps({"credentials": {"mine": "hush"}})}, "extra"),
        ({"extra": "given: " + json.dumps(json.dumps({"apiKey": "hush"}))}, "extra"),
        ({"repr": "Namespace(user='me', password='hush')"}, "repr"),
        ({"table": "|param|value|\n|-|-|\n|hf_token|hush|"}, "table"),
        ({"wandb/token": "hush"}, "wandb/token"),
        ({"env": {"PGPASSWORD": "hush"}}, "env.PGPASSWORD"),
        ({"env": {"AWS_SECRET_ACCESS_KEY": "hush"}}, "env.AWS_SECRET_ACCESS_KEY"),
        ({"remote": "https://hush@git.example/team/repo.git"}, "remote"),
        ({"db": "postgres://me:hush@host/db"}, "db"),
        ({"url": "/a?token=hush"}, "url"),
        ({"credentials": {"user": "hush", "port": 5}}, "credentials.user"),
        ({"DB_PASS": "hush"}, "DB_PASS"),
        ({"SLACK_TOKEN": "hush"}, "SLACK_TOKEN"),
        ({"env": [{"name": "WANDB_API_KEY", "value": "hush"}]}, "env.WANDB_API_KEY"),
        ({"setup": f"wandb login {KEY}"}, "setup"),
        ({"db": "postgres://me:hush/hush@host/db"}, "db"),
        ({"owners": {f"hf_{KEY}abc": "me"}}, "owners"),
        ({"other_tokens": [KEY]}, "other_tokens"),
        ({"service_key": KEY}, "service_key"),
        ({"telegram_token": KEY}, "telegram_token"),
        ({"tokens": {"seen": 5, "hub_token": "hush"}}, "tokens.hub_token"),
    ],
)
def test_a_secret_goes_and_its_place_is_named(settings, withheld):
    assert withhold(settings) == [withheld]
    assert not any(secret in repr(settings) for secret in ("hush", KEY))


@pytest.mark.parametrize(
    "settings",
    [
        {"tokens": {"seen": 5}, "password": 12, "api_key": None, "use_auth_token": True},
        {"run_key": "sweep-2026-lr3e-4-seed1", "other_key": "sweep-2026-lr3e-4-seed1"},
        {"dataset_key": "librispeech_clean_100h", "text_key": "sentence"},
        {"pooling_token": "cls", "pad_token": "[PAD]", "think_token": "<think>", "hub_token": "<HUB_TOKEN>"},
        {"num_tokens": "1.5B", "path_tokens": "/data/owt/train.bin", "command": "t.py --max_tokens 4k"},
        {"truncate_tokens": "longest_first", "instance_token": "sks_dog_v2", "forward_pass": "fused"},
        {"monitor_key": "val/top1accuracy5", "s3_key": "datasets/librispeech100h/train.tar"},
        {"out": "runs/sk-ablation-lr3e-4-seed1-long", "page": "http://host:80/a/@b"},
        {"remote": "ssh://git@git.example/repo.git", "path": "data/keys/train.json"},
        {"command": "train.py --max_tokens 512 --use_auth_token --dataset_key=librispeech_clean_100h"},
        {"argv": ["--use_auth_token", "--lr", "1"], "note": "the secret of a good password is length"},
    ],
)
def test_what_only_looks_like_one_stays(settings):
    before = repr(settings)
    assert (withhold(settings), repr(settings)) == ([], before)


def test_a_source_address_loses_its_credentials(board):
    run = board.stored(curve([1]), source_url="https://me:hush@git.example/a?tab=1&private_token=hush#top")
    assert run["source_url"] == "https://git.example/a?tab=1#top"
    assert board.change(run, source_url="https://hush@git.example/b")["source_url"] == "https://git.example/b"


def with_secret_in_the_middle(count):
    entries = training(1, count)
    entries[count // 2]["args"] = {"api_key": KEY, "seen": 5}
    return entries


FILES = {
    "line in the middle": lines(*with_secret_in_the_middle(100)),
    "line of a long log": lines(*with_secret_in_the_middle(9000)),
    "entry of a state": state(with_secret_in_the_middle(100)),
    "entry of a long state": state(with_secret_in_the_middle(9000)),
    "beside a long history": {"hub_token": KEY} | state(training(1, 9000)) | {"trial_params": {"password": KEY}},
    "entry of a long list": with_secret_in_the_middle(9000),
    "half-written line": lines(*training(1, 3)) + f'{{"step": 4, "run": "hf_{KEY}',
    "crashed line": lines(*training(1, 3)) + f'{{"step": 4, "a": {{}}, "token": "{KEY}\n' + lines(*training(4, 5)),
    "title": f"WANDB_API_KEY={KEY}\n" + json.dumps(state(training(1, 3))),
    "remark": json.dumps(state(training(1, 3))) + f"\nsee {{note}}, with --hub_token {KEY}",
    "cell": f"step,loss,hub_token\n1,0.5,{KEY}\n2,0.25,{KEY}\n",
    "title of a table": f"api_key,{KEY}\nstep,loss\n1,0.5\n",
    "text": events([("command", 0, f'WANDB_API_KEY="{KEY}" python train.py'), *session(1, 2)]),
    "text under a name": events([("wandb/token/text_summary", 0, KEY), *session(1, 2)]),
    "half-written record": events([*session(1, 2), ("note", 3, f"password={KEY} and more")])[:-9],
}


@pytest.mark.parametrize("kind", FILES)
def test_a_kept_original_has_no_secret_and_all_the_points(board, kind):
    run = board.stored(FILES[kind])
    (original,) = (board.get(file["url"]).content for file in run["files"])
    assert KEY not in repr([run, original])
    again = board.stored(original, project="again")
    assert (again["metrics"], again["config"]) == (run["metrics"], run["config"])
    assert board.upload(original)["outcome"] == "unchanged"


def test_a_growing_log_with_words_like_tokens_and_key_is_one_whole_run(board):
    entries = [one | {"tokens": {"seen": 5}, "run_key": "sweep-2026-lr3e-4-seed1"} for one in training(1, 300)]
    for count in (100, 200, 300):
        run = board.stored(lines(*entries[:count]))
    assert (board.total(), run["metrics"]["tokens/seen"]["count"], run["withheld"]) == (1, 300, [])
