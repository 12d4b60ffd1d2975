"""Files and data sets as a stream of batches."""

import codecs
import gzip
import io
import json
import os
import zlib
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO, cast

from chat_templating.errors import ChatTemplateError, import_extra
from chat_templating.training.readers.arrow_rows import rows_of
from chat_templating.training.readers.batches import BATCH_CHARACTERS, BATCH_ROWS, Batch, Cells
from chat_templating.training.readers.csv_rows import csv_rows
from chat_templating.training.readers.json_rows import json_rows

_TEXT_READERS = {".json": json_rows, ".jsonl": json_rows, ".ndjson": json_rows, ".csv": csv_rows, ".tsv": csv_rows}
_PARQUET_SUFFIXES = (".parquet", ".pq")
# Tables do not tell the size of a row beforehand, so their batches are short enough for long chats.
_TABLE_ROWS = 256

Source = Path | Iterable[Any]


def list_sources(data: Any) -> list[Source]:
    """Paths and data sets, checked now so that a typo in the last one does not cost a long run."""
    is_several = isinstance(data, list | tuple) and all(_is_path(item) or _is_dataset(item) for item in data)
    sources = [Path(item) if _is_path(item) else item for item in (data if is_several else [data])]
    for source in sources:
        if isinstance(source, Mapping):
            raise ChatTemplateError(f"Pass one split of the data set, or a list of rows. It has: {_names(source)}.")
        if isinstance(source, Path):
            _check_path(source)
        elif not isinstance(source, Iterable):
            raise ChatTemplateError(f"Expected files, a data set or a list of rows, not {type(source).__name__}.")
    return sources


def read_batches(sources: list[Source], encoding: str | None = None) -> Iterator[Batch]:
    if encoding is not None:
        try:
            codecs.lookup(encoding)
        except LookupError:
            raise ChatTemplateError(f"{encoding!r} is not the name of an encoding, such as cp1252.") from None
    for source in sources:
        if not isinstance(source, Path):
            yield from _dataset_batches(source, "the data set")
        elif source.is_dir():
            yield from _dataset_batches(import_extra("datasets", "data").load_from_disk(str(source)), str(source))
        elif _format_suffix(source) in _PARQUET_SUFFIXES:
            yield from _parquet_batches(source)
        else:
            yield from _text_batches(source, encoding)


def _is_path(item: Any) -> bool:
    return isinstance(item, str | os.PathLike)


def _is_dataset(item: Any) -> bool:
    return hasattr(item, "features")


def _names(items: Iterable[Any]) -> str:
    return ", ".join(map(str, items))


def _format_suffix(path: Path) -> str:
    # A pipe or a file without a suffix is taken for JSON.
    return Path(path.name.lower().removesuffix(".gz")).suffix or ".json"


def _check_path(path: Path) -> None:
    if not path.exists():
        raise ChatTemplateError(f"{path}: No such file or folder.")
    if not path.is_dir():
        if _format_suffix(path) not in (known := (*_TEXT_READERS, *_PARQUET_SUFFIXES)):
            raise ChatTemplateError(f"{path}: Unknown kind of file. Expected one of: {_names(known)}.")
    elif splits := sorted(state.parent for state in path.glob("*/state.json")):
        raise ChatTemplateError(f"{path} holds a data set's splits. Name the one to prepare: {_names(splits)}.")
    elif not (path / "state.json").is_file():
        raise ChatTemplateError(f"{path} was not written by `Dataset.save_to_disk`. Name the files in it instead.")


def _text_batches(path: Path, encoding: str | None) -> Iterator[Batch]:
    size = path.stat().st_size if path.is_file() else 0
    try:
        with path.open("rb") as stored:
            content = gzip.GzipFile(fileobj=stored) if path.suffix.lower() == ".gz" else stored
            encoding = encoding or json.detect_encoding(content.peek(4)[:4])
            # Undecodable bytes pass as surrogates, so that the row they are in can be named, and skipped.
            text = io.TextIOWrapper(cast(BinaryIO, content), encoding, errors="surrogateescape")
            reader = _TEXT_READERS[_format_suffix(path)]
            for numbers, rows in _grouped(reader(text, str(path))):
                share = stored.tell() / size if size else None
                yield Batch(str(path), "line", numbers, rows, share, is_json=reader is json_rows)
    except (UnicodeError, EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise ChatTemplateError(f"{path}: The file is damaged or cut short: {error}.") from None


def _grouped(numbered_rows: Iterable[tuple[int, Any]]) -> Iterator[tuple[list[int], list[Any]]]:
    numbers, rows, size = [], [], 0
    for number, row in numbered_rows:
        numbers.append(number)
        rows.append(row)
        size += len(row) if type(row) is str else sum(map(len, row.values.values() if type(row) is Cells else row))
        if size >= BATCH_CHARACTERS or len(rows) >= BATCH_ROWS:
            yield numbers, rows
            numbers, rows, size = [], [], 0
    if rows:
        yield numbers, rows


def _parquet_batches(path: Path) -> Iterator[Batch]:
    pyarrow, parquet = import_extra("pyarrow", "data"), import_extra("pyarrow.parquet", "data")
    try:
        # With a buffer, a column is read page by page rather than a whole row group at once.
        with parquet.ParquetFile(path, buffer_size=BATCH_CHARACTERS, pre_buffer=False) as file:
            yield from _numbered(file.iter_batches(_TABLE_ROWS, use_threads=False), str(path), file.metadata.num_rows)
    except (pyarrow.ArrowException, OSError) as error:
        raise ChatTemplateError(f"{path}: Not a readable Parquet file: {error}") from None


def _dataset_batches(dataset: Any, name: str) -> Iterator[Batch]:
    chunks: Iterable[list[Any]]
    if _is_dataset(dataset):
        is_stored = getattr(dataset, "format", {"type": "custom"})["type"] != "custom"
        chunks = map(rows_of, (dataset.with_format("arrow") if is_stored else dataset).iter(_TABLE_ROWS))
    else:
        rows = iter(dataset)
        chunks = iter(lambda: list(islice(rows, _TABLE_ROWS)), [])
    return _numbered(chunks, name, len(dataset) if hasattr(dataset, "__len__") else 0)


def _numbered(chunks: Iterable[Any], name: str, total: int) -> Iterator[Batch]:
    done = 0
    for rows in chunks:
        numbers = list(range(done + 1, done + len(rows) + 1))
        done += len(rows)
        yield Batch(name, "row", numbers, rows, done / total if total else None)
