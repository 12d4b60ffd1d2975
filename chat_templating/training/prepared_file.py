"""The Parquet file that `prepare` writes, and the record in it of what made the rows."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from chat_templating.encoding import templates_of
from chat_templating.errors import ChatTemplateError, import_extra
from chat_templating.training.encoder import RowEncoder
from chat_templating.training.table import COLUMNS, Column

FORMAT_VERSION = 1
METADATA_KEY = b"chat_templating"
_ROW_GROUP_VALUES = 2**22


class PreparedWriter:
    """Appends rows to a Parquet file. The first rows decide whether it has the columns of preference pairs."""

    def __init__(self, path: Path, record: dict[str, Any]) -> None:
        self._path, self._metadata = path, {METADATA_KEY: json.dumps(record, default=str)}
        self._parquet = import_extra("pyarrow.parquet", "data")
        self._file: Any = None
        self._waiting: list[Any] = []
        self._waiting_values = 0
        self.width = 0

    def write(self, columns: list[Column]) -> None:
        pyarrow = import_extra("pyarrow", "data")
        self.width = len(columns)
        arrays = [_list_array(pyarrow, column) for column in columns]
        self._waiting.append(pyarrow.record_batch(arrays, names=COLUMNS[: self.width], metadata=self._metadata))
        self._waiting_values += sum(len(column.values) for column in columns)
        if self._waiting_values >= _ROW_GROUP_VALUES:
            self.flush()

    def flush(self) -> None:
        if not self._waiting:
            return
        table = import_extra("pyarrow", "data").Table.from_batches(self._waiting)
        if self._file is None:
            self._file = self._parquet.ParquetWriter(
                self._path, table.schema, write_statistics=False, write_batch_size=2**16
            )
        self._file.write_table(table)
        self._waiting, self._waiting_values = [], 0

    def close(self) -> None:
        if self._file is not None:
            self._file.close()


def describe_run(encoder: RowEncoder) -> dict[str, Any]:
    tok = encoder.tok
    return {
        "format_version": FORMAT_VERSION,
        "chat_template": templates_of(tok),
        "tokenizer": {"name": tok.name_or_path, "class": type(tok).__name__, **_vocabulary(tok)},
        "options": {
            "max_length": encoder.max_length,
            "truncation_side": tok.truncation_side,
            "train_on": encoder.train_on,
            "per_turn": encoder.per_turn,
            "variables": encoder.variables,
            "allow_dropped": encoder.allow_dropped,
            "now": encoder.now and encoder.now.isoformat(),
        },
    }


def read_record(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The format version, template, tokenizer and options that made a prepared file."""
    pyarrow, parquet = import_extra("pyarrow", "data"), import_extra("pyarrow.parquet", "data")
    try:
        record = json.loads((parquet.read_schema(path).metadata or {})[METADATA_KEY])
        version = record["format_version"]
    except (pyarrow.ArrowInvalid, KeyError, TypeError, ValueError):
        raise ChatTemplateError(f"{path} was not written by `chat-templating prepare`.") from None
    if version != FORMAT_VERSION:
        raise ChatTemplateError(
            f"{path} has format version {version}, and this release reads version {FORMAT_VERSION}. "
            "Upgrade chat-templating, or prepare the data again."
        )
    return record


def load_prepared(path: str | os.PathLike[str], tok: Any = None) -> Any:
    """Open a prepared file as a `datasets.Dataset`. With `tok`, refuse rows from another template or vocabulary."""
    record = read_record(path)
    if tok is not None:
        differs = {
            "chat template": record["chat_template"] != templates_of(tok),
            "vocabulary": record["tokenizer"]["vocabulary_sha256"] != _vocabulary(tok)["vocabulary_sha256"],
        }
        if any(differs.values()):
            raise ChatTemplateError(
                f"{path} was prepared with another {' and '.join(name for name in differs if differs[name])}, "
                f"from {record['tokenizer']['name']}. Prepare the data again with this tokenizer."
            )
    return import_extra("datasets", "data").Dataset.from_parquet(os.fspath(path))


def _vocabulary(tok: Any) -> dict[str, Any]:
    vocabulary = tok.get_vocab()
    digest = hashlib.sha256(msgspec.json.encode(vocabulary, order="sorted")).hexdigest()
    return {"vocabulary_size": len(vocabulary), "vocabulary_sha256": digest}


def _list_array(pyarrow: Any, column: Column) -> Any:
    offsets = np.zeros(len(column.lengths) + 1, np.int32)
    np.cumsum(column.lengths, out=offsets[1:])
    # Built from buffers, because `pyarrow.array` first imports pandas where that is installed.
    values = pyarrow.Array.from_buffers(pyarrow.int32(), len(column.values), [None, pyarrow.py_buffer(column.values)])
    buffers = [None, pyarrow.py_buffer(offsets)]
    return pyarrow.Array.from_buffers(pyarrow.list_(values.type), len(column.lengths), buffers, children=[values])
