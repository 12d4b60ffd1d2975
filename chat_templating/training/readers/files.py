"""Files and data sets as a stream of batches."""

import codecs
import gzip
import io
import json
import os
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path, PurePath
from typing import Any, BinaryIO, NamedTuple, cast

from chat_templating.errors import ChatTemplateError, import_extra
from chat_templating.training.readers.arrow_rows import rows_of
from chat_templating.training.readers.batches import BATCH_CHARACTERS, BATCH_ROWS, Batch, CsvRow
from chat_templating.training.readers.columns import NO_MAPPING, RowMapping
from chat_templating.training.readers.csv_rows import csv_rows
from chat_templating.training.readers.json_rows import json_rows

_TEXT_READERS = {".json": json_rows, ".jsonl": json_rows, ".ndjson": json_rows, ".csv": csv_rows, ".tsv": csv_rows}
PARQUET_SUFFIXES = (".parquet", ".pq")
SUFFIXES = (*_TEXT_READERS, *PARQUET_SUFFIXES)
# Tables do not tell the size of a row beforehand, so their batches are short enough for long chats.
_TABLE_ROWS = 256


class Source(NamedTuple):
    """One file or data set. With nothing but a name, it is standard input."""

    name: str
    path: Path | None = None
    # Fetches a file of the Hub when its turn comes, so that a preview needs only the first.
    download: Callable[[], str] | None = None
    rows: Iterable[Any] | None = None


STANDARD_INPUT = Source("standard input")


def suffix_of(name: str) -> str:
    """The suffix that tells a file's format, such as ".jsonl" for "chats.JSONL.gz"."""
    return PurePath(name.lower().removesuffix(".gz")).suffix


def is_dataset(item: Any) -> bool:
    """Whether `item` is a data set of `datasets`, which need not be imported to tell."""
    return hasattr(item, "features")


def read_batches(
    sources: list[Source], encoding: str | None = None, mapping: RowMapping = NO_MAPPING
) -> Iterator[Batch]:
    """`mapping` helps to find the header of a CSV file, and the rows within a JSON object."""
    if encoding is not None:
        try:
            codecs.lookup(encoding)
        except LookupError:
            raise ChatTemplateError(f"{encoding!r} is not the name of an encoding, such as cp1252.") from None
    for source in sources:
        path = Path(source.download()) if source.download else source.path
        if source.rows is not None:
            yield from _dataset_batches(source.rows, source.name)
        elif path is not None and suffix_of(source.name) in PARQUET_SUFFIXES:
            yield from _parquet_batches(path, source.name)
        else:
            yield from _text_batches(path, source.name, encoding, mapping)


def _text_batches(path: Path | None, name: str, encoding: str | None, mapping: RowMapping) -> Iterator[Batch]:
    size = os.path.getsize(path) if path is not None and path.is_file() else 0
    try:
        with sys.stdin.buffer if path is None else path.open("rb") as stored:
            content: Any = gzip.GzipFile(fileobj=stored) if name.lower().endswith(".gz") else stored
            content = content if hasattr(content, "peek") else io.BufferedReader(content)
            start = content.peek(4)
            encoding = encoding or json.detect_encoding(start[:4])
            reader = _TEXT_READERS.get(suffix_of(name)) or _reader_by_content(start.decode(encoding, "ignore"))
            # Undecodable bytes pass as surrogates, so that the row they are in can be named, and skipped.
            text = io.TextIOWrapper(cast(BinaryIO, content), encoding, errors="surrogateescape")
            for numbers, rows in _grouped(reader(text, name, mapping)):
                share = stored.tell() / size if size else None
                yield Batch(name, "line", numbers, rows, share, is_json=reader is json_rows)
    except (UnicodeError, EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise ChatTemplateError(f"{name}: The file is damaged or cut short: {error}.") from None


def _reader_by_content(start: str) -> Any:
    """For a pipe, or a file without a suffix."""
    return json_rows if start.lstrip("\ufeff \t\r\n")[:1] in ("", "[", "{") else csv_rows


def _grouped(numbered_rows: Iterable[tuple[int, Any]]) -> Iterator[tuple[list[int], list[Any]]]:
    numbers, rows, size = [], [], 0
    for number, row in numbered_rows:
        numbers.append(number)
        rows.append(row)
        size += len(row) if type(row) is str else sum(map(len, row.values.values() if type(row) is CsvRow else row))
        if size >= BATCH_CHARACTERS or len(rows) >= BATCH_ROWS:
            yield numbers, rows
            numbers, rows, size = [], [], 0
    if rows:
        yield numbers, rows


def _parquet_batches(path: Path, name: str) -> Iterator[Batch]:
    pyarrow, parquet = import_extra("pyarrow", "data"), import_extra("pyarrow.parquet", "data")
    try:
        # With a buffer, a column is read page by page rather than a whole row group at once.
        with parquet.ParquetFile(path, buffer_size=BATCH_CHARACTERS, pre_buffer=False) as file:
            chunks = file.iter_batches(_TABLE_ROWS, use_threads=False)
            yield from _numbered(chunks, name, file.metadata.num_rows, from_arrow=True)
    except (pyarrow.ArrowException, OSError) as error:
        raise ChatTemplateError(f"{name}: Not a readable Parquet file: {error}") from None


def _dataset_batches(dataset: Any, name: str) -> Iterator[Batch]:
    chunks: Iterable[list[Any]]
    if is_dataset(dataset):
        is_stored = getattr(dataset, "format", {"type": "custom"})["type"] != "custom"
        chunks = map(rows_of, (dataset.with_format("arrow") if is_stored else dataset).iter(_TABLE_ROWS))
    else:
        rows = iter(dataset)
        chunks = iter(lambda: list(islice(rows, _TABLE_ROWS)), [])
    return _numbered(chunks, name, len(dataset) if hasattr(dataset, "__len__") else 0, from_arrow=is_dataset(dataset))


def _numbered(chunks: Iterable[Any], name: str, total: int, from_arrow: bool) -> Iterator[Batch]:
    done = 0
    for rows in chunks:
        numbers = list(range(done + 1, done + len(rows) + 1))
        done += len(rows)
        yield Batch(name, "row", numbers, rows, done / total if total else None, from_arrow=from_arrow)
