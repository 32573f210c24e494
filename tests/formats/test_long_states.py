"""A long state is read in slices. That must never show."""

import json
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.files import logged_curves, state, training
from trainboard.domain.errors import TrainboardError
from trainboard.domain.limits import Allowance, Limits
from trainboard.formats import json_text
from trainboard.formats.file import read_file

TRAPS = st.sampled_from(['}, {"step": 1}, {', '"log_history": [', [{"a": 1}, {"a": 2}], {"log_history": [{}, {}]}])
VALUES = st.sampled_from([0, 1, 0.5, True, None, math.nan, 10**400, "1.5", {"inner": 2}, {"password": "hush"}]) | TRAPS
ENTRIES = st.fixed_dictionaries({"step": st.sampled_from([1, 2, 3] * 20 + [-1])}, optional=dict.fromkeys("abc", VALUES))


def outcome(data):
    try:
        (state,), kept = read_file("state", data, Allowance(Limits()))
    except TrainboardError as error:
        return str(error)
    return list(state.log.fingerprints), state.step, repr(sorted(json.loads(kept).items()))


@pytest.mark.parametrize("ending", ["}", "", ', "log_history": [{"step": 9}]}', ', "hub_token": "hush"}'])
@given(st.lists(ENTRIES, min_size=4, max_size=20), VALUES, VALUES, st.sampled_from([None, 2]))
def test_slices_give_what_the_whole_gives(ending, entries, before, after, indent):
    # Of two faults, either may be named.
    entries = [entry for entry in entries if entry["step"] > 0 or ending == "}"]
    data = (
        json.dumps({"before": before, "log_history": entries, "after": after}, indent=indent)[:-1] + ending
    ).encode()
    whole = outcome(data)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_text, "_SLICE_BYTES", 60)
        assert outcome(data) == whole


NUMBERS = st.floats(allow_nan=False).map(json.dumps) | st.sampled_from(
    [
        "-0",
        "-0.0",
        "1E400",
        "1e-400",
        "2.2250738585072011e-308",
        "0." + "3" * 40,
        *(str(2**power + 1) for power in (53, 63, 64, 99)),
    ]
)


@given(st.lists(NUMBERS, min_size=9, max_size=30), st.sampled_from(["loss", "损失", 'a"b', "a\\", "", "field_0"]))
def test_slices_keep_every_bit(numbers, name):
    entries = ", ".join(f'{{"global_step": 1, {json.dumps(name)}: {number}}}' for number in numbers)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_text, "_SLICE_BYTES", 20)
        (state,), _ = read_file("state", f'{{"log_history": [{entries}]}}'.encode(), Allowance(Limits()))
    assert list(map(float.hex, state.log.curves[name].values)) == [
        float(json.loads(number)).hex() for number in numbers
    ]


def test_a_long_state_is_sliced_and_keeps_every_point(board):
    document = state([entry | {"note": "}, {"} if entry["step"] % 7 == 0 else entry for entry in training(1, 20_000)])
    assert board.points(board.upload(document), "loss") == logged_curves(document)["loss"]
    document["log_history"][15_000] = {"loss": 1}
    assert "entry 15001 of log_history" in board.refusal(422, document)
