"""Files of predictions: JSON lines, JSON, CSV, TSV and Parquet, and Kaldi's lists of `id text`."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import PurePosixPath
from typing import Any

from ..domain.errors import BadInputError, LimitError, UnknownFormatError
from ..domain.limits import MAX_SAMPLE_COLUMNS
from ..domain.samples import Samples, SampleSet, as_cell, as_texts, check_count, check_lengths
from ..domain.sources import Source
from .entries import whole_number
from .file import File
from .json_text import not_text
from .registry import TRANSCRIPT_NAMES
from .spreadsheet_numbers import MISSING, DecimalMark, tidy, to_float
from .table_cells import rows_of
from .tables import has_steps

Columns = dict[str, list[Any]]

# In falling priority. Each also counts with an s at its end.
_PREDICTIONS = (
    *(
        "prediction",
        "pred_text",
        "predict",
        "pred",
        "predicted",
        "hypothesis",
        "hypotheses",
        "hyp",
        "y_pred",
        "pred_str",
    ),
    *("predicted_text", "predicted_label", "pred_label", "predicted_class", "generated_text", "model_output"),
)
# A data set has such columns too.
_ANSWERS = ("completion", "generated", "generation", "output", "response")
_REFERENCES = (
    *("reference", "ref", "ground_truth", "label", "target", "gt", "truth", "y_true", "label_str", "true_label"),
    *("reference_text", "ref_text", "true_text", "gt_text", "groundtruth", "target_text", "label_text", "gold_text"),
    *("gold", "expected", "actual", "true"),
    *("transcript", "transcription", "answer", "text", "sentence"),
)
_IDS = ("id", "utt_id", "utterance_id", "sample_id", "line_id", "uid", "key")
_PROMPTS = ("input", "prompt", "source", "question", "instruction", "text", "sentence")
_INPUTS = (
    *("audio_filepath", "image_path", "audio_path", "image", "audio", "img", "wav"),
    *("file_name", "filename", "file", "path", *_PROMPTS),
)
_WANTED = "samples need the columns `reference` and `prediction`, or their usual names"
_DELIMITERS = "\t,;|"
_LINES_FOR_A_TITLE, _OPENING = 10, 2**16
_PADDED = re.compile(r"0\d|\d{16}")
# What stands in the place of an id in a row that is no sample.
_NO_ID = re.compile(r"\s*(|totals?|sum|mean|average|`{3,})\s*", re.IGNORECASE)
_QUOTED = re.compile(r'"((?:[^"]|"")*)"', re.DOTALL)
_LIKE_AN_ID = re.compile(r"_|\w-\w|[^\W\d]\d|\d[^\W\d]")
_ROWS_AT_ONCE = 256


def read_json(file: File) -> list[Source] | None:
    # What a model read or wrote is data, and taking a likely secret out of it would change its errors.
    text = file.json.verbatim()
    opening = text.opening
    names = list(dict.fromkeys(name for one in opening for name in one))
    if not are_samples(file, names) or any("step" in one and "loss" in one and not _has_text(one) for one in opening):
        return None
    with _sparing_the_folder(file):
        answers = text.document.get(_named(names, _PREDICTIONS + _ANSWERS) or "")
        if isinstance(answers, dict) and "content" not in answers:
            # pandas' own way: each column is an object, by row.
            by_row = {name: cells for name, cells in text.document.items() if isinstance(cells, dict)}
            return samples_of(file, {name: [cells.get(row) for row in answers] for name, cells in by_row.items()})
        if isinstance(answers, list):
            return samples_of(
                file, {name: values for name, values in text.document.items() if isinstance(values, list)}
            )
        return samples_of(file, _columns_of(file, text.batches()))


def read_table(file: File) -> list[Source] | None:
    text, offset = file.text, 0
    if text.lstrip()[:1] in (b"{", b"["):
        return None
    for number, line in enumerate(text[:_OPENING].splitlines(keepends=True)[:_LINES_FOR_A_TITLE]):
        if line.lstrip().startswith((b"{", b"[{")):
            return None
        for delimiter in _DELIMITERS:
            names = [cell.strip().strip('"') for cell in line.decode(errors="replace").split(delimiter)]
            if (
                are_samples(file, names)
                and names[1:]
                and not _is_a_log(names, text[offset + len(line) :][:_OPENING], delimiter)
            ):
                with _sparing_the_folder(file):
                    return samples_of(file, _table(file, offset, number, delimiter), delimiter)
        offset += len(line)
    if PurePosixPath(file.name).suffix.lower() in (".csv", ".tsv") and not has_steps(text):
        heading = text[:_OPENING].strip().splitlines()[0].decode(errors="replace") if text.strip() else ""
        if len(names := re.split(f"[{_DELIMITERS}]", heading)) > 1:
            raise UnknownFormatError(
                f"is a table with the columns {_listed(names)}; a log needs a column named step or epoch, and {_WANTED}"
            )
    return None


def read_parquet(file: File) -> list[Source] | None:
    if not file.data.startswith(b"PAR1"):
        return None
    import pyarrow as pa
    import pyarrow.parquet as pq

    def batches(table: pq.ParquetFile) -> Iterator[list[Any]]:
        """A small file can stand for a huge table."""
        left = most
        for batch in table.iter_batches(_ROWS_AT_ONCE, columns=names, use_threads=False):
            if (left := left - batch.nbytes) < 0:
                raise too_large
            yield batch.to_pylist()

    most = file.allowance.limits.unpacked_mb * 2**20
    too_large = LimitError(
        f"is over the limit of {most // 2**20} MB after unpacking (TRAINBOARD_MAX_UNPACKED_MB); split it"
    )
    try:
        with _sparing_the_folder(file):
            table = pq.ParquetFile(pa.BufferReader(file.data))
            check_count(table.metadata.num_rows)
            if sum(table.metadata.row_group(one).total_byte_size for one in range(table.num_row_groups)) > most:
                raise too_large
            names = [field.name for field in table.schema_arrow if "binary" not in str(field.type)]
            if not are_samples(file, names):
                raise UnknownFormatError(f"is a Parquet table with the columns {_listed(names)}; {_WANTED}")
            return samples_of(file, _columns_of(file, batches(table)))
    except (pa.ArrowException, OSError, UnicodeError):
        raise UnknownFormatError(
            "is a Parquet file that is damaged or cut short; send it again once it is complete"
        ) from None


def read_transcripts(file: File) -> list[Source] | None:
    """One of a pair, which only its name tells. It comes as predictions, and `paired` makes samples of the two."""
    if not re.fullmatch(TRANSCRIPT_NAMES, PurePosixPath(file.name).name) or file.text.lstrip()[:2] in (
        b'{"',
        b"[{",
        b"{\n",
        b"[\n",
    ):
        return None
    try:
        lines = re.split(r"\r\n?|\n", file.text.decode().rstrip("\r\n"))
    except UnicodeDecodeError:
        raise not_text() from None
    check_count(len(lines))
    file.allowance.spend_on_documents(len(lines))
    file.kept = None
    return file.note(samples=[SampleSet(Samples(lines))])


def paired(references: Sequence[str], predictions: Sequence[str]) -> Samples:
    """From lines of `id text`. Lines without ids are matched by their order."""
    (ids, texts), (other_ids, answers) = (_split(lines) for lines in (references, predictions))
    if not _are_ids(ids, other_ids):
        return Samples(predictions, references).check()
    by_id = dict(zip(other_ids, answers, strict=True))
    Samples(answers, ids=other_ids).check()
    for own, others, lacking in ((ids, by_id, "prediction"), (other_ids, set(ids), "reference")):
        if missing := [one for one in own if one not in others]:
            raise BadInputError(
                f"has no {lacking} for {len(missing):,} of its ids, such as {missing[0][:80]!r}; "
                "give both files the same ids"
            )
    return Samples([by_id[one] for one in ids], texts, ids).check()


@contextmanager
def _sparing_the_folder(file: File) -> Iterator[None]:
    """A folder's curves are stored whatever is wrong with its predictions, which are skipped with the reason."""
    try:
        yield
    except (BadInputError, LimitError) as error:
        raise UnknownFormatError(str(error)) if "/" in file.name else error from None


def _are_ids(first_words: Sequence[str], others: Sequence[str]) -> bool:
    """They look the part, or are the same words in another order. A line of text can begin with a number too."""
    if first_words != others and len(set(first_words)) == len(first_words) and set(first_words) == set(others):
        return True
    if all(map(str.isdecimal, first_words)):
        return len(set(map(len, first_words))) == 1 or max(map(len, first_words)) <= len(str(len(first_words)))
    return 2 * sum(bool(_LIKE_AN_ID.search(one)) for one in first_words) > len(first_words)


def _split(lines: Sequence[str]) -> tuple[list[str], list[str]]:
    """Kaldi puts the id first, and sclite last, in parentheses."""
    lines = [line.strip() for line in lines if line.strip()]
    if all(line.endswith(")") and "(" in line for line in lines):
        ends = [line[:-1].rpartition("(") for line in lines]
        return [one[2] for one in ends], [one[0].strip() for one in ends]
    parts = [[*line.split(None, 1), ""] for line in lines]
    return [one[0] for one in parts], [one[1] for one in parts]


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip().lower())


def _named(names: Iterable[str], usual: Sequence[str]) -> str | None:
    by_plain = {_plain(name): name for name in reversed(list(names))}
    return next((by_plain[one] for name in usual for one in (name, f"{name}s") if one in by_plain), None)


def are_samples(file: File, names: Sequence[str]) -> bool:
    """Within a folder, a mere `output` or `completion` may be a data set's, unless the file's name says otherwise."""
    is_meant = "/" not in file.name or re.search(
        "predict|completion|generat", PurePosixPath(file.name).name, re.IGNORECASE
    )
    has_company = _named(names, _REFERENCES + _INPUTS) is not None
    return _named(names, _PREDICTIONS + _ANSWERS * bool(is_meant and has_company)) is not None


def _is_a_log(names: Sequence[str], rows: bytes, delimiter: str) -> bool:
    """A table of numbers, with a step and a loss."""
    cells = rows.decode(errors="replace").partition("\n")[0].split(delimiter)
    has_loss = any("loss" in name.lower() for name in names) and _named(names, ("step", "global_step", "epoch"))
    return bool(has_loss) and all(tidy(cell.strip() or "0") for cell in cells)


def _has_text(entry: Mapping[str, Any]) -> bool:
    return isinstance(entry.get(_named(entry, _PREDICTIONS + _ANSWERS) or ""), str | list)


def _listed(names: Sequence[str]) -> str:
    return ", ".join(repr(name.strip().strip('"')[:40]) for name in names[:12])


def _columns_of(file: File, batches: Iterable[list[Any]]) -> Columns:
    """A row that lacks a column has None there."""
    columns: Columns = {}
    count = 0
    for rows in batches:
        if not {dict}.issuperset(map(type, rows)):
            raise BadInputError("has something other than an object among its samples; give one object for each")
        for name in (name for name in dict.fromkeys(name for row in rows for name in row) if name not in columns):
            _check_width(len(columns))
            file.allowance.spend(2 * count)
            columns[name] = [None] * count
        file.allowance.spend(2 * len(rows) * len(columns))
        for name, column in columns.items():
            column += [row.get(name) for row in rows]
        check_count(count := count + len(rows))
    return columns


def _check_width(count: int) -> None:
    if count > MAX_SAMPLE_COLUMNS + len(Samples.__dataclass_fields__):
        raise LimitError(f"has more than the limit of {MAX_SAMPLE_COLUMNS} further columns; leave some out")


def _table(file: File, offset: int, lines_above: int, delimiter: str) -> Columns:
    rows = _unquoted_rows(file.text[offset:]) if delimiter == "\t" else None
    rows = rows or rows_of(file.text, offset, delimiter, strict=True)
    heading = [name.strip() for name in next(rows)[1]]
    _check_width(len(heading))
    if twice := next((name for name in heading if name and heading.count(name) > 1), None):
        raise BadInputError(f"has two columns named {twice!r}; rename one of them")
    kept, named = [], (_named(heading, usual) for usual in (_REFERENCES, _PREDICTIONS + _ANSWERS))
    essential = [heading.index(name) for name in named if name]
    key = heading.index(_named(heading, _IDS) or heading[0])
    for line, cells in rows:
        if any(cell.strip() for cell in cells[len(heading) :]):
            raise BadInputError(
                f"has more cells in line {line + lines_above} than in its header; "
                f"put quotes around a text that holds {delimiter!r}"
            )
        cells += [""] * (len(heading) - len(cells))
        is_blank = _NO_ID.fullmatch(cells[key]) and not any(cells[index].strip(" `") for index in essential)
        # A header comes again where files were joined.
        if not is_blank and cells != heading:
            kept.append(cells)
            file.allowance.spend(2 * len(heading))
            check_count(len(kept))
    return {
        name: [cells[index] for cells in kept]
        for index, name in enumerate(heading)
        if not re.fullmatch(r"(Unnamed: \d+)?", name)
    }


def _unquoted_rows(text: bytes) -> Iterator[tuple[int, list[str]]] | None:
    """Most TSV is written with no quoting, so a quote there is text. None if a quoted cell seems to span lines."""
    try:
        lines = re.split(r"\r\n?|\n", text.decode())
    except UnicodeDecodeError:
        raise not_text() from None
    if lines[0].startswith('"') or any(
        line.strip() and line.count("\t") != lines[0].count("\t") and '"' in line for line in lines
    ):
        return None
    # pandas and spreadsheets quote a cell that holds a quote, and double that.
    return (
        (
            number,
            [
                found[1].replace('""', '"') if '""' in cell and (found := _QUOTED.fullmatch(cell)) else cell
                for cell in line.split("\t")
            ],
        )
        for number, line in enumerate(lines, 1)
    )


def samples_of(file: File, columns: Columns, delimiter: str = ",") -> list[Source]:
    names, rest = list(columns), dict(columns)

    def take(usual: Sequence[str]) -> list[Any] | None:
        return None if (name := _named(rest, usual)) is None else rest.pop(name)

    predictions = take(_PREDICTIONS + _ANSWERS) or []
    check_lengths(columns, len(predictions))
    references, ids, inputs, steps = take(_REFERENCES), take(_IDS), take(_INPUTS), take(("step", "global_step"))
    if references is None and inputs is None:
        raise UnknownFormatError(
            f"has predictions but no references or inputs among its columns {_listed(names)}; {_WANTED}"
        )
    further = {name: _typed(cells, delimiter) for name, cells in rest.items()}
    # An answer to a prompt needs no reference, but what was read from a picture or a sound has one somewhere.
    has_more_text = any(str in set(map(type, cells)) for cells in further.values())
    if references is None and has_more_text and not _named(names, _PROMPTS):
        raise UnknownFormatError(f"has predictions but no known name for references among {_listed(names)}; {_WANTED}")
    texts = {"predictions": predictions, "references": references, "ids": ids, "inputs": inputs}
    rows_by_step: dict[int | None, list[int] | None] = {None: None} if steps is None else _by_step(steps, delimiter)
    sets = []
    for step, rows in rows_by_step.items():
        own = {name: as_texts(_part(cells, rows)) for name, cells in texts.items() if cells is not None}
        samples = Samples(
            **own, further={name: list(map(as_cell, _part(cells, rows))) for name, cells in further.items()}
        )
        sets.append(SampleSet(samples.check(), None if references is not None else "completions", step))
    file.kept = None
    return file.note(samples=sets)


def _by_step(steps: list[Any], delimiter: str) -> dict[int | None, list[int] | None]:
    rows: dict[Any, list[int]] = defaultdict(list)
    for row, step in enumerate(map(as_cell, _typed(steps, delimiter))):
        rows[step].append(row)
    return {whole_number(step, f"the step of sample {found[0] + 1}"): found for step, found in rows.items()}


def _part(cells: list[Any], rows: list[int] | None) -> list[Any]:
    return cells if rows is None else [cells[row] for row in rows]


def _typed(cells: list[Any], delimiter: str) -> list[Any]:
    """A further column is numbers if all its cells are, as any spreadsheet writes them. A speaker `007` is text."""
    texts = {cell for cell in cells if isinstance(cell, str)}
    marks, numbers = DecimalMark(delimiter), {}
    for text in (text for text in texts if text.strip().lower() not in MISSING):
        if (number := tidy(text.strip())) is None or _PADDED.match(number) or not marks.see(0, number):
            return cells
        numbers[text] = number
    try:
        mark = marks.decided()
    except BadInputError:
        return cells
    values = {text: to_float(number, mark) for text, number in numbers.items()}
    has_numbers = bool(values) or any(type(cell) in (int, float) for cell in cells)
    return [values.get(cell) if isinstance(cell, str) else cell for cell in cells] if has_numbers else cells
