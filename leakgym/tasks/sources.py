"""Read rows from JSON, JSON Lines, Parquet and `datasets` objects, a few at a time."""

import codecs
import gzip
import io
import json
import re
import sys
import zlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from leakgym.core.errors import InputError
from leakgym.core.extras import needs_extra
from leakgym.tasks.rows import TaskFileRow

SUFFIXES = (".jsonl", ".json", ".ndjson", ".parquet", ".jsonl.gz", ".json.gz")
BETWEEN_ROWS = re.compile(r"[\s,\[\]\ufeff]*")
BATCH_ROWS = 512
# Large columns of published sets that no loader reads.
UNUSED_COLUMNS = frozenset({"hints_text", "prompt", "modified_entity_summaries"})


def file_rows(path: Path) -> Iterator[TaskFileRow]:
    """Read a task file. Its content decides the format, whatever its name says."""
    try:
        with path.open("rb") as file:
            if file.peek(4).startswith(b"PAR1"):
                yield from _parquet_rows(path)
                return
            stream: Any = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
            is_wide = stream.peek(2).startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
            encoding, errors = ("utf-16", "strict") if is_wide else ("utf-8-sig", "surrogateescape")
            with io.TextIOWrapper(stream, encoding, errors) as text:
                yield from _json_rows(text, path)
    except (OSError, EOFError, zlib.error, UnicodeError) as error:
        raise InputError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from error


def is_dataset(source: object) -> bool:
    return type(source).__module__.partition(".")[0] == "datasets"


def dataset_rows(dataset: Any) -> Iterator[TaskFileRow]:
    if isinstance(dataset, Mapping):
        if len(dataset) != 1:
            raise InputError(f"The data set has the splits {', '.join(map(str, dataset))}. Give one, as dataset[name].")
        (dataset,) = dataset.values()
    return _table_rows(dataset.with_format("arrow").iter(BATCH_ROWS), "the data set")


def _json_rows(text: io.TextIOBase, path: Path) -> Iterator[TaskFileRow]:
    for number, line in enumerate(text, 1):
        if line.isspace():
            continue
        try:
            fields = json.loads(_require_utf8(line, path, number)) if line.startswith("{") else None
        except (ValueError, RecursionError):
            fields = None
        if fields is None:
            yield from _loose_json_rows(_require_utf8(line + text.read(), path, number), path, number)
            return
        yield from _unwrapped(fields, f"{path}, line {number}")


def _loose_json_rows(text: str, path: Path, line: int) -> Iterator[TaskFileRow]:
    """Objects one after another, on one line each or on many, with or without an array around them."""
    decoder, position, counted, on_line, depth = json.JSONDecoder(), 0, 0, 0, 0
    if text.startswith("version https://git-lfs"):
        raise InputError(f"{path} is only a Git LFS pointer. Run `git lfs pull` there, or download the file itself.")
    while gap := BETWEEN_ROWS.match(text, position):
        depth += gap[0].count("[") - gap[0].count("]")
        if gap.end() == len(text):
            break
        breaks = text.count("\n", counted, gap.end())
        line, counted, on_line = line + breaks, gap.end(), 1 if breaks else on_line + 1
        place = f"{path}, line {line}" + (f", object {on_line}" if on_line > 1 else "")
        try:
            fields, position = decoder.raw_decode(text, counted)
        except (ValueError, RecursionError) as error:
            problem = getattr(error, "msg", str(error)).removesuffix(" at")
            raise InputError(
                f"{place}: not valid JSON ({problem}). A task file is Parquet, or has one JSON object on each line."
            ) from error
        yield from _unwrapped(fields, place)
    if depth > 0:
        raise InputError(f"{path}: the array is never closed, so rows may be lost. Download or write the file again.")


def _unwrapped(fields: object, place: str) -> Iterator[TaskFileRow]:
    """One row; or the rows of an object that holds nothing else, such as {"data": [...]} or one keyed by id."""
    if not isinstance(fields, dict):
        raise InputError(f'{place}: expected a JSON object, such as {{"instance_id": ...}}.')
    inner = list(fields.values())
    if len(inner) == 1 and isinstance(inner[0], list):
        inner = inner[0]
    elif isinstance(keys := fields.get("problem_statement"), dict) and all(isinstance(one, dict) for one in inner):
        inner = [{name: column.get(key) for name, column in fields.items()} for key in keys]  # pandas saves by column
    if inner and all(isinstance(item, dict) and "problem_statement" in item for item in inner):
        yield from (TaskFileRow(item, f"{place}, object {number}") for number, item in enumerate(inner, 1))
    else:
        yield TaskFileRow(fields, place)


def _require_utf8(text: str, path: Path, line: int) -> str:
    try:
        text.isascii() or text.encode()
    except UnicodeEncodeError as error:
        line += text.count("\n", 0, error.start)
        raise InputError(f"{path}, line {line}: the text is not UTF-8. Save the file as UTF-8.") from error
    return text


def _parquet_rows(path: Path) -> Iterator[TaskFileRow]:
    with needs_extra("parquet"):
        from pyarrow import ArrowException, parquet
    try:
        with parquet.ParquetFile(path) as file:
            columns = [name for name in file.schema_arrow.names if name not in UNUSED_COLUMNS]
            yield from _table_rows(file.iter_batches(BATCH_ROWS, columns=columns), str(path))
    except ArrowException as error:
        raise InputError(f"{path} is not a whole Parquet file ({error}). Download or write it again.") from error


def _table_rows(batches: Iterable[Any], name: str) -> Iterator[TaskFileRow]:
    number = 0
    for batch in batches:
        names = [column for column in batch.schema.names if column not in UNUSED_COLUMNS]
        for values in zip(*(_values(batch.column(column)) for column in names), strict=True):
            number += 1
            yield TaskFileRow(dict(zip(names, values, strict=True)), f"{name}, row {number}")


def _values(column: Any) -> list[Any]:
    """SWE-smith lists the same thousands of tests in each row of a repository, so each name is decoded once."""
    import numpy
    import pyarrow

    if isinstance(column, pyarrow.ChunkedArray):
        column = column.combine_chunks()
    is_list = pyarrow.types.is_list(column.type) or pyarrow.types.is_large_list(column.type)
    if not is_list or column.type.value_type not in (pyarrow.string(), pyarrow.large_string()):
        return list(column.to_pylist())
    items = column.flatten()
    if column.null_count or items.null_count:
        return list(column.to_pylist())
    encoded = items.dictionary_encode()
    names = numpy.array([*map(sys.intern, encoded.dictionary.to_pylist())], dtype=object)[encoded.indices.to_numpy()]
    ends = column.value_lengths().to_numpy().cumsum()
    return [tuple(part.tolist()) for part in numpy.split(names, ends[:-1])] if len(ends) else []
