import csv
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.files import as_served, logged_curves, real

DOCUMENT = json.loads(real("healthy").read_text())


def saved(entries, delimiter=",", heading=str, cell=repr):
    """As pandas does it: an index, and floats in a column with gaps."""
    names = list(dict.fromkeys(name for entry in entries for name in entry))
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter)
    writer.writerow(["", *map(heading, names)])
    writer.writerows(
        [index, *(cell(float(one[name])) if name in one else "" for name in names)] for index, one in enumerate(entries)
    )
    return text.getvalue()


def with_commas(value):
    return repr(value).replace(".", ",")


HISTORY = DOCUMENT["log_history"]
SAVED = {
    "pandas": saved(HISTORY),
    "tabs": saved(HISTORY, "\t").encode("utf-16"),
    "decimal commas": saved(HISTORY, ";", cell=with_commas),
    "quoted decimal commas": saved(HISTORY, cell=with_commas),
    "capitals": saved(HISTORY, heading=lambda name: name.replace("_", " ").title()),
    "capitals in some": saved(HISTORY, heading=lambda name: name.replace("_", " ").title() if "_" in name else name),
    "title and empty rows": "sep=;\nMy run;;\n;;\n"
    + saved(HISTORY, ";").replace("\n", "\n;;\n\n")
    + "Exported today\n",
}


@pytest.mark.parametrize("variant", SAVED)
def test_a_saved_log_history_gives_the_state_files_points(board, variant):
    run = board.stored(SAVED[variant])
    assert {name: board.points(run, name) for name in run["metrics"]} == logged_curves(DOCUMENT)
    assert run["summary"]["eval_cer"] == 0.0361328125


def curves(board, text):
    run = board.stored(text)
    return {name: board.points(run, name) for name in run["metrics"]}


def test_lightning(board):
    text = "epoch,lr-AdamW,step,train_loss_epoch,train_loss_step,val_cer\n"
    text += ",0.1,49,,,\n0,,49,,2.5,\n0,,49,,,0.5\n0,,49,3,,\n1,,9"
    assert curves(board, text) == {
        "epoch": [(49, 0)] * 3,
        "learning_rate": [(49, 0.1)],
        "loss": [(49, 2.5)],
        "loss_epoch": [(49, 3)],
        "eval_cer": [(49, 0.5)],
    }


def test_keras(board):
    assert curves(board, 'epoch,loss,lr,per_class,val_loss\n0,1.5,0.1,"[1, 2]",NA\n1,nan,0.1,"[1, 2]",0.5\n') == {
        "epoch": [(0, 0), (1, 1)],
        "loss": [(0, 1.5), (1, "NaN")],
        "learning_rate": [(0, 0.1), (1, 0.1)],
        "eval_loss": [(1, 0.5)],
    }


@pytest.mark.parametrize(
    ("text", "point"),
    [
        ("step;loss\n1.000;0,5\n", (1000, 0.5)),
        ('step,loss\n"1,000",0.5\n', (1000, 0.5)),
        ("step;loss\n1 000;1,234\n", (1000, 1.234)),
        ("step,loss\n1,1.234\n", (1, 1.234)),
        ("step;loss\n1;\N{MINUS SIGN}5,00E-05\n", (1, -5e-05)),
        ("step,loss\n1,(0.5)\n", (1, -0.5)),
        ("step,loss\n1,0.5-\n", (1, -0.5)),
        ("step,loss\n1,\N{FULLWIDTH DIGIT TWO}\n", (1, 2)),
        ("step,loss\n1,5.7%\n", (1, 0.057)),
        ("Step,Training Loss\n1,No log\n2,0.5", (2, 0.5)),
    ],
)
def test_numbers_as_spreadsheets_write_them(board, text, point):
    assert curves(board, text) == {"loss": [point]}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('step,loss\n1,"1,234"\n', "'1,234' in line 2, where the comma could"),
        ("step;loss\n1;0,5\n2;0.5\n", "mixes decimal marks"),
        ("step,loss\n1,0,5\n", "more cells in line 2 than in its header; put quotes"),
        ("step,loss\n1,0.5\n2,0.5,7\n", "more cells in line 3 than in its header; mend"),
        ("step,loss\n1,0.5\n2,#DIV/0!\n", "'#DIV/0!' under 'loss' in line 3"),
        ("step,loss\n1,0.5\n,0.4\n", "no step in line 3"),
        ("step,loss\n0.5,1\n", "whole number"),
        ("step,loss,Loss\n1,1,2\n", "two columns named 'loss'"),
        ("step,loss\n", "no logged values"),
        ("name,age\na,1\n", "holds no training data"),
    ],
)
def test_what_is_ambiguous_or_broken_is_named(board, text, cause):
    assert cause in board.refusal(422, text)


@given(st.lists(st.floats(), min_size=1, max_size=8), st.sampled_from([(",", repr), (";", with_commas), ("\t", repr)]))
def test_any_values_come_back_exactly(board, server, values, style):
    server.wipe()
    text = saved([{"step": step, "x": value} for step, value in enumerate(values)], style[0], cell=style[1])
    assert curves(board, text) == {"x": list(enumerate(map(as_served, values)))}


def test_a_table_that_was_cut_inside_a_number_grows(board):
    run = board.upload("step,loss\n49,1.5\n99,0.2")
    assert board.upload("step,loss\n49,1.5\n99,0.25\n149,tensor(0.1)\n") == run | {"outcome": "extended"}
    assert board.series(run, "loss")["values"] == [1.5, 0.25, 0.1]


@pytest.mark.parametrize(
    ("text", "steps"),
    [
        ("epoch,loss\n0,5\n1,4\n2,3\n0,2\n1,1\n", [0, 1, 2, 3, 4]),
        ("epoch,step,loss\n0,10,5\n0,20,4\n1,10,3\n1,20,2\n2,10,1\n", [10, 20, 30, 40, 50]),
        ("epoch,loss\n4,1\n3,2\n2,3\n1,4\n0,5\n", [0, 1, 2, 3, 4]),
    ],
    ids=["Keras appends", "steps within epochs", "sorted"],
)
def test_steps_that_count_from_the_start_again_are_numbered_on(board, text, steps):
    assert curves(board, text)["loss"] == list(zip(steps, [5, 4, 3, 2, 1], strict=True))


@pytest.mark.parametrize(("stored", "other"), [("1,5\n2,4\n", "1,5\n2,3\n3,1\n"), ("1,5\n2,4", "1,5\n2,3")])
def test_tables_that_only_begin_alike_are_two_runs(board, stored, other):
    board.upload(f"step,loss\n{stored}")
    assert board.upload(f"step,loss\n{other}")["outcome"] == "created"
