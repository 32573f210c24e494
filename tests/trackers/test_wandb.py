"""Which axis a W&B run gets, on records that are written by hand. `test_clients.py` has W&B's own files."""

import json
import struct
import zlib

import pytest

from trainboard.formats.wandb_records import OPENING, record_class


def wandb_file(rows, step_metrics):
    records = [{"run": {"id": b"abc", "start": {"seconds": 1_700_000_000}}}]
    records += [
        {"metric": {"pattern": one.encode(), "step_metric": axis.encode()}} for one, axis in step_metrics.items()
    ]
    for number, row in enumerate(rows):
        items = [{"key": name.encode(), "json": json.dumps(value).encode()} for name, value in row.items()]
        records.append({"history": {"items": items, "step": {"number": number}}})
    whole = (b"\1" + record_class()(**one).SerializeToString() for one in records)
    return "run.wandb", OPENING + b"".join(struct.pack("<IH", zlib.crc32(one), len(one) - 1) + one for one in whole)


@pytest.mark.parametrize(
    ("further", "step_metrics", "losses", "evaluations"),
    [
        ({}, {"val/*": "epoch"}, [0, 1, 3, 4], [2, 5]),
        ({"batch": 10}, {"val/*": "epoch", "train/*": "batch"}, [10, 20, 30, 40], [20, 40]),
        ({"global_step": 5}, {}, [5, 10, 15, 20], [10, 20]),
        ({"progress": 0.25}, {"*": "progress"}, [0, 1, 3, 4], [2, 5]),
    ],
)
def test_a_run_has_the_axis_of_its_loss(board, further, step_metrics, losses, evaluations):
    rows = []
    for number in range(1, 5):
        rows.append({"train/loss": 1 / number} | {name: unit * number for name, unit in further.items()})
        rows += [{"val/loss": 1, "val/acc": 1, "epoch": number // 2}] * (number % 2 == 0)
    run = board.upload(wandb_file(rows, step_metrics))
    assert [board.series(run, name)["steps"] for name in ("loss", "eval_loss")] == [losses, evaluations]
