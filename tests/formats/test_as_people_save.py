import pytest

from tests.support.files import manifest, real

CLEAN = real("multi_eval").read_text()
LINES = [line.strip() for line in CLEAN.splitlines()]

VARIANTS = {
    "BOM": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "UTF-16 BE": CLEAN.encode("utf-16-be"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "title": f"trainer_state.json\n\n{CLEAN}",
    "title with brackets": f"run [2] {{lr}}: {CLEAN}",
    "fence": f"Here it is:\n```json\n{CLEAN}```\nThanks!",
    "remark with brackets": f"{CLEAN}\nsee {{note}}",
    "no-break spaces": CLEAN.replace("  ", "\xa0 "),
    "table rows": "\n".join(f"| {line} | |" for line in LINES),
    "table rows with CRLF and a title": "state\r\n" + "\r\n".join(f"| {line} | |" for line in LINES) + "\r\n",
    "numbered table rows": "\n".join(f"| {number} | {line} |" for number, line in enumerate(LINES, 1)),
    "table with a rule": "\n".join([f"| {LINES[0]} | |", "| --- | --- |", *(f"| {line} | |" for line in LINES[1:])]),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_it_is_the_same_history_as_the_clean_file(board, variant):
    run = board.upload(VARIANTS[variant])
    assert board.upload(CLEAN) == run | {"outcome": "unchanged"}
    assert board.run(run)["metrics"]["loss"]["count"] == 16


def test_a_manifest_with_a_title_is_the_same_manifest(board):
    run = board.upload(manifest(1))
    retyped = f'manifest.json\n\n{{"checkpoints": [{{"sha256": "a{1:063x}", "step": 1, "file_size_bytes": 1000}}]}}'
    assert board.upload(retyped) == run | {"outcome": "unchanged"}


def test_a_bar_inside_a_table_cell_is_kept(board):
    run = board.stored('| { | |\n| "log_history": [{"step": 1, "a|b": 2}] | |\n| } | |')
    assert list(run["metrics"]) == ["a|b"]
