"""CSV: Lightning's `metrics.csv`, Keras's CSVLogger, and a `log_history` saved by pandas or a spreadsheet."""

import csv
import io
import re
from dataclasses import dataclass

from ..domain.errors import BadInputError, LimitError, UnknownFormatError
from ..domain.history import Log, LogKind
from ..domain.limits import MAX_STEP, Limits
from .entries import read_entries
from .metric_names import trainer_names
from .spreadsheet_numbers import MISSING, decimal_mark, tidy, to_float

_DELIMITERS = ",;\t"
_LINES_FOR_A_TITLE = 3
# In falling priority. Keras has only epochs.
_STEP_COLUMNS = ("step", "steps", "global_step", "train/global_step", "trainer/global_step", "iteration", "epoch")
_INDEX_COLUMN = re.compile(r"(unnamed:_\d+|index|wall_time|column\d+|#)?", re.IGNORECASE)
_RESTYLED = re.compile(r"(^|_)[A-Z]")
_LINES_TO_SEARCH = 50
_CHARACTERS_TO_SEARCH = 2**21

Row = tuple[int, list[str]]


@dataclass(frozen=True)
class Header:
    # Its offset in the text, and the number of lines above it.
    offset: int
    line: int
    delimiter: str


def find_header(text: str) -> Header | None:
    """The first line with a cell that names the step or the epoch. Whatever is above it is a title."""
    offset = 0
    for line, content in enumerate(text[:_CHARACTERS_TO_SEARCH].splitlines(keepends=True)[:_LINES_TO_SEARCH]):
        if content.lstrip().startswith(("{", "[{")):
            break
        # Further down, a table with bars is a model card's.
        for delimiter in _DELIMITERS + "|" * (line < _LINES_FOR_A_TITLE):
            cells = [_tidy_name(cell.strip().strip('"')).lower() for cell in content.split(delimiter)]
            if sum(map(bool, cells)) > 1 and any(name in cells for name in _STEP_COLUMNS):
                return Header(offset, line, delimiter)
        offset += len(content)
    return None


def read(text: str, header: Header, limits: Limits) -> Log:
    names, rows = _rows(text, header, limits)
    lowered = [name.lower() for name in names]
    step_column = next((lowered.index(name) for name in _STEP_COLUMNS if name in lowered), None)
    if step_column is None:
        raise UnknownFormatError("is a table with no column named step or epoch; add one")
    columns = _numeric_columns(names, rows, step_column)
    mark = decimal_mark((cell for cells in columns.values() for cell in cells.items()), header.delimiter)

    entries: dict[int, dict[str, float]] = {}
    for line, written in columns[step_column].items():
        step = to_float(written, mark)
        if not (0 <= step <= MAX_STEP and step.is_integer()):
            raise BadInputError(
                f"has {written!r} as the {lowered[step_column]} in line {line}; it must be a whole number"
            )
        entries[line] = {"step": step}
    metrics = [index for index in columns if index != step_column or lowered[index] == "epoch"]
    # A word that starts with a capital was restyled by a person; `eval_rougeL` and `lr-Adam` were not.
    spelling = [name.lower() if _RESTYLED.search(name) else name for name in names]
    renamed = _metric_names([spelling[index] for index in metrics])
    for index in metrics:
        name = renamed[spelling[index]]
        for line, written in columns[index].items():
            if line not in entries:
                raise BadInputError(
                    f"has values but no {lowered[step_column]} in line {line}; fill it in, or delete the line"
                )
            entries[line].setdefault(name, to_float(written, mark))
    _number_on(list(entries.values()))
    if not any(len(entry) > 1 for entry in entries.values()):
        raise UnknownFormatError("is a table with no logged values yet; send it again once it has some")
    history = read_entries([entry for entry in entries.values() if len(entry) > 1], limits)
    return Log(LogKind.TABLE, history, may_be_cut=len(history) > 1 and not text.endswith(("\n", "\r")))


def _number_on(entries: list[dict[str, float]]) -> None:
    """Keras counts from 0 again when it appends, and some loops do in each epoch. A sorted table repeats no step."""
    seen: set[float] = set()
    offset, previous = 0.0, None
    for entry in entries:
        step, epoch = entry["step"], entry.get("epoch")
        if "loss" in entry:
            counts_anew = previous is not None and epoch is not None and (epoch == step or epoch > previous[1])
            if previous is not None and counts_anew and step < previous[0] and step in seen:
                offset += previous[0] + (step == 0)
            seen.add(step)
            previous = step, epoch or 0.0
        entry["step"] = step + offset


def _rows(text: str, header: Header, limits: Limits) -> tuple[list[str], list[Row]]:
    reader = csv.reader(
        io.StringIO(text[header.offset :], newline=""), delimiter=header.delimiter, skipinitialspace=True
    )
    rows = []
    try:
        heading = next(reader)
        if len(heading) > limits.metrics + len(_STEP_COLUMNS):
            raise LimitError(f"has more than the limit of {limits.metrics:,} metrics (TRAINBOARD_MAX_METRICS)")
        for cells in reader:
            line = header.line + reader.line_num
            if any(cell.strip() for cell in cells[len(heading) :]):
                raise BadInputError(
                    f"has more cells in line {line} than in its header; put quotes around decimal commas"
                )
            # A header comes again where files were joined.
            if any(cells) and cells != heading:
                rows.append((line, cells[: len(heading)]))
    except csv.Error as error:
        raise BadInputError(
            f"is not valid CSV in line {header.line + reader.line_num} ({error}); mend that line"
        ) from None
    # A line that is still being written is left for next time.
    if len(rows) > 1 and not text.endswith(("\n", "\r")) and len(rows[-1][1]) < len(rows[0][1]) == len(heading):
        rows.pop()
    names = list(map(_tidy_name, heading))
    named = [name.lower() for name in names if not _INDEX_COLUMN.fullmatch(name)]
    if len(set(named)) < len(named):
        twice = next(name for name, other in zip(sorted(named), sorted(named)[1:], strict=False) if name == other)
        raise BadInputError(f"has two columns named {twice!r}; rename one of them")
    return names, rows


def _numeric_columns(names: list[str], rows: list[Row], step_column: int) -> dict[int, dict[int, str]]:
    """By column, then by line. Columns of text are left out, and so are lines with no number, such as remarks."""
    columns: dict[int, dict[int, str]] = {step_column: {}}
    texts: dict[int, list[tuple[int, str]]] = {}
    is_wanted = [not _INDEX_COLUMN.fullmatch(name) for name in names]
    for line, cells in rows:
        filled = [
            (index, cell)
            for index, cell in enumerate(cells)
            if is_wanted[index] and cell.strip().lower() not in MISSING
        ]
        numbers = [tidy(cell.strip()) for _, cell in filled]
        for (index, cell), number in zip(filled, numbers, strict=True) if any(numbers) else ():
            if number is None:
                texts.setdefault(index, []).append((line, cell))
            else:
                columns.setdefault(index, {})[line] = number
    for index, found in texts.items():
        if index == step_column or len(found) <= len(columns.get(index, ())):
            line, cell = found[0]
            raise BadInputError(
                f"has {cell[:40]!r} under {names[index]!r} in line {line}, which is no number; mend that cell"
            )
        columns.pop(index, None)
    return columns


def _tidy_name(name: str) -> str:
    return "_".join(name.split())


def _metric_names(names: list[str]) -> dict[str, str]:
    """In the Trainer's own history, `train_loss` is the summary's; elsewhere it is the curve."""
    is_trainers = "train_runtime" in names or "total_flos" in names or "eval_runtime" in names
    return {name: name for name in names} if is_trainers else trainer_names(names)
