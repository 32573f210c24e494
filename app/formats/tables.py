"""CSV: Lightning's `metrics.csv`, Keras's CSVLogger, a saved `log_history`, and TensorBoard's downloads."""

import csv
import io
import re
from array import array
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice, pairwise, zip_longest
from pathlib import PurePosixPath

import numpy as np

from ..domain.errors import BadInputError, LimitError, UnknownFormatError, perhaps_no_log
from ..domain.logs import Entries
from ..domain.secrets import is_secret
from ..domain.series import Floats, Ints, Mask, Series
from ..domain.sources import Kind, Source
from .entries import KeyNumbers, are_steps, entries_of
from .file import File
from .json_text import not_text
from .metric_names import progress_table_name, trainer_names
from .printed import COUNTED
from .spreadsheet_numbers import MISSING, DecimalMark, tidy, to_float

_DELIMITERS = ",;\t"
_LINES_FOR_A_TITLE = 3
# In falling priority. Keras has only epochs.
_STEP_COLUMNS = (
    "step",
    "steps",
    "global_step",
    "train/global_step",
    "trainer/global_step",
    "iteration",
    "iter",
    "_step",
    "epoch",
)
_INDEX_COLUMN = re.compile(r"(unnamed:_\d+|index|wall_time|_step|_runtime|_timestamp|column\d+|#)?", re.IGNORECASE)
_RESTYLED = re.compile(r"(^|_)[A-Z]")
_CONFLICT = re.compile(rb"^<{7} ", re.MULTILINE)
_LINES_TO_SEARCH = 50
_BYTES_TO_SEARCH = 2**21
_LONGEST_ROW = 2**22
_CELLS_AT_ONCE = 100_000
DOWNLOAD_NAME = re.compile(r"run[-_](?P<run>.*?)-tag-(?P<tag>.+?)( ?\(\d+\))?\.csv", re.IGNORECASE)

Row = tuple[int, list[str]]


@dataclass(frozen=True)
class _Header:
    # Its offset in the text, and the number of lines above it.
    offset: int
    line: int
    delimiter: str
    names: list[str]


@dataclass
class _Column:
    # The rows that have a number here, and those numbers.
    rows: "array[int]" = field(default_factory=lambda: array("q"))
    values: "array[float]" = field(default_factory=lambda: array("d"))
    texts: int = 0
    first_text: tuple[int, str] = (0, "")


def read(file: File) -> list[Source] | None:
    header = _find_header(file.text)
    return None if header is None else _sources_in(file, header, Kind.TABLE, {})


def read_download(file: File) -> list[Source] | None:
    """TensorBoard calls every metric `Value`, and gives its tag only in the file's name."""
    header = _find_header(file.text)
    if header is None or not {"wall_time", "step", "value"} <= {name.lower() for name in header.names}:
        return None
    path = PurePosixPath(file.name)
    found = DOWNLOAD_NAME.fullmatch(path.name)
    tag = found["tag"] if found else path.stem if path.suffix == ".csv" else "value"
    return _sources_in(file, header, Kind.EVENTS, {"value": tag[:200]})


def has_steps(text: bytes) -> bool:
    return _find_header(text) is not None


def _sources_in(file: File, header: _Header, kind: Kind, tags: dict[str, str]) -> list[Source]:
    """`tags` are the true names of columns. The file stays the same log under whatever name it is saved."""
    with perhaps_no_log():
        entries, logged, times = (table := _Table(file, header)).read()
    if any(name.endswith("__MIN") for name in logged):
        return _runs_of_a_chart(file, entries, logged)
    # A word that starts with a capital was restyled by a person; `eval_rougeL` and `lr-Adam` were not.
    spelling = {name: name.lower() if _RESTYLED.search(name) else name for name in entries.series}
    renamed = _metric_names([tags.get(one, one) for one in spelling.values()])
    names = {name: renamed[tags.get(one, one)] for name, one in spelling.items()}
    shown = {name: progress_table_name(logged[name]) for name in names}
    if (
        "Training Loss" in logged.values()
        and "Validation Loss" in logged.values()
        and len({*shown.values()}) == len(names)
    ):
        names = shown
    return file.logs(
        kind,
        replace(entries, series={names[name]: one for name, one in entries.series.items()}),
        times,
        names={tags.get(spelling[name], logged[name]): stored for name, stored in names.items()},
        known_by=replace(entries, series={spelling[name]: one for name, one in entries.series.items()})
        if tags
        else None,
        may_be_cut=not file.text.endswith((b"\n", b"\r")),
        remark=table.remark,
    )


def _runs_of_a_chart(file: File, entries: Entries, logged: dict[str, str]) -> list[Source]:
    """W&B exports a chart with columns such as `RUN - METRIC`, each followed by its lowest and its highest value."""
    runs: dict[str, dict[str, Series]] = {}
    for name, series in entries.series.items():
        run, _, metric = logged[name].rpartition(" - ")
        if run and not metric.endswith(("__MIN", "__MAX")) and not metric.startswith("_"):
            runs.setdefault(run, {})[metric] = series
    sources = []
    for run, metrics in runs.items():
        rows, names = np.unique(np.concatenate([one.positions for one in metrics.values()])), trainer_names(metrics)
        columns = {names[name]: (np.searchsorted(rows, one.positions), one.values) for name, one in metrics.items()}
        sources += file.logs(Kind.EVENTS, entries_of(entries.steps[rows], columns), names=names, title=run[:200])
    return sources


def refuse_conflicts(text: bytes) -> None:
    if found := _CONFLICT.search(text) if b"<<<<<<< " in text else None:
        line = text.count(b"\n", 0, found.start()) + 1
        raise BadInputError(f"has git conflict markers from line {line} on; keep one side, and delete the markers")


class _Table:
    """Reads the rows a batch at a time, and keeps nothing of them but numbers."""

    def __init__(self, file: File, header: _Header) -> None:
        self._file, self._header = file, header
        self._reader = rows_of(file.text, header.offset, header.delimiter)
        self._heading = next(self._reader)[1]
        self._names = list(map(_tidy_name, self._heading))
        self._lowered = [name.lower() for name in self._names]
        self._has_secret = False
        self.remark: str | None = None

    def read(self) -> tuple[Entries, dict[str, str], Floats | None]:
        """The entries, how the file spells each of their names, and their times."""
        refuse_conflicts(self._file.text)
        lowered, allowance = self._lowered, self._file.allowance
        named = sorted(name for name in lowered if not _INDEX_COLUMN.fullmatch(name))
        if twice := next((name for name, other in pairwise(named) if name == other), None):
            raise BadInputError(f"has two columns named {twice!r}; rename one of them")
        step_column = next((lowered.index(name) for name in _STEP_COLUMNS if name in lowered), None)
        if step_column is None:
            raise UnknownFormatError("is a table with no column named step or epoch; add one")
        allowance.check_metrics(len(named) - len(_STEP_COLUMNS))
        allowance.check_lines(self._file.text)
        marks = DecimalMark(self._header.delimiter)
        columns, lines = self._columns(marks, ".")
        if marks.decided() != ".":
            columns, lines = self._columns(marks, ",")
        self._keep_without_secrets()

        for index, column in list(columns.items()):
            if column.texts and (index == step_column or column.texts <= len(column.rows)):
                line, cell = column.first_text
                raise BadInputError(
                    f"has {cell[:40]!r} under {self._names[index]!r} in line {line}, which is no number; mend that cell"
                )
        steps, clock = (_spread(columns.get(index), len(lines)) for index in (step_column, self._index_of("wall_time")))
        metrics, numbers, is_entry = {}, KeyNumbers(allowance), np.zeros(len(lines), np.bool_)
        for index, column in columns.items():
            is_metric = lowered[index] == "epoch" or (
                index != step_column and lowered[index] not in ("wall_time", "_step")
            )
            if is_metric and column.rows and not column.texts and numbers[self._names[index]] > 1:
                metrics[self._names[index]] = column
                is_entry[np.asarray(column.rows)] = True
        if lowered[step_column] == "epoch" and (steps[np.isfinite(steps)] % 1).any() and np.nanmin(steps) >= 0:
            # Rows of one epoch, such as a loss and the evaluation after it, are of one step.
            known = np.flatnonzero(~np.isnan(steps))
            steps[known], self.remark = np.cumsum(np.diff(steps[known], prepend=-1) != 0), COUNTED
        self._check_steps(steps, is_entry, lines, lowered[step_column])
        positions = np.cumsum(is_entry) - 1
        found = {name: (positions[np.asarray(column.rows)], column.values) for name, column in metrics.items()}
        logged = {name: cell.strip() for name, cell in zip(self._names, self._heading, strict=True)}
        clock = clock[is_entry]
        times = clock - clock[0] if np.isfinite(clock).all() and np.abs(clock).max() < 1e15 else None
        return entries_of(steps[is_entry].astype(np.int64), found), logged, times

    def _index_of(self, name: str) -> int:
        return self._lowered.index(name) if name in self._lowered else -1

    def _check_steps(self, steps: Floats, is_entry: Mask, lines: Ints, name: str) -> None:
        if (is_wrong := ~np.isnan(steps) & ~are_steps(steps)).any():
            row = int(is_wrong.argmax())
            raise BadInputError(f"has {steps[row]:g} as the {name} in line {lines[row]}; it must be a whole number")
        if (is_missing := np.isnan(steps) & is_entry).any():
            line = lines[is_missing.argmax()]
            raise BadInputError(f"has values but no {name} in line {line}; fill it in, or delete the line")
        if not is_entry.any():
            raise UnknownFormatError("is a table with no logged values yet; send it again once it has some")

    def _columns(self, marks: DecimalMark, mark: str) -> tuple[dict[int, _Column], Ints]:
        """By index, with the line of each row. Lines with no number, such as remarks, count for nothing."""
        allowance, columns, all_lines = self._file.allowance, dict[int, _Column](), array("q")
        # The reading with the other decimal mark has been paid for.
        spend = allowance.spend if mark == "." else int
        rows = self._rows()
        while batch := list(islice(rows, max(_CELLS_AT_ONCE // len(self._names), 1))):
            lines, cells = zip(*batch, strict=True)
            spend(allowance.ENTRY * len(batch))
            has_number, texts = np.zeros(len(batch), np.bool_), {}
            for index, written in enumerate(zip_longest(*cells, fillvalue="")):
                found, values, others = _numbers_in(written, lines, marks, mark)
                spend(len(found) + len(others))
                self._has_secret |= any(is_secret(self._names[index], written[row]) for row in others)
                if not _INDEX_COLUMN.fullmatch(self._names[index]) or self._lowered[index] in ("wall_time", "_step"):
                    column = columns.setdefault(index, _Column())
                    column.rows.frombytes((found + len(all_lines)).tobytes())
                    column.values.extend(values)
                    has_number[found], texts[index] = True, [(row, written[row]) for row in others]
            self._has_secret |= any(_blanked(cells[row]) != cells[row] for row in np.flatnonzero(~has_number))
            for index, others_here in texts.items():
                if counted := [(lines[row], cell) for row, cell in others_here if has_number[row]]:
                    column = columns[index]
                    column.first_text = column.first_text if column.texts else counted[0]
                    column.texts += len(counted)
            all_lines.extend(lines)
        return columns, np.asarray(all_lines)

    def _rows(self) -> Iterator[Row]:
        width, text = len(self._heading), self._file.text
        first_width, last = 0, None
        for line, cells in islice(rows_of(text, self._header.offset, self._header.delimiter), 1, None):
            if len(cells) > width and any(cell.strip() for cell in cells[width:]):
                has_points = any("." in cell for cell in cells)
                advice = "mend that line" if first_width or has_points else "put quotes around decimal commas"
                raise BadInputError(f"has more cells in line {line + self._header.line} than in its header; {advice}")
            # A header comes again where files were joined.
            if any(cells) and cells != self._heading:
                if last is not None:
                    yield last
                last, first_width = (line + self._header.line, cells[:width]), first_width or len(cells)
        # A line that is still being written is left for next time.
        if last is not None and (text.endswith((b"\n", b"\r")) or not len(last[1]) < width <= first_width):
            yield last
        elif last is not None:
            self._has_secret |= _blanked(last[1], self._names) != last[1]

    def _keep_without_secrets(self) -> None:
        text, header = self._file.text, self._header
        title = [cells for _, cells in rows_of(text[: header.offset], 0, header.delimiter)]
        if self._has_secret or any(_blanked(cells) != cells for cells in (*title, self._heading)):
            with io.TextIOWrapper(kept := io.BytesIO(), "utf-8", newline="") as out:
                writer = csv.writer(out, delimiter=header.delimiter)
                writer.writerows(map(_blanked, [*title, self._heading]))
                for _, cells in islice(rows_of(text, header.offset, header.delimiter), 1, None):
                    writer.writerow(clean := _blanked(cells, self._names))
                    self._file.withheld.note(
                        name for name, a, b in zip(self._names, cells, clean, strict=False) if a != b
                    )
                out.flush()
                self._file.kept = kept.getvalue()


def _find_header(text: bytes) -> _Header | None:
    """The first line with a cell that names the step or the epoch. Whatever is above it is a title."""
    offset = 0
    if text.startswith(b"{"):
        return None
    for line, content in enumerate(text[:_BYTES_TO_SEARCH].splitlines(keepends=True)[:_LINES_TO_SEARCH]):
        if content.lstrip().startswith((b"{", b"[{")):
            break
        # Further down, a table with bars is a model card's.
        for delimiter in _DELIMITERS + "|" * (line < _LINES_FOR_A_TITLE):
            names = [_tidy_name(cell.strip().strip('"')) for cell in content.decode(errors="replace").split(delimiter)]
            if sum(map(bool, names)) > 1 and any(name.lower() in _STEP_COLUMNS for name in names):
                return _Header(offset, line, delimiter, names)
        offset += len(content)
    return None


def rows_of(text: bytes, offset: int, delimiter: str, *, strict: bool = False) -> Iterator[Row]:
    """Each with the number of its line. If `strict`, a quote that is never closed is an error."""
    size = 0

    def lines() -> Iterator[str]:
        nonlocal size
        (stream := io.BytesIO(text)).seek(offset)
        with io.TextIOWrapper(stream, "utf-8", newline="") as decoded:
            while line := decoded.readline(_LONGEST_ROW):
                if (size := size + len(line)) >= _LONGEST_ROW:
                    raise LimitError(f"has a row over the limit of {_LONGEST_ROW // 2**20} MB; leave that row out")
                yield line

    reader = csv.reader(lines(), delimiter=delimiter, skipinitialspace=True, strict=strict)
    try:
        for cells in reader:
            size = 0
            yield reader.line_num, cells
    except csv.Error as error:
        raise BadInputError(f"is not valid CSV in line {reader.line_num} ({error}); mend that line") from None
    except UnicodeDecodeError:
        raise not_text() from None


def _numbers_in(
    cells: Sequence[str], lines: Sequence[int], marks: DecimalMark, mark: str
) -> tuple[Ints, list[float], list[int]]:
    """The rows with a number, those numbers, and the rows with text."""
    # Python reads the usual number many times faster, but would also take `1_000`.
    if mark == "." and "_" not in (joined := "".join(cells)):
        with suppress(ValueError):
            values = list(map(float, filter(None, cells)))
            for line, cell in zip(lines, cells, strict=True) if "." in joined and not marks.has_point else ():
                if marks.see(line, tidy(cell) or "") and marks.has_point:
                    break
            return np.flatnonzero(np.fromiter(map(bool, cells), np.bool_, len(cells))), values, []
    rows, values, others = [], [], []
    for row, cell in enumerate(cells):
        if cell and cell.strip().lower() not in MISSING:
            if (number := tidy(cell.strip())) is not None and marks.see(lines[row], number):
                rows.append(row)
                values.append(to_float(number, mark))
            else:
                others.append(row)
    return np.array(rows, np.int64), values, others


def _spread(column: _Column | None, rows: int) -> Floats:
    """A value for each row, or NaN."""
    values = np.full(rows, np.nan)
    if column is not None:
        values[np.asarray(column.rows)] = column.values
    return values


def _blanked(cells: list[str], names: Sequence[str] = ()) -> list[str]:
    """A row without its secrets. A cell stands under its column's name, and in a title after the cell before it."""
    return [
        "" if cell and tidy(cell) is None and (is_secret(name, cell) or is_secret(before, cell)) else cell
        for cell, name, before in zip(cells, [*names, *[""] * len(cells)], ["", *cells], strict=False)
    ]


def _tidy_name(name: str) -> str:
    return "_".join(name.split())


def _metric_names(names: list[str]) -> dict[str, str]:
    """In the Trainer's own history, `train_loss` is the summary's; elsewhere it is the curve."""
    is_trainers = "train_runtime" in names or "total_flos" in names or "eval_runtime" in names
    return {name: name for name in names} if is_trainers else trainer_names(names)
